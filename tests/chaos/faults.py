"""The faults, and when they strike. Each one heals its victim before it returns."""

import asyncio
import itertools
import signal
from collections import Counter, defaultdict

from tests.chaos.fleet import LEASE_SECONDS

AT_ONCE = 2


async def kill(member, _, number=signal.SIGKILL):
    await member.processes[-1].stop(number)
    await member.start()


async def terminate(member, share):
    await kill(member, share, signal.SIGTERM)


async def freeze(member, share):
    """Thaws it just after its leases have lapsed, while its turns run elsewhere: the moment that needs the fence."""
    await _stop_for(member.popen, LEASE_SECONDS * (1.05 + share / 5))


async def cut(member, share):
    member.proxy.loses_answers = True
    await asyncio.sleep(share / 3)
    member.proxy.cut()


async def kill_redis(redis, share):
    redis.kill()
    await asyncio.sleep(share * LEASE_SECONDS * 1.5)
    await asyncio.to_thread(redis.start)


async def freeze_redis(redis, share):
    await _stop_for(redis.process, share * LEASE_SECONDS * 2)


async def _stop_for(popen, seconds):
    popen.send_signal(signal.SIGSTOP)
    try:
        await asyncio.sleep(seconds)
    finally:
        popen.send_signal(signal.SIGCONT)


FAULTS = {
    "kill -9": kill,
    "SIGSTOP": freeze,
    "SIGTERM": terminate,
    "cut": cut,
    "Redis killed": kill_redis,
    "Redis frozen": freeze_redis,
}
# Brain workers hold the leases, so they are struck twice as often.
DECK = [
    *itertools.product(("kill -9", "SIGSTOP", "SIGTERM", "cut"), ("door", "admission", "brain", "brain")),
    ("Redis killed", None),
    ("Redis killed", None),
    ("Redis frozen", None),
]


class Storm:
    """Spreads its faults evenly over the turns, on a machine of any speed: each waits for the other."""

    def __init__(self, fleet, random, *, faults, turns):
        self.struck = Counter()
        self._faults, self._turns, self._sent = faults, turns, 0
        self._progress = asyncio.Condition()
        self._may_send = asyncio.Semaphore(self._turns_before(0))
        self._room = asyncio.Semaphore(AT_ONCE)
        self._victims = defaultdict(asyncio.Lock)
        self._plan = []
        while len(self._plan) < faults:
            for name, role in random.sample(DECK, len(DECK)):
                victim = random.choice([each for each in fleet.members if each.role == role]) if role else fleet.redis
                self._plan.append((name, victim, random.random()))

    async def next_turn(self):
        await self._may_send.acquire()
        async with self._progress:
            self._sent += 1
            self._progress.notify()

    async def rage(self):
        async with asyncio.TaskGroup() as group:
            for number, (name, victim, share) in enumerate(self._plan[: self._faults]):
                await self._room.acquire()
                await self._victims[victim].acquire()
                due = self._turns_before(number)
                async with self._progress:
                    await self._progress.wait_for(lambda due=due: self._sent >= due)
                # The next turns set out just ahead of the fault, so that it finds them at every stage.
                for _ in range(due, self._turns_before(number + 1)):
                    self._may_send.release()
                await asyncio.sleep(share / 3)
                group.create_task(self._strike(name, victim, share))

    def _turns_before(self, fault):
        return self._turns * (fault + 1) // (self._faults + 1)

    async def _strike(self, name, victim, share):
        self.struck[name] += 1
        await FAULTS[name](victim, share)
        self._victims[victim].release()
        self._room.release()
