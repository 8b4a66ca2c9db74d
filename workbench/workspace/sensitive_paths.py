"""Recognises files that hold secrets, and files whose content is later run without anyone being asked."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from workbench.core.errors import ToolError
from workbench.util.path_names import is_link
from workbench.workspace.files import read_file

PROTECTED_NAMES = frozenset({".git", ".workbench", ".claude", ".agents", ".mcp.json"})
SECRETS_AT_HOME = (
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".docker",
    ".password-store",
    ".mozilla",
    ".codex",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".git-credentials",
    ".vault-token",
    ".claude.json",
    ".bash_history",
    ".zsh_history",
    ".cargo/credentials.toml",
    ".claude/.credentials.json",
    ".config/gcloud",
    ".config/gh",
    ".config/google-chrome",
    ".config/chromium",
    ".local/share/keyrings",
    ".local/share/kwalletd",
    ".cache/huggingface/token",
    # These are of Windows.
    "_netrc",
    "AppData/Roaming/gcloud",
    "AppData/Roaming/GitHub CLI",
    "AppData/Roaming/gnupg",
    "AppData/Roaming/Mozilla",
    "AppData/Roaming/Microsoft/Credentials",
    "AppData/Roaming/Microsoft/Protect",
    "AppData/Roaming/Microsoft/Windows/PowerShell/PSReadLine",
    "AppData/Local/Microsoft/Credentials",
    "AppData/Local/Microsoft/Vault",
    "AppData/Local/Microsoft/Edge/User Data",
    "AppData/Local/Google/Chrome/User Data",
    # These are of macOS.
    "Library/Keychains",
    "Library/Cookies",
    "Library/Safari",
    "Library/Application Support/Firefox",
    "Library/Application Support/Google/Chrome",
)
_SECRET_NAME = re.compile(
    r"""
    \.env(?!.*\.(example|sample|template|dist|defaults)$)([._-].*)?  # .env and .env.local, but no template
    | .+\.env
    | id_(rsa|dsa|ecdsa|ed25519)(?!.*\.pub$).*  # SSH's private keys
    | .+\.(key|p12|pfx|jks|keystore|ppk)
    | \.(netrc|pypirc|pgpass|git-credentials)
    | credentials\.json
    """,
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)


def is_secret(name: str, content: Callable[[], bytes | None]) -> bool:
    """Says whether a file of that name holds secrets. Its content is read only if the name leaves a doubt."""
    if name.lower().endswith(".pem"):  # Most hold only certificates, which programs need.
        return b"PRIVATE KEY" in (content() or b"")
    return _SECRET_NAME.fullmatch(name) is not None


def is_secret_file(path: str) -> bool:
    try:
        # A virtual environment may be named .env too.
        return is_secret(os.path.basename(path), lambda: read_file(Path(path))) and not os.path.isdir(path)
    except (OSError, ToolError):
        return os.path.isfile(path)


def secrets_at_home() -> tuple[Path, ...]:
    home = Path(os.path.realpath(Path.home()))
    secrets = []
    for name in SECRETS_AT_HOME:
        # Resolving a path is slow, and most of these lie in a folder that does not exist.
        may_be_linked = os.path.lexists(home / name.partition("/")[0])
        secrets.append(Path(os.path.realpath(home / name)) if may_be_linked else home / name)
    return tuple(secrets)


def protected_part(path: Path, folder: Path) -> str | None:
    """Returns the protected name, such as `.git`, that a path in the folder leads through, if any."""
    names = {part.lower() for part in path.relative_to(folder).parts}
    return min(names & PROTECTED_NAMES, default=None)


class TooManyFilesError(ToolError):
    pass


def scan(
    root: Path, should_enter: Callable[[os.DirEntry[str]], bool], limit: int
) -> Iterator[os.DirEntry[str]]:
    """Yields every entry under `root`, ignored or not, the nearest first. It follows no link."""
    pending = deque([str(root)])
    count = 0
    while pending:
        try:
            with os.scandir(pending.popleft()) as found:
                entries = list(found)
        except OSError:
            continue
        for entry in entries:
            yield entry
            if entry.is_dir(follow_symlinks=False) and not is_link(entry) and should_enter(entry):
                pending.append(entry.path)
        count += len(entries)
        if count > limit:
            raise TooManyFilesError(f"{root} holds too many files to check for secrets.")
