"""An app's own tools, through the door's routes."""

import pytest

from chiefbus import ToolCall
from tests.support.harness import AUTOMATED, MOM, refusal, until_event
from tests.support.tools import WEATHER, answer

ASK = [ToolCall("weather", {"city": "Oslo"})]


async def offered(house, headers=None, **turn):
    turn_id = await house.send(host_tools=[WEATHER], headers=headers, **turn)
    async with house.following(turn_id, headers) as events:
        return (await until_event(events, "tool_call"))[-1].data | {"turn_id": turn_id}


@pytest.mark.parametrize("is_error", [False, True])
async def test_the_first_claim_and_the_first_result_win(calling, is_error):
    house = await calling(ASK, [ToolCall("weather", {})])
    call = await offered(house)
    assert (call["host"], call["arguments"]) == (True, {"city": "Oslo"})
    assert [(await answer(house, call, "claim", key=key)).status_code for key in "aba"] == [200, 409, 200]
    results = [await answer(house, call, "result", content=text, is_error=is_error) for text in ("Sun", "Rain", "Sun")]
    assert [response.status_code for response in results] == [200, 409, 200]
    assert refusal(await answer(house, call, "claim", key="a")) == (409, "call_ended")
    assert refusal(await answer(house, call, "approve")) == (404, "call_not_found")

    await house.http.post(f"/api/turns/{call['turn_id']}/cancel")
    first, *_ = (await house.reaches(call["turn_id"]))["message"]["calls"]
    assert (first["status"], first["result"]) == ("error" if is_error else "ok", "Sun")


@pytest.mark.parametrize(("is_claimed", "status"), [(False, "error"), (True, "unknown")])
async def test_a_call_that_the_app_does_not_answer_ends_by_itself(calling, is_claimed, status):
    house = await calling(ASK, limits={"host_call_seconds": 1.5 if is_claimed else 0.1}, workers={"lease_seconds": 0.6})
    call = await offered(house)
    if is_claimed:
        await answer(house, call, "claim", key="a")
    assert (await house.reaches(call["turn_id"]))["message"]["text"] == status
    assert refusal(await answer(house, call, "result", content="Late")) == (409, "call_ended")


async def test_only_the_turns_sender_may_answer(calling):
    house = await calling(ASK)
    moms, dads = await offered(house, MOM), await offered(house)
    for action, body in (("claim", {"key": "a"}), ("result", {"content": "Sun"})):
        assert refusal(await answer(house, moms, action, **body)) == (403, "not_sender")
        assert refusal(await answer(house, dads, action, MOM, **body)) == (404, "turn_not_found")
        assert refusal(await answer(house, dads, action, AUTOMATED, **body)) == (403, "not_sender")


@pytest.mark.parametrize(
    "tools",
    [
        [WEATHER] * 2,
        [{"name": "has space"}],
        [{"name": "a", "parameters": {"type": "array"}}],
        [{"name": n} for n in "abc"],
    ],
)
async def test_a_list_of_tools_that_no_provider_would_take_is_refused(start, tools):
    house = await start(limits={"host_tools": 2})
    assert refusal(await house.post(host_tools=tools)) == (422, "invalid_request")


@pytest.mark.parametrize("schema", [{"$ref": "http://127.0.0.1:1/schema"}, {"properties": 7}, {"$ref": "#"}])
async def test_a_schema_that_cannot_be_used_costs_only_its_call(calling, schema):
    house = await calling(ASK)
    assert (await house.ask(host_tools=[{"name": "weather", "parameters": schema}]))["message"]["text"] == "error"
