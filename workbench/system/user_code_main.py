"""A helper program that runs the calls to a user's hooks and tools, which `user_code.py` sends to it."""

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


class _Interrupted(BaseException):
    """Ends a call that nobody waits for. It is no `Exception`, so that the user's code does not catch it."""


class _Server:
    def __init__(self) -> None:
        # The pipes move to other numbers, so that the user's `print` and `input` cannot disturb them.
        self._requests: BinaryIO = os.fdopen(os.dup(0), "rb")
        self._answers: BinaryIO = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self._write_lock = threading.Lock()
        self._main_thread_calls: queue.SimpleQueue[tuple[int, bytes] | None] = queue.SimpleQueue()
        self._is_interruptible = False

    def serve(self) -> None:
        """Runs calls in the main thread, the only one in which a signal ends a sleep or a regex."""
        if sys.platform != "win32":
            signal.signal(signal.SIGUSR1, self._interrupt)
        threading.Thread(target=self._read_requests, daemon=True).start()
        while call := self._main_thread_calls.get():
            self._answer(*call, is_in_main_thread=True)

    def _interrupt(self, number: int, frame: object) -> None:
        if self._is_interruptible:
            self._is_interruptible = False
            raise _Interrupted

    def _read_requests(self) -> None:
        try:
            while True:
                number, is_for_main_thread, request = pickle.load(self._requests)
                if is_for_main_thread:
                    self._main_thread_calls.put((number, request))
                else:
                    threading.Thread(target=self._answer, args=(number, request), daemon=True).start()
        except (EOFError, OSError, pickle.UnpicklingError):
            self._main_thread_calls.put(None)
            time.sleep(_EXIT_SECONDS)
            os._exit(1)

    def _answer(self, number: int, request: bytes, is_in_main_thread: bool = False) -> None:
        try:
            try:
                if is_in_main_thread:
                    self._is_interruptible = True
                function, arguments = pickle.loads(request)
                answer = pickle.dumps((function(*arguments), None))
            finally:
                if is_in_main_thread:
                    self._is_interruptible = False
        except BaseException as error:  # A `sys.exit` must end only the user's code.
            answer = pickle.dumps((None, cause_of(error)))
        with self._write_lock:
            pickle.dump((number, answer), self._answers)
            self._answers.flush()


if __name__ == "__main__":
    _Server().serve()
