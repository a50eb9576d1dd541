import contextlib

import pytest

from chiefbus_client import Client
from tests.client.wire import Wire
from tests.support.harness import HeldBrain, ScriptedBrain
from tests.support.tools import CallingBrain, Shop, add_worker


@pytest.fixture
def brain():
    return ScriptedBrain(accepts=("image/png",))


@pytest.fixture
def held():
    return HeldBrain(accepts=("image/png",))


@pytest.fixture
async def house(start, brain, held):
    """Its default brain is `brain`, and `held` is there by name."""
    return await start(serve={"echo": brain, "held": held})


@pytest.fixture
async def connect(start):  # so that clients close before their doors do
    """Makes a client of anything that has a `url`."""
    async with contextlib.AsyncExitStack() as clients:

        def connect(door, surface="sizzle", **options):
            client = Client(surface, url=door.url, **options)
            clients.push_async_callback(client.aclose)
            return client

        yield connect


@pytest.fixture
async def wire(house):
    async with Wire(house.url) as wire:
        yield wire


@pytest.fixture
def client(connect, wire):
    return connect(wire)


@pytest.fixture
def photo(tmp_path):
    path = tmp_path / "plate.png"
    path.write_bytes(b"\x89PNG\r\n\x1a\n a plate of leeks")
    return path


@pytest.fixture
def calling(start):
    """Starts a household whose brain follows this plan of calls, with a shop for its own tools."""

    async def calling(*plan, **settings):
        house = await start(serve={}, mcp={"shop": {"command": "unused"}}, **settings)
        house.brain, house.shop = CallingBrain(*plan), Shop()
        await add_worker(house, house.brain, house.shop)
        return house

    return calling
