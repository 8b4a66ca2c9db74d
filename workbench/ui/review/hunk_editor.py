"""The editor under the diff, for a hunk's proposed text or its note. The diff updates as the user types."""

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QFrame, QSizePolicy, QWidget

from workbench.ui.actions import Actions
from workbench.ui.review.model import HunkPosition, Review
from workbench.ui.review.plan_review import ChangesReview
from workbench.ui.widgets.basic import Button, ElidedLabel, LineInput, column, exact_text, named, row
from workbench.ui.widgets.code_edit import CodeEdit
from workbench.ui.widgets.safe_text import LONGEST_LINE
from workbench.ui.widgets.theme import GRID
from workbench.workspace.text.find_replace import indent_unit
from workbench.workspace.text.notebook import HEADER
from workbench.workspace.text.text_file import as_shown, line_ending_of

_MAX_LINES = 5000
# The lines above a hunk are highlighted again after each key, so more than this are left out.
_MAX_LINES_ABOVE = 1000
_DEFAULT_INDENT = "    "
# Qt's text editor freezes on much longer lines.
MAX_EDITABLE_LINE_LENGTH = 5 * LONGEST_LINE


def why_not_editable(review: Review) -> str:
    """Return why the current hunk cannot be edited, or "" if it can."""
    lines = review.proposed_lines(review.current)
    if review.changes[review.current.file].proposal.is_described:
        return "This change has no text to edit."
    if isinstance(review, ChangesReview) and (problem := review.why_not_writable(review.current.file)):
        return problem
    if len(lines) > _MAX_LINES or any(len(line) > MAX_EDITABLE_LINE_LENGTH for line in lines):
        return "This change is too big to edit here. Apply it, then open it in your editor."
    # Qt's text editor would turn a paragraph separator into a line break.
    if any("\u2029" in line for line in lines):
        return "This change contains a paragraph separator (U+2029), so it cannot be edited here."
    return ""


class HunkEditor(QFrame):
    # The hunk's text or note has changed.
    choice_changed = Signal()
    # The editor was closed while it had the keyboard focus.
    closed = Signal()

    def __init__(self, actions: Actions) -> None:
        super().__init__()
        self.setProperty("role", "footer")
        # This is None while the editor is closed.
        self._target: tuple[Review, HunkPosition] | None = None
        # The line that begins a new notebook cell is kept here, because it is not part of the cell's text.
        self._cell_header = ""
        self._title = ElidedLabel(role="heading")
        self._text = named(CodeEdit(), "altered-text", "The text to write instead")
        self._text.setProperty("role", "field")
        self._note = LineInput("Note on this change", "A note on this change, for the model")
        self._note.setObjectName("hunk-note")
        self._reset = Button(actions.local("Undo my changes", self._restore_proposed_text))
        done = Button(actions.local("Done", self.finish))
        top = row(self._title, self._reset, done)
        self.setLayout(column(top, self._text, self._note, margins=(2 * GRID, GRID, 2 * GRID, 12)))
        self._text.textChanged.connect(self._on_text_changed)
        self._note.textChanged.connect(lambda text: self._update_choice(note=text.strip()))
        for signal in (self._text.escaped, self._note.escaped, self._note.submitted):
            signal.connect(self.finish)
        actions.escape.closes(self, self.finish)
        self.hide()

    @property
    def position(self) -> HunkPosition | None:
        """The hunk that the editor is open for."""
        if self._target is None:
            return None
        _, position = self._target
        return position

    def edit_text(self, review: Review) -> None:
        self._start(review, "Edit")
        change = review.changes[review.current.file]
        start = review.hunk(review.current).new_start
        self._text.set_file(
            "python" if change.proposal.view == "cells" else change.proposal.name,
            indent_unit(change.old) or indent_unit(change.new) or _DEFAULT_INDENT,
            change.new[:start] if start <= _MAX_LINES_ABOVE else (),
        )
        self._show_text(review.choice(review.current).altered)
        self._show_field(self._text)

    def edit_note(self, review: Review) -> None:
        self._start(review, "Note on")
        with QSignalBlocker(self._note):
            self._note.setText(review.choice(review.current).note)
        self._show_field(self._note)

    def finish(self) -> None:
        if self._target is None:
            return
        self._target = None
        if self._text.hasFocus() or self._note.hasFocus():
            self.closed.emit()
        self.hide()

    def _start(self, review: Review, verb: str) -> None:
        position = review.current
        self._target = (review, position)
        name = review.changes[position.file].proposal.name
        self._title.setText(f"{verb} change {position.hunk + 1} of {name}")

    def _show_field(self, field: QWidget) -> None:
        self._text.setVisible(field is self._text)
        self._reset.setVisible(field is self._text)
        self._note.setVisible(field is self._note)
        # The text gets its share of the page, and a note only its one line.
        policy = QSizePolicy.Policy.Ignored if field is self._text else QSizePolicy.Policy.Fixed
        self.setSizePolicy(QSizePolicy.Policy.Preferred, policy)
        self.show()
        field.setFocus()

    def _proposed_text(self) -> str:
        assert self._target
        review, position = self._target
        return "".join(as_shown(review.proposed_lines(position)))

    def _show_text(self, edited: str | None) -> None:
        text = self._proposed_text() if edited is None else edited
        self._cell_header = ""
        if text.startswith(HEADER) and "\n" in text:
            self._cell_header = text[: text.index("\n") + 1]
        with QSignalBlocker(self._text):
            self._text.setPlainText(text.removeprefix(self._cell_header).removesuffix("\n"))

    def _restore_proposed_text(self) -> None:
        self._show_text(None)
        self._update_choice(altered=None)

    def _on_text_changed(self) -> None:
        if not self._target:
            return
        review, position = self._target
        text = exact_text(self._text)
        # The editor hides the final line ending, so it is put back unless the hunk had none.
        lines = review.proposed_lines(position) or review.old_lines(position)
        has_final_line_ending = not lines or line_ending_of(lines[-1])
        if text and has_final_line_ending:
            text += "\n"
        text = self._cell_header + text
        self._update_choice(altered=None if text == self._proposed_text() else text, keep=True)

    def _update_choice(self, **changes: object) -> None:
        if self._target:
            review, position = self._target
            review.choose(position, **changes)
            self.choice_changed.emit()
