"""Starts the user's own programs: an editor at a line of a file, or a terminal in a folder."""

import os
import subprocess
import sys
import threading
import webbrowser
from pathlib import Path
from typing import Any

from workbench.core.errors import InvalidOperationError, SettingsError, cause_of
from workbench.system.process import DETACHED, user_environment
from workbench.system.programs import split_command, which
from workbench.util.path_names import program_name

# The desktop's "open" is never used: it would run a script that the agent wrote, not show it.
_EDITOR_ARGUMENTS = {
    **dict.fromkeys(("code", "codium", "cursor"), "--goto {file}:{line}"),
    **dict.fromkeys(("zed", "subl"), "{file}:{line}"),
    **dict.fromkeys(("idea", "pycharm", "kate", "geany"), "--line {line} {file}"),
    **dict.fromkeys(("gnome-text-editor", "gedit", "gvim", "emacs"), "+{line} {file}"),
}
# These come with the system, and show any file as text.
_SYSTEM_EDITORS = {"darwin": ["open", "-t"], "win32": ["notepad"]}
# The first two start the desktop's default. One without arguments takes the directory that it is started in.
_TERMINALS = (
    "xdg-terminal-exec",
    "x-terminal-emulator",
    "ptyxis --new-window --working-directory {folder}",
    "gnome-terminal",
    "kgx",
    "konsole",
    "xfce4-terminal",
    "kitty",
    "alacritty",
    "foot",
    "xterm",
    "wt -d .",
)


def open_in_editor(path: Path, line: int, configured: str) -> None:
    """Starts the editor without waiting for it. `configured` is the "editor" setting, which may be empty."""
    if not path.is_file():
        raise InvalidOperationError(f"{path} does not exist now, so there is nothing to open.")
    template = _editor_command(configured)
    argv = [word.replace("{line}", str(line)).replace("{file}", str(path)) for word in template]
    _start(argv, None, "editor")


def open_in_browser(url: str) -> None:
    # Some browsers do not return until they are closed.
    threading.Thread(target=webbrowser.open, args=(url,), name="browser", daemon=True).start()


def open_terminal(folder: Path, configured: str) -> None:
    """Starts a terminal in the folder. `configured` is the "terminal" setting, which may be empty."""
    if not folder.is_dir():
        raise InvalidOperationError(f"{folder} does not exist now, so no terminal can be opened there.")
    template = _words_of(configured, "terminal") or _find_terminal()
    _start([word.replace("{folder}", str(folder)) for word in template], folder, "terminal")


def _start(argv: list[str], directory: Path | None, setting: str) -> None:
    options: dict[str, Any] = DETACHED | dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    if sys.platform == "win32" and setting == "terminal":  # A shell needs a console that can be seen.
        options = {"creationflags": subprocess.CREATE_NEW_CONSOLE}
    try:
        process = subprocess.Popen(
            argv,
            executable=None if os.path.dirname(argv[0]) else _program_named(argv[0]),
            cwd=directory,
            env=user_environment(),
            **options,
        )
    except OSError as error:
        raise SettingsError(
            f'Cannot start {argv[0]} ({cause_of(error)}); correct the "{setting}" setting.'
        ) from None
    threading.Thread(target=process.wait, daemon=True).start()


def _words_of(command: str, setting: str) -> list[str]:
    try:
        return split_command(command)
    except ValueError as error:
        raise SettingsError(f'The "{setting}" setting cannot be read ({error}); correct it.') from None


def _find_terminal() -> list[str]:
    for command in (os.environ.get("TERMINAL", ""), *_TERMINALS):
        words = command.split()
        if words and _is_installed(words[0]):
            return words
    if sys.platform == "darwin":
        return ["open", "-a", "Terminal", "{folder}"]
    if sys.platform == "win32":
        return ["cmd"]
    raise SettingsError('No terminal was found. Name yours in settings.json: "terminal": "myterminal".')


def _editor_command(configured: str) -> list[str]:
    """Returns the editor's command line, with `{file}` and `{line}` still to be filled in."""
    words = _words_of(configured, "editor")
    if not words:
        words = _find_editor()
    if not any("{file}" in word for word in words):
        words += _EDITOR_ARGUMENTS.get(program_name(words[0]), "{file}").split()
    return words


def _find_editor() -> list[str]:
    preferred = [Path(os.environ.get(name, "").split(" ")[0]).name for name in ("VISUAL", "EDITOR")]
    for name in (*preferred, *_EDITOR_ARGUMENTS):
        if name in _EDITOR_ARGUMENTS and _is_installed(name):
            return [name]
    if sys.platform in _SYSTEM_EDITORS:
        return list(_SYSTEM_EDITORS[sys.platform])
    raise SettingsError(
        'No editor was found. Name yours in settings.json: "editor": "myeditor +{line} {file}".'
    )


def _is_installed(name: str) -> bool:
    return _program_named(name) is not None


def _program_named(name: str) -> str | None:
    """A batch file does not count: Windows would run parts of a file's name in it as commands."""
    if program := which(name):
        return program
    # VS Code and its kin put only a batch file on the PATH, in a folder beside their program.
    if sys.platform == "win32" and (batch_file := which(name, allows_batch_files=True)):
        folders = os.pathsep.join(map(str, Path(batch_file).parents[1:4]))
        return which("VSCodium" if name == "codium" else name, folders)
    return None
