"""The welcome page, which takes the place of the conversation until a run has started."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QScrollArea

from workbench.ui.actions import Actions
from workbench.ui.controllers.models_controller import DetectedProvider
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.widgets.basic import STRETCH, Button, ElidedLabel, Label, column, frame, row
from workbench.ui.widgets.theme import GRID
from workbench.workspace.paths import with_tilde

_WIDTH = 480
# Each is the page's title and its text.
_NEW_RUN = (
    "What shall we work on?",
    "The agent reads your folder and proposes changes. Nothing is written until you approve it.",
)
_TOUR = (
    "A one-minute tour",
    "A scripted model, not a real one, will fix a bug in a throwaway sample project. "
    "The tools, the approvals and the stored run are real.\n\nThe prompt is ready below. Press Send.",
)


class Welcome(QScrollArea):
    def __init__(self, open_runs: OpenRuns, actions: Actions) -> None:
        super().__init__()
        self._open_runs = open_runs
        self._actions = actions
        self._title = Label(role="title")
        self._text = Label(role="muted", wraps=True)
        self._folder = ElidedLabel(role="muted")
        self._model = ElidedLabel(role="muted")
        self._choose_folder = Button(actions["choose-folder"])
        self._choose_model = Button(actions["choose-model"])
        self._shown_providers: list[DetectedProvider | str] = []
        self._provider_cards = frame(column())
        tour = ElidedLabel("The tour needs no model.", "muted")
        self._cards = frame(
            column(
                _card("Folder", self._folder, self._choose_folder),
                self._provider_cards,
                _card("Model", self._model, self._choose_model),
                _card("New here?", tour, Button(actions["tour"])),
                margins=(0, 2 * GRID, 0, 0),
            )
        )
        content = frame(column(self._title, self._text, self._cards))
        content.setMaximumWidth(_WIDTH)
        centred = row(STRETCH, content, STRETCH, margins=(3 * GRID, 0, 3 * GRID, 0), spacing=0)
        centred.setStretch(1, 100)
        self.setWidget(frame(column(STRETCH, centred, STRETCH, margins=(0, GRID, 0, GRID))))
        self.setWidgetResizable(True)
        self.setObjectName("welcome")
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        open_runs.changed.connect(self._refresh)

    def _refresh(self) -> None:
        current = self._open_runs.current
        if current.has_run:
            return
        title, text = _TOUR if current.is_tour else _NEW_RUN
        self._title.setText(title)
        self._text.setText(text)
        self._cards.setVisible(not current.is_tour)
        models = self._open_runs.models
        self._show_providers([] if current.has_model else [*models.detected, *models.agents])

        # The primary button marks the user's next step.
        if current.folder:
            self._folder.setText(with_tilde(str(current.folder)))
            self._choose_folder.show_as("Change…", "")
        else:
            self._folder.setText("The project that the agent works on.")
            self._choose_folder.show_as("Choose…", "primary")
        if current.agent.name:
            self._model.setText(f"The agent {current.agent.name}, with its own models and login")
            self._choose_model.show_as("Change…", "")
        elif current.has_model:
            self._model.setText(f"{current.options.model} at {current.options.base_url}")
            self._choose_model.show_as("Change…", "")
        else:
            is_next_step = current.folder and not models.detected and not models.agents
            self._model.setText("A local server, or a provider and your API key.")
            self._choose_model.show_as("Set up…", "primary" if is_next_step else "")

    def _show_providers(self, providers: list[DetectedProvider | str]) -> None:
        """Offer a card for each provider that was detected, and for each name of an ACP agent."""
        self._provider_cards.setVisible(bool(providers))
        layout = self._provider_cards.layout()
        if layout is None or providers == self._shown_providers:
            return
        self._shown_providers = providers
        direct_only = Qt.FindChildOption.FindDirectChildrenOnly
        for old_card in self._provider_cards.findChildren(QFrame, options=direct_only):
            old_card.hide()
            old_card.deleteLater()
        for provider in providers:
            layout.addWidget(
                self._agent_card(provider) if isinstance(provider, str) else self._provider_card(provider)
            )

    def _agent_card(self, name: str) -> QFrame:
        open_runs = self._open_runs
        use = self._actions.local(
            f"Use {name}", lambda: open_runs.tasks.start(open_runs.models.use_agent(name))
        )
        detail = ElidedLabel("It has its own models and login.", "muted")
        return _card(f"The agent {name}", detail, Button(use, text="Use it"))

    def _provider_card(self, provider: DetectedProvider) -> QFrame:
        open_runs = self._open_runs
        title = provider.preset.title
        use = self._actions.local(
            f"Use {title}", lambda: open_runs.tasks.start(open_runs.models.use_detected(provider))
        )
        return _card(title, ElidedLabel(provider.evidence, "muted"), Button(use, "primary", text="Use it"))


def _card(title: str, detail: Label, button: Button) -> QFrame:
    button.setMinimumWidth(14 * GRID)
    texts = column(Label(title, "heading"), detail, spacing=2)
    return frame(row(texts, button, margins=(2 * GRID, 12, 12, 12), spacing=2 * GRID), "card")
