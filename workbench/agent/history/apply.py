"""Applies approved changes, in the order that makes them safe against a crash or a power cut."""

import asyncio
from collections.abc import Container, Mapping
from pathlib import Path

from workbench.agent.state.journal import Journal
from workbench.core.file_state import FolderTransition, Transition
from workbench.store.blobs import Blobs
from workbench.util.text import pluralize
from workbench.workspace.checkpoints.restore import write_changes


async def apply_changes(
    journal: Journal,
    blobs: Blobs,
    folder: Path,
    files: Mapping[str, Transition],
    folders: Mapping[str, FolderTransition],
    unlinked: Container[str] = (),
) -> dict[str, str]:
    """Writes changes that are already in the log. Returns why any could not be made."""
    # From here on, the store has the only copy of what the files hold now.
    replaced = [each.before.ref for each in files.values() if each.before and each.before.kind == "file"]
    await asyncio.to_thread(blobs.sync, replaced)
    await journal.sync()
    return await asyncio.to_thread(write_changes, folder, files, folders, blobs, journal.log.id, unlinked)


def describe_failures(failed: Mapping[str, str], verb: str) -> str:
    causes = "; ".join(f"{path}: {cause}" for path, cause in list(failed.items())[:5])
    return f"{pluralize(len(failed), 'file')} could not be {verb}. {causes}"
