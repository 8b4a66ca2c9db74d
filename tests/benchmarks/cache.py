"""Listing, search and checkpoints."""

import asyncio
import os
import random
import subprocess
import threading
import time
from contextlib import closing

from tests.benchmarks.harness import (
    Stalls,
    fill_folder,
    real_source,
    report,
    run_in_qt,
    scratch,
    timed,
    window,
)
from tests.support.stored import store_conversation
from workbench.store.disk_space import space_used
from workbench.store.log_reader import RunLog
from workbench.store.snapshot_cache import SnapshotCache
from workbench.store.store import Store


def fill(home, folder, runs):
    """Each has 100 messages of ten lines of real source."""
    lines, chance = real_source(100_000), random.Random(1)

    def text(number):
        start = chance.randrange(len(lines) - 10)
        return "".join(lines[start : start + 10])

    for number in range(runs):
        title = f"Task {number}: {' '.join(text(0).split())[:50]}"
        store_conversation(home, folder, 100, text, title, when=time.time() - number * 3000)


def listing_and_search(scale):
    with scratch() as (home, folder):
        fill(home, folder, 1000 * scale)
        store = Store(home.data)

        def read_whole():
            for run_id in store.ids():
                with closing(RunLog(store.directory_of(run_id))) as log:
                    log.events()

        report("Building the listing's index", [timed(store.summaries)])
        pairs = [(timed(Store(home.data).summaries), timed(read_whole)) for _ in range(5)]
        ours, whole = zip(*pairs, strict=True)
        report(f"Listing {1000 * scale:,} runs of 100 messages", ours, "reading them whole", whole)
        report("Building the search index", [timed(store.update_search)])
        for text in ("s", "se", "self", "DeprecationWarning", "no such words", "日本"):
            times = [
                timed(lambda text=text: (store.update_search(), store.search.hits(text, 100)))
                for _ in range(5)
            ]
            report(f"First 100 hits for {text!r}", times, "reading them whole", whole)
        print(f"Bytes: {space_used(store)}")


def listing_by_size():
    first_screen, whole = [], []
    for runs in (10_000, 1_000):
        with scratch() as (home, folder):
            for _ in range(runs):
                store_conversation(home, folder, 2)
            Store(home.data).summaries()
            first_screen.append([timed(lambda: Store(home.data).first_summaries(40)) for _ in range(15)])
            whole.append([timed(Store(home.data).summaries) for _ in range(5)])
            if runs == 10_000:
                run_in_qt(listing_stalls(home, folder))
    report("Listing the first screen of 10,000 short runs", first_screen[0], "1,000", first_screen[1])
    report("Listing all of them", whole[0], "1,000", whole[1])


async def listing_stalls(home, folder):
    """Each new run changes the list's order, so that all rows are laid out again."""
    async with window(home, folder) as (app, _):
        open_runs, longest = app.window.open_runs, []
        await open_runs.tasks.finish()
        for _ in range(5):
            store_conversation(home, folder, 2)
            with Stalls() as stalls:
                open_runs.reload()
                await open_runs.tasks.finish()
                await asyncio.sleep(0.5)
            longest.append(stalls.longest)
        assert app["runs"].isVisible()
        assert app["runs"].model().rowCount() == 10_005
    report("Longest stall, listing them again in the window", longest)


def checkpoint(scale):
    with scratch() as (home, folder):
        fill_folder(folder, 5000 * scale)
        (folder / ".gitignore").write_text("".join(f"*.ignored{number}\n" for number in range(50)))
        time.sleep(1.1)  # Both would hash a file this young again.
        shadow = os.environ | {"GIT_DIR": str(home.data.parent / "shadow"), "GIT_WORK_TREE": str(folder)}

        def git(*commands):
            for command in commands:
                subprocess.run(
                    ["git", *command.split()], env=shadow, cwd=folder, check=True, capture_output=True
                )

        store = Store(home.data)
        store.prepare()
        memory = SnapshotCache(store.root, store.blobs, folder, ())
        git("init")

        def both():
            return timed(lambda: memory.snapshot(threading.Event())), timed(
                lambda: git("add -A", "write-tree")
            )

        for name, pairs in (("new", [both()]), ("unchanged", [both() for _ in range(15)])):
            ours, baseline = zip(*pairs, strict=True)
            report(
                f"A checkpoint of {5000 * scale:,} {name} files", ours, "a shadow git repository", baseline
            )


def main(scale):
    checkpoint(scale)
    listing_and_search(scale)
    listing_by_size()
