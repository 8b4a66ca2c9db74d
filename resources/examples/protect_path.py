"""Keeps the editing tools away from some paths. As a guard, it denies the call if it breaks."""

from pathlib import Path

from workbench.hooks import HookEvent, HookManager, HookPayload

PROTECTED = ["migrations", "package-lock.json"]


def protect_path(payload: HookPayload) -> None:
    if payload.tool_name in ("Edit", "MultiEdit", "Write") and payload.tool_args:
        path = (Path(payload.folder) / payload.tool_args["file_path"]).resolve()
        for name in PROTECTED:
            if path.is_relative_to(Path(payload.folder, name)):
                payload.deny = f"{name} is made by a tool; do not edit it."


def register(hooks: HookManager) -> None:
    hooks.register(HookEvent.PRE_TOOL, protect_path, guard=True)
