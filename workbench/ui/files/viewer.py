"""Shows a file read-only, with line numbers and syntax colours, in the place of the conversation."""

import asyncio
from pathlib import Path

from PySide6.QtCore import QRect, Qt, Signal
from PySide6.QtGui import QPainter, QPaintEvent, QResizeEvent, QTextCursor, QTextFormat
from PySide6.QtWidgets import QFrame, QPlainTextEdit, QTextEdit, QWidget

from workbench.core.errors import InvalidOperationError, ToolError, cause_of
from workbench.core.events import CheckpointTaken, Event, RestoreFinished
from workbench.system.desktop.external_programs import open_in_editor
from workbench.ui.actions import Actions
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.widgets.basic import Button, CodeView, ElidedLabel, column, header, named
from workbench.ui.widgets.code_edit import SyntaxColours, set_tab_width, visible_blocks
from workbench.ui.widgets.safe_text import LONGEST_LINE, visible
from workbench.ui.widgets.theme import GRID, theme
from workbench.util.tasks import in_slices
from workbench.workspace.files import read_file
from workbench.workspace.mentions import Mention
from workbench.workspace.paths import name_in
from workbench.workspace.text.text_file import split_lines, text_in

# A long file goes into the view in parts of this many lines, between which the window stays responsive.
_LINES_PER_STEP = 1000


def _read_lines(path: Path) -> list[str]:
    """Return a text file's lines as they are shown. This reads the disk, so call it in a thread."""
    try:
        data = read_file(path)
    except (OSError, ToolError) as error:
        raise InvalidOperationError(f"{path.name} cannot be shown: {cause_of(error).rstrip('.')}.") from None
    if data is None:
        raise InvalidOperationError(f"{path} does not exist now, so there is nothing to open.")
    text = text_in(data)
    if text is None:
        raise InvalidOperationError(f"{path.name} cannot be shown, since it is not a text file.")
    lines = []
    for line in split_lines(text):
        line = line.rstrip("\r\n")
        lines.append(visible(line if len(line) <= LONGEST_LINE else line[:LONGEST_LINE] + "…"))
    return lines


class _LineNumbers(QWidget):
    def __init__(self, view: QPlainTextEdit) -> None:
        super().__init__(view)
        self._view = view
        view.updateRequest.connect(lambda: self.update())

    def paintEvent(self, event: QPaintEvent) -> None:
        view = self._view
        with QPainter(self) as painter:
            painter.setFont(view.font())
            painter.setPen(theme()["muted"])
            for block in visible_blocks(view):
                top = round(view.blockBoundingGeometry(block).translated(view.contentOffset()).top())
                area = QRect(0, top, self.width() - GRID, view.fontMetrics().height())
                painter.drawText(area, Qt.AlignmentFlag.AlignRight, str(block.blockNumber() + 1))


class _FileText(CodeView):
    def __init__(self) -> None:
        super().__init__("The file's text")
        self.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self.setUndoRedoEnabled(False)
        self.colours = SyntaxColours(self)
        self._numbers = _LineNumbers(self)
        self.blockCountChanged.connect(self._fit_numbers)
        self.cursorPositionChanged.connect(self._mark_current_line)
        theme().changed.connect(self._fit_numbers)
        theme().changed.connect(self._mark_current_line)

    def _fit_numbers(self) -> None:
        set_tab_width(self)
        width = self.fontMetrics().horizontalAdvance(str(self.blockCount())) + 3 * GRID
        self.setViewportMargins(width, 0, 0, 0)
        self._numbers.setGeometry(0, self.viewport().y(), width, self.viewport().height())

    def _mark_current_line(self) -> None:
        mark = QTextEdit.ExtraSelection()
        mark.cursor = QTextCursor(self.textCursor().block())
        mark.format.setBackground(theme()["accent_soft"])
        mark.format.setProperty(QTextFormat.Property.FullWidthSelection, True)
        self.setExtraSelections([mark])

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_numbers()

    def selected_lines(self) -> tuple[int, int] | None:
        """Return the numbers of the first and the last selected line, or None if nothing is selected."""
        cursor = self.textCursor()
        if not cursor.hasSelection():
            return None
        first = self.document().findBlock(cursor.selectionStart())
        last = self.document().findBlock(cursor.selectionEnd() - 1)
        return first.blockNumber() + 1, last.blockNumber() + 1


class FileViewer(QFrame):
    # A file was opened, or the viewer was closed.
    changed = Signal()

    def __init__(self, open_runs: OpenRuns, actions: Actions) -> None:
        super().__init__()
        self._open_runs = open_runs
        self._actions = actions
        # This is None while the viewer is closed.
        self.path: Path | None = None
        self._lines: list[str] = []
        self._title = ElidedLabel(role="heading")
        self._text = named(_FileText(), "file-viewer")
        buttons = (
            Button(actions["add-to-prompt"], text="Add to the prompt"),
            Button(actions.local("Open in editor", self._open_in_editor), "quiet", text="", icon="external"),
            Button(actions.local("Close the file", self.close_file), "quiet", text="", icon="close"),
        )
        self.setLayout(column(header(self._title, *buttons), self._text, margins=(0, 0, 0, GRID), spacing=0))
        actions.escape.closes(self, self.close_file)
        for name in ("send", "find"):  # Whoever does these wants to see the conversation.
            actions[name].triggered.connect(self.close_file)
        open_runs.switched.connect(self.close_file)
        open_runs.event_received.connect(self._on_event)
        open_runs.file_wanted.connect(lambda path, line: open_runs.tasks.start(self._open(path, line)))

    async def _open(self, path: Path, line: int) -> None:
        lines = await asyncio.to_thread(_read_lines, path)
        self.path = path
        self.changed.emit()
        self._text.setFocus()
        await self._show_lines(path, lines, line)

    def _on_event(self, event: Event) -> None:
        if isinstance(event, CheckpointTaken | RestoreFinished):
            self.reload()

    def reload(self) -> None:
        """Start showing the file's new content, if it has changed."""

        async def reload(path: Path) -> None:
            try:
                lines = await asyncio.to_thread(_read_lines, path)
            except InvalidOperationError:
                self.close_file()
                raise
            if self.path == path and lines != self._lines:
                await self._show_lines(path, lines, self._text.textCursor().blockNumber() + 1)

        if self.path:
            self._open_runs.tasks.start(reload(self.path))

    async def _show_lines(self, path: Path, lines: list[str], line: int) -> None:
        self._lines = lines
        self._text.setPlainText("\n".join(lines[:_LINES_PER_STEP]))
        self._text.colours.colour_as(path.name, lines)
        line = max(min(line, len(lines)), 1)
        async for start in in_slices(range(0, len(lines), _LINES_PER_STEP)):
            if self._lines is not lines or self._open_runs.closing.is_set():
                return
            if start:
                self._title.setText(f"{self._name} (loading, {start / len(lines):.0%})")
                end = QTextCursor(self._text.document())
                end.movePosition(QTextCursor.MoveOperation.End)
                end.insertText("\n" + "\n".join(lines[start : start + _LINES_PER_STEP]))
            if start < line <= start + _LINES_PER_STEP:
                self._text.setTextCursor(QTextCursor(self._text.document().findBlockByNumber(line - 1)))
                self._text.centerCursor()
        self._title.setText(self._name)

    @property
    def _name(self) -> str:
        assert self.path
        return name_in(self._open_runs.current.folder or self.path.parent, self.path)

    def close_file(self) -> None:
        if self.path is None:
            return
        had_focus = self._text.hasFocus()
        self.path = None
        self._lines = []
        self._text.clear()
        self.changed.emit()
        if had_focus:
            self._actions["focus-composer"].trigger()

    def text_for_prompt(self) -> str:
        """Mention the selected lines, or else the whole file."""
        return f"{Mention(self._name, self._text.selected_lines())} "

    def _open_in_editor(self) -> None:
        assert self.path
        line = self._text.textCursor().blockNumber() + 1
        editor = self._open_runs.settings.editor
        self._open_runs.tasks.start(asyncio.to_thread(open_in_editor, self.path, line, editor))
