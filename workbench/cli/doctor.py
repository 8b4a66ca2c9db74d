"""`workbench doctor`: checks what Workbench needs, without asking the model anything."""

import argparse
import asyncio
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import aclosing
from typing import NamedTuple

from workbench.agent.acp.installed import program_of
from workbench.agent.project.project import load_project
from workbench.agent.project.report import report_on
from workbench.cli.arguments import given_options
from workbench.cli.output import print_out
from workbench.config.acp_agents import find_agent
from workbench.config.app_dirs import AppDirs
from workbench.config.settings import load_settings
from workbench.core.errors import ProviderError, WorkbenchError
from workbench.core.options import Options
from workbench.providers.api_keys import has_keyring, key_file
from workbench.providers.http import Http
from workbench.providers.registry import check_options, create_http_provider
from workbench.store.database import storage_errors
from workbench.store.disk_space import space_used
from workbench.store.store import Store
from workbench.system.login_shell import load_login_environment
from workbench.system.self_exec import has_display, program_command
from workbench.system.shell_process import require_shell
from workbench.util.text import format_size, one_line, pluralize
from workbench.workspace.paths import existing_folder
from workbench.workspace.project_config import read_project_config
from workbench.workspace.sandbox.bubblewrap import can_guard_new_paths, find_bubblewrap, probe_sandbox


class Finding(NamedTuple):
    """The result of a check. A check that fails raises WorkbenchError instead."""

    is_ok: bool
    text: str


def doctor(arguments: argparse.Namespace) -> int:
    home = AppDirs.find()
    checks: dict[str, Callable[[], Finding]] = {
        "Qt": _check_qt,
        "Settings": lambda: _check_settings(home),
        "Store": lambda: _check_store(home),
        "Log": lambda: Finding(True, str(home.log_file)),
        "Keyring": lambda: _check_keyring(home),
        "Shell": _check_shell,
        "Sandbox": _check_sandbox,
        "Provider": lambda: asyncio.run(_check_provider(home, given_options(arguments))),
    }
    has_failed = False
    for name, check in checks.items():
        try:
            finding = check()
        except WorkbenchError as error:
            has_failed = True
            _print_line("FAIL", name, str(error))
        else:
            _print_line("ok" if finding.is_ok else "note", name, finding.text)
    try:
        _report_on_project(home, arguments)
    except WorkbenchError as error:
        has_failed = True
        _print_line("FAIL", "Project", str(error))
    return 1 if has_failed else 0


def _report_on_project(home: AppDirs, arguments: argparse.Namespace) -> None:
    folder = existing_folder(arguments.folder)
    options = Options()
    if arguments.trust:
        options = options.changed(trusted=read_project_config(folder, home.config).digest)
    for line in report_on(load_project(home, folder, options), options):
        _print_line("ok" if line.is_in_force else "note", "Project", line.text)


def _print_line(verdict: str, name: str, text: str) -> None:
    print_out(f"{verdict:<5} {name:<9} {text}")


def _check_qt() -> Finding:
    # This runs in a process of its own, since Qt aborts when it cannot start.
    argv = program_command("probe")
    if not has_display():
        argv = [*argv, "-platform", "offscreen"]
    done = subprocess.run(argv, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise WorkbenchError(f"It cannot start: {one_line(done.stderr[-400:], 400)}")
    if not has_display():
        return Finding(False, f"{done.stdout.strip()}; there is no display for a window")
    return Finding(True, done.stdout.strip())


def _check_settings(home: AppDirs) -> Finding:
    settings = load_settings(home)
    if not settings.notice:
        return Finding(True, f"{home.settings_file}, {pluralize(len(settings.profiles), 'profile')}")
    # Hooks and MCP servers often carry other programs' keys, which are mentioned but are no problem.
    unknown_keys = {*(settings.model_extra or ()), *(settings.permissions.model_extra or ())} - {"$schema"}
    return Finding(not unknown_keys, settings.notice)


def _check_store(home: AppDirs) -> Finding:
    store = Store(home.data)
    store.prepare()
    with storage_errors("write to the store", store.root):
        tempfile.TemporaryFile(dir=store.runs).close()
    runs = store.summaries()
    problems = list(store.notices)
    if unreadable := [run.id for run in runs if not run.folder]:
        problems.append(f"Cannot be read: {', '.join(unreadable)}.")
    contents = f"{store.root}, {pluralize(len(runs), 'run')}, {format_size(sum(space_used(store)))}."
    return Finding(not problems, " ".join([contents, *problems]))


def _check_keyring(home: AppDirs) -> Finding:
    if has_keyring():
        return Finding(True, "The system keyring is there.")
    return Finding(False, f"There is none. Keys can be kept in {key_file(home)} or in the environment.")


def _check_shell() -> Finding:
    return Finding(True, require_shell(None))


def _check_sandbox() -> Finding:
    state = asyncio.run(probe_sandbox(find_bubblewrap(None)))
    if state.problem:
        return Finding(False, state.problem)
    if not asyncio.run(can_guard_new_paths()):
        caveat = "but here it cannot keep protected paths from being created"
        return Finding(True, f"{state.program} works, {caveat}.")
    return Finding(True, f"{state.program} works.")


async def _check_provider(home: AppDirs, given: dict[str, object]) -> Finding:
    settings = load_settings(home)
    options = settings.options_with(given)
    if options.acp:
        agent = find_agent(options.acp, settings.acp_agents)
        search_path, _ = await load_login_environment()
        if program := program_of(agent, None, search_path):
            return Finding(True, f"The agent {agent.name} is {program}. It was not started.")
        return Finding(False, f"The agent {agent.name} is not installed: {agent.command} was not found.")
    if not options.base_url and not options.model and not options.route:
        return Finding(False, "No model is set. Choose one in the window, or give --provider and --model.")
    check_options(options)
    async with aclosing(Http()) as http:
        server = create_http_provider(options, home, http)
        await server.sign_in()
        try:
            listed = {model.id: model.context_window for model in await server.models()}
        except ProviderError as error:
            if not options.route or error.kind == "network":
                raise
            caveat = "A cloud may refuse its list of models and still let you use one."
            return Finding(False, f"{error} {caveat}")
        window, warning = await server.context_window(listed.get(options.model))

    text = f"{options.base_url} answers over {options.provider}"
    if options.route and options.model not in listed:
        # A cloud's list leaves out the names that the user has made, such as those of deployments.
        return Finding(True, f"{text}. It does not list {options.model}, so that name could not be checked.")
    if options.model not in listed:
        models = pluralize(len(listed), "model")
        return Finding(False, f"{text}, but {options.model} is not among its {models}.")
    text += f" and has {options.model}"
    if window:
        text += f", with {window:,} tokens of context"
    return Finding(not warning, f"{text}. {warning}".strip())
