"""What all the runs of one process share."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workbench.core.settings import Home
from workbench.core.tools import Tool
from workbench.providers.http import Http
from workbench.store.folder_memory import FolderMemory
from workbench.store.store import Store
from workbench.tools import BUILT_IN


@dataclass(frozen=True)
class Services:
    home: Home
    store: Store
    # Whether anybody is there to answer a question.
    attended: bool
    http: Http = field(default_factory=Http)
    tools: dict[str, Tool[Any]] = field(default_factory=lambda: {tool.name: tool for tool in BUILT_IN})
    _folders: dict[Path, FolderMemory] = field(default_factory=dict)

    def memory_of(self, folder: Path) -> FolderMemory:
        if folder not in self._folders:
            own = self.home.config, self.home.data
            self._folders[folder] = FolderMemory(self.store.root, self.store.blobs, folder, excluded=own)
        return self._folders[folder]
