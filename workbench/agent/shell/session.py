"""Runs a run's commands, in its sandbox or outside it."""

import asyncio
import os
import shlex
import tempfile
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from workbench.agent.services import Services
from workbench.agent.shell.background_jobs import Job, JobCommand, Jobs
from workbench.agent.shell.output import command_output, with_new_directory
from workbench.agent.state.journal import Journal
from workbench.core.tool import Command, ToolOutput
from workbench.policy.decision import Decision, GitCall
from workbench.policy.git_commands import attributes_hiding
from workbench.policy.path_access import PathPolicy
from workbench.policy.shell.analysis import ShellEnvironment
from workbench.system.output_buffer import OutputBuffer
from workbench.system.process import command_environment
from workbench.system.shell_process import Exit, Launch, LostDirectoryError, ShellProcess, supervisor_command
from workbench.util.atomic_files import remove_tree
from workbench.util.tasks import run_shielded
from workbench.workspace.files import digest
from workbench.workspace.git.isolated import IsolatedGit
from workbench.workspace.git.repository import find_repository
from workbench.workspace.project_config import CONFIG_FOLDERS
from workbench.workspace.sandbox.bubblewrap import (
    Sandbox,
    SandboxState,
    environment_inside,
    read_only_bubblewrap,
)
from workbench.workspace.sandbox.layout import SandboxLayout, layout_of
from workbench.workspace.sandbox.protected_paths import ProtectedPaths

_KEPT_OUTPUT_BYTES = 9_000_000
_NEW_SANDBOX = (
    "[The sandbox is a new one, since what it protects has changed. Restart servers to reach them.]"
)
_JOB_IN_SANDBOX = (
    "[It runs in the sandbox. Your commands can connect to it, but the user's browser cannot. "
    "The user is offered to restart it outside.]"
)


class CommandRequest(NamedTuple):
    """An approved command, with the decision that says whether it runs in a sandbox."""

    call_id: str
    command: Command
    directory: Path
    decision: Decision
    policy: PathPolicy


class ShellSession:
    """Lasts while a run is open, so that its sandbox and background jobs outlive an exchange."""

    def __init__(self, journal: Journal, services: Services, on_job_end: Callable[[], None]) -> None:
        self._journal = journal
        self._services = services
        self.jobs = Jobs(journal, on_job_end)
        # The last sandbox is in use. Earlier ones are kept for the jobs that still run in them.
        self._sandboxes: list[Sandbox] = []
        self._scratch: Path | None = None
        self._protected_paths = ProtectedPaths()
        # What the setting `env` adds to the environment. Whoever loads the project sets this.
        self.variables: dict[str, str] = {}

    async def environment(self) -> dict[str, str]:
        path, problem = await self._services.login_path()
        if problem:
            self._journal.notify_once(problem)
        return command_environment({"PATH": path} | self.variables)

    async def sandbox_state(self) -> SandboxState:
        return await self._services.sandbox(Path(self._journal.summary.folder))

    async def has_sandbox_for_auto_mode(self) -> bool:
        """Says whether there is a sandbox, and tells the user once if there is none."""
        problem = (await self.sandbox_state()).problem
        if problem:
            self._journal.notify_once(f"There is no sandbox, so commands ask as in ask mode. {problem}")
        return not problem

    async def describe_environment(self, policy: PathPolicy, directory: Path) -> ShellEnvironment:
        """Returns what the policy needs to know about where a command would run."""
        if policy.mode == "auto":
            has_sandbox = await self.has_sandbox_for_auto_mode()
        else:
            has_sandbox = policy.mode != "bypass" and not (await self.sandbox_state()).problem
        return ShellEnvironment(directory, (await self.environment())["PATH"], has_sandbox)

    def scratch(self) -> Path:
        """Returns a private temporary folder, which is made on first use. Writes to the disk."""
        if self._scratch is None:
            # It lies beside the log, so that what a crash leaves behind is deleted with the run.
            run_directory = self._journal.log.directory.resolve()
            self._scratch = Path(tempfile.mkdtemp(prefix="scratch-", dir=run_directory))
            (self._scratch / "tmp").mkdir()
            (self._scratch / "git").mkdir()
        return self._scratch

    def sandbox_setup(self, policy: PathPolicy) -> tuple[SandboxLayout, dict[str, str]]:
        """Returns the sandbox's layout, and variables for the commands in it. Writes to the disk."""
        private = [*policy.own_folders, *policy.secrets]
        summary = self._journal.summary
        git_scratch = self.scratch() / "git"
        exposed = [git_scratch]
        if summary.worktree:
            project = Path(summary.project)
            exposed += _needed_by_worktree(Path(summary.worktree.root), Path(summary.folder), project)
            # The rules hide the worktree's secrets. The project has the same ones, and often more.
            if policy.folder_of(project) is None:
                private.append(project)
        layout = layout_of(
            policy.folders,
            private,
            policy.restricted["Read"],
            policy.restricted["Edit"],
            exposed,
            self._protected_paths,
        )
        variables = {}
        if attributes := os.fsencode(_attributes_for_hidden_files(layout)):
            attributes_file = git_scratch / digest(attributes)
            attributes_file.write_bytes(attributes)
            count = os.environ.get("GIT_CONFIG_COUNT", "")
            index = int(count) if count.isdecimal() else 0
            variables = {
                "GIT_CONFIG_COUNT": str(index + 1),
                f"GIT_CONFIG_KEY_{index}": "core.attributesFile",
                f"GIT_CONFIG_VALUE_{index}": str(attributes_file),
            }
        return layout, variables

    async def run(
        self, request: CommandRequest, show: Callable[[str], None], redact: Callable[[str], str]
    ) -> ToolOutput:
        """Runs the command, and passes its output to `show` as it comes."""
        async with self.script_for(request.command.text, request.decision) as script:
            return await self._run_script(script, request, show, redact)

    @asynccontextmanager
    async def script_for(self, command: str, decision: Decision) -> AsyncIterator[str]:
        """Yields the command as it is to be run, with an isolated git wherever the decision asks for one."""
        if not decision.git_calls:
            yield command
            return
        private = Path(await asyncio.to_thread(lambda: tempfile.mkdtemp(dir=self.scratch() / "git")))
        yield await asyncio.to_thread(_with_isolated_git, command, decision.git_calls, private)
        if not self.jobs.running:  # Otherwise it is removed when the run is closed.
            await asyncio.to_thread(remove_tree, private)

    async def start_setup_job(
        self, command: str, folder: Path, project: Path, redact: Callable[[str], str]
    ) -> Job:
        """Starts a worktree's setup command. It needs the network, so like a hook it has no sandbox."""
        environment = await self.environment() | {"WORKBENCH_PROJECT_DIR": str(project)}
        early_output = bytearray()
        launch = Launch(supervisor_command("keep"), environment)
        process = await ShellProcess.start(launch, command, folder, None, early_output.extend)
        job = self.jobs.adopt("", JobCommand(command, folder), process, redact)
        job.unread.add(bytes(early_output))
        return job

    async def _run_script(
        self, script: str, request: CommandRequest, show: Callable[[str], None], redact: Callable[[str], str]
    ) -> ToolOutput:
        command, directory = request.command, request.directory
        previous_sandbox = self._sandboxes[-1] if self._sandboxes else None
        launch = await self.launch_for(request.decision, request.policy)
        remarks = []
        if len(self._sandboxes) > 1 and self._sandboxes[-1] is not previous_sandbox:
            remarks.append(_NEW_SANDBOX)
        if command.in_background:
            self.jobs.check_limit()

        as_job = JobCommand(command.text, directory, command.stdin, launch.is_sandboxed)
        job = None
        exit: Exit | None
        with OutputBuffer(show, _KEPT_OUTPUT_BYTES) as buffer:
            process = await ShellProcess.start(launch, script, directory, command.stdin, buffer.add)
            try:
                if command.in_background:
                    await process.wait_until_started()
                    job = self.jobs.adopt(request.call_id, as_job, process, redact)
                    job.unread.add(buffer.raw.encode())
                    text = f"Started as job {job.id}. BashOutput reads it, and you are told when it ends."
                    if launch.is_sandboxed:
                        remarks.append(_JOB_IN_SANDBOX)
                    return ToolOutput("\n".join([text, *remarks]), f"job {job.id}", metadata={"job": job.id})
                exit = await asyncio.wait_for(process.wait_for_shell(), command.seconds)
                if exit.has_survivors:
                    job = self.jobs.adopt(request.call_id, as_job, process, redact)
                    remarks.append(f"[What it left running is job {job.id}.]")
            except TimeoutError:
                exit = None
            except LostDirectoryError:
                text = f"Not run: {directory} is gone. The next command starts in the folder."
                return ToolOutput(text, "not run", is_error=True, directory="")
            finally:
                if job is None:
                    await process.kill()

        output = await command_output(command, buffer, exit, remarks, is_sandboxed=launch.is_sandboxed)
        if exit is None:
            return output
        return with_new_directory(output, Path(self._journal.summary.folder), directory, exit.directory)

    async def launch_for(self, decision: Decision, policy: PathPolicy) -> Launch:
        """Says how to start a command: directly, in a read-only sandbox of its own, or in the run's."""
        environment = await self.environment()
        if not decision.sandboxed:
            return Launch(supervisor_command("keep"), environment)
        if decision.is_confined:
            readable = list(policy.folders)
            for call in decision.git_calls:
                readable += [call.repository.git_dir, call.repository.common_dir, self.scratch() / "git"]
            wrapper = read_only_bubblewrap((await self.sandbox_state()).program, readable)
            environment.pop("RIPGREP_CONFIG_PATH", None)  # That file is not in the sandbox.
            return Launch(supervisor_command("keep"), environment_inside(environment), wrapper=wrapper)
        layout, variables = await asyncio.to_thread(self.sandbox_setup, policy)
        sandbox = await self._sandbox_for(layout, environment)
        return sandbox.launch(environment | variables)

    async def _sandbox_for(self, layout: SandboxLayout, environment: dict[str, str]) -> Sandbox:
        scratch = self.scratch()
        if self._sandboxes and self._sandboxes[-1].is_alive and self._sandboxes[-1].layout == layout:
            return self._sandboxes[-1]
        if not self.jobs.running:
            await self._close_sandboxes()

        async def start() -> None:
            program = (await self.sandbox_state()).program
            self._sandboxes.append(await Sandbox.start(program, layout, scratch / "tmp", environment))

        await run_shielded(start())
        return self._sandboxes[-1]

    async def _close_sandboxes(self) -> None:
        while self._sandboxes:
            await self._sandboxes.pop().aclose()

    async def aclose(self) -> None:
        await self.jobs.stop_all()
        await self._close_sandboxes()
        if scratch := self._scratch:
            self._scratch = None
            await asyncio.to_thread(self._protected_paths.close)
            await asyncio.to_thread(remove_tree, scratch)


def _needed_by_worktree(root: Path, folder: Path, project: Path) -> list[Path]:
    """Lists what commands in a worktree have to read outside it: the repository, and the project's skills."""
    paths = [project / name / "skills" for name in CONFIG_FOLDERS]
    if root != folder:
        paths.append(root)
    # The project is asked, since a command can change the worktree's own pointer to the repository.
    if repository := find_repository(project):
        paths.append(repository.common_dir)
    return [path for path in paths if path.is_dir() and path == path.resolve()]


def _attributes_for_hidden_files(layout: SandboxLayout) -> str:
    """Returns gitattributes for the hidden files, whose stored content `git diff` would otherwise print."""
    names = []
    for path in layout.hidden:
        if not any(path.is_relative_to(folder) for folder in layout.writable):
            continue
        repository = find_repository(path.parent)
        if repository and repository.work_tree:
            names.append(path.relative_to(repository.work_tree).as_posix())
    return attributes_hiding(names)


def _with_isolated_git(script: str, calls: Sequence[GitCall], directory: Path) -> str:
    """Returns the script with a launcher of an isolated git in place of each call. Writes to the disk."""
    for call in sorted(calls, key=lambda call: call.start, reverse=True):
        private = directory / str(call.start)
        private.mkdir()
        launcher = IsolatedGit(call.program, call.repository, private, call.attributes).write_launcher()
        script = script[: call.start] + shlex.quote(str(launcher)) + script[call.end :]
    return script
