"""The review panel's page for file changes: the file list, the find bar, the diff and the hunk editor."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QFrame

from workbench.system.desktop.external_programs import open_in_editor
from workbench.ui.actions import Actions
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.controllers.tab.comments_controller import CommentsController
from workbench.ui.review.comments.editor import CommentEditor
from workbench.ui.review.diff.annotations import Annotation
from workbench.ui.review.diff.view import DiffView
from workbench.ui.review.file_list import FileList
from workbench.ui.review.hunk_editor import HunkEditor, why_not_editable
from workbench.ui.review.model import FIRST_HUNK, Review
from workbench.ui.widgets.basic import column, frame
from workbench.ui.widgets.search_bar import SearchBar

# The file list takes at most this share of the page's height.
_FILE_LIST_SHARE = 0.16


class EditsPage(QFrame):
    # A tick, an edit, a note or the current hunk may have changed.
    choice_changed = Signal()
    # The diff has switched between the unified and the side-by-side view.
    view_changed = Signal()

    def __init__(self, open_runs: OpenRuns, actions: Actions) -> None:
        super().__init__()
        self._open_runs = open_runs
        self._actions = actions
        self._review: Review | None = None
        self._files = FileList()
        self.diff = DiffView(actions)
        self._editor = HunkEditor(actions)
        self._comment_editor = CommentEditor(actions)
        # The annotations that the diff has rows for.
        self._annotations: list[Annotation] = []
        self._files_bar = frame(column(self._files, margins=(0, 4, 0, 4)), "header")
        self._find_bar = SearchBar(actions, "Find in the diff", "diff-find")
        self._match_number = 0
        layout = column(
            self._files_bar, self._find_bar, self.diff, self._editor, self._comment_editor, spacing=0
        )
        layout.setStretchFactor(self.diff, 2)
        layout.setStretchFactor(self._editor, 3)
        self.setLayout(layout)

        self._find_bar.stepped.connect(self._find)
        self._find_bar.closed.connect(self._close_find)
        self.diff.choice_changed.connect(self._refresh)
        self.diff.link_clicked.connect(lambda name: actions[name].trigger())
        self._files.choice_changed.connect(lambda: self._refresh(scroll=True))
        self._editor.choice_changed.connect(self._refresh)
        self._editor.closed.connect(self.diff.setFocus)
        self._comment_editor.closed.connect(self.diff.setFocus)
        self._bind_actions()
        self._bind_comment_actions()

    def _bind_actions(self) -> None:
        def has_review() -> bool:
            return self._review is not None

        def is_live() -> bool:
            return self._review is not None and self._review.is_live

        def is_editable() -> bool:
            return self._review is not None and self._review.is_editable

        self._bind("next-hunk", lambda review: review.step(1), has_review)
        self._bind("previous-hunk", lambda review: review.step(-1), has_review)
        self._bind("next-file", lambda review: review.go_to_next_file(), has_review)
        self._bind("toggle-hunk", lambda review: review.toggle(review.current), is_live)
        self._bind("toggle-file", lambda review: review.toggle_file(review.current.file), is_live)
        self._bind("alter-hunk", self._edit_hunk, is_editable)
        self._actions.bind("note-hunk", self._note_or_comment, is_editable, within=self.diff)
        self._bind("expand-context", lambda _: self.diff.expand_around_current_hunk(), has_review)
        self._bind("find-in-diff", lambda _: self._find_bar.open_bar(), has_review)
        self._bind("open-in-editor", self._open_in_editor, has_review)
        self._actions.bind(
            "side-by-side",
            self._toggle_side_by_side,
            has_review,
            checked=lambda: self.diff.side_by_side,
            within=self.diff,
        )

    def _bind_comment_actions(self) -> None:
        def current_id(*kinds: str) -> int | None:
            comment = self._review.current_comment if self._review else None
            return comment.comment_id if comment and comment.kind in kinds else None

        def bind(name: str, act: Callable[[CommentsController, int], None], *kinds: str) -> None:
            def act_on_current() -> None:
                comment_id = current_id(*kinds)
                self._comment_editor.finish()
                if comment_id:
                    act(self._open_runs.current.comments, comment_id)

            self._actions.bind(name, act_on_current, lambda: current_id(*kinds), within=self.diff)

        bind("edit-comment", self._edit_comment, "comment", "finding")
        bind("keep-finding", lambda comments, number: comments.change(number, is_finding=False), "finding")
        bind("delete-comment", lambda comments, number: comments.remove(number), "comment", "finding")
        self._actions.bind(
            "next-annotation",
            self._go_to_next_annotation,
            lambda: self._review and self._review.annotations,
            within=self.diff,
        )

    def _bind(self, name: str, act: Callable[[Review], None], when: Callable[[], bool]) -> None:
        """Bind an action that works on the review, and whose shortcut needs the focus in the diff."""

        def act_and_refresh() -> None:
            if self._review:
                self._review.current_annotation = None
                self.diff.clear_selection()
                act(self._review)
                self._refresh(scroll=True)

        self._actions.bind(name, act_and_refresh, when, within=self.diff)

    def show_review(self, review: Review | None) -> None:
        self._editor.finish()
        self._find_bar.hide()
        self._review = review
        self._annotations = review.annotations if review else []
        self.diff.show_review(review)
        self._comment_editor.finish()
        self._find_bar.query_input.clear()
        if review:
            self._files.show_review(review)
            self._files_bar.setVisible(len(review.changes) > 1)
            self._files.refresh()
            if review.current != FIRST_HUNK:
                self.diff.scroll_to_current_hunk()

    def update_annotations(self) -> None:
        if self._review and self._review.annotations != self._annotations:
            self._annotations = self._review.annotations
            self.diff.rebuild()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._files.limit_height(round(self.height() * _FILE_LIST_SHARE))

    def _refresh(self, scroll: bool = False) -> None:
        if self._review and self._editor.position != self._review.current:
            self._editor.finish()
        self.diff.rebuild()
        self._files.refresh()
        if scroll:
            self.diff.scroll_to_current_hunk()
        self.choice_changed.emit()

    def _edit_hunk(self, review: Review) -> None:
        if problem := why_not_editable(review):
            self._open_runs.current.report(problem)
        else:
            self._comment_editor.finish()
            self._editor.edit_text(review)

    def _note_or_comment(self) -> None:
        """A waiting review has a note for each hunk, and the Changes view has comments on any lines."""
        review = self._review
        assert review
        if not review.takes_comments:
            self._editor.edit_note(review)
            self._refresh(scroll=True)
            return
        file, lines = self.diff.selected_lines()
        self._comment_editor.finish()
        comments = self._open_runs.current.comments
        self._edit_comment(comments, comments.add(file, lines).id)

    def _edit_comment(self, comments: CommentsController, comment_id: int) -> None:
        comment = comments.comment(comment_id)
        if comment is None or self._review is None:
            return
        self._editor.finish()
        self._comment_editor.edit(comments, comment)
        self._review.current_annotation = [each.comment_id for each in self._review.comments].index(
            comment_id
        )
        if layout := self.layout():
            layout.activate()  # The editor takes room from the diff.
        self.diff.scroll_to_current_annotation()

    def _go_to_next_annotation(self) -> None:
        self.diff.go_to_next_annotation()
        self._refresh()

    def _toggle_side_by_side(self) -> None:
        self.diff.side_by_side = not self.diff.side_by_side
        self.view_changed.emit()
        self._refresh(scroll=True)

    def _close_find(self) -> None:
        self.diff.setFocus()
        self._find_bar.query_input.clear()

    def _find(self, step: int) -> None:
        """Go to the next or the previous match. A step of 0 starts a new search."""
        if step:
            self._match_number += step
        else:
            self._match_number = 0
        query = self._find_bar.query_input.text()
        total = self.diff.find_text(query, self._match_number)
        if total:
            status = f"{self._match_number % total + 1} of {total}"
        elif query:
            status = "No match"
        else:
            status = ""
        self._find_bar.match_label.setText(status)

    def _open_in_editor(self, review: Review) -> None:
        path = Path(review.changes[review.current.file].proposal.path)
        line = review.line_on_disk(review.current)
        editor = self._open_runs.settings.editor
        self._open_runs.current.tasks.start(asyncio.to_thread(open_in_editor, path, line, editor))
