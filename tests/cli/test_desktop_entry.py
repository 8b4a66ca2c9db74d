import configparser
import shutil
import subprocess
import sys
import xml.etree.ElementTree as ET

import pytest

from tests.support.runs import workbench
from tests.support.waiting import until
from workbench.store.import_export.find_runs import BUNDLE_SUFFIX
from workbench.system.desktop.xdg_menu import ENTRY, write_menu_files
from workbench.util.resources import RESOURCES


def entry_in(data):
    entry = configparser.ConfigParser(interpolation=None)
    entry.read(data / ENTRY, encoding="utf-8")
    return entry


def ours_in(data):
    return sorted(str(each.relative_to(data)) for each in data.rglob("agent-workbench.*"))


def test_the_entry_is_added_and_removed_and_other_entries_stay(tmp_path):
    data = tmp_path / "user/.local/share"
    (other := data / "applications/other.desktop").parent.mkdir(parents=True)
    other.write_text("[Desktop Entry]\n")
    for _ in range(2):
        added = workbench("--add-to-menu")
        assert (added.returncode, str(data / ENTRY) in added.out) == (0, True)
    assert ours_in(data) == [
        "applications/agent-workbench.desktop",
        "icons/hicolor/scalable/apps/agent-workbench.svg",
        "mime/packages/agent-workbench.xml",
    ]
    entry = entry_in(data)
    assert entry["Desktop Entry"]["TryExec"] == sys.executable
    assert entry["Desktop Entry"]["Exec"].endswith(" -P -m workbench %f")
    assert entry["Desktop Action tour"]["Exec"].endswith(" -P -m workbench --tour")
    assert "no longer in your menu" in workbench("--remove-from-menu").out
    assert (ours_in(data), other.exists()) == ([], True)
    assert "no menu entry" in workbench("--remove-from-menu").out


def test_it_goes_where_xdg_data_home_says_and_needs_no_indexer(tmp_path):
    done = workbench("--add-to-menu", env={"XDG_DATA_HOME": str(tmp_path / "mine"), "PATH": ""})
    assert (done.returncode, len(ours_in(tmp_path / "mine"))) == (0, 3)


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    done = workbench("--add-to-menu", env={"XDG_DATA_HOME": str(tmp_path / "file")})
    assert done.returncode == 2
    assert f"Cannot write {tmp_path}/file/applications" in done.err


def test_the_entry_the_file_type_and_the_appstream_data_agree(tmp_path):
    write_menu_files(tmp_path, ["workbench"])
    [kind] = ET.parse(RESOURCES / "desktop/mime.xml").getroot()
    about = ET.parse(RESOURCES / "desktop/metainfo.xml")
    assert kind.find("{*}glob").get("pattern") == f"*{BUNDLE_SUFFIX}"
    assert entry_in(tmp_path)["Desktop Entry"]["MimeType"] == f"{kind.get('type')};"
    assert about.findtext("provides/mediatype") == kind.get("type")
    assert f"applications/{about.findtext('launchable')}" == ENTRY


@pytest.mark.skipif(not shutil.which("gio"), reason="GLib's gio is not installed")
async def test_a_desktop_starts_a_command_whatever_its_path_holds(tmp_path, folder):
    program = folder / 'it\'s "a" $HOME `b` \\ (c)'
    program.write_text(f'#!/bin/sh\nprintf "%s|" "$@" > {tmp_path}/told\n')
    program.chmod(0o755)
    write_menu_files(tmp_path, [str(program), "100%f"])
    env = {"DBUS_SESSION_BUS_ADDRESS": "disabled:", "HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}
    subprocess.run([shutil.which("gio"), "launch", tmp_path / ENTRY, folder], env=env, check=True)
    await until(lambda: (tmp_path / "told").exists() and (tmp_path / "told").read_text())
    assert (tmp_path / "told").read_text() == f"100%f|{folder}|"
