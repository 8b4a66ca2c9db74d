"""Guards that stop a single call which rests on a guess."""

import json
import re
from itertools import chain

from workbench.core.messages import ToolCall
from workbench.policy.guards.base import AttemptedCall, Guard, GuardContext, GuardVerdict
from workbench.util.text import one_line
from workbench.workspace.files import MAX_EDITABLE_BYTES, file_status

_URL = r"https?://(?!localhost|127\.0\.0\.1)[^\s\"'`<>\\|;]*[^\s\"'`<>\\|;.,)/]"
_EMAIL_ADDRESS = r"\b[\w.+-]{1,64}@[\w-]+\.[a-z]{2,}\b"
_UUID = r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"
_HASH = r"\b(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,64}\b"
_IP_ADDRESS = r"\b(?!127\.|0\.0\.0\.0)(?:\d{1,3}\.){3}\d{1,3}\b"
_IDENTIFIER = re.compile("|".join((_URL, _EMAIL_ADDRESS, _UUID, _HASH, _IP_ADDRESS)))
_MAX_SEARCHED_CHARACTERS = 100_000
_NUMBER = re.compile(r"(?<![\w.])\d+(?:\.\d+)?")
_THOUSANDS_SEPARATOR = re.compile(r"(?<=\d)[,_](?=\d{3})")
# Counts, pages and limits such as these need no source.
_USUAL_NUMBERS = frozenset((*range(11), 20, 50, 100, 1000))


class EditBeforeRead(Guard):
    """Stops an edit of an existing file that the model has not read."""

    name = "edit-before-read"

    def before_call(self, context: GuardContext, attempt: AttemptedCall) -> GuardVerdict | None:
        for path in attempt.targets.writes:
            if str(path) in context.seen_files:
                continue
            status = file_status(path)
            # A hard link, or a file that is too big to edit, gets a better answer when the edit is prepared.
            if status and status.st_nlink == 1 and status.st_size <= MAX_EDITABLE_BYTES:
                warning = f"{path.name} exists, and you have not read it in this run. Read it first."
                return GuardVerdict("warn", warning)
        return None


class UnknownReference(Guard):
    """Stops a call whose arguments refer to a result that does not exist."""

    name = "unknown-reference"

    def before_call(self, context: GuardContext, attempt: AttemptedCall) -> GuardVerdict | None:
        if not attempt.unknown_references:
            return None
        names = ", ".join(attempt.unknown_references)
        return GuardVerdict("warn", f"Not run: no result of this run is labelled {names}.")


class Ungrounded(Guard):
    """Stops a call with a URL, address or hash that the model seems to have made up.

    In a call of an MCP or custom tool, a number counts too. It works only under the strict preset.
    What is written into a file is left to the review.
    """

    name = "ungrounded"

    def __init__(self) -> None:
        self._warned: set[str] = set()
        self._excused: set[str] = set()

    def before_call(self, context: GuardContext, attempt: AttemptedCall) -> GuardVerdict | None:
        if context.limits.guards != "strict" or attempt.targets.writes:
            return None
        identifier = self._first_unknown_identifier(context, attempt.call)
        if identifier is None and attempt.targets.is_opaque:
            identifier = self._first_unknown_number(context, attempt)
        if identifier is None:
            return None

        reason = f"{one_line(identifier, 200)} has appeared nowhere in this run."
        if identifier in self._warned:
            return GuardVerdict("pause", reason)
        self._warned.add(identifier)
        advice = "Look it up; if you are sure, send it again and the user is asked."
        return GuardVerdict("warn", f"Not run: {reason} {advice}")

    def excuse(self, context: GuardContext) -> None:
        self._excused |= self._warned

    def _first_unknown_identifier(self, context: GuardContext, call: ToolCall) -> str | None:
        arguments = json.dumps(call.args, ensure_ascii=False).replace("\\n", " ")
        identifiers: list[str] = _IDENTIFIER.findall(arguments[:_MAX_SEARCHED_CHARACTERS])
        for identifier in dict.fromkeys(identifiers):
            if identifier in self._excused:
                continue
            if not any(identifier in text for text in context.input_texts()):
                return identifier
        return None

    def _first_unknown_number(self, context: GuardContext, attempt: AttemptedCall) -> str | None:
        """Numbers are compared by their value, so that 1,200.50 is the source of 1200.5."""
        arguments = json.dumps(attempt.call.args, ensure_ascii=False).replace("\\n", " ")[
            :_MAX_SEARCHED_CHARACTERS
        ]
        unknown = {
            float(text): text
            for text in _NUMBER.findall(_THOUSANDS_SEPARATOR.sub("", arguments))
            if float(text) not in _USUAL_NUMBERS and text not in self._excused
        }
        # The tool's description and schema name defaults and limits.
        for text in chain([str(attempt.definition)], context.input_texts()):
            if not unknown:
                break
            for number in _NUMBER.findall(f"{text} {_THOUSANDS_SEPARATOR.sub('', text)}"):
                unknown.pop(float(number), None)
        return next(iter(unknown.values()), None)
