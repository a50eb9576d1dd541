"""What the benchmark claims of other projects and other commits: turns out of order, and ratios."""

import asyncio

import pytest

from benchmarks.__main__ import run
from benchmarks.report import CHECKOUT, figures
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


def test_a_commit_takes_turns_with_the_checkout_and_is_compared_by_medians():
    order = []

    def measure(label, *values):
        left = iter(values)

        async def once():
            order.append(label)
            return {"micros": next(left), "lost": 0}

        return once

    plans = {CHECKOUT: {"cost": measure("new", 900, 100, 200)}, "abc": {"cost": measure("old", 800, 700, 900)}}
    table = figures(run(plans, ["cost"], rounds=3), "abc")
    assert order == ["new", "old", "old", "new", "new", "old"]
    assert table.splitlines()[2:] == [
        "| cost | micros | 200 (100–900) | 800 (700–900) | 0.25 × |",
        "| cost | lost | 0 | 0 |  |",
    ]
