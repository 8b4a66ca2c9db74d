"""Runs a command for the user, through the same pipeline as the model's."""

import shlex
from pathlib import Path

from workbench.agent.shell.session import ShellSession
from workbench.agent.tool_calls.pipeline import ToolPipeline
from workbench.agent.user_tasks import RestartJob, RunCommand
from workbench.tools.builtin.bash import Bash

_TIMEOUT_MILLISECONDS = 3_600_000


async def run_users_command(
    task: RunCommand | RestartJob, pipeline: ToolPipeline, shell: ShellSession
) -> None:
    args: dict[str, object]
    if isinstance(task, RunCommand):
        args = {"command": task.command, "timeout": _TIMEOUT_MILLISECONDS}
    else:
        job = shell.jobs.find(task.job)
        await shell.jobs.stop(task.job, "stopped to be restarted outside the sandbox")
        journal = pipeline.journal
        command = job.command
        if job.directory != journal.transcript.current_directory(Path(journal.summary.folder)):
            command = f"cd {shlex.quote(str(job.directory))} || exit\n{command}"
        args = {"command": command, "run_in_background": True}
        if job.stdin is not None:
            args["stdin"] = job.stdin
    await pipeline.run_user_call(Bash.name, args, asks=False)
