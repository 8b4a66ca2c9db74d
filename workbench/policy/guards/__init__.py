"""Guards watch an exchange for overspending, loops and careless calls.

To add one, subclass Guard and list it in `all_guards`.
"""

from workbench.policy.guards.base import (
    AttemptedCall,
    BudgetUse,
    CallHistory,
    Guard,
    GuardContext,
    GuardVerdict,
)
from workbench.policy.guards.budgets import (
    CallBudget,
    CostBudget,
    TimeBudget,
    TokenBudget,
    ToolCap,
    TurnBudget,
    limits_of,
)
from workbench.policy.guards.call_checks import EditBeforeRead, Ungrounded, UnknownReference
from workbench.policy.guards.loops import (
    AlternatingCalls,
    ConsecutiveErrors,
    RepeatingText,
    SameCall,
    sentences_repeated,
)
from workbench.policy.guards.unused_results import UnusedResults

__all__ = [
    "AttemptedCall",
    "BudgetUse",
    "CallHistory",
    "Guard",
    "GuardContext",
    "GuardVerdict",
    "all_guards",
    "limits_of",
    "sentences_repeated",
]


def all_guards() -> list[Guard]:
    """Return a new set of guards for one exchange, in the order in which they are consulted."""
    return [
        TurnBudget(),
        TokenBudget(),
        CostBudget(),
        TimeBudget(),
        CallBudget(),
        ToolCap(),
        SameCall(),
        AlternatingCalls(),
        ConsecutiveErrors(),
        RepeatingText(),
        UnusedResults(),
        EditBeforeRead(),
        UnknownReference(),
        Ungrounded(),
    ]
