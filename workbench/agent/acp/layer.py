"""The overlay that takes an agent's changes until they are reviewed. It outlasts a Stop and a crash."""

import os
import time
from collections.abc import Iterable
from pathlib import Path

from workbench.core.base_model import FrozenModel
from workbench.core.run_summary import RunSummary
from workbench.util.atomic_files import remove_tree, write_private
from workbench.workspace.git.repository import find_repository
from workbench.workspace.sandbox import overlay
from workbench.workspace.sandbox.layer import Layer


class LayerInfo(FrozenModel):
    agent: str
    # The checkpoint of the folder as the agent found it, and the time just after that.
    tree: str
    started_ns: int
    # How many rewinds and undos the run had had then.
    undos: int = 0
    # Whether only what is too big for a review is left to ask about.
    is_reviewed: bool = False


def count_undos(summary: RunSummary) -> int:
    return summary.branches + summary.restores


class AgentLayer:
    """Its methods use the disk."""

    def __init__(self, run_directory: Path) -> None:
        self.directory = Path(os.path.realpath(run_directory / "agent-layer"))
        self.upper = self.directory / "upper"
        self._info_file = self.directory / "layer.json"

    @property
    def exists(self) -> bool:
        return self._info_file.exists()

    def has_changes(self) -> bool:
        return self.exists and bool(os.listdir(self.upper))

    def create(self, folder: Path, agent: str, tree: str, undos: int) -> None:
        assert not self.exists, "a layer is reviewed before the next one is made"
        self.remove()
        self.directory.mkdir(0o700)
        overlay.prepare(self.directory, Layer(folder))
        (self.directory / "empty.json").write_text("{}")
        self.save(LayerInfo(agent=agent, tree=tree, started_ns=time.time_ns(), undos=undos))

    def load(self) -> LayerInfo:
        return LayerInfo.model_validate_json(self._info_file.read_bytes())

    def save(self, info: LayerInfo) -> None:
        write_private(self._info_file, info.to_json().encode())

    def remove(self) -> None:
        # This goes first, so that a layer which is half removed is never reviewed.
        self._info_file.unlink(missing_ok=True)
        if self.directory.exists():
            remove_tree(self.directory)

    def mounts_around(
        self, folder: Path, project: Path, hidden: Iterable[str]
    ) -> tuple[list[str], list[str]]:
        """Returns the arguments for bwrap that come before the overlay's, and those that come after it."""
        before = ["--unshare-user", "--dev-bind", "/", "/"]
        if project != folder:
            before += ["--ro-bind", str(project), str(project)]
        after = []
        if repository := find_repository(folder):
            for path in sorted({repository.git_dir, repository.common_dir, folder / ".git"}):
                after += ["--ro-bind-try", str(path), str(path)]
        for name in hidden:
            path = Path(os.path.realpath(folder / name))
            if path.is_dir():
                after += ["--tmpfs", str(path)]
            elif path.exists():
                after += ["--ro-bind", str(self.directory / "empty.json"), str(path)]
        return before, [*after, "--chdir", str(folder)]
