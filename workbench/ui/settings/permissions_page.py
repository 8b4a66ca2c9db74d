"""The settings page that edits the current run's permission rules, and tests a call against them."""

from pathlib import Path

from PySide6.QtWidgets import QComboBox
from shiboken6 import isValid

from workbench.core.errors import ToolError
from workbench.core.rules import SCOPES, VERDICTS, origin_of
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.controllers.tab.permissions_controller import ADDED_FOLDER, PermissionEntry, testable_tools
from workbench.ui.settings.page import SettingsPage
from workbench.ui.widgets.basic import Label, LineInput, column, named, push_button, row, set_role
from workbench.ui.widgets.dialogs import choose_folder
from workbench.ui.widgets.safe_text import visible
from workbench.ui.widgets.table import TablePage
from workbench.ui.widgets.table_row import TableRow
from workbench.ui.widgets.theme import GRID

_KIND_TITLES = {"deny": "Deny", "ask": "Ask", "allow": "Allow", ADDED_FOLDER: "Added folder"}
# The text and the style of a tested call's result.
_TEST_RESULTS = {
    "allow": ("Allowed", "success"),
    "ask": ("Needs approval", "warning"),
    "deny": ("Denied", "error"),
}
_TRUST_TEXTS = {
    "none": "",
    "trusted": "You trust the current version of this project's configuration.",
    "declined": "You chose not to trust this project's configuration.",
    "unknown": "This project has its own configuration. Your next prompt asks whether to trust it.",
}
_EMPTY_TEXT = "No rules yet. Add one below, or choose Always allow when a command needs approval."
_RULE_EXAMPLES = "Bash(make test), Read(secrets/), WebFetch(domain:x.org)"


class PermissionsPage(SettingsPage):
    def __init__(self, open_runs: OpenRuns) -> None:
        super().__init__(open_runs)
        self._permissions = self.current.permissions
        self._is_loaded = False
        # There is one for each row of the table.
        self._entries: list[PermissionEntry] = []
        self._table = TablePage("Rules", ("Kind", "Scope", "Rule"), _EMPTY_TEXT, lambda line: None, "rules")
        self._table.add_button("Remove", lambda line: self.start(self._remove(line)), self._can_remove)

        self._verdict = named(QComboBox(), "new-verdict", "Kind")
        for verdict in reversed(VERDICTS):
            self._verdict.addItem(_KIND_TITLES[verdict], verdict)
        self._scope = named(QComboBox(), "new-scope", "Scope")
        for scope, title in SCOPES.items():
            self._scope.addItem(title, scope)
        self._rule = named(LineInput("New rule", _RULE_EXAMPLES), "new-rule")
        self._rule.submitted.connect(lambda: self.start(self._add_rule()))

        self._test_tool = named(QComboBox(), "tried-tool", "Tool to test")
        self._test_tool.addItems(testable_tools())
        self._test_tool.currentIndexChanged.connect(lambda: self.start(self._test_call()))
        self._test_subject = named(LineInput("Call to test", "A command, a path or a URL"), "tried-call")
        self._test_subject.textChanged.connect(lambda: self.start(self._test_call()))
        self._test_result = named(Label(wraps=True), "tried-outcome")
        self._test_result.setMinimumHeight(5 * GRID)

        self._trust = Label(role="muted", wraps=True)
        self._ask_again = push_button("Ask me again", lambda: self.start(self._forget_trust()))
        self._lay_out()
        self.start(self._load())

    def _lay_out(self) -> None:
        add_rule = push_button("Add", lambda: self.start(self._add_rule()))
        add_folder = push_button(
            "Add a folder…", lambda: choose_folder(self, "Add a folder", self._add_folder)
        )
        footer = column(
            Label("Add a rule. Deny overrides ask, and ask overrides allow.", "heading"),
            row(self._verdict, self._rule, self._scope, add_rule, add_folder),
            self.problem,
            Label("Test a call", "heading"),
            row(self._test_tool, self._test_subject),
            self._test_result,
            row(self._trust, self._ask_again),
            margins=(2 * GRID, 0, 2 * GRID, 2 * GRID),
        )
        layout = column(self._table, footer)
        layout.setStretch(0, 1)
        self.setLayout(layout)

    async def _load(self) -> None:
        permissions = await self._permissions.load()
        if not isValid(self):
            return
        self._is_loaded = True
        self._entries = permissions.entries
        rows = []
        for index, entry in enumerate(self._entries):
            rows.append(TableRow(index, (_KIND_TITLES[entry.kind], origin_of(entry.source), entry.text)))
        self._table.fill(rows)
        self._trust.setText(_TRUST_TEXTS[permissions.trust])
        self._ask_again.setVisible(permissions.trust in ("trusted", "declined"))
        self.report(permissions.problem)
        await self._test_call()

    @property
    def _call_to_test(self) -> tuple[str, str]:
        return self._test_tool.currentText(), self._test_subject.text()

    async def _test_call(self) -> None:
        call = self._call_to_test
        text, role = await self._describe_call(*call)
        if isValid(self) and call == self._call_to_test:  # The user may have typed more meanwhile.
            self._test_result.setText(visible(text))
            set_role(self._test_result, role)

    async def _describe_call(self, tool: str, subject: str) -> tuple[str, str]:
        """Return what the rules would do with a call, as a text and the style to show it in."""
        if not subject.strip() or not self._is_loaded:
            return "", "muted"
        try:
            result = await self._permissions.test_call(tool, subject)
        except ToolError as error:
            return str(error), "muted"
        title, role = _TEST_RESULTS[result.verdict]
        reason = result.reason or f"This is the default in {self.current.options.mode} mode."
        return f"{title}. {reason}", role

    async def _add_rule(self) -> None:
        text = self._rule.text().strip()
        await self._permissions.add_rule(self._scope.currentData(), self._verdict.currentData(), text)
        await self._load()
        if isValid(self):
            self._rule.clear()

    def _add_folder(self, folder: Path) -> None:
        scope = self._scope.currentData()

        async def add() -> None:
            await self._permissions.add_folder(scope, folder)
            await self._load()

        self.start(add())

    def _can_remove(self, line: TableRow) -> bool:
        """Return False for an entry from the project's own files, which Workbench does not edit."""
        return self._entries[line.seq].source in SCOPES

    async def _remove(self, line: TableRow) -> None:
        entry = self._entries[line.seq]
        scope = next(scope for scope in SCOPES if scope == entry.source)
        await self._permissions.remove(scope, entry.kind, entry.text)
        await self._load()

    async def _forget_trust(self) -> None:
        await self._permissions.forget_trust()
        await self._load()
