"""The benchmark's count of turns out of order, which is a claim about other projects too."""

import asyncio

import pytest

from benchmarks.workload import out_of_order


class Scripted:
    """Commits every conversation's five turns in a given order, and tells of them last to first."""

    def __init__(self, numbers):
        self.numbers = numbers
        self.open = []

    async def send(self, conversation, *, delayed=False):
        self.open.append(committed := asyncio.Future())
        if len(self.open) == len(self.numbers):
            for number in reversed(self.numbers):
                self.open.pop().set_result(number)
        return committed


@pytest.mark.parametrize(
    ("numbers", "late"), [((1, 2, 3, 4, 5), 0), ((2, 1, 3, 4, 5), 1), ((5, 1, 2, 3, 4), 1), ((2, 3, 4, 5, 1), 4)]
)
async def test_order_is_judged_by_the_commits_and_not_by_when_they_are_heard_of(numbers, late):
    assert await out_of_order(Scripted(numbers)) == late * 100
