"""The claim policy, as the pure function that it is."""

from workers.brains.claim import Queues, after_claim, next_claim


def test_with_one_slot_and_both_queues_full_every_fifth_turn_is_automated():
    queues, taken = Queues(), ""
    for _ in range(10):
        is_automated = next_claim(queues, free_slots=1, is_seat_free=True).automated > 0
        taken += "a" if is_automated else "p"
        queues = after_claim(queues, [is_automated], full=True, suspects_wait=False)
    assert taken == "ppppappppa"


def test_people_overtook_nobody_if_the_queues_were_emptied():
    assert after_claim(Queues(overtakes=3), [False] * 8, full=False, suspects_wait=False) == Queues()


def test_a_suspect_is_asked_for_only_if_one_waits_and_the_seat_is_free():
    asked = {
        (waits, free): next_claim(Queues(suspects_wait=waits), free_slots=1, is_seat_free=free).suspect
        for waits in (False, True)
        for free in (False, True)
    }
    assert [case for case, suspect in asked.items() if suspect] == [(True, True)]
