"""Starts a subagent, or resumes one that was waiting for an answer, and runs it to its end."""

import asyncio
from collections.abc import Callable, Mapping

from workbench.agent.builtin.connection import ModelConnector
from workbench.agent.builtin.loop import AgentLoop, TurnLimitError
from workbench.agent.builtin.model_client import ModelClient
from workbench.agent.builtin.system_prompt import subagent_prompt
from workbench.agent.project.project import Project
from workbench.agent.services import Services
from workbench.agent.state.journal import Journal
from workbench.agent.state.questions import Questions
from workbench.config.settings import load_settings
from workbench.core import events as ev
from workbench.core.decided_by import DecidedBy, Decider
from workbench.core.errors import ProviderError, ToolError
from workbench.core.tool import SubagentSpec, ToolOutput
from workbench.util.text import pluralize

MAX_SUBAGENTS_PER_EXCHANGE = 20
_MAX_CONCURRENT = 4
# Definitions written for Claude Code name these models. Here they all mean the parent's own model.
_CLAUDE_MODEL_ALIASES = ("sonnet", "opus", "haiku", "fable")

LoopFactory = Callable[["Subagents", Journal, ModelConnector, Mapping[str, object]], AgentLoop]


class Subagents:
    """Runs the subagents of one exchange."""

    def __init__(
        self, services: Services, questions: Questions, project: Project, build_loop: LoopFactory
    ) -> None:
        self._project = project
        self._services = services
        self._questions = questions
        self._build_loop = build_loop
        self._started_count = 0
        self._semaphore = asyncio.Semaphore(_MAX_CONCURRENT)

    async def run(self, parent_model: ModelClient, call_id: str, spec: SubagentSpec) -> ToolOutput:
        """Returns the subagent's answer as the result of the call that asked for it."""
        parent = parent_model.journal
        if call_id in parent.transcript.subagent_answers:
            return ToolOutput(parent.transcript.subagent_answers[call_id], "done")
        overrides = await asyncio.to_thread(self._option_overrides, parent_model, spec)
        if "model" in overrides:
            await asyncio.to_thread(self._project.check_model, str(overrides["model"]))
        async with self._semaphore:
            started = _find_started(parent, call_id) or self._start(parent, call_id, spec)
            journal = parent.for_agent(started.child)
            transcript = journal.transcript
            loop = self._build_loop(self, journal, ModelConnector(self._services, journal.log.id), overrides)
            remark = ""
            try:
                if transcript.last_request is None:
                    await loop.hooks.run_commands("SubagentStart", spec.kind)
                await loop.pipeline.run_open_calls(self._questions.left_open)
                await loop.run()
            except TurnLimitError as error:
                remark = f"\n[{error}]"
            except ProviderError as error:
                loop.pipeline.results.close_open_calls("the subagent failed", DecidedBy(Decider.FAILURE))
                raise ToolError(f"The subagent failed: {error}") from None

        replies = [message for message in transcript.messages if message.role == "assistant"]
        last_text = replies[-1].text.strip() if replies else ""  # An empty reply is not kept.
        answer = (last_text + remark).lstrip()
        if transcript.is_cut_off:
            answer += "\n[Its answer was cut off at the output limit.]"
        parent.emit(ev.AgentFinished(child=started.child, call_id=call_id, answer=answer))
        return ToolOutput(answer, pluralize(len(replies), "turn"))

    def _start(self, parent: Journal, call_id: str, spec: SubagentSpec) -> ev.AgentStarted:
        if self._started_count >= MAX_SUBAGENTS_PER_EXCHANGE:
            raise ToolError(
                f"{MAX_SUBAGENTS_PER_EXCHANGE} subagents were started for this prompt, which is the most."
            )
        self._started_count += 1
        return parent.emit(
            ev.AgentStarted(
                child=f"{spec.kind} {len(parent.summary.agents) + 1}",
                call_id=call_id,
                kind=spec.kind,
                description=spec.description,
                system_prompt=subagent_prompt(
                    spec.role, parent.main_transcript, has_instructions=spec.has_instructions
                ),
                prompt=spec.prompt,
                tools=spec.tools,
                limits=spec.limits,
                max_turns=spec.max_turns,
            )
        )

    def _option_overrides(self, parent_model: ModelClient, spec: SubagentSpec) -> Mapping[str, object]:
        """Returns the options in which the subagent's model differs from the run's. Reads the disk."""
        if spec.model.lower() in ("", "inherit"):
            return parent_model.option_overrides
        settings = load_settings(self._services.home)
        # A project's definition can choose a model on the run's server, but never another server.
        if spec.model in settings.profiles and not spec.is_from_project:
            return settings.resolved({"provider": spec.model}, parent_model.options)
        if spec.model.lower().removesuffix("[1m]") in _CLAUDE_MODEL_ALIASES:
            return parent_model.option_overrides
        return {**parent_model.option_overrides, "model": spec.model, "context_window": None}


def _find_started(parent: Journal, call_id: str) -> ev.AgentStarted | None:
    """Returns the start of the subagent that this call had begun before a restart, if there is one."""
    for subagent in parent.main_transcript.subagents.values():
        started = subagent.started_by
        if started and started.agent == parent.agent and started.call_id == call_id:
            return started
    return None
