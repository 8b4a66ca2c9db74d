"""The folders in which Workbench keeps its settings and data.

The window imports this before its first paint, so it must stay light.
"""

import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, get_args

from workbench.util import jsonc
from workbench.util.atomic_files import read_small

Appearance = Literal["system", "light", "dark"]
# The name of the desktop entry and of the icon.
APP_ID = "agent-workbench"
BUNDLE_SUFFIX = ".workbench"


@dataclass(frozen=True)
class AppDirs:
    config: Path
    data: Path

    @classmethod
    def find(cls) -> "AppDirs":
        """Returns the platform's usual folders, unless `WORKBENCH_HOME` names one folder for both."""
        if override := os.environ.get("WORKBENCH_HOME"):
            folder = Path(os.path.expanduser(override)).resolve()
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

    @cached_property
    def window_file(self) -> Path:
        return self.data / "window.json"

    @cached_property
    def learned_capabilities_file(self) -> Path:
        return self.data / "learned_capabilities.json"

    @cached_property
    def log_file(self) -> Path:
        return self.data / "workbench.log"

    def appearance(self) -> Appearance:
        """Reads only the theme, for the first paint. Errors are reported when the settings are loaded."""
        try:
            text = jsonc.decode(read_small(self.settings_file))
            theme: Appearance = json.loads(jsonc.to_strict_json(text))["theme"]
        except (OSError, ValueError, LookupError, TypeError):
            return "system"
        return theme if theme in get_args(Appearance) else "system"
