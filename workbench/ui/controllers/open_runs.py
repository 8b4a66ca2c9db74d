"""The window's root controller: it owns the engine, the open tabs, and the other controllers."""

import asyncio
import threading
from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QObject, QTimer, Signal

from workbench.agent.engine import Engine
from workbench.agent.tour import TOUR_OPTIONS, tour_prompt
from workbench.config.app_dirs import BUNDLE_SUFFIX, AppDirs
from workbench.config.settings import Settings
from workbench.core.events import Delta, Event, RunFinished, RunStarted
from workbench.core.options import Options
from workbench.core.run_summary import RunListItem, find_concurrent_run
from workbench.system.programs import NO_SHELL, find_shell
from workbench.ui.controllers.diagnostics_controller import DiagnosticsController
from workbench.ui.controllers.models_controller import ModelsController
from workbench.ui.controllers.run_controller import RunController
from workbench.ui.controllers.settings_controller import SettingsController
from workbench.ui.controllers.stored_runs_controller import StoredRunsController
from workbench.ui.event_loop import Tasks
from workbench.workspace.paths import existing_folder
from workbench.workspace.sandbox.bubblewrap import SandboxState

if TYPE_CHECKING:
    from workbench.agent.run import Run

_MAX_RECENT_FOLDERS = 10
# A run that starts changes several times in a row. In a background tab, those changes share one refresh.
_BACKGROUND_REFRESH_MILLISECONDS = 30
_FIRST_SCREEN_RUNS = 40


class OpenRuns(QObject):
    """Holds the tabs, and relays the current tab's signals so that a widget connects to them only once."""

    # Another tab has become the current one.
    switched = Signal()
    # These three are the current tab's signals of the same names.
    changed = Signal()
    conversation_changed = Signal()
    event_received = Signal(object)
    # Any tab has changed, or was closed. The argument is the tab.
    tab_changed = Signal(object)
    # Any tab's run has stored an event. The arguments are the tab and the event.
    event_stored = Signal(object, object)
    # The current tab's draft has changed.
    typed = Signal()
    # The status bar is to show this message for a moment.
    status_message = Signal(str)
    # The list of stored runs has been read again.
    runs_reloaded = Signal()
    # These runs fill the list's first screen, until all have been read.
    first_runs_listed = Signal(object)
    # The state of an MCP server has changed.
    servers_changed = Signal()
    # The Events panel is to show the event with this `seq`.
    event_wanted = Signal(int)
    # The file viewer is to show this path, at this line.
    file_wanted = Signal(object, int)

    def __init__(self, home: AppDirs, folder: Path | None, flags: dict[str, object]) -> None:
        super().__init__()
        self._engine = Engine(home, attended=True)
        self._engine.services.mcp.watchers.append(self.servers_changed.emit)
        self.home = home
        self.store = self._engine.store
        self.tasks = Tasks(self.report)
        # It is set when the window closes, so that long work in threads can end early.
        self.closing = threading.Event()
        self.settings_controller = SettingsController(home, flags, self._apply_settings_change)
        startup_notice = self.settings_controller.load_at_startup()
        self.models = ModelsController(self._engine, self)
        self.stored_runs = StoredRunsController(self._engine, self)
        self.diagnostics = DiagnosticsController(self._engine)
        # It is None until the sandbox has been probed.
        self.sandbox: SandboxState | None = None
        # Why no command can run on this machine, or "".
        self.shell_problem = ""
        self.tabs: list[RunController] = []
        # The latest comes first.
        self.recent_folders = [folder] if folder else []
        # A new tab starts in this folder.
        self._last_folder = folder
        self._stored_runs: list[RunListItem] = []
        # Every refresh of the window looks at these, and there may be thousands of others.
        self._active_stored_runs: list[RunListItem] = []
        self._opening_lock = asyncio.Lock()
        self._listing_lock = asyncio.Lock()
        # Runs that start together share one reading of the list.
        self._is_reload_waiting = False
        self.current = self.new_tab(folder, self.settings_controller.new_run_options)
        self.current.problem = startup_notice
        self.current.refresh_folder_info()

    async def aclose(self) -> None:
        self.closing.set()
        self._engine.services.mcp.watchers.clear()
        await self.tasks.finish()
        for tab in self.tabs:
            await tab.aclose()
        await self.tasks.finish()
        await self._engine.aclose()

    def report(self, problem: str) -> None:
        """Show a problem in whichever tab is the current one."""
        self.current.report(problem)

    # Settings and the environment

    @property
    def settings(self) -> Settings:
        return self.settings_controller.settings

    @property
    def offers_claude_import(self) -> bool:
        """Whether the current tab is to offer to import the user's Claude Code settings."""
        is_new_tab = not self.current.has_run and not self.current.is_tour
        return is_new_tab and self.settings_controller.can_import_from_claude

    async def answer_claude_import(self, *, accepts: bool) -> None:
        await self.settings_controller.answer_claude_import(accepts=accepts)
        self.changed.emit()

    async def probe_environment(self) -> None:
        """Find out what the status bar and the first banners are to say."""
        await self.settings_controller.check_for_claude_settings()
        self.shell_problem = "" if await asyncio.to_thread(find_shell) else NO_SHELL
        self.sandbox = await self._engine.services.sandbox(self.current.folder)
        self.changed.emit()
        await self.models.find_agents()
        if not self.current.has_run:
            # The MCP servers are then ready by the time that the prompt is typed.
            await self.current.project.start_servers()

    def _apply_settings_change(self, before: Options, after: Options) -> None:
        for tab in self.tabs:
            if tab.is_unsent:
                tab.apply_settings_change(before, after)

    # The list of stored runs

    @property
    def runs(self) -> list[RunListItem]:
        """All runs as the store last listed them, with fresher data for those at work in this window."""
        working = {}
        for tab in self.tabs:
            if tab.summary and not tab.is_idle:
                working[tab.run_id] = tab.summary.listed
        stored = []
        for run in self._stored_runs:
            if run.id in working:
                stored.append(working.pop(run.id)._replace(size=run.size))
            else:
                stored.append(run)
        return [*working.values(), *stored]

    @property
    def concurrent_run(self) -> RunListItem | None:
        """Another run that is working on the same files as the current tab, if there is one."""
        current = self.current
        if current.folder is None or (current.has_run and current.is_idle) or current.worktree.is_used:
            return None
        here = [tab.summary.listed for tab in self.tabs if tab.summary and tab.is_busy]
        ids_here = {tab.run_id for tab in self.tabs if tab.keeps_tab}
        elsewhere = [run for run in self._active_stored_runs if run.id not in ids_here]
        return find_concurrent_run(here + elsewhere, current.folder, current.run_id)

    def reload(self) -> None:
        """Start reading the list of runs again, since other windows and headless runs share the store."""

        async def load() -> None:
            async with self._listing_lock:
                self._is_reload_waiting = False
                if not self._stored_runs:
                    first = await asyncio.to_thread(self.store.first_summaries, _FIRST_SCREEN_RUNS)
                    if len(first) == _FIRST_SCREEN_RUNS:  # A shorter list is read whole just as fast.
                        self.first_runs_listed.emit(first)
                self._stored_runs = await asyncio.to_thread(self.store.summaries)
                self._active_stored_runs = [run for run in self._stored_runs if run.is_active]
            self.runs_reloaded.emit()
            self.show_store_notices()

        if not self.closing.is_set() and not self._is_reload_waiting:
            self._is_reload_waiting = True
            self.tasks.start(load())

    def show_store_notices(self) -> None:
        """Add the store's notices, such as one about a repair, to the current tab's problem."""
        messages = [self.current.problem]
        while self.store.notices:
            messages.append(self.store.notices.pop(0))
        self.current.report(" ".join(messages).strip())

    # Tabs

    def tab_of(self, run_id: str) -> RunController | None:
        return next((tab for tab in self.tabs if tab.run_id == run_id), None)

    def new_tab(self, folder: Path | None, options: Options) -> RunController:
        """Add a tab without switching to it."""
        tab = RunController(self._engine, folder, options)
        tab.explicit_options.update(self.settings_controller.flags)

        def report_change() -> None:
            if tab in self.tabs:
                self.tab_changed.emit(tab)

        timer = QTimer(tab, singleShot=True, interval=_BACKGROUND_REFRESH_MILLISECONDS)
        timer.timeout.connect(report_change)

        def on_changed() -> None:
            if tab is self.current:
                self.tab_changed.emit(tab)
                self.changed.emit()
            elif not timer.isActive():
                timer.start()

        def on_event(event: Event) -> None:
            if tab is self.current:
                self.event_received.emit(event)
            if not isinstance(event, Delta):
                self.event_stored.emit(tab, event)
            if isinstance(event, RunStarted | RunFinished) or (event.seq and not tab.is_busy):
                self.reload()

        def on_conversation_changed() -> None:
            if tab is self.current:
                self.conversation_changed.emit()

        tab.changed.connect(on_changed)
        tab.event_received.connect(on_event)
        tab.conversation_changed.connect(on_conversation_changed)
        self.tabs.append(tab)
        return tab

    def switch_to(self, tab: RunController, *, closes_previews: bool = True) -> None:
        """Make a tab the current one. `closes_previews` closes the tabs that were only looked at."""
        self.current = tab
        project = tab.project_folder
        if project and not project.is_relative_to(self.store.runs):
            self._last_folder = project
            folders = list(dict.fromkeys([project, *self.recent_folders]))
            self.recent_folders = folders[:_MAX_RECENT_FOLDERS]
        if closes_previews:
            for other in list(self.tabs):
                if other is not tab and not other.keeps_tab and not other.draft.has_content:
                    self.tasks.start(self.close(other))
        tab.refresh_folder_info()
        self.switched.emit()
        self.changed.emit()

    def close(self, tab: RunController) -> Coroutine[Any, Any, None]:
        """Remove the tab at once, and return a coroutine that stops its work."""
        index = self.tabs.index(tab)
        self.tabs.remove(tab)
        if tab is self.current:
            if not self.tabs:
                self.new_tab(self._last_folder, self.settings_controller.new_run_options)
            self.switch_to(self.tabs[max(index - 1, 0)], closes_previews=False)
        self.tab_changed.emit(tab)

        async def stop_work() -> None:
            await tab.aclose()
            tab.deleteLater()

        return stop_work()

    def new_run(self, folder: Path | None = None, *, is_from_outside: bool = False) -> None:
        """Switch to a tab for a new run, reusing an unsent one if it fits.

        `is_from_outside` says that the folder came from elsewhere, such as a drop or a second launch.
        """
        settings = self.settings_controller
        reusable = [tab for tab in self.tabs if self._can_reuse(tab, folder, is_from_outside)]
        if reusable:
            # A tab in the same folder is preferred, and then the current tab.
            tab = min(reusable, key=lambda tab: (tab.folder != folder, tab is not self.current))
        else:
            options = settings.cautious_options if is_from_outside else settings.new_run_options
            tab = self.new_tab(self._last_folder, options)
        if folder:
            tab.set_folder(folder.resolve())
        self.switch_to(tab)
        self.models.detect_providers()
        tab.tasks.start(tab.project.start_servers())

    def _can_reuse(self, tab: RunController, folder: Path | None, is_from_outside: bool) -> bool:
        if not tab.is_unsent:
            return False
        if folder is None or tab.folder is None or tab.folder == folder:
            return True
        if is_from_outside:
            return not tab.draft.has_content and tab.options == self.settings_controller.cautious_options
        # A draft was written for its folder, so it moves to another only while the user is looking at it.
        return tab is self.current or not tab.draft.has_content

    def start_tour(self) -> None:
        tab = self.new_tab(None, TOUR_OPTIONS)
        tab.draft.text = tour_prompt()
        self.switch_to(tab)

    async def open_run(self, run_id: str, seq: int | None = None, highlight: str = "") -> None:
        """Switch to a stored run. If `seq` is given, scroll to that event and highlight some text there."""
        async with self._opening_lock:
            old_tab = self.tab_of(run_id)
            if old_tab and (not old_tab.is_idle or await old_tab.is_up_to_date()):
                self.switch_to(old_tab)
            else:
                tab = await self.show_in_new_tab(await self._engine.open_run(run_id))
                if old_tab and old_tab in self.tabs:
                    tab.change_options(**old_tab.unstored_options)
                    tab.draft.text = old_tab.draft.text
                    tab.draft.attachments = old_tab.draft.attachments
                    tab.keeps_tab = old_tab.keeps_tab
                    self.tasks.start(self.close(old_tab))
                self.show_store_notices()
            if seq:
                await self.current.go_to(seq, highlight)

    async def open_in_background(self, run_id: str) -> RunController:
        """Open a stored run in a tab without switching to it."""
        async with self._opening_lock:
            return self.tab_of(run_id) or await self._new_tab_for(await self._engine.open_run(run_id))

    async def open_path(self, path: Path) -> None:
        """Start a new run in a folder, or import a bundle."""
        if path.suffix == BUNDLE_SUFFIX and await asyncio.to_thread(path.is_file):
            await self.stored_runs.import_runs(path)
        else:
            self.new_run(await asyncio.to_thread(existing_folder, path), is_from_outside=True)

    async def show_in_new_tab(self, run: "Run") -> RunController:
        """Give a run a tab and switch to it. Only controllers call this."""
        tab = await self._new_tab_for(run)
        self.switch_to(tab)
        return tab

    async def _new_tab_for(self, run: "Run") -> RunController:
        tab = self.new_tab(None, run.options)
        try:
            await tab.attach(run)
        except BaseException:
            await self.close(tab)
            raise
        tab.change_options(**self.settings_controller.new_run_options.model_defaults_for(run.options))
        return tab
