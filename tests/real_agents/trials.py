"""What each real agent is put through. The trials are one conversation, so they run in order."""

import asyncio
import os
import subprocess
import time
from pathlib import Path

from tests.support.git import LINES, status, with_lines
from tests.support.history import rewind
from tests.support.runs import command_line
from tests.support.waiting import until
from workbench.core.proposals import Answer, Choice, EditProposal

_SECONDS = 120


def _is_sleeping(seconds):
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "cmdline").read_bytes() == f"sleep\0{seconds}\0".encode():
                return True
        except OSError:
            continue
    return False


class Trials:
    def __init__(self, engine, run, folder, model):
        self.engine, self.run, self.folder, self.model = engine, run, folder, model
        self.seconds_to_prompt = []
        # Nobody else's process sleeps for just this long.
        self._nap = f"300.{os.getpid()}"

    async def _finish(self, *, approves=True, hunks=None):
        """Answers every question, and returns them."""
        run, asked = self.run, []
        while True:
            await until(lambda: run.question or not run.is_busy, _SECONDS)
            if not run.question:
                break
            asked.append(run.question.proposal)
            choices = (
                [[Choice(keep=keep) for keep in hunks]]
                if hunks and isinstance(asked[-1], EditProposal)
                else ()
            )
            run.answer(run.question, Answer(approved=approves, choices=choices))
        ending = await run.wait()
        assert ending.status == "completed", ending.error
        return asked

    async def _exchange(self, prompt, *steps, **answers):
        self.model.script(prompt, *steps)
        first = self.run.seq + 1
        await self.run.send(prompt)
        asked = await self._finish(**answers)
        events = self.run.log.events(first)
        request = next(event for event in events if event.type == "request.started")
        self.seconds_to_prompt.append(request.time - events[0].time)
        return asked

    def _script_a_long_command(self, prompt, name):
        (self.folder / "slow.sh").write_text(f"echo 1 > {name}\nsleep {self._nap}\n")
        self.model.script(prompt, ("run", "sh slow.sh"))

    async def edit_with_one_hunk_declined(self):
        path = str(self.folder / "a.txt")
        steps = ("read", path), ("write", path, LINES, with_lines(line2="two", line18="eighteen"))
        asked = await self._exchange("Change two lines.", *steps, hunks=[True, False])
        assert [type(proposal) for proposal in asked] == [EditProposal], asked
        assert Path(path).read_text() == with_lines(line2="two")
        await self._exchange("Copy the file.", ("run", "cp a.txt seen.txt"))
        assert "Declined at line 18" in self.model.bodies[0]
        assert (self.folder / "seen.txt").read_text() == with_lines(line2="two")

    async def denied_command(self):
        asked = await self._exchange("Make a file.", ("run", "touch ../denied"), approves=False)
        assert [proposal.text for proposal in asked] == ["touch ../denied"], asked
        assert not (self.folder.parent / "denied").exists()

    async def stop(self):
        self._script_a_long_command("Take your time.", "stopped.txt")
        self.run.change_options(allow=["Bash(sh slow.sh)"])
        await self.run.send("Take your time.")
        await until(lambda: _is_sleeping(self._nap) or self.run.question or not self.run.is_busy, _SECONDS)
        assert _is_sleeping(self._nap), self.run.question or await self.run.wait()
        began = time.monotonic()
        self.run.stop()
        assert (await self.run.wait()).status == "stopped"
        seconds = time.monotonic() - began
        assert not _is_sleeping(self._nap)
        assert not (self.folder / "stopped.txt").exists()
        await self._exchange("Enough of that.")
        assert (self.folder / "stopped.txt").exists()
        return f"in {seconds:.1f} s"

    async def kill_and_resume(self):
        run_id, session = self.run.log.id, self.run.summary.acp_session.id
        await self.run.aclose()
        self._script_a_long_command("Wait again.", "killed.txt")
        argv = command_line("run", "Wait again.", "--resume", run_id)
        process = await asyncio.create_subprocess_exec(*argv, stderr=subprocess.DEVNULL)
        try:
            await until(lambda: _is_sleeping(self._nap) or process.returncode is not None, _SECONDS)
            assert process.returncode is None
            process.kill()
            await until(lambda: not _is_sleeping(self._nap))
        finally:
            self.run = await self.engine.open_run(run_id)
        assert not (self.folder / "killed.txt").exists()
        self.model.script("Go on with the task.")
        await self.run.resume()
        await self._finish()
        assert (self.folder / "killed.txt").exists()
        assert "Change two lines." in self.model.bodies[0]
        return "same session" if self.run.summary.acp_session.id == session else "new session, with a summary"

    async def rewind(self):
        (self.folder / "slow.sh").unlink(missing_ok=True)
        await rewind(self.run)
        assert status(self.folder) == []
        await self._exchange("Start afresh.")
        assert "Change two lines." not in self.model.bodies[0]
