"""Installs real ACP agents, tries each in a network namespace with only loopback, and prints a table."""

import argparse
import asyncio
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import traceback
from contextlib import aclosing
from pathlib import Path

from tests.real_agents import setup
from tests.real_agents.model import ScriptedModel
from tests.real_agents.trials import Trials
from tests.support.git import LINES, give_git_an_identity
from tests.support.history import commit_all
from workbench.agent.engine import Engine
from workbench.config.app_dirs import AppDirs
from workbench.core.options import Options

_TRIALS = {
    "Edit, one hunk declined": Trials.edit_with_one_hunk_declined,
    "Denied command": Trials.denied_command,
    "Stop": Trials.stop,
    "Kill and resume": Trials.kill_and_resume,
    "Rewind": Trials.rewind,
}


async def try_agent(name, scratch):
    """Prints the agent's row, and returns whether all its trials passed."""
    assert [interface for _, interface in socket.if_nameindex() if _is_up(interface)] == ["lo"]
    model, folder = ScriptedModel(), scratch / "project"
    os.environ.update(setup.configure(name, Path.home(), model.url))
    folder.mkdir()
    give_git_an_identity()
    commit_all(folder, {"a.txt": LINES})
    cells = []
    async with aclosing(Engine(AppDirs.find(), attended=True)) as engine:
        trials = Trials(engine, await engine.create_run(folder, Options(acp=name), "Trial"), folder, model)
        for trial in _TRIALS.values():
            try:
                remark = await trial(trials)
                cells.append(f"Passed, {remark}" if remark else "Passed")
            except (AssertionError, IndexError, TimeoutError):
                traceback.print_exc()
                cells.append("FAILED")
                trials.run.stop()
        await trials.run.aclose()
    seconds = statistics.median(trials.seconds_to_prompt or [0])
    print(
        "|",
        " | ".join([f"{name} {setup.PACKAGES[name].rpartition('@')[2]}", *cells, f"{seconds:.1f} s"]),
        "|",
    )
    return "FAILED" not in cells


def _is_up(interface):
    """A new namespace can have tunnel devices, which have no address and carry nothing."""
    return interface == "lo" or interface in Path("/proc/net/route").read_text()


def run_in_namespace(name, directory, keeps_files):
    with tempfile.TemporaryDirectory(prefix="real-agents-") as temporary:
        scratch = Path(tempfile.mkdtemp(prefix=f"{name}-") if keeps_files else temporary).resolve()
        (scratch / "home").mkdir()
        environment = {
            "PATH": os.pathsep.join([*map(str, setup.program_folders(directory)), os.environ["PATH"]]),
            "HOME": str(scratch / "home"),
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "WORKBENCH_HOME": str(scratch / "workbench"),
            "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
            "AWS_EC2_METADATA_DISABLED": "true",
            "METADATA_SERVER_DETECTION": "none",
        }
        isolated = ["bwrap", "--unshare-user", "--unshare-net", "--die-with-parent", "--dev-bind", "/", "/"]
        program = [sys.executable, "-m", "tests.real_agents", name, "--inside", str(scratch)]
        if keeps_files:
            print(f"The files of {name} are kept in {scratch}.", file=sys.stderr)
        return subprocess.run([*isolated, *program], env=environment, check=False).returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agents", nargs="*", default=list(setup.PACKAGES), help="default: all five")
    parser.add_argument(
        "--into", type=Path, default=Path("build/real-agents"), help="where they are installed"
    )
    parser.add_argument("--no-install", action="store_true", help="use what is there already")
    parser.add_argument("--keep", action="store_true", help="keep each agent's project and run")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.inside:
        return asyncio.run(try_agent(arguments.agents[0], arguments.inside))
    directory = arguments.into.resolve()
    if not arguments.no_install:
        setup.install(directory, arguments.agents)
    print("| Agent |", " | ".join(_TRIALS), "| Start of a turn |")
    print("|---" * (len(_TRIALS) + 2) + "|", flush=True)
    passed = [run_in_namespace(name, directory, arguments.keep) for name in arguments.agents]
    return all(passed)


sys.exit(0 if main() else 1)
