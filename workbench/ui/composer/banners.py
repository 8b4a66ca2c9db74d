"""The banners above the message box. Each states something about the run and offers what to do about it."""

from collections.abc import Callable

from PySide6.QtWidgets import QFrame

from workbench.core.run_summary import digest_of_prompt
from workbench.store.log_reader import END
from workbench.ui.actions import Actions
from workbench.ui.composer.tour_guide import HINT_BUTTONS, tour_hint
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.widgets.basic import Button, Label, column, frame, row
from workbench.ui.widgets.dialogs import choose_folder
from workbench.ui.widgets.theme import GRID
from workbench.util.text import one_line

_PAUSED_TEXTS = {
    "stopped": "Stopped. Resume, or send a message.",
    "limit": "A guard, a hook or the check stopped the run. Resume, or send a message.",
    "failed": "This run failed. Resume to try again.",
    "interrupted": "This run was interrupted. Resume to continue where it stopped.",
}
_BYPASS_WARNING = (
    "Edits and commands run without asking, with your permissions and no sandbox. Deny rules still apply."
)


class Banners(QFrame):
    """A stack of banners. Each has a function that returns its text, and is hidden while that is empty."""

    def __init__(self, open_runs: OpenRuns, actions: Actions) -> None:
        super().__init__()
        self._open_runs = open_runs
        self._actions = actions
        self._banners: list[tuple[QFrame, Label, Callable[[], str]]] = []
        actions.bind(
            "locate-folder",
            self._locate_folder,
            lambda: open_runs.current.has_run and open_runs.current.is_idle,
        )
        actions.bind("resume-twin", self._resume_duplicate, lambda: open_runs.current.duplicate_run)

        dismiss = Button(
            actions.local("Dismiss", lambda: open_runs.current.report("")), "quiet", text="", icon="close"
        )
        back = Button(
            actions.local(
                "Back to the current conversation",
                lambda: open_runs.current.tasks.start(open_runs.current.go_to(None)),
            )
        )
        self._undo_rewind = Button(actions["undo-rewind"], icon="rewind", text="Undo…")
        self._resume = Button(actions["resume"], icon="play")
        self._add("problem", lambda: open_runs.current.problem, dismiss)
        self._add("note", self._missing_folder_text, Button(actions["locate-folder"], text="Locate folder…"))
        self._add(
            "note", self._missing_worktree_text, Button(actions["restore-worktree"], text="Bring it back")
        )
        self._add("note", self._new_worktree_text)
        self._add(
            "note",
            self._duplicate_run_text,
            Button(actions["send"], text="Start a new run"),
            Button(actions["resume-twin"], "primary", text="Resume it"),
        )
        send_anyway = Button(actions["send"], text="Send it anyway")
        self._add("note", self._unknown_command_text, send_anyway)
        actions.escape.closes(send_anyway, self._dismiss_unknown_command)
        self._add("note", self._old_branch_text, back)
        self._add("note", self._paused_text, self._undo_rewind, self._resume)
        self._hint_buttons = {name: Button(actions[name], text=label) for name, label in HINT_BUTTONS.items()}
        self._add("hint", lambda: tour_hint(open_runs).text, *self._hint_buttons.values())
        use_worktree = actions.local("Use a worktree", actions["work-in-worktree"].trigger)
        self._use_worktree = Button(use_worktree, icon="branch")
        self._add("note", self._concurrent_run_text, self._use_worktree)
        self._add(
            "note",
            self._import_offer_text,
            self._import_button("No thanks", False),
            self._import_button("Import", True),
        )
        self._add("problem", lambda: open_runs.current.agent.warning(open_runs.sandbox))
        self._add("problem", lambda: open_runs.shell_problem)
        self._add("problem", self._bypass_text)
        self.setLayout(column(*(banner for banner, _, _ in self._banners)))
        open_runs.changed.connect(self._refresh)
        open_runs.tab_changed.connect(self._refresh)
        open_runs.typed.connect(self._on_typed)

    def _add(self, role: str, get_text: Callable[[], str], *buttons: Button) -> None:
        label = Label(wraps=True)
        banner = frame(row(label, *buttons, margins=(12, GRID, GRID, GRID)), role)
        self._banners.append((banner, label, get_text))

    def _refresh(self) -> None:
        current = self._open_runs.current
        for banner, label, get_text in self._banners:
            label.setText(get_text())
            banner.setVisible(bool(label.text()))
        self._undo_rewind.setVisible(bool(current.summary and current.summary.last_rewind))
        for name, button in self._hint_buttons.items():
            button.setVisible(name in tour_hint(self._open_runs).actions)
        self._use_worktree.setVisible(current.is_unsent and not current.worktree.why_impossible)
        self._resume.setVisible(current.can_resume)
        self.setVisible(any(label.text() for _, label, _ in self._banners))

    def _missing_folder_text(self) -> str:
        current = self._open_runs.current
        if current.has_run and current.is_folder_gone and not current.worktree.is_used:
            return "This run's folder has been moved or deleted."
        return ""

    def _missing_worktree_text(self) -> str:
        if self._open_runs.current.worktree.is_gone:
            return "This run's worktree is not there. Sending a message brings it back."
        return ""

    def _new_worktree_text(self) -> str:
        current = self._open_runs.current
        if not current.worktree.is_used:
            return ""
        if current.summary:
            is_being_created = current.summary.worktree_state == "planned" and not current.is_idle
            return "Creating the worktree…" if is_being_created else ""
        return current.worktree.why_impossible or (
            f"The run gets a new branch from the last commit of {one_line(current.branch, 40)}. "
            "Your uncommitted changes will not be there."
        )

    def _duplicate_run_text(self) -> str:
        if self._open_runs.current.duplicate_run:
            return "An unfinished run in this folder began with the same prompt."
        return ""

    def _unknown_command_text(self) -> str:
        current = self._open_runs.current
        if not current.draft.unknown_command or current.draft.text != current.draft.unknown_command:
            return ""
        word = one_line(current.draft.text.split()[0], 40)
        return f"{word} is not a command. Press Enter again to send it to the model as it is."

    def _dismiss_unknown_command(self) -> None:
        self._open_runs.current.draft.unknown_command = ""
        self._refresh()

    def _on_typed(self) -> None:
        if self._open_runs.current.draft.unknown_command:
            self._refresh()

    def _old_branch_text(self) -> str:
        if self._open_runs.current.conversation.upto != END:
            return "You are viewing the conversation as it was before a rewind."
        return ""

    def _bypass_text(self) -> str:
        return _BYPASS_WARNING if self._open_runs.current.options.mode == "bypass" else ""

    def _paused_text(self) -> str:
        current = self._open_runs.current
        if not current.summary or not current.is_idle or current.conversation.upto != END:
            return ""
        if current.summary.last_rewind:
            return "Rewound. Send a message to continue from here."
        return _PAUSED_TEXTS.get(current.summary.status, "")

    def _concurrent_run_text(self) -> str:
        other = self._open_runs.concurrent_run
        return f"Another run is working in this folder: {one_line(other.title, 50)}" if other else ""

    def _import_offer_text(self) -> str:
        if self._open_runs.offers_claude_import:
            return "Import your Claude Code rules, added folders, hooks and instructions from ~/.claude?"
        return ""

    def _import_button(self, text: str, accepts: bool) -> Button:
        def answer() -> None:
            self._open_runs.tasks.start(self._open_runs.answer_claude_import(accepts=accepts))

        return Button(self._actions.local(text, answer))

    def _locate_folder(self) -> None:
        choose_folder(self, "Where is the run's folder now?", self._open_runs.current.set_folder)

    def _resume_duplicate(self) -> None:
        async def resume(run_id: str) -> None:
            await open_runs.open_run(run_id)
            if open_runs.current.can_resume and open_runs.current.has_model:
                open_runs.current.resume()

        open_runs = self._open_runs
        new_tab = open_runs.current
        if duplicate := new_tab.duplicate_run:
            new_tab.duplicate_run = None
            # A prompt that the user has changed since stays, and keeps its tab open.
            if digest_of_prompt(new_tab.draft.text) == duplicate.prompt_digest:
                new_tab.draft.text = ""
            new_tab.keeps_tab = False
            open_runs.tasks.start(resume(duplicate.id))
