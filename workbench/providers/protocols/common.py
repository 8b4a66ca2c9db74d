"""Helpers that several protocols share."""

import json
import math
import secrets
from typing import Any

from workbench.core.messages import ToolCall
from workbench.util.json_limits import parse_storable_json
from workbench.util.text import well_formed

Json = dict[str, Any]

# Nine letters and digits is the only form of call id that every server accepts.
CALL_ID_LENGTH = 9
_BUDGET_BY_EFFORT = {"minimal": 512, "low": 1024, "medium": 8192}
# The largest thinking budget that every model with a budget accepts.
_MAX_BUDGET = 24_576
# The unit in which xAI reports a cost.
_TICKS_PER_DOLLAR = 10**10


def encode_json(value: object) -> bytes:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    try:
        return text.encode()
    except UnicodeEncodeError:
        return well_formed(text).encode()


def drop_none(**fields: object) -> Json:
    """Returns the fields that are not None. Servers treat a null differently from a missing field."""
    return {name: value for name, value in fields.items() if value is not None}


def bearer_header(token: str) -> dict[str, str]:
    return {"authorization": f"Bearer {token}"} if token else {}


def pick_fields(body: Json, *names: str) -> Json:
    """Returns those of the named fields that the body has."""
    return {name: body[name] for name in names if body.get(name) is not None}


def int_at(value: object, *keys: str) -> int:
    """Follows the keys through nested objects. Returns the integer at the end, or 0 if there is none."""
    for key in keys:
        if not isinstance(value, dict):
            return 0
        value = value.get(key)
    return value if isinstance(value, int) else 0


def value_at(body: Json, path: str) -> object:
    """Returns the value at a dotted path such as "reasoning.summary", or None if there is none."""
    value: object = body
    for key in path.split("."):
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def remove_field(body: Json, path: str) -> None:
    """Removes the field at a dotted path, if it is there."""
    parent_path, _, name = path.rpartition(".")
    parent = value_at(body, parent_path) if parent_path else body
    if isinstance(parent, dict):
        parent.pop(name, None)


def new_call_id() -> str:
    return secrets.token_hex(CALL_ID_LENGTH)[:CALL_ID_LENGTH]


def parse_call(call_id: str, name: str, raw_args: str, *, is_cut_off: bool, replay: Json | None) -> ToolCall:
    """Builds a tool call. If its arguments are malformed, it keeps them as text and has no `args`.

    Empty arguments mean `{}`, unless the reply was cut off in this call.
    """
    args: Json | None = {}
    if raw_args.strip() or is_cut_off:
        args = parse_arguments(raw_args)
    if args is None:
        # Some servers encode the arguments twice, which makes them one JSON string.
        inner = parse_storable_json(raw_args)
        args = parse_arguments(inner) if isinstance(inner, str) else None
        return ToolCall(id=call_id, name=name, args=args, raw_args=raw_args, replay=replay)
    return ToolCall(id=call_id, name=name, args=args, replay=replay)


def parse_arguments(raw_args: str) -> Json | None:
    """Returns a call's arguments, or None unless they are one JSON object that can be stored."""
    args = parse_storable_json(raw_args)
    return args if isinstance(args, dict) else None


def budget_for(thinking: str | int) -> int:
    """Returns the thinking setting as a number of tokens, for a model that takes no effort level."""
    if isinstance(thinking, int):
        return thinking
    return _BUDGET_BY_EFFORT.get(thinking, _MAX_BUDGET)


def effort_for(budget: int) -> str:
    """Returns the effort level that is nearest to a thinking budget, for a model that takes no budget."""
    if budget <= 2048:
        return "low"
    if budget <= 12_000:
        return "medium"
    return "high"


def cost_in(usage: Json) -> float | None:
    """Returns the cost in dollars that a server has put into a reply's usage, as many gateways do."""
    cost = value_at(usage, "cost.total_cost") or usage.get("cost")
    if ticks := int_at(usage, "cost_in_usd_ticks"):
        cost = ticks / _TICKS_PER_DOLLAR
    if isinstance(cost, bool) or not isinstance(cost, int | float) or not 0 <= cost < math.inf:
        return None
    # With the user's own vendor key, a gateway's `cost` is only its fee.
    upstream = value_at(usage, "cost_details.upstream_inference_cost")
    if usage.get("is_byok") and isinstance(upstream, int | float):
        return float(cost + upstream)
    return float(cost)
