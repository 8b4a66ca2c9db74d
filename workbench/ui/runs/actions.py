"""The actions on a stored run: rename, pin, fork, rewind, export, import and delete."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QMainWindow, QWidget

from workbench.config.app_dirs import BUNDLE_SUFFIX
from workbench.core.run_summary import RunListItem
from workbench.store.import_export.export import ExportFormat
from workbench.ui.actions import Actions
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.controllers.run_controller import RunController
from workbench.ui.widgets.dialogs import (
    ask_for_text,
    choose_file,
    choose_folder,
    choose_new_file,
    confirm,
    inform,
)
from workbench.util.text import list_names, one_line, pluralize

_MAX_LISTED_RUNS = 4
_SUFFIXES: dict[ExportFormat, str] = {"bundle": BUNDLE_SUFFIX, "markdown": ".md", "html": ".html"}


def confirm_and_delete_runs(open_runs: OpenRuns, parent: QWidget, runs: list[RunListItem]) -> None:
    stored_runs = open_runs.stored_runs

    def ask(unmerged: dict[str, list[str]]) -> None:
        confirm(
            parent,
            f"Delete {pluralize(len(runs), 'run')}?",
            _deletion_warning(runs, open_runs.store.runs.resolve(), unmerged),
            "Delete with the unmerged work" if unmerged else "Delete",
            lambda: open_runs.tasks.start(stored_runs.delete([run.id for run in runs], unmerged)),
        )

    async def check_and_ask() -> None:
        ask(await stored_runs.unmerged_work(runs))

    if not runs:
        open_runs.current.report("There is nothing to clear: every listed run is pinned or still working.")
    elif any(run.in_worktree or not run.folder for run in runs):
        open_runs.tasks.start(check_and_ask())
    else:
        ask({})


def _deletion_warning(runs: list[RunListItem], runs_directory: Path, unmerged: dict[str, list[str]]) -> str:
    subject = f"“{one_line(runs[0].title)}”" if len(runs) == 1 else pluralize(len(runs), "run")
    text = f"{subject} will be deleted permanently, with all checkpoints. Your folders are not changed."
    if any(Path(run.folder).is_relative_to(runs_directory) for run in runs):
        text += " The files of a tour or an imported run are stored with the run, and are deleted too."
    if any(run.in_worktree for run in runs):
        text += " A run's worktree is deleted too, with its ignored files. A branch with commits stays."
    with_work = [run for run in runs if run.id in unmerged]
    for run in with_work[:_MAX_LISTED_RUNS]:
        work = list_names(unmerged[run.id])
        text += f"\n\n“{one_line(run.title, 40)}” has work that is neither merged nor committed: {work}."
    if len(with_work) > _MAX_LISTED_RUNS:
        text += f"\n\nThe same is true of {len(with_work) - _MAX_LISTED_RUNS} more."
    return text


class RunActions:
    """Binds the actions that apply to the current run, and those that import runs."""

    def __init__(self, open_runs: OpenRuns, actions: Actions, window: QMainWindow) -> None:
        self._open_runs = open_runs
        self._window = window

        def bind(name: str, act: Callable[[], object], when: Callable[[], object] = lambda: True) -> None:
            """Bind an action that needs a stored run."""
            actions.bind(name, act, lambda: self._current.has_run and when())

        actions.bind(
            "count-tokens",
            self._count_tokens,
            lambda: self._current.has_run and self._current.is_idle,
            why_not=lambda: self._current.agent.why_no_own_request(),
        )
        bind("rename-run", self._rename)
        actions.bind("pin-run", self._toggle_pin, lambda: self._current.has_run, checked=self._is_pinned)
        bind("fork-run", self._fork)
        bind("fork-here", self._fork_at_message, lambda: self._current.conversation.current_seq)
        # A fork at a prompt puts that prompt into the composer.
        bind("edit-message", self._fork_at_message, self._is_at_prompt)
        bind("rewind", self._rewind, self._can_rewind)
        bind("undo-rewind", lambda: self._current.history.preview_undo_of_rewind(), self._can_undo_rewind)
        bind("show-changes", lambda: self._current.history.show_changes())
        for export_format in _SUFFIXES:
            bind(f"export-{export_format}", partial(self._export, export_format))
        actions.bind("import-bundle", self._import_bundle)
        actions.bind("import-folder", self._import_folder)

    @property
    def _current(self) -> RunController:
        return self._open_runs.current

    def _count_tokens(self) -> None:
        async def count(controller: RunController) -> None:
            tokens = await controller.count_tokens()
            self._open_runs.status_message.emit(f"The next request holds {tokens}.")

        self._current.tasks.start(count(self._current))

    def _rename(self) -> None:
        controller = self._current

        def rename(title: str) -> None:
            self._open_runs.tasks.start(controller.rename(title))

        ask_for_text(self._window, "Rename the run", controller.title, "Rename", rename)

    def _is_pinned(self) -> bool:
        summary = self._current.summary
        return summary is not None and summary.pinned

    def _toggle_pin(self) -> None:
        if self._current.summary:
            self._open_runs.tasks.start(self._current.set_pinned(not self._is_pinned()))

    def _fork(self) -> None:
        self._current.tasks.start(self._open_runs.stored_runs.fork(self._current))

    def _fork_at_message(self) -> None:
        seq = self._current.conversation.current_seq
        self._current.tasks.start(self._open_runs.stored_runs.fork(self._current, seq))

    def _is_at_prompt(self) -> bool:
        message = self._current.conversation.current_message
        return message is not None and message.role == "user"

    def _can_rewind(self) -> bool:
        return self._current.is_idle and bool(self._current.conversation.current_seq)

    def _rewind(self) -> None:
        self._current.history.preview_rewind(self._current.conversation.current_seq)

    def _can_undo_rewind(self) -> bool:
        return self._current.is_idle and self._current.history.has_undone_anything

    def _export(self, export_format: ExportFormat) -> None:
        run_id = self._current.run_id
        assert run_id, "only a stored run can be exported"

        async def export(path: Path) -> None:
            omissions = await self._open_runs.stored_runs.export(run_id, export_format, path)
            if omissions:
                inform(self._window, "The run was exported", omissions)

        name = self._current.title[:40].strip(". ") + _SUFFIXES[export_format]
        choose_new_file(
            self._window, "Export the run", name, lambda path: self._open_runs.tasks.start(export(path))
        )

    def _import_bundle(self) -> None:
        choose_file(self._window, "Import a bundle", f"Workbench bundles (*{BUNDLE_SUFFIX})", self._import)

    def _import_folder(self) -> None:
        choose_folder(self._window, "Import stirrup or hx runs", self._import)

    def _import(self, path: Path) -> None:
        self._open_runs.tasks.start(self._open_runs.stored_runs.import_runs(path))
