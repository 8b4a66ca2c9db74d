"""Runs the check on the real folder when the agent is about to finish, and sends it back after a failure."""

import asyncio
from dataclasses import dataclass, replace

from workbench.agent.checks.failure_text import describe_failure
from workbench.agent.checks.process import CheckProcess
from workbench.agent.history.checkpoints import Checkpoints
from workbench.agent.history.file_history import state_of
from workbench.agent.project.project import Project
from workbench.agent.redactor import Redactor
from workbench.agent.shell.session import ShellSession
from workbench.agent.state.journal import Journal
from workbench.agent.tool_calls.approval import Approvals
from workbench.config.check_settings import CheckSettings
from workbench.core import events as ev
from workbench.core.decided_by import DecidedBy, Decider
from workbench.core.errors import HaltError, ToolError
from workbench.core.proposals import ActionProposal
from workbench.core.tool import CallTargets, Command
from workbench.policy.decision import Decision
from workbench.policy.path_access import PathPolicy
from workbench.policy.permissions import decide
from workbench.store.blobs import Blobs
from workbench.tools.builtin.bash import Bash
from workbench.util.text import one_line
from workbench.workspace.checkpoints.tree import differences

MAX_RETRIES = 3
_BY_CHECK = DecidedBy(Decider.GUARD, "check")
_STILL_FAILING = "The check failed when it last ran, and the agent has changed no file since."
_GO_ON = (
    "Fix the cause, and finish again. Do not weaken the check or its tests. "
    "If the failure has nothing to do with your changes, say so."
)


@dataclass(frozen=True)
class FinalCheck:
    journal: Journal
    project: Project
    shell: ShellSession
    checkpoints: Checkpoints
    approvals: Approvals
    redact: Redactor
    blobs: Blobs

    async def run_if_due(self) -> None:
        """Gives the agent work again if the check fails. Raises HaltError once it has had all its retries."""
        state = self.journal.main_transcript.check
        if self.journal.summary.options.mode == "plan":
            return
        if not state.is_due:
            if state.has_last_failed:
                self.journal.emit(ev.Notice(text=_STILL_FAILING))
            return
        settings = await asyncio.to_thread(self.project.check_settings, self.journal.summary.options)
        if not settings.check and await asyncio.to_thread(self.project.has_untrusted_check):
            self.journal.notify_once("The project's check was not run, since its settings are not trusted.")
        if not settings.check or not settings.check_at_end:
            return

        process = CheckProcess(settings, "exchange", self.redact)
        try:
            tree = await self._run(settings, process)
        except asyncio.CancelledError:
            if self.journal.main_transcript.question is None:  # Otherwise it had not begun.
                self.journal.emit(process.result)
            raise
        result = process.result.model_copy(update={"tree": tree})
        if not result.has_failed:
            self.journal.emit(result)
            return
        # The model is told of the last failure too, for when the user resumes the run.
        text = f"{describe_failure(result)}\n{_GO_ON}"
        self.journal.emit_together(
            [result, ev.ReminderAdded(source=ev.ReminderSource.FAILED_CHECK, text=text)]
        )
        if state.retries > MAX_RETRIES:  # The reminder above has counted as one more.
            raise HaltError(f"The check still fails after {MAX_RETRIES} attempts to fix it.", _BY_CHECK)

    async def _run(self, settings: CheckSettings, process: CheckProcess) -> str | None:
        """Returns the checkpoint's tree that the result holds for, or None if the check could not be run."""
        rules = self.project.rules
        policy = await rules.policy(self.journal.summary.options)
        try:
            decision = await self._permission_for(settings, policy)
            launch = await self.shell.launch_for(decision, policy)
            self.journal.show(ev.CheckRunning(text=settings.check))
            # A check may write files, such as a formatter's changes, and those can be undone too.
            description = f"the check {one_line(settings.check, 200)}"
            async with (
                self.checkpoints.around((), command=description, is_check=True) as taken,
                self.shell.script_for(settings.check, decision) as script,
            ):
                await self.journal.sync()
                await process.run(launch, rules.working_folder, script)
        except (OSError, ToolError) as error:
            process.not_run(error)
            return None
        return await asyncio.to_thread(self._checked_tree, taken[0].tree, taken[-1].tree)

    def _checked_tree(self, before: str, after: str) -> str:
        """A new file, such as a report, leaves the result true. Any other change may have come too late."""
        for _, old, new in differences(self.blobs, before, after):
            if state_of(old) is not None and state_of(old) != state_of(new):
                return before
        return after

    async def _permission_for(self, settings: CheckSettings, policy: PathPolicy) -> Decision:
        """Says where the check runs. Raises ToolError if it may not."""
        rules = self.project.rules
        no_sandbox = (await self.shell.sandbox_state()).problem
        if not no_sandbox and not settings.check_outside_sandbox and not rules.problem:
            return Decision("allow", _BY_CHECK, sandboxed=True)

        # The agent may have edited what the command runs, so it is judged like one of the agent's own.
        if policy.mode == "auto":  # That mode allows only what the sandbox holds.
            policy = replace(policy, mode="ask")
        environment = await self.shell.describe_environment(policy, rules.working_folder)
        targets = CallTargets(command=Command(settings.check))
        decision = await asyncio.to_thread(decide, policy, Bash.name, targets, environment)
        if decision.verdict == "deny":
            raise ToolError(f"It is denied. {decision.reason}")
        if decision.verdict == "allow":
            return decision
        if not self.approvals.questions.attended:
            advice = f" Allow it with --allow {decision.rules[0]!r}." if decision.rules else ""
            raise ToolError(f"Outside the sandbox it needs approval, and nobody is there to give it.{advice}")
        proposal = ActionProposal(
            title="Run the check outside the sandbox?", text=settings.check, verb="Run", about="check"
        )
        reason = "The agent may have edited what it runs."
        if not (await self.approvals.ask((), replace(decision, reason=reason), proposal)).approved:
            raise ToolError("You skipped it.")
        return Decision("allow", decision.by, git_calls=decision.git_calls)
