"""Tells the model of a failed check."""

from workbench.core.event_text.checks import describe_outcome
from workbench.core.events import CheckFinished
from workbench.util.text import code_block

# A compiler has its first error at the start, and a test runner has its summary at the end.
_FIRST_CHARACTERS = 2000
_LAST_CHARACTERS = 6000


def describe_failure(check: CheckFinished) -> str:
    output = check.output or "[No output.]"
    left_out = len(output) - _FIRST_CHARACTERS - _LAST_CHARACTERS
    if left_out > 0:
        gap = f"[… {left_out:,} characters left out …]"
        output = f"{output[:_FIRST_CHARACTERS]}\n{gap}\n{output[-_LAST_CHARACTERS:]}"
    return f"The project's check {describe_outcome(check)}:\n" + code_block(f"$ {check.command}\n{output}")
