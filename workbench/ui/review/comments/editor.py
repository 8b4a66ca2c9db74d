"""The field under the diff in which a comment is written. The comment is saved as the user types."""

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QFrame

from workbench.store.drafts import Comment
from workbench.ui.actions import Actions
from workbench.ui.controllers.tab.comments_controller import CommentsController
from workbench.ui.review.comments.lines import describe_place
from workbench.ui.widgets.basic import Button, LineInput, named, row
from workbench.ui.widgets.theme import GRID


class CommentEditor(QFrame):
    # The editor was closed while it had the keyboard focus.
    closed = Signal()

    def __init__(self, actions: Actions) -> None:
        super().__init__()
        self.setProperty("role", "footer")
        # The comment's controller and id. This is None while the editor is closed.
        self._target: tuple[CommentsController, int] | None = None
        self._text = named(LineInput("Comment"), "comment-text")
        done = Button(actions.local("Done", self.finish))
        self.setLayout(row(self._text, done, margins=(2 * GRID, GRID, 2 * GRID, GRID)))
        self._text.textChanged.connect(self._save)
        self._text.submitted.connect(self.finish)
        self._text.escaped.connect(self.finish)
        actions.escape.closes(self, self.finish)
        self.hide()

    def edit(self, comments: CommentsController, comment: Comment) -> None:
        self._target = (comments, comment.id)
        self._text.setPlaceholderText(f"A comment on {describe_place(comment)}, for the model")
        with QSignalBlocker(self._text):
            self._text.setText(comment.text)
        self.show()
        self._text.setFocus()

    def finish(self) -> None:
        """Close the editor. A comment that is empty is removed."""
        if self._target is None:
            return
        comments, comment_id = self._target
        self._target = None
        if self._text.hasFocus():
            self.closed.emit()
        self.hide()
        if not self._text.text().strip():
            comments.remove(comment_id)

    def _save(self, text: str) -> None:
        if self._target:
            comments, comment_id = self._target
            comments.change(comment_id, text=text.strip(), is_finding=False)
