"""Runs a server and ends its process group when either it or its worker ends, however that happens.

A script that imports only the standard library. The server gets its standard input and output. Its standard error is
a socket to the worker, which hears there how the server ended. The server's own is dropped: it may quote a call.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading

WORKER = 2


def end_group() -> None:
    os.killpg(0, signal.SIGKILL)


def end_with_worker() -> None:
    with contextlib.suppress(OSError):
        os.read(WORKER, 1)
    end_group()


def serve(command: list[str]) -> str:
    try:
        server = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    except OSError as error:
        return f"could not be started: {error.strerror}"
    threading.Thread(target=end_with_worker).start()
    status = server.wait()
    return f"exited with status {status}" if status >= 0 else f"was ended by signal {-status}"


if __name__ == "__main__":
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)  # not SIG_IGN, which the server would inherit
    try:
        os.write(WORKER, serve(sys.argv[1:]).encode())
    finally:
        end_group()
