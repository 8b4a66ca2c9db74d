"""Asks whether to trust a project's own configuration, at the start of an exchange."""

import asyncio
import re
from collections.abc import Collection
from contextlib import suppress

from workbench.agent.project.project import Project, Trust
from workbench.agent.state.journal import Journal
from workbench.agent.state.questions import Questions
from workbench.config.acp_agents import all_project_files
from workbench.core import events as ev
from workbench.core.decided_by import Decider
from workbench.core.errors import SettingsError
from workbench.core.proposals import ActionProposal
from workbench.util.text import one_line, pluralize
from workbench.workspace.project_config import SETTINGS_FILES, ProjectConfig
from workbench.workspace.text.text_file import text_in

_MAX_SHOWN_CHARACTERS = 40_000
_SECRET_VALUE = re.compile(
    r'(?i)("[\w-]*(?:key|token|secret|password|authorization)"\s*:\s*)"[\w .=+/-]{8,}"'
)


async def ask_for_trust(project: Project, journal: Journal, questions: Questions) -> None:
    """Asks about a configuration that the user has not decided on, and saves the answer."""
    if project.trust == Trust.TRUSTED and project.state.trusted != project.config.digest:
        with suppress(SettingsError):  # A run with `--trust` works with a read-only settings folder too.
            await asyncio.to_thread(project.remember_restrictions)
    if project.trusted_config:
        return
    if not questions.attended:
        state = "has changed since it was trusted" if project.state.trusted else "is not trusted"
        text = f"This project's configuration {state}, and is not loaded; --trust loads it."
        journal.emit(ev.Notice(text=text))
        return
    if project.trust == Trust.DECLINED:
        return
    proposal = await asyncio.to_thread(proposal_for_trust, project.config)
    question = ev.ApprovalRequested(
        call_ids=(), reason=_reason_for(project), proposal=proposal, asked_by=Decider.TRUST.value
    )
    answer = await questions.ask(journal, question)
    try:
        await asyncio.to_thread(project.accept if answer.approved else project.decline)
    except SettingsError as error:
        project.rules.report_project_problem(error)


async def apply_project_settings(
    project: Project, journal: Journal, attended: bool, options_set_by_user: Collection[str]
) -> None:
    """Reports what is wrong with the settings, and gives a new run the mode and model that they choose."""
    rules = project.rules
    policy = await rules.policy(journal.summary.options)
    if rules.problem:
        if not attended:
            raise SettingsError(rules.problem)
        journal.emit(ev.Notice(text=f"{rules.problem} Until then, every tool call asks for approval."))
    elif policy.mode != journal.summary.options.mode:
        text = f"The settings forbid {journal.summary.options.mode} mode, so this run is in ask mode."
        journal.change_options(mode=policy.mode)
        journal.emit(ev.Notice(text=text))
    if journal.summary.requests:
        return
    for warning in rules.project_warnings():
        journal.emit(ev.Notice(text=warning))
    chosen = {name: value for name, value in rules.project_options.items() if name not in options_set_by_user}
    if journal.change_options(**chosen):
        choices = " and ".join(f"{name} {value}" for name, value in chosen.items())
        journal.emit(ev.Notice(text=f"This project's settings choose {choices}."))


def proposal_for_trust(config: ProjectConfig) -> ActionProposal:
    """Shows in full every file that could run something, and names those that only the model reads."""
    runnable = [name for name in config.files if name in SETTINGS_FILES or name in config.scripts]
    for name in config.files:
        is_for_an_agent = name.startswith(all_project_files()) and not name.endswith(".md")
        if (is_for_an_agent or re.match(r"\.\w+/(hooks|tools)/", name)) and name not in runnable:
            runnable.append(name)
    sections = [f"# {name}\n{_shown_text(config.files[name])}" for name in runnable]
    if others := sorted(config.files.keys() - runnable):
        sections.append("\n".join(["# Skills, subagents and commands", *others]))
    return ActionProposal(
        title="Trust this project's configuration?", text="\n\n".join(sections), verb="Trust", about="trust"
    )


def _shown_text(data: bytes) -> str:
    text = text_in(data)
    if text is None:
        return "[not text]"
    text = _SECRET_VALUE.sub(r'\1"[hidden]"', text)
    shown = text[:_MAX_SHOWN_CHARACTERS].rstrip()
    if len(text) > _MAX_SHOWN_CHARACTERS:
        shown += f"\n[{pluralize(len(text) - _MAX_SHOWN_CHARACTERS, 'more character')}; open the file]"
    return shown


def _reason_for(project: Project) -> str:
    reason = "Its hooks and servers run with your permissions, and its rules can let calls run unasked."
    if not project.state.trusted:
        return reason
    differences = project.config.digests.items() ^ project.state.trusted_files.items()
    names = ", ".join(sorted({name for name, _ in differences}))
    return f"Changed since you agreed: {one_line(names, 300)}. {reason}"
