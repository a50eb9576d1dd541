"""The processes that have Redis's files in use. Two servers there would each discard what the other wrote.

A server that chiefbus starts holds a lock, which the kernel drops only once it and its forks are gone. One started by
chiefbus 0.1.0 holds none, so processes are also found by their working folder, which Redis sets to that of its files.
No process id is kept: it may come to name another process.
"""

import contextlib
import fcntl
import os
import re
import signal
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

PROC = Path("/proc")
PROGRAM = re.compile(r"(redis|valkey)-(server|aof-rewr|rdb-bgsa)")  # the kernel cuts a name at 15 characters
FORK_TITLE = re.compile(r"(redis|valkey)-(aof-rewrite|rdb-bgsave)")


@dataclass(frozen=True, slots=True)
class Occupant:
    pid: int
    title: str

    @property
    def is_fork(self) -> bool:
        """It writes a copy of the data for a server, and serves no one."""
        return bool(FORK_TITLE.match(self.title))

    @property
    def is_embedded(self) -> bool:
        """Otherwise it listens on a port, and is someone else's to stop."""
        return self.is_fork or "unixsocket" in self.title

    def send(self, number: signal.Signals) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, number)


def occupants(folder: Path) -> list[Occupant]:
    if not folder.exists():
        return []
    return list(_from_proc(folder) if (PROC / "self/cwd").exists() else _from_lsof(folder))


@contextlib.contextmanager
def server_lock(folder: Path) -> Iterator[int | None]:
    """A locked descriptor for a new server to inherit, or None while an earlier one holds the lock."""
    with (folder / "server.lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield None
        else:
            yield lock.fileno()


def _from_proc(folder: Path) -> Iterator[Occupant]:
    for process in PROC.iterdir():
        # It has ended, or is another user's. Any other error must not pass for an empty folder.
        with contextlib.suppress(FileNotFoundError, ProcessLookupError, PermissionError):
            is_redis = process.name.isdigit() and PROGRAM.match(os.fsdecode((process / "comm").read_bytes()))
            if is_redis and folder.samefile(process / "cwd") and (title := (process / "cmdline").read_bytes()):
                yield Occupant(int(process.name), os.fsdecode(title))


def _from_lsof(folder: Path) -> Iterator[Occupant]:
    """For macOS, which has no /proc."""
    for pid in _output("lsof", "-t", "-a", "-d", "cwd", "-c", "/^(redis|valkey)-(ser|aof|rdb)/", str(folder)).split():
        if title := _output("ps", "-ww", "-o", "command=", "-p", pid).strip():
            yield Occupant(int(pid), title)


def _output(*command: str) -> str:
    path = os.pathsep.join([*os.get_exec_path(), "/bin", "/usr/sbin"])
    return os.fsdecode(subprocess.run(command, capture_output=True, env={"PATH": path}, check=False).stdout)
