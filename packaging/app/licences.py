"""Gathers the licence of everything in the app. What has none, or only the GPL, stops the build."""

import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable
from importlib.metadata import Distribution, distribution, distributions
from pathlib import Path
from typing import NamedTuple

from contents import NAME, Entry, is_from_system

_NOTICES = Path(__file__).parent / "notices"
# Their wheels hold no licence text.
_QT_WHEELS = ("pyside6_essentials", "shiboken6")
_COMMON = Path("/usr/share/common-licenses")


class Origins(NamedTuple):
    wheels: list[Distribution]
    libraries: list[Path]


class Component(NamedTuple):
    name: str
    version: str
    terms: str
    texts: list[Path]


def origins_of(entries: Iterable[Entry]) -> Origins:
    sources = {source for _, source, _ in entries if source}
    wheels = [
        wheel
        for wheel in distributions()
        if wheel.name not in (NAME, "pyinstaller")
        and any(str(file.locate()) in sources for file in wheel.files or ())
    ]
    shared = [Path(each) for each in sorted(sources) if ".so" in each and is_from_system(each)]
    return Origins(wheels, [each for each in shared if not each.name.startswith("libpython")])


def terms_of(wheel: Distribution) -> str:
    named = [each for each in wheel.metadata.get_all("Classifier", []) if each.startswith("License ::")]
    fields = [*wheel.metadata.get_all("License-Expression", []), *wheel.metadata.get_all("License", [])]
    short = [each for each in fields if each and "\n" not in each]
    return short[0] if short else " OR ".join(each.rpartition(" :: ")[2] for each in named) or "see its text"


def is_only_gpl(terms: str) -> bool:
    return all(re.search(r"\bA?GPL|GNU (Affero )?General", choice) for choice in terms.split(" OR "))


def texts_of(wheel: Distribution) -> list[Path]:
    return [
        Path(file.locate())
        for file in wheel.files or ()
        if re.search(r"(?i)\.dist-info/(licen[cs]e|copying|notice|authors)", file.as_posix())
    ]


def wheel_component(wheel: Distribution) -> Component:
    if wheel.name.lower() in _QT_WHEELS:
        return Component(wheel.name, wheel.version, "LGPL-3.0-only, with Qt", sorted(_NOTICES.glob("*.txt")))
    if is_only_gpl(terms := terms_of(wheel)):
        sys.exit(f"{wheel.name} is under the GPL ({terms}); leave it out in contents.py.")
    return Component(wheel.name, wheel.version, terms, texts_of(wheel))


def _output(*argv: str | Path) -> str:
    return subprocess.run(argv, capture_output=True, text=True, check=False).stdout.strip()


def _library_component(path: Path) -> Component:
    """Asks the system's package manager for the version and the licence texts of a shared library."""
    real = path.resolve()
    texts = []
    version = ""
    if shutil.which("dpkg-query"):
        # The package may know it under /lib or /usr/lib.
        package = _output("dpkg-query", "--search", f"*/{real.parent.name}/{real.name}").partition(": ")[0]
        if (notice := Path("/usr/share/doc", package.partition(":")[0], "copyright")).is_file():
            version = _output("dpkg-query", "--show", "--showformat=${Version}", package)
            texts = [notice]
            if str(_COMMON / "Apache-2.0") in notice.read_text(errors="replace"):
                texts.append(_COMMON / "Apache-2.0")
    elif shutil.which("rpm"):
        version = _output("rpm", "--query", "--file", real, "--queryformat", "%{VERSION}")
        texts = list(map(Path, _output("rpm", "--query", "--file", real, "--licensefiles").splitlines()))
    elif shutil.which("pacman"):
        package, _, version = (
            _output("pacman", "--query", "--owns", real).rpartition(" by ")[2].partition(" ")
        )
        texts = list(Path("/usr/share/licenses", package).glob("*")) if package else []
    return Component(path.name, version, "see its text", [each for each in texts if each.is_file()])


def _python_component() -> Component:
    places = [Path(sysconfig.get_path("stdlib"), "LICENSE.txt"), Path(sys.base_prefix, "LICENSE.txt")]
    return Component(
        "Python", platform.python_version(), "PSF-2.0", [each for each in places if each.is_file()][:1]
    )


def write_licences(origins: Origins, folder: Path) -> None:
    loader = distribution("pyinstaller")
    terms = "GPL-2.0-or-later WITH Bootloader-exception, which puts no condition on the app"
    parts = [_python_component(), Component("PyInstaller-loader", loader.version, terms, texts_of(loader))]
    parts += sorted(map(wheel_component, origins.wheels), key=lambda part: part.name.lower())
    parts += map(_library_component, origins.libraries)
    write_components(parts, folder)


def write_components(parts: list[Component], folder: Path) -> None:
    if missing := [part.name for part in parts if not part.texts]:
        sys.exit(f"No licence text was found for {', '.join(missing)}, so the app cannot be passed on.")
    shutil.rmtree(folder, ignore_errors=True)
    for part in parts:
        (folder / part.name).mkdir(parents=True)
        for text in part.texts:
            place = folder / part.name / text.name
            if place.exists():
                place = place.with_name(f"{text.parent.name}-{text.name}")
            shutil.copyfile(text, place)
    lines = [f"{part.name} {part.version}: {part.terms}\n" for part in parts]
    heading = "Workbench holds this software of others. Each one's licence is in the folder of its name.\n\n"
    (folder / "README.txt").write_text(heading + "".join(lines), encoding="utf-8")
