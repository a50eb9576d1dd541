"""arq's part: it queues each offer under a unique id, and starts it in exactly one worker.

The jobs worker drives arq's worker in place of arq's own loop, which polls while idle, ends at the first outage and
asks for an INFO that fakeredis lacks. arq keeps a killed worker's job locked until its timeout, so every offer is a new
arq job, and those that no run is waiting for are dropped.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator
from datetime import UTC, datetime
from typing import Any

from arq import ArqRedis, Worker, func
from pydantic_core import from_json, to_json
from redis.exceptions import RedisError

from bus.errors import BusUnavailableError
from bus.redis.link import ANSWER_SECONDS, Link
from workers.jobs.plan import CATCH_UP

FUNCTION = "attempt"
# arq would score an offer by this process's clock, and no worker whose clock is behind that would start it.
LONG_AGO = datetime.fromtimestamp(1, UTC)


class Queue:
    def __init__(self, link: Link, attempt: Callable[[str, str], Awaitable[None]]) -> None:
        async def call(_context: dict[Any, Any], name: str, attempt_id: str) -> None:
            await attempt(name, attempt_id)

        self._prefix = link.keys.job
        pool = link.pools()
        pool.connection_kwargs["socket_timeout"] = ANSWER_SECONDS
        self._redis = ArqRedis(pool, to_json, from_json, link.keys.job_queue)
        longest = max((job.timeout_seconds for job in link.settings.jobs.values()), default=0)
        self._arq = Worker(
            [func(call, name=FUNCTION)],  # type: ignore[arg-type]
            queue_name=link.keys.job_queue,
            redis_pool=self._redis,
            job_serializer=to_json,
            job_deserializer=from_json,
            handle_signals=False,
            keep_result=0,
            # Backstops only: a command has its own timeout, and a job has one run at a time.
            job_timeout=longest + CATCH_UP.total_seconds(),
            max_jobs=1_000_000,
        )

    def is_running_here(self, name: str, attempt_id: str) -> bool:
        task = self._arq.tasks.get(self._id(name, attempt_id))
        return bool(task and not task.done())

    async def start(self, name: str, attempt_id: str) -> None:
        """Queues the offer unless it is queued, and starts it here unless another worker has."""
        arq_id = self._id(name, attempt_id)
        with _as_bus_errors():
            await self._redis.enqueue_job(
                FUNCTION, name, attempt_id, _job_id=arq_id, _defer_until=LONG_AGO, _expires=CATCH_UP
            )
            await self._arq.start_jobs([arq_id.encode()])

    async def tidy(self, queued: list[str], attempts: dict[str, str | None]) -> None:
        """Drops what dead workers left in the queue. `attempts` has each job's current one."""
        for arq_id, task in list(self._arq.tasks.items()):
            if task.done():
                del self._arq.tasks[arq_id]
                with contextlib.suppress(RedisError, OSError):  # its keys are then dropped here too
                    task.result()
        for arq_id in queued:
            name, _, attempt_id = arq_id.removeprefix(self._prefix).partition(":")
            if name in attempts and attempts[name] != attempt_id:
                with _as_bus_errors():
                    await self._arq.finish_failed_job(arq_id, None)

    async def wait(self, seconds: float) -> None:
        """For the attempts that run here."""
        if self._arq.tasks:
            await asyncio.wait(self._arq.tasks.values(), timeout=seconds)

    async def close(self) -> None:
        for task in self._arq.tasks.values():
            task.cancel()
        await asyncio.gather(*self._arq.tasks.values(), return_exceptions=True)
        await self._redis.connection_pool.disconnect()

    def _id(self, name: str, attempt_id: str) -> str:
        return f"{self._prefix}{name}:{attempt_id}"


@contextlib.contextmanager
def _as_bus_errors() -> Iterator[None]:
    try:
        yield
    except (RedisError, OSError) as error:
        raise BusUnavailableError(f"Redis did not serve arq: {type(error).__name__}") from None
