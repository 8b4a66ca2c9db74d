import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.support.runs import workbench

ROOT = Path(__file__).parent.parent
TOUR = """
import asyncio
from workbench.agent.engine import TOUR_OPTIONS, Engine
from workbench.core.resources import RESOURCES
from workbench.core.home import Home

async def main():
    run = await Engine(Home.find(), attended=False).create_tour(TOUR_OPTIONS.changed(mode="bypass"), "Go")
    await run.send("Go")
    await run.wait()
    print(RESOURCES, run.last_answer)

asyncio.run(main())
"""


def test_the_wheel_holds_the_resources_and_works_away_from_the_checkout(tmp_path, server, folder):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")

    def files(path):
        return {each.relative_to(path) for each in path.rglob("*") if each.is_file()}

    assert files(site / "workbench/resources") == files(ROOT / "resources")
    env = {"PYTHONPATH": str(site)}
    assert (
        workbench("run", "Go", "--base-url", server.url, "--model", "m", env=env, cwd=folder).out == "Done.\n"
    )
    tour = subprocess.run([sys.executable, "-c", TOUR], env=os.environ | env, cwd=folder, capture_output=True)
    assert tour.stdout.decode().startswith(f"{site}/workbench/resources The totals are right now")


def test_without_a_display_the_launcher_names_the_headless_command():
    env = {"PATH": os.environ["PATH"], "PYTHON": shutil.which(sys.executable)}
    done = subprocess.run([ROOT / "packaging/run"], env=env, capture_output=True, text=True)
    assert done.returncode == 2
    assert "`workbench run`" in done.stderr


def test_requirements_are_pinned_and_name_no_registry():
    for name in ("requirements.txt", "requirements-dev.txt", "requirements-build.txt"):
        lines = (ROOT / "packaging" / name).read_text().splitlines()
        assert lines
        assert [line for line in lines if not re.fullmatch(r"[\w.-]+==[\w.]+( ; [^:/]+)?", line)] == []
