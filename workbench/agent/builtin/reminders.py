"""Tells the model, before a request, of things that have changed without it.

A reminder is always appended to the conversation, so that the prompt cache stays valid.
"""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from workbench.agent.builtin.system_prompt import instructions_section
from workbench.agent.history.undo_report import changed_lines, reported_undos
from workbench.agent.project.hook_runner import HookRunner
from workbench.agent.project.rule_loader import RuleLoader
from workbench.agent.redactor import Redactor
from workbench.agent.shell.session import ShellSession
from workbench.agent.state.journal import Journal
from workbench.agent.state.transcript import SeenFile
from workbench.agent.tool_calls.changes.result_text import describe_undone_lines
from workbench.core.errors import ToolError
from workbench.core.events import ReminderAdded, ReminderSource
from workbench.core.file_state import Transition
from workbench.core.run_summary import find_concurrent_run
from workbench.policy.path_access import PathPolicy
from workbench.store.store import Store
from workbench.util.resources import prompt_text
from workbench.workspace.files import digest, read_file
from workbench.workspace.paths import name_in
from workbench.workspace.search.list_files import format_list

_MAX_NAMED_FILES = 40
# Listing the runs would slow down a quick series of turns.
_SECONDS_BETWEEN_LOOKS = 5
_OTHER_RUN = "other run"
_OUTPUT_TOOLS = ("Bash", "BashOutput")


@dataclass
class Reminders:
    journal: Journal
    rules: RuleLoader
    shell: ShellSession
    store: Store
    redact: Redactor
    hooks: HookRunner
    _next_look_for_other_runs: float = 0

    async def add(self, *, is_first_turn: bool) -> None:
        transcript = self.journal.transcript
        if transcript.messages[-1].role == "assistant" and not transcript.is_paused:
            self._emit("resume", "Your reply was interrupted. Go on from there.")
        policy = await self.rules.policy(self.journal.summary.options)
        if is_first_turn and not self.journal.agent:
            await self._remind_of_changed_instructions(policy)
            await self._remind_of_undone_lines(policy)
            await self._remind_of_changed_files()
        await self._remind_of_mode(policy)
        await self._remind_of_other_run()
        self._remind_of_finished_jobs()

    def _emit(self, source: str, text: str, state: str | None = None) -> None:
        self.journal.emit(ReminderAdded(source=source, text=text, state=state))

    async def _remind_of_changed_instructions(self, policy: PathPolicy) -> None:
        transcript = self.journal.transcript
        section = await asyncio.to_thread(
            instructions_section, self.rules.working_folder, self.rules.home, policy
        )
        state = _fingerprint(section)
        if ReminderSource.INSTRUCTIONS in transcript.reminders:
            has_changed = not transcript.was_reminded(ReminderSource.INSTRUCTIONS, state)
        else:
            has_changed = section != transcript.system_prompt.instructions
        if has_changed:
            text = f"The project instructions have changed.{section or ' There are none now.'}"
            self._emit(ReminderSource.INSTRUCTIONS, text, state)

    async def _remind_of_undone_lines(self, policy: PathPolicy) -> None:
        transcript = self.journal.transcript
        if ReminderSource.RESTORE not in transcript.reminders or transcript.last_request is None:
            return

        def describe(files: Mapping[str, Transition]) -> str:
            changes = changed_lines(self.rules.working_folder, files, self.store.blobs)
            return describe_undone_lines(changes, policy.may_quote)

        since_last_request = await asyncio.to_thread(
            self.journal.log.branch, transcript.last_request.seq or 1
        )
        for seq, files in reported_undos(since_last_request):
            source = f"{ReminderSource.RESTORE}:{seq}"
            if source not in transcript.reminders and (lines := await asyncio.to_thread(describe, files)):
                self._emit(source, self.redact(f"The user's undo changed these lines:\n{lines}"))

    async def _remind_of_changed_files(self) -> None:
        transcript = self.journal.transcript
        changed = await asyncio.to_thread(
            _find_changed_files, self.rules.working_folder, transcript.seen_files
        )
        # The source names this very state of the files, so the model is told of each state once.
        source = f"files:{_fingerprint(changed)}"
        if changed and source not in transcript.reminders:
            names = format_list(sorted(changed), _MAX_NAMED_FILES)
            self._emit(source, f"These files have changed since you last read or wrote them:\n{names}")

    async def _remind_of_mode(self, policy: PathPolicy) -> None:
        """Tells the model of each change of mode, and of a first mode that restricts it."""
        transcript = self.journal.transcript
        earlier_modes = self.journal.main_transcript.modes - {policy.mode}
        is_sandboxed = policy.mode == "auto" and await self.shell.has_sandbox_for_auto_mode()
        was_told = ReminderSource.MODE in transcript.reminders
        if not (was_told or earlier_modes or is_sandboxed or policy.mode == "plan"):
            return

        prompts = []
        if "plan" in earlier_modes:
            prompts.append("plan_ended")
        if policy.mode == "plan" and self.journal.agent:
            prompts.append("plan_subagent")
        elif policy.mode == "auto" and not is_sandboxed:
            prompts.append("auto_without_sandbox")
        else:
            prompts.append(policy.mode)
        hiding_rules = []
        if is_sandboxed:
            hiding_rules = sorted({matcher.rule.text for matcher in policy.restricting["Read"]})
        elif "auto" in earlier_modes:
            prompts.append("auto_ended")

        state = " ".join([*prompts, *hiding_rules])
        if transcript.was_reminded(ReminderSource.MODE, state):
            return
        sentences = [prompt_text(f"modes/{name}") for name in prompts]
        if hiding_rules:
            sentences.append(f"The sandbox also hides what these rules name: {', '.join(hiding_rules)}.")
        self._emit(ReminderSource.MODE, " ".join(sentences), state)

    async def _remind_of_other_run(self) -> None:
        is_told = _OTHER_RUN in self.journal.transcript.reminders
        if is_told or self.journal.agent or time.monotonic() < self._next_look_for_other_runs:
            return
        self._next_look_for_other_runs = time.monotonic() + _SECONDS_BETWEEN_LOOKS
        runs = await asyncio.to_thread(self.store.summaries)
        if find_concurrent_run(runs, self.rules.working_folder, self.journal.log.id):
            self._emit(_OTHER_RUN, prompt_text("other_run"))

    def _remind_of_finished_jobs(self) -> None:
        if not self.journal.agent:
            self.shell.jobs.log_endings()
        paragraphs = []
        for job in self.journal.transcript.unreported_jobs:
            text = f"Job {job.job} ({job.command}) is over: {job.ending}."
            # A hook may take secrets out of a command's result, and no hook sees a reminder.
            if job.output and any(self.hooks.commands_for("PostToolUse", name) for name in _OUTPUT_TOOLS):
                text += " BashOutput reads its output."
            elif job.output:
                text += f" Its last output:\n{job.output}"
            paragraphs.append(text)
        if paragraphs:
            self._emit(ReminderSource.FINISHED_JOBS, "\n\n".join(paragraphs))


def _fingerprint(facts: object) -> str:
    return digest(ascii(facts).encode())[:12]


def _find_changed_files(folder: Path, seen_files: Mapping[str, SeenFile]) -> dict[str, str | None]:
    """Maps the name of each file that is no longer as the model knows it to its digest. Reads the disk."""
    changed: dict[str, str | None] = {}
    for path, seen in seen_files.items():
        try:
            data = read_file(Path(path))
        except (OSError, ToolError):
            data = None
        name = name_in(folder, Path(path))
        if data is None:
            changed[f"{name} (gone)"] = None
        elif digest(data) != seen.digest:
            changed[name] = digest(data)
    return changed
