"""Merges what an agent changed in its overlay with what the user saved in the folder meanwhile."""

import os
import sys
from collections.abc import Container
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from workbench.agent.acp.layer import AgentLayer, LayerInfo
from workbench.agent.history.file_history import state_of
from workbench.agent.tool_calls.changes.layer_choices import why_writing_is_denied
from workbench.core.file_state import FileState, Transition, is_same_state
from workbench.core.proposals import CommandPreview
from workbench.policy.path_access import PathPolicy
from workbench.store.blobs import Blobs
from workbench.workspace.checkpoints.restore import parent_folders
from workbench.workspace.checkpoints.state_diff import renames_in
from workbench.workspace.checkpoints.tree import content_unless_lost, differences, entry_at, is_skipped
from workbench.workspace.sandbox.overlay import Effects, effects_of
from workbench.workspace.text.three_way_merge import three_way_merge

_UNKNOWN = FileState(kind="other", ref="")


def read_effects(layer: AgentLayer, policy: PathPolicy, blobs: Blobs, skipped: Container[str]) -> Effects:
    """Returns how the overlay differs from the folder as it is now."""
    why_denied = partial(why_writing_is_denied, policy)
    # No file is dropped for having changed since the start, since the merge deals with those.
    return effects_of(layer.directory, policy.folders[0], sys.maxsize, blobs, why_denied, skipped)


@dataclass(frozen=True)
class LayerMerge:
    folder: Path
    info: LayerInfo
    blobs: Blobs

    def merged(self, effects: Effects, current_tree: str) -> CommandPreview:
        """`current_tree` is a snapshot from after the effects were read."""
        changed_meanwhile = {}
        # These folders are not in checkpoints, so all that is known is that something in them changed.
        changed_folders = set()
        for path, old, new in differences(self.blobs, self.info.tree, current_tree):
            changed_meanwhile[path] = _UNKNOWN if is_skipped(old) else state_of(old)
            if is_skipped(old) or is_skipped(new):
                changed_folders.add(path)
        files = {}
        clashes = []
        for name, change in effects.files.items():
            base = changed_meanwhile.get(name, change.before)
            if name not in changed_meanwhile and change.before:
                is_in_changed_folder = not changed_folders.isdisjoint(parent_folders(name))
                if is_in_changed_folder or self._has_changed_unrecorded(name):
                    base = _UNKNOWN
            if is_same_state(base, change.before):
                files[name] = change
            elif is_same_state(base, change.after):
                continue  # Only the user has changed it.
            elif (merged := self._merge_file(base, change)) is None:
                files[name] = self._with_agents_lines(base, change)
                clashes.append(name)
            elif merged != change.before:
                files[name] = Transition(before=change.before, after=merged)
        # A file that the agent has moved onto one that clashes must not be deleted alone.
        clashes += [old for old, new in renames_in(effects.files).items() if new in clashes and old in files]
        return CommandPreview(
            command="",
            output="",
            exit_code=0,
            directory="",
            files=files,
            folders=effects.folders,
            dropped=effects.dropped,
            agent=self.info.agent,
            clashes=tuple(dict.fromkeys(clashes)) or None,
        )

    def _has_changed_unrecorded(self, name: str) -> bool:
        """Says whether a file that checkpoints leave out, such as an ignored one, was saved meanwhile."""
        path = self.folder / name
        is_newer = os.path.lexists(path) and path.lstat().st_ctime_ns > self.info.started_ns
        return is_newer and is_skipped(entry_at(self.blobs, self.info.tree, name))

    def _with_agents_lines(self, base: FileState | None, change: Transition) -> Transition:
        """Keeps those of the user's changes that clash with none of the agent's."""
        merged = self._merge_file(base, change, prefers_agent=True)
        return Transition(before=change.before, after=merged) if merged else change

    def _merge_file(
        self, base: FileState | None, change: Transition, *, prefers_agent: bool = False
    ) -> FileState | None:
        ours, theirs = change.before, change.after
        if base is None or ours is None or theirs is None:
            return None
        contents = []
        for state in (base, ours, theirs):
            data = content_unless_lost(self.blobs, state.ref) if state.kind == "file" else None
            if data is None:
                return None
            contents.append(data)
        merged = three_way_merge(contents[0], contents[1], contents[2], prefers_theirs=prefers_agent)
        if merged is None:
            return None
        mode = ours.mode if theirs.mode == base.mode else theirs.mode
        return FileState(kind="file", ref=self.blobs.put(merged), mode=mode)
