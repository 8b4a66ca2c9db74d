"""Where Workbench keeps things. The window imports this before its first paint, so it stays light."""

import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, get_args

from workbench.core import loose_json

Appearance = Literal["system", "light", "dark"]


@dataclass(frozen=True)
class Home:
    config: Path
    data: Path

    @classmethod
    def find(cls) -> "Home":
        if chosen := os.environ.get("WORKBENCH_HOME"):
            folder = Path(chosen).expanduser().resolve()
            return cls(folder, folder)
        import platformdirs

        folders = platformdirs.PlatformDirs("workbench", appauthor=False)
        return cls(folders.user_config_path, folders.user_data_path)

    @cached_property
    def settings_file(self) -> Path:
        return self.config / "settings.json"

    @cached_property
    def folders_file(self) -> Path:
        return self.config / "folders.json"

    def appearance(self) -> Appearance:
        """For the first paint. Whatever is wrong with the settings is reported when they are loaded."""
        try:
            chosen = json.loads(loose_json.strict(loose_json.decoded(self.settings_file.read_bytes())))[
                "theme"
            ]
        except (OSError, ValueError, RecursionError, LookupError, TypeError):
            return "system"
        return next((each for each in get_args(Appearance) if each == chosen), "system")
