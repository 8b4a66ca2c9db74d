"""What a package puts in `share/`: the menu's files, and the AppStream data for software centres."""

import shutil
from pathlib import Path

from workbench.system.desktop.xdg_menu import write_menu_files
from workbench.util.resources import RESOURCES


def write_desktop_files(share: Path, command: list[str]) -> None:
    write_menu_files(share, command)
    folder = share / "metainfo"
    folder.mkdir()
    shutil.copyfile(
        RESOURCES / "desktop/metainfo.xml", folder / "local.agent_workbench.workbench.metainfo.xml"
    )
