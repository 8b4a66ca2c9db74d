"""From a click on Check until the check's command runs, beside starting that command without a sandbox."""

import asyncio
import subprocess
import time

from tests.benchmarks.harness import fill_folder, report, run_in_qt, scratch, window
from tests.support.model_server import write
from tests.support.waiting import until
from workbench.config.settings import save_settings

CLOCK = "date +%s.%N"
CHANGED_FILES = 5


def bare_start():
    began = time.time()
    return float(subprocess.check_output(["bash", "-c", CLOCK])) - began


async def click_until_start(app):
    earlier = app.current.checks.current
    began = time.time()
    app.click("Check")
    await until(lambda: app.current.checks.current not in (None, earlier))
    await app.current.tasks.finish()
    return float(app.current.checks.current.result.output) - began


async def measure(scale):
    with scratch() as (home, folder):
        fill_folder(folder, 5000 * scale)
        save_settings(home, check=CLOCK)
        async with window(home, folder) as (app, server):
            server.script([write(f"package{number}/new.py", "new = 1\n") for number in range(CHANGED_FILES)])
            await app.send("Go")
            await app.asked()
            await asyncio.sleep(0.3)  # The first checkpoint begins, and the first click competes with it.
            first = await click_until_start(app)
            await asyncio.sleep(5 * scale)
            later = [await click_until_start(app) for _ in range(9)]
    bare = [bare_start() for _ in range(9)]
    report(f"The first check in {5000 * scale:,} files, during the first checkpoint", [first], "bash", bare)
    report("Later checks", later, "bash", bare)


def main(scale):
    run_in_qt(measure(scale))
