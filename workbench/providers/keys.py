"""API keys. Each is kept under its server's address and goes to no other."""

import contextlib
import os
from pathlib import Path
from urllib.parse import urlsplit

from workbench.core.errors import SettingsError, cause_of
from workbench.core.settings import Home, read_object, write_object

_SERVICE = "workbench"
_VENDOR_VARIABLES = {"https://api.openai.com": "OPENAI_API_KEY"}


def _server(base_url: str) -> str:
    parts = urlsplit(base_url)
    return f"{parts.scheme}://{parts.netloc}".lower()


def key_file(home: Home) -> Path:
    return home.config / "keys.json"


def find_key(home: Home, base_url: str) -> str:
    """Empty when there is none, as for most local servers. The keyring may block."""
    server = _server(base_url)
    key = (
        os.environ.get("WORKBENCH_API_KEY")
        or read_object(key_file(home)).get(server)
        or _from_keyring(server)
        or os.environ.get(_VENDOR_VARIABLES.get(server, ""))
    )
    return checked_key(str(key or ""))


def checked_key(key: str) -> str:
    key = key.strip()
    if not (key.isascii() and key.isprintable()):
        raise SettingsError("The key holds a line break or a character that no key has; paste it again.")
    return key


def _from_keyring(server: str) -> str | None:
    import keyring

    # Backends raise errors of their own, and a locked keyring must not bar a server that needs no key.
    with contextlib.suppress(Exception):
        return keyring.get_password(_SERVICE, server)
    return None


def has_keyring() -> bool:
    import keyring

    return bool(keyring.get_keyring().priority > 0)


def save_key(home: Home, base_url: str, key: str, *, in_file: bool) -> None:
    import keyring

    server, key, filed = _server(base_url), checked_key(key), read_object(key_file(home))
    if in_file:
        write_object(key_file(home), filed | {server: key})
        return
    try:
        keyring.set_password(_SERVICE, server, key)
    except Exception as error:
        raise SettingsError(
            f"The keyring did not take the key ({cause_of(error)}); keep it in a file."
        ) from None
    if filed.pop(server, None) is not None:
        write_object(key_file(home), filed)
