"""The overview under a finger, and with its door gone."""

import pytest
from playwright.async_api import expect

from chiefbus import PermanentError
from tests.console.test_console import PHONE, button, failing
from tests.support.browser import polled, visit  # noqa: F401
from tests.support.harness import eventually
from workers.jobs.worker import JobsWorker

# ruff: noqa: F811 - `visit` is a fixture


async def tap_twice(page, control, meanwhile):
    """The taps say that they came 300 ms apart, however long `meanwhile` takes."""
    await control.scroll_into_view_if_needed()
    box, session = await control.bounding_box(), await page.context.new_cdp_session(page)
    spot = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
    began = await page.evaluate("Date.now() / 1000")

    async def tap(at):
        for kind, points in (("touchStart", [spot]), ("touchEnd", [])):
            await session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points, "timestamp": at})

    await tap(began)
    await meanwhile()
    await tap(began + 0.3)
    await polled(page, "/api/status")


@pytest.mark.slow
async def test_on_a_phone_one_tap_is_one_action_and_all_means_those_counted(start, visit):
    brain = failing(PermanentError("No"))
    job = {"cron": "0 0 29 2 *", "command": ["sh", "-c", "echo No disk >&2; exit 3"]}
    house = await start(serve={"echo": brain}, jobs={"backup": job})
    await house.add(bus := house.new_bus(), [JobsWorker(bus)])
    for word in "abc":
        await house.ask(word, master_chief=True)
    script, brain.script = brain.script, None
    page = await visit(house.url, **PHONE)
    letters, dialog = page.locator("#letters li"), page.get_by_role("dialog")

    await tap_twice(page, button(letters.nth(1), "Retry"), lambda: expect(letters).to_have_count(2))
    assert await house.texts() == ["b", "echo: b"]
    await tap_twice(page, button(page, "Run now"), lambda: expect(page.locator("#jobs")).to_contain_text("3: No disk"))
    assert len(await house.rows()) == 3

    await button(page, "Purge all").tap()
    await expect(dialog).to_contain_text("Purge 2 dead letters?")
    brain.script = script
    for word in "de":
        await house.ask(word, master_chief=True)
    await expect(page.locator("#dead-count")).to_have_text("4")
    await button(dialog, "Purge").tap()
    await expect(page.locator("#dead-count")).to_have_text("2")

    brain.script = None
    await polled(page, "/api/status")
    await button(page, "Retry all").tap()
    await button(dialog, "Retry").press("Enter")
    await eventually(lambda: len(brain.prompts) == 8)
    assert [prompt.message for prompt in brain.prompts[-2:]] == ["d", "e"]


@pytest.mark.slow
async def test_with_the_door_down_nothing_is_all_clear_and_the_banner_covers_nothing(house, visit):
    page = await visit(house.url, **PHONE)
    await expect(page.get_by_role("heading", level=1)).to_have_text("All clear")
    await house.door.stop()
    await expect(page.get_by_role("heading", level=1)).to_have_text("Out of touch")
    await expect(page.locator(".banner")).to_contain_text("The door is not answering")
    bar, banner, main = [await page.locator(part).bounding_box() for part in (".bar", ".banner", "#overview")]
    assert bar["y"] + bar["height"] <= banner["y"] < banner["y"] + banner["height"] <= main["y"]
