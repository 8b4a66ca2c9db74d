"""A helper program that runs the calls to a user's hooks and tools, which `host.py` sends to it."""

import os
import pickle
import queue
import signal
import sys
import threading
import time
from typing import BinaryIO

from workbench.core.errors import cause_of

# How long the user's `atexit` functions get once Workbench is gone.
_EXIT_SECONDS = 1
_CALL_THREAD = "workbench call"


class _Interrupted(BaseException):
    """Ends a call that nobody waits for. It is no `Exception`, so that the user's code does not catch it."""


def _threads_of_the_user() -> set[threading.Thread]:
    return {thread for thread in threading.enumerate() if thread.name != _CALL_THREAD}


def _end_child_processes() -> None:
    """They are all in this process's group."""
    if sys.platform != "win32":
        handler = signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.killpg(0, signal.SIGTERM)
        signal.signal(signal.SIGTERM, handler)


class _Server:
    def __init__(self) -> None:
        # The pipes move to other numbers, so that the user's `print` and `input` cannot disturb them.
        self._requests: BinaryIO = os.fdopen(os.dup(0), "rb")
        self._answers: BinaryIO = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self._open_calls: set[int] = set()
        self._write_lock = threading.Lock()
        self._main_thread_calls: queue.SimpleQueue[tuple[int, bytes] | None] = queue.SimpleQueue()
        self._is_interruptible = False

    def serve(self) -> None:
        """Runs calls in the main thread, the only one in which a signal ends a sleep or a regex."""
        if sys.platform != "win32":
            signal.signal(signal.SIGUSR1, self._interrupt)
            os.register_at_fork(after_in_child=self._let_go_of_pipes)
        threading.Thread(target=self._read_requests, daemon=True).start()
        while call := self._main_thread_calls.get():
            self._answer(*call, is_in_main_thread=True)

    def _let_go_of_pipes(self) -> None:
        """A forked child that held them open would hide the end of this process from Workbench."""
        for pipe in (self._requests, self._answers):
            os.dup2(os.open(os.devnull, os.O_RDWR), pipe.fileno())

    def _interrupt(self, number: int, frame: object) -> None:
        if self._is_interruptible:
            self._is_interruptible = False
            raise _Interrupted

    def _read_requests(self) -> None:
        try:
            while True:
                number, is_for_main_thread, request = pickle.load(self._requests)
                self._open_calls.add(number)
                if is_for_main_thread:
                    self._main_thread_calls.put((number, request))
                else:
                    threading.Thread(
                        target=self._answer, args=(number, request), name=_CALL_THREAD, daemon=True
                    ).start()
        except (EOFError, OSError, pickle.UnpicklingError):
            self._main_thread_calls.put(None)
            if self._open_calls and sys.platform != "win32":  # Workbench was killed in the middle of a call.
                os.killpg(0, signal.SIGKILL)
            time.sleep(_EXIT_SECONDS)
            os._exit(1)

    def _answer(self, number: int, request: bytes, is_in_main_thread: bool = False) -> None:
        threads_before = _threads_of_the_user()
        try:
            try:
                if is_in_main_thread:
                    self._is_interruptible = True
                function, arguments = pickle.loads(request)
                answer = pickle.dumps((function(*arguments), None))
            finally:
                if is_in_main_thread:
                    self._is_interruptible = False
        except _Interrupted:
            _end_child_processes()
            if _threads_of_the_user() - threads_before:
                return  # Nothing can end a thread. Without an answer, Workbench kills this process.
            answer = pickle.dumps((None, "it was interrupted"))
        except BaseException as error:  # A `sys.exit` must end only the user's code.
            answer = pickle.dumps((None, cause_of(error)))
        self._open_calls.discard(number)
        with self._write_lock:
            pickle.dump((number, answer), self._answers)
            self._answers.flush()


if __name__ == "__main__":
    _Server().serve()
