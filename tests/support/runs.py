"""Drives real runs against the loopback server."""

import asyncio
import os
import subprocess
import sys
from contextlib import aclosing
from tempfile import TemporaryFile

from tests.support.forked import ForkedWorkbench
from tests.support.waiting import until
from workbench.agent.engine import Engine
from workbench.cli.main import main
from workbench.config.settings import save_settings
from workbench.core.options import Options
from workbench.core.proposals import Answer, Choice


class Runs:
    def __init__(self, home, folder, server, cleanup):
        self.home, self.folder, self.server, self._cleanup = home, folder, server, cleanup
        self.engine = self.new_engine()
        self.events = []

    def new_engine(self, attended=True):
        engine = Engine(self.home, attended=attended)
        self._cleanup.push_async_callback(engine.aclose)
        return engine

    async def watch(self, run):
        run.subscribe(self.events.append)
        return await self._cleanup.enter_async_context(aclosing(run))

    async def create(self, prompt="Go.", **options):
        options = Options(**{"base_url": self.server.url, "model": "mock"} | options)
        return await self.watch(await self.engine.create_run(self.folder, options, prompt))

    async def with_profile(self, **profile):
        """Saves a profile, and creates a run with it in which nothing needs approval."""
        options = save_settings(self.home, provider="work", profiles={"work": profile}).options
        return await self.watch(
            await self.engine.create_run(self.folder, options.changed(mode="bypass"), "Go.")
        )

    async def reopen(self, run_id):
        return await self.watch(await self.new_engine().open_run(run_id))

    async def start(self, *replies, prompt="Go.", **options):
        self.server.script(*replies)
        run = await self.create(prompt, **options)
        await run.send(prompt)
        return run

    async def complete(self, *replies, mode="bypass", **options):
        """Runs to the end and returns the results as the model got them."""
        ending = await (await self.start(*replies, mode=mode, **options)).wait()
        assert ending.status == "completed", ending
        return self.server.results

    @property
    def notices(self):
        return "\n".join(notice.text for notice in self.of_type("notice"))

    def of_type(self, name):
        return [event for event in self.events if event.type == name]


async def ask(run, prompt="Go."):
    """Sends a prompt, and returns the event with which the exchange ends."""
    await run.send(prompt)
    return await run.wait()


async def question(run):
    await until(lambda: run.question or not run.is_busy)
    assert run.question, await run.wait()
    return run.question


async def answer(run, *files, approved=True, note=""):
    """Each file is a list with one Choice, or just whether to keep it, a hunk."""
    choices = [[each if isinstance(each, Choice) else Choice(keep=each) for each in file] for file in files]
    asked = await question(run)
    run.answer(asked, Answer(approved=approved, note=note, choices=choices))
    return asked


async def reply(run, approved=True, **fields):
    """Answers a question that is not a review."""
    asked = await question(run)
    run.answer(asked, Answer(approved=approved, **fields))
    return asked


def set_hooks(home, **events):
    """Each is a command, a command's fields, or a list of those. A matcher may be among the fields."""

    def group(hook):
        hook = {"command": hook} if isinstance(hook, str) else dict(hook)
        return {"matcher": hook.pop("matcher", ""), "hooks": [{"type": "command", **hook}]}

    groups = {
        event: list(map(group, each if isinstance(each, list) else [each])) for event, each in events.items()
    }
    save_settings(home, hooks=groups)


def skill(root, name, body, more=""):
    (path := root / "skills" / name / "SKILL.md").parent.mkdir(parents=True)
    path.write_text(f"---\nname: {name}\ndescription: For {name}.\n{more}\n---\n{body}\n")
    return path


def command_line(*arguments):
    return [sys.executable, "-P", "-W", "error", "-m", "workbench", *map(str, arguments)]


def _run_forked(arguments, stdin, cwd):
    with TemporaryFile() as given, TemporaryFile() as out, TemporaryFile() as err:
        given.write(stdin)
        given.seek(0)
        status = ForkedWorkbench(arguments, [given, out, err], cwd=cwd).wait()
        out.seek(0)
        err.seek(0)
        return subprocess.CompletedProcess(arguments, status, out.read(), err.read())


def workbench(*arguments, stdin=b"", env=None, cwd=None):
    """Runs a command. Only one with variables of its own gets a new Python, which reads some as it starts."""
    if env is None:
        done = _run_forked(arguments, stdin, cwd)
    else:
        argv = command_line(*arguments)
        done = subprocess.run(argv, input=stdin, capture_output=True, env=os.environ | env, cwd=cwd)
    done.out, done.err = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.err
    return done


async def workbench_in_process(capfd, *arguments):
    """Runs a `runs` command without the cost of a new process. Returns its status and its two outputs."""
    capfd.readouterr()
    status = await asyncio.to_thread(main, list(map(str, arguments)))
    return status, *capfd.readouterr()
