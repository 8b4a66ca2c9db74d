"""Remembers which reads the model still has, so that a repeated one need not fill its context again."""

from collections.abc import Mapping

from workbench.core import events as ev


def pointer_to(value: int) -> str:
    return f"The file is unchanged since you read these lines above ($v{value}), so they are not repeated."


class ReadsInContext:
    def __init__(self) -> None:
        # By the digests of the files and the text, the result that showed it.
        self._results: dict[object, ev.ToolFinished] = {}

    def fold(self, event: ev.Event) -> None:
        match event:
            case ev.ToolFinished() if event.seen and event.value and not event.repeats:
                self._results[_key_of(event.seen, event.text)] = event
            case ev.ResultChecked(replacement=str()) | ev.Rewound() | ev.FilesRestored():
                self._results.clear()

    def find(self, seen: Mapping[str, str], text: str) -> int | None:
        """Returns the number of the earlier result, unless a pointer to it would save nothing."""
        result = self._results.get(_key_of(seen, text))
        if result is None or result.value is None or len(text) <= len(pointer_to(result.value)):
            return None
        return result.value


def _key_of(seen: Mapping[str, str], text: str) -> object:
    return tuple(seen.items()), text
