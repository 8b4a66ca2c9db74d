"""What is known of a skill, a subagent or a slash command once its file has been read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from workbench.core.events import CallLimits


class Definition(NamedTuple):
    name: str
    description: str
    body: str
    path: Path
    # The only tools that it may use, written as rules.
    tools: tuple[str, ...] | None = None
    tools_line: int = 0
    limits: CallLimits = CallLimits()
    is_from_project: bool = False

    # These are for skills and commands.
    is_for_model: bool = True
    is_for_user: bool = True
    # What else the model, and the user, are told in a list of them.
    when_to_use: str = ""
    argument_hint: str = ""
    argument_names: tuple[str, ...] = ()

    # These are for subagents.
    model: str = ""
    max_turns: int | None = None
    preloaded_skills: tuple[str, ...] = ()
    has_instructions: bool = True

    # Warnings about its front matter. Each begins with the line number.
    warnings: tuple[str, ...] = ()
    # The keys and the syntax in it that Workbench does not support.
    unsupported: tuple[str, ...] = ()


@dataclass
class Definitions:
    skills: dict[str, Definition] = field(default_factory=dict)
    agents: dict[str, Definition] = field(default_factory=dict)
    commands: dict[str, Definition] = field(default_factory=dict)
    # What was skipped or is ignored, and why.
    problems: list[str] = field(default_factory=list)

    @property
    def all(self) -> list[Definition]:
        return [*self.skills.values(), *self.agents.values(), *self.commands.values()]

    @property
    def skills_for_model(self) -> dict[str, Definition]:
        return {name: skill for name, skill in self.skills.items() if skill.is_for_model}

    def typed_as(self, name: str) -> Definition | None:
        """Returns the command or the skill that `/name` stands for."""
        definition = self.commands.get(name) or self.skills.get(name)
        if definition is None:  # A command in a folder, such as `git:commit`, answers to its last part too.
            in_folders = [each for each in self.commands.values() if each.name.endswith(f":{name}")]
            definition = in_folders[-1] if in_folders else None
        return definition if definition and definition.is_for_user else None


def format_definitions(entries: Mapping[str, Definition]) -> str:
    lines = [f"- {entry.name}: {entry.description} {entry.when_to_use}" for entry in entries.values()]
    return "\n".join(line.rstrip(": ") for line in lines)
