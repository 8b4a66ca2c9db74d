"""The settings page for the guards and their budgets, retries, compaction, and exporting traces."""

from pydantic import BaseModel, ValidationError
from PySide6.QtWidgets import QCheckBox, QLineEdit
from shiboken6 import isValid

from workbench.config.settings import SavedLimits, Traces
from workbench.core.options import parse_tool_caps
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.settings.fields import (
    PAGE_MARGINS,
    HeadersEdit,
    combo_box,
    invalid_input,
    labelled,
)
from workbench.ui.settings.page import SettingsPage
from workbench.ui.widgets.basic import STRETCH, Label, column, named, push_button, row
from workbench.ui.widgets.theme import GRID

_PRESETS = {
    "smooth": "Smooth: pause when the model is stuck in a loop, or after very many turns",
    "strict": "Strict: set budgets, pause earlier, and check for made-up URLs and IDs",
}
_BUDGETS = {
    "max_turns": "Turns per prompt",
    "max_calls": "Tool calls per prompt",
    "max_tokens": "Tokens per prompt",
    "max_minutes": "Minutes per prompt",
    "max_cost": "US dollars per run",
}


def _changed_fields(old: BaseModel, new: BaseModel) -> dict[str, object]:
    return {name: value for name, value in new if value != getattr(old, name)}


def _updated_section(section: BaseModel, changes: dict[str, object]) -> dict[str, object]:
    """Return a section of the settings file with some fields changed, ready to be saved."""
    return section.model_copy(update=changes).model_dump(by_alias=True, exclude_defaults=True)


class LimitsPage(SettingsPage):
    def __init__(self, open_runs: OpenRuns) -> None:
        super().__init__(open_runs)
        limits = open_runs.settings.limits
        traces = open_runs.settings.traces
        # These are the values that the form started from, or last saved.
        self._limits = limits
        self._traces = traces

        self._preset = combo_box("guards", _PRESETS, limits.guards)
        self._budgets: dict[str, QLineEdit] = {}
        for name in _BUDGETS:
            field = QLineEdit(str(getattr(limits, name) or ""))
            self._budgets[name] = named(field, f"limit-{name}")
        self._retries = named(QLineEdit(str(limits.retries)), "limit-retries")
        self._compact_at = named(QLineEdit(str(limits.compact_at)), "limit-compact_at")
        caps = ", ".join(f"{tool}={limit}" for tool, limit in limits.tool_caps.items())
        self._caps = named(QLineEdit(caps, placeholderText="WebFetch=10, Bash=50"), "limit-caps")

        self._endpoint = named(QLineEdit(traces.endpoint), "traces-endpoint")
        self._endpoint.setPlaceholderText("Leave empty to send no traces")
        self._headers = HeadersEdit("traces-headers")
        self._headers.show_headers(traces.headers)
        self._include_text = QCheckBox("Include prompts, replies, arguments and results")
        self._include_text.setChecked(traces.include_text)
        self._status = Label(role="muted")
        self._lay_out()
        self._preset.currentIndexChanged.connect(self._show_default_budgets)
        self._show_default_budgets()

    def _show_default_budgets(self) -> None:
        defaults = self.open_runs.settings_controller.default_limits(self._preset.currentData())
        for name, field in self._budgets.items():
            value = getattr(defaults, name)
            field.setPlaceholderText(f"{value:.0f}" if value else "No limit")

    def _lay_out(self) -> None:
        save = push_button("Save", lambda: self.start(self._save()), "primary")
        budgets = [labelled(_BUDGETS[name], field) for name, field in self._budgets.items()]
        budgets.append(labelled("Calls per tool", self._caps))
        layout = column(
            labelled("Guards", self._preset),
            row(*budgets[:3], spacing=2 * GRID),
            row(*budgets[3:], spacing=2 * GRID),
            row(
                labelled("Retries of a failed request", self._retries),
                labelled("Compact when the context is this full (%)", self._compact_at),
                spacing=2 * GRID,
            ),
            column(labelled("Send traces to this OTLP/HTTP endpoint", self._endpoint), self._include_text),
            labelled("Headers for that endpoint", self._headers),
            self.problem,
            STRETCH,
            row(STRETCH, self._status, save),
            margins=PAGE_MARGINS,
            spacing=2 * GRID,
        )
        self.setLayout(layout)

    def _read_form(self) -> tuple[SavedLimits, Traces]:
        traces = {
            "endpoint": self._endpoint.text(),
            "include_text": self._include_text.isChecked(),
            "headers": self._headers.headers(),
        }
        limits = {"guards": self._preset.currentData(), "tool_caps": parse_tool_caps(self._caps.text())}
        for name, field in self._budgets.items():
            limits[name] = field.text().strip() or None
        for name, field in (("retries", self._retries), ("compact_at", self._compact_at)):
            if text := field.text().strip().removesuffix("%"):
                limits[name] = text
        try:
            return SavedLimits.model_validate(limits), Traces.model_validate(traces)
        except ValidationError as error:
            raise invalid_input(error) from None

    async def _save(self) -> None:
        """Save only the fields that the user changed, since the file and the run may have changed too."""
        limits, traces = self._read_form()
        limit_changes = _changed_fields(self._limits, limits)
        trace_changes = _changed_fields(self._traces, traces)
        controller = self.open_runs.settings_controller
        in_file = await controller.read_file()
        sections = {}
        if limit_changes:
            sections["limits"] = _updated_section(in_file.limits, limit_changes)
        if trace_changes:
            sections["traces"] = _updated_section(in_file.traces, trace_changes)
        await controller.save(**sections)
        self._limits = limits
        self._traces = traces
        self.current.change_options(**limit_changes)
        self.report("")
        if isValid(self):
            self._status.setText("Saved for this run and for new ones.")
