"""Gives the model the instructions for a subfolder, or for some paths, when it first touches a file there."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from workbench.agent.project.project import Project
from workbench.agent.redactor import Redactor
from workbench.agent.state.journal import Journal
from workbench.core.events import ReminderAdded, ReminderSource
from workbench.core.tool import CallTargets
from workbench.workspace.instructions import Instructions, instructions_in
from workbench.workspace.paths import is_within


@dataclass(frozen=True)
class SubfolderInstructions:
    journal: Journal
    project: Project
    redact: Redactor
    # What has been read in this exchange, by directory. The working folder's includes those above it.
    _read: dict[Path, Instructions] = field(default_factory=dict)

    async def add_for(self, touched: Sequence[CallTargets]) -> None:
        root = self.project.rules.working_folder
        paths = [path for each in touched for path in (*each.reads, *each.writes) if is_within(path, root)]
        directories: set[Path] = set()
        for path in paths:
            directories.update(path.parents[: len(path.parts) - len(root.parts)])

        for directory in sorted(directories):
            instructions = await self._instructions_of(directory)
            if directory != root:  # The system prompt has the working folder's.
                self._add(directory, f"the files under {directory}", instructions.text)
            for rule in instructions.for_paths:
                if self._is_new(rule.path) and any(rule.holds_for(path) for path in paths):
                    self._add(rule.path, f"the files that match {', '.join(rule.patterns)}", rule.text)

    async def _instructions_of(self, directory: Path) -> Instructions:
        if directory not in self._read:
            root = self.project.rules.working_folder
            policy = await self.project.rules.policy(self.journal.summary.options)
            if directory == root:
                instructions = await asyncio.to_thread(self.project.instructions, policy)
            else:
                instructions = await asyncio.to_thread(
                    instructions_in,
                    directory,
                    root,
                    policy.rule_against_reading,
                    policy.excluded_instructions,
                )
            for problem in instructions.problems:
                self.journal.notify_once(self.redact(problem))
            self._read[directory] = instructions
        return self._read[directory]

    def _is_new(self, path: Path) -> bool:
        return _source_of(path) not in self.journal.transcript.reminders

    def _add(self, path: Path, scope: str, text: str) -> None:
        if text and self._is_new(path):
            text = f"These instructions hold for {scope}.\n{self.redact(text)}"
            self.journal.emit(ReminderAdded(source=_source_of(path), text=text))


def _source_of(path: Path) -> str:
    return f"{ReminderSource.INSTRUCTIONS}:{path}"
