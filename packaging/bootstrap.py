"""Sets up what the commands in `packaging/` need, with the standard library alone."""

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
# Apart, so that no development tool gets into the app.
BUILD_VENV = ROOT / "build/venv"

# What Qt loads from the system, with the package that has it for apt, dnf and pacman.
QT_LIBRARIES = {
    "libEGL.so.1": ("libegl1", "libglvnd-egl", "libglvnd"),
    "libGL.so.1": ("libgl1", "libglvnd-glx", "libglvnd"),
    "libglib-2.0.so.0": ("libglib2.0-0", "glib2", "glib2"),
    "libdbus-1.so.3": ("libdbus-1-3", "dbus-libs", "dbus"),
    "libfontconfig.so.1": ("libfontconfig1", "fontconfig", "fontconfig"),
    "libxkbcommon.so.0": ("libxkbcommon0", "libxkbcommon", "libxkbcommon"),
    "libgssapi_krb5.so.2": ("libgssapi-krb5-2", "krb5-libs", "krb5"),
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
TEST_PROGRAMS = {
    "bwrap": ("bubblewrap",) * 3,
    "git": ("git",) * 3,
    "rg": ("ripgrep",) * 3,
    "strace": ("strace",) * 3,
    "dbus-daemon": ("dbus-daemon", "dbus-daemon", "dbus"),
}
BUILD_PROGRAMS = {"objdump": ("binutils",) * 3}
# The .deb's dependencies are read off the system, so all that Qt links to has to be there.
LINKED_LIBRARIES = {
    "libwayland-client.so.0": ("libwayland-client0", "libwayland-client", "wayland"),
}
DEB_PROGRAMS = {"dpkg-shlibdeps": ("dpkg-dev",) * 3}
CHECK_PROGRAMS = {
    "Xvfb": ("xvfb",) * 3,
    "xdotool": ("xdotool",) * 3,
    "gio": ("libglib2.0-bin",) * 3,
    "appstreamcli": ("appstream",) * 3,
    "desktop-file-validate": ("desktop-file-utils",) * 3,
    "update-mime-database": ("shared-mime-info",) * 3,
}
WINDOWS_PROGRAMS = {"makensis": ("nsis", "mingw64-nsis", "nsis")}
WINE_PROGRAMS = {
    "Xvfb": ("xvfb",) * 3,
    "xdotool": ("xdotool",) * 3,
    "bwrap": ("bubblewrap",) * 3,
    "patchelf": ("patchelf",) * 3,
    "objdump": ("binutils",) * 3,
    "import": ("imagemagick",) * 3,
}
INSTALLERS = (
    ("apt-get", "apt-get update -qq && apt-get install -y -qq --no-install-recommends"),
    ("dnf", "dnf install -y"),
    ("pacman", "pacman -S --needed --noconfirm"),
)
WINDOWLESS = ("run", "runs", "doctor", "--help", "-h", "--version", "--add-to-menu", "--remove-from-menu")
CHECKS = (
    ("ruff", "check", "."),
    ("ruff", "format", "--check", "."),
    ("mypy",),
    ("mypy", "--platform=win32", "--cache-dir=.mypy_cache/win32"),
    ("mypy", "--platform=darwin", "--cache-dir=.mypy_cache/darwin"),
    ("lint-imports",),
    # Tests often wait for a process, so one worker more than there are cores keeps the cores busy.
    ("pytest", f"--numprocesses={min((os.cpu_count() or 1) + 1, 4)}", "--dist=worksteal"),
)


def fail(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(2)


def program_in(venv: Path, name: str) -> Path:
    return venv / "Scripts" / f"{name}.exe" if sys.platform == "win32" else venv / "bin" / name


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
            if sys.platform != "win32" and os.geteuid() != 0:
                fail(f"Workbench needs some system packages. Install them with:\n\n  sudo sh -c '{command}'")
            environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
            if subprocess.call(
                command, shell=True, env=environment, stdin=subprocess.DEVNULL, stdout=sys.stderr
            ):
                fail(f"This command failed: {command}")
            return
    fail(f"Workbench needs these, and knows no package manager here: {', '.join(needs)}.")


def ensure_system(libraries: dict[str, tuple[str, str, str]], venv: Path | None = VENV) -> None:
    if sys.platform != "linux":
        return
    needs = {name: packages for name, packages in libraries.items() if is_missing(name)}
    if venv and not program_in(venv, "pip").exists() and importlib.util.find_spec("ensurepip") is None:
        needs["venv"] = (f"python3.{sys.version_info.minor}-venv", "python3-pip", "python-pip")
    if needs:
        install(needs)


def ensure_venv(requirements: str, venv: Path = VENV) -> None:
    pins = ROOT / "packaging" / requirements
    wanted = hashlib.sha256(
        pins.read_bytes() + (ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)
    ).hexdigest()
    stamp = venv / f"{requirements}.installed"
    python, script = program_in(venv, "python"), program_in(venv, "pip")
    if python.exists() and stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Setting up {venv}. This happens once, and takes a minute.", file=sys.stderr)
    pip = [str(python), "-I", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    # One that was moved, or whose Python is gone, is made anew.
    usable = python.exists() and script.exists() and bytes(venv) in script.read_bytes()
    steps = [] if usable else [[sys.executable, "-I", "-m", "venv", "--clear", str(venv)]]
    steps += [[*pip, "-r", str(pins)], [*pip, "--no-deps", "--no-build-isolation", "--editable", str(ROOT)]]
    steps.append([str(python), "-I", "-m", "compileall", "-q", str(ROOT / "workbench")])
    for step in steps:
        if subprocess.call(step, stdin=subprocess.DEVNULL, stdout=sys.stderr):
            fail("The set-up failed, for the reason above. Running this command again goes on from here.")
    stamp.write_text(wanted)


def run(arguments: list[str]) -> NoReturn:
    libraries: dict[str, tuple[str, str, str]] = {}
    if not arguments or arguments[0] not in WINDOWLESS:
        x11, wayland = os.environ.get("DISPLAY"), os.environ.get("WAYLAND_DISPLAY")
        if sys.platform == "linux" and not (x11 or wayland or os.environ.get("QT_QPA_PLATFORM")):
            fail("There is no display for a window; `workbench run` needs none: packaging/run run --help")
        libraries = QT_LIBRARIES | (X11_LIBRARIES if x11 else {}) | (WAYLAND_LIBRARIES if wayland else {})
    ensure_system(libraries)
    ensure_venv("requirements.txt")
    os.execv(program_in(VENV, "workbench"), ["workbench", *arguments])


def test(arguments: list[str]) -> NoReturn:
    ensure_system(QT_LIBRARIES | TEST_PROGRAMS)
    ensure_venv("requirements-dev.txt")
    failed = [
        " ".join(check)
        for check in ([("pytest", *arguments)] if arguments else CHECKS)
        if subprocess.call([program_in(VENV, check[0]), *check[1:]], cwd=ROOT)
    ]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


def run_windows_script(
    name: str, programs: dict[str, tuple[str, str, str]], arguments: list[str]
) -> NoReturn:
    if not shutil.which("micromamba"):
        fail(
            "This takes Python for Windows from conda-forge, with micromamba. See https://mamba.readthedocs.io."
        )
    ensure_system(QT_LIBRARIES | programs, BUILD_VENV)
    ensure_venv("requirements-build.txt", BUILD_VENV)
    script = ROOT / "packaging/app" / name
    sys.exit(subprocess.call([program_in(BUILD_VENV, "python"), "-E", script, *arguments]))


def check_windows(arguments: list[str]) -> NoReturn:
    if sys.platform != "linux" or not shutil.which("apt-get") or os.geteuid() != 0:
        fail("Wine is set up from Debian's packages, so run this as root on Debian 12, as in a container.")
    run_windows_script("check_windows.py", WINDOWS_PROGRAMS | WINE_PROGRAMS, arguments)


def build(arguments: list[str]) -> NoReturn:
    if arguments == ["--windows"]:
        run_windows_script("make_installer.py", WINDOWS_PROGRAMS, [])
    if arguments:
        fail("packaging/build takes only --windows. It writes the app and its packages to dist/.")
    libraries = QT_LIBRARIES | X11_LIBRARIES | WAYLAND_LIBRARIES | LINKED_LIBRARIES
    if sys.base_prefix == "/usr":  # Debian's Python comes without the shared library that the app needs.
        name = f"libpython3.{sys.version_info.minor}"
        libraries[f"{name}.so.1.0"] = (name, "python3-libs", "python")
    ensure_system(libraries | BUILD_PROGRAMS | (DEB_PROGRAMS if shutil.which("apt-get") else {}), BUILD_VENV)
    ensure_venv("requirements-build.txt", BUILD_VENV)
    sys.exit(subprocess.call([program_in(BUILD_VENV, "python"), "-E", ROOT / "packaging/app/make.py"]))


def check_deb(arguments: list[str]) -> NoReturn:
    if not shutil.which("apt-get"):
        fail("A .deb can be checked only on Debian, Ubuntu and their kin.")
    ensure_system(CHECK_PROGRAMS, venv=None)
    os.execv(sys.executable, [sys.executable, str(ROOT / "packaging/app/check_deb.py"), *arguments])


if __name__ == "__main__":
    commands = {
        "run": run,
        "test": test,
        "build": build,
        "check-deb": check_deb,
        "check-windows": check_windows,
    }
    commands[sys.argv[1]](sys.argv[2:])
