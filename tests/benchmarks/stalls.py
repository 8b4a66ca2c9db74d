"""The longest stall of the window in the heaviest things that users do, and how soon Stop shows."""

import asyncio
import random
import time

from tests.benchmarks.harness import Stalls, real_source, report, run_in_qt, scratch, window
from tests.benchmarks.window import MARKDOWN, Paced, apart, longest_stall, served, store_runs
from tests.support.model_server import bash, write
from tests.support.waiting import until

REPEATS = 3


async def start(app, url, mode):
    await app.do("new-run")
    app.current.change_options(base_url=url, mode=mode)
    await app.send("Go")


async def until_idle(app):
    """Polls rarely, since polling is work for the window's thread too."""
    while not app.current.is_idle:
        await asyncio.sleep(0.05)
    await asyncio.sleep(0.3)


async def reviewed(app, *replies):
    """From the review's first paint until its files are written."""
    with served(*replies) as url:
        await start(app, url, "ask")
        with Stalls() as stalls:
            await until(app["deny"].isEnabled, 120)
            await asyncio.sleep(0.5)
            await app.do("approve")
            await until_idle(app)
    assert app.current.status == "completed"
    return stalls.longest


async def many_files(app, folder, attempt):
    return await reviewed(app, [write(f"new{attempt}/{n}.py", f"value = {n}\n") for n in range(500)])


async def long_diff(app, folder, attempt):
    return await reviewed(app, write(f"big{attempt}.py", "".join(real_source(50_000))))


async def paging(app, run_id):
    await app.window.open_runs.open_run(run_id)
    await app.window.open_runs.tasks.finish()
    await asyncio.sleep(0.3)
    bar, chance = app["events"].verticalScrollBar(), random.Random(1)
    assert app["events"].isVisible()
    assert app["events"].model().rowCount() > 100_000
    with Stalls() as stalls:
        for _ in range(30):
            bar.setValue(chance.randrange(bar.maximum()))
            await asyncio.sleep(0.03)
    return stalls.longest


async def stop_during_checkpoint(app, folder, attempt):
    """Returns how long the window takes to show that it is stopping, and that the run has stopped."""
    command = f"mkdir many{attempt}; cd many{attempt}; seq {attempt}00001 {attempt}20000 | split -l1 -a5"
    with served(bash(f"{command}; touch ../made{attempt}")) as url:
        await start(app, url, "bypass")
        await until((folder / f"made{attempt}").exists, 60)
        await asyncio.sleep(0.5)
        began = time.perf_counter()
        await app.do("stop")
        await until(lambda: "Stopping" in app["conversation"].toPlainText() or app.current.is_idle, 60)
        shown = time.perf_counter() - began
        await until(lambda: app.current.is_idle, 60)
    return shown, time.perf_counter() - began


async def measure(scale):
    with scratch() as (home, folder):
        long, huge, *short = apart(store_runs, home, folder, [10_000 * scale, 100_000 * scale] + [100] * 8)
        async with window(home, folder) as (app, _):
            first = await longest_stall(app, [long], Paced())
            report("Longest stall, the first Send of the process, streaming into a long run", [first])

            async def repeated(name, measure_once):
                report(f"Longest stall, {name}", [await measure_once(attempt) for attempt in range(REPEATS)])

            await repeated(
                "while a reply streams into it",
                lambda n: longest_stall(app, [long], Paced(), only_streaming=True),
            )
            reply = "".join(map(MARKDOWN.format, range(150)))[:40_000]
            await repeated("a reply of 40 KB", lambda n: longest_stall(app, [short[n]], reply))
            await repeated("a line of 1 MB", lambda n: longest_stall(app, [short[3 + n]], "word " * 200_000))
            await repeated("applying 500 files", lambda n: many_files(app, folder, n))
            await repeated("a diff of 50,000 lines", lambda n: long_diff(app, folder, n))
            await repeated("paging through 100,000 events", lambda n: paging(app, huge))
            shown, stopped = await stop_during_checkpoint(app, folder, 1)
            report("Stop during a checkpoint of 20,000 new files, until the window shows it", [shown])
            report("  until the run has stopped", [stopped])


def main(scale):
    run_in_qt(measure(scale))
