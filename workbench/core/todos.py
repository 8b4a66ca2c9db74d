"""The model's checklist."""

from collections.abc import Sequence
from typing import Literal

from workbench.core.model import Frozen

_MARKS = {"pending": "[ ]", "in_progress": "[now]", "completed": "[done]"}


class Todo(Frozen):
    content: str
    status: Literal["pending", "in_progress", "completed"] = "pending"


def checklist(todos: Sequence[Todo]) -> str:
    return "\n".join(f"{_MARKS[todo.status]} {todo.content}" for todo in todos)
