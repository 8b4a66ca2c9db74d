"""Decides what becomes of the draft when it is sent: a message, an answer, or a command of the window's."""

from typing import get_args

from workbench.core.errors import InvalidOperationError
from workbench.core.options import Mode
from workbench.ui.actions import Actions
from workbench.ui.composer.model_menu import switch_model
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.controllers.run_controller import RunController
from workbench.ui.controllers.tab.project_controller import slash_command_in
from workbench.workspace.attachments import Attachment

# The slash commands that the window carries out itself. A user's command of the same name comes first.
WINDOW_COMMANDS = {
    "new": "Start a new run in another tab.",
    "clear": "Start a new run in place of this one, which stays in the list.",
    "model": "Choose a model, or switch to the one that you name.",
    "mode": "Choose a mode, or switch to the one that you name.",
    "rewind": "Take back the last prompt and its changes.",
    "diff": "Show what this run has changed.",
    "help": "List the commands and keyboard shortcuts.",
}
_ACTIONS = {
    "new": "new-run",
    "clear": "new-run",
    "model": "switch-model",
    "mode": "choose-mode",
    "rewind": "rewind",
    "diff": "show-changes",
    "help": "shortcuts",
}


class Sender:
    def __init__(self, open_runs: OpenRuns, actions: Actions) -> None:
        self._open_runs = open_runs
        self._actions = actions

    def send(self, *, interrupts: bool = False) -> None:
        tab = self._open_runs.current
        name, _ = slash_command_in(tab.draft.text)
        is_confirmed = tab.draft.text == tab.draft.unknown_command
        # An MCP server that is still starting has not listed its prompts yet.
        if name and not name.startswith("mcp__") and not is_confirmed:
            tab.tasks.start(self._send_command(tab, *tab.draft.take(), interrupts))
        elif tab.awaits_typed_answer:
            text, _ = tab.draft.take()
            tab.answer_question(text.strip())
        elif self._is_set_up(tab):
            tab.send(*tab.draft.take(), interrupts=interrupts)

    def _is_set_up(self, tab: RunController) -> bool:
        """Ask for a folder or a model if one is missing, and return whether both are there."""
        if tab.needs_folder:
            self._actions["choose-folder"].trigger()
        elif not tab.has_model:
            self._actions["choose-model"].trigger()
        return tab.has_model and not tab.needs_folder

    async def _send_command(
        self, tab: RunController, text: str, attachments: list[Attachment], interrupts: bool
    ) -> None:
        name, argument = slash_command_in(text)
        is_done = False
        try:
            async with tab.running_command():
                is_for_the_agent = name in await tab.project.slash_commands()
            if is_for_the_agent and self._is_set_up(tab):
                tab.send(text, attachments, interrupts=interrupts)
                is_done = True
            elif not is_for_the_agent and name not in WINDOW_COMMANDS:
                tab.draft.unknown_command = text
            elif not is_for_the_agent and tab is self._open_runs.current:
                self._carry_out(tab, name, argument)
                tab.draft.restore(None, attachments)
                is_done = True
        finally:
            if not is_done:
                tab.draft.restore(text, attachments)
            tab.changed.emit()

    def _carry_out(self, tab: RunController, name: str, argument: str) -> None:
        action = self._actions[_ACTIONS[name]]
        if name == "model" and len(argument.split()) > 1:
            raise InvalidOperationError("/model takes one name, which has no spaces.")
        if name == "model" and argument and tab.has_model and tab.can_change_model:
            switch_model(self._open_runs, argument)
        elif name == "mode" and argument.lower() in get_args(Mode):
            tab.change_options(mode=argument.lower())
        elif name == "mode" and argument:
            raise InvalidOperationError(f"The modes are {', '.join(get_args(Mode))}.")
        elif argument:
            raise InvalidOperationError(f"/{name} takes no text after it.")
        elif not action.isEnabled():
            reason = "while the agent is working" if tab.is_busy else "before the first prompt"
            raise InvalidOperationError(f"/{name} is not available {reason}.")
        else:
            action.trigger()
            # A tab that is at work stays open, since closing it would stop that.
            is_replaced = name == "clear" and tab is not self._open_runs.current
            if is_replaced and tab.is_idle and not tab.jobs.running_count:
                self._open_runs.tasks.start(self._open_runs.close(tab))
