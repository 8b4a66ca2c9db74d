"""Lists every action that a user can take. Menus, buttons, shortcuts and the command palette share them."""

import sys
from collections.abc import Callable
from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu, QWidget

from workbench.ui.keyboard import EscapeKey
from workbench.ui.widgets.safe_text import tooltip


class _Spec(NamedTuple):
    name: str
    text: str
    # Alternative shortcuts are separated by "; ". The menu shows the first.
    shortcut: str = ""
    is_menu: bool = False


MODE_LABELS = {
    "ask": "Ask before edits and commands",
    "edits": "Apply edits, ask before commands",
    "plan": "Plan: change nothing until I accept",
    "auto": "Auto: apply edits, run commands in the sandbox",
    "bypass": "Never ask, and use no sandbox",
}
_MENU_ROLES = {
    "settings": QAction.MenuRole.PreferencesRole,
    "about": QAction.MenuRole.AboutRole,
    "quit": QAction.MenuRole.QuitRole,
}
# On macOS, Qt's Ctrl is Command and its Meta is Control. The system has Command+M and Command+Tab, and most
# keyboards there reach F3 and F5 only with fn.
_MAC_SHORTCUTS = {
    "switch-model": "Ctrl+/",
    "next-tab": "Meta+Tab; Ctrl+Shift+]",
    "previous-tab": "Meta+Shift+Tab; Ctrl+Shift+[",
    "find-next": "Ctrl+G; F3",
    "find-previous": "Ctrl+Shift+G; Shift+F3",
    "run-check": "Ctrl+U; F5",
}
# None is a separator. The plain letter keys work only while the diff has the keyboard focus.
_MENUS: dict[str, list[_Spec | None]] = {
    "&File": [
        _Spec("new-run", "New run", "Ctrl+N"),
        _Spec("choose-folder", "Open a folder…", "Ctrl+O"),
        _Spec("recent-folders", "Recent folders", is_menu=True),
        _Spec("quick-open", "View a file…", "Ctrl+P"),
        _Spec("open-terminal", "Open a terminal here", "Ctrl+Shift+T"),
        None,
        _Spec("settings", "Settings…", "Ctrl+,"),
        _Spec("choose-model", "Model and key…"),
        _Spec("permissions", "Permissions…"),
        _Spec("hooks", "Hooks…"),
        _Spec("servers", "MCP servers…"),
        _Spec("limits", "Limits and traces…"),
        None,
        _Spec("import-bundle", "Import a bundle…"),
        _Spec("import-folder", "Import stirrup or hx runs…"),
        _Spec("export-bundle", "Export as a bundle…"),
        _Spec("export-markdown", "Export as Markdown…"),
        _Spec("export-html", "Export as HTML…"),
        None,
        _Spec("clear-runs", "Delete the listed runs…"),
        _Spec("usage", "Usage by day…"),
        _Spec("storage", "Storage…"),
        None,
        _Spec("close-tab", "Close the tab", "Ctrl+W"),
        _Spec("quit", "Quit", "Ctrl+Q"),
    ],
    "&Edit": [
        _Spec("undo", "Undo typing", "Ctrl+Z"),
        _Spec("redo", "Redo typing", "Ctrl+Shift+Z"),
        None,
        _Spec("cut", "Cut", "Ctrl+X"),
        _Spec("copy", "Copy", "Ctrl+C"),
        _Spec("paste", "Paste", "Ctrl+V"),
        _Spec("select-all", "Select all", "Ctrl+A"),
        None,
        _Spec("copy-message", "Copy the message", "Ctrl+Shift+C"),
        _Spec("copy-code", "Copy the code block", "Ctrl+Shift+K"),
        _Spec("add-to-prompt", "Add the selection to the prompt", "Ctrl+Shift+L"),
        None,
        _Spec("find", "Find in the conversation", "Ctrl+F"),
        _Spec("find-next", "Find next", "F3; Ctrl+G"),
        _Spec("find-previous", "Find previous", "Shift+F3; Ctrl+Shift+G"),
        _Spec("search-runs", "Search all runs", "Ctrl+Shift+F"),
    ],
    "&View": [
        _Spec("palette", "Command palette…", "Ctrl+Shift+P; Ctrl+K"),
        None,
        _Spec("focus-composer", "Go to the composer", "Ctrl+L"),
        _Spec("next-panel", "Next panel", "F6"),
        _Spec("previous-panel", "Previous panel", "Shift+F6"),
        _Spec("next-tab", "Next tab", "Ctrl+Tab; Ctrl+PgDown"),
        _Spec("previous-tab", "Previous tab", "Ctrl+Shift+Tab; Ctrl+PgUp"),
        _Spec("previous-message", "Previous message", "Alt+Up"),
        _Spec("next-message", "Next message", "Alt+Down"),
        None,
        _Spec("show-runs", "Show the runs", "Ctrl+B"),
        _Spec("filter-runs", "Filter the runs"),
        _Spec("group-by-project", "Group the runs by project"),
        _Spec("show-events", "Show the events", "Ctrl+J"),
        _Spec("filter-events", "Filter the events"),
        _Spec("show-timeline", "Timeline"),
        _Spec("follow-events", "Follow new events"),
        _Spec("event-to-conversation", "Show this event in the conversation"),
        _Spec("message-to-events", "Show this message in the events"),
        None,
        _Spec("zoom-in", "Zoom in", "Ctrl+=; Ctrl++"),
        _Spec("zoom-out", "Zoom out", "Ctrl+-"),
        _Spec("zoom-reset", "Reset the zoom", "Ctrl+0"),
        None,
        _Spec("theme-system", "Follow the system's theme"),
        _Spec("theme-light", "Light theme"),
        _Spec("theme-dark", "Dark theme"),
    ],
    "&Run": [
        _Spec("send", "Send"),
        _Spec("send-now", "Send now", "Alt+Return"),
        _Spec("attach", "Attach a file…", "Ctrl+Shift+A"),
        _Spec("remove-attachments", "Remove the attachments"),
        _Spec("switch-model", "Switch the model", "Ctrl+M"),
        _Spec("count-tokens", "Count the next request's tokens"),
        _Spec("edit-queued", "Edit the last queued message"),
        _Spec("compact", "Compact the conversation"),
        _Spec("stop", "Stop", "Ctrl+."),
        _Spec("resume", "Resume", "Ctrl+Shift+R"),
        None,
        _Spec("choose-mode", "Permission mode"),
        _Spec("cycle-mode", "Next mode", "Shift+Tab"),
        *(_Spec(f"mode-{mode}", label) for mode, label in MODE_LABELS.items()),
        _Spec("add-folder", "Add a folder to this run…"),
        _Spec("jobs", "Background jobs…"),
        None,
        _Spec("rename-run", "Rename…", "F2"),
        _Spec("pin-run", "Pin"),
        _Spec("locate-folder", "Point to its folder…"),
        _Spec("resume-twin", "Resume the run with the same prompt"),
        _Spec("delete-run", "Delete…"),
    ],
    "H&istory": [
        _Spec("show-changes", "Changes", "Ctrl+D"),
        _Spec("inspect", "Inspect", "Ctrl+I"),
        _Spec("bisect", "Find the step that broke the check…"),
        _Spec("values", "Values…"),
        _Spec("draft-skill", "Draft a skill from this run"),
        None,
        _Spec("rewind", "Rewind to this message…"),
        _Spec("undo-rewind", "Undo the rewind…"),
        _Spec("confirm-undo", "Rewind"),
        None,
        _Spec("edit-message", "Edit and resend"),
        _Spec("fork-here", "Fork at this message"),
        _Spec("fork-run", "Fork the run"),
    ],
    "&Git": [
        _Spec("show-prompt-changes", "Changes for the last prompt"),
        _Spec("show-uncommitted", "Everything uncommitted"),
        None,
        _Spec("commit", "Commit…", "Ctrl+Shift+M"),
        _Spec("write-commit-message", "Have the model write the message"),
        _Spec("push", "Push"),
        _Spec("open-pull-request", "Open a pull request"),
        None,
        _Spec("work-here", "Work here, in the project itself"),
        _Spec("work-in-worktree", "Work in a worktree"),
        _Spec("fork-into-worktree", "Fork into a worktree"),
        None,
        _Spec("merge-worktree", "Merge the worktree back…"),
        _Spec("undo-merge", "Undo the merge…"),
        _Spec("remove-worktree", "Remove the worktree…"),
        _Spec("restore-worktree", "Bring the worktree back"),
    ],
    "Revie&w": [
        _Spec("focus-review", "Go to the review", "Ctrl+R"),
        # This avoids Ctrl+Enter, which people press to send a message.
        _Spec("approve", "Approve", "Ctrl+Shift+Return"),
        _Spec("deny", "Deny", "Ctrl+Shift+Backspace"),
        _Spec("allow-edits", "Allow edits for this run"),
        _Spec("always-allow", "Always allow"),
        _Spec("preview", "Preview changes", "Ctrl+Shift+D"),
        _Spec("run-for-real", "Run for real"),
        _Spec("alter-command", "Edit the command or the plan", "Ctrl+E"),
        _Spec("close-review", "Close this diff"),
        None,
        _Spec("next-hunk", "Next change", "J"),
        _Spec("previous-hunk", "Previous change", "K"),
        _Spec("next-file", "Next file", "N"),
        _Spec("toggle-hunk", "Tick or untick the change", "Space"),
        _Spec("toggle-file", "Tick or untick the file", "F"),
        _Spec("alter-hunk", "Edit the proposed text", "E"),
        _Spec("note-hunk", "Leave a note on the change", "C"),
        None,
        _Spec("expand-context", "Show more context", "X"),
        _Spec("side-by-side", "Side by side", "S"),
        _Spec("find-in-diff", "Find in the diff", "/"),
        _Spec("open-in-editor", "Open in editor", "O"),
    ],
    "&Check": [
        _Spec("run-check", "Check the ticked changes", "F5"),
        _Spec("stop-check", "Stop the check", "Shift+F5"),
        _Spec("show-check-output", "Show the check's output"),
        _Spec("compare-check", "Compare without the changes"),
        _Spec("deny-with-check", "Deny with the check's failure"),
        _Spec("set-up-check", "The project's check…"),
        None,
        _Spec("review-changes", "Review these changes"),
        _Spec("next-annotation", "Next comment or message", "M"),
        _Spec("keep-finding", "Keep the finding", "Y"),
        _Spec("edit-comment", "Edit the comment", "R"),
        _Spec("delete-comment", "Delete the comment or finding", "Del"),
        _Spec("send-notes", "Send the comments", "Ctrl+Shift+S"),
        _Spec("save-edits", "Save the edited changes", "Ctrl+S"),
    ],
    "&Help": [
        _Spec("tour", "Take the tour"),
        _Spec("shortcuts", "Keyboard shortcuts", "F1"),
        _Spec("about", "About Workbench"),
    ],
}
# The shortcuts of these actions repeat while the key is held.
_REPEATING_PREFIXES = ("next-", "previous-", "find-", "zoom-")


def action_label(action: QAction) -> str:
    """Return the action's text as the user sees it."""
    return action.text().replace("&&", "&")


def shortcut_of(spec: _Spec, platform: str) -> str:
    if platform == "darwin":
        return _MAC_SHORTCUTS.get(spec.name, spec.shortcut)
    return spec.shortcut


def shortcut_label(action: QAction) -> str:
    """Return the action's main shortcut as the user sees it."""
    return action.shortcut().toString(QKeySequence.SequenceFormat.NativeText).replace("Return", "Enter")


class _Binding(NamedTuple):
    action: QAction
    is_enabled: Callable[[], object]
    is_checked: Callable[[], bool] | None
    why_not: Callable[[], str] | None


class Actions:
    """Builds the menus and holds their actions by name. An action is disabled until a widget binds it."""

    def __init__(self, window: QMainWindow) -> None:
        self._window = window
        self._actions: dict[str, QAction] = {}
        self._bindings: list[_Binding] = []
        # The shortcut of each of these actions works only while its widget has the focus.
        self._confined: dict[QAction, QWidget] = {}
        self._menus: list[QMenu] = []
        self.submenus: dict[str, QMenu] = {}
        self.escape = EscapeKey(window)
        for title, specs in _MENUS.items():
            self._add_menu(title, specs)

    def _add_menu(self, title: str, specs: list[_Spec | None]) -> None:
        menu = QMenu(title, self._window)
        menu.setToolTipsVisible(True)
        self._menus.append(menu)
        self._window.menuBar().addMenu(menu)
        for spec in specs:
            if spec is None:
                menu.addSeparator()
            elif spec.is_menu:
                submenu = QMenu(spec.text, self._window)
                submenu.setObjectName(spec.name)
                self.submenus[spec.name] = submenu
                menu.addMenu(submenu)
            else:
                menu.addAction(self._create_action(spec))

    def _create_action(self, spec: _Spec) -> QAction:
        action = QAction(spec.text, self._window)
        action.setObjectName(spec.name)
        # macOS would otherwise guess a role from the text.
        action.setMenuRole(_MENU_ROLES.get(spec.name, QAction.MenuRole.NoRole))
        if shortcut := shortcut_of(spec, sys.platform):
            action.setShortcuts(QKeySequence.listFromString(shortcut))
        action.setAutoRepeat(spec.name.startswith(_REPEATING_PREFIXES))
        action.setEnabled(False)
        self._actions[spec.name] = action
        return action

    def __getitem__(self, name: str) -> QAction:
        return self._actions[name]

    @property
    def listed(self) -> list[tuple[str, QAction]]:
        """Every action in the menus, each with its menu's title."""
        submenu_entries = {menu.menuAction() for menu in self.submenus.values()}
        listed = []
        for menu in (*self._menus, *self.submenus.values()):
            title = menu.title().replace("&", "")
            for action in menu.actions():
                if not action.isSeparator() and action not in submenu_entries:
                    listed.append((title, action))
        return listed

    def confined_to(self, action: QAction) -> QWidget | None:
        """Return the widget within which the action's shortcut works, or None if it works everywhere."""
        return self._confined.get(action)

    def trigger_shortcut(self, keys: QKeySequence) -> None:
        """Trigger the action that has this shortcut, as if the keys had been pressed."""
        for action in self._actions.values():
            widget = self._confined.get(action)
            if keys in action.shortcuts() and (widget is None or widget.hasFocus()):
                action.trigger()
                return

    def holds_keyboard(self, name: str) -> bool:
        """Return whether the widget that this action is confined to has the keyboard focus."""
        return self._confined[self[name]].hasFocus()

    def local(self, text: str, act: Callable[[], object]) -> QAction:
        """Create an action that is in no menu, such as that of a button that closes its own bar."""
        action = QAction(text, self._window)
        action.triggered.connect(lambda: act())
        return action

    def bind(
        self,
        name: str,
        act: Callable[[], object],
        when: Callable[[], object] = lambda: True,
        *,
        checked: Callable[[], bool] | None = None,
        within: QWidget | None = None,
        why_not: Callable[[], str] | None = None,
    ) -> None:
        """Make the named action call `act`, and enable it whenever `when` returns a true value.

        `checked` gives the action a check mark, and `within` confines its shortcut to one widget.
        While `why_not` returns a reason, the action is disabled and has that reason as its tooltip.
        """
        action = self._actions[name]
        action.setCheckable(checked is not None)
        if within:
            action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
            within.addAction(action)
            self._confined[action] = within

        def on_triggered() -> None:
            if when() and not (why_not and why_not()):
                act()
            self.refresh()

        action.triggered.connect(on_triggered)
        self._bindings.append(_Binding(action, when, checked, why_not))

    def refresh(self) -> None:
        """Update which actions are enabled and which are checked."""
        for action, is_enabled, is_checked, why_not in self._bindings:
            reason = why_not() if why_not else ""
            action.setEnabled(bool(is_enabled()) and not reason)
            if why_not:
                action.setToolTip(tooltip(reason) if reason else "")
                action.setStatusTip(reason)
            if is_checked:
                action.setChecked(is_checked())
