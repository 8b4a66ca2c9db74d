"""Creates and opens runs. The window and the command line both start here."""

import asyncio
import datetime
import os
import platform
import shutil
import time
import tomllib
from pathlib import Path
from string import Template

from workbench.agent.run import Run
from workbench.agent.services import Services
from workbench.core.events import RunCreated
from workbench.core.options import TOUR_PROVIDER, Options
from workbench.core.resources import RESOURCES, prompt, resource_text
from workbench.core.settings import Home
from workbench.core.words import one_line
from workbench.providers.registry import check_options
from workbench.store.database import storing
from workbench.store.log import RunLog
from workbench.store.store import Store, new_run_id
from workbench.workspace.paths import existing_folder
from workbench.workspace.walking import entries_of, listing

TOUR_OPTIONS = Options(provider=TOUR_PROVIDER, model="Scripted model")


def tour_prompt() -> str:
    return str(tomllib.loads(resource_text("tour/script.toml"))["prompt"])


class Engine:
    def __init__(self, home: Home, *, attended: bool) -> None:
        self.home = home
        self.store = Store(home.data)
        self.services = Services(home, self.store, attended)

    async def aclose(self) -> None:
        await self.services.http.aclose()

    async def create_run(self, folder: Path, options: Options, first_prompt: str) -> Run:
        """The run is stored, with a title from the prompt, but nothing is sent yet."""
        check_options(options)

        def create() -> Run:
            return self._run(
                self._create(new_run_id(), existing_folder(folder), options, one_line(first_prompt))
            )

        return await asyncio.to_thread(create)

    async def create_tour(self, options: Options, first_prompt: str) -> Run:
        """Its sample project lies beside its log, and so lasts as long as the run."""

        def create() -> Run:
            run_id = new_run_id()
            folder = self.store.directory_of(run_id).resolve() / "sample-shop"
            with storing("set up the tour's sample project", folder):
                run = self._run(self._create(run_id, folder, options, one_line(f"Tour: {first_prompt}")))
                folder.mkdir()
                for source in (RESOURCES / "tour" / "sample").iterdir():
                    shutil.copyfile(source, folder / source.name)
            return run

        return await asyncio.to_thread(create)

    async def open_run(self, run_id: str) -> Run:
        return await asyncio.to_thread(lambda: self._run(self.store.open(run_id)))

    def _run(self, log: RunLog) -> Run:
        try:
            return Run(log, self.services)
        except BaseException:
            log.close()
            raise

    def _create(self, run_id: str, folder: Path, options: Options, title: str) -> RunLog:
        system_prompt = Template(prompt("system")).substitute(
            folder=folder,
            git="yes" if any((each / ".git").exists() for each in (folder, *folder.parents)) else "no",
            system=platform.system(),
            date=datetime.date.today().isoformat(),
            entries=listing(entries_of(folder), 60).replace("\n", ", ")
            if os.access(folder, os.R_OK)
            else "unknown",
        )
        first = RunCreated(
            run=run_id,
            time=time.time(),
            seq=1,
            title=title,
            folder=str(folder),
            options=options,
            system_prompt=system_prompt,
        )
        return self.store.create(first)
