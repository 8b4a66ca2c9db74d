"""The object with which a user's file registers its Python hooks."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

from workbench.hooks.payload import HookEvent, HookPayload

Hook = Callable[[HookPayload], object]


@dataclass(frozen=True, eq=False)
class Registration:
    number: int
    event: HookEvent
    hook: Hook
    name: str
    timeout: float
    guard: bool
    source: str


class HookManager:
    def __init__(self) -> None:
        # The tuple is replaced and never changed, since a hook may register or remove from its own thread.
        self._registrations: tuple[Registration, ...] = ()
        self._numbers = itertools.count()
        # The file that is being loaded.
        self._source = ""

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
        added = Registration(
            next(self._numbers), HookEvent(event), hook, str(name), float(timeout), bool(guard), self._source
        )
        self._registrations += (added,)

        def remove() -> None:
            self._registrations = tuple(each for each in self._registrations if each is not added)

        return remove

    def unregister(self, event: HookEvent | str, hook: Hook) -> None:
        self._registrations = tuple(r for r in self._registrations if (r.event, r.hook) != (event, hook))
