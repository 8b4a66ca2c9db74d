"""`workbench run`: works on a folder without a window."""

import argparse
import asyncio
import contextlib
import sys
from functools import partial
from pathlib import Path

from workbench.agent.engine import Engine, find_duplicate_run
from workbench.agent.git.worktree_plan import why_no_worktree
from workbench.agent.project.slash_commands import COMPACT_COMMAND, parse_slash_command
from workbench.agent.run import Run
from workbench.cli.arguments import given_options
from workbench.cli.output import print_err, print_json, print_notices, print_out
from workbench.config.acp_agents import find_agent
from workbench.config.app_dirs import AppDirs
from workbench.config.settings import Settings, load_settings
from workbench.core import events as ev
from workbench.core.errors import InvalidOperationError, UnsavedWorkError
from workbench.core.event_text import describe, describe_retry, is_problem
from workbench.core.run_summary import find_concurrent_run
from workbench.providers.registry import check_options
from workbench.system.diagnostic_log import diagnostic_log
from workbench.system.process import on_signals
from workbench.util.text import format_size
from workbench.workspace.attachments import Attachment, attachment_from
from workbench.workspace.paths import existing_folder
from workbench.workspace.project_config import trust_options
from workbench.workspace.text.text_file import text_in

_MAX_PROMPT_BYTES = 10_000_000
_EXIT_STATUS = {"completed": 0, "failed": 1, "limit": 3, "stopped": 130, "interrupted": 130}
_BAD_SETTINGS_STATUS = 2
_PROGRESS = (
    ev.ToolStarted | ev.Notice | ev.Compacted | ev.CompactionSkipped | ev.CheckRunning | ev.CheckFinished
)


def run_headless(arguments: argparse.Namespace) -> int:
    prompt = _read_prompt() if arguments.prompt == "-" else arguments.prompt
    if (prompt is None and not arguments.resume) or (prompt is not None and not prompt.strip()):
        raise InvalidOperationError(
            "There is no prompt; give one, or - to read it from stdin, or --resume RUN."
        )
    attachments = [attachment_from(Path(path)) for path in arguments.attach]
    if prompt is None and attachments:
        prompt = ""
    # What a library prints is no part of the output.
    with diagnostic_log(AppDirs.find().log_file, "run"), contextlib.redirect_stdout(sys.stderr):
        return asyncio.run(_run(arguments, prompt, attachments))


def _read_prompt() -> str:
    data = sys.stdin.buffer.read(_MAX_PROMPT_BYTES + 1) if sys.stdin else b""
    if len(data) > _MAX_PROMPT_BYTES:
        raise InvalidOperationError(
            f"Standard input is over the limit of {format_size(_MAX_PROMPT_BYTES)}; "
            "save it and name the file."
        )
    if (text := text_in(data)) is None:
        raise InvalidOperationError("Standard input is not text, so it cannot be a prompt.")
    return text.rstrip("\n")


async def _run(arguments: argparse.Namespace, prompt: str | None, attachments: list[Attachment]) -> int:
    async with (
        contextlib.aclosing(Engine(AppDirs.find(), attended=False)) as engine,
        contextlib.aclosing(await _open_run(engine, arguments, prompt)) as run,
    ):
        print_notices(engine.store.notices)
        if arguments.json and not arguments.resume:
            for event in run.log.events():
                _print_json(event)
        run.subscribe(_print_json if arguments.json else _print_progress, is_essential=True)
        compactions: list[ev.Event] = []
        run.subscribe(partial(_collect_compactions, compactions))
        if prompt is None:
            await run.resume()
        else:
            await run.send(prompt, attachments)
        on_signals(run.stop, "SIGINT", "SIGTERM", "SIGHUP")
        ending = await run.wait()

    print_notices(engine.store.notices)
    if (
        ending.status == "completed"
        and compactions
        and parse_slash_command(prompt or "")[0] == COMPACT_COMMAND
    ):
        # The run's last answer is an old one, so the outcome of the compaction is all there is to report.
        return 0 if isinstance(compactions[0], ev.Compacted) else 1
    if ending.error:
        print_err(f"workbench: {ending.error.message}")
    elif ending.status != "completed":
        why = "Stopped at a limit" if ending.status == "limit" else "Stopped"
        print_err(f"workbench: {why}; go on with `workbench run --resume {run.summary.id}`.")
    elif not arguments.json:
        print_out(run.last_answer)
    if arguments.delete_on_success and ending.status == "completed":
        await _delete_unless_unmerged(run.log.id)
    elif run.summary.worktree_state in ("added", "ready") and not arguments.json:
        print_err(
            f"The changes are in {run.summary.folder}. `workbench runs merge {run.log.id}` merges them."
        )
    if ending.error and ending.error.kind == "settings":
        return _BAD_SETTINGS_STATUS
    return _EXIT_STATUS[ending.status]


async def _delete_unless_unmerged(run_id: str) -> None:
    async with contextlib.aclosing(Engine(AppDirs.find(), attended=False)) as engine:
        try:
            await engine.delete_run(run_id)
        except UnsavedWorkError as error:
            print_err(f"workbench: {error} The run is therefore kept.")


async def _open_run(engine: Engine, arguments: argparse.Namespace, prompt: str | None) -> Run:
    settings = load_settings(engine.home)
    if settings.notice:
        print_err(f"workbench: {settings.notice}")
    if arguments.resume:
        return await _open_stored_run(engine, settings, arguments)
    return await _create_run(engine, settings, arguments, prompt or "")


async def _create_run(engine: Engine, settings: Settings, arguments: argparse.Namespace, prompt: str) -> Run:
    options = settings.options_with(given_options(arguments))
    folder = existing_folder(arguments.folder or ".")
    check_options(options)
    if options.acp:
        find_agent(options.acp, settings.acp_agents)
    _warn_of_related_runs(engine, folder, prompt, arguments.worktree)
    if arguments.trust:
        options = options.changed(**trust_options(folder, engine.home.config, has_agent=bool(options.acp)))
    run = await engine.create_run(folder, options, prompt, in_worktree=arguments.worktree)
    run.options_set_by_user.update(given_options(arguments))
    return run


async def _open_stored_run(engine: Engine, settings: Settings, arguments: argparse.Namespace) -> Run:
    run = await engine.open_run(arguments.resume, check_all=True)
    try:
        if arguments.worktree and not run.summary.in_worktree:
            raise InvalidOperationError(
                "Only a new run can get a worktree; `runs fork RUN --worktree` makes one."
            )
        if arguments.folder:
            await run.move_to(Path(arguments.folder))
        run.change_options(**settings.options.model_defaults_for(run.options))
        run.change_options(**settings.resolved(given_options(arguments), run.options))
        if arguments.trust:
            project = Path(run.summary.project)
            run.change_options(**trust_options(project, engine.home.config, has_agent=bool(run.options.acp)))
    except BaseException:
        await run.aclose()
        raise
    return run


def _warn_of_related_runs(engine: Engine, folder: Path, prompt: str, in_worktree: bool) -> None:
    runs = engine.store.summaries()
    if duplicate := find_duplicate_run(runs, folder, prompt):
        print_err(
            f"workbench: An unfinished run began with this prompt; continue it with --resume {duplicate.id}."
        )
    if not in_worktree and (concurrent := find_concurrent_run(runs, folder, None)):
        offer = "" if why_no_worktree(folder) else " With --worktree, a run gets its own copy of the files."
        print_err(f"workbench: Run {concurrent.id} is at work in this folder too.{offer}")


def _collect_compactions(outcomes: list[ev.Event], event: ev.Event) -> None:
    if isinstance(event, ev.Compacted | ev.CompactionSkipped):
        outcomes.append(event)


def _print_json(event: ev.Event) -> None:
    print_json(event.to_json())


def _print_progress(event: ev.Event) -> None:
    if isinstance(event, ev.ReplyFinished) and event.message.calls and event.message.text.strip():
        print_err(event.message.text.strip())
    elif isinstance(event, ev.RunFinished | ev.GuardFired):
        return  # How the run ended is printed last.
    elif isinstance(event, ev.RequestRetrying):
        if event.delay:  # Otherwise the request was changed, and a notice says how.
            print_err(f"  {describe_retry(event)}")
    elif isinstance(event, ev.WorktreeAdded) or (isinstance(event, ev.JobStarted) and not event.call_id):
        print_err(f"  {describe(event, limit=2000)}")
    elif isinstance(event, _PROGRESS) or is_problem(event):
        print_err(f"  {describe(event)}")
