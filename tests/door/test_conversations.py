import asyncio

import pytest

from tests.support.harness import AUTOMATED, MOM, HeldBrain, ScriptedBrain


async def create(house, headers=None, **fields):
    return await house.http.post("/api/conversations", json={"client_id": "sizzle_kitchen"} | fields, headers=headers)


async def listed(house, headers=None, **params):
    return (await house.http.get("/api/conversations", params=params, headers=headers)).json()


async def test_racing_creates_make_one_conversation(house):
    doors = [house, await house.add_door()]
    responses = await asyncio.gather(*(create(doors[n % 2], title=f"try {n}") for n in range(50)))
    assert {response.status_code for response in responses} == {200}
    assert len({response.text for response in responses}) == 1
    assert [each["client_id"] for each in (await listed(house))["conversations"]] == ["sizzle_kitchen", None]


async def test_a_new_conversation_has_the_households_defaults(house):
    made = (await create(house)).json()
    assert {name: value for name, value in made.items() if name not in ("id", "created_at", "updated_at")} == {
        "client_id": "sizzle_kitchen",
        "owner_user_id": "dad",
        "soul_id": "pippa",
        "origin_surface": "pippa-mobile",
        "title": None,
        "private": False,
        "screen_safe": False,
    }


async def test_a_client_id_held_out_of_sight_is_claimed(house):
    await create(house)
    claimed = await create(house, MOM)
    assert (claimed.status_code, claimed.json()) == (
        409,
        {"detail": "conversation client id is already claimed", "code": "client_id_claimed"},
    )


@pytest.mark.parametrize(
    "fields",
    [
        {"client_id": "seven77"},
        {"client_id": "x" * 101},
        {"client_id": "has:a:colon"},
        {"client_id": "ends_in_a_newline\n"},
        {"soul_id": ""},
        {"soul_id": "x" * 81},
        {"origin_surface": "Sizzle"},
        {"origin_surface": "x" * 41},
        {"titel": "x"},
    ],
)
async def test_a_bad_field_is_named(house, fields):
    response = await create(house, **fields)
    assert (response.status_code, [error["field"] for error in response.json()["errors"]]) == (422, list(fields))


async def test_the_list_is_latest_first_and_paged(house):
    ids = [await house.conversation() for _ in range(5)]
    moms = await house.conversation(MOM)
    await house.ask(conversation_id=ids[0])
    seen, cursor = [], {}
    while cursor is not None:
        page = await listed(house, limit=3, **cursor)
        seen += [each["id"] for each in page["conversations"]]
        cursor = page["next_cursor"] and {"cursor": page["next_cursor"]}
    assert seen == [ids[0], moms, *ids[:0:-1], "chief"]
    assert [each["id"] for each in (await listed(house, MOM))["conversations"]] == [moms]


async def test_an_untitled_conversation_takes_the_first_words_of_its_first_turn(house):
    path = f"/api/conversations/{(await house.ask(chr(10) + 'Plan the week' + chr(10) + 'ahead'))['conversation_id']}"
    await house.ask("Something else", conversation_id=path.rpartition("/")[2])
    await house.ask("Good morning", conversation_id="chief")
    assert (await house.http.get(path)).json()["title"] == "Plan the week"
    assert (await house.http.get("/api/conversations/chief")).json()["title"] == "Master Chief"
    assert (await house.http.patch(path, json={"title": '"주간" 계획\\'})).json()["title"] == '"주간" 계획\\'


async def test_a_conversation_shows_its_open_turns(start):
    house = await start(serve={"echo": HeldBrain()})
    ids = [await house.send(conversation_id="chief") for _ in range(2)]
    await house.spoke(ids[0])
    turns = (await house.http.get("/api/conversations/chief")).json()["open_turns"]
    assert [(turn["turn_id"], turn["state"]) for turn in turns] == [(ids[0], "running"), (ids[1], "admitted")]


async def test_rows_are_paged_from_either_end(house):
    for n in range(9):
        await house.report(str(n))
    ids = [row["id"] for row in await house.rows()]
    assert await house.texts(limit=2) == ["7", "8"]
    assert await house.texts(limit=2, after=ids[2]) == ["3", "4"]
    assert await house.texts(limit=2, before=ids[5]) == ["3", "4"]
    assert await house.texts(after=ids[2], before=ids[6]) == ["3", "4", "5"]
    assert (await house.texts(after=ids[-1]), await house.texts(before=ids[0])) == ([], [])
    for params in ({"limit": 1001}, {"limit": "x"}, {"after": "elsewhere.1"}, {"before": "chief.²"}):
        response = await house.http.get("/api/conversations/chief/messages", params=params)
        assert (response.status_code, response.json()["errors"][0]["field"]) == (422, *params)


async def test_a_request_id_finds_its_turn_and_then_its_rows(start):
    brain = HeldBrain()
    house = await start(serve={"echo": brain})
    thread = await house.conversation(origin_surface="tidings")

    async def find(conversation_id, request_id="r1"):
        path = f"/api/conversations/{conversation_id}/messages"
        found = (await house.http.get(path, params={"external_request_id": request_id})).json()
        return [row["role"] for row in found["messages"]], found.get("turn", {}).get("state")

    turn_id = await house.send(conversation_id=thread, source="tidings", external_request_id="r1")
    await house.spoke(turn_id)
    assert await find("chief") == await find(thread) == ([], "running")
    brain.release.set()
    await house.ask(conversation_id="chief", external_request_id="r2")
    assert (await find("chief"), await find(thread)) == ((["user", "assistant"], "done"), (["doorway"], "done"))
    assert await find(thread, "r2") == ([], None)


async def test_deleting_the_room_empties_it(start):
    brain = ScriptedBrain()
    house = await start(serve={"echo": brain})
    await house.ask("marzipan", conversation_id="chief")
    await house.report("marzipan", key="k")
    old_ids = {row["id"] for row in await house.rows()}

    assert (await house.http.delete("/api/conversations/chief", headers=AUTOMATED)).status_code == 403
    assert (await house.http.delete("/api/conversations/chief")).status_code == 200
    assert (await house.rows(), await house.keys_holding("marzipan")) == ([], [])
    await house.ask("anew", conversation_id="chief")
    rows = await house.rows()
    assert (list(brain.prompts[-1].history), "parent_id" in rows[0]) == ([], False)
    assert not old_ids & {row["id"] for row in rows}


async def test_households_on_one_redis_share_nothing(start, new_redis):
    redis = new_redis()
    home, cabin = await start(redis=redis), await start(redis=redis, household={"name": "cabin"})
    await home.ask("at home", conversation_id="chief")
    assert await cabin.rows() == []
    assert {key.split(b"}")[0] for key in await home.redis.keys()} == {b"chiefbus:{home", b"chiefbus:{cabin"}
