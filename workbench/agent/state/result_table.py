"""The results of a run that the model can refer to, by a number such as `$v3` or by a name."""

import re
from pathlib import PurePath

from workbench.core import events as ev
from workbench.util.text import one_line

_MAX_DESCRIBED = 12
_EXCERPT_LENGTH = 60


class ResultTable:
    """Holds the results of the main agent and of all subagents."""

    def __init__(self) -> None:
        self.results: dict[int, ev.ToolFinished] = {}
        self.names: dict[str, int] = {}
        # The blobs that hold results which were too big for the model's context. The model may read them.
        self.overflow_blobs: set[str] = set()
        self._unchecked: dict[tuple[str | None, str], ev.ToolFinished] = {}

    def fold(self, event: ev.Event) -> None:
        if isinstance(event, ev.ToolFinished):
            if event.value:
                self.results[event.value] = event
            if event.whole:
                self.overflow_blobs.add(event.whole)
            if event.awaits_hooks:
                self._unchecked[event.agent, event.call_id] = event
        elif isinstance(event, ev.ResultChecked):
            result = self._unchecked.pop((event.agent, event.call_id), None)
            if result and result.value and event.replacement is not None:
                # What the hook took out must not reach the model, or a tool, by way of a reference.
                changes = {"text": event.replacement, "is_partial": True}
                self.results[result.value] = result.model_copy(update=changes)
                self.overflow_blobs.discard(result.whole or "")
        elif isinstance(event, ev.ValueNamed):
            self.names[event.name] = event.value

    def number_of(self, text: str) -> int | None:
        """Returns the number of the result that the text refers to, or None if it is not a reference."""
        if re.fullmatch(r"\$v[0-9]{1,9}", text):
            return int(text[2:])
        if text.startswith("$"):
            return self.names.get(text[1:])
        return None

    def describe_for(self, agent: str | None) -> str:
        """Lists the values that an agent is most likely to need: named ones, then large and recent ones."""
        names = {number: name for name, number in self.names.items()}
        usable = [
            (number, result)
            for number, result in self.results.items()
            if (number in names or result.agent == agent) and not result.is_partial and not result.repeats
        ]
        usable.sort(key=lambda item: (item[0] in names, item[1].is_labelled, item[0]))
        lines = []
        for number, result in sorted(usable[-_MAX_DESCRIBED:], key=lambda item: item[0]):
            label = f"$v{number} (${names[number]})" if number in names else f"$v{number}"
            paths = "".join(f" {PurePath(path).name}" for path in result.seen)
            lines.append(
                f"{label}, from {result.name}{paths}: {one_line(result.text[:1000], _EXCERPT_LENGTH)}"
            )
        return "\n".join(["Values that you can still pass to a tool:", *lines]) if lines else ""
