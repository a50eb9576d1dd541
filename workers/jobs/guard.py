"""The parent of a job's command: a program of its own, so that it can end the command when the worker cannot.

It leads the command's process group, and kills that group, itself included, whenever it is done. Its argument is a
JSON order. Each line on its standard input is a new end of the worker's lease. It prints how the command ended, as
JSON, or nothing if the worker died or lost its lease. It imports only the standard library.
"""

import json
import os
import select
import signal
import subprocess
import sys
import time
from typing import Any

WATCH_SECONDS = 0.05
PIPE_BYTES = 2**20  # the most that a pipe holds
WORKER = 0


class Capture:
    """The start or the end of what a pipe gives. The rest is read and dropped, so that the command never blocks."""

    def __init__(self, pipe: Any, most: int, *, from_end: bool) -> None:
        self.descriptor: int = pipe.fileno()
        self.is_open, self.is_cut = True, False
        self._data, self._most, self._from_end = b"", most, from_end

    def read(self) -> None:
        chunk = os.read(self.descriptor, PIPE_BYTES)
        data = self._data + chunk
        self.is_open, self.is_cut = bool(chunk), self.is_cut or len(data) > self._most
        self._data = data[-self._most :] if self._from_end else data[: self._most]

    def text(self) -> str:
        return self._data.decode("utf-8-sig", errors="replace")


def watch(command: list[str], timeout: float, lease_ends: float, most: int, from_end: bool) -> dict[str, Any] | None:
    try:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    except (OSError, ValueError) as error:
        return {"not_started": getattr(error, "strerror", None) or str(error)}
    output, errors = Capture(child.stdout, most, from_end=from_end), Capture(child.stderr, most, from_end=True)
    deadline = time.monotonic() + timeout
    while True:
        status = child.poll()
        pipes = [pipe for pipe in (output, errors) if pipe.is_open]
        watched = [WORKER, *(pipe.descriptor for pipe in pipes)]
        ready, _, _ = select.select(watched, [], [], WATCH_SECONDS if status is None else 0)
        for pipe in pipes:
            if pipe.descriptor in ready:
                pipe.read()
        if WORKER in ready:
            if not (renewals := os.read(WORKER, PIPE_BYTES)):
                return None
            lease_ends = float(renewals.split()[-1])
        if status is not None or time.monotonic() > deadline:
            return {"status": status, "output": output.text(), "is_cut": output.is_cut, "errors": errors.text()}
        if time.time() > lease_ends:  # the wall clock, since a lease also runs out while this machine sleeps
            return None


if __name__ == "__main__":
    try:
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: None)  # a script may signal its own group to clean up
        if ending := watch(**json.loads(sys.argv[1])):
            print(json.dumps(ending), flush=True)
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)
