"""What the window does for GNOME, Wayland, Windows and macOS, as far as it shows on any system."""

import os
import subprocess
import sys

from PySide6.QtCore import QSize
from PySide6.QtGui import QAction, QFileOpenEvent, QKeySequence

from tests.support.history import make_files
from tests.support.model_server import bash
from tests.support.waiting import until
from workbench.system.programs import NO_SHELL
from workbench.ui.actions import _MENUS, shortcut_of
from workbench.ui.controllers import open_runs
from workbench.ui.main_window import first_size

_FONTS = """
from PySide6.QtGui import QFont
from PySide6.QtWidgets import *
from workbench.ui.widgets.theme import theme
app = QApplication([])
kinds = QLabel, QPushButton, QMenu, QMenuBar, QCheckBox, QListView, QToolButton
for kind in kinds:
    app.setFont(QFont("Sans", 20), kind.__name__)
theme()
print({kind().font().pixelSize() for kind in kinds})
"""


def test_a_desktops_own_fonts_do_not_mix_with_ours():
    environment = os.environ | {"XDG_CURRENT_DESKTOP": "GNOME", "QT_QPA_PLATFORM": "offscreen"}
    assert subprocess.check_output([sys.executable, "-c", _FONTS], env=environment, text=True) == "{13}\n"


async def test_the_window_fits_a_short_screen_with_its_panel_and_title_bar(open_window):
    app = await open_window()
    size = first_size(QSize(960, 540))
    assert size.height() <= 540 - 80
    assert app.window.minimumSizeHint().boundedTo(size) == app.window.minimumSizeHint()


def test_on_macos_no_shortcut_clashes_with_the_systems_or_another():
    specs = [spec for menu in _MENUS.values() for spec in menu if spec]
    keys = [
        key.toString() for spec in specs for key in QKeySequence.listFromString(shortcut_of(spec, "darwin"))
    ]
    keys = [key for key in keys if key]
    assert {"Ctrl+M", "Ctrl+H", "Ctrl+Tab", "Ctrl+Shift+Tab", "Ctrl+Space", "Ctrl+`"}.isdisjoint(keys)
    assert len(keys) == len(set(keys))


async def test_only_three_actions_move_to_the_application_menu_of_macos(open_window):
    app = await open_window()
    moved = [
        action.objectName()
        for _, action in app.window.commands.listed
        if action.objectName() and action.menuRole() != QAction.MenuRole.NoRole
    ]
    assert sorted(moved) == ["about", "quit", "settings"]


async def test_a_folder_from_finder_is_opened(open_window, qapp, tmp_path):
    app = await open_window()
    app.window.finder.listen()
    other = tmp_path.resolve() / "other"
    other.mkdir()
    qapp.sendEvent(qapp, QFileOpenEvent(str(other)))
    await until(lambda: app.current.folder == other)


async def test_without_a_shell_the_first_screen_says_what_to_install(open_window, monkeypatch):
    monkeypatch.setattr(open_runs, "find_shell", lambda: None)
    app = await open_window()
    await until(lambda: NO_SHELL in app.labels)


async def test_a_command_that_changed_files_offers_its_own_diff_with_undo(open_window, folder, server):
    make_files(folder, {"a": "0\n"})
    flags = {"base_url": server.url, "model": "mock", "mode": "bypass"}
    app = await open_window(bash("echo 1 > a"), bash("true"), bash("echo 2 > b"), flags=flags, prompt="Go")
    await app.finished()
    await until(lambda: app["conversation"].toPlainText().replace("\xa0", " ").count("Diff and undo") == 2)
    app.click_text("Diff")
    await until(lambda: app.current.review)
    assert [change.proposal.name for change in app.current.review.changes] == ["a"]
    await app.do("toggle-hunk")
    app.current.history.confirm()
    await until(lambda: (folder / "a").read_text() == "0\n")
    assert (folder / "b").exists()
