"""Installs the entry in a Linux desktop's menu, with its icon and the file type of run bundles."""

import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import platformdirs

from workbench.config.app_dirs import APP_ID
from workbench.core.errors import InvalidOperationError, cause_of
from workbench.system.self_exec import app_command
from workbench.util.resources import resource_text

ENTRY = f"applications/{APP_ID}.desktop"
# Where each resource goes in an XDG data folder.
_RESOURCES = {
    ENTRY: f"desktop/{APP_ID}.desktop",
    f"icons/hicolor/scalable/apps/{APP_ID}.svg": "icons/workbench.svg",
    f"mime/packages/{APP_ID}.xml": "desktop/mime.xml",
}
_INDEXERS = {"update-desktop-database": "applications", "update-mime-database": "mime"}


def _escape_value(text: str) -> str:
    return text.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r").replace("\t", "\\t")


def _quote_argument(word: str) -> str:
    """Quotes a word as the Desktop Entry Specification asks, which differs from a shell's quoting."""
    if not re.fullmatch(r"[\w/.+-]+", word):
        word = '"' + re.sub(r'["`$\\]', r"\\\g<0>", word) + '"'
    return _escape_value(word.replace("%", "%%"))


def write_menu_files(data: Path, command: Sequence[str]) -> None:
    """Writes the files into `data`, which is the user's or a package's XDG data folder."""
    for relative_path, resource in _RESOURCES.items():
        text = resource_text(resource)
        if relative_path == ENTRY:
            text = text.replace("\nTryExec=workbench", f"\nTryExec={_escape_value(command[0])}")
            text = text.replace("\nExec=workbench", f"\nExec={' '.join(map(_quote_argument, command))}")
        path = data / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="surrogateescape")


def add_to_menu() -> Path:
    """Adds Workbench to the user's menu, and returns the entry's path."""
    data = _user_data_folder()
    try:
        write_menu_files(data, app_command())
    except OSError as error:
        raise InvalidOperationError(f"Cannot write {error.filename or data}: {cause_of(error)}.") from None
    _update_indexes(data)
    return data / ENTRY


def remove_from_menu() -> bool:
    """Removes Workbench from the user's menu, and returns whether it was there."""
    data = _user_data_folder()
    installed = [data / name for name in _RESOURCES if (data / name).exists()]
    try:
        for path in installed:
            path.unlink()
    except OSError as error:
        raise InvalidOperationError(f"Cannot remove {error.filename}: {cause_of(error)}.") from None
    if installed:
        _update_indexes(data)
    return bool(installed)


def _user_data_folder() -> Path:
    if sys.platform in ("darwin", "win32"):
        raise InvalidOperationError(
            "Only Linux desktops have this menu; make a shortcut to workbench-window."
        )
    return platformdirs.user_data_path()


def _update_indexes(data: Path) -> None:
    """Updates the indexes that file managers read. The menu itself works without them."""
    for name, folder in _INDEXERS.items():
        if program := shutil.which(name):
            subprocess.run([program, data / folder], capture_output=True, check=False)
