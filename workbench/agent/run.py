"""An open run, as the window and the command line use it: method calls go in, and events come out."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from workbench.agent.backend import BackendFactory
from workbench.agent.builtin.summary import summary_message
from workbench.agent.builtin.system_prompt import describe_folder
from workbench.agent.checks.actions import CheckActions
from workbench.agent.context import RunContext, existing_working_folder
from workbench.agent.exchange import Exchange
from workbench.agent.git.actions import GitActions
from workbench.agent.git.commit import Committer
from workbench.agent.git.worktrees import RunWorktree
from workbench.agent.history.attribution import steps_after, steps_of_restores
from workbench.agent.history.changes import list_changes
from workbench.agent.history.checkpoints import Checkpoints
from workbench.agent.history.fork_import import checked_seq
from workbench.agent.history.rewind import Rewind, apply_undo, opposite_of_undo
from workbench.agent.project.hook_loader import HookLoader
from workbench.agent.project.project import copy_restrictions, load_project
from workbench.agent.project.slash_commands import COMPACT_COMMAND, parse_slash_command
from workbench.agent.project.tool_filter import ToolFilter
from workbench.agent.project.toolset import Toolset
from workbench.agent.services import Services
from workbench.agent.shell.background_jobs import Jobs
from workbench.agent.shell.session import ShellSession
from workbench.agent.state.journal import Journal, Listener
from workbench.agent.state.questions import Questions
from workbench.agent.state.user_message import build_user_message, message_without_keys
from workbench.agent.user_tasks import Compact, UserTask
from workbench.core import events as ev
from workbench.core.changes import ChangesScope
from workbench.core.errors import (
    InvalidOperationError,
    StalePlanError,
    StoppedError,
    WorkbenchError,
)
from workbench.core.file_state import FileVersions
from workbench.core.messages import Message
from workbench.core.options import Options
from workbench.core.proposals import Answer
from workbench.core.provider import TokenCount
from workbench.core.run_summary import RunSummary
from workbench.providers.api_keys import secrets_for
from workbench.providers.registry import check_options
from workbench.store.log_reader import END, RunLog
from workbench.system.user_code.host import UserPython
from workbench.util.tasks import run_shielded
from workbench.util.text import one_line
from workbench.workspace.attachments import Attachment
from workbench.workspace.checkpoints.undo.undo_plan import plan_undo
from workbench.workspace.checkpoints.undo.undo_types import UndoPlan
from workbench.workspace.file_change import FileChange
from workbench.workspace.git.change_list import ChangeList
from workbench.workspace.paths import existing_folder

T = TypeVar("T")


class Run:
    """It owns the log only while it writes to it, so another process can continue an idle run."""

    def __init__(self, log: RunLog, services: Services, create_backend: BackendFactory) -> None:
        self.log = log
        self._services = services
        self._journal = Journal.open(log)
        self._questions = Questions(self._journal, services.attended)
        self._shell = ShellSession(self._journal, services, self._on_job_end)
        self._checkpoints = Checkpoints(self._journal, services, self._shell.jobs)
        self._context = RunContext(
            services,
            self._journal,
            self._questions,
            self._shell,
            self._checkpoints,
            RunWorktree(self._journal, services, self._checkpoints, self._shell),
            Committer(self._journal, services, self._checkpoints),
        )
        self.git = GitActions(self._context, self._perform)
        self.checks = CheckActions(self._context, lambda: self.options, self._perform, self._log_if_possible)
        self._backend = create_backend(self._context)
        # The changes of options that will be logged when the next exchange starts.
        self.option_changes: dict[str, object] = {}
        # This keeps the user's commands to the run in order.
        self._lock = asyncio.Lock()
        self._exchange: Exchange | None = None
        # A commit or another action of the user's that is under way outside any exchange.
        self._action: asyncio.Future[Any] | None = None
        self._job_logging_tasks: set[asyncio.Task[None]] = set()

    # State

    @property
    def summary(self) -> RunSummary:
        return self._journal.summary

    @property
    def seq(self) -> int:
        """The number of the latest stored event."""
        return self._journal.seq

    @property
    def options(self) -> Options:
        """The options with which the next request will be made."""
        return self.summary.options.changed(**self.option_changes)

    @property
    def options_set_by_user(self) -> set[str]:
        """The names of the options that the project's settings must not override in a new run."""
        return self._context.options_set_by_user

    @property
    def jobs(self) -> Jobs:
        return self._shell.jobs

    @property
    def is_busy(self) -> bool:
        """Whether an exchange is under way, or is still cleaning up."""
        return self._exchange is not None and not self._exchange.ending.done()

    @property
    def _is_working(self) -> bool:
        """Whether an exchange is under way and has not been stopped."""
        if self._exchange is None:
            return False
        return not self._exchange.working.done() and not self._exchange.working.cancelling()

    @property
    def question(self) -> ev.ApprovalRequested | None:
        """The question that waits for `answer`."""
        return self._questions.waiting

    @property
    def proposed_changes(self) -> Sequence[FileChange]:
        """The changes of the review that is waiting."""
        return self._questions.changes

    @property
    def unanswered_prompt(self) -> str | None:
        return self._journal.transcript.unanswered_prompt

    @property
    def last_answer(self) -> str:
        return self._journal.main_transcript.last_answer

    def is_up_to_date(self) -> bool:
        """Returns False if another process has continued the run, or it needs repair. Reads the disk."""
        try:
            self.log.check_is_current()
            summary, seq = self.log.state()
        except WorkbenchError:
            return False
        return (summary.status, seq) == (self.summary.status, self.seq) and not self.log.needs_repair

    def subscribe(self, listener: Listener, *, is_essential: bool = False) -> Callable[[], None]:
        """Calls the listener with every event from now on. Returns a function that ends that.

        An exception in a listener is reported as a fault, and the run goes on. Only an essential listener,
        such as the output of a headless run, makes the run fail.
        """

        def call_listener(event: ev.Event) -> None:
            try:
                listener(event)
            except Exception as error:
                if is_essential:
                    raise
                self._services.report_fault(error)

        self._journal.listeners.append(call_listener)
        return lambda: self._journal.listeners.remove(call_listener)

    async def count_tokens(self) -> TokenCount:
        """Returns the size of the next request before any hook. The server counts it where it can."""
        options, summary = self.options, self.summary
        project = await asyncio.to_thread(
            load_project, self._services.home, Path(summary.project), options, Path(summary.folder)
        )
        toolset = Toolset(self._services, project)
        with closing(UserPython()) as python:
            await toolset.load(options, python)
        async with self._lock, self._owning():  # This brings the transcript up to date.
            tool_filter = ToolFilter(self._journal, toolset, project.rules)
        return await self._backend.count_tokens(options, tool_filter)

    # Exchanges

    async def send(self, text: str, attachments: Sequence[Attachment] = ()) -> None:
        """Starts an exchange, or queues the message for the one under way. Returns once it is stored."""
        if not text.strip() and not attachments:
            raise InvalidOperationError("The prompt is empty; say what you want done.")
        async with self._lock:
            message, held_a_key = await asyncio.to_thread(self._build_message, text, attachments)
            command, arguments = parse_slash_command(message.text)
            if command == COMPACT_COMMAND and not attachments and not self.options.acp:
                if self._is_working:
                    self._journal.emit(ev.CompactionRequested(focus=arguments))
                else:
                    await self._start_exchange(Compact(arguments))
            elif self._is_working:
                self._journal.emit(ev.MessageQueued(message=message))
            else:
                await self._start_exchange(message)
            if held_a_key:
                self._journal.emit(
                    ev.Notice(text="Your message held one of your API keys, which was taken out.")
                )

    def _build_message(self, text: str, attachments: Sequence[Attachment]) -> tuple[Message, bool]:
        """Returns the prompt without the user's keys, and whether it held one. The keyring may block."""
        message = build_user_message(text, attachments, self._services.store.blobs)
        redacted = message_without_keys(message, secrets_for(self._services.home, self.options.base_url))
        return redacted, redacted is not message

    async def unqueue(self, message: Message) -> None:
        """Takes back a queued message that the agent has not read yet."""
        async with self._writing():
            if message not in self.summary.queued:
                raise InvalidOperationError("The agent has read that message already.")
            self._journal.emit(ev.MessageUnqueued(index=self.summary.queued.index(message)))

    async def resume(self, task: UserTask | None = None) -> None:
        """Goes on from where the run stopped, or does only that task."""
        async with self._lock:
            if self._is_working:
                raise InvalidOperationError("This run is already at work.")
            await self._start_exchange(task)

    async def _start_exchange(self, opening: Message | UserTask | None) -> None:
        if self.is_busy:
            await self.wait()
        python = UserPython()
        try:
            await self._begin_exchange(opening, HookLoader(self._services.home, python))
        except BaseException:
            python.close()  # Otherwise the exchange does this when it ends.
            raise

    async def _begin_exchange(self, opening: Message | UserTask | None, hook_loader: HookLoader) -> None:
        await hook_loader.refresh()
        self._backend.disconnect()
        try:
            await self._journal.acquire()
            check_options(self.options)
            # The exchange creates a worktree that is not there.
            folder = (
                Path(self.summary.folder)
                if self.summary.worktree
                else await existing_working_folder(self.summary)
            )
            exchange = Exchange(self._context, self._backend, hook_loader, folder)
            exchange.start(opening, self.option_changes)
        except BaseException:
            await self._journal.release()
            raise
        self._exchange = exchange
        self.option_changes = {}

    def answer(self, question: ev.ApprovalRequested, answer: Answer) -> None:
        self._questions.answer(question.seq, answer)

    def change_options(self, **changes: object) -> None:
        """Changes options from the next call or request on. An idle run logs that when it next starts."""
        changed = self.options.changed(**changes)
        if self._is_working:
            check_options(changed)
            if changed.acp != self.options.acp:
                raise InvalidOperationError("Stop the agent before you hand the run to another.")
        self.option_changes |= changes
        self.options_set_by_user.update(changes)
        self._backend.disconnect()
        if self._is_working:
            self._journal.change_options(**self.option_changes)
            self.option_changes = {}

    def stop(self) -> None:
        """Ends the exchange, or an action such as a commit."""
        if self._action:
            self._action.cancel()
        if self._exchange and self._is_working:
            self._exchange.working.cancel()

    async def wait(self) -> ev.RunFinished:
        """Waits for the latest exchange, and returns how it ended."""
        if self._exchange is None:
            raise InvalidOperationError("This run has not been started.")
        return await asyncio.shield(self._exchange.ending)

    async def aclose(self) -> None:
        """Stops any work. A question that is waiting stays in the log, to be asked again."""
        if self._action:
            self._action.cancel()
        async with self._lock:
            if self._exchange and self.is_busy:
                self._exchange.leaves_question = self.question is not None
                self.stop()
                await self.wait()
            self._services.mcp.release(self._context)
            await self._shell.aclose()
            await self._log_job_endings()
            await asyncio.to_thread(self.log.close)
        await asyncio.gather(*self._job_logging_tasks)

    def _on_job_end(self) -> None:
        async def log_ending() -> None:
            async with self._lock:
                await self._log_job_endings()

        task = asyncio.create_task(log_ending())
        self._job_logging_tasks.add(task)
        task.add_done_callback(self._job_logging_tasks.discard)

    async def _log_job_endings(self) -> None:
        if not self.jobs.has_unlogged_endings:
            return
        with suppress(WorkbenchError):  # If another process has the run now, the next exchange does this.
            async with self._owning_unless_working():
                if not self._checkpoints.is_busy:  # Otherwise the checkpoint under way will do.
                    await self._checkpoints.after_jobs()
                self.jobs.log_endings()

    # Changes to the run itself

    async def label(self, title: str | None = None, pinned: bool | None = None) -> None:
        """Renames the run, or pins it in the list of runs. None leaves a value as it is."""
        if title is not None and not title.strip():
            raise InvalidOperationError("A run needs a title.")
        async with self._writing():
            if pinned is None:
                pinned = self.summary.pinned
            self._journal.emit(ev.Labelled(title=one_line(title or self.summary.title, 200), pinned=pinned))

    async def name_value(self, value: int, name: str) -> None:
        """Lets a prompt or a call refer to the result with that number as `$name`."""
        name = name.strip().removeprefix("$")
        if not re.fullmatch(r"(?!v\d+$)[^\W\d](?:[\w-]{0,38}\w)?", name):
            raise InvalidOperationError("A name is one word that starts with a letter, and is not like v1.")
        async with self._writing():
            self._journal.emit(ev.ValueNamed(value=value, name=name))

    async def revise_compaction(self, seq: int, summary: str | None) -> None:
        """Replaces the summary of the compaction at that event or, given None, undoes the compaction."""
        async with self._lock, self._owning():
            compactions = self._journal.transcript.compactions
            latest = compactions[-1].event if compactions else None
            # A compaction without a trigger was imported from another agent's log.
            if latest is None or latest.seq != seq or not latest.trigger:
                raise InvalidOperationError("Only the latest compaction that is in effect can be changed.")
            if summary is None:
                self._journal.emit(ev.CompactionUndone())
            else:
                self._journal.emit(ev.SummaryEdited(message=summary_message(summary)))

    async def move_to(self, folder: Path) -> None:
        """Points the run at its working folder again, or one in a worktree at its project, after a move."""
        home = self._services.home
        folder = await asyncio.to_thread(existing_folder, folder)
        async with self._lock, self._owning():
            summary = self.summary
            if str(folder) in (summary.folder, summary.project):
                return
            project = Path(summary.project)
            if summary.worktree or project == Path(summary.folder):  # The project itself has moved.
                notice = await asyncio.to_thread(copy_restrictions, home, project, folder)
                if notice:
                    self._journal.emit(ev.Notice(text=notice))
                project = folder
            if summary.worktree:
                folder = Path(summary.folder)
            fields = await asyncio.to_thread(describe_folder, home, folder, self.options, project)
            self._journal.emit(ev.FolderChanged(**fields))
            if summary.worktree:
                await self._context.worktree.reconnect()

    # Changes and undo

    async def list_changes(self, scope: ChangesScope = ChangesScope.RUN, at: int = END) -> ChangeList:
        """For the scope of one prompt, `at` is an event of that prompt. By default it is the last one."""
        folder = await self._folder_with_whole_history()
        return await asyncio.to_thread(list_changes, self._services.store, self.log, folder, scope, at)

    async def plan_undo(self, to: int, restores: Sequence[int] = ()) -> UndoPlan:
        """Works out how to take back what the run did after that event, or else only those restores."""
        to = checked_seq(to, self.seq)
        store = self._services.store
        folder = await self._folder_with_whole_history()

        def plan() -> UndoPlan:
            if restores:
                return plan_undo(folder, steps_of_restores(store, self.log, folder, restores), store.blobs)
            return plan_undo(folder, steps_after(store, self.log, folder, to), store.blobs)

        return await asyncio.to_thread(plan)

    async def opposite_of_last_rewind(self, at: int | None = None) -> Rewind:
        """Returns the rewind that takes back the latest undo, or the restore at that event."""
        return await asyncio.to_thread(opposite_of_undo, self.log, at)

    async def undo(
        self,
        plan: UndoPlan | None,
        targets: FileVersions,
        rewind: Rewind | None = None,
        *,
        is_edit: bool = False,
    ) -> dict[str, str]:
        """Carries out a plan. Returns why any file could not be restored, by its name.

        `is_edit` says that the targets are the user's edits of the run's changes.
        """
        # Unlike `seq`, this does not move when the review's own check ends.
        updated_when_planned = self.summary.updated
        async with self._lock, self._owning():
            if self.summary.updated != updated_when_planned:
                raise StalePlanError("The run")
            if rewind:
                rewind = replace(rewind, to=checked_seq(rewind.to, self.seq))
            self._journal.keep_partial_reply()
            blobs = self._services.store.blobs
            return await run_shielded(
                apply_undo(self._journal, self._checkpoints, blobs, plan, targets, rewind, is_edit)
            )

    async def _folder_with_whole_history(self) -> Path:
        """Returns the working folder, once the log has whatever a crash or a job has left unrecorded."""
        # A folder that is missing may only have been moved, unless a command of this run deleted it.
        if self.summary.is_folder_deleted:
            folder = Path(self.summary.folder)
        else:
            folder = await existing_working_folder(self.summary)
        checkpoints = self._checkpoints
        async with self._lock:
            is_behind = (
                checkpoints.needs_recovery or checkpoints.has_jobs_to_record or self.summary.open_commit
            )
            if is_behind and not self.is_busy:
                async with self._owning():
                    await self._context.recover()
        return folder

    # Ownership of the log

    async def _perform(self, work: Callable[[], Awaitable[T]]) -> T:
        """Does an action of the user's outside any exchange. Raises StoppedError if `stop` ends it."""
        async with self._lock, self._owning():
            await self._context.recover()
            action = asyncio.ensure_future(work())
            self._action = action
            try:
                return await action
            except asyncio.CancelledError:
                caller = asyncio.current_task()
                if caller and caller.cancelling():
                    raise
                raise StoppedError("You stopped it.") from None
            finally:
                self._action = None

    async def _log_if_possible(self, event: ev.Event) -> None:
        """Logs an event that has no effect, unless another process has the run."""
        with suppress(InvalidOperationError):
            async with self._writing():
                self._journal.emit(event)

    @asynccontextmanager
    async def _owning(self) -> AsyncIterator[None]:
        """Owns the log for a change outside any exchange. The caller holds the lock."""
        if self._is_working:
            raise InvalidOperationError("This run is at work; stop it first.")
        if self.is_busy:
            await self.wait()
        try:
            await self._journal.acquire()
            yield
        finally:
            await self._journal.release()

    @asynccontextmanager
    async def _owning_unless_working(self) -> AsyncIterator[None]:
        if self._is_working:  # The exchange owns the log already.
            yield
        else:
            async with self._owning():
                yield

    @asynccontextmanager
    async def _writing(self) -> AsyncIterator[None]:
        """Allows a change that may also come during an exchange."""
        async with self._lock, self._owning_unless_working():
            yield
