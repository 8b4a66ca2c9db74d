"""What the user has decided about each folder. It lies with their settings, where no folder can reach it."""

from pathlib import Path

from pydantic import Field, ValidationError

from workbench.core.errors import SettingsError
from workbench.core.home import Home
from workbench.core.model import Frozen, problems_in
from workbench.core.permissions import Permissions
from workbench.core.settings import read_object, save_values


class FolderChoices(Frozen):
    # Digests of the folder's own set-up, as it was when the user agreed to it or declined it.
    trusted: str = ""
    declined: str = ""
    # By name, the digest of each file that was agreed to, so that a later question can say what changed.
    trusted_files: dict[str, str] = Field(default_factory=dict)
    # Its deny and ask rules of that time. They hold on while a changed set-up is not agreed to.
    restrictions: Permissions = Permissions()
    permissions: Permissions = Permissions()


def choices_for(home: Home, folder: Path) -> FolderChoices:
    try:
        return FolderChoices.model_validate(read_object(home.folders_file).get(str(folder), {}))
    except ValidationError as error:
        raise SettingsError(f"Correct {home.folders_file}, under {folder}: {problems_in(error)}.") from None


def save_choices(home: Home, folder: Path, **changes: object) -> None:
    known = choices_for(home, folder).model_dump(mode="json", by_alias=True, exclude_defaults=True)
    save_values(home.folders_file, {str(folder): known | changes})
