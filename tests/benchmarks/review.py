"""How soon a big diff is on screen, in the real window and through the real call path."""

import contextlib
import difflib
import random
import time
from collections import namedtuple
from unittest.mock import patch

from tests.benchmarks.harness import (
    FirstPaint,
    Stalls,
    real_source,
    report,
    run_in_qt,
    scratch,
    timed,
    window,
)
from tests.support.model_server import call, write
from tests.support.waiting import until
from workbench.workspace.file_change import ChangeBuilder

Timings = namedtuple("Timings", "from_bytes from_reply stall")


async def first_paint(old, new, watch=contextlib.nullcontext):
    with scratch() as (home, folder), contextlib.ExitStack() as cleanup:
        (folder / "big.py").write_text("".join(old), encoding="utf-8")
        async with window(home, folder) as (app, server):
            # The model may overwrite only what it has read.
            pages = [
                call("Read", file_path="big.py", offset=at + 1, limit=250) for at in range(0, len(old), 250)
            ]
            server.script(pages, write("big.py", "".join(new)))
            painted, replies = FirstPaint(app["diff"].viewport()), []
            app.window.open_runs.event_received.connect(
                lambda e: e.type == "reply.finished" and replies.append(e.time)
            )
            diffing = []
            add = ChangeBuilder.add
            cleanup.enter_context(
                patch.object(ChangeBuilder, "add", lambda *a: diffing.append(time.time()) or add(*a))
            )
            await app.send("Go")
            await until(lambda: len(server.bodies) == 2, 120)
            with watch() as stalls:
                await until(lambda: painted.at, 60)
                await app.do("approve")
                await app.finished()
    return Timings(diffing and painted.at - diffing[0], painted.at - replies[1], stalls and stalls.longest)


def lock_file(lines):
    def entry(n):
        return [f'  "package-{n}": {{\n', f'    "version": "1.{n % 150}.0",\n', '    "dev": true\n', "  },\n"]

    return [line for number in range(lines // 4) for line in entry(number)]


async def scattered_edits(name, old, has_baseline=True):
    new, chance = list(old), random.Random(1)
    for index in sorted(chance.sample(range(len(old)), len(old) // 100), reverse=True):
        removed, added = chance.choice([(1, 1), (1, 1), (0, 2), (2, 0), (3, 4)])
        new[index : index + removed] = [f"changed = {index}, {line}\n" for line in range(added)]
    ours, baseline = [], []
    for _ in range(9 if len(old) < 100_000 else 1):
        ours.append(await first_paint(old, new))
        baseline += [timed(lambda: list(difflib.unified_diff(old, new)))] if has_baseline else []
    print(f"First paint of {len(old):,} lines of {name} with {len(old) // 100:,} edits")
    if ours[0].from_bytes:  # A very big file is diffed in a worker, where that moment is not seen.
        report(
            "  from the bytes before and after", [each.from_bytes for each in ours], "difflib alone", baseline
        )
    report("  from the end of the reply", [each.from_reply for each in ours], "difflib alone", baseline)


async def measure(scale):
    await scattered_edits("Python", real_source(20_000 * scale))
    # On ten times as much, difflib takes over four minutes.
    await scattered_edits("a lock file", lock_file(20_000 * scale), has_baseline=scale == 1)
    old = real_source(100_000)
    for name, new in (
        ("new", [f"# {line}" for line in old]),
        ("shuffled", random.Random(1).sample(old, len(old))),
    ):
        results = [await first_paint(old, new, Stalls) for _ in range(3)]
        report(f"First paint of 100,000 lines all {name}", [each.from_reply for each in results])
        report("  longest stall, from the request to the write", [each.stall for each in results])


def main(scale):
    run_in_qt(measure(scale))
