"""The runs that one window has open, and which is in front."""

import asyncio
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from workbench.agent.engine import TOUR_OPTIONS, Engine, tour_prompt
from workbench.core.errors import SettingsError
from workbench.core.events import Event
from workbench.core.options import Options
from workbench.core.settings import Settings, load_settings, save_settings
from workbench.ui.controller import RunController
from workbench.ui.loop import Tasks


class Desk(QObject):
    """Passes on the signals of the run in front, so that widgets need to know no other."""

    switched = Signal()
    changed = Signal()
    conversation_changed = Signal()
    happened = Signal(object)
    # Of any open run, in front or not.
    run_changed = Signal(object)

    def __init__(self, engine: Engine, folder: Path | None, flags: dict[str, object]) -> None:
        super().__init__()
        self.engine = engine
        self.tasks = Tasks(lambda problem: self.front.report(problem))
        self._flags = flags
        self._folder = folder
        try:
            self.settings = load_settings(engine.home)
            problem = self.settings.notice
        except SettingsError as error:
            self.settings, problem = Settings(), str(error)
        self._controllers: list[RunController] = []
        self._opening = asyncio.Lock()
        self.front = self._new_controller(folder, self._new_options)
        self.front.problem = problem

    @property
    def _new_options(self) -> Options:
        return self.settings.options.changed(**self._flags)

    def _new_controller(self, folder: Path | None, options: Options) -> RunController:
        controller = RunController(self.engine, folder, options)

        def changed() -> None:
            if controller.run:
                self.run_changed.emit(controller.run.summary)
            if controller is self.front:
                self.changed.emit()

        def happened(event: Event) -> None:
            if controller is self.front:
                self.happened.emit(event)

        def conversation_changed() -> None:
            if controller is self.front:
                self.conversation_changed.emit()

        controller.changed.connect(changed)
        controller.happened.connect(happened)
        controller.conversation_changed.connect(conversation_changed)
        self._controllers.append(controller)
        return controller

    def _bring(self, controller: RunController) -> None:
        """Runs at work stay open behind it, and so do those with a draft."""
        self.front = controller
        if controller.folder and not controller.is_tour:
            self._folder = controller.folder
        for other in list(self._controllers):
            has_draft = other.draft and (other.run or not other.is_tour)
            if other is not controller and not (other.is_busy or other.is_starting or has_draft):
                self._close(other)
        self.switched.emit()
        self.changed.emit()

    def _close(self, controller: RunController) -> None:
        async def close() -> None:
            await controller.aclose()
            controller.deleteLater()

        self._controllers.remove(controller)
        self.tasks.start(close())

    def new_run(self, folder: Path | None = None) -> None:
        unsent = (each for each in self._controllers if not (each.run or each.is_tour or each.is_starting))
        controller = next(unsent, None) or self._new_controller(self._folder, self._new_options)
        controller.folder = folder or controller.folder
        self._bring(controller)

    def start_tour(self) -> None:
        controller = self._new_controller(None, TOUR_OPTIONS)
        controller.draft = tour_prompt()
        self._bring(controller)

    async def open_run(self, run_id: str) -> None:
        async with self._opening:
            known = next((each for each in self._controllers if each.run and each.run.log.id == run_id), None)
            if known and (known.is_busy or known.is_starting):
                self._bring(known)
                return
            # Opened afresh, since another process may have gone on with it.
            run = await self.engine.open_run(run_id)
            controller = self._new_controller(None, run.options)
            try:
                await controller.attach(run)
            except BaseException:
                self._close(controller)
                raise
            if known and known.run:
                controller.change_options(**known.run.option_changes)
                controller.draft, known.draft = known.draft, ""
            self._bring(controller)

    async def save(self, **changes: str) -> None:
        self.settings = await asyncio.to_thread(save_settings, self.engine.home, **changes)
        self._flags = {name: value for name, value in self._flags.items() if name not in changes}

    async def use_model(self, **model: str) -> None:
        """For new runs from now on, and for the one in front."""
        await self.save(**model)
        for controller in self._controllers:
            if not controller.is_tour and (controller is self.front or not controller.run):
                controller.problem = ""
                controller.change_options(**model)

    async def aclose(self) -> None:
        await self.tasks.finish()
        for controller in self._controllers:
            await controller.aclose()
        await self.tasks.finish()
        await self.engine.aclose()
