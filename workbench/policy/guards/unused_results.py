"""A guard that notices a tool's result of which the model makes no use."""

import json
import re

from workbench.core.events import ToolFinished
from workbench.core.messages import Message, ToolCall
from workbench.policy.guards.base import CallHistory, Guard, GuardContext, GuardVerdict, UnusedResult

# Shorter words and numbers turn up by chance.
_TELLING_WORD = re.compile(r"\d[\d.]*\d|[^\W\d]{5,}")
_REFERENCE = re.compile(r"\$\{?v(\d{1,9})")
_MAX_SEARCHED_CHARACTERS = 20_000
_TURNS_TO_USE_IT = 2


def _words_in(text: str) -> set[str]:
    return set(_TELLING_WORD.findall(text[:_MAX_SEARCHED_CHARACTERS].lower().replace(",", "")))


def note_result(history: CallHistory, call: ToolCall, result: ToolFinished) -> None:
    words = _words_in(result.text) - _words_in(json.dumps(call.args, ensure_ascii=False))
    if result.value and words:
        history.unused_results[result.value] = UnusedResult(result.name, frozenset(words), history.turns)


def note_reply(history: CallHistory, reply: Message) -> None:
    history.turns += 1
    if not history.unused_results:
        return
    text = " ".join([reply.text, *(json.dumps(call.args, ensure_ascii=False) for call in reply.calls)])
    words = _words_in(text)
    referred = set(map(int, _REFERENCE.findall(text)))
    for value, result in list(history.unused_results.items()):
        if value in referred or not words.isdisjoint(result.words):
            del history.unused_results[value]


class UnusedResults(Guard):
    """Points each such result out once. It works only under the strict preset, and never pauses."""

    name = "unused-result"

    def before_turn(self, context: GuardContext) -> GuardVerdict | None:
        history = context.history
        names = []
        for value, result in list(history.unused_results.items()):
            if history.turns - result.turn >= _TURNS_TO_USE_IT:
                names.append(f"$v{value} from {result.tool}")
                del history.unused_results[value]
        if not names:
            return None
        advice = "Use it, or say why it is not needed."
        return GuardVerdict("warn", f"This was computed and has not been used: {', '.join(names)}. {advice}")
