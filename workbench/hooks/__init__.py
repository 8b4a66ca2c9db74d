"""Python hooks. The three names here are public; docs/hooks.md describes them."""

from workbench.hooks.manager import HookManager
from workbench.hooks.payload import HookEvent, HookPayload

__all__ = ["HookEvent", "HookManager", "HookPayload"]
