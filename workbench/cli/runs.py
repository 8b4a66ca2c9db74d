"""`workbench runs`: lists, shows, searches, rewinds, forks, exports and imports stored runs."""

import argparse
import asyncio
import json
import time
from contextlib import aclosing, closing
from dataclasses import replace
from pathlib import Path

from workbench.agent.engine import Engine
from workbench.agent.history.export import export_run
from workbench.agent.history.rewind import Rewind, all_targets, safe_targets
from workbench.agent.run import Run
from workbench.cli import git_commands
from workbench.cli.bisect import bisect
from workbench.cli.file_report import report_files
from workbench.cli.output import print_bytes, print_err, print_json, print_notices, print_out
from workbench.config.app_dirs import AppDirs
from workbench.config.settings import load_settings
from workbench.core.errors import InvalidOperationError, UnsavedWorkError, UsageError
from workbench.core.event_text import describe
from workbench.core.events import Event, FilesRestored, Rewound
from workbench.core.file_state import FileVersions
from workbench.store.disk_space import reclaim, space_used
from workbench.store.import_export.export import describe_run, passages
from workbench.store.log_reader import END, RunLog
from workbench.store.store import Store
from workbench.store.usage import TITLES, by_day
from workbench.util.text import format_size, list_names, one_line, pluralize
from workbench.workspace.checkpoints.undo.undo_types import UndoPlan
from workbench.workspace.paths import with_tilde
from workbench.workspace.search.gitignore import without_caches

_HITS_AT_ONCE = 1000
_GIT_COMMANDS = {
    "diff": git_commands.print_diff,
    "commit": git_commands.commit,
    "merge": git_commands.merge,
    "remove-worktree": git_commands.remove_worktree,
}
_PUBLIC_FIELDS = (
    "id",
    "title",
    "folder",
    "project",
    "branch",
    "status",
    "model",
    "created",
    "updated",
    "turns",
    "cost",
    "size",
    "pinned",
)


def inspect_runs(arguments: argparse.Namespace) -> int:
    """Carries out one of the subcommands, and returns the exit status."""
    engine = Engine(AppDirs.find(), attended=False)
    store = engine.store
    try:
        match arguments.action:
            case "list":
                _list(store, arguments.json)
            case "search":
                _search(store, arguments.text, arguments.json)
            case "delete":
                asyncio.run(_delete(engine, arguments.run, arguments.force))
            case "reclaim":
                freed = format_size(reclaim(store))
                print_out(f"Freed {freed}. The store takes {format_size(sum(space_used(store)))}.")
            case "import":
                return asyncio.run(_import(engine, Path(arguments.path)))
            case "usage":
                _print_usage(store)
            case "rewind" | "bisect" | "fork" | "count" | "diff" | "commit" | "merge" | "remove-worktree":
                return asyncio.run(_act_on_open_run(engine, arguments))
            case _:
                with closing(store.open(arguments.run, check_all=True)) as log:
                    _act_on_log(engine, log, arguments)
        return 0
    finally:
        print_notices(store.notices)


def _print_usage(store: Store) -> None:
    rows: list[tuple[str, ...]] = [("Day", *TITLES)]
    for day, usage in by_day(store):
        rows.append((str(day), *usage.cells))
    for row in rows:
        print_out("".join(f"{cell:>13}" for cell in row))


def _list(store: Store, as_json: bool) -> None:
    summaries = store.summaries()
    for run in summaries:
        if as_json:
            print_json(json.dumps({name: getattr(run, name) for name in _PUBLIC_FIELDS}))
        else:
            when = time.strftime("%Y-%m-%d %H:%M", time.localtime(run.updated))
            place = with_tilde(run.project or run.folder)
            if run.in_worktree:
                place += f" (worktree on {run.branch})"
            print_out(f"{run.id}  {when}  {run.status:<11}  {one_line(run.title, 50):<50}  {place}")
    if not summaries and not as_json:
        print_err("No runs yet. Start one with `workbench` or `workbench run PROMPT`.")


def _search(store: Store, text: str, as_json: bool) -> None:
    if not text.strip():
        raise InvalidOperationError("There is no text to search for.")
    if not store.update_search():
        return
    place = END
    while place and (hits := store.search.hits(text, _HITS_AT_ONCE, place)):
        for hit in hits:
            if as_json:
                print_json(json.dumps({"run": hit.run, "seq": hit.seq, "snippet": hit.snippet}))
            else:
                print_out(f"{hit.run}  {hit.seq:>5}  {hit.snippet}")
        place = hits[-1].place


def _act_on_log(engine: Engine, log: RunLog, arguments: argparse.Namespace) -> None:
    """Carries out `request`, `export` or `show`, which only read."""
    if arguments.action == "request":
        print_bytes(log.request_body(arguments.number))
    elif arguments.action == "export":
        left_out = export_run(engine.home, log, engine.store.blobs, arguments.format, Path(arguments.output))
        if left_out:
            print_err(f"workbench: {left_out}")
    elif arguments.json:
        for event in log.events():
            print_json(event.to_json())
    else:
        _print_conversation(log)


def _print_conversation(log: RunLog) -> None:
    summary, _ = log.state()
    print_out(f"{summary.title}\n{describe_run(summary)}")
    printed_seqs = set()
    for passage in passages(log):
        printed_seqs.add(passage.seq)
        if passage.kind in ("prompt", "reply"):
            print_out(f"\n{passage.heading} [{passage.seq}]: {passage.texts[0]}")
        elif passage.kind != "thinking":
            print_out(f"  [{passage.seq}] {passage.heading}")
    if earlier := [restore for restore in log.of_types("files.restored") if restore.seq not in printed_seqs]:
        print_out("\nEarlier undos, which `rewind --undo-at` can reverse:")
        for restore in earlier:
            print_out(f"  [{restore.seq}] {describe(restore)}")


async def _import(engine: Engine, path: Path) -> int:
    report = await engine.import_runs(path, load_settings(engine.home).options)
    for run_id in report.added + report.known:
        print_out(run_id)
    for failure in report.failures:
        print_err(f"workbench: {failure}")
    if report.added or report.known:
        print_err(
            f"Imported {pluralize(len(report.added), 'run')}; {len(report.known)} had been imported before."
        )
        return 1 if report.failures else 0
    return 2 if isinstance(report.failures[0], UsageError) else 1


async def _delete(engine: Engine, run_id: str, force: bool) -> None:
    async with aclosing(engine):
        try:
            await engine.delete_run(run_id, force=force)
        except UnsavedWorkError as error:
            raise UnsavedWorkError(f"{error} Merge or commit it first, or give --force.") from None


async def _act_on_open_run(engine: Engine, arguments: argparse.Namespace) -> int:
    async with aclosing(engine), aclosing(await engine.open_run(arguments.run, check_all=True)) as run:
        if arguments.action == "count":
            print_out(str(await run.count_tokens()))
            return 0
        if arguments.action == "rewind":
            return await _rewind(run, arguments)
        if arguments.action == "bisect":
            return await bisect(run, arguments)
        if arguments.action in _GIT_COMMANDS:
            return await _GIT_COMMANDS[arguments.action](run, arguments)
        into = Path(arguments.into) if arguments.into else None
        async with aclosing(
            await engine.fork(run, arguments.at, into, in_worktree=arguments.worktree)
        ) as fork:
            print_out(fork.log.id)
    return 0


async def _rewind(run: Run, arguments: argparse.Namespace) -> int:
    rewind = await _requested_rewind(run, arguments)
    plan = None
    targets: FileVersions = {}
    if rewind.files:
        plan = await run.plan_undo(rewind.to, rewind.restores)
        targets = all_targets(plan) if arguments.force else safe_targets(plan)

    events: list[Event] = []
    run.subscribe(events.append)
    failed: dict[str, str] = {}
    if not arguments.dry_run:
        failed = await run.undo(plan, targets, rewind)

    has_undos = plan is not None and bool(plan.undos)
    if arguments.dry_run:
        outcome = "These files would be undone:" if has_undos else "No file would change."
        print_err(f"This is a dry run, which changes nothing. {outcome}")
    elif not has_undos and not any(isinstance(event, Rewound | FilesRestored) for event in events):
        print_err("There was nothing to undo.")
    if plan is None:
        return 0
    _report_undos(plan, targets, failed)
    for event in events:
        if isinstance(event, FilesRestored):
            print_err(
                f"To reverse this: workbench runs rewind {run.log.id} --undo\n"
                f"After further rewinds, --undo-at {event.seq} still brings the replaced files back."
            )
    return 1 if failed or len(targets) < len(plan.undos) else 0


async def _requested_rewind(run: Run, arguments: argparse.Namespace) -> Rewind:
    conversation = arguments.what != "files"
    files = arguments.what != "conversation"
    if not arguments.undo and arguments.undo_at is None:
        return Rewind(arguments.to, conversation, files)
    opposite = await run.opposite_of_last_rewind(arguments.undo_at)
    return replace(
        opposite, conversation=opposite.conversation and conversation, files=opposite.files and files
    )


def _report_undos(plan: UndoPlan, targets: FileVersions, failed: dict[str, str]) -> None:
    """Prints a line for each file that is undone, and on standard error all that the user should check."""
    by_command: dict[str, list[str]] = {}
    for undo in report_files(plan, targets, failed, "restored"):
        if undo.conflict:
            print_err(f"Forced, although a conflict: {undo.path} ({undo.conflict})")
        elif undo.commands:
            by_command.setdefault(undo.commands[-1], []).append(undo.path)
    for command, paths in by_command.items():
        label = f"changed while this command ran, so perhaps by somebody else: {one_line(command, 60)}"
        print_err(f"Uncertain: {list_names(paths)} ({label})")
    for path, reason in without_caches(plan.uncovered).items():
        print_err(f"Not covered: {path} ({reason})")
    if len(targets) < len(plan.undos):
        print_err("--force undoes the conflicts too, and keeps a copy of what it replaces.")
