import pytest

from tests.support.tools import CallingBrain, Shop, add_worker


@pytest.fixture
def calling(start):
    """Starts a household whose brain follows this plan, with a shop for its tools."""

    async def calling(*plan, brain=None, **settings):
        house = await start(serve={}, **{"mcp": {"shop": {"command": "unused"}}} | settings)
        house.brain, house.shop = brain or CallingBrain(*plan), Shop()
        house.brain_worker = await add_worker(house, house.brain, house.shop)
        return house

    return calling
