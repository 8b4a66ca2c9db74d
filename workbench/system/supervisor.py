"""A helper program that supervises one command and every process that it starts.

It runs as a bare script, and imports nothing of Workbench.

Its standard input brings one line of JSON, the request, and is then held open. When that closes, because
Workbench wants the command ended or has died, the whole tree is killed. Standard output is the command's.
Standard error reports in lines of JSON, and closes once no process of the tree is left.

The first argument is its role:

    keep        supervises a command
    serve       inside a sandbox: starts a supervisor for each set of pipes sent to its standard input
    check       ends at once, to show that it can start
    enter FD    sends its own pipes to such a server
    wrap PID …  supervises a program that needs the pipes itself, until process PID dies or SIGTERM comes
"""

import contextlib
import ctypes
import functools
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

# These descriptors are high because scripts use the low ones.
DIRECTORY_FD = 191
SCRIPT_FD = 192
# How the last line on a wrapped program's standard error begins.
ENDED = "[The program has ended"
_PR_SET_CHILD_SUBREAPER = 36
_UTF8_CODE_PAGE = 65001
# How long children may take to finish their output before they count as survivors of the shell.
_GRACE_SECONDS = 0.1
# On Windows a child shares our hidden console. One of its own would be a further process in our job.
_DETACHED: dict[str, Any] = {} if sys.platform == "win32" else {"start_new_session": True}

if sys.platform == "win32":
    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel.CreateJobObjectW.restype = ctypes.c_void_p
    _kernel.OpenProcess.restype = ctypes.c_void_p

    class WindowsJob:
        """A Job Object. It holds a process and all that this starts from then on."""

        _BASIC_ACCOUNTING, _EXTENDED_LIMITS, _KILL_ON_CLOSE = 1, 9, 0x2000
        _SET_QUOTA_TERMINATE_AND_RESUME = 0x0901

        def __init__(self, pid: int, *, dies_with_us: bool = False, is_suspended: bool = False) -> None:
            """A process that was started suspended is resumed once it is in the job."""
            self._handle = ctypes.c_void_p(_kernel.CreateJobObjectW(None, None))
            if dies_with_us:
                # The structure of limits has 144 bytes, and its flags are the fifth 32-bit field.
                limits = (ctypes.c_uint32 * 36)()
                limits[4] = self._KILL_ON_CLOSE
                _kernel.SetInformationJobObject(
                    self._handle, self._EXTENDED_LIMITS, limits, ctypes.sizeof(limits)
                )
            process = ctypes.c_void_p(_kernel.OpenProcess(self._SET_QUOTA_TERMINATE_AND_RESUME, False, pid))
            _kernel.AssignProcessToJobObject(self._handle, process)
            if is_suspended:
                ctypes.WinDLL("ntdll").NtResumeProcess(process)
            _kernel.CloseHandle(process)

        def count_processes(self) -> int:
            # The structure has 48 bytes, and the number of active processes is the eleventh 32-bit field.
            counts = (ctypes.c_uint32 * 12)()
            _kernel.QueryInformationJobObject(
                self._handle, self._BASIC_ACCOUNTING, counts, ctypes.sizeof(counts), None
            )
            return int(counts[10])

        def kill(self) -> None:
            _kernel.TerminateJobObject(self._handle, 1)

        def close(self) -> None:
            _kernel.CloseHandle(self._handle)

    @functools.cache
    def _own_job() -> WindowsJob:
        return WindowsJob(os.getpid(), dies_with_us=True)


def _parent_has_ended(parent: int) -> bool:
    if sys.platform == "win32":  # There our direct parent may be a launcher.
        synchronize, has_ended = 0x100000, 0
        process = ctypes.c_void_p(_kernel.OpenProcess(synchronize, False, parent))
        try:
            return not process or _kernel.WaitForSingleObject(process, 0) == has_ended
        finally:
            _kernel.CloseHandle(process)
    return os.getppid() != parent


@contextlib.contextmanager
def script_file(command: str) -> Iterator[str]:
    """Yields a temporary script. As an argument, Git's bash would halve its backslashes and cut it short."""
    import tempfile

    with tempfile.TemporaryDirectory(prefix="workbench-", ignore_cleanup_errors=True) as folder:
        path = f"{folder.replace(os.sep, '/')}/command"
        # The trap shares the command's first line, so that errors name the lines that the model wrote.
        trap = """trap '{ set +x; builtin pwd -W >"$0.directory"; } 2>&-' EXIT"""
        with open(path, "wb") as file:
            file.write(f"{trap}; {command}\n".encode(errors="replace"))
        yield path


def _report(**fields: object) -> None:
    with contextlib.suppress(OSError):
        os.write(2, json.dumps(fields).encode() + b"\n")


def _descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
            # The program's name comes in parentheses, and is followed by the state and the parent.
            fields = stat.read().rpartition(b")")[2].split()
            parent = int(fields[1])
            children.setdefault(parent, []).append(int(name))
    descendants = list(children.get(os.getpid(), ()))
    for pid in descendants:  # The list grows as it is walked.
        descendants += children.get(pid, ())
    return descendants


def _kill_tree(pid: int) -> None:
    if sys.platform == "win32":
        _own_job().kill()
        return
    if sys.platform != "linux":
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
        return
    while True:  # They may be forking meanwhile. The main thread ends this process once all are gone.
        for descendant in _descendants():
            with contextlib.suppress(OSError):
                os.kill(descendant, signal.SIGKILL)
        time.sleep(0.02)


def _has_survivors(pid: int) -> bool:
    """Says whether processes that `pid` started are still running.

    On Linux an orphan becomes our child. On Windows it is in our job. On macOS only the process
    group can be followed.
    """
    try:
        if sys.platform == "linux":
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        elif sys.platform == "win32":
            return _own_job().count_processes() > 1
        else:
            os.killpg(pid, 0)
    except OSError:
        return False
    return True


def _serve_script(script: str) -> None:
    """Hands the shell a command that is too long for an argument, through a pipe."""
    read_end, write_end = os.pipe()
    os.dup2(read_end, SCRIPT_FD)

    def write() -> None:
        with contextlib.suppress(OSError), open(write_end, "wb") as pipe:
            pipe.write(script.encode(errors="replace"))

    threading.Thread(target=write, daemon=True).start()


def _start_shell(request: dict[str, Any]) -> tuple[subprocess.Popen[bytes], int | None]:
    """Returns the shell, and the pipe on which it reports its last working directory."""
    directory_pipe = None
    passed_fds: list[int] = []
    if sys.platform != "win32":
        directory_pipe, write_end = os.pipe()
        os.dup2(write_end, DIRECTORY_FD)
        os.set_blocking(directory_pipe, False)
        passed_fds.append(DIRECTORY_FD)
        if request["script"] is not None:
            _serve_script(request["script"])
            passed_fds.append(SCRIPT_FD)
    shell: subprocess.Popen[bytes] = subprocess.Popen(
        request["argv"],
        cwd=request["directory"],
        env=request["environment"],
        stdin=subprocess.DEVNULL if request["stdin"] is None else subprocess.PIPE,
        stderr=1,
        pass_fds=passed_fds,
        **_DETACHED,
    )
    return shell, directory_pipe


def _wait_for(process: subprocess.Popen[bytes]) -> int:
    """Returns the exit code of a process. On Linux, orphans that end meanwhile are reaped too."""
    if sys.platform != "linux":
        return process.wait()
    while True:
        pid, status = os.wait()
        if pid == process.pid:
            process.returncode = os.waitstatus_to_exitcode(status)
            return process.returncode


def _read_directory(pipe: int | None, script: str) -> str:
    with contextlib.suppress(OSError):
        if pipe is not None:
            return os.fsdecode(os.read(pipe, 65536).removesuffix(b"\n"))
        with open(f"{script}.directory", "rb") as file:
            return os.path.realpath(os.fsdecode(file.read().removesuffix(b"\n")))
    return ""


def _adopt_orphans() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    elif sys.platform == "win32":
        _own_job()


def _wait_for_survivors(pid: int) -> None:
    while _has_survivors(pid):
        if sys.platform == "linux":
            os.wait()
        else:
            time.sleep(0.2)


def wrap(parent: int, argv: list[str]) -> None:
    """Runs a program on our own pipes, and kills its tree when it ends, `parent` dies or SIGTERM comes."""

    def watch() -> None:
        while not should_end.wait(0.2):
            if _parent_has_ended(parent):
                break
        _kill_tree(program.pid)

    _adopt_orphans()
    should_end = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: should_end.set())
    program = subprocess.Popen(argv, stdin=0, stdout=1, stderr=2, **_DETACHED)
    threading.Thread(target=watch, daemon=True).start()
    code = _wait_for(program)
    with contextlib.suppress(OSError):
        os.write(2, f"{ENDED}, with exit code {code}.]\n".encode())
    should_end.set()
    _wait_for_survivors(program.pid)


def supervise() -> None:
    """Runs the command that is requested on standard input, and reports on it."""
    with open(0, "rb", closefd=False) as requests:
        request = json.loads(requests.readline())
    _adopt_orphans()
    script = contextlib.ExitStack()
    try:
        if sys.platform == "win32":
            # Console programs write in the console's code page, even to a pipe. This console is our own.
            _kernel.SetConsoleOutputCP(_UTF8_CODE_PAGE)
            _kernel.SetConsoleCP(_UTF8_CODE_PAGE)
            request["argv"].append(script.enter_context(script_file(request["script"])))
        shell, directory_pipe = _start_shell(request)
    except (OSError, ValueError) as error:
        is_directory_missing = getattr(error, "filename", None) == request["directory"]
        _report(
            error=getattr(error, "strerror", None) or str(error), is_directory_missing=is_directory_missing
        )
        return

    def write_stdin() -> None:
        assert shell.stdin
        with contextlib.suppress(OSError), shell.stdin:
            shell.stdin.write(request["stdin"].encode(errors="replace"))

    def watch() -> None:
        with contextlib.suppress(OSError):
            os.read(0, 1)
        script.close()
        _kill_tree(shell.pid)

    signal.signal(signal.SIGTERM, lambda *_: None)  # A `pkill python` must not end the supervision.
    threading.Thread(target=watch, daemon=True).start()
    if shell.stdin:
        threading.Thread(target=write_stdin, daemon=True).start()
    _report(pid=shell.pid)
    code = _wait_for(shell)
    deadline = time.monotonic() + _GRACE_SECONDS
    while _has_survivors(shell.pid) and time.monotonic() < deadline:
        time.sleep(0.005)
    directory = _read_directory(directory_pipe, request["argv"][-1])
    script.close()
    _report(code=code, directory=directory, survivors=_has_survivors(shell.pid))
    _wait_for_survivors(shell.pid)


def serve() -> None:
    """Forks a supervisor for each set of standard streams that arrives on the socket."""
    if sys.platform != "linux":
        return
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: None)
    requests = socket.socket(fileno=0)
    print("ready", flush=True)
    while True:
        _, pipes, _, _ = socket.recv_fds(requests, 1, 3)
        if not pipes:
            return
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for number, pipe in enumerate(pipes):
                os.dup2(pipe, number)
                os.close(pipe)
            try:
                supervise()
            finally:
                os._exit(0)
        for pipe in pipes:
            os.close(pipe)


def enter(server: int) -> None:
    """Sends our standard streams to the server in a sandbox, which runs the command on them."""
    if sys.platform == "linux":
        socket.send_fds(socket.socket(fileno=server), [b"."], [0, 1, 2])


def main(role: str, *arguments: str) -> None:
    if role == "keep":
        supervise()
    elif role == "serve":
        serve()
    elif role == "enter":
        enter(int(arguments[0]))
    elif role == "wrap":
        wrap(int(arguments[0]), list(arguments[1:]))
    elif role != "check":
        raise ValueError(f"There is no role {role!r}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
    os._exit(0)
