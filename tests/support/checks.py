"""A small project with real pytest tests, and a way to take the sandbox away."""

import os
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

from tests.support.history import make_files
from tests.support.model_server import edit

# The sandbox has a /tmp of its own. If this environment lies there, the project gets a copy of pytest.
_IS_HIDDEN = Path(sys.prefix).resolve().is_relative_to("/tmp") or Path(sys.prefix).is_relative_to("/var/tmp")
_PYTHON = shlex.quote(os.path.realpath(sys.executable) if _IS_HIDDEN else sys.executable)
_VARIABLES = "PYTHONPATH=../packages PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTHONDONTWRITEBYTECODE="
PYTEST = f"{_VARIABLES} {_PYTHON} -m pytest -q"
FILLER = "".join(f"# line {number}\n" for number in range(12))
SHOP = f"RATE = 2\n{FILLER}\n\ndef total(price):\n    return price * RATE\n"
# Each of these breaks the test without the other.
RENAME = [edit("shop.py", "RATE = 2", "FACTOR = 2"), edit("shop.py", "* RATE", "* FACTOR")]


def make_shop(folder):
    test = "from shop import total\n\n\ndef test_total():\n    assert total(3) == 6\n"
    make_files(folder, {"shop.py": SHOP, "test_shop.py": test})
    if _IS_HIDDEN:
        packages = Path(sysconfig.get_path("purelib"))
        for name in ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments"):
            shutil.copytree(packages / name, folder.parent / "packages" / name)
        shutil.copy(packages / "py.py", folder.parent / "packages")


def break_the_sandbox(tmp_path, monkeypatch):
    make_files(
        tmp_path, {"bin/bwrap": "#!/bin/sh\necho 'No permissions to create a namespace' >&2; exit 1\n"}
    )
    (tmp_path / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
