"""Builds what `packaging/build` writes to dist/. It runs in the environment that bootstrap.py set up."""

import os
import platform
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from contents import NAME, ROOT
from deb import make_deb
from desktop_files import write_desktop_files

from workbench import __version__

DIST, WORK = ROOT / "dist", ROOT / "build"


def freeze() -> Path:
    argv = [sys.executable, "-m", "PyInstaller", "--noconfirm", "--clean", "--log-level=WARN"]
    argv += [f"--distpath={DIST}", f"--workpath={WORK}", str(Path(__file__).with_name("workbench.spec"))]
    subprocess.run(argv, env=os.environ | {"PYINSTALLER_CONFIG_DIR": str(WORK / "cache")}, check=True)
    shutil.copytree(WORK / "workbench/licences", DIST / NAME / "licences")
    return DIST / NAME


def tidy(app: Path) -> None:
    inner = app / "_internal"
    for link in [each for each in inner.iterdir() if not each.exists()]:  # To what was left out.
        link.unlink()
    # Only Python's own: stripping breaks libraries that were patched into wheels.
    python = [*inner.glob("libpython*"), *inner.glob("python3*/lib-dynload/*.so")]
    if python:
        subprocess.run(["strip", "--strip-unneeded", *python], check=True)


def make_tarball(app: Path) -> Path:
    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    shutil.rmtree(share := WORK / "share", ignore_errors=True)
    write_desktop_files(share, ["workbench"])
    path = DIST / f"{NAME}-{__version__}-linux-{platform.machine()}.tar.gz"
    with tarfile.open(path, "w:gz", compresslevel=6) as tarball:
        tarball.add(app, NAME, filter=anonymous)
        tarball.add(share, f"{NAME}/share", filter=anonymous)
    return path


def main() -> None:
    os.umask(0o022)  # Whoever builds it, everyone may run it.
    for old in DIST.glob(f"{NAME}[-_][0-9]*"):
        old.unlink()
    print("Building. This takes a few minutes.", file=sys.stderr)
    made = [app := freeze()]
    if sys.platform == "linux":
        tidy(app)
        made.append(make_tarball(app))
        if shutil.which("dpkg-shlibdeps"):
            made.append(make_deb(app, WORK / "deb"))
        else:
            print("A .deb can be built only on Debian, Ubuntu and their kin.", file=sys.stderr)
    print(*made, sep="\n")


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"The build failed in {Path(error.cmd[0]).name}, for the reason above.")
