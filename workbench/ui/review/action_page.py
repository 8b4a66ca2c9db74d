"""The review panel's page for everything but file changes: a command, a URL, a plan or a question."""

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtGui import QKeyEvent, QTextCharFormat, QTextCursor
from PySide6.QtWidgets import QComboBox, QFrame, QPlainTextEdit, QTextBrowser, QTextEdit, QWidget

from workbench.core.events import ApprovalRequested
from workbench.core.proposals import ActionProposal
from workbench.core.rules import SCOPES
from workbench.ui.actions import Actions
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.conversation.document import DocumentWriter, WrittenMessage
from workbench.ui.conversation.render.markdown import StreamingMarkdown
from workbench.ui.review.choices import ChoiceButtons
from workbench.ui.review.hunk_editor import MAX_EDITABLE_LINE_LENGTH
from workbench.ui.review.model import Review
from workbench.ui.widgets.basic import (
    STRETCH,
    Button,
    CodeView,
    Label,
    column,
    exact_text,
    frame,
    named,
    row,
    zooming,
)
from workbench.ui.widgets.safe_text import qt_length, visible, wrap_long_lines
from workbench.ui.widgets.theme import GRID, theme
from workbench.util.text import one_line, pluralize
from workbench.workspace.paths import with_tilde

_MAX_MARKS = 200
# The text of these kinds of proposal is Markdown. Any other text is shown exactly, as code.
_MARKDOWN_KINDS = ("plan", "pause", "question")


def shown_text(action: ActionProposal) -> str:
    """Return the proposal's text, followed by its details."""
    paragraphs = [action.text]
    for name, value in action.details.items():
        paragraphs.append(f"# {name}:\n{value}")
    return "\n\n".join(paragraphs)


class ActionPage(QFrame):
    text_edited = Signal()

    def __init__(self, open_runs: OpenRuns, actions: Actions) -> None:
        super().__init__()
        self._open_runs = open_runs
        self._actions = actions
        self._review: Review | None = None

        # One of these three shows the proposal's text.
        self._code_view = named(CodeView("What will be done", "code"), "command")
        self._editor = named(QPlainTextEdit(tabChangesFocus=True), "command-editor", "The edited text")
        self._editor.setProperty("role", "field")
        zooming(self._editor)
        self._markdown_view = named(QTextBrowser(openLinks=False), "plan", "The plan")

        self._description = named(Label(wraps=True), "command-description")
        self._choices = ChoiceButtons(actions)
        self._choices.chosen.connect(self._choose)
        self._reason = Label(role="muted", wraps=True)
        self._no_preview_reason = Label(role="muted", wraps=True)
        self._rules = named(Label(wraps=True), "offered-rule")
        zooming(self._rules)
        self._scope = named(QComboBox(), "rule-scope", "Where the rule is saved")
        for scope, title in SCOPES.items():
            self._scope.addItem(title, scope)
        self._scope.setCurrentIndex(self._scope.findData("folder"))

        self._bind_actions()
        self._edit_button = Button(actions["alter-command"], text="Edit")
        self._preview_button = Button(actions["preview"], icon="diff")
        self._restore_button = Button(actions.local("Undo my changes", self._restore_plan))
        buttons = row(self._preview_button, self._edit_button, self._restore_button, STRETCH)
        self._command_buttons = frame(buttons)
        always_row = row(Button(actions["always-allow"]), self._scope, STRETCH)
        self._always_card = frame(column(self._rules, always_row, margins=(12, 12, 12, 12)), "card")
        self._lay_out()
        self._editor.textChanged.connect(self._on_text_changed)
        theme().changed.connect(lambda: self.show_review(self._review))

    def _lay_out(self) -> None:
        text_views = (self._code_view, self._editor, self._markdown_view)
        layout = column(
            self._description,
            *text_views,
            self._choices,
            self._reason,
            self._command_buttons,
            self._no_preview_reason,
            self._always_card,
            margins=(2 * GRID, 2 * GRID, 2 * GRID, 12),
        )
        for view in text_views:
            layout.setStretchFactor(view, 1)
        layout.setStretchFactor(self._choices, 2)
        self.setLayout(layout)

    def _bind_actions(self) -> None:
        def preview() -> None:
            self._open_runs.current.answer(approved=False, preview=True)

        def always_allow() -> None:
            self._open_runs.current.answer(approved=True, always=self._scope.currentData())

        def is_editing() -> bool:
            return self._review is not None and self._review.is_editing_text

        self._actions.bind("preview", preview, self._can_preview)
        self._actions.bind("always-allow", always_allow, self._can_always_allow)
        self._actions.bind("alter-command", self._toggle_editor, self._can_edit, checked=is_editing)

    def _can_preview(self) -> bool:
        review = self._review
        if not review or not review.action or not self._open_runs.current.can_answer:
            return False
        # `no_preview` is None for anything but a command, and otherwise says what prevents a preview.
        return review.action.no_preview == "" and not review.is_text_empty

    def _can_always_allow(self) -> bool:
        review = self._review
        if not review or not review.action or not self._open_runs.current.can_answer:
            return False
        return bool(review.action.rules) and review.edited_text is None

    def _can_edit(self) -> bool:
        review = self._review
        if not review or not review.action or not self._open_runs.current.can_answer:
            return False
        if review.about == "plan":  # Prose may hold invisible characters, such as those within an emoji.
            return bool(review.action.alterable) and _has_only_short_lines(review.action.text)
        return bool(review.action.alterable) and _fits_in_editor(review.action.text)

    @property
    def focus_target(self) -> QWidget:
        """The first choice of a question, or else the view that is showing the proposal's text."""
        if self._choices.buttons:
            return self._choices.buttons[0]
        if not self._editor.isHidden():
            return self._editor
        if not self._markdown_view.isHidden():
            return self._markdown_view
        return self._code_view

    def show_review(self, review: Review | None) -> None:
        self._review = review
        if review is None or review.action is None:
            return
        action = review.action
        assert isinstance(review.event, ApprovalRequested)
        text = action.text if review.edited_text is None else review.edited_text
        self._show_text(action, text)
        with QSignalBlocker(self._editor):
            self._editor.setPlainText(text if review.is_editing_text else "")
        self._reason.show_or_hide(visible(self._describe_location(action) + review.event.reason))
        self._rules.setText(visible("\n".join(action.rules)))
        self._preview_button.setVisible(action.no_preview is not None)
        self._no_preview_reason.show_or_hide(action.no_preview or "")
        self._command_buttons.setVisible(bool(action.alterable))
        self._choices.show_choices(action.choices)
        description = one_line(action.description or "", 300)
        self._description.show_or_hide(visible(f"The model says: {description}") if description else "")
        self._update_visibility(review, action)

    def _show_text(self, action: ActionProposal, markdown: str) -> None:
        is_markdown = action.about in _MARKDOWN_KINDS
        self._code_view.show_text("" if is_markdown else shown_text(action))
        highlights = [self._highlight(action.text, start, end) for start, end in action.marks[:_MAX_MARKS]]
        self._code_view.setExtraSelections(highlights)
        document = self._markdown_view.document()
        document.clear()
        if is_markdown:
            pieces = StreamingMarkdown().render(markdown)
            DocumentWriter(document).rewrite(QTextCursor(document), 0, WrittenMessage(), pieces)
            self._markdown_view.moveCursor(QTextCursor.MoveOperation.Start)

    def _describe_location(self, action: ActionProposal) -> str:
        """Return a sentence on a command's length and directory, or "" for any other proposal."""
        if not action.directory:
            return ""
        directory = self._open_runs.current.folder_alias or with_tilde(action.directory)
        # The count tells the user of any lines that are scrolled out of view.
        line_count = shown_text(action).count("\n") + 1
        return f"{pluralize(line_count, 'line')}, in {directory}. "

    def _choose(self, choice: str) -> None:
        if self._review and self._open_runs.current.can_answer:
            self._open_runs.current.answer_question(choice)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """A digit picks a choice wherever on the page the focus is."""
        self._choices.keyPressEvent(event)

    def _highlight(self, text: str, start: int, end: int) -> QTextEdit.ExtraSelection:
        """Return the highlight for a part of the command that needs approval."""

        def position_in_view(index: int) -> int:
            return qt_length(wrap_long_lines(visible(text[:index])))

        cursor = QTextCursor(self._code_view.document())
        cursor.setPosition(position_in_view(start))
        cursor.setPosition(position_in_view(end), QTextCursor.MoveMode.KeepAnchor)
        style = QTextCharFormat()
        style.setBackground(theme()["match"])
        style.setFontUnderline(True)
        highlight = QTextEdit.ExtraSelection()
        highlight.cursor = cursor
        highlight.format = style
        return highlight

    def _update_visibility(self, review: Review, action: ActionProposal) -> None:
        is_markdown = action.about in _MARKDOWN_KINDS
        self._markdown_view.setVisible(is_markdown and not review.is_editing_text)
        self._editor.setVisible(review.is_editing_text)
        self._code_view.setVisible(not is_markdown and not review.is_editing_text)
        self._always_card.setVisible(bool(action.rules) and review.edited_text is None)
        way_back = "Done editing" if action.about == "plan" else "Back to the original"
        self._edit_button.show_as(way_back if review.is_editing_text else "Edit")
        self._restore_button.setVisible(action.about == "plan" and review.edited_text is not None)

    def _toggle_editor(self) -> None:
        review = self._review
        if review is None:
            return
        review.is_editing_text = not review.is_editing_text
        if review.about != "plan":  # The highlights and the offered rule are those of the original command.
            review.edited_text = None
        self._show_again(review)

    def _restore_plan(self) -> None:
        if self._review:
            self._review.edited_text = None
            self._show_again(self._review)

    def _show_again(self, review: Review) -> None:
        self.show_review(review)
        self.focus_target.setFocus()
        self._editor.moveCursor(QTextCursor.MoveOperation.End)
        self.text_edited.emit()

    def _on_text_changed(self) -> None:
        review = self._review
        if review is None or review.action is None:
            return
        text = exact_text(self._editor).replace("\u2028", "\n")  # Shift+Enter inserts a line separator.
        review.edited_text = None if text == review.action.text else text
        self._update_visibility(review, review.action)
        self.text_edited.emit()


def _fits_in_editor(text: str) -> bool:
    """Return False for a very long line, and for invisible characters, which an editor would hide."""
    return visible(text) == text and _has_only_short_lines(text)


def _has_only_short_lines(text: str) -> bool:
    return all(len(line) <= MAX_EDITABLE_LINE_LENGTH for line in text.split("\n"))
