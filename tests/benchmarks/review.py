"""From the end of the model's reply to the first paint of its diff."""

import difflib
import random
import sysconfig
from pathlib import Path

from tests.benchmarks.harness import FirstPaint, Stalls, report, run_in_qt, scratch, timed, window
from tests.support.model_server import read, write
from tests.support.waiting import until


def real_source(lines):
    """Python's own library, which repeats itself as real code does."""
    found = []
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        found += path.read_text(encoding="utf-8").splitlines(keepends=True)
    return (found * (lines // len(found) + 1))[:lines]


async def first_paint(old, new):
    with scratch() as (home, folder):
        (folder / "big.py").write_text("".join(old), encoding="utf-8")
        async with window(home, folder) as (app, server):
            server.script(read("big.py"), write("big.py", "".join(new)))
            painted, replies = FirstPaint(app["diff"].viewport()), []
            app.window.desk.happened.connect(lambda e: e.type == "reply.finished" and replies.append(e.time))
            await app.send("Go")
            await until(lambda: replies)
            with Stalls() as stalls:
                await until(lambda: painted.at, 60)
                await app.do("approve")
                await app.finished()
    return painted.at - replies[1], stalls.longest


async def measure(scale):
    old = real_source(20_000 * scale)
    new = list(old)
    for index in random.Random(1).sample(range(len(old)), 200 * scale):
        new[index] = f"changed = {index}\n"
    ours, baseline = [], []
    for _ in range(5):
        ours.append((await first_paint(old, new))[0])
        baseline.append(timed(lambda: list(difflib.unified_diff(old, new))))
    report(f"First paint, {len(old):,} lines with {200 * scale:,} edits", ours, "difflib alone", baseline)

    old = real_source(100_000)
    for name, new in (
        ("new", [f"# {line}" for line in old]),
        ("shuffled", random.Random(1).sample(old, len(old))),
    ):
        results = [await first_paint(old, new) for _ in range(3)]
        report(f"First paint, 100,000 lines all {name}", [paint for paint, _ in results])
        report("  longest stall, from the request to the write", [stall for _, stall in results])


def main(scale):
    run_in_qt(measure(scale))
