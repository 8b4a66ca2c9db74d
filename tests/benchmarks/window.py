"""Opening a long run, stalls of the window, its memory, and what it does when idle."""

import asyncio
import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from PySide6.QtCore import QEvent, QObject
from PySide6.QtWidgets import QApplication

from tests.benchmarks.harness import FirstPaint, Stalls, fill_folder, report, run_in_qt, scratch, window
from tests.support.model_server import ModelServer, bash, call, chunk
from tests.support.stored import store_conversation
from tests.support.waiting import until

MARKDOWN = """## Step {0}

The total of order {0} is **rounded once**, in `total_{0}()`, and no longer for each item.

```python
def total_{0}(items):
    return round(sum(item.price for item in items), {0})
```

| Order | Before | After |
|---|--:|--:|
| {0} | 9.99 | 10.00 |
| {0}b | 4.49 | 4.50 |

- first of {0}
- second of {0}

"""
BARE_MEMORY = """
from PySide6.QtWidgets import QApplication, QMainWindow, QPlainTextEdit
app, window = QApplication([]), QMainWindow()
window.setCentralWidget(QPlainTextEdit())
window.resize(1360, 860)
window.show()
app.processEvents()
print(open("/proc/self/statm").read())
"""
WORDS = ("rounded", "total_7", "second of")
SECONDS, DELTAS_A_SECOND = 5, 2000


def megabytes(statm=None):
    return int((statm or Path("/proc/self/statm").read_text()).split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


class Paced(list):
    """A reply of four characters a delta, each in a network chunk of its own."""

    def __iter__(self):
        text, began = "".join(map(MARKDOWN.format, range(1000))), time.monotonic()
        for number in range(SECONDS * DELTAS_A_SECOND):
            time.sleep(max(began + number / DELTAS_A_SECOND - time.monotonic(), 0))
            yield chunk({"content": text[4 * number : 4 * number + 4]})


def serve(pipe, replies):
    with ModelServer() as server:
        server.script(*replies)
        pipe.send(server.url)
        pipe.recv()


@contextmanager
def served(*replies):
    """By another process, so that the server's work is no stall of the window's."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    (process := context.Process(target=serve, args=(theirs, replies))).start()
    try:
        yield ours.recv()
    finally:
        ours.send(None)
        process.join()


def apart(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


async def open_time(app, run_id):
    began = time.time()
    await app.window.open_runs.open_run(run_id)
    painted = FirstPaint(app["conversation"].viewport())
    await until(lambda: painted.at)
    await app.window.open_runs.tasks.finish()
    return painted.at - began


async def longest_stall(app, run_ids, *replies, apart_by=0, only_streaming=False):
    """With `only_streaming`, it counts from the reply's first words until the reply is complete."""
    open_runs, tabs = app.window.open_runs, []
    with served(*replies) as url:
        for run_id in run_ids:
            await open_runs.open_run(run_id)
            open_runs.current.change_options(base_url=url, mode="bypass")
            open_runs.current.keeps_tab = True
            tabs.append(open_runs.current)
        await open_runs.tasks.finish()
        with Stalls() as stalls:
            for tab in tabs:
                tab.draft.text = "Go on."
                tab.send(*tab.draft.take())
                if apart_by:
                    await asyncio.sleep(apart_by)
            if only_streaming:
                await while_streaming(tabs[0], stalls)
                longest_while_streaming = stalls.longest
            await asyncio.sleep(0.1)
            while not all(tab.is_idle for tab in tabs):
                await asyncio.sleep(0.05)
        assert [tab.status for tab in tabs] == ["completed"] * len(tabs), tabs[0].problem
    for tab in tabs:
        await open_runs.close(tab)
    return longest_while_streaming if only_streaming else stalls.longest


async def while_streaming(tab, stalls):
    def is_streaming():
        last = tab.conversation.shown[-1]
        return last.seq is None and last.text

    await until(is_streaming)
    stalls.longest = 0
    while is_streaming():
        await asyncio.sleep(0.05)


async def search_stall(app, word):
    with Stalls() as stalls:
        app["search"].setText(word)
        await asyncio.sleep(1)
        await app.window.open_runs.tasks.finish()
    assert app["hits"].model().rowCount()
    app["search"].clear()
    return stalls.longest


class TimerCount(QObject):
    fired = 0

    def eventFilter(self, watched, event):
        self.fired += event.type() == QEvent.Type.Timer
        return False


async def idle(app):
    app["conversation"].setFocus()  # The composer's cursor blinks.
    await asyncio.sleep(3)
    QApplication.instance().installEventFilter(timers := TimerCount())
    began = time.thread_time()  # The scripted server polls on another thread.
    await asyncio.sleep(3)
    QApplication.instance().removeEventFilter(timers)
    # One timer ends that sleep, and one wakes this task.
    used = (time.thread_time() - began) * 1000
    print(f"Idle for 3 s: {timers.fired - 2} timers fired, {used:.1f} ms of CPU on the window's thread")


def store_runs(home, folder, sizes):
    return [store_conversation(home, folder, size, MARKDOWN.format) for size in sizes]


async def measure(scale):
    with scratch() as (home, folder):
        long, *short = apart(store_runs, home, folder, [10_000 * scale] + [100] * 50)
        async with window(home, folder) as (app, _):
            pairs = [(await open_time(app, long), await open_time(app, short[0])) for _ in range(9)]
            report(
                f"Opening {10_000 * scale:,} messages", [a for a, _ in pairs], "100", [b for _, b in pairs]
            )
            await open_time(app, long)
            bare = megabytes(subprocess.check_output([sys.executable, "-c", BARE_MEMORY], text=True))
            print(
                f"Memory: {megabytes():.0f} MB; a bare window: {bare:.0f} MB; ratio {megabytes() / bare:.2f}"
            )
            levels = []
            for run_id in short * 2:
                await open_time(app, run_id)
                levels.append(megabytes())
            print(
                f"  after 10, 50 and 100 more runs: {', '.join(f'{levels[n]:.0f}' for n in (9, 49, 99))} MB"
            )

            async def stall(name, run_ids, *replies, repeats=5, **how):
                report(
                    f"Longest stall, {name}",
                    [await longest_stall(app, run_ids, *replies, **how) for _ in range(repeats)],
                )

            await stall("streaming into the long run", [long], Paced())
            await stall("eight runs, sent at one instant", short[:8], *[Paced()] * 8)
            await stall("eight runs, sent 0.1 s apart", short[:8], *[Paced()] * 8, apart_by=0.1)
            await stall(
                "a command printing 1 GB", [long], bash("yes 'a line of output' | head -c 1000000000")
            )
            apart(fill_folder, folder, 50_000 * scale)
            await stall(
                f"the first checkpoint of {50_000 * scale:,} files", [long], bash("touch a"), repeats=1
            )
            await stall("later checkpoints", [long], bash("touch a"))
            await stall("Grep", [long], call("Grep", pattern="no such words"))
            with mock.patch.dict(os.environ, PATH=""):
                await stall("Grep without rg", [long], call("Grep", pattern="no such words"))
                await stall("Glob without rg", [long], call("Glob", pattern="**/file77*.py"))
            report("Longest stall, searching the runs", [await search_stall(app, word) for word in WORDS])
            await open_time(app, long)
            await idle(app)


def main(scale):
    run_in_qt(measure(scale))
