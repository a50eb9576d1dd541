"""What a worker remembers of a conversation is never stale, and spares Redis the reading."""

from bus.archive import Importer
from schemas.archive import ConversationLine, RowLine
from tests.support.harness import HeldBrain, ScriptedBrain, eventually


def history_of(brain):
    return [message.text for message in brain.prompts[-1].history[::2]]


async def commands(house):
    return {name: stats["calls"] for name, stats in (await house.redis.info("commandstats")).items()}


async def test_a_worker_reads_no_row_that_it_has_stored(start, new_redis):
    house = await start(redis=new_redis(), serve={"echo": (brain := ScriptedBrain())})
    for message in "abc":
        await house.ask(message, conversation_id="chief")
    assert history_of(brain) == ["a", "b"]
    assert "cmdstat_hmget" not in await commands(house)


async def test_workers_that_take_turns_each_see_all_that_was_said(start):
    brains = {"echo": ScriptedBrain(), "ollama": ScriptedBrain()}
    house = await start(serve={"echo": brains["echo"]})
    await house.add_brains({"ollama": brains["ollama"]})
    said = []
    for number, name in enumerate(["echo", "ollama", "ollama", "echo", "echo", "ollama"]):
        await house.ask(str(number), brain=name, conversation_id="chief")
        assert history_of(brains[name]) == said
        said.append(str(number))


async def test_a_larger_context_is_not_held_to_what_a_smaller_one_read(start):
    small, large = ScriptedBrain(context_tokens=1024), ScriptedBrain()
    house = await start(serve={"echo": small, "ollama": large})
    for number in range(12):
        await house.ask(f"{number:0200}", conversation_id="chief")
    await house.ask(brain="ollama", conversation_id="chief")
    assert len(history_of(small)) < len(history_of(large)) == 12


async def test_rows_that_changed_behind_a_workers_back_are_read_again(start):
    """The bell of a delete may be missed, and a Redis may come back with other rows of the very same size."""
    house = await start(serve={"echo": (brain := ScriptedBrain())})
    await house.add_brains({"ollama": ScriptedBrain()})
    for message in ("old 1", "old 2"):
        await house.ask(message, conversation_id="chief")
    await house.redis.delete(*await house.redis.keys("*:chief"))
    for message in ("new 1", "new 2"):
        await house.ask(message, brain="ollama", conversation_id="chief")
    await house.ask(conversation_id="chief")
    assert history_of(brain) == ["new 1", "new 2"]


async def test_a_delete_empties_what_a_worker_remembers(start, new_redis):
    house = await start(redis=new_redis())
    await house.ask(conversation_id="chief")
    await house.http.delete(f"/api/conversations/{await house.conversation()}")

    async def reads_again():
        await house.ask(conversation_id="chief")
        return "cmdstat_hmget" in await commands(house)

    await eventually(reads_again)


async def test_a_plug_in_cannot_change_the_next_prompts_history(start):
    house = await start(serve={"echo": (brain := ScriptedBrain())})
    for message in "abc":
        await house.ask(message, conversation_id="chief")
        seen = history_of(brain)
        for past in brain.prompts[-1].history:
            past.text = "changed"
    assert seen == ["a", "b"]


async def test_pairs_that_are_imported_during_a_turn_reach_the_next_prompt(start):
    house = await start(serve={"echo": (brain := HeldBrain())})
    await house.spoke(turn := await house.send("a", conversation_id="chief"))
    times = {"created_at": "2026-12-25T06:00:00.000Z"}
    room = ConversationLine(id="chief", updated_at=times["created_at"], position=1, first_row=1, last_row=2, **times)
    rows = [
        RowLine(id=f"chief.{n}", role=role, text="imported", **times) for n, role in ((1, "user"), (2, "assistant"))
    ]
    await Importer(house.bus.link).add_rows(room, rows)
    brain.release.set()
    await house.reaches(turn)
    await house.ask("b", conversation_id="chief")
    assert history_of(brain) == ["imported", "a"]
