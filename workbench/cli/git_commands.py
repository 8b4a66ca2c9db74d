"""`workbench runs diff`, `commit`, `merge` and `remove-worktree`. Each returns the exit status."""

import argparse
import asyncio
import os
import sys

from workbench.agent.git.commit import InseparableChangesError
from workbench.agent.git.picked_changes import pick_everything
from workbench.agent.history.rewind import safe_targets
from workbench.agent.run import Run
from workbench.cli.file_report import report_files
from workbench.cli.output import print_bytes, print_err, print_out
from workbench.core.changes import ChangesScope
from workbench.core.errors import UnsavedWorkError
from workbench.core.event_text import describe
from workbench.core.events import CommitFinished
from workbench.system.ansi import plain_output
from workbench.system.process import on_signals
from workbench.workspace.checkpoints.undo.undo_types import UndoPlan
from workbench.workspace.git.change_list import ChangeList
from workbench.workspace.git.isolated import GitError
from workbench.workspace.git.repository import require_repository


async def print_diff(run: Run, arguments: argparse.Namespace) -> int:
    changes = await run.list_changes(ChangesScope(arguments.scope or ChangesScope.RUN_WITH_COMMITS))
    patch = await asyncio.to_thread(run.git.pick(changes, pick_everything(changes)).as_patch)
    if sys.stdout and sys.stdout.isatty():  # A file's bytes must not steer the terminal.
        print_out(patch.decode(errors="replace").rstrip("\n"))
    else:
        print_bytes(patch)
    for undo in changes.plan.undos:
        if os.path.isabs(undo.path):
            print_err(f"Not in the patch: {undo.path} (it is outside the working folder)")
        elif undo.doubt:
            print_err(f"Uncertain: {undo.path} ({undo.doubt})")
        elif undo.has_edits_of_others:
            print_err(f"Uncertain: {undo.path} (somebody else edited the same lines in between)")
    _report_uncovered(changes.plan, "Not in the patch")
    return 0


async def commit(run: Run, arguments: argparse.Namespace) -> int:
    changes = await run.list_changes()
    await asyncio.to_thread(require_repository, changes.plan.folder)
    if changes.why_no_commit:
        raise GitError(f"Nothing was committed, since {changes.why_no_commit}")
    for path, reason in changes.never_committed.items():
        print_err(f"Not committed: {path} ({reason})")
    _report_uncovered(changes.plan, "Not committed")
    message = "\n\n".join(arguments.message) if arguments.message else await run.git.draft_message()
    # Left to itself, git would go on after this process, and nobody would bring the index up to date.
    on_signals(run.stop, "SIGINT", "SIGTERM", "SIGHUP")
    try:
        finished = await _commit_what_is_separable(run, changes, message, arguments)
    except InseparableChangesError as error:
        advice = "--skip-conflicts commits the other files. In the window you can choose single changes."
        raise GitError(f"{error}\n{advice}") from None
    print_out(finished.commit)
    print_err(describe(finished, limit=2000))
    return 0


async def _commit_what_is_separable(
    run: Run, changes: ChangeList, message: str, arguments: argparse.Namespace
) -> CommitFinished:
    picks = dict(pick_everything(changes))
    # The window shows a doubt beside the change. Here nobody has seen it, so the change is not taken.
    obstacles = {undo.path: f"it {undo.doubt}" for undo in changes.plan.undos if undo.doubt}
    while True:
        if obstacles and not arguments.skip_conflicts:
            raise InseparableChangesError(obstacles)
        for path, reason in obstacles.items():
            print_err(f"Not committed: {path} ({reason})")
            del picks[path]
        try:
            return await run.git.commit(run.git.pick(changes, picks), message, arguments.branch, _show_output)
        except InseparableChangesError as error:
            obstacles = error.obstacles


def _show_output(text: str) -> None:
    print_err(plain_output(text).rstrip("\n"))


async def merge(run: Run, arguments: argparse.Namespace) -> int:
    merge_plan = await (run.git.plan_undo_of_merge() if arguments.undo else run.git.plan_merge())
    plan = merge_plan.plan
    targets = safe_targets(plan)
    failed: dict[str, str] = {}
    if arguments.dry_run:
        print_err("This is a dry run, which changes nothing.")
    else:
        failed = await run.git.merge(merge_plan, targets)

    report_files(plan, targets, failed, "written")
    _report_uncovered(plan, "Not merged")
    for path in merge_plan.ignored_edits:
        print_err(f"Not merged: {path} (git ignores it)")
    if not plan.undos:
        print_err("There was nothing to undo." if arguments.undo else "There was nothing to merge.")
    elif targets and not arguments.undo and not arguments.dry_run:
        print_err(f"To reverse this: workbench runs merge {run.log.id} --undo")
    return 1 if failed or plan.uncovered_changes or len(targets) < len(plan.undos) else 0


async def remove_worktree(run: Run, arguments: argparse.Namespace) -> int:
    try:
        removed = await run.git.remove_worktree(force=arguments.force)
    except UnsavedWorkError as error:
        raise UnsavedWorkError(f"{error} --force removes it all the same.") from None
    for path in removed.ignored:
        print_err(f"Deleted for good, since it is ignored: {path}")
    print_err(f"The worktree is removed. `workbench run --resume {run.log.id}` brings it back.")
    return 0


def _report_uncovered(plan: UndoPlan, heading: str) -> None:
    for path, reason in plan.uncovered_changes.items():
        print_err(f"{heading}: {path} ({reason})")
