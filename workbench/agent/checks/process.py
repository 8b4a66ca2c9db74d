"""Runs the check's command once, and makes an event of the outcome."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path

from workbench.config.check_settings import CheckSettings
from workbench.core import events as ev
from workbench.core.errors import cause_of
from workbench.system.output_buffer import OutputBuffer
from workbench.system.shell_process import Launch, run_to_end

_KEPT_OUTPUT_BYTES = 60_000

ShowOutput = Callable[[str], None]


class CheckProcess:
    """One run of the check. Its `result` is that of a stopped check until the command has ended."""

    def __init__(
        self,
        settings: CheckSettings,
        subject: ev.CheckSubject,
        redact: Callable[[str], str],
        show: ShowOutput = lambda text: None,
    ) -> None:
        self._settings = settings
        self._redact = redact
        self._show = show
        self.result = ev.CheckFinished(
            subject=subject, command=settings.check, outcome="stopped", exit_code=None, output=""
        )

    async def run(self, launch: Launch, folder: Path, script: str | None = None) -> None:
        """`script` is the form in which the command has to be run, if that differs."""
        settings = self._settings
        started = time.monotonic()
        buffer = OutputBuffer(lambda text: self._show(self._redact(text)), _KEPT_OUTPUT_BYTES)
        try:
            with buffer:
                exit = await run_to_end(
                    launch, script or settings.check, folder, settings.check_timeout, buffer.add
                )
        except asyncio.CancelledError:
            self._record(launch, buffer, started, "stopped", None)
            raise
        if exit is None:
            self._record(launch, buffer, started, "timeout", None)
        else:
            self._record(launch, buffer, started, "failed" if exit.code else "passed", exit.code)

    def _record(
        self, launch: Launch, buffer: OutputBuffer, started: float, outcome: ev.CheckOutcome, code: int | None
    ) -> None:
        self.result = self.result.model_copy(
            update={
                "outcome": outcome,
                "exit_code": code,
                "output": self._redact(buffer.text),
                "seconds": round(time.monotonic() - started, 3),
                "sandboxed": launch.is_sandboxed,
            }
        )

    def not_run(self, error: Exception) -> None:
        self.result = self.result.model_copy(update={"outcome": "not_run", "output": cause_of(error)})
