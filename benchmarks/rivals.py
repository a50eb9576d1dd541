"""The same two stages on arq, on taskiq and on bare Redis. Runs in an environment without chiefbus.

    python -m benchmarks.rivals arq|taskiq|floor work|drive REDIS_URL

Admission validates the turn, checks its conversation's owner and stores the user row. The brain reads and parses the
last 20 rows, publishes one chunk, then stores the reply and publishes the end.
"""

import asyncio
import itertools
import json
import random
import sys
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import uvloop
from pydantic import BaseModel, Field
from redis.asyncio import Redis

from benchmarks import workload
from benchmarks.workload import IN_FLIGHT, MESSAGE, ROWS

Enqueue = Callable[[str], Awaitable[object]]
Work = Callable[[], Coroutine[Any, Any, object]]


class Turn(BaseModel):
    id: int
    conversation: int
    viewer: str
    message: str = Field(min_length=1)
    delayed: bool


def row(role: str) -> str:
    return json.dumps({"role": role, "text": MESSAGE})


async def think(turn: dict[str, Any], rows: list[bytes]) -> None:
    assert len([json.loads(each) for each in rows]) == ROWS
    if turn["delayed"]:
        await asyncio.sleep(random.uniform(0, workload.LONGEST_DELAY))


class Stages:
    def __init__(self, redis: Any) -> None:
        self._redis = redis

    async def admit(self, sent: str) -> None:
        turn = Turn.model_validate_json(sent)
        assert await self._redis.get(f"owner:{turn.conversation}") == turn.viewer.encode()
        await self._redis.rpush(f"rows:{turn.conversation}", row("user"))

    async def answer(self, sent: str) -> None:
        turn = json.loads(sent)
        rows, events = f"rows:{turn['conversation']}", f"events:{turn['id']}"
        await think(turn, await self._redis.lrange(rows, -ROWS, -1))
        await self._redis.xadd(events, {"text": "echo"})
        commit = self._redis.pipeline(transaction=False)
        await commit.rpush(rows, row("assistant")).xadd(events, {"done": ""}).rpush("commits", turn["id"]).execute()


async def on_arq(redis: Redis, url: str) -> tuple[Enqueue, Work]:
    from arq import ArqRedis, Worker, func

    queues, stages = ArqRedis.from_url(url), Stages(redis)

    async def admit(ctx: dict[Any, Any], sent: str) -> None:
        await stages.admit(sent)
        await queues.enqueue_job("answer", sent, _queue_name="answer")

    async def answer(ctx: dict[Any, Any], sent: str) -> None:
        await stages.answer(sent)

    async def work() -> None:
        tuned: dict[str, Any] = {"poll_delay": 0.005, "max_jobs": IN_FLIGHT, "keep_result": 0, "log_results": False}
        both: dict[str, Any] = {"admit": admit, "answer": answer}
        workers = [
            Worker([func(stage, name=name)], queue_name=name, redis_pool=queues, handle_signals=False, **tuned)
            for name, stage in both.items()
        ]
        await asyncio.gather(*(worker.async_run() for worker in workers))

    return lambda sent: queues.enqueue_job("admit", sent, _queue_name="admit"), work


async def on_taskiq(redis: Redis, url: str) -> tuple[Enqueue, Work]:
    from taskiq.api import run_receiver_task
    from taskiq_redis import RedisStreamBroker

    tuned = {"xread_count": IN_FLIGHT, "consumer_id": "0", "max_connection_pool_size": 1000, "socket_timeout": None}
    brokers = {name: RedisStreamBroker(url, queue_name=name, **tuned) for name in ("admit", "answer")}
    stages = Stages(redis)

    @brokers["answer"].task("answer")  # type: ignore[untyped-decorator]
    async def answer(sent: str) -> None:
        await stages.answer(sent)

    @brokers["admit"].task("admit")  # type: ignore[untyped-decorator]
    async def admit(sent: str) -> None:
        await stages.admit(sent)
        await answer.kiq(sent)

    async def work() -> None:
        limits = {"max_async_tasks": IN_FLIGHT, "max_prefetch": IN_FLIGHT, "validate_params": False}
        await asyncio.gather(*(run_receiver_task(broker, **limits) for broker in brokers.values()))

    for broker in brokers.values():
        await broker.startup()
    return admit.kiq, work


class Batcher:
    """Sends the commands of one tick as one pipeline."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._waiting: list[tuple[tuple[Any, ...], asyncio.Future[Any]]] = []
        self._senders: set[asyncio.Task[None]] = set()

    def send(self, *command: Any) -> asyncio.Future[Any]:
        if not self._waiting:
            self._senders.add(sender := asyncio.create_task(self._flush()))
            sender.add_done_callback(self._senders.remove)
        self._waiting.append((command, asyncio.Future()))
        return self._waiting[-1][1]

    async def _flush(self) -> None:
        waiting, self._waiting = self._waiting, []
        pipeline = self._redis.pipeline(transaction=False)
        for command, _ in waiting:
            pipeline.execute_command(*command)
        for (_, reply), result in zip(waiting, await pipeline.execute(), strict=True):
            reply.set_result(result)


FLOOR_ADMIT = """
local entry, conversation, viewer, row, turn = unpack(ARGV)
assert(redis.call("GET", "owner:" .. conversation) == viewer)
redis.call("RPUSH", "rows:" .. conversation, row)
redis.call("XADD", "answer", "*", "turn", turn)
redis.call("XDEL", "admit", entry)
"""
FLOOR_COMMIT = """
local entry, conversation, id, row = unpack(ARGV)
redis.call("RPUSH", "rows:" .. conversation, row)
redis.call("XADD", "events:" .. id, "*", "done", "")
redis.call("RPUSH", "commits", id)
redis.call("XDEL", "answer", entry)
"""


async def on_floor(redis: Redis, _url: str) -> tuple[Enqueue, Work]:
    """Streams and scripts, ordered by a lock in the process. It has no leases, retries or recovery."""
    send, lanes = Batcher(redis).send, defaultdict[int, asyncio.Lock](asyncio.Lock)
    admit_script, commit_script = [await redis.script_load(script) for script in (FLOOR_ADMIT, FLOOR_COMMIT)]

    async def admit(entry: bytes, sent: bytes) -> None:
        turn = Turn.model_validate_json(sent)
        await send("EVALSHA", admit_script, 0, entry, turn.conversation, turn.viewer, row("user"), sent)

    async def answer(entry: bytes, sent: bytes) -> None:
        turn = json.loads(sent)
        async with lanes[turn["conversation"]]:
            await think(turn, await send("LRANGE", f"rows:{turn['conversation']}", -ROWS, -1))
            await send("XADD", f"events:{turn['id']}", "*", "text", "echo")
            await send("EVALSHA", commit_script, 0, entry, turn["conversation"], turn["id"], row("assistant"))

    async def consume(stream: str, stage: Callable[[bytes, bytes], Coroutine[Any, Any, None]]) -> None:
        last = b"0"
        async with asyncio.TaskGroup() as group:
            while True:
                for entry, fields in (await redis.xread({stream: last}, count=IN_FLIGHT, block=0))[0][1]:
                    group.create_task(stage(last := entry, fields[b"turn"]))

    async def work() -> None:
        await asyncio.gather(consume("admit", admit), consume("answer", answer))

    return lambda sent: send("XADD", "admit", "*", "turn", sent), work


class Producer:
    def __init__(self, redis: Any, enqueue: Enqueue) -> None:
        self._redis = redis
        self._enqueue = enqueue
        self._ids = itertools.count()
        self._open: dict[int, asyncio.Future[int]] = {}

    async def send(self, conversation: int, *, delayed: bool = False) -> Awaitable[int]:
        return (await self._send(conversation, delayed))[1]

    async def first_text(self, conversation: int) -> Awaitable[object]:
        turn_id, committed = await self._send(conversation, delayed=False)
        await self._redis.xread({f"events:{turn_id}": "0"}, count=1, block=0)
        return committed

    async def collect(self) -> None:
        numbers = itertools.count()
        while True:
            _, ids = await self._redis.execute_command("BLMPOP", 0, 1, "commits", "LEFT", "COUNT", 1000)
            for turn_id in ids:
                self._open.pop(int(turn_id)).set_result(next(numbers))

    async def _send(self, conversation: int, delayed: bool) -> tuple[int, asyncio.Future[int]]:
        turn_id = next(self._ids)
        committed = self._open[turn_id] = asyncio.Future()
        turn = {"id": turn_id, "conversation": conversation, "viewer": "dad", "message": MESSAGE, "delayed": delayed}
        await self._enqueue(json.dumps(turn))
        return turn_id, committed


async def main(system: str, role: str, url: str) -> None:
    redis = Redis.from_url(url, max_connections=1000, socket_timeout=None)
    enqueue, work = await {"arq": on_arq, "taskiq": on_taskiq, "floor": on_floor}[system](redis, url)
    if role == "work":
        print("ready", flush=True)
        await work()
    for conversation in range(workload.CONVERSATIONS):
        await redis.set(f"owner:{conversation}", "dad")
        await redis.rpush(f"rows:{conversation}", *[row("user"), row("assistant")] * (ROWS // 2))
    producer = Producer(redis, enqueue)
    async with asyncio.TaskGroup() as group:
        collector = group.create_task(producer.collect())
        print(json.dumps(await workload.compare(producer)))
        collector.cancel()


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
