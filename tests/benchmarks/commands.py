"""What a command costs in a big repository, with its checkpoints and its sandbox, and what an undo costs."""

import json
import resource
import shutil
import subprocess
import sys
import sysconfig

from tests.benchmarks.harness import environment_of, fill_folder, real_source, report, scratch, timed
from tests.support.model_server import ModelServer, bash, call, read

LATER_COMMANDS = 7


def workbench(home, folder, *arguments):
    argv = [sys.executable, "-P", "-m", "workbench", *arguments]
    return subprocess.run(
        argv, cwd=folder, env=environment_of(home), check=True, capture_output=True, text=True
    )


def play(home, folder, replies, mode):
    """Runs the replies headless, and returns the events."""
    with ModelServer() as server:
        server.script(*replies)
        done = workbench(
            home, folder, "run", "Go", "--json", "--mode", mode, "--base-url", server.url, "--model", "m"
        )
    return [json.loads(line) for line in done.stdout.splitlines()]


def seconds_per_turn(events):
    """From the end of each reply to the start of the next request."""
    replies = [event["time"] for event in events if event["type"] == "reply.finished"]
    requests = [event["time"] for event in events if event["type"] == "request.started"]
    assert not any(event.get("is_error") for event in events)
    assert sum(event["type"] == "checkpoint.taken" for event in events) == 2 * (len(replies) - 1)
    return [request - reply for reply, request in zip(replies, requests[1:], strict=False)]


def copy_real_source(folder):
    """The installed packages are a real source tree, with deep and uneven folders."""
    unwanted = shutil.ignore_patterns("__pycache__", "*.so*", "Qt")
    shutil.copytree(sysconfig.get_path("purelib"), folder, ignore=unwanted, dirs_exist_ok=True)


def commands(name, fill):
    with scratch() as (home, folder):
        fill(folder)

        def git(*arguments):
            identity = ["-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "gc.auto=0"]
            argv = ["git", *identity, "-c", "core.looseCompression=0", *arguments]
            return subprocess.run(argv, cwd=folder, env=environment_of(home), check=True, capture_output=True)

        git("init")
        git("add", "-A")
        git("commit", "-qm", "All")
        files = git("ls-files").stdout.decode().splitlines()
        status = [timed(lambda: git("status")) for _ in range(7)]
        # A plain `echo` is known to be read-only, and would get no checkpoint.
        echoes = [bash(f"sh -c 'echo {number}'") for number in range(1 + LATER_COMMANDS)]
        writes = [bash(f"echo {number} >> '{files[len(files) // 2]}'") for number in range(LATER_COMMANDS)]
        first, *later = seconds_per_turn(play(home, folder, [*echoes, *writes], "auto"))
        (again,) = seconds_per_turn(play(home, folder, echoes[:1], "auto"))
        name = f"{name}, {len(files):,} files"
        report(f"{name}: the first command ever", [first], "git status", status)
        report(f"{name}: the first command of a later process", [again], "git status", status)
        report(f"{name}: a later command", later[:LATER_COMMANDS], "git status", status)
        report(f"{name}: a later command that writes", later[LATER_COMMANDS:], "git status", status)


def rewind(folders):
    with scratch() as (home, folder):
        make = f"seq {folders} | xargs mkdir; for n in $(seq {folders}); do echo $n > $n/file; done"
        run = play(home, folder, [bash(make)], "bypass")[0]["run"]
        arguments = ("runs", "rewind", run, "--to", "1")
        dry = timed(lambda: workbench(home, folder, *arguments, "--dry-run"))
        real = timed(lambda: workbench(home, folder, *arguments))
        assert not any(folder.iterdir())
        report(f"Rewinding {folders:,} folders", [real], "its dry run", [dry])
        # A rewind syncs before it removes, and files that are on the disk take longer to remove.
        subprocess.run(f"{make}; sync -f .", shell=True, cwd=folder, check=True)
        removal = timed(lambda: subprocess.run("rm -r ./*", shell=True, cwd=folder, check=True))
        report("  `rm -r` of the same folders", [removal], "that dry run", [dry])


def many_edits():
    """This comes first, since the system reports only the biggest of all child processes so far."""
    with scratch() as (home, folder):
        lines = real_source(28_000)
        for number in range(200):
            lines[number * 100] = f"value_{number} = 'old'\n"
        (folder / "big.py").write_text("".join(lines))
        edits = [
            call("Edit", file_path="big.py", old_string=f"value_{n} = 'old'", new_string=f"value_{n} = 'new'")
            for n in range(200)
        ]
        play(home, folder, [read("big.py"), edits], "edits")
        assert (folder / "big.py").read_text().count("= 'new'") == 200
        megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000
        size = (folder / "big.py").stat().st_size
        print(f"200 edits of a file of {size:,} bytes: {megabytes:.0f} MB in the biggest process", flush=True)


def main(scale):
    many_edits()
    for folders in (2_500, 10_000):
        rewind(folders * scale)
    commands("Real source", copy_real_source)
    for files in (6_000, 60_000, 200_000):
        commands("Generated", lambda folder, files=files: fill_folder(folder, files * scale))
