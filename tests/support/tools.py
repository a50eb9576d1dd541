"""Tools and a brain that calls them, for a household in this process."""

import asyncio

from bus.roster import SourceCard
from chiefbus import Finish, Text, Tool, ToolCall
from schemas.journal import Ending, Offer
from tests.support.harness import ScriptedBrain, eventually
from workers.brains.worker import BrainWorker
from workers.tools.source import ToolSource

ITEM = {"type": "object", "properties": {"item": {"type": "string"}}, "required": ["item"]}
WEATHER = {"name": "weather", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}


class Shop(ToolSource):
    """`look` is read-only, `order` is a write, and `pay` is a write that asks. Each ends once `is_open` is set."""

    def __init__(self, server="shop"):
        self.group = server if server == "shell" else f"mcp:{server}"
        self.server, self.ran, self.is_open = server, [], asyncio.Event()
        self.ending = None
        self.is_open.set()

    def card(self):
        return SourceCard(state="ready", tools=3)

    async def offers(self):
        return [
            Offer(
                tool=Tool(f"{self.server}__{name}", name, ITEM),
                group=self.group,
                is_write=name != "look",
                asks=name == "pay",
            )
            for name in ("look", "order", "pay")
        ]

    async def call(self, name, arguments):
        self.ran.append(f"{name.partition('__')[2]} {arguments['item']}")
        await self.is_open.wait()
        return self.ending or Ending("ok", f"did {self.ran[-1]}")


def shop(action, item="milk"):
    return ToolCall(f"shop__{action}", {"item": item})


class CallingBrain(ScriptedBrain):
    """Each step of `plan` lists what to yield, raise or wait for. After the last, it says its calls' statuses."""

    def __init__(self, *plan, **config):
        super().__init__(self._follow, **config)
        self.plan = plan

    def takes_tools(self, model):
        return True

    async def _follow(self, prompt):
        statuses = " ".join(call.status for step in prompt.steps for call in step.calls)
        for event in [*self.plan, [Text(statuses or "no calls")]][min(len(prompt.steps), len(self.plan))]:
            if isinstance(event, Exception):
                raise event
            if isinstance(event, asyncio.Event):
                await event.wait()
            else:
                yield event
        yield Finish(input_tokens=10, output_tokens=1, raw={"signed": len(prompt.steps)})


async def add_worker(house, brains, *sources):
    bus = house.new_bus()
    brains = brains if isinstance(brains, dict) else {"echo": brains}
    return await house.add(bus, [BrainWorker(bus, brains, sources)])


async def approvals(door, count=1, headers=None):
    """Those that wait, once there are so many."""

    async def listed():
        found = (await door.http.get("/api/approvals", headers=headers)).json()["approvals"]
        return found if len(found) == count else None

    return await eventually(listed)


def answer(door, call, action, headers=None, **body):
    path = f"/api/turns/{call['turn_id']}/calls/{call['call_id']}/{action}"
    return door.http.post(path, json=body or None, headers=headers)
