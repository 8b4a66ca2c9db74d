"""Completes `@` files, `/` commands and `$` values in the composer, and recalls earlier prompts."""

import asyncio
import os
import re
from contextlib import closing, suppress
from pathlib import Path

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QKeyEvent, QTextCursor
from PySide6.QtWidgets import QListWidget

from workbench.core.errors import WorkbenchError
from workbench.core.events import UserMessage, ValueNamed
from workbench.store.store import Store
from workbench.system.worker_pool import in_worker
from workbench.ui.composer.prompt_edit import PromptEdit
from workbench.ui.composer.sending import WINDOW_COMMANDS
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.controllers.run_controller import RunController
from workbench.ui.widgets.basic import ENTER_KEYS, exact_text, named
from workbench.ui.widgets.safe_text import qt_length, visible
from workbench.ui.widgets.theme import GRID
from workbench.util.fuzzy import best_matches
from workbench.util.text import one_line
from workbench.workspace.mentions import LINE_RANGE
from workbench.workspace.search.list_files import first_files, folders_of

_MAX_VISIBLE_ROWS = 7
_MAX_FILES = 100_000
_RECALLED_RUNS = 10
_MAX_CHOICES = 50
# Matches a word to complete at the end of a text: "/" as the first character, or "@" or "$" after a space.
_WORD = re.compile(r"(?:\A(/)|(?<!\S)([@$]))([^\s]*)\Z")


async def project_paths(folder: Path) -> list[str]:
    """Return the files of a working folder that git does not ignore."""
    return await in_worker(first_files, folder, _MAX_FILES)


def _split_off_lines(word: str) -> tuple[str, str]:
    """Split a word such as "@app.py#L3-9" into "@app.py" and "#L3-9"."""
    match = re.search(rf"{LINE_RANGE}\Z", word)
    if match is None or not word.startswith("@"):
        return word, ""
    return word[: match.start()], match[0]


def _earlier_prompts(store: Store, run_ids: list[str]) -> list[str]:
    """Return the distinct prompts of those runs, latest first."""
    prompts: list[str] = []
    for run_id in run_ids:
        with suppress(WorkbenchError), closing(store.open(run_id)) as log:
            events = log.of_types("user.message")[::-1]
            prompts += [event.message.text for event in events if isinstance(event, UserMessage)]
    return list(dict.fromkeys(prompts))


class Completion(QListWidget):
    """The list of completions. It sits above the message box, which keeps the keyboard focus."""

    def __init__(self, open_runs: OpenRuns, edit: PromptEdit) -> None:
        super().__init__()
        named(self, "completions", "Completions")
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.hide()
        self._open_runs = open_runs
        self._edit = edit
        self._choices: list[str] = []
        self._choices_are_for = ""
        # The word for which the list was last shown or dismissed. Its first character is the trigger.
        self._word = ""
        # The names that can follow that trigger, with their descriptions. None until they are loaded.
        self._candidates: dict[str, str] | None = None
        self._loading = asyncio.Lock()
        self._history: list[str] = []
        edit.cursorPositionChanged.connect(self._on_cursor_moved)
        edit.installEventFilter(self)
        self.itemClicked.connect(lambda: self._accept())

    def _word_at_cursor(self) -> str:
        """Return the word to complete, with its trigger character, or "" if there is none."""
        if not self._edit.hasFocus():
            return ""
        cursor = self._edit.textCursor()
        # The cursor's position counts UTF-16 units.
        encoded = cursor.block().text().encode("utf-16-le", "surrogatepass")
        before = encoded[: 2 * cursor.positionInBlock()].decode("utf-16-le", "replace")[-300:]
        if cursor.blockNumber() > 0:
            before = "\n" + before  # A "/" starts a command only on the first line.
        match = _WORD.search(before)
        return match[0] if match else ""

    def _on_cursor_moved(self) -> None:
        word = self._word_at_cursor()
        if word == self._word:
            return
        if word[:1] != self._word[:1]:
            self._candidates = None
        self._word = word
        if word:
            self._open_runs.current.tasks.start(self._show_choices(word))
        else:
            self.hide()

    async def _load_candidates(self, trigger: str) -> dict[str, str]:
        current = self._open_runs.current
        if trigger == "/":
            return WINDOW_COMMANDS | await current.project.slash_commands()
        if trigger == "@" and current.folder:
            paths = await project_paths(current.folder)
            return dict.fromkeys(paths + await asyncio.to_thread(folders_of, paths), "")
        if trigger == "$" and current.log:
            events = await asyncio.to_thread(current.log.of_types, "value.named")
            return {event.name: f"$v{event.value}" for event in events if isinstance(event, ValueNamed)}
        return {}

    async def _show_choices(self, word: str) -> None:
        name_part, _ = _split_off_lines(word)
        trigger, query = name_part[0], name_part[1:]
        # The user can type on during each wait, which makes `word` out of date.
        async with self._loading:
            if self._word != word:
                return
            candidates = self._candidates
            if candidates is None:
                candidates = await self._load_candidates(trigger)
            self._candidates = candidates if self._word.startswith(trigger) else None
            choices = await asyncio.to_thread(best_matches, query, list(candidates), _MAX_CHOICES)
            folder = self._open_runs.current.folder
            # A file that git ignores is not listed, but can be mentioned.
            is_file = trigger == "@" and folder and await asyncio.to_thread(os.path.isfile, folder / query)
        if self._word != word:
            return
        is_complete = is_file or (query in candidates and not query.endswith("/"))
        self._choices = [] if is_complete else choices
        self._choices_are_for = word
        self.clear()
        self.addItems([visible(f"{trigger}{name}    {one_line(candidates[name])}") for name in self._choices])
        self.setCurrentRow(0)
        row_height = max(self.sizeHintForRow(0), 0)
        self.setFixedHeight(min(self.count(), _MAX_VISIBLE_ROWS) * row_height + GRID // 2)
        self.setVisible(bool(self._choices))

    def _accept(self, *, enters_folder: bool = False) -> None:
        """Put the chosen name in place of the word. With `enters_folder`, a folder's files are offered."""
        if self._choices_are_for != self._word:  # The user has typed faster than the list has followed.
            self._open_runs.current.tasks.start(self._accept_when_listed(self._word, enters_folder))
            return
        name = self._choices[self.currentRow()]
        _, lines = _split_off_lines(self._word)
        cursor = self._edit.textCursor()
        cursor.setPosition(cursor.position() - qt_length(self._word[1:]), QTextCursor.MoveMode.KeepAnchor)
        if " " in name:
            cursor.insertText(f'"{name}"{lines} ')
        elif enters_folder and name.endswith("/"):
            cursor.insertText(name)
        else:
            cursor.insertText(f"{name}{lines} ")

    async def _accept_when_listed(self, word: str, enters_folder: bool) -> None:
        await self._show_choices(word)
        if self._word != word:
            return
        if self._choices:
            self._accept(enters_folder=enters_folder)
        elif not enters_folder:  # There was nothing to complete, so Enter has its usual meaning.
            self._edit.submitted.emit()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if (
            not isinstance(event, QKeyEvent)
            or event.type() != QEvent.Type.KeyPress
            or self._edit.is_composing
        ):
            return False
        step = {Qt.Key.Key_Up: -1, Qt.Key.Key_Down: 1}.get(Qt.Key(event.key()), 0)
        if event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier:
            return False
        if self.isHidden():
            return bool(step) and self._recall_prompt(-step)
        if step:
            self.setCurrentRow((self.currentRow() + step) % self.count())
        elif event.key() in (*ENTER_KEYS, Qt.Key.Key_Tab):
            self._accept(enters_folder=event.key() == Qt.Key.Key_Tab)
        elif event.key() == Qt.Key.Key_Escape:
            self.hide()
        else:
            return False
        return True

    def _recall_prompt(self, steps_back: int) -> bool:
        """Put an older or newer prompt in the box, and return whether the key was used for that.

        It works only if the box is empty or holds a recalled prompt, so that nothing typed is lost.
        """
        text = exact_text(self._edit)
        current = self._open_runs.current
        if not text and steps_back > 0 and current.project_folder:
            current.tasks.start(self._recall_latest_prompt(current, current.project_folder))
            return True
        if text not in self._history or not self._edit.textCursor().atStart():
            return False
        index = min(self._history.index(text) + steps_back, len(self._history) - 1)
        self._edit.setPlainText(self._history[index] if index >= 0 else "")
        return True

    async def _recall_latest_prompt(self, controller: RunController, folder: Path) -> None:
        run_ids = [run.id for run in self._open_runs.runs if run.project == str(folder)][:_RECALLED_RUNS]
        if controller.run_id:
            run_ids = list(dict.fromkeys([controller.run_id, *run_ids]))
        self._history = await asyncio.to_thread(_earlier_prompts, self._open_runs.store, run_ids)
        if self._history and not controller.draft.text and self._open_runs.current is controller:
            self._edit.setPlainText(self._history[0])
