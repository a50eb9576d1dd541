"""Runs every measure in interleaved rounds, and prints the medians beside their targets."""

import argparse
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Coroutine
from functools import cache
from pathlib import Path

import uvloop

from benchmarks import measures, report
from benchmarks.workload import CONVERSATIONS, IN_FLIGHT, ROWS
from chiefbus.runtime.process import settle_process

ONCE = ("soak", "idle", "idle apart")  # they count, or take minutes; the rest are timed


def plan(folder: Path) -> dict[str, Callable[[], Coroutine[None, None, measures.Figures]]]:
    @cache
    def seeded(conversations: int = CONVERSATIONS, rows: int = ROWS) -> Path:
        return uvloop.run(measures.seed(folder / f"{conversations}x{rows}.rdb", conversations, rows))

    return {
        "chiefbus": lambda: measures.ours(seeded()),
        "taskiq": lambda: measures.rival("taskiq"),
        "door": lambda: measures.through_the_door(seeded()),
        "arq": lambda: measures.rival("arq"),
        "floor": lambda: measures.rival("floor"),
        "cost": lambda: measures.cost(seeded()),
        "10x conversations": lambda: measures.cost(seeded(10 * CONVERSATIONS), conversations=10 * CONVERSATIONS),
        "10x history": lambda: measures.cost(seeded(rows=10 * ROWS)),
        "10x backlog": lambda: measures.cost(seeded(), in_flight=10 * IN_FLIGHT),
        "durable": lambda: measures.cost(seeded(), durable=True),
        "streaming": measures.streaming,
        "light streaming": lambda: measures.streaming(200),
        "start-up": measures.start_up,
        "soak": measures.soak,
        "idle": lambda: measures.idle(separate=False),
        "idle apart": lambda: measures.idle(separate=True),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        planned = plan(Path(folder))
        parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
        parser.add_argument("--rounds", type=int, default=5)
        parser.add_argument("--only", nargs="+", choices=planned, default=planned, help="run just these")
        parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw the comparison, as SVG")
        options = parser.parse_args()

        settle_process()
        results: report.Results = defaultdict(lambda: defaultdict(list))
        for round_ in range(options.rounds):
            for name in options.only:
                if name not in ONCE or round_ == options.rounds - 1:
                    figures = uvloop.run(planned[name]())
                    shown = ", ".join(f"{figure} {value:.1f}" for figure, value in figures.items())
                    print(f"round {round_ + 1}, {name}: {shown}", file=sys.stderr, flush=True)
                    for figure, value in figures.items():
                        results[name][figure].append(value)

    if set(options.only) == set(planned):
        print(report.tables(results))
        if options.chart:
            options.chart.write_text(report.chart(results))


if __name__ == "__main__":
    main()
