"""What a guard is shown, and what it can answer."""

from collections import Counter, deque
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from workbench.core.messages import ToolCall
from workbench.core.options import RunLimits
from workbench.core.tool import CallTargets, ToolDefinition
from workbench.util.text import format_cost, pluralize

# The longest cycle of calls that is recognised as a loop.
MAX_CYCLE_LENGTH = 24
_MAX_REMEMBERED_CALLS = 5 * MAX_CYCLE_LENGTH
_MAX_REMEMBERED_TURNS = 64


class GuardVerdict(NamedTuple):
    """A guard's objection. A warning goes to the model, and a pause asks the user whether to continue."""

    # A call that is warned about does not run, and the warning is its result.
    action: Literal["warn", "pause"]
    reason: str


class BudgetUse(NamedTuple):
    """What the exchange has spent, subagents included. Only the cost is that of the whole run."""

    turns: int
    # The number of calls, by tool.
    calls: Counter[str]
    tokens: int
    cost: float | None
    minutes: float
    # The run's cost when the user last let it continue past its cost limit.
    excused_cost: float

    def __str__(self) -> str:
        time = f"{self.minutes:.0f} min" if self.minutes >= 2 else f"{self.minutes * 60:.0f} s"
        counts = [
            pluralize(self.turns, "turn"),
            pluralize(self.calls.total(), "call"),
            pluralize(self.tokens, "token"),
        ]
        return f"{', '.join(counts)} and {time} for this prompt; {format_cost(self.cost)} for the run."


class UnusedResult(NamedTuple):
    """A result of an MCP or custom tool that the model has not referred to or quoted so far."""

    tool: str
    # The words and numbers in it that the call did not have.
    words: frozenset[str]
    # How many turns the agent had had by then.
    turn: int


@dataclass
class CallHistory:
    """The latest calls and turns of one agent, oldest first."""

    # A hash of each call together with its result.
    calls: deque[int] = field(default_factory=lambda: deque(maxlen=_MAX_REMEMBERED_CALLS))
    # For each turn, whether it made calls and all of them failed.
    failures: deque[bool] = field(default_factory=lambda: deque(maxlen=_MAX_REMEMBERED_TURNS))
    # What the model wrote in each turn.
    texts: deque[str] = field(default_factory=lambda: deque(maxlen=_MAX_REMEMBERED_TURNS))
    turns: int = 0
    # By the number of their values.
    unused_results: dict[int, UnusedResult] = field(default_factory=dict)

    def clear(self) -> None:
        self.unused_results.clear()
        self.calls.clear()
        self.failures.clear()
        self.texts.clear()


class GuardContext(NamedTuple):
    """The state of the exchange, as the guards see it."""

    limits: RunLimits
    spent: BudgetUse
    history: CallHistory
    # The absolute paths of the files that the model has read.
    seen_files: Container[str]
    # Yields all text in the model's context that the model did not write itself.
    input_texts: Callable[[], Iterable[str]]


class AttemptedCall(NamedTuple):
    """A call that the model has asked for, before hooks and rules have seen it."""

    call: ToolCall
    targets: CallTargets
    # The references in its arguments that stand for no earlier result.
    unknown_references: Sequence[str]
    # What the model has been told about the tool.
    definition: ToolDefinition | None = None


class Guard:
    """A check that is made before each turn and each call. It returns None if it has no objection."""

    # Events and `decided_by` store this name.
    name: str

    def before_turn(self, context: GuardContext) -> GuardVerdict | None:
        return None

    def before_call(self, context: GuardContext, attempt: AttemptedCall) -> GuardVerdict | None:
        return None

    def excuse(self, context: GuardContext) -> None:
        """Forget the cause of a pause, because the user has chosen to continue."""
        context.history.clear()
