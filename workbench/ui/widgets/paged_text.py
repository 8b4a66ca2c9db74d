"""Shows a text of any length one page at a time, so that a huge text does not freeze the window."""

from PySide6.QtWidgets import QApplication, QDialog, QFrame, QWidget

from workbench.ui.widgets.basic import STRETCH, CodeView, Label, column, named, push_button, row
from workbench.ui.widgets.dialogs import configure_dialog, fit
from workbench.ui.widgets.theme import GRID

_PAGE_CHARACTERS = 40_000
# A page is cut short by up to this many characters, so that it ends with a whole line.
_LINE_BREAK_REACH = 2000


def _page_starts(text: str) -> list[int]:
    starts = [0]
    while (end := starts[-1] + _PAGE_CHARACTERS) < len(text):
        line_break = text.rfind("\n", end - _LINE_BREAK_REACH, end)
        starts.append(end if line_break == -1 else line_break + 1)
    return starts


class TextPages(QFrame):
    """A read-only text view with Previous, Next and Copy all buttons."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._text = ""
        self._page_starts = [0]
        self._page = 0
        self._view = named(CodeView(name, "code"), "whole-text")
        self._page_label = Label(role="muted")
        self._previous = push_button("Previous", lambda: self._show_page(self._page - 1))
        self._next = push_button("Next", lambda: self._show_page(self._page + 1))
        copy = push_button("Copy all", lambda: QApplication.clipboard().setText(self._text))
        controls = row(self._page_label, STRETCH, self._previous, self._next, copy)
        self.setLayout(column(self._view, controls, margins=(2 * GRID,) * 4))
        self.show_text("")

    def show_text(self, text: str) -> None:
        self._text = text
        self._page_starts = _page_starts(text)
        self._show_page(0)

    def _show_page(self, page: int) -> None:
        self._page = page
        page_count = len(self._page_starts)
        is_last = page == page_count - 1
        end = len(self._text) if is_last else self._page_starts[page + 1]
        self._view.show_text(self._text[self._page_starts[page] : end])

        has_pages = page_count > 1
        self._page_label.setText(f"Page {page + 1:,} of {page_count:,}" if has_pages else "")
        self._previous.setVisible(has_pages)
        self._previous.setEnabled(page > 0)
        self._next.setVisible(has_pages)
        self._next.setEnabled(not is_last)


def show_whole(parent: QWidget, title: str, text: str) -> None:
    """Open a dialog in which the user can page through the text."""
    dialog = QDialog(parent)
    configure_dialog(dialog, "whole-dialog", title)
    pages = TextPages(title)
    dialog.setLayout(column(pages))
    pages.show_text(text)
    fit(dialog, 100 * GRID, 76 * GRID)
    dialog.show()
