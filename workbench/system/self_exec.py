"""Starts Workbench's helper programs: with Python or, in the packaged app, with the app's executable.

The packaged app loads this before every command, so it imports next to nothing.
"""

import os
import sys

IS_FROZEN: bool = getattr(sys, "frozen", False)
# The packaged app's first argument when it is to run one of `PROGRAMS`.
PROGRAM_FLAG = "--own-program"
PROGRAMS = {
    "supervisor": "workbench.system.supervisor",
    "path-guard": "workbench.workspace.sandbox.path_guard",
    "worker": "workbench.system.worker_main",
    "user-code": "workbench.system.user_code.helper_main",
    "probe": "workbench.ui.qt_probe",
}


def program_command(name: str, script: str = "") -> list[str]:
    """Returns the command line that starts one of `PROGRAMS`.

    A program that needs only the standard library starts sooner if the path of its `script` is given.
    Either way, nothing is imported from the working directory.
    """
    python = sys.executable
    if sys.platform == "win32":  # Each console program that pythonw started would open a console.
        python = python.replace("pythonw.exe", "python.exe")
    if IS_FROZEN:
        return [os.path.realpath(python), PROGRAM_FLAG, name]
    if script:
        return [os.path.realpath(python), "-I", "-S", script]
    return [python, "-P", "-m", PROGRAMS[name]]


def app_command() -> list[str]:
    """Returns the command line that starts this installation of Workbench, whatever the PATH holds."""
    if IS_FROZEN:
        return [os.path.realpath(sys.executable)]
    return [sys.executable, "-P", "-m", "workbench"]


def has_display() -> bool:
    if sys.platform != "linux":
        return True
    return any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))


def restart_in_utf8() -> None:
    """Restarts Python in UTF-8 mode if it is limited to ASCII paths and arguments, as under the C locale."""
    if sys.getfilesystemencoding() == "ascii" and not IS_FROZEN:
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])


def runtime_folder() -> str:
    """Returns the folder that has to be readable for a helper program to start."""
    if IS_FROZEN:
        return os.path.dirname(os.path.realpath(sys.executable))
    return os.path.realpath(sys.base_prefix)


def restore_environment() -> None:
    """Undoes what the packaged app's loader set, which would make child processes load its libraries.

    This process keeps finding them: the dynamic linker has read its variable by now.
    """
    for name in list(os.environ):
        if name.startswith("_PYI_"):
            del os.environ[name]
    if sys.platform == "linux":
        original = os.environ.pop("LD_LIBRARY_PATH_ORIG", None)
        if original is None:
            os.environ.pop("LD_LIBRARY_PATH", None)
        else:
            os.environ["LD_LIBRARY_PATH"] = original
