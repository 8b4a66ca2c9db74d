"""Sets up a sandbox of its own over an overlay of a folder. Previews, checks and bisect all use this."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from workbench.agent.services import Services
from workbench.agent.shell.session import ShellSession
from workbench.core.file_state import FileState
from workbench.policy.path_access import PathPolicy
from workbench.system.shell_process import Launch
from workbench.util.atomic_files import remove_tree
from workbench.util.tasks import run_shielded
from workbench.workspace.sandbox import overlay
from workbench.workspace.sandbox.layer import Layer, can_be_layered
from workbench.workspace.sandbox.layout import SandboxLayout
from workbench.workspace.sensitive_paths import is_secret_file


class Overlay(NamedTuple):
    # How to start a command in it.
    launch: Launch
    # The temporary folder that holds its layers.
    scratch: Path


async def why_no_overlay(services: Services, folder: Path, feature: str) -> str:
    """Says why a feature, such as "A preview", cannot have an overlay of that folder, or returns ""."""
    if problem := (await services.sandbox(folder)).problem:
        return f"{feature} needs the sandbox. {problem}"
    if services.home.data.resolve().is_relative_to(folder):
        return f"{feature} is not possible in a folder that holds Workbench's own data."
    return ""


@asynccontextmanager
async def open_overlay(
    shell: ShellSession, policy: PathPolicy, layer: Layer, *, is_discarded: bool
) -> AsyncIterator[Overlay]:
    """Lays the layer over the policy's working folder, and removes all of it when the block ends.

    `is_discarded` says that nothing that the command writes will ever be applied.
    """
    scratch = Path(await asyncio.to_thread(lambda: tempfile.mkdtemp(dir=shell.scratch())))
    try:
        await run_shielded(asyncio.to_thread(overlay.prepare, scratch, layer))
        layout, variables = await asyncio.to_thread(shell.sandbox_setup, policy)
        if is_discarded:
            # A read-only mount would show the file on the disk, in place of the layer's.
            outside = tuple(path for path in layout.read_only if not path.is_relative_to(layer.folder))
            layout = layout._replace(read_only=outside)
        layout = await asyncio.to_thread(_hiding_new_secrets, layout, layer, policy)
        bubblewrap = (await shell.sandbox_state()).program
        environment = await shell.environment() | variables
        yield Overlay(await overlay.launch_over(bubblewrap, layout, scratch, environment), scratch)
    finally:
        await run_shielded(asyncio.to_thread(remove_tree, scratch))


def _hiding_new_secrets(layout: SandboxLayout, layer: Layer, policy: PathPolicy) -> SandboxLayout:
    """The layout knows only the files on the disk, and a layer can bring back one that must not be read."""
    hidden = set(layout.hidden)
    for name, version in layer.files.items():
        path = layer.folder / name
        is_file = isinstance(version, bytes) or (isinstance(version, FileState) and version.kind == "file")
        if not is_file or not can_be_layered(name) or not hidden.isdisjoint(path.parents):
            continue
        if is_secret_file(str(path)) or policy.restricted["Read"].covers(str(path)):
            hidden.add(path)
    return layout._replace(hidden=tuple(sorted(hidden)))
