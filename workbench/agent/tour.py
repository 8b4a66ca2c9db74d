"""The tour: a run on a sample project, whose model is `providers/tour_provider.py`."""

import shutil
import tomllib
from pathlib import Path

from workbench.core.options import TOUR_PROVIDER, Options
from workbench.util.resources import RESOURCES, resource_text

TOUR_OPTIONS = Options(provider=TOUR_PROVIDER, model="Scripted model", check="sh test.sh")
SAMPLE_FOLDER_NAME = "sample-shop"


def tour_prompt() -> str:
    return str(tomllib.loads(resource_text("tour/script.toml"))["prompt"])


def copy_sample_project(parent: Path) -> None:
    """Creates the sample project in that folder. The copies are writable, wherever the app is installed."""
    folder = parent / SAMPLE_FOLDER_NAME
    folder.mkdir()
    for source in (RESOURCES / "tour" / "sample").iterdir():
        shutil.copyfile(source, folder / source.name)
