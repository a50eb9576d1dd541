"""Standard output and error for a process that serves: a write to them never fails, and never waits for a reader."""

import atexit
import contextlib
import io
import os
import select
import stat
import sys
import threading
import time
from queue import SimpleQueue
from typing import Any, TextIO

BACKLOG_BYTES = 4 * 1024 * 1024
GATHER_SECONDS = 0.01  # waking a thread for each line would slow every turn
EXIT_SECONDS = 1


def shield() -> None:
    if (sys.stdout, sys.stderr) != (sys.__stdout__, sys.__stderr__):
        return  # whoever replaced them is in charge of them
    errors = _outlet(2)
    output = errors if os.path.sameopenfile(1, 2) else _outlet(1)  # one outlet keeps their lines in order
    sys.stdout, sys.stderr = _text(output, sys.stdout), _text(errors, sys.stderr)


def _outlet(descriptor: int) -> "_Outlet":
    return _Outlet(descriptor) if stat.S_ISREG(os.fstat(descriptor).st_mode) else _QueuedOutlet(descriptor)


def _text(outlet: Any, like: TextIO) -> TextIO:
    text = io.TextIOWrapper(outlet, like.encoding, "backslashreplace", line_buffering=True)
    atexit.register(text.flush)  # runs before the outlet's own wait, which was registered first
    return text


class _Outlet(io.RawIOBase):
    """Drops what cannot be written. A file has no reader to wait for, and has each line even after `kill -9`."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def fileno(self) -> int:
        return self._descriptor

    def isatty(self) -> bool:
        return os.isatty(self._descriptor)

    def writable(self) -> bool:
        return True

    def close(self) -> None:
        """Both streams may share it."""

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        with contextlib.suppress(OSError):
            while rest:
                try:
                    rest = rest[os.write(self._descriptor, rest) :]
                except BlockingIOError:  # another process that shares the descriptor made it so
                    select.select([], [self._descriptor], [])
        return len(data)


class _QueuedOutlet(_Outlet):
    """A pipe, socket or terminal can stall, so a thread writes to it. Past BACKLOG_BYTES, lines are dropped."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor)
        self._queue: SimpleQueue[bytes] = SimpleQueue()
        self._lock = threading.RLock()  # a signal handler or a finalizer may write in the midst of a write
        self._backlog = self._dropped = 0
        threading.Thread(target=self._pass_on, name="output", daemon=True).start()
        atexit.register(self._wait_for_reader)

    def write(self, data: Any) -> int:
        with self._lock:
            if self._backlog < BACKLOG_BYTES:
                self._backlog += len(data)
                self._queue.put(bytes(data))
            else:
                self._dropped += 1
        return len(data)

    def _pass_on(self) -> None:
        while True:
            # Line by line: a short write to a pipe is never mixed with another process's.
            written = super().write(self._queue.get())
            with self._lock:
                self._backlog -= written
            if self._queue.empty():
                self._report_dropped()
                time.sleep(GATHER_SECONDS)

    def _report_dropped(self) -> None:
        with self._lock:
            dropped, self._dropped = self._dropped, 0
        if dropped:
            import structlog

            structlog.get_logger().warning("output was dropped while its reader stalled", lines=dropped)

    def _wait_for_reader(self) -> None:
        deadline = time.monotonic() + EXIT_SECONDS
        while self._backlog and time.monotonic() < deadline:
            time.sleep(0.002)
