"""Calls and their approvals, on both pages."""

import json

import pytest
from playwright.async_api import expect

from chiefbus import PermanentError, RetryError, Text, ToolCall
from tests.cli.test_approvals import shopping
from tests.console.test_console import MARKUP, PHONE, button, speak
from tests.console.test_overview import tap_twice
from tests.support.browser import all_that_it_holds, visit  # noqa: F401
from tests.support.harness import MOM, eventually
from tests.support.tools import answer, approvals, shop

# ruff: noqa: F811 - `visit` is a fixture

TRICKY = {
    "item": f'{MARKUP} 우유\u202e\u200b\x1b\x9b\u3164\U000e0041 "arguments":{{ }}\\',
    "account": 2**64 + 1,
    "arguments": {"cents": [9007199254740993, 1.0, {}], "__proto__": None},
}


async def assert_exact(call):
    shown = await call.locator("pre").text_content()
    assert json.loads(shown) == TRICKY
    assert "우유\\u202e\\u200b\\u001b\\u009b\\u3164\\udb40\\udc41" in shown


@pytest.mark.slow
async def test_a_call_is_shown_exactly_and_approved_in_its_conversation(start, visit):
    retried = iter([Text("Hm"), RetryError("Busy"), Text("May I?"), ToolCall("shop__pay", TRICKY)])
    plan = [shop("look")], retried, [PermanentError("Out of order")]
    house = await shopping(start, *plan)
    page = await visit(f"{house.url}/talk")
    call, states = page.locator(".call").last, page.locator(".call summary span")
    await speak(page, "Buy milk")
    await expect(states).to_have_text(["Done", "Waiting for approval"])
    await expect(page.locator(".assistant .text")).to_have_text("May I?")
    await assert_exact(call)

    await page.reload()
    await expect(button(call, "Approve")).to_be_enabled()
    house.shop.is_open.clear()
    await button(call, "Approve").click()
    await expect(states).to_have_text(["Done", "Answered"])
    await expect(button(call, "Approve")).to_have_count(0)
    house.shop.is_open.set()

    await expect(page.locator(".progress")).to_have_text("Cut short: Out of order")
    await page.reload()
    await expect(states).to_have_text(["Done", "Done"])
    await assert_exact(call)
    await expect(call.locator(".result")).to_contain_text(f"did pay {MARKUP} 우유\\u202e")


@pytest.mark.slow
async def test_the_overview_takes_one_tap_for_one_call_and_only_from_who_may_approve(start, visit):
    plan = [shop("pay", "apples"), shop("pay", "bread"), ToolCall("shop__pay", TRICKY)]
    house = await shopping(start, plan, people={"mom": {"tools": ["shop"]}})
    await house.send(headers=MOM)
    _, second, _ = await approvals(house, 3)
    hers = await visit(f"{house.url}/talk#{second['conversation_id']}", extra_http_headers=MOM, **PHONE)
    await expect(hers.locator(".call summary span")).to_have_text(["Waiting for approval"] * 3)
    await expect(hers.locator(".call button")).to_have_count(0)
    await hers.close()

    page = await visit(house.url, **PHONE)
    calls = page.locator("#approvals .call")
    await expect(calls).to_contain_text(["For Mom"] * 3)
    await expect(page.get_by_role("heading", level=1)).to_have_text("Waiting for approval")
    await assert_exact(calls.last)
    await expect(button(calls.first, "Approve")).to_be_enabled()

    async def next_has_moved_up():
        await expect(calls).to_have_count(2)
        await expect(button(calls.first, "Approve")).to_be_enabled()

    await tap_twice(page, button(calls.first, "Approve"), next_has_moved_up)
    await eventually(lambda: house.shop.ran)
    assert (house.shop.ran, len(await approvals(house, 2))) == (["pay apples"], 2)

    # A press in the very moment that another call takes the place of the one that was read.
    await page.evaluate("""() => {
        const list = document.getElementById("approvals");
        new MutationObserver(() => list.querySelector(".primary")?.click()).observe(list, { childList: true });
    }""")
    await answer(house, second, "deny")
    await expect(calls).to_have_count(1)
    await expect(button(calls, "Approve")).to_be_enabled()

    await house.quiet()
    await expect(page.get_by_role("heading", name="Approvals")).to_be_hidden()
    await expect(page.get_by_role("heading", level=1)).to_have_text("All clear")
    assert "shop__pay" not in await all_that_it_holds(page)
    assert house.shop.ran == ["pay apples"]
