"""Listing, search and checkpoints."""

import os
import random
import subprocess
import threading
import time
from contextlib import closing

from tests.benchmarks.harness import fill_folder, real_source, report, scratch, timed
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
    times = []
    for runs in (10_000, 1_000):
        with scratch() as (home, folder):
            for _ in range(runs):
                store_conversation(home, folder, 2)
            Store(home.data).summaries()
            times.append([timed(Store(home.data).summaries) for _ in range(5)])
    report("Listing 10,000 short runs", times[0], "1,000", times[1])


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
