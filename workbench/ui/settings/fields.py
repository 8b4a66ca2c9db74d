"""The small widgets and helpers that several settings pages use."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError
from PySide6.QtWidgets import QBoxLayout, QComboBox, QPlainTextEdit, QWidget

from workbench.core.base_model import describe_validation_error
from workbench.core.errors import SettingsError
from workbench.ui.widgets.basic import Label, column, named
from workbench.ui.widgets.theme import GRID

PAGE_MARGINS = (2 * GRID, 2 * GRID, 2 * GRID, 2 * GRID)


def combo_box(object_name: str, labels: Mapping[Any, str], selected: object) -> QComboBox:
    """Return a drop-down list of the values in `labels`. Its `currentData` is the selected value."""
    box = named(QComboBox(), object_name)
    for value, label in labels.items():
        box.addItem(label, value)
    box.setCurrentIndex(box.findData(selected))
    return box


def labelled(title: str, field: QWidget) -> QBoxLayout:
    """Return the field with a title above it. Screen readers use that title as its name."""
    field.setAccessibleName(title)
    return column(Label(title, "heading"), field, spacing=4)


def invalid_input(error: ValidationError) -> SettingsError:
    """Return the error to show for a form that does not validate."""
    return SettingsError(f"Correct {describe_validation_error(error)}.")


class HeadersEdit(QPlainTextEdit):
    """A text box for HTTP headers, with one on each line."""

    def __init__(self, object_name: str) -> None:
        super().__init__(placeholderText="Name: value, one per line", tabChangesFocus=True)
        self.setObjectName(object_name)
        self.setProperty("role", "field")
        self.setFixedHeight(7 * GRID)

    def show_headers(self, headers: dict[str, str]) -> None:
        self.setPlainText("\n".join(f"{name}: {value}" for name, value in headers.items()))

    def headers(self) -> dict[str, str]:
        """Parse the text. Raises SettingsError."""
        headers = {}
        for line in self.toPlainText().splitlines():
            if not line.strip():
                continue
            name, colon, value = line.partition(":")
            if not colon:
                raise SettingsError("Write each header as Name: value.")
            headers[name.strip()] = value.strip()
        return headers
