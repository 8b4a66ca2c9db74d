# PyInstaller's recipe, which make.py runs. What goes in is decided in contents.py.

import sys
from pathlib import Path

sys.path.insert(0, SPECPATH)

import contents
import licences

found = Analysis(
    [str(Path(SPECPATH, "entry.py"))],
    pathex=[str(contents.ROOT)],
    datas=[(str(contents.ROOT / "resources"), "workbench/resources")],
    hiddenimports=contents.modules_imported_by_name(),
    excludes=contents.LEFT_OUT,
)
scripts = [each for each in found.scripts if contents.is_wanted_script(each[0])]
files = contents.wanted_files([*found.binaries, *found.datas])
origins = licences.origins_of([*found.pure, *files])
files += contents.metadata_of(origins.wheels)
licences.write_licences(origins, Path(workpath, "licences"))

modules = PYZ(found.pure)
# On Windows a program either has a console or cannot print.
names = ["workbench", "workbench-window"] if sys.platform == "win32" else ["workbench"]
programs = [
    EXE(modules, scripts, exclude_binaries=True, name=name, console=name == "workbench", upx=False)
    for name in names
]
COLLECT(*programs, files, name=contents.NAME, upx=False)
