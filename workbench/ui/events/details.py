"""Shows one event in full: its fields as a tree, and pages that explain a hook, a call or a request."""

import asyncio
import json
from collections.abc import Callable
from enum import Enum
from itertools import islice

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent, QKeySequence
from PySide6.QtWidgets import QApplication, QFrame, QStackedWidget, QTabBar, QTreeWidget, QTreeWidgetItem

from workbench.core import events as ev
from workbench.store.log_reader import RunLog, why_no_request
from workbench.system.worker_pool import in_worker
from workbench.ui.actions import Actions
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.events.explain import explain_context, explain_decisions, explain_reply, find_request
from workbench.ui.events.request_text import request_as_text
from workbench.ui.widgets.basic import STRETCH, Button, CodeView, column, header, named
from workbench.ui.widgets.safe_text import tooltip, visible
from workbench.ui.widgets.theme import GRID
from workbench.util.text import one_line, pluralize

_MAX_SHOWN_CHARACTERS = 60_000
_MAX_CHILDREN = 500
# The item data that holds the index of an item's value in `_FieldTree._values`.
_VALUE_INDEX = Qt.ItemDataRole.UserRole


class _Page(Enum):
    """The tabs that an event can have. Each value is a tab's title."""

    HOOK = "Hook"
    WHY = "Why"
    BODY = "Body"
    MESSAGES = "Messages"
    REPLY = "Reply"
    CONTEXT = "Context"
    FIELDS = "Fields"


# The text of each page. That of the Context page is None until its tab is opened, as it is slow to compute.
_PageTexts = dict[_Page, str | None]


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, indent=2, ensure_ascii=False)


class _FieldTree(QTreeWidget):
    """Shows a JSON value as a tree. An item's children are created when it is first expanded."""

    def __init__(self) -> None:
        super().__init__(columnCount=2)
        self.setHeaderHidden(True)
        self.setUniformRowHeights(True)
        self.setIndentation(14)
        named(self, "event-fields", "The event's fields")
        self.setColumnWidth(0, 17 * GRID)
        self._values: list[object] = []
        self.itemExpanded.connect(self._add_children)

    def show_value(self, value: object) -> None:
        self.clear()
        self._values = [value]
        self.invisibleRootItem().setData(0, _VALUE_INDEX, 0)
        self._add_children(self.invisibleRootItem())

    def _add_children(self, parent: QTreeWidgetItem) -> None:
        if parent.childCount():
            return
        value_index = parent.data(0, _VALUE_INDEX)
        value = self._values[value_index]
        if isinstance(value, str):
            value = value.split("\n")
        assert isinstance(value, dict | list)
        children = value.items() if isinstance(value, dict) else enumerate(value)
        for name, child in islice(children, _MAX_CHILDREN):
            self._add_item(parent, str(name), child)
        if len(value) > _MAX_CHILDREN:
            ellipsis = QTreeWidgetItem(parent, ["…", "Use Copy to get all entries."])
            ellipsis.setData(0, _VALUE_INDEX, value_index)

    def _add_item(self, parent: QTreeWidgetItem, name: str, value: object) -> None:
        if isinstance(value, dict | list):
            summary = pluralize(len(value), "entry", "entries")
            tip = ""
            has_children = bool(value)
        else:
            text = _as_text(value)
            summary = one_line(text, 300)
            tip = tooltip(text)
            has_children = "\n" in text.strip()
        item = QTreeWidgetItem(parent, [visible(name), visible(summary)])
        item.setData(0, _VALUE_INDEX, len(self._values))
        item.setToolTip(1, tip)
        self._values.append(value)
        if has_children:
            item.setChildIndicatorPolicy(QTreeWidgetItem.ChildIndicatorPolicy.ShowIndicator)

    def copy(self) -> None:
        """Copy the selected field, or else the whole event."""
        selected = self.selectedItems()
        value_index = selected[0].data(0, _VALUE_INDEX) if selected else 0
        QApplication.clipboard().setText(_as_text(self._values[value_index]))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            self.copy()
        else:
            super().keyPressEvent(event)


def _hook_page(event: ev.HookFinished) -> str:
    outcome = f"Exit code {event.exit_code}, {event.seconds:g} s, {event.outcome}. {event.detail}"
    sections = [f"{event.name}\n{outcome}"]
    for title, text in (("Input", event.input), ("Output", event.stdout), ("Error output", event.stderr)):
        sections.append(f"# {title}\n{text or '[none]'}")
    return "\n\n".join(sections)


def _read_pages(log: RunLog, event: ev.Event, redact_keys: Callable[[str], str]) -> _PageTexts:
    """Return the text pages that apply to an event. This reads the disk, so call it in a thread."""
    pages: _PageTexts = {}
    if isinstance(event, ev.HookFinished) and event.input is not None:
        pages[_Page.HOOK] = redact_keys(_hook_page(event))
    if not event.seq:
        return pages
    decisions = explain_decisions(log, event)
    if decisions:
        pages[_Page.WHY] = redact_keys(decisions)
    request = find_request(log, event)
    if request and request.acp:
        pages[_Page.BODY] = why_no_request(request.acp)
    elif request:
        body = redact_keys(log.request_body(request.number).decode(errors="replace"))
        pages[_Page.BODY] = body
        pages[_Page.MESSAGES] = request_as_text(body)
        pages[_Page.REPLY] = redact_keys(explain_reply(log, request))
        pages[_Page.CONTEXT] = None
    return pages


def _shorten(text: str) -> str:
    """Cut the middle out of a text that would be slow to show."""
    if len(text) <= _MAX_SHOWN_CHARACTERS:
        return text
    omitted = pluralize(len(text) - _MAX_SHOWN_CHARACTERS, "character")
    half = _MAX_SHOWN_CHARACTERS // 2
    return f"{text[:half]}\n[{omitted} not shown. Use Copy to get the full text.]\n{text[-half:]}"


class EventDetails(QFrame):
    closed = Signal()

    def __init__(self, open_runs: OpenRuns, actions: Actions) -> None:
        super().__init__()
        self._open_runs = open_runs
        self._event: ev.Event | None = None
        self._read_lock = asyncio.Lock()
        self._context_task: asyncio.Future[str] | None = None
        self._texts: _PageTexts = {}
        # The page behind each tab.
        self._tab_pages: list[_Page] = []
        # The page that the user last chose. The next event opens on it too.
        self._preferred_page: _Page | None = None

        tabs = QTabBar(drawBase=False, expanding=False, usesScrollButtons=False)
        self._tabs = named(tabs, "event-pages", "Details")
        self._tree = _FieldTree()
        self._text = named(CodeView("Event details"), "event-text")
        self._text.setViewportMargins(12, 4, 0, 0)
        self._stack = QStackedWidget()
        self._stack.addWidget(self._tree)
        self._stack.addWidget(self._text)
        buttons = (
            Button(actions.local("Copy", self._copy), "quiet", text="", icon="copy"),
            Button(actions["event-to-conversation"], "quiet", text="", icon="external"),
            Button(actions.local("Close details", self.closed.emit), "quiet", text="", icon="close"),
        )
        top = header(self._tabs, STRETCH, *buttons, left=4)
        self.setLayout(column(top, self._stack, spacing=0))
        self._tabs.setMinimumWidth(1)
        self._tabs.currentChanged.connect(self._show_current_page)
        self._tabs.tabBarClicked.connect(self._remember_page)

    async def show_event(self, log: RunLog, event: ev.Event) -> None:
        def read() -> tuple[object, _PageTexts]:
            fields = json.loads(event.to_json())
            return fields, _read_pages(log, event, self._open_runs.diagnostics.redact_keys)

        self._event = event
        if self._context_task:
            self._context_task.cancel()
        async with self._read_lock:  # Of several events that were selected meanwhile, only the last is read.
            if self._event is not event:
                return
            fields, texts = await asyncio.to_thread(read)
        if self._event is not event:
            return
        self._tree.show_value(fields)
        pages = [*texts, _Page.FIELDS]
        if self._preferred_page in texts:
            current = self._preferred_page
        elif isinstance(event, ev.ReplyFinished) and _Page.REPLY in texts:
            current = _Page.REPLY
        else:
            current = pages[0]
        self._set_tabs(pages, current)
        self._texts = texts
        self._show_current_page()

    def _set_tabs(self, pages: list[_Page], current: _Page) -> None:
        # The tab bar reports each change below. With no pages, that starts no work for the wrong tab.
        self._tab_pages = []
        while self._tabs.count():
            self._tabs.removeTab(0)
        for page in pages:
            self._tabs.addTab(page.value)
        self._tabs.setCurrentIndex(pages.index(current))
        self._tab_pages = pages

    def _page_at(self, index: int) -> _Page:
        if 0 <= index < len(self._tab_pages):
            return self._tab_pages[index]
        return _Page.FIELDS

    def _remember_page(self, index: int) -> None:
        self._preferred_page = self._page_at(index)

    def _show_current_page(self) -> None:
        page = self._page_at(self._tabs.currentIndex())
        if page is _Page.FIELDS:
            self._stack.setCurrentWidget(self._tree)
            self._text.show_text("")
            return
        controller = self._open_runs.current
        if self._texts[page] is None and self._event and controller.log:
            self._texts[page] = "Calculating…"
            controller.tasks.start(self._load_context_page(controller.log, self._event, self._texts))
        self._stack.setCurrentWidget(self._text)
        self._text.show_text(_shorten(self._texts[page] or ""))

    async def _load_context_page(self, log: RunLog, event: ev.Event, texts: _PageTexts) -> None:
        request = await asyncio.to_thread(find_request, log, event)
        if not request or self._event is not event:
            return
        self._context_task = asyncio.ensure_future(
            in_worker(explain_context, log.directory, request.seq or 0)
        )
        text = await self._context_task
        texts[_Page.CONTEXT] = await asyncio.to_thread(self._open_runs.diagnostics.redact_keys, text)
        self._show_current_page()

    def _copy(self) -> None:
        page = self._page_at(self._tabs.currentIndex())
        if page is _Page.FIELDS:
            self._tree.copy()
        else:
            QApplication.clipboard().setText(self._texts[page] or "")
