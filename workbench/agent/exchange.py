"""One exchange, from a prompt until the agent is idle again. This process owns the run throughout."""

import asyncio
from contextlib import suppress
from pathlib import Path

from workbench.agent.backend import AgentBackend
from workbench.agent.context import ExchangeContext, RunContext
from workbench.agent.git.worktree_setup import set_up_worktree
from workbench.agent.history.changes import count_exchange_changes
from workbench.agent.project.hook_loader import HookLoader
from workbench.agent.project.hook_runner import OBSERVER_TIMEOUT_SECONDS, HookRunner
from workbench.agent.project.project import Project, load_project
from workbench.agent.project.rule_lint import lint_rules
from workbench.agent.project.slash_commands import parse_slash_command
from workbench.agent.project.toolset import Toolset
from workbench.agent.project.trust import apply_project_settings, ask_for_trust
from workbench.agent.redactor import Redactor
from workbench.agent.telemetry import export_traces
from workbench.agent.tool_calls.guard_runner import GuardRunner
from workbench.agent.tool_calls.results.writer import ResultWriter
from workbench.agent.user_tasks import UserTask
from workbench.core import events as ev
from workbench.core.decided_by import DecidedBy, Decider
from workbench.core.errors import HaltError, SettingsError, StorageError, WorkbenchError
from workbench.core.messages import Message
from workbench.core.proposals import ActionProposal
from workbench.hooks import HookEvent
from workbench.system.user_code.host import UserPython
from workbench.tools.builtin.skill import Skill


class Exchange:
    def __init__(
        self, run: RunContext, backend: AgentBackend, hook_loader: HookLoader, working_folder: Path
    ) -> None:
        self._run = run
        self._journal = run.journal
        self._backend = backend
        self._hook_loader = hook_loader
        # Tools have a process of their own, so that killing a stuck hook ends no tool.
        self._tool_process = UserPython()
        self._working_folder = working_folder
        self._redact = Redactor()
        self._hooks = HookRunner(hook_loader, run.journal, run.services, self._redact)
        self._guards = GuardRunner(run.journal, run.questions)
        self._results = ResultWriter(run.journal, self._hooks, self._redact, run.services.store.blobs)
        self._first_seq = run.journal.seq + 1
        self._status_before = run.journal.summary.status
        # This is set when the run is closed while a question waits. The question then stays in the log.
        self.leaves_question = False

    def start(self, opening: Message | UserTask | None, option_changes: dict[str, object]) -> None:
        """Mends what a crash left open, logs the prompt if there is one, and starts the work."""
        journal = self._journal
        journal.keep_partial_reply()
        journal.emit(ev.RunStarted())
        journal.change_options(**option_changes)
        # The calls of a waiting question stay open. They pass the pipeline again, which checks the disk.
        if opening is not None or not self._run.questions.left_open:
            self._results.close_open_calls("the run was interrupted", DecidedBy(Decider.INTERRUPTION))
        task = None
        if isinstance(opening, Message):
            # Sending again what got no answer is a retry, and not a second message.
            is_retry = opening.text == journal.transcript.unanswered_prompt and not opening.media
            journal.deliver_queued_messages()
            if not is_retry:
                journal.emit(ev.UserMessage(message=opening))
        else:
            task = opening
        journal.listeners.append(self._guards.observe)
        # Stop cancels the first of these tasks. The second always runs to its end.
        self.working = asyncio.create_task(self._work(task))
        self.ending = asyncio.create_task(self._finalize())

    async def _work(self, task: UserTask | None) -> None:
        run, journal = self._run, self._journal
        await run.recover()
        question = run.questions.left_open
        if question and not question.call_ids:
            journal.for_agent(question.agent).emit(ev.ApprovalWithdrawn(call_ids=()))

        await run.services.wait_for_login_environment()  # It may hold the API key.
        await run.worktree.ensure()
        project = await self._load_project()
        # No hook or call may run before this, since only the backend knows which keys to hide.
        await self._backend.connect(self._redact)
        if self._backend.runs_claude_code_hooks:
            self._hook_loader.leave_out_claude_files()
        await set_up_worktree(run, project, self._redact)
        if run.questions.attended and journal.summary.options.mode in ("edits", "auto", "bypass"):
            run.checkpoints.warm_up()  # No review will come first, so the model's thinking time is used.
        toolset = await self._load_tools(project)
        await self._run_session_start_hooks(toolset)

        if question and isinstance(question.proposal, ActionProposal) and question.proposal.about == "pause":
            if run.questions.attended:
                await self._guards.ask_to_go_on(journal.for_agent(question.agent), question)
            question = None
        context = ExchangeContext(run, project, toolset, self._guards, self._hooks, self._redact)
        await self._backend.run(context, task, question)

    async def _load_project(self) -> Project:
        run, summary = self._run, self._journal.summary
        project = await asyncio.to_thread(
            load_project, run.services.home, Path(summary.project), summary.options, self._working_folder
        )
        await ask_for_trust(project, self._journal, run.questions)
        # The SessionEnd hooks need these even if a step below fails.
        variables = await asyncio.to_thread(project.variables)
        run.shell.variables = variables
        self._hook_loader.variables = variables
        try:
            await self._hook_loader.add_project(project)
        except SettingsError as error:
            project.rules.report_project_problem(error)
        await apply_project_settings(project, self._journal, run.questions.attended, run.options_set_by_user)
        if not self._journal.summary.options.acp:
            await asyncio.to_thread(project.check_model, self._journal.summary.options.model)
        return project

    async def _load_tools(self, project: Project) -> Toolset:
        """Loads the tools, and tells the user of tools, rules and instructions that will not work."""
        run, options = self._run, self._journal.summary.options
        is_headless = not run.questions.attended
        toolset = Toolset(run.services, project)
        await toolset.start_servers(run, options)
        notices = await toolset.load(options, self._tool_process)
        if is_headless or self._needs_mcp_at_once():
            await toolset.wait_for_servers()

        policy = await project.rules.policy(options)

        notices += await asyncio.to_thread(lint_rules, project.rules, policy, toolset, options)
        notices += (await asyncio.to_thread(project.instructions, policy)).problems
        notices += toolset.server_problems(include_starting=is_headless)
        for notice in notices:
            self._journal.notify_once(self._redact(notice))
        return toolset

    def _needs_mcp_at_once(self) -> bool:
        """Says whether an open call, or a slash command in a new prompt, belongs to an MCP server."""
        main = self._journal.main_transcript
        names = [parse_slash_command(prompt.message.text)[0] for prompt in main.unsent_prompts]
        for transcript in (main, *main.subagents.values()):
            names += [call.name for call in transcript.open_calls.values()]
        return any(name.startswith("mcp__") for name in names)

    async def _run_session_start_hooks(self, toolset: Toolset) -> None:
        summary = self._journal.summary
        # A rewind to the very start takes with it what these hooks had said.
        was_rewound_to_start = summary.branches and not self._journal.main_transcript.last_request
        if self._run.has_run_session_start_hooks and not was_rewound_to_start:
            return
        self._hooks.report_unusable_commands([*toolset.tools, Skill.name])
        source = "resume" if summary.requests else "startup"
        await self._hooks.run_commands("SessionStart", source, source=source)
        self._run.has_run_session_start_hooks = True

    async def _finalize(self) -> ev.RunFinished:
        """Waits for the work. Whatever ends it, the log is left whole and the run is released."""
        journal, services = self._journal, self._run.services
        halt = None
        try:
            await self.working
            ending = ev.RunFinished(status="completed")
            # A task of the user's does not finish the agent's work.
            if not journal.main_transcript.is_complete:
                status: ev.Ending = "limit" if self._status_before == "limit" else "stopped"
                ending = ev.RunFinished(status=status, was_unfinished=True)
        except asyncio.CancelledError:
            ending = ev.RunFinished(status="interrupted" if self.leaves_question else "stopped")
        except HaltError as error:
            ending = ev.RunFinished(status="limit")
            halt = error
        except Exception as error:
            failure = ev.Failure.of(error)
            failure = failure.model_copy(update={"message": self._redact(failure.message)})
            ending = ev.RunFinished(status="failed", error=failure)
            if not isinstance(error, WorkbenchError):
                services.report_fault(error)

        try:
            await self._clean_up(ending.status, halt)
            ending = journal.emit(await self._with_change_counts(ending))
        except StorageError as error:
            ending = ev.RunFinished(status="failed", error=ev.Failure.of(error))
            journal.publish_without_storing(ending)
        finally:
            self._hook_loader.python.close()
            self._tool_process.close()
            journal.listeners.remove(self._guards.observe)
            await journal.release()
        services.in_background(
            export_traces(services, journal.log.id, self._first_seq, journal.seq, self._redact)
        )
        return ending

    async def _with_change_counts(self, ending: ev.RunFinished) -> ev.RunFinished:
        if self._run.checkpoints.last_change < self._first_seq:
            return ending
        store, log = self._run.services.store, self._journal.log
        of_prompt, of_run = await asyncio.to_thread(count_exchange_changes, store, log, self._working_folder)
        if of_prompt and not of_prompt.files:
            of_prompt = None
        return ending.model_copy(update={"changes": of_prompt, "run_changes": of_run})

    async def _clean_up(self, status: ev.Ending, halt: HaltError | None) -> None:
        run, journal, hooks = self._run, self._journal, self._hooks
        await run.checkpoints.finish_exchange()
        journal.keep_partial_reply()
        if halt:
            self._results.close_open_calls("the run was stopped by a guard or a hook", halt.decided_by)
            journal.emit(ev.Notice(text=str(halt)))
        elif status == "stopped":
            self._results.close_open_calls("the user pressed Stop", DecidedBy(Decider.STOP))
        elif status == "failed":
            self._results.close_open_calls("the run failed", DecidedBy(Decider.FAILURE))

        if not run.questions.attended:  # A headless process is about to end.
            await run.shell.aclose()
        await run.checkpoints.after_jobs()
        run.shell.jobs.log_endings()

        hooks.start_observers(HookEvent.SESSION_END, status=status)
        # Whoever stops a run does not want to wait for its hooks.
        time_limit = OBSERVER_TIMEOUT_SECONDS if status in ("stopped", "interrupted") else None
        with suppress(TimeoutError):
            async with asyncio.timeout(time_limit):
                await hooks.run_commands("SessionEnd", "other", reason="other")
        await hooks.wait_for_observers(with_background_commands=True)
