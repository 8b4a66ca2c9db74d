"""The main agent's transcript, together with the state that all of a run's agents share."""

from workbench.agent.state.acp_state import AcpState
from workbench.agent.state.check_state import CheckState
from workbench.agent.state.result_table import ResultTable
from workbench.agent.state.transcript import Transcript
from workbench.core import events as ev
from workbench.core.proposals import EditProposal


class MainTranscript(Transcript):
    def __init__(self) -> None:
        super().__init__(agent=None)
        # By name, the transcripts of the subagents that are at work.
        self.subagents: dict[str, Transcript] = {}
        self.results = ResultTable()
        self.check = CheckState()
        self.acp = AcpState()
        # The permission modes that the run has had since its first request.
        self.modes: set[str] = set()
        # The unanswered question of any agent.
        self.question: ev.ApprovalRequested | None = None
        # A review that the user has approved, for as long as none of its calls has begun.
        self.approved_question: ev.ApprovalRequested | None = None

    @property
    def last_answer(self) -> str:
        """The agent's last answer, with the files or the sources that it names."""
        if final := self.final_answer:
            if not final.paths:
                return final.reason
            return "\n".join([final.reason, "", *final.paths])
        replies = [message for message in self.messages if message.role == "assistant"]
        if not replies:
            return ""
        reply = replies[-1]
        if not reply.sources or not reply.sources.sources:
            return reply.text
        return "\n".join([reply.text, "", "Sources:", *(source.url for source in reply.sources.sources)])

    def of_agent(self, agent: str | None) -> Transcript:
        """Returns that subagent's transcript, or this one if no such subagent is at work."""
        return self.subagents.get(agent or "", self)

    def fold(self, event: ev.Event) -> None:
        self.results.fold(event)
        self.check.fold(event)
        self.acp.fold(event, len(self.messages))
        if isinstance(event, ev.AcpTurnFinished):
            self.is_complete = not self.acp.has_unsent_note
            self.unanswered_prompt = None
        self._fold_subagent(event)
        self._fold_question(event)
        self._fold_mode(event)
        super().fold(event)

    def forget_old_folder(self) -> None:
        super().forget_old_folder()
        for subagent in self.subagents.values():
            subagent.forget_old_folder()

    def _fold_mode(self, event: ev.Event) -> None:
        if isinstance(event, ev.RunCreated | ev.OptionsChanged | ev.Imported):
            if self.last_request is None:
                self.modes.clear()
            self.modes.add(event.options.mode)

    def _fold_subagent(self, event: ev.Event) -> None:
        if event.agent in self.subagents:
            self.subagents[event.agent].fold(event)
        if isinstance(event, ev.AgentStarted):
            self.subagents[event.child] = Transcript(event.child)
            self.subagents[event.child].fold(event)
        elif isinstance(event, ev.AgentFinished):
            self.subagents.pop(event.child, None)

    def _fold_question(self, event: ev.Event) -> None:
        question = self.question
        match event:
            case ev.ApprovalRequested():
                self.question = event
                self.approved_question = None
            case ev.ApprovalAnswered():
                is_review = question is not None and isinstance(question.proposal, EditProposal)
                self.question = None
                self.approved_question = question if is_review and event.answer.approved else None
            case ev.ApprovalWithdrawn():
                self.question = None
            case ev.ToolStarted() | ev.ToolFinished():
                if self.approved_question and self.approved_question.agent == event.agent:
                    self.approved_question = None
                if question and question.agent == event.agent and event.call_id in question.call_ids:
                    self.question = None
