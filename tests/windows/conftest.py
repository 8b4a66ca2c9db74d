"""The Windows tests drive the installed `workbench` command against a scripted model."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.model_server import ModelServer


class Workbench:
    def __init__(self, folder, home, server):
        self.folder, self.home, self.server = folder, home, server
        self.program = Path(sys.executable).parents[1] / "bin/workbench.exe"
        self.env = os.environ | {
            "WORKBENCH_HOME": str(home),
            "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
        }
        self.model = ["--base-url", server.url, "--model", "mock"]

    def settings(self, **content):
        self.home.mkdir(exist_ok=True)
        (self.home / "settings.json").write_text(json.dumps(content))

    def __call__(self, *arguments):
        argv = [self.program, *arguments]
        return subprocess.run(
            argv, cwd=self.folder, env=self.env, input="", capture_output=True, encoding="utf-8", timeout=90
        )

    def play(self, *replies, flags=("--mode", "bypass"), prompt="Go."):
        """Returns the results as the model got them."""
        self.server.script(*replies)
        done = self("run", prompt, *self.model, *flags)
        assert done.returncode == 0, done.stderr
        return self.server.results

    @property
    def last_run(self):
        return json.loads(self("runs", "list", "--json").stdout.splitlines()[0])["id"]


@pytest.fixture
def workbench(tmp_path):
    folder = tmp_path.resolve() / "café shop"
    folder.mkdir()
    with ModelServer() as server:
        yield Workbench(folder, tmp_path / "home", server)
