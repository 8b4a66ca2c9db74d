"""Tells the model the lines of the folder's MEMORY.md, and again whenever they change."""

from pathlib import Path

from workbench.hooks import HookEvent, HookManager, HookPayload


def memory_file(payload: HookPayload) -> None:
    file = Path(payload.folder, "MEMORY.md")
    if file.is_file() and not file.is_symlink():
        payload.inject_memory_lines += file.read_text(encoding="utf-8-sig").splitlines()[:200]


def register(hooks: HookManager) -> None:
    hooks.register(HookEvent.PRE_TURN, memory_file)
