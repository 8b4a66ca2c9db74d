"""Keeps hooks and runs them in order."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from workbench.core.events import HookFinished
from workbench.hooks.payload import HookEvent, HookPayload, copy_of, merged
from workbench.hooks.threads import inside_hook, run_apart

Hook = Callable[[HookPayload], object]


@dataclass(frozen=True, eq=False)
class Registration:
    event: HookEvent
    hook: Hook
    name: str
    timeout: float
    guard: bool


class HookManager:
    def __init__(self) -> None:
        # Replaced, never changed, since a hook may register or remove from its own thread.
        self._registrations: tuple[Registration, ...] = ()

    def register(
        self,
        event: HookEvent | str,
        hook: Hook,
        *,
        name: str | None = None,
        timeout: float = 2.0,
        guard: bool = False,
    ) -> Callable[[], None]:
        """Adds a plain or async function and returns a function that removes it.

        A `guard` on `pre_tool` denies the call when it raises or times out.
        """
        if not callable(hook):
            raise TypeError(f"a hook must be a function, not {type(hook).__name__}")
        name = name or getattr(hook, "__name__", type(hook).__name__)
        added = Registration(HookEvent(event), hook, str(name), float(timeout), guard)
        self._registrations += (added,)

        def remove() -> None:
            self._registrations = tuple(each for each in self._registrations if each is not added)

        return remove

    def unregister(self, event: HookEvent | str, hook: Hook) -> None:
        self._registrations = tuple(r for r in self._registrations if (r.event, r.hook) != (event, hook))

    def _listening(self, event: HookEvent) -> list[Registration]:
        return [] if inside_hook.get() else [each for each in self._registrations if each.event is event]


def has_hooks(manager: HookManager, event: HookEvent) -> bool:
    return bool(manager._listening(event))


async def fire(
    manager: HookManager, payload: HookPayload, report: Callable[[HookFinished], object]
) -> tuple[HookPayload, str]:
    """The payload after every hook that worked, and the name of the last one to ask or deny."""
    decider = ""
    for registration in manager._listening(payload.event):
        started = time.monotonic()
        result, outcome, detail = await _run(registration, payload)
        if registration.guard and outcome in ("error", "timeout"):
            result = replace(payload, deny=f"The guard {registration.name} broke: {detail}")
        if (result.deny or result.ask) != (payload.deny or payload.ask):
            decider = registration.name
        payload = result
        seconds = round(time.monotonic() - started, 4)
        report(
            HookFinished(
                event=payload.event.value,
                name=registration.name,
                outcome=outcome,
                detail=detail,
                seconds=seconds,
                call_id=payload.call_id,
            )
        )
    return payload, decider


async def _run(
    registration: Registration, payload: HookPayload
) -> tuple[HookPayload, Literal["ok", "changed", "error", "timeout"], str]:
    own = copy_of(payload)
    try:
        problem = await run_apart(lambda: registration.hook(own), registration.timeout)
        if problem is not None:
            return payload, "error", problem
        result = merged(payload, own)
    except TimeoutError:
        return payload, "timeout", f"it took over {registration.timeout:g} s"
    except (TypeError, ValueError) as error:
        return payload, "error", str(error)
    changes = [name for name in payload.__slots__ if getattr(result, name) != getattr(payload, name)]
    return result, "changed" if changes else "ok", ", ".join(changes)
