"""How signals stop a process."""

import asyncio
import contextlib
import signal
import threading
from collections.abc import Callable

import structlog

log = structlog.get_logger()


def stop_on_signals() -> asyncio.Event:
    """SIGINT, SIGTERM or SIGHUP sets the event. A second SIGINT or SIGTERM cuts the drain short."""
    stop, main = asyncio.Event(), asyncio.current_task()
    was_asked = False

    def begin(number: signal.Signals) -> None:
        if not stop.is_set():
            log.info("stopping", signal=number.name)
        stop.set()

    def on_signal(number: signal.Signals) -> None:
        nonlocal was_asked
        if was_asked and main and not main.cancelling():
            main.cancel()
        was_asked = True
        begin(number)

    for number in (signal.SIGINT, signal.SIGTERM):
        _on_signal(number, on_signal)
    _on_hangup(lambda: begin(signal.SIGHUP))
    return stop


def cancel_on_hangup() -> None:
    """Lets a command whose terminal closes stop the Redis that it started."""
    if (main := asyncio.current_task()) and threading.current_thread() is threading.main_thread():
        _on_hangup(main.cancel)


def _on_signal(number: signal.Signals, act: Callable[[signal.Signals], None]) -> None:
    """Not `add_signal_handler`: uvloop may deliver a signal twice when another one comes just before it."""
    loop = asyncio.get_running_loop()

    def on_signal(*_: object) -> None:
        if loop.is_closed():
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        else:
            loop.call_soon_threadsafe(act, number)

    signal.signal(number, on_signal)


def _on_hangup(act: Callable[[], object]) -> None:
    """Acts once: a terminal that closes sends SIGHUP from the shell, and again from the kernel."""
    loop = asyncio.get_running_loop()

    def on_signal(*_: object) -> None:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        with contextlib.suppress(RuntimeError):  # the loop has closed, and the process is ending
            loop.call_soon_threadsafe(act)

    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, on_signal)
