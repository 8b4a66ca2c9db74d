"""Sets up what `packaging/run` and `packaging/test` need, with the standard library alone."""

import ctypes
import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")

# What Qt loads from the system, with the package that has it for apt, dnf and pacman.
QT_LIBRARIES = {
    "libEGL.so.1": ("libegl1", "libglvnd-egl", "libglvnd"),
    "libGL.so.1": ("libgl1", "libglvnd-glx", "libglvnd"),
    "libglib-2.0.so.0": ("libglib2.0-0", "glib2", "glib2"),
    "libdbus-1.so.3": ("libdbus-1-3", "dbus-libs", "dbus"),
    "libfontconfig.so.1": ("libfontconfig1", "fontconfig", "fontconfig"),
    "libxkbcommon.so.0": ("libxkbcommon0", "libxkbcommon", "libxkbcommon"),
}
X11_LIBRARIES = {
    "libxcb-cursor.so.0": ("libxcb-cursor0", "xcb-util-cursor", "xcb-util-cursor"),
    "libxcb-icccm.so.4": ("libxcb-icccm4", "xcb-util-wm", "xcb-util-wm"),
    "libxcb-keysyms.so.1": ("libxcb-keysyms1", "xcb-util-keysyms", "xcb-util-keysyms"),
    "libxcb-shape.so.0": ("libxcb-shape0", "libxcb", "libxcb"),
    "libxcb-randr.so.0": ("libxcb-randr0", "libxcb", "libxcb"),
    "libxkbcommon-x11.so.0": ("libxkbcommon-x11-0", "libxkbcommon-x11", "libxkbcommon-x11"),
}
WAYLAND_LIBRARIES = {"libwayland-cursor.so.0": ("libwayland-cursor0", "libwayland-cursor", "wayland")}
TEST_PROGRAMS = {"bwrap": ("bubblewrap",) * 3, "git": ("git",) * 3}
INSTALLERS = (
    ("apt-get", "apt-get update -qq && apt-get install -y -qq --no-install-recommends"),
    ("dnf", "dnf install -y"),
    ("pacman", "pacman -S --needed --noconfirm"),
)
CHECKS = (
    ("ruff", "check", "."),
    ("ruff", "format", "--check", "."),
    ("mypy",),
    ("lint-imports",),
    ("pytest", "--numprocesses=auto", "--maxprocesses=4"),
)


def fail(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(2)


def is_missing(library: str) -> bool:
    if ".so" not in library:
        return shutil.which(library) is None
    try:
        ctypes.CDLL(library)
    except OSError:
        return True
    return False


def install(needs: dict[str, tuple[str, str, str]]) -> None:
    """Installs system packages as root, and otherwise prints the one command that does."""
    for index, (program, installer) in enumerate(INSTALLERS):
        if shutil.which(program):
            command = f"{installer} {' '.join(sorted({packages[index] for packages in needs.values()}))}"
            if os.geteuid() != 0:
                fail(f"Workbench needs some system packages. Install them with:\n\n  sudo sh -c '{command}'")
            environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
            if subprocess.call(
                command, shell=True, env=environment, stdin=subprocess.DEVNULL, stdout=sys.stderr
            ):
                fail(f"This command failed: {command}")
            return
    fail(f"Workbench needs these, and knows no package manager here: {', '.join(needs)}.")


def ensure_system(libraries: dict[str, tuple[str, str, str]]) -> None:
    if sys.platform != "linux":
        return
    needs = {name: packages for name, packages in libraries.items() if is_missing(name)}
    if not (BIN / "pip").exists() and importlib.util.find_spec("ensurepip") is None:
        needs["venv"] = (f"python3.{sys.version_info.minor}-venv", "python3-pip", "python-pip")
    if needs:
        install(needs)


def ensure_venv(requirements: str) -> None:
    pins = ROOT / "packaging" / requirements
    wanted = hashlib.sha256(
        pins.read_bytes() + (ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)
    ).hexdigest()
    stamp = VENV / f"{requirements}.installed"
    python = BIN / "python"
    if python.exists() and stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Setting up {VENV}. This happens once, and takes a minute.", file=sys.stderr)
    pip = [str(python), "-I", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    # One that was moved, or whose Python is gone, is made anew.
    usable = python.exists() and (BIN / "pip").exists() and bytes(VENV) in (BIN / "pip").read_bytes()
    steps = [] if usable else [[sys.executable, "-I", "-m", "venv", "--clear", str(VENV)]]
    steps += [[*pip, "-r", str(pins)], [*pip, "--no-deps", "--no-build-isolation", "--editable", str(ROOT)]]
    steps.append([str(python), "-I", "-m", "compileall", "-q", str(ROOT / "workbench")])
    for step in steps:
        if subprocess.call(step, stdin=subprocess.DEVNULL, stdout=sys.stderr):
            fail("The set-up failed, for the reason above. Running this command again goes on from here.")
    stamp.write_text(wanted)


def run(arguments: list[str]) -> NoReturn:
    libraries: dict[str, tuple[str, str, str]] = {}
    if arguments[:1] not in (["run"], ["runs"], ["doctor"], ["--help"], ["-h"], ["--version"]):
        x11, wayland = os.environ.get("DISPLAY"), os.environ.get("WAYLAND_DISPLAY")
        if sys.platform == "linux" and not (x11 or wayland or os.environ.get("QT_QPA_PLATFORM")):
            fail("There is no display for a window; `workbench run` needs none: packaging/run run --help")
        libraries = QT_LIBRARIES | (X11_LIBRARIES if x11 else {}) | (WAYLAND_LIBRARIES if wayland else {})
    ensure_system(libraries)
    ensure_venv("requirements.txt")
    os.execv(BIN / "workbench", ["workbench", *arguments])


def test(arguments: list[str]) -> NoReturn:
    ensure_system(QT_LIBRARIES | TEST_PROGRAMS)
    ensure_venv("requirements-dev.txt")
    failed = [
        " ".join(check)
        for check in ([("pytest", *arguments)] if arguments else CHECKS)
        if subprocess.call([BIN / check[0], *check[1:]], cwd=ROOT)
    ]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    {"run": run, "test": test}[sys.argv[1]](sys.argv[2:])
