import json
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from schemas.records import Conversation
from schemas.requests import Turn
from schemas.settings import Household
from schemas.visibility import Viewer
from tests.support.harness import AUTOMATED, MOM, ScriptedBrain, refusal
from workers.admission.gate import judge_turn
from workers.providers.presets import PRESETS

WORDS = "marzipan-zeppelin"

PRIVATE = (409, "private_turn", "Private turns cannot enter Master Chief")
WORKER = (409, "worker_turn", "Worker turns cannot enter Master Chief")
AUTOMATED_TURN = (409, "automated_turn", "Automated turns cannot enter Master Chief")
MISSING = (404, "conversation_not_found", "conversation not found")
FOREIGN = (409, "foreign_conversation", "Cannot move another soul or person's conversation")
PERSONA = (409, "persona_turn", "Master Chief is not a persona or worker session")
NOT_OWNER = (403, "not_owner", "Master Chief belongs to Dad")
QUIET = (403, "quiet_mode", "Master Chief is closed in Quiet Mode")
PRIVATE_ORIGIN = (409, "private_origin", "Private context cannot enter Master Chief")
NO_ORIGIN = (404, "origin_not_found", "origin not found")

# A value in angle brackets is replaced by the id of such a conversation.
CALLERS = {
    "private": ({"private": True}, PRIVATE),
    "incognito": ({"host_context": {"incognito": True}}, PRIVATE),
    "from a private conversation": ({"conversation_id": "<private>"}, PRIVATE),
    "worker": ({"internal_viewer_override": "mom"}, WORKER),
    "automated": ({"automated": True}, AUTOMATED_TURN),
    "missing conversation": ({"conversation_id": "nowhere"}, MISSING),
    "another person's conversation": ({"conversation_id": "<mom's>"}, FOREIGN),
    "another soul's conversation": ({"conversation_id": "<another soul's>"}, FOREIGN),
    "another soul": ({"soul_id": "vera"}, PERSONA),
    "persona": ({"system_prompt_override": "You are a pirate."}, PERSONA),
    "other person": ({}, NOT_OWNER),
    "Quiet Mode": ({}, QUIET),
    "private origin": ({"origin_conversation_id": "<private>"}, PRIVATE_ORIGIN),
    "foreign origin": ({"origin_conversation_id": "<mom's>"}, NO_ORIGIN),
}


async def refusal_of(house, way, body, *, viewer="dad", brain="echo"):
    if way == "door":
        response = await house.post(**body, brain=brain, headers={"X-Viewer": viewer})
        assert set(response.json()) == {"detail", "code"}
        return response.status_code, response.json()["code"], response.json()["detail"]
    turn = await house.reaches(await house.xadd(body, viewer=viewer, brain=brain))
    assert turn["state"] == "refused"
    return turn["status"], turn["error"]["code"], turn["error"]["detail"]


@pytest.mark.parametrize(("caller", "way"), list(product(CALLERS, ["door", "xadd"])))
async def test_refused_caller_reaches_no_brain_and_leaves_no_words(start, logs, caller, way):
    brain = ScriptedBrain()
    house = await start(serve={"echo": brain})
    await house.ask("earlier", conversation_id="chief")
    made = {
        "<private>": await house.conversation(private=True),
        "<mom's>": await house.conversation(MOM),
        "<another soul's>": await house.conversation(soul_id="vera"),
    }
    fields, expected = CALLERS[caller]
    body = {name: made.get(str(value), value) for name, value in fields.items()}
    await house.quiet(caller == "Quiet Mode")

    body |= {"message": WORDS, "master_chief": True, "system_prompt_addendum": WORDS, "external_request_id": WORDS}
    assert await refusal_of(house, way, body, viewer="mom" if caller == "other person" else "dad") == expected

    await house.quiet(False)
    assert [prompt.message for prompt in brain.prompts] == ["earlier"]
    assert await house.texts() == ["earlier", "echo: earlier"]
    assert [await house.rows(id) for id in made.values()] == [[], [], []]
    assert await house.keys_holding(WORDS) == []
    assert WORDS not in json.dumps(logs)


async def commands_during(house, action):
    seen = []
    async with house.redis.monitor() as monitor:
        await action()
        await house.redis.echo("the end")
        while "the end" not in (command := (await monitor.next_command())["command"]):
            seen.append(command)
    return seen


async def test_no_refused_caller_has_history_read(start, real_redis):
    house = await start()
    await house.ask("earlier", conversation_id="chief")
    made = {
        "<private>": await house.conversation(private=True),
        "<mom's>": await house.conversation(MOM),
        "<another soul's>": await house.conversation(soul_id="vera"),
    }

    async def request():
        for (caller, (fields, expected)), way in product(CALLERS.items(), ["door", "xadd"]):
            await house.quiet(caller == "Quiet Mode")
            body = {name: made.get(str(value), value) for name, value in fields.items()}
            viewer = "mom" if caller == "other person" else "dad"
            assert (
                await refusal_of(house, way, body | {"message": "hi", "master_chief": True}, viewer=viewer) == expected
            )

    def history_reads(commands):
        keys = (command.split()[1] for command in commands if not command.startswith("EVAL") and " " in command)
        return [key for key in keys if key.split(":")[2:3] in (["rows"], ["pairs"], ["reports"])]

    assert history_reads(await commands_during(house, request)) == []
    assert history_reads(await commands_during(house, lambda: house.ask(conversation_id="chief"))) != []


async def test_every_brain_has_the_gate(start):
    brains = {name: ScriptedBrain() for name in [*PRESETS, "eighth"]}
    house = await start(serve=brains)
    for name, way in product(brains, ["door", "xadd"]):
        body = {"message": WORDS, "conversation_id": "chief", "automated": True}
        assert await refusal_of(house, way, body, brain=name) == AUTOMATED_TURN
    assert [brain.prompts for brain in brains.values()] == [[]] * len(brains)
    for name in brains:
        assert (await house.ask(conversation_id="chief", brain=name))["message"]["brain"] == name


HOUSEHOLD = Household(people=["mom"])
CONVERSATIONS = {
    id: Conversation(id=id, owner_user_id=owner, soul_id=soul, private=private, screen_safe=True)
    for id, owner, soul, private in [
        ("plain", "dad", "pippa", False),
        ("private", "dad", "pippa", True),
        ("vera's", "dad", "vera", False),
        ("mom's", "mom", "pippa", False),
        ("mom's private", "mom", "pippa", True),
    ]
}
SEEN_BY = {"dad": {"plain", "private", "vera's", "mom's"}, "mom": {"mom's", "mom's private"}}
rarely = st.sampled_from([False, False, False, True])
mentions = st.sampled_from([None, "chief", "missing", *CONVERSATIONS])


@settings(max_examples=1500, derandomize=True, deadline=None, database=None)
@given(rarely, rarely, rarely, rarely, rarely, st.sampled_from(["dad", "dad", "mom"]), mentions, mentions)
def test_the_first_rule_that_matches_refuses(private, worker, automated, persona, quiet, person, named, origin):
    def as_seen(id):
        return None if id in (None, "chief") else id if id in SEEN_BY[person] else "missing"

    here, there = as_seen(named), as_seen(origin or named)
    rules = [
        (private or here in ("private", "mom's private"), PRIVATE),
        (worker, WORKER),
        (automated, AUTOMATED_TURN),
        (here == "missing", MISSING),
        (here in ("vera's", "mom's"), FOREIGN),
        (persona, PERSONA),
        (person != "dad", NOT_OWNER),
        (quiet, QUIET),
        (there == "private", PRIVATE_ORIGIN),
        (there in ("missing", "vera's", "mom's"), NO_ORIGIN),
    ]
    turn = Turn(
        message="hi",
        master_chief=True,
        private=private,
        internal_viewer_override="mom" if worker else None,
        automated=automated,
        soul_id="vera" if persona else "pippa",
        conversation_id=named,
        origin_conversation_id=origin,
    )

    verdict = judge_turn(turn, Viewer(HOUSEHOLD, person, automated, quiet), CONVERSATIONS)

    if expected := next((refusal for matches, refusal in rules if matches), None):
        assert (verdict.status, verdict.code, verdict.detail) == expected
    else:
        assert (verdict.conversation_id, verdict.origin_id) == ("chief", there)


async def test_foreign_and_missing_origins_answer_byte_for_byte_alike(house):
    origins = ["nowhere", await house.conversation(MOM), await house.conversation(MOM, private=True)]
    responses = [await house.post(master_chief=True, origin_conversation_id=origin) for origin in origins]
    answers = {
        (each.status_code, each.content, *(header for header in each.headers.raw if header[0] != b"date"))
        for each in responses
    }
    assert [answer[:2] for answer in answers] == [(404, b'{"detail":"origin not found","code":"origin_not_found"}')]


async def test_refusals_use_the_households_names(start):
    house = await start(household={"owner": "ma", "owner_name": "Ma {0}", "room_name": "The Bridge"})
    assert (await house.post(master_chief=True, headers=MOM)).json()["detail"] == "The Bridge belongs to Ma {0}"


async def test_the_tidings_morning(start):
    brain = ScriptedBrain()
    house = await start(serve={"echo": brain})
    thread = await house.conversation(origin_surface="tidings")
    tidings = {"conversation_id": thread, "source": "tidings"}

    assert (await house.ask("write the brief", automated=True, **tidings))["conversation_id"] == thread
    assert await house.rows() == []
    assert (await house.post("write it here", automated=True, master_chief=True, **tidings)).status_code == 409
    assert (await house.post("or here", conversation_id="chief", headers=AUTOMATED)).status_code == 409
    assert (await house.report("Brief ready: 12 stories", conversation_id=thread)).status_code == 200
    assert (await house.ask("which first?", **tidings))["conversation_id"] == "chief"

    room, in_thread = await house.rows(), await house.rows(thread)
    assert [(row["role"], row["text"]) for row in room] == [
        ("report", "Brief ready: 12 stories"),
        ("user", "which first?"),
        ("assistant", "echo: which first?"),
    ]
    assert [row["role"] for row in in_thread] == ["user", "assistant", "doorway"]
    assert (in_thread[-1]["text"], in_thread[-1]["room_message_id"]) == ("", room[1]["id"])
    assert (list(brain.prompts[-1].history), brain.prompts[-1].origin_conversation_id) == ([], thread)


@pytest.mark.parametrize(
    ("surface", "source", "headers"),
    [("sizzle", "sizzle", {}), ("tidings", "sizzle", {}), ("tidings", None, {}), ("tidings", "tidings", MOM)],
)
async def test_only_the_owners_turn_from_a_listed_surface_is_an_app_turn(house, surface, source, headers):
    thread = await house.conversation(headers, origin_surface=surface)
    assert (await house.ask(conversation_id=thread, source=source, headers=headers))["conversation_id"] == thread
    assert await house.rows() == []


async def test_a_stated_origin_wins_and_is_ignored_outside_the_room(house):
    named, stated = await house.conversation(), await house.conversation()
    await house.ask(master_chief=True, conversation_id=named, origin_conversation_id=stated)
    assert (await house.rows(named), [row["role"] for row in await house.rows(stated)]) == ([], ["doorway"])
    assert (await house.ask(conversation_id=named, origin_conversation_id="nowhere"))["conversation_id"] == named


async def test_ordinary_turns_meet_none_of_the_rules(start):
    brain = ScriptedBrain()
    house = await start(serve={"echo": brain})
    turn = await house.ask(automated=True, system_prompt_override="Arr.", internal_viewer_override="mom")
    made = (await house.http.get(f"/api/conversations/{turn['conversation_id']}", headers=MOM)).json()
    assert (made["owner_user_id"], brain.prompts[0].system.split("\n\n")[0]) == ("mom", "Arr.")


@pytest.mark.parametrize(
    ("turn", "headers", "expected"),
    [
        ({"internal_viewer_override": "dad"}, MOM, (403, "override_forbidden")),
        ({"internal_viewer_override": "nobody"}, {}, (403, "unknown_viewer")),
        ({"conversation_id": "nowhere"}, {}, (404, "conversation_not_found")),
        ({"attachments": ["nothing"]}, {}, (404, "attachment_not_found")),
        ({"brain": "nonesuch"}, {}, (404, "unknown_brain")),
    ],
)
async def test_ordinary_turns_have_refusals_of_their_own(house, turn, headers, expected):
    response = await house.post(headers=headers, **turn)
    assert refusal(response) == expected
    assert [each["id"] for each in (await house.http.get("/api/conversations")).json()["conversations"]] == ["chief"]


async def test_a_brain_that_was_never_served_says_what_to_set(house):
    response = await house.post(brain="claude")
    assert refusal(response) == (503, "brain_unavailable")
    assert "ANTHROPIC_API_KEY" in response.json()["detail"]
