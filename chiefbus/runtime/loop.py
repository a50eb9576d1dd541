"""The event loop. It ends when its command does: no sooner and no later, whatever a plug-in has left running in it."""

import asyncio
import atexit
import os
import sys
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

import structlog
import uvloop

from workers.worker import describe

T = TypeVar("T")

WIND_UP_SECONDS = 1

log = structlog.get_logger()

_is_held_up = False


def run_to_end(main: Coroutine[Any, Any, T]) -> T:
    global _is_held_up
    runner = asyncio.Runner(loop_factory=uvloop.new_event_loop)
    task = runner.get_loop().create_task(main)
    try:
        while True:
            try:
                return runner.run(_join(task))
            except (SystemExit, KeyboardInterrupt) as error:  # asyncio lets these out of any task or callback
                if task.done() or task.cancelling():
                    raise
                log.error("exit ignored", **describe(error))
    finally:
        _is_held_up = not runner.run(_wind_up())
        if not _is_held_up:
            runner.close()


def exit_if_held_up(status: int) -> None:
    """Python would wait for ever on a thread that never returns, or a task that swallows its cancellation."""
    threads = [thread for thread in threading.enumerate() if not thread.daemon]
    if _is_held_up or len(threads) > 1:
        sys.stdout.flush()
        atexit._run_exitfuncs()
        os._exit(status)


async def _join(task: asyncio.Task[T]) -> T:
    return await task


async def _wind_up() -> bool:
    """Whether every task and pooled thread ended in time."""
    loop, strays = asyncio.get_running_loop(), asyncio.all_tasks() - {asyncio.current_task()}
    for task in strays:
        task.cancel()
    _, left = await asyncio.wait([*strays, loop.create_task(loop.shutdown_default_executor())], timeout=WIND_UP_SECONDS)
    return not left
