"""Builds the Windows installer on Linux, from conda-forge's Python, the pinned wheels and NSIS."""

import io
import json
import re
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import distribution, distributions
from importlib.resources import files
from pathlib import Path

from contents import AWS_SERVICES, NAME, QT_LIBRARIES, QT_PLUGINS, ROOT
from dll_imports import find_problems
from licences import Component, texts_of, wheel_component, write_components

from workbench import __version__
from workbench.config.app_dirs import BUNDLE_SUFFIX

WORK = ROOT / "build/windows"
INSTALLER = ROOT / "dist" / f"{NAME}-{__version__}-windows-x64.exe"
_SOURCES = Path(__file__).with_name("windows")
_PYTHON = "3.13"
_PYTHON_DLL = "python313.dll"
# By conda package, its libraries that Python's own modules load.
_LIBRARIES = {
    "bzip2": ["libbz2.dll"],
    "libexpat": ["libexpat.dll"],
    "libffi": ["ffi-8.dll"],
    "liblzma": ["liblzma.dll"],
    "libmpdec": ["libmpdec-4.dll"],
    "libsqlite": ["sqlite3.dll"],
    "libzlib": ["zlib.dll"],
    "openssl": ["libcrypto-3-x64.dll", "libssl-3-x64.dll"],
    "vc14_runtime": ["vcruntime140.dll", "vcruntime140_1.dll"],
}
_UNUSED_LIBRARY = (
    "site-packages",
    "test",
    "idlelib",
    "tkinter",
    "turtledemo",
    "ensurepip",
    "venv",
    "__pycache__",
)
_QT_MODULES = ("Core", "Gui", "Network", "Svg", "Widgets")
# pywin32 comes with the MCP SDK, which uses only these of its many modules.
_PYWIN32_MODULES = ("win32api", "win32job", "_win32sysloader")


def run_uv(*arguments: str | Path) -> None:
    """Unlike pip, uv judges a requirement's markers for the platform that it installs for."""
    platform = ["--python-platform=x86_64-pc-windows-msvc", f"--python-version={_PYTHON}"]
    subprocess.run(
        [sys.executable, "-m", "uv", "pip", "install", "--quiet", *platform, *arguments], check=True
    )


def fetch_from_conda(prefix: Path, *packages: str) -> None:
    argv = [
        "micromamba",
        "create",
        "--quiet",
        "--yes",
        "--platform=win-64",
        "--override-channels",
        "--channel=conda-forge",
    ]
    subprocess.run([*argv, f"--root-prefix={WORK / 'mamba'}", f"--prefix={prefix}", *packages], check=True)


def _copy_python(source: Path, python: Path) -> None:
    shutil.copytree(source / "Lib", python / "Lib", ignore=shutil.ignore_patterns(*_UNUSED_LIBRARY))
    unused = shutil.ignore_patterns("_test*", "*_test.pyd", "xx*", "_tkinter*", "*.ico", "*.pdb")
    shutil.copytree(source / "DLLs", python / "DLLs", ignore=unused)
    for name in ("python.exe", "pythonw.exe", "python3.dll", _PYTHON_DLL):
        shutil.copy(source / name, python)
    for names in _LIBRARIES.values():
        for name in names:
            shutil.copy(source / "Library/bin" / name, python)
    # With this file, neither PYTHONPATH nor the registry can change what it imports.
    (python / _PYTHON_DLL).with_suffix("._pth").write_text("Lib\nDLLs\nLib/site-packages\nimport site\n")
    shutil.copy(_SOURCES / "user_path.py", python)


def _is_wanted(place: str) -> bool:
    """Decides on a file of the wheels, by its path under site-packages."""
    top, _, rest = place.partition("/")
    if top == "PySide6":
        if rest.startswith("plugins/"):
            return bool(QT_PLUGINS.match(rest.removeprefix("plugins/")))
        if part := re.fullmatch(r"Qt(6?)(\w+)\.(dll|pyd)", rest):
            return part[2] in (QT_LIBRARIES if part[1] else _QT_MODULES)
        return bool(re.fullmatch(r"(support/)?\w+\.py|(pyside6\.abi3|msvcp\w+|vcruntime\w+)\.dll", rest))
    if top == "shiboken6":
        return bool(re.fullmatch(r"\w+\.pyd?|(shiboken6\.abi3|msvcp\w+|vcruntime\w+)\.dll", rest))
    if top == "win32":
        return rest.startswith("lib/") or rest.removesuffix(".pyd") in _PYWIN32_MODULES
    if service := re.match(r"botocore/data/([^/]+)/", place):
        return service[1] in AWS_SERVICES
    is_unused_image_code = re.match(r"PIL/_(avif|imagingcms|imagingft|imagingtk)\.", place)
    unused_tops = ("bin", "pythonwin", "win32com", "win32comext", "isapi", "adodbapi", "PyWin32.chm")
    return not is_unused_image_code and top not in unused_tops and "pythoncom" not in place


def _install_packages(site: Path) -> None:
    run_uv("--only-binary=:all:", f"--target={site}", "--requirement", ROOT / "packaging/requirements.txt")
    run_uv(
        "--no-deps",
        "--reinstall",
        "--no-build-isolation",
        f"--python={sys.executable}",
        f"--target={site}",
        ROOT,
    )
    for path in sorted(site.rglob("*"), reverse=True):
        if path.is_dir() and not any(path.iterdir()):
            path.rmdir()
        elif path.is_file() and (
            path.name == "direct_url.json" or not _is_wanted(path.relative_to(site).as_posix())
        ):
            path.unlink()


def _write_command(path: Path) -> None:
    """Writes the same kind of launcher as pip. A batch file would run parts of a prompt as commands."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as script:
        script.writestr("__main__.py", "import sys\nfrom workbench.cli.main import main\nsys.exit(main())\n")
    first_line = b"#!<launcher_dir>\\..\\python\\python.exe\r\n"
    path.parent.mkdir()
    path.write_bytes(files("distlib").joinpath("t64.exe").read_bytes() + first_line + archive.getvalue())


def _write_icon(path: Path) -> None:
    from PIL import Image
    from PySide6.QtCore import Qt
    from PySide6.QtGui import QImageReader

    reader = QImageReader(str(ROOT / "resources/icons/workbench.svg"))
    reader.setScaledSize(reader.size().scaled(256, 256, Qt.AspectRatioMode.KeepAspectRatio))
    reader.read().save(str(WORK / "icon.png"))
    Image.open(WORK / "icon.png").save(path)


def _conda_component(source: Path, name: str) -> Component:
    records = (json.loads(path.read_text()) for path in (source / "conda-meta").glob(f"{name}-[0-9]*.json"))
    record = next(records)
    texts = [
        path for path in Path(record["extracted_package_dir"], "info/licenses").rglob("*") if path.is_file()
    ]
    if name == "libsqlite":
        (WORK / "SQLite.txt").write_text("SQLite is in the public domain.\n")
        texts = texts or [WORK / "SQLite.txt"]
    return Component(name, record["version"], record["license"], texts)


def _write_licences(source: Path, site: Path, folder: Path) -> None:
    parts = [_conda_component(source, name) for name in ("python", *_LIBRARIES)]
    wheels = [wheel for wheel in distributions(path=[str(site)]) if wheel.name != NAME]
    parts += sorted(map(wheel_component, wheels), key=lambda part: part.name.lower())
    launcher = distribution("distlib")
    parts.append(Component("distlib-launcher", launcher.version, "PSF-2.0", texts_of(launcher)))
    version = subprocess.run(
        ["makensis", "-VERSION"], capture_output=True, text=True, check=True
    ).stdout.strip()
    notices = [
        path for path in Path("/usr/share/doc").glob("*nsis*/*") if path.name in ("copyright", "COPYING")
    ]
    parts.append(
        Component("NSIS", version, "Zlib, with LZMA under CPL-1.0 and a linking exception", notices[:1])
    )
    write_components(parts, folder)


def make_installer() -> Path:
    source, staged = WORK / "conda-python", WORK / "files"
    python = staged / "python"
    if not (source / "python.exe").exists():
        fetch_from_conda(source, f"python={_PYTHON}")
    shutil.rmtree(staged, ignore_errors=True)
    _copy_python(source, python)
    _install_packages(python / "Lib/site-packages")
    if problems := list(find_problems(python)):
        sys.exit("\n".join(["These would fail on Windows:", *problems]))
    _write_command(staged / "bin/workbench.exe")
    _write_icon(staged / "workbench.ico")
    _write_licences(source, python / "Lib/site-packages", staged / "licences")
    INSTALLER.parent.mkdir(exist_ok=True)
    values = {
        "FILES": staged,
        "OUTPUT": INSTALLER,
        "VERSION": __version__,
        "SUFFIX": BUNDLE_SUFFIX,
        "PYTHON_DLL": _PYTHON_DLL,
    }
    definitions = [f"-D{name}={value}" for name, value in values.items()]
    subprocess.run(["makensis", "-V2", *definitions, _SOURCES / "installer.nsi"], check=True)
    return INSTALLER


if __name__ == "__main__":
    try:
        print(make_installer())
    except subprocess.CalledProcessError as error:
        sys.exit(f"The build failed in {Path(error.cmd[0]).name}, for the reason above.")
