"""The dialog in which the user confirms or changes a project's check."""

from collections.abc import Callable

from pydantic import ValidationError
from PySide6.QtWidgets import QCheckBox, QDialog, QLineEdit, QSpinBox, QWidget
from shiboken6 import isValid

from workbench.config.check_settings import MAX_CHECK_SECONDS, CheckSettings
from workbench.core.errors import WorkbenchError
from workbench.ui.controllers.run_controller import RunController
from workbench.ui.settings.fields import invalid_input, labelled
from workbench.ui.widgets.basic import STRETCH, Label, column, named, push_button, row
from workbench.ui.widgets.dialogs import MARGINS, configure_dialog
from workbench.ui.widgets.theme import GRID

_WIDTH = 64 * GRID
_INTRODUCTION = (
    "One command that says whether the project is healthy. It passes if it exits with 0. "
    "It runs in the sandbox, which has no network."
)


def with_check(tab: RunController, parent: QWidget, then: Callable[[], object]) -> None:
    """Call `then` once the project has a check, which the user may have to confirm first."""

    async def find_check() -> None:
        if (await tab.checks.read_settings()).check:
            then()
        else:
            await _open_dialog(tab, parent, then)

    tab.tasks.start(find_check())


def open_check_settings(tab: RunController, parent: QWidget) -> None:
    tab.tasks.start(_open_dialog(tab, parent, then=None))


async def _open_dialog(tab: RunController, parent: QWidget, then: Callable[[], object] | None) -> None:
    settings = await tab.checks.read_settings()
    if settings.check:
        hint = "Leave it empty to have no check."
    elif suggestion := await tab.checks.suggest():
        settings = settings.model_copy(update={"check": suggestion.command})
        hint = f"Suggested because of {suggestion.source}."
    else:
        hint = "The project's files suggest no command."
    if await tab.checks.has_untrusted_check():
        hint += " The project's settings have a check, which counts once you trust the project."
    _CheckDialog(tab, parent, settings, hint, then).open()


class _CheckDialog(QDialog):
    def __init__(
        self,
        tab: RunController,
        parent: QWidget,
        settings: CheckSettings,
        hint: str,
        then: Callable[[], object] | None,
    ) -> None:
        super().__init__(parent)
        configure_dialog(self, "check-dialog", "The project's check")
        self._tab = tab
        self._then = then

        self._command = named(QLineEdit(settings.check), "check-command")
        self._command.setPlaceholderText("Such as make test")
        source = Label(hint, role="muted", wraps=True)
        self._timeout = named(QSpinBox(minimum=1, maximum=MAX_CHECK_SECONDS, suffix=" s"), "check-timeout")
        self._timeout.setButtonSymbols(QSpinBox.ButtonSymbols.NoButtons)
        self._timeout.setValue(settings.check_timeout)
        self._on_review = _box("check-on-review", "Run it whenever a review opens", settings.check_on_review)
        self._at_end = _box(
            "check-at-end", "Run it when the agent finishes, and have it fix a failure", settings.check_at_end
        )
        self._outside = _box(
            "check-outside",
            "At the end, run it outside the sandbox, under my rules",
            settings.check_outside_sandbox,
        )
        self._outside.setEnabled(settings.check_at_end)
        self._at_end.toggled.connect(self._outside.setEnabled)
        self._problem = Label(role="error", wraps=True)
        self._problem.hide()

        self._save_button = push_button("Save and check" if then else "Save", self._save, "primary")
        self._save_button.setDefault(True)
        fields = row(
            labelled("Command", self._command), labelled("Time limit", self._timeout), spacing=2 * GRID
        )
        fields.setStretch(0, 1)
        self.setLayout(
            column(
                Label("The project's check", "heading"),
                Label(_INTRODUCTION, wraps=True),
                column(fields, source, spacing=4),
                column(self._on_review, self._at_end, self._outside),
                self._problem,
                row(STRETCH, push_button("Cancel", self.reject), self._save_button),
                margins=MARGINS,
                spacing=2 * GRID,
            )
        )
        self.resize(_WIDTH, self.heightForWidth(_WIDTH))
        self._command.setFocus()

    def _save(self) -> None:
        try:
            settings = CheckSettings(
                check=self._command.text(),
                check_timeout=self._timeout.value(),
                check_on_review=self._on_review.isChecked(),
                check_at_end=self._at_end.isChecked(),
                check_outside_sandbox=self._outside.isChecked(),
            )
        except ValidationError as error:
            self._problem.show_or_hide(str(invalid_input(error)))
            return
        if self._then and not settings.check:
            self._problem.show_or_hide("Enter a command.")
        else:
            self._save_button.setEnabled(False)
            self._tab.tasks.start(self._write(settings))

    async def _write(self, settings: CheckSettings) -> None:
        try:
            await self._tab.checks.save_settings(settings)
        except WorkbenchError as error:
            if not isValid(self):
                raise
            self._problem.show_or_hide(str(error))
            self._save_button.setEnabled(True)
            return
        if isValid(self):
            self.accept()
        if self._then:
            self._then()


def _box(name: str, text: str, is_checked: bool) -> QCheckBox:
    box = named(QCheckBox(text), name)
    box.setChecked(is_checked)
    return box
