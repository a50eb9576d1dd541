"""A household's line to Redis."""

import hashlib
from collections.abc import Callable
from typing import Any

from pydantic_core import to_json
from redis.asyncio import ConnectionPool

from bus.redis.keys import Keys
from bus.redis.pipeline import Pending, TickPipeline
from bus.redis.scripts import Script, assemble
from schemas.settings import Settings

Pools = Callable[[], ConnectionPool]

ANSWER_SECONDS = 2.5
SLOW_ANSWER_SECONDS = 20
LARGE_CALL_BYTES = 256 * 1024


def pools_at(url: str) -> Pools:
    options: dict[str, Any] = {"socket_connect_timeout": ANSWER_SECONDS, "lib_name": None, "lib_version": None}
    if url.startswith("rediss:"):
        options["ssl_check_hostname"] = True  # off by default in redis-py 5
    return lambda: ConnectionPool.from_url(url, **options)


def pools_in_memory() -> Pools:
    """Pools on one fresh fakeredis server, which lives as long as this process."""
    from fakeredis import FakeAsyncRedis, FakeServer

    server = FakeServer()
    return lambda: FakeAsyncRedis(server=server).connection_pool


class Link:
    def __init__(self, settings: Settings, pools: Pools) -> None:
        self.settings = settings
        self.keys = Keys(settings.household.name)
        self.pools = pools
        self._pool = pools()
        self._pipelines: list[TickPipeline] = []
        self._scripts: dict[str, Script] = {}
        self._quick = self.pipeline(ANSWER_SECONDS)
        self.send = self._quick.send
        self.bulk = self.pipeline(SLOW_ANSWER_SECONDS)  # for large values, which would hold up every turn

    def pipeline(self, timeout: float) -> TickPipeline:
        """One more connection, opened at its first use and closed with the link."""
        pipeline = TickPipeline(self._pool.make_connection(), self.keys.inbox, timeout)  # type: ignore[no-untyped-call]
        self._pipelines.append(pipeline)
        return pipeline

    def run(self, name: str, /, via: TickPipeline | None = None, **call: Any) -> Pending:
        """Calls `lua/<name>.lua`."""
        if not (script := self._scripts.get(name)):
            script = self._scripts[name] = assemble(name, self.keys, self.settings)
        argument = to_json(present(**call))
        return (via or (self.bulk if len(argument) > LARGE_CALL_BYTES else self._quick)).call(script, argument)

    async def now(self) -> float:
        """Redis's clock, in seconds. No other clock is trusted."""
        seconds, micros = await self.send("TIME")
        return int(seconds) + int(micros) / 1e6

    async def close(self) -> None:
        for pipeline in self._pipelines:
            await pipeline.close()


def present(**fields: Any) -> dict[str, Any]:
    """The fields that are not None, since Lua would take a JSON null for true."""
    return {name: value for name, value in fields.items() if value is not None}


def digest(*parts: Any) -> str:
    """Stands for text in a key."""
    return hashlib.sha256(to_json(parts)).hexdigest()[:32]
