"""Where Workbench keeps things, and the user's `settings.json`."""

import json
import os
import secrets
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import platformdirs
from pydantic import ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from workbench.core.errors import SettingsError, cause_of
from workbench.core.model import Frozen, problems_in
from workbench.core.options import BaseUrl, Options

Appearance = Literal["system", "light", "dark"]

# Never passed on to a command.
KEY_VARIABLES = ("WORKBENCH_API_KEY", "OPENAI_API_KEY")


@dataclass(frozen=True)
class Home:
    config: Path
    data: Path

    @classmethod
    def find(cls) -> "Home":
        if chosen := os.environ.get("WORKBENCH_HOME"):
            folder = Path(chosen).expanduser().resolve()
            return cls(folder, folder)
        folders = platformdirs.PlatformDirs("workbench", appauthor=False)
        return cls(folders.user_config_path, folders.user_data_path)

    @property
    def settings_file(self) -> Path:
        return self.config / "settings.json"


class Settings(Frozen):
    model_config = ConfigDict(alias_generator=to_camel, extra="allow")

    provider: str = "openai-chat"
    base_url: BaseUrl = ""
    model: str = ""
    theme: Appearance = "system"
    editor: str = ""

    @property
    def options(self) -> Options:
        return Options(provider=self.provider, base_url=self.base_url, model=self.model)

    @property
    def notice(self) -> str:
        unknown = ", ".join(self.model_extra or ())
        return f"Workbench does not know these settings and ignores them: {unknown}." if unknown else ""


def load_settings(home: Home) -> Settings:
    return _validated(read_object(home.settings_file), home)


def save_settings(home: Home, **changes: str) -> Settings:
    """Changes the named settings and keeps all else in the file."""
    content = read_object(home.settings_file) | {to_camel(name): value for name, value in changes.items()}
    settings = _validated(content, home)
    write_object(home.settings_file, content)
    return settings


def _validated(content: dict[str, Any], home: Home) -> Settings:
    try:
        return Settings.model_validate(content)
    except ValidationError as error:
        raise SettingsError(f"Correct {home.settings_file}: {problems_in(error)}.") from None


def set_aside(path: Path) -> Path:
    """Renames a damaged file. Nothing that a user stored is ever deleted for being unreadable."""
    aside = path.with_name(f"{path.name}.damaged-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}")
    return path.rename(aside)


def set_aside_if_wiped(path: Path) -> str:
    """A crash can leave a file full of NUL bytes, which nobody can correct by hand. Says what was done."""
    try:
        data = path.read_bytes()
        if data and not data.strip(b"\0"):
            return f"{path.name} held only NUL bytes. It was set aside as {set_aside(path)}."
    except OSError:
        pass  # Reading it for its content reports that.
    return ""


def read_object(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes().strip() or b"{}")
    except FileNotFoundError:
        return {}
    except json.JSONDecodeError as error:
        raise SettingsError(f"Correct {path}, line {error.lineno}: {error.msg}.") from None
    except (OSError, ValueError, RecursionError) as error:
        raise SettingsError(f"Cannot read {path}: {cause_of(error)}.") from None
    if not isinstance(content, dict):
        raise SettingsError(f"Correct {path}: it must hold one JSON object.")
    return content


def write_object(path: Path, content: dict[str, Any]) -> None:
    try:
        write_private(path.resolve(), (json.dumps(content, indent=2) + "\n").encode())
    except OSError as error:
        raise SettingsError(f"Cannot save {path}: {cause_of(error)}.") from None


def write_private(path: Path, data: bytes, *, synced: bool = True) -> None:
    """Writes one of Workbench's own files: whole or not at all, and for this user alone."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".new-")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            if synced:
                os.fsync(descriptor)
        os.replace(temporary, path)
    except OSError:
        os.unlink(temporary)
        raise
