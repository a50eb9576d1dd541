"""What the overview says of a brain's health, and of a household that saves nothing."""

import json

import pytest
from playwright.async_api import expect

from tests.support.browser import visit  # noqa: F401
from tests.support.vendors import KEY, Provider

# ruff: noqa: F811 - `visit` is a fixture

TEN_MINUTES = 600_000


@pytest.mark.slow
async def test_a_wrong_key_behind_a_fallback_is_named_ten_minutes_later_and_cleared_once_mended(
    start, visit, monkeypatch
):
    async with Provider("claude") as claude:
        monkeypatch.setenv("ANTHROPIC_API_KEY", "wrong")
        house = await start(default_brain="claude", brains={"claude": claude.table | {"fallback": ["echo"]}})
        assert (await house.ask())["message"]["brain"] == "echo"

        await house.brain_worker.stop()
        await house.admission.stop()
        roster = json.loads(await house.redis.get(key := house.bus.link.keys.roster))
        card = roster["brains"]["claude"]
        card["cooldown"]["ends_at"] -= TEN_MINUTES
        card["fault"]["since"] -= TEN_MINUTES
        await house.redis.set(key, json.dumps(roster))
        await house.add_admission()
        worker = await house.add_brains()

        page = await visit(house.url)
        headline = page.get_by_role("heading", level=1)
        row = page.locator("tbody", has=page.get_by_role("rowheader", name="claude"))
        await expect(headline).to_have_text("Needs a look")
        await expect(page.locator("#reasons")).to_have_text("claude is failing")
        await expect(row.locator(".state")).to_have_text("Failing")
        await expect(row).to_contain_text("denied access (HTTP 401). Set ANTHROPIC_API_KEY to a valid key")
        await expect(row).to_contain_text("Failing for 10 min")

        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        await worker.stop()
        await house.add_brains()
        await expect(headline).to_have_text("All clear")
        await expect(row.locator(".state")).to_have_text("Ready")
        assert claude.calls == []


@pytest.mark.slow
async def test_up_in_memory_says_that_nothing_is_saved(cli, visit):
    await cli.start("up", env={"PATH": ""})
    page = await visit(cli.url)
    await expect(page.get_by_role("heading", level=1)).to_have_text("Needs a look")
    await expect(page.locator("#reasons")).to_contain_text("Nothing is saved")


@pytest.mark.slow
async def test_a_tool_server_that_fails_is_shown_with_its_fix(start, visit):
    house = await start(mcp={"house": {"command": "./absent"}})
    page = await visit(house.url)

    await expect(page.locator("#reasons")).to_have_text("The house tools are not available", timeout=30_000)
    await expect(page.locator("#tool-sources .state")).to_have_text("Failed")
    await expect(page.locator("#tool-sources")).to_contain_text("correct mcp.house.command")
