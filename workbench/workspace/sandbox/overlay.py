"""Runs a command over an overlay of the folder, and reads what it changed there."""

import contextlib
import os
import stat
import sys
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from workbench.core.errors import ToolError, cause_of
from workbench.core.file_state import FileState, FolderTransition, Transition
from workbench.system.process import run_process
from workbench.system.shell_process import Launch, supervisor_command
from workbench.util.text import format_size
from workbench.workspace.checkpoints.restore import state_at
from workbench.workspace.checkpoints.state_diff import why_deletion_is_held_back
from workbench.workspace.checkpoints.tree import BlobWriter, is_plain_name
from workbench.workspace.files import MAX_EDITABLE_BYTES, read_file
from workbench.workspace.sandbox.bubblewrap import SUPERVISOR_INSIDE, bubblewrap, environment_inside
from workbench.workspace.sandbox.layer import Layer, fill_upper
from workbench.workspace.sandbox.layout import SandboxLayout
from workbench.workspace.search.gitignore import ALWAYS_IGNORED

MAX_REVIEWED_FILES = 2000
MAX_REVIEWED_BYTES = 100_000_000
_MOUNT = (
    'mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work,userxattr overlay merged && exec "$@"'
)


def prepare(scratch: Path, layer: Layer) -> None:
    for name in ("lower", "upper", "work", "merged", "tmp"):
        (scratch / name).mkdir()
    (scratch / "upper").chmod(stat.S_IMODE(layer.folder.stat().st_mode) | 0o700)
    fill_upper(scratch / "upper", layer)


async def launch_over(
    program: str, layout: SandboxLayout, scratch: Path, environment: Mapping[str, str]
) -> Launch:
    """Returns how to start a command with an overlay on the layout's first folder.

    The others are read-only.
    """
    folder, *added = layout.writable
    mounts = {each: ["--ro-bind", str(each)] for each in added}
    mount = await mount_for(program, folder, scratch)
    mounts[folder] = mount.source
    inner = bubblewrap(program, layout, scratch / "tmp", mounts)
    argv = [*mount.outer, *inner, *mount.options, *supervisor_command("keep", SUPERVISOR_INSIDE)]
    return Launch(argv, environment_inside(environment), is_sandboxed=True)


class OverlayMount(NamedTuple):
    """The parts of a bwrap command line that mount an overlay."""

    # What comes before the program's name, the arguments that take the folder as their last, and others.
    outer: list[str]
    source: list[str]
    options: list[str]


async def mount_for(program: str, folder: Path, scratch: Path) -> OverlayMount:
    help_text: list[bytes] = []
    await run_process([program, "--help"], help_text.append)
    if b"--overlay" in b"".join(help_text):
        layers = [str(scratch / "upper"), str(scratch / "work")]
        return OverlayMount([], ["--overlay-src", str(folder), "--overlay", *layers], [])
    # Before version 0.11 bwrap cannot mount an overlay, so a second bwrap around it does.
    outer = [program, "--unshare-user", "--uid", "0", "--gid", "0", "--cap-add", "ALL"]
    outer += ["--die-with-parent", "--dev-bind", "/", "/"]
    outer += ["--ro-bind", str(folder), str(scratch / "lower")]
    outer += ["--chdir", str(scratch), "/bin/sh", "-c", _MOUNT, "sh"]
    options: list[str] = []
    if sys.platform == "linux":
        options = ["--unshare-user", "--uid", str(os.getuid()), "--gid", str(os.getgid())]
    return OverlayMount(outer, ["--bind", str(scratch / "merged")], options)


@dataclass
class Effects:
    """What a command changed, by path relative to the folder. `dropped` says why a change is left out."""

    files: dict[str, Transition] = field(default_factory=dict)
    folders: dict[str, FolderTransition] = field(default_factory=dict)
    dropped: dict[str, str] = field(default_factory=dict)


def effects_of(
    scratch: Path,
    folder: Path,
    began_ns: int,
    blobs: BlobWriter,
    why_forbidden: Callable[[Path], str],
    skipped: Container[str] = (),
) -> Effects:
    """Reads the changes from the overlay, and stores each file's bytes before and after.

    `why_forbidden` returns the reason why a path must not be changed, or an empty string.
    The `skipped` paths are not looked at.
    """
    reader = _UpperLayerReader(scratch / "upper", folder, began_ns, blobs, why_forbidden, skipped)
    pending = [("", False)]
    while pending:
        pending += reader.read_folder(*pending.pop())
    effects = reader.effects
    if reader.unwritten:
        deleted = [path for path, transition in effects.files.items() if transition.after is None]
        for path in deleted:
            del effects.files[path]
            effects.dropped[path] = why_deletion_is_held_back(reader.unwritten)
    return effects


def make_listable(upper_folder: Path) -> None:
    """Changes no other permission, since a layer may be read again and its modes count as changes."""
    mode = stat.S_IMODE(upper_folder.stat().st_mode)
    if mode & 0o500 != 0o500:
        upper_folder.chmod(mode | 0o500)


def is_opaque(upper_folder: Path) -> bool:
    """Says whether a folder of the upper layer hides the one below it."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            return os.getxattr(upper_folder, "user.overlay.opaque") == b"y"
    return False


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.lstat() if os.path.realpath(path.parent) == str(path.parent) else None
    except (FileNotFoundError, NotADirectoryError):
        return None


def _folder_mode(status: os.stat_result | None) -> int | None:
    return stat.S_IMODE(status.st_mode) if status and stat.S_ISDIR(status.st_mode) else None


class _UpperLayerReader:
    def __init__(
        self,
        upper: Path,
        folder: Path,
        began_ns: int,
        blobs: BlobWriter,
        why_forbidden: Callable[[Path], str],
        skipped: Container[str],
    ) -> None:
        self._skipped = skipped
        self.effects = Effects()
        self._upper = upper
        self._folder = folder
        self._began_ns = began_ns
        self._blobs = blobs
        self._why_forbidden = why_forbidden
        self._bytes = 0
        # Something that the command made and that is dropped, other than a cache.
        self.unwritten = ""

    def read_folder(self, prefix: str, replaces: bool) -> list[tuple[str, bool]]:
        """Records a folder's changes and returns its subfolders.

        If the folder `replaces` the one below it, whatever it lacks was deleted.
        """
        names: set[str] = set()
        roots = [self._upper, self._folder] if replaces else [self._upper]
        for root in roots:
            if not prefix or _folder_mode(_status(root / prefix)) is not None:
                names.update(os.listdir(root / prefix))
        subfolders = []
        for name in sorted(names):
            path = prefix + name
            if path in self._skipped:
                continue
            old = _status(self._folder / path)
            new = _status(self._upper / path)
            if new and stat.S_ISCHR(new.st_mode):  # How an overlay marks a deletion.
                new = None
            modes = FolderTransition(before=_folder_mode(old), after=_folder_mode(new))
            is_folder = (modes.before, modes.after) != (None, None)
            if not is_plain_name(name) or (name in ALWAYS_IGNORED and is_folder):
                self.effects.dropped[path] = "what tools keep for themselves is not previewed"
            elif why := self._why_forbidden(self._folder / path):
                self.effects.dropped[path] = why
            else:
                self._read_file_change(path, old, new)
                if modes.before != modes.after:
                    self.effects.folders[path] = modes
                if is_folder:
                    is_replaced = modes.after is None or self._unlock_and_check_opaque(path) or replaces
                    subfolders.append((f"{path}/", is_replaced))
            if new and path in self.effects.dropped and "cache" not in name:
                self.unwritten = self.unwritten or path
        return subfolders

    def _unlock_and_check_opaque(self, path: str) -> bool:
        """Makes the upper folder readable, and says whether it hides the one below."""
        make_listable(self._upper / path)
        return is_opaque(self._upper / path)

    def _read_file_change(self, path: str, old: os.stat_result | None, new: os.stat_result | None) -> None:
        if _folder_mode(old) is not None:
            old = None
        if _folder_mode(new) is not None:
            new = None
        if old and old.st_ctime_ns > self._began_ns:
            self.effects.dropped[path] = "it changed on disk while the command ran"
            return
        if old and new and old.st_nlink > 1:
            self.effects.dropped[path] = "it has hard links, whose other names would change unseen"
            return
        try:
            transition = Transition(
                before=self._store_state(self._folder / path, old),
                after=self._store_state(self._upper / path, new, is_in_upper=True),
            )
        except (OSError, ToolError) as error:
            self.effects.dropped[path] = cause_of(error)
            return
        if transition.before != transition.after:
            self.effects.files[path] = transition
        if len(self.effects.files) > MAX_REVIEWED_FILES or self._bytes > MAX_REVIEWED_BYTES:
            limit = f"{MAX_REVIEWED_FILES:,} files or {format_size(MAX_REVIEWED_BYTES)}"
            raise ToolError(f"It changes over {limit}, too much to review.")

    def _store_state(
        self, path: Path, status: os.stat_result | None, is_in_upper: bool = False
    ) -> FileState | None:
        if status is None:
            return None
        if stat.S_ISLNK(status.st_mode):
            return state_at(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_EDITABLE_BYTES:
            raise ToolError(
                f"only files of up to {format_size(MAX_EDITABLE_BYTES)} and links can be previewed"
            )
        if is_in_upper and not status.st_mode & stat.S_IRUSR:
            path.chmod(0o600)
        self._bytes += status.st_size
        return FileState(
            kind="file", ref=self._blobs.put(read_file(path) or b""), mode=stat.S_IMODE(status.st_mode)
        )
