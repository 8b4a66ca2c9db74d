"""Lists and counts what a run has changed, for the Changes view, a commit, a patch and the list of runs."""

from pathlib import Path

from workbench.agent.history.attribution import steps_after
from workbench.core import events as ev
from workbench.core.changes import ChangeCount, ChangesScope
from workbench.core.errors import InvalidOperationError, WorkbenchError
from workbench.core.file_state import FileState, is_same_state
from workbench.store.log_reader import END, RunLog
from workbench.store.store import Store
from workbench.workspace.checkpoints.line_counts import count_changes
from workbench.workspace.checkpoints.undo.undo_plan import plan_undo
from workbench.workspace.checkpoints.undo.undo_types import Step
from workbench.workspace.git.change_list import (
    ChangeList,
    mark_committed,
    never_committed,
    plan_everything_uncommitted,
    why_no_commit,
)
from workbench.workspace.git.head_files import KnownFiles
from workbench.workspace.git.isolated import GitError, isolated_git
from workbench.workspace.git.objects import read_status
from workbench.workspace.git.repository import require_repository

# Counting lines means reading the files, which must not hold up the end of an exchange for long.
_MAX_COUNTED_FILES = 1000


def list_changes(store: Store, log: RunLog, folder: Path, scope: ChangesScope, at: int = END) -> ChangeList:
    """Reads the disk. For the scope of one prompt, `at` is any event of that prompt's exchanges.

    For the scope of one command, it is the checkpoint after that command.
    """
    if scope is ChangesScope.UNCOMMITTED:
        steps = []
    elif scope is ChangesScope.COMMAND:
        before = log.latest("checkpoint.taken", at - 1, agent=None)
        steps = steps_after(store, log, folder, before[0].seq or 1, at) if before else []
    else:
        first, last = _events_of_prompt(log, at) if scope is ChangesScope.PROMPT else (1, END)
        steps = steps_after(store, log, folder, first, last)
    try:
        repository = require_repository(folder)
        with isolated_git(repository) as git:
            status = read_status(git)
        contents = {}
        if scope is ChangesScope.RUN:
            contents = mark_committed(steps, repository, folder, _known_files(log), store.blobs)
    except (GitError, InvalidOperationError) as error:
        if scope is ChangesScope.UNCOMMITTED:
            raise
        return ChangeList(scope, plan_undo(folder, steps, store.blobs), steps, why_no_commit=str(error))

    if scope is ChangesScope.UNCOMMITTED:
        plan = plan_everything_uncommitted(repository, folder, _known_files(log), store.blobs)
    else:
        plan = plan_undo(folder, steps, store.blobs, contents)
    left_out = never_committed(
        folder, repository.prefix_of(folder), status, [undo.path for undo in plan.undos]
    )
    return ChangeList(scope, plan, steps, why_no_commit(repository, status), left_out)


def count_run_changes(store: Store, log: RunLog, folder: Path, after: int = 1) -> ChangeCount | None:
    """Counts what the run has changed after that event. Returns None if that cannot be worked out."""
    try:
        steps = steps_after(store, log, folder, after, is_for_undo=False)
        paths = {path for step in steps for path in step.files}
        if len(paths) > _MAX_COUNTED_FILES:
            return ChangeCount(files=_count_files_that_differ(steps))
        return count_changes(plan_undo(folder, steps, store.blobs), store.blobs)
    except WorkbenchError:
        return None


def count_exchange_changes(
    store: Store, log: RunLog, folder: Path
) -> tuple[ChangeCount | None, ChangeCount | None]:
    """Counts the changes since the last prompt, and those of the whole run."""
    of_run = count_run_changes(store, log, folder)
    prompts = _prompt_seqs(log)
    if len(prompts) <= 1:
        return of_run, of_run
    return count_run_changes(store, log, folder, prompts[-1]), of_run


def _count_files_that_differ(steps: list[Step]) -> int:
    first: dict[str, FileState | None] = {}
    last: dict[str, FileState | None] = {}
    for step in steps:
        for path, change in step.files.items():
            first.setdefault(path, change.before)
            last[path] = change.after
    return sum(not is_same_state(first[path], last[path]) for path in first)


def _prompt_seqs(log: RunLog) -> list[int]:
    """A message that the user sent while the agent was at work belongs to the prompt before it."""
    messages = log.of_types("user.message")
    return [each.seq or 0 for each in messages if isinstance(each, ev.UserMessage) and not each.queued]


def _events_of_prompt(log: RunLog, at: int) -> tuple[int, int]:
    prompts = _prompt_seqs(log)
    first = max((seq for seq in prompts if seq <= at), default=1)
    return first, min((seq for seq in prompts if seq > at), default=END)


def _known_files(log: RunLog) -> KnownFiles:
    known: dict[tuple[str, str], ev.CommittedFile] = {}
    for event in log.since_import("commit.started"):
        if isinstance(event, ev.CommitStarted):
            known |= {(path, file.object_id): file for path, file in event.files.items()}
    return known
