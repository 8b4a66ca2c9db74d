"""Builds the system prompts. Their fixed text is in `resources/prompts/`."""

import datetime
import platform
from pathlib import Path
from string import Template
from typing import TypedDict

from workbench.agent.project.rule_loader import strictest_policy
from workbench.agent.state.transcript import Transcript
from workbench.config.app_dirs import AppDirs
from workbench.core.events import ReminderSource
from workbench.core.options import Options
from workbench.core.system_prompt import SystemPrompt
from workbench.policy.path_access import PathPolicy
from workbench.util.resources import prompt_text
from workbench.util.text import one_line
from workbench.workspace.git.queries import named_branch_of, overview_of
from workbench.workspace.instructions import read_instructions
from workbench.workspace.search.list_files import entries_of, format_list

_MAX_LISTED_ENTRIES = 60
_MAX_LISTED_CHANGES = 30
_LISTED_COMMITS = 5


class FolderFields(TypedDict):
    """The fields of an event that gives a run its working folder."""

    folder: str
    project: str | None
    system_prompt: str
    prompt_sections: tuple[int, int]


def describe_folder(
    home: AppDirs, folder: Path, options: Options, project: Path | None = None
) -> FolderFields:
    """Builds the system prompt for a working folder. Give `project` if that is another folder."""
    policy = strictest_policy(home, project or folder, folder, options)
    prompt = SystemPrompt(
        role=prompt_text("system"),
        environment=_environment_section(folder, project or folder, policy),
        instructions=instructions_section(folder, home, policy),
    )
    return FolderFields(
        folder=str(folder),
        project=None if project in (None, folder) else str(project),
        system_prompt=prompt.text,
        prompt_sections=prompt.section_starts,
    )


def _environment_section(folder: Path, project: Path, policy: PathPolicy) -> str:
    try:
        names = [name for name in entries_of(folder) if not policy.is_unlisted(str(folder / name))]
        entries = format_list(names, _MAX_LISTED_ENTRIES).replace("\n", ", ")
    except OSError:
        entries = "not listed"
    is_in_git = any((parent / ".git").exists() for parent in (folder, *folder.parents))
    text = Template(prompt_text("environment")).substitute(
        folder=folder,
        git="yes" if is_in_git else "no",
        system=platform.system(),
        date=datetime.date.today().isoformat(),
        entries=entries,
    )
    if folder.is_dir():  # A worktree is described again once it has been created.
        text += _git_state(folder, policy)
    if project != folder:
        text += "\n" + Template(prompt_text("worktree")).substitute(project=project)
    return f"\n\n{text}"


def _git_state(folder: Path, policy: PathPolicy) -> str:
    overview = overview_of(folder, _LISTED_COMMITS)
    if overview is None:
        return ""
    uncommitted = [
        f"{status} {one_line(path, 200)}"
        for path, status in overview.uncommitted.items()
        if not policy.is_unlisted(str(folder / path))
    ]
    return "\n" + Template(prompt_text("git_state")).substitute(
        branch=named_branch_of(folder) or "none, HEAD is detached",
        uncommitted=format_list(uncommitted, _MAX_LISTED_CHANGES),
        commits="\n".join(one_line(commit, 100) for commit in overview.commits) or "none",
    )


def instructions_section(folder: Path, home: AppDirs, policy: PathPolicy) -> str:
    """Returns the section with AGENTS.md and its like, which is empty if there are none. Reads the disk."""
    text = read_instructions(
        folder, home.config, policy.rule_against_reading, policy.excluded_instructions
    ).text
    if not text:
        return ""
    return f"\n\n# Project instructions\n{text}"


def subagent_prompt(role: str, main: Transcript, *, has_instructions: bool) -> str:
    """Returns a prompt with the subagent's own role, and the main agent's environment and instructions."""
    prompt = main.system_prompt._replace(role=f"{prompt_text('subagent')}\n\n{role}")
    if not has_instructions:
        return prompt._replace(instructions="").text
    if changed_instructions := main.reminders.get(ReminderSource.INSTRUCTIONS):
        return f"{prompt.text}\n\n{changed_instructions.text}"
    return prompt.text


def short_prompt(folder: str, full_prompt: SystemPrompt) -> str:
    """Returns the prompt for small models, which the option `compact` chooses."""
    return Template(prompt_text("compact")).substitute(folder=folder) + full_prompt.instructions
