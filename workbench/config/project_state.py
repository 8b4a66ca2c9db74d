"""What the user has decided about each project: whether it is trusted, its saved rules and its check.

This is stored beside the user's settings, where no project can change it.
"""

from pathlib import Path

from pydantic import Field

from workbench.config.app_dirs import AppDirs
from workbench.config.check_settings import CheckSettings
from workbench.config.claude_settings import ClaudeSettings
from workbench.config.settings_file import JsonFile
from workbench.config.settings_writer import save_values
from workbench.core.base_model import FrozenModel
from workbench.core.options import Permissions

# The limit is high because the file lists every configuration file of every trusted project.
_MAX_BYTES = 20_000_000


class ProjectState(FrozenModel):
    # Digests of the project's configuration at the time when the user trusted or declined it.
    trusted: str = ""
    declined: str = ""
    # The digest of each trusted file by its name, so that a later question can say what changed.
    trusted_files: dict[str, str] = Field(default_factory=dict)
    # The trusted configuration's deny and ask rules. They still apply while a changed one is not trusted.
    restrictions: Permissions = Permissions()
    # The same for its other keys that restrict, with one entry for each settings file.
    restricting_keys: tuple[ClaudeSettings, ...] = ()
    # The same two digests for the project's files that only ACP agents read, such as `.codex`.
    trusted_for_agents: str = ""
    declined_for_agents: str = ""
    # The rules that the user has saved for this project.
    permissions: Permissions = Permissions()
    # The check's settings that the user has changed in the window. They replace those of the files.
    check: CheckSettings | None = None

    @property
    def check_values(self) -> dict[str, object]:
        return self.check.model_dump(exclude_unset=True) if self.check else {}


def read_project_states(home: AppDirs) -> JsonFile:
    return JsonFile.read(home.folders_file, _MAX_BYTES)


def load_project_state(home: AppDirs, folder: Path) -> ProjectState:
    file = read_project_states(home)
    return file.validated(ProjectState, file.content.get(str(folder), {}), within=(str(folder),))


def save_project_state(home: AppDirs, folder: Path, **changes: object) -> None:
    saved = load_project_state(home, folder).model_dump(mode="json", by_alias=True, exclude_unset=True)
    save_values(home.folders_file, {str(folder): saved | changes}, _MAX_BYTES)
