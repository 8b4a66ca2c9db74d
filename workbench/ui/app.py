"""Runs the window on the asyncio loop: fills it, does what the command line asks, and shuts it down."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from workbench.config.app_dirs import AppDirs
from workbench.system.process import on_signals
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.controllers.preload import import_agent, load_prices, prepare_first_request
from workbench.ui.controllers.run_controller import RunController
from workbench.ui.conversation.render.markdown import parser
from workbench.ui.desktop.confirm_quit import ask_before_quitting
from workbench.ui.desktop.crash_dialog import reporting_crashes
from workbench.ui.desktop.geometry import saved_geometry
from workbench.ui.desktop.session_restore import RestoreMode
from workbench.ui.desktop.session_saver import SessionSaver
from workbench.ui.desktop.single_instance import SingleInstance
from workbench.ui.event_loop import new_loop
from workbench.ui.gc_tuning import collect_fully_when_inactive
from workbench.ui.main_window import MainWindow
from workbench.ui.window_layout import WindowLayout
from workbench.workspace.project_config import trust_options


@dataclass(frozen=True)
class LaunchOptions:
    """Holds what the command line asked for."""

    folder: Path | None = None
    flags: dict[str, object] = field(default_factory=dict)
    prompt: str | None = None
    resume: str | None = None
    tour: bool = False
    trust: bool = False
    worktree: bool = False
    bundle: Path | None = None
    # True if there were no arguments, in which case the window reopens as it was left.
    is_plain: bool = False


def run_app(home: AppDirs, launch: LaunchOptions, window: MainWindow, instance: SingleInstance) -> int:
    """Run the app until the window closes, and return the exit status."""

    def is_idle() -> bool:
        return not window.is_closed and all(tab.is_idle for tab in window.open_runs.tabs)

    async def run_until_closed() -> None:
        closed = asyncio.Event()
        window.closing.connect(closed.set)
        async with opened_window(home, launch, window, instance):
            collect_fully_when_inactive(is_idle)
            on_signals(closed.set, "SIGINT", "SIGTERM")
            with reporting_crashes(window.open_runs, window):
                if window.is_closed:
                    await window.open_runs.tasks.finish()
                else:
                    await closed.wait()

    # If the window was closed while the app loaded, anything typed into it still has to be saved.
    if not window.is_closed or window.has_typing:
        with asyncio.Runner(loop_factory=new_loop) as runner:
            runner.run(run_until_closed())
    return 0


@contextlib.asynccontextmanager
async def opened_window(
    home: AppDirs,
    launch: LaunchOptions,
    window: MainWindow | None = None,
    instance: SingleInstance | None = None,
) -> AsyncIterator[MainWindow]:
    """Fill the window with its panels and start it. On exit, save the session and close every run."""
    window = window or MainWindow(home.appearance(), saved_geometry(home))
    instance = instance or SingleInstance(home)
    open_runs = OpenRuns(home, launch.folder, launch.flags)
    docks = WindowLayout(window, open_runs).docks
    session = SessionSaver(open_runs, docks.layout, window)
    session.watch(window, docks.runs, docks.events)
    docks.layout_changed.connect(session.save_soon)
    ask_before_quitting(open_runs, window, lambda: session.is_saving)
    has_taken_over = False

    async def take_over_session(mode: RestoreMode) -> None:
        """Restore the session and accept later launches, unless another window is the primary."""
        nonlocal has_taken_over
        if has_taken_over or open_runs.closing.is_set() or not instance.become_primary():
            return
        has_taken_over = True
        await session.start(mode)
        if not open_runs.closing.is_set():
            instance.accept_launches(partial(_on_later_launch, window))

    async def start() -> None:
        await take_over_session(_restore_mode(launch, window))
        # A secondary window tries again whenever it is activated, since the primary may have closed.
        window.activated.connect(lambda: open_runs.tasks.start(take_over_session(RestoreMode.KEEP_NEW_TAB)))
        if window.is_closed:
            open_runs.current.draft.restore("\n\n".join(window.queued_prompts))
        else:
            window.finder.hand_to(partial(_on_later_launch, window))
            await _carry_out(launch, window)

    window.setVisible(not window.is_closed)
    open_runs.tasks.start(start())
    try:
        yield window
    finally:
        window.quit()
        instance.stop_accepting_launches()
        open_runs.closing.set()
        await session.stop()
        instance.close()
        await open_runs.aclose()
        window.deleteLater()


def _restore_mode(launch: LaunchOptions, window: MainWindow) -> RestoreMode:
    if launch.prompt or window.queued_prompts:
        return RestoreMode.KEEP_NEW_TAB
    if launch.is_plain:
        return RestoreMode.LAST_ACTIVE_TAB
    return RestoreMode.FOLDER_DRAFT


def _on_later_launch(window: MainWindow, path: Path | None) -> None:
    window.bring_to_front()
    if path:
        window.open_runs.tasks.start(window.open_runs.open_path(path))


async def _carry_out(launch: LaunchOptions, window: MainWindow) -> None:
    """Do what the command line asked for, and then prepare what the user is likely to need next."""
    open_runs = window.open_runs
    await asyncio.to_thread(import_agent)
    await _open_requested_run(launch, open_runs)
    tab = open_runs.current
    if launch.worktree:
        tab.worktree.choose(True)
    if launch.trust and tab.project_folder:
        folders = (tab.project_folder, open_runs.home.config)
        tab.change_options(
            **await asyncio.to_thread(trust_options, *folders, has_agent=bool(tab.options.acp))
        )
    open_runs.models.detect_providers()
    open_runs.tasks.start(open_runs.probe_environment())

    prompt = _join_paragraphs(launch.prompt, *window.queued_prompts)
    may_resume = launch.resume or launch.is_plain
    if prompt:
        _send_first_prompt(prompt, launch, window, tab)
    elif may_resume and tab.can_resume and await tab.has_unanswered_approval():
        tab.resume()

    await asyncio.to_thread(_warm_up)
    if not prompt:  # The price list would delay the request of a prompt that is on its way.
        await asyncio.to_thread(load_prices, tab.options)
    # Updating the index now lets the first search answer at once.
    await asyncio.to_thread(open_runs.store.update_search, open_runs.closing)
    open_runs.show_store_notices()


async def _open_requested_run(launch: LaunchOptions, open_runs: OpenRuns) -> None:
    if launch.bundle:
        await open_runs.stored_runs.import_runs(launch.bundle)
    elif launch.tour:
        open_runs.start_tour()
    elif launch.resume:
        await open_runs.open_run(launch.resume)
        tab = open_runs.current
        tab.change_options(**open_runs.settings.resolved(launch.flags, tab.options))
        tab.keeps_tab = True


def _send_first_prompt(prompt: str, launch: LaunchOptions, window: MainWindow, tab: RunController) -> None:
    """Send a prompt through the composer, and then put back the draft that the composer held."""
    draft = tab.draft.text
    draft_attachments = []
    if launch.resume:  # These attachments were restored with the run's draft, and are not for this prompt.
        draft_attachments = tab.draft.attachments
        tab.draft.attachments = []
    tab.draft.text = prompt
    window.open_runs.changed.emit()
    window.commands["send"].trigger()
    tab.draft.attachments += draft_attachments
    if not launch.tour:
        tab.draft.text = _join_paragraphs(tab.draft.text, draft)
        window.open_runs.changed.emit()


def _join_paragraphs(*texts: str | None) -> str:
    return "\n\n".join(text for text in texts if text)


def _warm_up() -> None:
    """Load what the first request, reply and diff need, while the user is still typing."""
    import markdown_it.tree  # noqa: F401
    import rapidfuzz  # noqa: F401

    prepare_first_request()
    parser()
