"""The CPU that the headless loop takes for a turn and for a streamed delta, beside hx-cli's."""

import os
import random
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

from tests.benchmarks.harness import environment_of, real_source, report, scratch
from tests.support.model_server import ModelServer, chunk, read

PEER = Path(__file__).parents[3] / "shared" / "peers" / "hx_loop.py"
REPEATS = 7


def workbench(url, folder):
    flags = ["--base-url", url, "--model", "mock", "--folder", folder]
    return [sys.executable, "-m", "workbench", "run", "Go", *flags]


def peer(url, folder):
    return [os.environ["HX_PYTHON"], PEER, url, folder, "Go"]


def cpu_seconds(pid):
    """Returns the CPU time of all the process's threads, from the clock that Linux keeps for it."""
    return time.clock_gettime(~pid << 3 | 2)


def play(agent, home, folder, replies):
    """The agent's CPU time at each request, and what it printed."""
    times, script = [], iter([*replies, "Done."])

    def next_reply(request):
        times.append(cpu_seconds(process.pid))
        server.bodies.clear()
        return next(script)

    with ModelServer() as server:
        server.next_reply = next_reply
        process = subprocess.Popen(
            agent(server.url, folder),
            env=environment_of(home),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        printed, errors = process.communicate()
    assert (process.returncode, len(times)) == (0, len(replies) + 1), errors[-2000:]
    return times, printed + errors


def reads_of(folder, count, size):
    text = "".join(real_source(100_000))
    for number in range(count):
        (folder / f"{number}.txt").write_text(f"{number}\n{text[number * 997 % 10**6 :][:size]}")
    return [read(f"{number}.txt") for number in range(count)]


def a_turn(agent, turns):
    with scratch() as (home, folder):
        times, _ = play(agent, home, folder, reads_of(folder, turns + 1, 4096))
    # The first turn holds what is imported late.
    return (times[-1] - times[1]) / turns


def a_whole_run(agent):
    """The CPU time of a process that makes one request."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with scratch() as (home, folder):
        play(agent, home, folder, [])
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def a_delta(agent, count, together):
    chance = random.Random(1)
    words = [f"{chance.randrange(10**4)} " for _ in range(count)]
    chunks = [chunk({"content": word}) for word in words]
    stream = [b"".join(chunks[at : at + together]) for at in range(0, count, together)]
    with scratch() as (home, folder):
        first, second = reads_of(folder, 2, 10)
        times, printed = play(agent, home, folder, [first, [*stream, second]])
    assert agent is peer or "".join(words).strip().encode() in printed, "deltas were lost"
    return (times[2] - times[1]) / count


def beside_peer(name, measure, unit):
    agents = [workbench, peer] if PEER.exists() and "HX_PYTHON" in os.environ else [workbench]
    ours, *theirs = zip(*([measure(agent) * unit for agent in agents] for _ in range(REPEATS)), strict=True)
    report(name, ours, "hx-cli", *theirs)


def long_run(turns):
    """The CPU a turn and the bytes stored a turn, over its first 200 turns and over all."""
    found = []
    for count in (200, turns):
        with scratch() as (home, folder):
            times, _ = play(workbench, home, folder, reads_of(folder, count + 1, 60))
            stored = sum(path.stat().st_size for path in home.data.rglob("*") if path.is_file())
        found.append(stored / count)
    return (times[201] - times[1]) / 200, (times[-1] - times[1]) / turns, *found


def main(scale):
    if "HX_PYTHON" not in os.environ:
        print("No baseline: set HX_PYTHON to the Python of an environment that holds hx-cli 0.1.0.")
    beside_peer("CPU of a whole run of one turn", a_whole_run, 1)
    beside_peer("CPU a turn, reading 4 KB files", lambda agent: a_turn(agent, 200 * scale), 1)
    for together in (20, 1):
        beside_peer(
            f"CPU for 1,000 deltas, {together} a chunk",
            lambda agent, together=together: a_delta(agent, 40_000 * scale, together),
            1000,
        )
    early, whole, few, many = zip(*(long_run(2000 * scale) for _ in range(REPEATS)), strict=True)
    report(f"CPU a turn over {2000 * scale:,} turns", whole, "its first 200", early)
    print(
        f"Bytes stored a turn: {statistics.median(many):,.0f}; over 200 turns: {statistics.median(few):,.0f}"
    )
