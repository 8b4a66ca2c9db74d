"""Keeps every test away from the real home folder, keyring and network, and runs `async def` tests."""

import asyncio
import contextlib
import gc
import inspect
import os
import socket

import pytest
from hypothesis import settings

from tests.support.cloud_server import CloudServer
from tests.support.git import LINES, give_git_an_identity
from tests.support.history import commit_all
from tests.support.model_server import ModelServer
from tests.support.runs import Runs
from tests.support.scripted_agent import ScriptedAgent
from workbench.config.app_dirs import AppDirs
from workbench.config.presets import key_variables
from workbench.providers import discovery
from workbench.providers.key_command import saved_key
from workbench.providers.routes.catalog import cloud_credentials
from workbench.system.process import taken_variables

os.environ["QT_QPA_PLATFORM"] = os.environ.get("WORKBENCH_TEST_PLATFORM", "offscreen")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_VENDOR_PREFIXES = tuple("ANTHROPIC_ AWS_ AZURE_ CLOUD_ML_ CLOUDSDK_ GCE_ GOOGLE_ OLLAMA_ OPENAI_".split())
# Left to themselves, the clouds' libraries ask a metadata address for credentials.
_NO_METADATA_LOOKUP = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
}
os.environ.update(_NO_METADATA_LOOKUP)  # google-auth reads its variable when it is imported.


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in list(os.environ):
        if (
            name.startswith(("XDG_", "GIT_", "OTEL_", "DBUS_", *_VENDOR_PREFIXES))
            or name.lower().endswith("_proxy")
            or name in key_variables()
        ):
            monkeypatch.delenv(name)
    for name, value in _NO_METADATA_LOOKUP.items():
        monkeypatch.setenv(name, value)
    # These last as long as the process.
    cloud_credentials.cache_clear()
    saved_key.cache_clear()
    taken_variables.clear()
    (tmp_path / "user").mkdir(mode=0o700)
    for name in ("HOME", "XDG_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "user"))
    monkeypatch.setenv("SHELL", "/bin/true")  # A real one would run this machine's /etc/profile.
    monkeypatch.setenv("WORKBENCH_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    monkeypatch.setattr(discovery, "local_presets", list)  # Those ports are not a test's own.
    connect = socket.socket.connect

    def loopback_only(self, address):
        is_own = address.startswith(str(tmp_path)) if isinstance(address, str) else address[0] == "127.0.0.1"
        assert is_own, f"a test tried to reach {address}"
        return connect(self, address)

    monkeypatch.setattr(socket.socket, "connect", loopback_only)
    return AppDirs.find()


@pytest.fixture
def folder(tmp_path):
    path = tmp_path.resolve() / "café shop"
    path.mkdir()
    return path


@pytest.fixture
def repository(home, folder):
    """The folder as a repository with one commit, of a user who has told git their name."""
    give_git_an_identity()
    commit_all(folder, {"a": LINES, "b": LINES, ".gitignore": ".env\nbuild/\n"})
    return folder


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running
    assert not running.rejected


@pytest.fixture
def cloud():
    with CloudServer() as running:
        yield running


@pytest.fixture
def closed_url():
    """A loopback address that is ours and refuses connections."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}/v1"


@pytest.fixture
def cleanup():
    """Closed on the test's own loop, when it ends."""
    return contextlib.AsyncExitStack()


@pytest.fixture
def agent(home, tmp_path):
    """The ACP agent `scripted`."""
    return ScriptedAgent(home, tmp_path / "scripted-agent")


@pytest.fixture
def runs(home, folder, server, cleanup):
    return Runs(home, folder, server, cleanup)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    fixtures = pyfuncitem.funcargs
    unhandled = []

    async def test():
        asyncio.get_running_loop().set_exception_handler(lambda loop, context: unhandled.append(context))
        async with fixtures.get("cleanup") or contextlib.nullcontext():
            await pyfuncitem.obj(
                **{name: fixtures[name] for name in inspect.signature(pyfuncitem.obj).parameters}
            )

    with asyncio.Runner(loop_factory=fixtures.get("loop_factory")) as runner:
        runner.run(test())
    assert not unhandled
    return True


def pytest_collection_finish():
    """The imported modules and the tests stay to the end, so no garbage collection need go through them."""
    gc.freeze()


@pytest.fixture
def keyring(monkeypatch):
    """Gives the test a keyring of its own, and returns its passwords."""
    from keyring import backend, core

    passwords = {}

    class KeyringInMemory(backend.KeyringBackend):
        priority = 0

        def get_password(self, service, username):
            return passwords.get((service, username))

        def set_password(self, service, username, password):
            passwords[service, username] = password

        def delete_password(self, service, username):
            del passwords[service, username]

    monkeypatch.setattr(core, "_keyring_backend", KeyringInMemory())
    return passwords
