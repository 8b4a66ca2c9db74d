"""The composer's model menu: the server's models, the thinking effort, profiles and ACP agents."""

from collections.abc import Iterable
from functools import partial
from typing import get_args

from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QMenu, QWidget
from shiboken6 import isValid

from workbench.core.errors import WorkbenchError
from workbench.core.options import Effort
from workbench.ui.actions import Actions
from workbench.ui.chrome.picker import Picker, PickerEntry
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.widgets.basic import add_choice
from workbench.ui.widgets.safe_text import menu_text, tooltip
from workbench.util.fuzzy import best_matches
from workbench.util.text import one_line

# A server with more models than this gets a searchable list.
_MAX_LISTED_MODELS = 12
_MAX_MATCHES = 200


def pop_up_above(button: QWidget, menu: QMenu) -> None:
    menu.popup(_place_above(button, menu))


def _place_above(button: QWidget, menu: QMenu) -> QPoint:
    return button.mapToGlobal(QPoint(0, -menu.sizeHint().height() - 4))


class ModelMenu(QMenu):
    """It opens at once, and the server's models are added when they arrive."""

    def __init__(self, open_runs: OpenRuns, actions: Actions, button: QWidget) -> None:
        super().__init__(button)
        self.setObjectName("model-menu")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._open_runs = open_runs
        self._tab = open_runs.current
        self._actions = actions
        self._button = button
        self._can_switch = self._tab.has_model and self._tab.can_change_model and not self._tab.agent.name
        self._fill("Asking the server for its models…")
        pop_up_above(button, self)
        if self._can_switch:
            self._tab.tasks.start(self._load_models())
        # An agent that was installed since the start is listed from the next time on.
        open_runs.tasks.start(open_runs.models.find_agents())

    @property
    def _models(self) -> dict[str, int | None]:
        return self._open_runs.models.listed_models.get(self._tab.options.base_url, {})

    async def _load_models(self) -> None:
        shown = self._models
        try:
            await self._open_runs.models.models_of_server(self._tab.options)
            status = "The server lists no models."
        except WorkbenchError as error:
            status = f"The models could not be listed: {error}"
        if isValid(self) and (not shown or self._models != shown):
            self._fill(status)
            self.adjustSize()
            self.move(_place_above(self._button, self))

    def _fill(self, text_without_models: str) -> None:
        open_runs = self._open_runs
        self.clear()
        if self._can_switch:
            self._add_models(text_without_models)
            self._add_efforts()
        elif self._tab.agent.name:
            self._add_agents_options()
        for name in open_runs.settings.profiles:
            is_current = name == self._tab.options.profile and not self._tab.agent.name
            add_choice(self, one_line(name), is_current, partial(self._use_profile, name))
        if self._tab.can_change_model:
            self._add_agents()
        self.addSeparator()
        self.addAction(self._actions["choose-model"])

    def _add_models(self, text_without_models: str) -> None:
        current = self._tab.options.model
        models = sorted(self._models)
        listed = models if len(models) <= _MAX_LISTED_MODELS else []
        for model in dict.fromkeys([current, *listed]):
            add_choice(self, one_line(model), model == current, partial(switch_model, self._open_runs, model))
        if not models:
            self.addAction(menu_text(one_line(text_without_models, 70))).setEnabled(False)
        elif not listed:
            all_models = self.addAction(f"All {len(models)} models…")
            all_models.triggered.connect(lambda: _pick_model(self._open_runs, self._button.window(), models))
        self.addSeparator()

    def _add_efforts(self) -> None:
        thinking = self._tab.options.thinking
        menu = self.addMenu(f"Thinking effort: {thinking or 'default'}")
        for effort in (None, *get_args(Effort)):
            choose = partial(self._tab.change_options, thinking=effort)
            add_choice(menu, effort or "The server's default", effort == thinking, choose)
        self.addSeparator()

    def _add_agents_options(self) -> None:
        agent = self._tab.agent
        for option in agent.options:
            title = f"{agent.name}'s {option.name.lower()}: {option.current_name}"
            menu = self.addMenu(menu_text(one_line(title)))
            menu.setToolTipsVisible(True)
            for choice in option.choices:
                choose = partial(agent.choose, option.key, choice.value)
                action = add_choice(menu, one_line(choice.name), choice.value == option.current, choose)
                action.setEnabled(not choice.why_not)
                action.setToolTip(tooltip(choice.why_not or choice.value))
        if not agent.options:
            self.addAction("The agent names its models after your first message.").setEnabled(False)
        self.addSeparator()

    def _add_agents(self) -> None:
        options, models = self._tab.options, self._open_runs.models
        names = sorted({*models.agents, *self._open_runs.settings.acp_agents, self._tab.agent.name} - {""})
        if options.acp and options.model and not options.profile:
            add_choice(self, one_line(options.model), False, partial(self._use_agent, None))
        self.addSeparator()
        for name in names:
            add_choice(self, one_line(f"Agent: {name}"), name == options.acp, partial(self._use_agent, name))

    def _use_agent(self, name: str | None) -> None:
        self._open_runs.tasks.start(self._open_runs.models.use_agent(name))

    def _use_profile(self, name: str) -> None:
        self._open_runs.tasks.start(self._open_runs.models.use_profile(name))


def switch_model(open_runs: OpenRuns, model: str) -> None:
    tab = open_runs.current
    tab.tasks.start(open_runs.models.switch_model(tab, model))


def _pick_model(open_runs: OpenRuns, window: QWidget, models: Iterable[str]) -> None:
    def show_matches(query: str) -> None:
        matches = best_matches(query, models, _MAX_MATCHES)
        entries = [PickerEntry((model,), partial(switch_model, open_runs, model)) for model in matches]
        picker.show_entries(entries, "No model matches.")

    picker = Picker(window, "models", "Type a model's name")
    picker.query_input.textChanged.connect(show_matches)
    show_matches("")
    picker.show()
