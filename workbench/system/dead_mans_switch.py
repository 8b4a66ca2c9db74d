"""Has the Linux kernel kill a child's process group when Workbench dies. Elsewhere this does nothing.

A helper that is stuck in a regular expression holds the interpreter's lock, and cannot notice by itself that
its pipe has closed. PR_SET_PDEATHSIG would not do: it also fires when the thread that started the child ends,
and it spares the child's own children.
"""

import contextlib
import os
import signal
import sys
import weakref

if sys.platform == "linux":
    import fcntl


class DeadMansSwitch:
    """A pipe that nobody writes to, and whose closing signals its reader. See F_SETSIG in fcntl(2).

    The child has to inherit `pass_fds`, and this object has to be kept for as long as it is armed.
    """

    def __init__(self) -> None:
        self.pass_fds: tuple[int, ...] = ()
        if sys.platform == "linux":
            self._read_end, write_end = os.pipe()
            self.pass_fds = (self._read_end,)
            for end in (self._read_end, write_end):
                # Other threads still use the switch while Python exits, so closing it is left to the kernel.
                weakref.finalize(self, os.close, end).atexit = False

    def arm(self, leader: int) -> None:
        """`leader` is the child, which must have been started with `DETACHED`."""
        if sys.platform == "linux":
            # The group may have ended already, and an emulated kernel may lack these calls.
            with contextlib.suppress(OSError):
                fcntl.fcntl(self._read_end, fcntl.F_SETSIG, signal.SIGKILL)
                fcntl.fcntl(self._read_end, fcntl.F_SETOWN, -leader)
                fcntl.fcntl(self._read_end, fcntl.F_SETFL, os.O_ASYNC)

    def disarm(self) -> None:
        if sys.platform == "linux":
            fcntl.fcntl(self._read_end, fcntl.F_SETFL, 0)
