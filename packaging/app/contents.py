"""Lists what to add to, and what to leave out of, the files that PyInstaller finds by itself."""

import re
import sys
from collections.abc import Iterable
from importlib.metadata import Distribution
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NAME = "agent-workbench"
# As PyInstaller lists a file: its place in the app, its source, and its kind.
Entry = tuple[str, str, str]

# Under the GPL, or linked to a library that is.
_GPL_MODULES = "readline _gdbm _dbm dbm.gnu dbm.ndbm"
# For terminals, for Tk, and for developing Python itself.
_UNUSED_MODULES = """
    _crypt _curses _curses_panel _pyrepl _tkinter antigravity crypt curses ensurepip idlelib lib2to3
    msilib nis ossaudiodev pydoc_data test this tkinter turtle turtledemo venv
"""
# Libraries name these, but Workbench never gets there.
_UNUSED_PACKAGES = """
    PIL._avif PIL._imagingcms PIL._imagingft PIL._imagingtk PIL.AvifImagePlugin PIL.ImageQt PIL.ImageTk
    PySide6.QtDBus
    anthropic boto3 google.genai openai
    _distutils_hack hatchling mcp.cli pip pkg_resources pydantic.mypy pydantic.v1.mypy setuptools
"""
LEFT_OUT = f"{_GPL_MODULES} {_UNUSED_MODULES} {_UNUSED_PACKAGES}".split()
# Later Pythons lack it, and there PyInstaller fails if it is excluded.
if sys.version_info < (3, 12):
    LEFT_OUT.append("distutils")

# botocore describes every AWS service, in 30 MB. Workbench needs only those through which one signs in.
AWS_SERVICES = ("signin", "sso", "sso-oidc", "sts")

# Only these, since some other parts of Qt are under the GPL.
QT_LIBRARIES = "Core DBus Gui Network Svg WaylandClient Widgets XcbQpa".split()
QT_PLUGINS = re.compile(
    r"platforms/(lib)?q(xcb|wayland|offscreen|cocoa|windows)\.|imageformats/(lib)?q(gif|ico|jpeg|svg|webp)\."
    r"|platforminputcontexts/lib(compose|ibus)|wayland-shell-integration/libxdg-shell"
    r"|(iconengines|platformthemes|styles|wayland-decoration-client)/"
)
# Distributions have these in other versions or not at all. Every other library has to be the desktop's own,
# to fit its drivers, fonts and themes.
SYSTEM_LIBRARIES = re.compile(
    r"lib(bz2|crypto|ffi|mpdec|sqlite3|ssl|xcb-(cursor|icccm|image|keysyms|render-util|util))\.so"
)


def _modules_in(package: Path) -> list[str]:
    names = (path.relative_to(package.parent).with_suffix("").parts for path in package.rglob("*.py"))
    return sorted(".".join(parts).removesuffix(".__init__") for parts in names)


def modules_imported_by_name() -> list[str]:
    """Lists the modules that PyInstaller cannot find, and the standard library for users' hooks."""
    from PyInstaller.utils.hooks import collect_submodules

    library = Path(re.__file__).parent.parent
    standard = []
    for name in sorted(filter(find_spec, sys.stdlib_module_names - set(LEFT_OUT))):
        standard += _modules_in(library / name) if (library / name).is_dir() else [name]
    found = [*_modules_in(ROOT / "workbench"), *standard]
    for package in ("anyio", "genai_prices", "mcp.client", "opentelemetry.context", "truststore"):
        found += collect_submodules(package, on_error="ignore")
    return [name for name in found if not re.search(r"\.tests?(\.|$)|(?<!^workbench)\.__main__$", name)]


def is_wanted_script(name: str) -> bool:
    """Rejects PyInstaller's start-up hooks, which would also run before every command's supervisor.

    They import Qt and much else, and set variables such as QT_PLUGIN_PATH that children would inherit.
    """
    return not name.startswith("pyi_rth_")


def is_from_system(source: str) -> bool:
    path = Path(source)
    return path.is_absolute() and path.name.startswith("lib") and "site-packages" not in path.parts


def _is_wanted(place: str, source: str) -> bool:
    place = Path(place).as_posix()
    if plugin := re.match(r"PySide6/(?:Qt/)?plugins/(.*)", place):
        return bool(QT_PLUGINS.match(plugin[1]))
    if library := re.search(r"Qt6(\w+)\.(so|dll)", place):
        return library[1] in QT_LIBRARIES
    if service := re.match(r"botocore/data/([^/]+)/", place):
        return service[1] in AWS_SERVICES
    if sys.platform == "linux" and ".so" in place and is_from_system(source):
        return place.startswith("libpython") or bool(SYSTEM_LIBRARIES.match(place))
    return not re.search(r"^PySide6/(Qt/)?translations/|\.dist-info/|__pycache__", place)


def wanted_files(entries: Iterable[Entry]) -> list[Entry]:
    return [entry for entry in entries if _is_wanted(*entry[:2])]


def metadata_of(wheels: Iterable[Distribution]) -> list[Entry]:
    """Returns the wheels' metadata files, in which libraries look up their versions and plug-ins."""
    return [
        (str(file), str(file.locate()), "DATA")
        for wheel in wheels
        for file in wheel.files or ()
        if re.fullmatch(r"[^/]+\.dist-info/(METADATA|entry_points\.txt)", file.as_posix())
    ]
