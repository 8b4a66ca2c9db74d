"""Installs the Windows installer under Wine, takes the tour, runs the Windows tests, and uninstalls it.

Wine runs in a network namespace that has only loopback, and in a new copy of its prefix each time.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from check_deb import CheckError, require, until, virtual_screen
from contents import ROOT
from make_installer import WORK, fetch_from_conda, make_installer, run_uv

from workbench.config.app_dirs import BUNDLE_SUFFIX

WINE = WORK / "wine"
_TEST_TOOLS = WORK / "test-tools"
_SCREENSHOT = WORK / "review.png"
_INSIDE = "--inside-namespace"
_TIMEOUT_SECONDS = 600


def _as_windows_path(path: Path) -> str:
    return f"Z:{path}".replace("/", "\\")


class Windows:
    """A new user's Windows, with the bash that Git for Windows would bring."""

    def __init__(self, scratch: Path, display: str) -> None:
        prefix = scratch / "prefix"
        shutil.copytree(WINE / "prefix", prefix, symlinks=True)
        (self.user,) = [each for each in (prefix / "drive_c/users").iterdir() if each.name != "Public"]
        self.app = self.user / "AppData/Local/Programs/Workbench"
        self.link = self.user / "AppData/Roaming/Microsoft/Windows/Start Menu/Programs/Workbench.lnk"
        self._log = scratch / "output"
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(scratch),
            "USER": self.user.name,
            "XDG_RUNTIME_DIR": str(scratch),
            "DISPLAY": display,
            "WINEPREFIX": str(prefix),
            "WINEPATH": _as_windows_path(WINE / "conda/Library/usr/bin"),
        }

    def start(self, *argv: str | Path) -> subprocess.Popen[bytes]:
        """Wine takes only pipes for the standard streams, and its services keep them open."""
        pipeline = [
            "bash",
            "-c",
            'set -o pipefail; : | "$@" 2>&1 | cat >"$0"',
            self._log,
            WINE / "wine",
            *argv,
        ]
        return subprocess.Popen(pipeline, env=self.env, cwd=self.user)

    def run(self, *argv: str | Path, may_fail: bool = False) -> str:
        code = self.start(*argv).wait(_TIMEOUT_SECONDS)
        printed = self._log.read_text(errors="replace")
        require(may_fail or code == 0, f"{argv[0]} ended with code {code}:\n{printed}")
        return printed

    def server(self, option: str) -> None:
        subprocess.run([WINE / "root/usr/lib/wine/wineserver", option], env=self.env, check=False)

    def lines(self, *arguments: str) -> list[dict[str, Any]]:
        printed = self.run(self.app / "bin/workbench.exe", "runs", *arguments, "--json")
        return [json.loads(line) for line in printed.splitlines()]

    def registry(self, key: str) -> str:
        return self.run("reg", "query", f"HKCU\\{key}", "/s", may_fail=True)

    def x11(self, *argv: str | Path) -> str:
        return subprocess.run(argv, env=self.env, capture_output=True, text=True, check=False).stdout


def install(windows: Windows, installer: Path) -> None:
    windows.run(installer, "/S")
    require(windows.link.exists(), "There is no entry in the Start menu.")
    require("Workbench\\bin" in windows.registry("Environment"), "The command is not on the PATH.")
    require(
        "Workbench.Run" in windows.registry(f"Software\\Classes\\{BUNDLE_SUFFIX}"), "Bundles have no type."
    )
    for name in ("README.txt", "openssl", "python", "PySide6_Essentials/LGPL-3.0.txt"):
        require((windows.app / "licences" / name).exists(), f"The licences lack {name}.")
    printed = windows.run(windows.app / "bin/workbench.exe", "doctor")
    require(" on windows" in printed, f"Qt does not start:\n{printed}")
    print("It installs, with its Start menu entry, command, file type and licences.")


def take_tour(windows: Windows) -> None:
    """Applies the tour's edit. Its command is denied, since under Wine bash cannot start a second program."""
    argv: list[str | Path] = [windows.app / "python/pythonw.exe", "-P", "-m", "workbench", "--tour"]
    window = subprocess.Popen(
        [WINE / "wine", *argv],
        env=windows.env,
        cwd=windows.user,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    (found, *_) = until(
        lambda: windows.x11("xdotool", "search", "--onlyvisible", "--name", "Workbench").split(), "the window"
    )
    windows.x11("xdotool", "windowfocus", "--sync", found)

    def answer_when_asked() -> bool:
        runs = windows.lines("list")
        if not runs:
            windows.x11("xdotool", "key", "Return")
        elif runs[0]["status"] == "waiting":
            asked = [
                each for each in windows.lines("show", runs[0]["id"]) if each["type"] == "approval.requested"
            ]
            is_edit = asked[-1]["proposal"]["kind"] == "edit"
            if is_edit:
                windows.x11("import", "-window", "root", _SCREENSHOT)
            windows.x11("xdotool", "key", "ctrl+shift+Return" if is_edit else "ctrl+shift+BackSpace")
            time.sleep(1)
        return bool(runs) and runs[0]["status"] == "completed"

    until(answer_when_asked, "the end of the tour")
    require(
        windows.start(windows.app / "uninstall.exe", "/S", f"_?={_as_windows_path(windows.app)}").wait() != 0,
        "It was uninstalled while it ran.",
    )
    windows.x11("xdotool", "key", "ctrl+q")
    require(window.wait(30) == 0, "The window did not quit cleanly.")
    (sample,) = windows.user.glob("AppData/Local/**/runs/*/*/checkout.sh")
    require(
        sample.read_bytes() != (ROOT / "resources/tour/sample/checkout.sh").read_bytes(),
        "The sample was not fixed.",
    )
    print(f"The tour's edit was reviewed and applied. {_SCREENSHOT} shows the review.")


def run_tests(windows: Windows, arguments: list[str]) -> None:
    # The installed Python ignores PYTHONPATH. The checkout comes last, so the installed Workbench is tested.
    program = "import sys; sys.path += sys.argv[1:3]; import pytest; sys.exit(pytest.main(sys.argv[3:]))"
    suite = ROOT / "tests/windows"
    options = [
        f"--confcutdir={_as_windows_path(suite)}",
        "-c",
        _as_windows_path(suite / "pytest.ini"),
        *arguments,
    ]
    paths = map(_as_windows_path, (_TEST_TOOLS, ROOT, suite))
    print(windows.run(windows.app / "python/python.exe", "-B", "-c", program, *paths, *options))


def uninstall(windows: Windows) -> None:
    windows.run(windows.app / "uninstall.exe", "/S")
    until(lambda: not windows.app.exists() and not windows.link.exists(), "the program to be removed")
    until(
        lambda: (
            "DisplayName"
            not in windows.registry(r"Software\Microsoft\Windows\CurrentVersion\Uninstall\Workbench")
        ),
        "its entry to be removed",
    )
    require("Workbench" not in windows.registry("Environment"), "The command is still on the PATH.")
    require(any(windows.user.glob("AppData/Local/**/runs/*/*/checkout.sh")), "The tour's run was deleted.")
    print("It uninstalls, and keeps the user's runs.")


def check(installer: Path, test_arguments: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch, virtual_screen() as display:
        windows = Windows(Path(scratch), display)
        windows.server("--persistent")
        try:
            # This starts Wine's services, which would otherwise hold on to the next program's pipes.
            subprocess.run(
                [WINE / "wine", "wineboot"],
                env=windows.env,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                check=True,
            )
            install(windows, installer)
            take_tour(windows)
            run_tests(windows, test_arguments)
            uninstall(windows)
        finally:
            windows.server("--kill")
            windows.server("--wait")


def main(arguments: list[str]) -> int:
    """The arguments are an installer, and then any for pytest."""
    if arguments[:1] == [_INSIDE]:
        check(Path(arguments[1]), arguments[2:])
        return 0
    installer = Path(arguments[0]).resolve() if arguments else make_installer()
    if not (WINE / "conda/Library/usr/bin/bash.exe").exists():
        fetch_from_conda(WINE / "conda", "icu=78", "m2-bash")
    subprocess.run(["bash", Path(__file__).with_name("windows") / "set-up-wine", WINE], check=True)
    run_uv(f"--target={_TEST_TOOLS}", "--constraint", ROOT / "packaging/requirements-dev.txt", "pytest")
    isolated = ["bwrap", "--unshare-net", "--die-with-parent", "--dev-bind", "/", "/"]
    return subprocess.call(
        [*isolated, sys.executable, "-E", "-u", __file__, _INSIDE, installer, *arguments[1:]]
    )


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except (CheckError, subprocess.SubprocessError) as error:
        sys.exit(f"The check failed. {error}")
