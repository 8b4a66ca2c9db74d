"""Glob and Grep through the call path, beside ripgrep by itself."""

import asyncio
import os
import subprocess
from contextlib import aclosing

from tests.benchmarks.harness import fill_folder, report, scratch, timed
from tests.support.model_server import ModelServer, call
from workbench.agent.engine import Engine
from workbench.core.options import Options

SEARCHES = [
    (call("Grep", pattern="no such words"), ["no such words"]),
    (call("Grep", pattern=r"^# 4\d99$"), [r"^# 4\d99$"]),
    (call("Glob", pattern="**/file77*.py"), ["--files", "--glob=file77*.py"]),
]


async def call_time(engine, server, folder, made):
    server.script(made)
    async with aclosing(
        await engine.create_run(folder, Options(base_url=server.url, model="mock"), "Go")
    ) as run:
        await run.send("Go")
        await run.wait()
        (started,), (finished,) = map(run.log.of_types, ("tool.started", "tool.finished"))
    assert not finished.is_error, finished.text
    return finished.time - started.time


async def measure(scale):
    with scratch() as (home, folder), ModelServer() as server:
        fill_folder(folder, 50_000 * scale)
        await asyncio.to_thread(os.sync)
        async with aclosing(Engine(home, attended=False)) as engine:
            for made, arguments in SEARCHES:

                def ripgrep(arguments=arguments):
                    subprocess.run(["rg", *arguments, "."], cwd=folder, capture_output=True)

                pairs = [(await call_time(engine, server, folder, made), timed(ripgrep)) for _ in range(7)]
                ours, baseline = zip(*pairs, strict=True)
                report(f"{made.name} {made.arguments} in {50_000 * scale:,} files", ours, "rg", baseline)


def main(scale):
    asyncio.run(measure(scale))
