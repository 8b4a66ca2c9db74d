"""Runs the `worktreeSetup` command in a new worktree, as a job that the run waits for."""

import asyncio
from pathlib import Path

from workbench.agent.context import RunContext
from workbench.agent.project.project import Project
from workbench.agent.redactor import Redactor
from workbench.agent.shell.output import describe_exit
from workbench.core import events as ev
from workbench.core.errors import ToolError
from workbench.core.proposals import ActionProposal
from workbench.system.ansi import plain_output
from workbench.util.tasks import run_shielded
from workbench.util.text import one_line

_SHOWN_OUTPUT_CHARACTERS = 3000


class SetupError(ToolError):
    kind = "worktree_setup"


async def set_up_worktree(run: RunContext, project: Project, redact: Redactor) -> None:
    """Does nothing unless the worktree is new. After a failure, the next exchange tries again."""
    journal = run.journal
    if journal.summary.worktree_state != "added":
        return
    command = await asyncio.to_thread(project.worktree_setup)
    if project.trusted_config is None:
        # This is not final, so the command runs once the project is trusted.
        is_named_by_project = await asyncio.to_thread(project.has_setting, "worktreeSetup")
        if command or is_named_by_project:
            journal.notify_once("The worktree's setup command was not run, since the project is not trusted.")
        return
    base = None
    if command and await _may_run(run, command):
        worktree = journal.summary.worktree
        is_untouched = worktree is not None and (await run.checkpoints.snapshot()).tree == worktree.base
        problem = await _run_setup(run, project, command, redact)
        if problem:
            await _ask_to_go_on(run, command, *problem)
        elif is_untouched:
            base = (await run.checkpoints.of_worktree()).tree
    journal.emit(ev.WorktreeReady(base=base))


async def _may_run(run: RunContext, command: str) -> bool:
    """Asks first if the worktree has files that the agent wrote, which the command may run."""
    summary = run.journal.summary
    has_files_of_run = bool(summary.worktree and summary.worktree.files and summary.lines_changed)
    if not has_files_of_run or summary.options.mode == "bypass" or not run.questions.attended:
        return True
    reason = "The worktree has the run's changes, and the command runs outside the sandbox."
    proposal = ActionProposal(
        title="Run the worktree's setup command?", text=command, verb="Run", about="setup"
    )
    question = ev.ApprovalRequested(call_ids=(), reason=reason, proposal=proposal)
    return (await run.questions.ask(run.journal, question)).approved


async def _run_setup(
    run: RunContext, project: Project, command: str, redact: Redactor
) -> tuple[str, str] | None:
    """Returns how the command failed and the end of its output, or None if it succeeded."""
    folder = Path(run.journal.summary.folder)
    if script := await asyncio.to_thread(project.config.changed_script_in, command, folder):
        return f"{script} is not the version that you trusted, so it was not run", ""
    jobs = run.shell.jobs
    job = await run.shell.start_setup_job(command, folder, project.path, redact)
    try:
        exit = await job.process.wait_for_shell()
    except asyncio.CancelledError:
        await run_shielded(jobs.stop(job.id, "stopped by the user", model_knows=True))
        raise
    # What it has left running would count as the run's own job, and its changes as the run's.
    await jobs.stop(job.id, describe_exit(exit.code), model_knows=exit.code == 0)
    jobs.log_endings()
    if exit.code == 0:
        return None
    return job.ending, plain_output(job.shown)[-_SHOWN_OUTPUT_CHARACTERS:].strip()


async def _ask_to_go_on(run: RunContext, command: str, ending: str, output: str) -> None:
    """Raises SetupError unless the user chooses to go on in a worktree that is not set up."""
    reason = f"The worktree's setup command failed ({ending}): {one_line(command, 200)}."
    if not run.questions.attended:
        raise SetupError(f"{reason} Correct it, and resume the run.\n{output}".strip())
    proposal = ActionProposal(
        title="Continue without the setup?",
        text=f"$ {command}\n{output}",
        verb="Continue",
        about="failed setup",
    )
    question = ev.ApprovalRequested(call_ids=(), reason=reason, proposal=proposal)
    if not (await run.questions.ask(run.journal, question)).approved:
        raise SetupError(f"{reason} Correct it, and resume the run.")
