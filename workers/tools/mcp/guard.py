"""Runs a server and ends its process group when either it or its worker ends, however that happens.

A script that imports only the standard library. Its arguments are the most bytes in a message, then the command. The
server gets its standard input. The server's output passes through here, since the SDK would hold a line of any length.
Its standard error is a socket to the worker, which hears there how the server ended. The server's own is dropped: it
may quote a call.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from typing import IO

WORKER = 2
LAST_ANSWERS_SECONDS = 1  # a child of the server may hold its output open for ever


def tell(ending: str) -> None:
    with contextlib.suppress(OSError):
        os.write(WORKER, ending.encode())


def end_group() -> None:
    os.killpg(0, signal.SIGKILL)


def end_with_worker() -> None:
    with contextlib.suppress(OSError):
        os.read(WORKER, 1)
    end_group()


def pass_on(output: IO[bytes], most: int) -> None:
    with contextlib.suppress(OSError):
        while line := output.readline(most + 1):
            if len(line) > most:
                tell(f"sent a message of more than {most / 2**20:g} MiB")
                end_group()
            if line.lstrip().startswith(b"{"):  # the worker would spend its time on refusing anything else
                sys.stdout.buffer.write(line)
                sys.stdout.buffer.flush()


def serve(command: list[str], most: int) -> None:
    try:
        server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    except OSError as error:
        tell(f"could not be started: {error.strerror}")
        return
    threading.Thread(target=end_with_worker).start()
    passing = threading.Thread(target=pass_on, args=(server.stdout, most))
    passing.start()
    status = server.wait()
    tell(f"exited with status {status}" if status >= 0 else f"was ended by signal {-status}")
    passing.join(LAST_ANSWERS_SECONDS)


if __name__ == "__main__":
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)  # not SIG_IGN, which the server would inherit
    try:
        serve(sys.argv[2:], int(sys.argv[1]))
    finally:
        end_group()
