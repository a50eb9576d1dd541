"""Watches over a command: a program of its own, so that it can end the command when the worker cannot.

    worker ─► guard ─► parent ─► command
                       └─ one process group ─┘

A command may signal its group or its parent, so the guard is neither. The parent only passes on how the command ended.

Its standard input begins with a JSON order, and its argument is only that order's size, since every user of a machine
can read arguments. Each line after the order is a new end of the worker's lease. It prints how the command ended, as
JSON, or nothing if the worker died or lost its lease. It imports only the standard library.
"""

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterable
from typing import Any

WATCH_SECONDS = 0.05
PIPE_BYTES = 2**20  # the most that a pipe holds
WORKER = 0

Environment = dict[str, str] | None  # None: the worker's


def lease_clock() -> float:
    """The same in every process of a machine. It cannot be set and, like a lease, runs on while the machine sleeps."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class Capture:
    """The start or the end of what a pipe gives. The rest is read and dropped, so that the command never blocks."""

    def __init__(self, most: int, *, from_end: bool) -> None:
        self.descriptor, self.inlet = os.pipe()
        self.is_open, self.is_cut = True, False
        self._data, self._most, self._from_end = b"", most, from_end

    def read(self) -> None:
        chunk = os.read(self.descriptor, PIPE_BYTES)
        data = self._data + chunk
        self.is_open, self.is_cut = bool(chunk), self.is_cut or len(data) > self._most
        self._data = data[-self._most :] if self._from_end else data[: self._most]

    def text(self) -> str:
        return self._data.decode("utf-8-sig", errors="replace")


class Parent:
    """The guard's hold on the command's parent, which it forks."""

    def __init__(self, command: list[str], environment: Environment, output: int, errors: int) -> None:
        self._line, theirs = socket.socketpair()
        self._status: int | None = None
        self._pid = os.fork()
        if not self._pid:
            try:
                self._line.close()
                be_parent(command, environment, output, errors, theirs)
            finally:
                os._exit(1)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.setpgid(self._pid, self._pid)  # it does so too, but `end` may come first
        theirs.close()
        os.close(output)
        os.close(errors)

    def has_ended(self) -> bool:
        pid, status = os.waitpid(self._pid, os.WNOHANG | os.WUNTRACED)
        if pid and os.WIFSTOPPED(status):
            os.kill(pid, signal.SIGCONT)
        elif pid:
            self._status = os.waitstatus_to_exitcode(status)
        return self._status is not None

    def end(self) -> dict[str, Any]:
        """Kills whatever is left, and returns how the command ended. One that killed its parent shares its status."""
        kill_groups(self._pid)
        told: dict[str, Any] = {"status": self._status}
        for line in self._line.makefile():
            told |= json.loads(line)
        if pid := told.pop("pid", None):
            kill_groups(pid)
        return told


def be_parent(command: list[str], environment: Environment, output: int, errors: int, guard: socket.socket) -> None:
    def tell(**news: object) -> None:
        guard.sendall(json.dumps(news).encode() + b"\n")

    def die_with_guard() -> None:
        with contextlib.suppress(OSError):
            guard.recv(1)
        kill_groups(child.pid, os.getpid())

    os.setpgid(0, 0)
    outlast(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP})
    try:
        child = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
    except (OSError, ValueError) as error:
        tell(not_started=getattr(error, "strerror", None) or str(error))
        return
    try:
        threading.Thread(target=die_with_guard).start()
        tell(pid=child.pid)  # it may make itself a group of its own, as `timeout` does
        tell(status=child.wait())
    finally:
        kill_groups(child.pid, os.getpid())


def kill_groups(*leaders: int) -> None:
    for leader in leaders:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)


def outlast(signals: Iterable[int]) -> None:
    for number in signals:
        signal.signal(number, lambda *_: None)  # not SIG_IGN, which the command would inherit


def read_order(size: int) -> Any:
    """None if the worker died before it had sent it all."""
    order = bytearray()
    while chunk := os.read(WORKER, size - len(order)):
        order += chunk
        if len(order) == size:
            return json.loads(order)
    return None


def watch(
    command: list[str], timeout: float, lease_ends: float, most: int, from_end: bool, environment: Environment = None
) -> dict[str, Any] | None:
    output, errors = Capture(most, from_end=from_end), Capture(most, from_end=True)
    parent = Parent(command, environment, output.inlet, errors.inlet)
    deadline = time.monotonic() + timeout
    try:
        while True:
            has_ended = parent.has_ended()
            pipes = [pipe for pipe in (output, errors) if pipe.is_open]
            watched = [WORKER, *(pipe.descriptor for pipe in pipes)]
            ready, _, _ = select.select(watched, [], [], 0 if has_ended else WATCH_SECONDS)
            for pipe in pipes:
                if pipe.descriptor in ready:
                    pipe.read()
            if WORKER in ready:
                if not (renewals := os.read(WORKER, PIPE_BYTES)):
                    return None
                lease_ends = float(renewals.split()[-1])
            if has_ended or time.monotonic() > deadline:
                break
            if lease_clock() > lease_ends:
                return None
    finally:
        ending = parent.end()
    return (ending if has_ended else {}) | {"output": output.text(), "is_cut": output.is_cut, "errors": errors.text()}


if __name__ == "__main__":
    outlast([signal.SIGHUP, signal.SIGINT, signal.SIGTERM])  # a service manager sends these to every process
    if (order := read_order(int(sys.argv[1]))) and (ending := watch(**order)):
        print(json.dumps(ending), flush=True)
