"""Runs the Python hooks of an event in order, and reports how each went."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

from workbench.core.events import HookFinished
from workbench.hooks.hosted import PythonHook
from workbench.hooks.payload import HookEvent, HookPayload
from workbench.system.user_code.host import UserCodeError


async def fire(
    hooks: Sequence[PythonHook], payload: HookPayload, report: Callable[[HookFinished], object]
) -> tuple[HookPayload, str]:
    """Runs the hooks in order. Returns the changed payload, and the name of the last hook to ask or deny."""
    decider = ""
    for hook in hooks:
        spec = hook.spec
        started = time.monotonic()
        result, outcome, detail = await _run_hook(hook, payload)
        if spec.guard and payload.event is HookEvent.PRE_TOOL and outcome in ("error", "timeout"):
            result = replace(payload, deny=f"The guard {spec.name} broke: {detail}")
            detail += "; as a guard, it blocks"
        if (result.deny or result.ask) != (payload.deny or payload.ask):
            decider = spec.name
        payload = result
        seconds = round(time.monotonic() - started, 4)
        report(
            HookFinished(
                event=payload.event.value,
                name=spec.name,
                source=spec.source,
                outcome=outcome,
                detail=detail,
                seconds=seconds,
                call_id=payload.call_id,
            )
        )
    return payload, decider


async def _run_hook(
    hook: PythonHook, payload: HookPayload
) -> tuple[HookPayload, Literal["ok", "changed", "error", "timeout"], str]:
    """Runs one hook on a copy of the payload. Returns the new payload, the outcome and its details."""
    try:
        result, changes = await hook.call(payload)
    except TimeoutError:
        return payload, "timeout", f"it took over {hook.spec.timeout:g} s"
    except UserCodeError as error:
        return payload, "error", str(error)
    if not changes:
        return result, "ok", ""
    details = [f"{name}: {getattr(result, name)}" if name in ("ask", "deny") else name for name in changes]
    return result, "changed", ", ".join(details)
