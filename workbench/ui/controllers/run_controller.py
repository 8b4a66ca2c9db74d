"""One tab of the window. Widgets read its run's state here, and send the run their commands."""

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QTimer, Signal

from workbench.agent import user_tasks
from workbench.agent.engine import Engine, find_duplicate_run
from workbench.agent.git.worktree_plan import why_no_worktree
from workbench.agent.user_tasks import UserTask
from workbench.core import events as ev
from workbench.core.errors import WorkbenchError
from workbench.core.messages import Message
from workbench.core.options import TOUR_PROVIDER, Options
from workbench.core.provider import TokenCount
from workbench.core.rules import Scope
from workbench.core.run_summary import RunListItem, RunSummary
from workbench.store.log_reader import END, RunLog
from workbench.ui.controllers.log_queries import Compaction, read_compaction, read_full_result
from workbench.ui.controllers.tab.agent_controller import AgentController
from workbench.ui.controllers.tab.approval_controller import ApprovalController
from workbench.ui.controllers.tab.bisect_controller import BisectController
from workbench.ui.controllers.tab.check_controller import CheckController
from workbench.ui.controllers.tab.comments_controller import CommentsController
from workbench.ui.controllers.tab.commit_controller import CommitController
from workbench.ui.controllers.tab.draft_controller import DraftController
from workbench.ui.controllers.tab.history_controller import HistoryController
from workbench.ui.controllers.tab.hooks_controller import HooksController
from workbench.ui.controllers.tab.jobs_controller import JobsController
from workbench.ui.controllers.tab.permissions_controller import PermissionsController
from workbench.ui.controllers.tab.project_controller import ProjectController
from workbench.ui.controllers.tab.worktree_controller import WorktreeController
from workbench.ui.conversation.activity import Activity
from workbench.ui.conversation.model import ConversationModel
from workbench.ui.event_loop import Tasks
from workbench.ui.review.model import Review
from workbench.ui.review.plan_review import PlanReview
from workbench.workspace.attachments import Attachment
from workbench.workspace.git.queries import branch_of

if TYPE_CHECKING:
    from workbench.agent.run import Run

# Each turn has several of these, and they change only totals. So several share one refresh of the window.
_ROUTINE_EVENTS = (
    ev.AcpMessages
    | ev.RequestStarted
    | ev.ReplyFinished
    | ev.ToolStarted
    | ev.ToolFinished
    | ev.ReminderAdded
)
_REFRESH_MILLISECONDS = 100


def _shell_command_in(text: str, attachments: Sequence[Attachment]) -> str:
    """Return the command of a prompt such as `!ls`, or "" for an ordinary prompt."""
    if attachments or not text.startswith("!"):
        return ""
    return text[1:].strip()


class RunController(QObject):
    """A new tab has only a folder, options and a draft. Its run is created when the first prompt is sent."""

    # Something has changed that enables an action or shows in a label.
    changed = Signal()
    conversation_changed = Signal()
    event_received = Signal(object)
    jobs_changed = Signal()

    def __init__(self, engine: Engine, folder: Path | None, options: Options) -> None:
        super().__init__()
        self._engine = engine
        self._run: Run | None = None
        self._approval: ApprovalController | None = None
        # These two apply until there is a run, which then has its own.
        self._options = options
        self._folder = folder
        # The names of the options that the user has set before the run began.
        self.explicit_options: set[str] = set()
        self.conversation = ConversationModel()
        self.history = HistoryController(self, engine.store.blobs)
        self.commits = CommitController(self)
        self.worktree = WorktreeController(self)
        self.jobs = JobsController(self)
        self.project = ProjectController(engine, self)
        self.permissions = PermissionsController(engine, self)
        self.hooks = HooksController(engine, self)
        self.checks = CheckController(engine, self)
        self.comments = CommentsController(self)
        self.bisect = BisectController(self)
        self.agent = AgentController(engine, self)
        self.tasks = Tasks(self.report)
        self.draft = DraftController(self, engine.store.blobs)
        # Why the last command could not be carried out.
        self.problem = ""
        self.is_busy = False
        self.is_closing = False
        # Unless this is set, the tab closes when the user opens another run, like an editor's preview tab.
        self.keeps_tab = False
        self.branch = ""
        self.is_folder_gone = False
        # An unfinished run that began with the prompt just sent, while the user decides between the two.
        self.duplicate_run: RunListItem | None = None
        self.activity = Activity()
        self._command_lock = asyncio.Lock()
        self._paging_lock = asyncio.Lock()
        self._refresh_timer = QTimer(self, singleShot=True, interval=_REFRESH_MILLISECONDS)
        self._refresh_timer.timeout.connect(self.changed)

    async def attach(self, run: "Run") -> None:
        """Show this run in the tab. Only controllers call this."""
        self._run = run
        self._approval = ApprovalController(self, run, self._engine.store.blobs)
        self.commits.attach(run)
        await self.comments.attach(run)
        await self.conversation.load(run.log, run.seq)
        self.conversation.show_partial_reply(await asyncio.to_thread(run.log.draft))
        run.subscribe(self._on_event)
        run.jobs.watchers.append(self.jobs_changed.emit)

    async def aclose(self) -> None:
        self.is_closing = True
        self.checks.close()
        self.bisect.stop()
        if self._run and (self.commits.activity or self.comments.is_reviewing or not self.is_busy):
            self._run.stop()  # git may be waiting for a signature or a server.
        await self.tasks.finish()
        if self._run:
            await self._run.aclose()
        self._refresh_timer.stop()
        self.project.release_servers()
        await self.tasks.finish()

    # The run's state

    @property
    def stored_run(self) -> "Run":
        """The engine's run. Only controllers use this."""
        assert self._run, "this action is enabled only for a stored run"
        return self._run

    @property
    def has_run(self) -> bool:
        return self._run is not None

    @property
    def run_id(self) -> str | None:
        return self._run.log.id if self._run else None

    @property
    def log(self) -> RunLog | None:
        return self._run.log if self._run else None

    @property
    def summary(self) -> RunSummary | None:
        return self._run.summary if self._run else None

    @property
    def seq(self) -> int:
        """The number of the run's latest stored event, or 0 if there is no run."""
        return self._run.seq if self._run else 0

    @property
    def status(self) -> ev.Status | None:
        return self._run.summary.status if self._run else None

    @property
    def folder(self) -> Path | None:
        return Path(self._run.summary.folder) if self._run else self._folder

    @property
    def project_folder(self) -> Path | None:
        """The folder that the user opened. It differs from `folder` if the run works in a worktree."""
        return Path(self._run.summary.project) if self._run else self._folder

    @property
    def why_no_git(self) -> str:
        """Why git cannot be used in the working folder, or ""."""
        if self.worktree.is_gone:
            return "This run's worktree is not there."
        return "" if self.branch else "This folder is not in a git repository."

    @property
    def can_stop(self) -> bool:
        return self.is_busy or bool(self.commits.activity) or self.bisect.is_running

    @property
    def options(self) -> Options:
        return self._run.options if self._run else self._options

    @property
    def unstored_options(self) -> dict[str, object]:
        """The option changes that an idle run stores in its log only when it next starts."""
        return dict(self._run.option_changes) if self._run else {}

    @property
    def is_starting(self) -> bool:
        return self._command_lock.locked()

    @property
    def is_idle(self) -> bool:
        return not self.is_busy and not self.is_starting

    @property
    def can_resume(self) -> bool:
        return self.is_idle and self.status in ev.UNFINISHED

    @property
    def can_draft_skill(self) -> bool:
        return self._run is not None and self.is_idle and user_tasks.can_draft_skill(self._run.summary)

    async def is_up_to_date(self) -> bool:
        """Return False if another process has continued the run, so that it must be opened again."""
        return await asyncio.to_thread(self.stored_run.is_up_to_date)

    async def has_unanswered_approval(self) -> bool:
        """Return whether the run was waiting for an approval when it was last closed."""
        return await asyncio.to_thread(self.stored_run.log.has_open_question)

    # What is different for the tour, which has a scripted model and a sample project

    @property
    def is_tour(self) -> bool:
        """Whether this tab is the tour. Most widgets should use one of the properties below instead."""
        return self.options.provider == TOUR_PROVIDER

    @property
    def title(self) -> str:
        if self._run:
            return self._run.summary.title
        return "Tour" if self.is_tour else "New run"

    @property
    def has_model(self) -> bool:
        return self.is_tour or bool(self.options.acp or (self.options.base_url and self.options.model))

    @property
    def can_change_model(self) -> bool:
        return not self.is_tour

    @property
    def needs_folder(self) -> bool:
        """Whether the user must choose a folder before a prompt can be sent."""
        return self.folder is None and not self.is_tour

    @property
    def user_folder(self) -> Path | None:
        """The project, if it is the user's own."""
        return None if self.is_tour else self.project_folder

    @property
    def folder_alias(self) -> str:
        """What to call the folder in place of its path, or "" if the path is to be shown."""
        return "the sample project" if self.is_tour else ""

    @property
    def is_restorable(self) -> bool:
        """Whether the tab is worth reopening after a restart. A tour that has not begun is not."""
        return self.has_run or not self.is_tour

    @property
    def is_unsent(self) -> bool:
        """Whether this is an ordinary new tab from which no prompt has been sent."""
        return not (self.has_run or self.is_tour or self.is_starting)

    # Options and the folder

    def report(self, problem: str) -> None:
        """Show a problem above the composer, or clear it with ""."""
        self.problem = problem
        self.changed.emit()

    def change_options(self, **changes: object) -> None:
        try:
            if self._run:
                self._run.change_options(**changes)
            else:
                self._options = self._options.changed(**changes)
                self.explicit_options.update(changes)
        except WorkbenchError as error:
            self.problem = str(error)
        self.changed.emit()

    def apply_settings_change(self, before: Options, after: Options) -> None:
        """Take on the options that changed in the settings, except those that the user set for this tab."""
        changes = {}
        for name, value in after:
            if value != getattr(before, name) and name not in self.explicit_options:
                changes[name] = value
        self._options = self._options.changed(**changes)
        self.changed.emit()

    def add_folder(self, folder: Path) -> None:
        folders = dict.fromkeys([*self.options.added_folders, str(folder)])
        self.change_options(added_folders=tuple(folders))

    def set_folder(self, folder: Path) -> None:
        async def move(run: "Run") -> None:
            async with self.running_command():
                await run.move_to(folder)
            self.report("")

        self._folder = folder
        if self._run:
            self.tasks.start(move(self._run))
        else:
            self.refresh_folder_info()

    def refresh_folder_info(self) -> None:
        """Start updating `branch`, `is_folder_gone`, and whether the project can have a worktree."""

        def read(folder: Path, project: Path) -> tuple[str, bool, str]:
            is_gone = not os.path.isdir(folder)
            return "" if is_gone else branch_of(folder), is_gone, why_no_worktree(project)

        async def update(folder: Path, project: Path) -> None:
            info = await asyncio.to_thread(read, folder, project)
            if (
                info != (self.branch, self.is_folder_gone, self.worktree.why_impossible)
                and folder == self.folder
            ):
                self.branch, self.is_folder_gone, self.worktree.why_impossible = info
                self.changed.emit()

        if self.folder and self.project_folder:
            self.tasks.start(update(self.folder, self.project_folder))

    # Queued messages

    def unqueue(self, queued: Message, *, edits: bool) -> None:
        """Remove a message from the queue. If `edits` is set, it goes back into the composer."""

        async def remove(run: "Run") -> None:
            await run.unqueue(queued)
            if edits:
                await self.draft.restore_messages([queued])

        if self._run:
            self.tasks.start(remove(self._run))

    # Starting and stopping

    @asynccontextmanager
    async def running_command(self) -> AsyncIterator[None]:
        """Let commands reach the run one at a time, and disable the actions meanwhile."""
        try:
            async with self._command_lock:
                self.keeps_tab = True
                self.changed.emit()
                yield
        finally:
            self.changed.emit()

    def send(self, text: str, attachments: list[Attachment], *, interrupts: bool = False) -> None:
        """Send a message. `interrupts` stops the agent first.

        Sending it again while a duplicate run is on offer starts a new run anyway.
        """
        if interrupts:
            self.stop()
        self.tasks.start(self._send(text, attachments, checks_for_duplicate=self.duplicate_run is None))
        self.duplicate_run = None
        self.changed.emit()

    def send_queued_now(self) -> None:
        self.stop()
        self.start_without_prompt(None)

    def resume(self) -> None:
        if self._run and self.draft.text == self._run.unanswered_prompt:
            self.draft.text = ""
        self.start_without_prompt(None)

    def compact(self) -> None:
        self.start_without_prompt(user_tasks.Compact())

    def draft_skill(self) -> None:
        self.start_without_prompt(user_tasks.DraftSkill())

    def stop(self) -> None:
        if self._run:
            self.activity.is_stopping = self.is_busy and self.status in ("running", "waiting")
            self._run.stop()
            self.changed.emit()

    def start_without_prompt(self, task: UserTask | None) -> None:
        async def start() -> None:
            async with self.running_command():
                try:
                    run = await self.prepare_run("")
                    await run.resume(task)
                except Exception:
                    self.refresh_folder_info()
                    raise

        self.tasks.start(start())
        self.report("")

    async def _send(self, text: str, attachments: list[Attachment], checks_for_duplicate: bool) -> None:
        async with self.running_command():
            try:
                shell_command = _shell_command_in(text, attachments)
                if checks_for_duplicate and text and not shell_command and self.folder and not self._run:
                    stored_runs = await asyncio.to_thread(self._engine.store.summaries)
                    self.duplicate_run = find_duplicate_run(stored_runs, self.folder, text)
                    if self.duplicate_run:
                        self.draft.restore(text, attachments)
                        return
                run = await self.prepare_run(text or ", ".join(item.name for item in attachments))
                if shell_command:
                    await run.resume(user_tasks.RunCommand(shell_command))
                else:
                    await run.send(text, attachments)
            except Exception:
                self.draft.restore(text, attachments)
                self.refresh_folder_info()
                raise

    async def prepare_run(self, first_prompt: str) -> "Run":
        """Create the run if there is none, and show the end of its conversation."""
        run = self._run or await self._create_run(first_prompt)
        if self.conversation.has_later or self.conversation.upto != END:
            await self.go_to(None)
        self.conversation.is_following = True
        if self._approval and self.status == "interrupted":
            await self._approval.load_interrupted_review()
        return run

    async def _create_run(self, first_prompt: str) -> "Run":
        if self.is_tour:
            run = await self._engine.create_tour(self._options, first_prompt)
        else:
            assert self.folder, "the composer asks for a folder first"
            run = await self._engine.create_run(
                self.folder, self._options, first_prompt, in_worktree=self.worktree.is_chosen
            )
        run.options_set_by_user.update(self.explicit_options)
        await self.attach(run)
        self.changed.emit()
        return run

    # Approvals

    @property
    def review(self) -> Review | None:
        """What the review panel shows: a look at the history, or else the approval that is waiting."""
        return self.history.review or self.waiting_review

    @property
    def waiting_review(self) -> Review | None:
        return self._approval.review if self._approval else None

    @property
    def can_answer(self) -> bool:
        return self._approval is not None and self._approval.can_answer and self.history.review is None

    @property
    def awaits_typed_answer(self) -> bool:
        """Whether the agent has asked a question, and what the composer holds is the answer to it."""
        if self._approval is None or not self._approval.has_question or self.draft.is_older_than_question:
            return False
        return not self.draft.attachments and not _shell_command_in(self.draft.text, ())

    def answer_question(self, text: str) -> None:
        if self._approval and self._approval.has_question:
            self._approval.answer_question(text)

    def answer(
        self, approved: bool, *, preview: bool = False, always: Scope | None = None, for_real: bool = False
    ) -> None:
        if self._approval:
            self._approval.answer(approved, preview=preview, always=always, for_real=for_real)

    def save_review(self) -> None:
        """Save the user's choices, edits and notes in a review, in case Workbench is killed."""
        self.comments.save_edits()
        if self._approval:
            self._approval.save_draft()

    # Commands and queries that need a stored run

    async def rename(self, title: str) -> None:
        await self.stored_run.label(title)

    async def set_pinned(self, pinned: bool) -> None:
        await self.stored_run.label(pinned=pinned)

    async def count_tokens(self) -> TokenCount:
        """Count the tokens of the next request."""
        return await self.stored_run.count_tokens()

    async def name_value(self, number: int, name: str) -> None:
        await self.stored_run.name_value(number, name)

    async def read_full_result(self, seq: int) -> str:
        return await asyncio.to_thread(read_full_result, self.stored_run.log, seq, self._engine.store.blobs)

    async def read_compaction(self, seq: int) -> Compaction | None:
        return await asyncio.to_thread(read_compaction, self.stored_run.log, seq)

    async def revise_compaction(self, seq: int, summary: str | None) -> None:
        """Replace the summary of the compaction at that event, or undo the compaction if it is None."""
        async with self.running_command():
            await self.stored_run.revise_compaction(seq, summary)

    async def create_fork(self, at: int | None, into: Path | None, in_worktree: bool) -> "Run":
        """Copy the run. Only controllers call this; widgets use `StoredRunsController.fork`."""
        return await self._engine.fork(self.stored_run, at, into, in_worktree=in_worktree)

    # Moving through the conversation

    def page(self, *, later: bool) -> None:
        """Start loading the messages that come after, or before, those that are shown."""

        async def load(log: RunLog) -> None:
            async with self._paging_lock:
                if later:
                    await self.conversation.load_later(log)
                else:
                    await self.conversation.load_earlier(log)
            self.conversation_changed.emit()

        if self._run and not self._paging_lock.locked():
            self.tasks.start(load(self._run.log))

    async def go_to(self, seq: int | None, highlight: str = "") -> None:
        """Show that event, on whichever branch it lies, or the end of the run if `seq` is None."""
        if self._run:
            async with self._paging_lock:
                await self.conversation.load(self._run.log, self._run.seq, around=seq)
            self.conversation.highlight = highlight
            self.changed.emit()

    async def reveal(self, seqs: Sequence[int]) -> None:
        """Show the message that begins with the first of these events, and unfold the others."""
        if not self.conversation.select(seqs[0]):
            await self.go_to(seqs[0])
        if self.conversation.selected:
            for seq in seqs[1:]:
                self.conversation.selected.expand(seq)
        self.changed.emit()

    def _on_event(self, event: ev.Event) -> None:
        run = self._run
        approval = self._approval
        assert run, "only an attached run sends events"
        assert approval
        self.conversation.apply(event)
        self.activity.apply(event)
        match event:
            case ev.RunStarted():
                self.is_busy = True
                # A plan is about to be out of date, unless the model only reads it.
                only_reads = self.commits.is_writing_message or self.comments.is_reviewing
                if isinstance(self.history.review, PlanReview) and not only_reads:
                    self.history.review = None
            case ev.RunFinished():
                self.is_busy = False
                approval.end_exchange()
                # After an earlier failure the prompt is in the composer already, perhaps with more added.
                if event.error and run.unanswered_prompt and run.unanswered_prompt not in self.draft.text:
                    self.draft.restore(run.unanswered_prompt)
            case ev.ApprovalRequested() if run.question:
                self.draft.is_older_than_question = self.draft.has_content
                approval.show(event)
                self.history.review = None
            case ev.ApprovalAnswered() | ev.ApprovalWithdrawn():
                approval.hide()
            case ev.OptionsChanged():
                approval.follow_mode(event.options.mode)
            case ev.Rewound(conversation=True):
                self.tasks.start(self.go_to(None))
            case ev.FolderChanged() | ev.WorktreeAdded() | ev.CheckpointTaken(moment="after"):
                self.refresh_folder_info()
        self.event_received.emit(event)
        self.conversation_changed.emit()
        if isinstance(event, _ROUTINE_EVENTS):
            if not self._refresh_timer.isActive():
                self._refresh_timer.start()
        elif not isinstance(event, ev.Delta):
            self.changed.emit()
