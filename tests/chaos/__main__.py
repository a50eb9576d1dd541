"""python -m tests.chaos: prints the figures of one run, and exits 1 if a promise was broken."""

import argparse
import asyncio
import os
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from chiefbus.runtime.embedded import find_server
from chiefbus.runtime.process import settle_process
from tests.chaos.checker import check
from tests.chaos.run import run
from tests.conftest import OUTSIDE

EXAMPLES = 3


def figures(evidence, struck):
    turns = {sending.turn.get("turn_id"): sending for sending in evidence.sendings}.values()
    names = {sending.name for sending in evidence.sendings}
    troubles = Counter(sending.message.split()[-1] for sending in turns)
    del troubles["none"]
    endings = Counter(sending.turn.get("state", "unknown") for sending in turns)
    failures = Counter(each.turn["error"]["code"] for each in turns if each.turn.get("state") == "failed")
    replies = [row for rows in evidence.rows.values() for row in rows if "calls" in row]
    answers = Counter(answer.action if answer.taken else "too late" for answer in evidence.answers)
    return {
        "turns": f"{len(names)} in {len(evidence.rows) - 1} conversations and the room",
        "resends": len(evidence.sendings) - len(names),
        "sendings retried": sum(sending.doubtful for sending in evidence.sendings),
        "cancels": len({sending.name for sending in evidence.sendings if sending.cancelled}),
        "refusals": len(evidence.refusals),
        "reports": len(evidence.reports) + sum(sending.automated for sending in turns),
        "faults": _tally(struck),
        "turns with provider errors": _tally(troubles),
        "leases lapsed": evidence.logs.count("lease lapsed"),
        "model calls": len(evidence.model_calls),
        "stored turns with calls": _tally(Counter(reply["status"] for reply in replies)),
        "their calls": _tally(Counter(call["status"] for reply in replies for call in reply["calls"])),
        "answers to approvals": _tally(answers),
        "effects": _tally(Counter(effect.tool for effect in evidence.effects)),
        "endings": _tally(endings),
        "dead letters": _tally(failures),
    }


def _tally(counts):
    parts = ", ".join(f"{count} {name}" for name, count in counts.most_common())
    return f"{counts.total()} ({parts})" if counts else 0


async def _run_until_stopped(*arguments, **options):
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
    settle_process()
    return await run(*arguments, **options)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=sys.modules[__package__].__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--turns", type=int, default=10_000)
    parser.add_argument("--faults", type=int, default=114)
    controls = parser.add_mutually_exclusive_group()
    for name, change in (("unfenced", "take the lease token's check out"), ("unjournaled", "switch the journal off")):
        controls.add_argument(
            f"--{name}", dest="control", action="store_const", const=name, help=f"{change}: the run must fail"
        )
    options = parser.parse_args()
    if options.turns < 1 or options.faults < 0:
        parser.error("give at least 1 turn, and 0 faults or more")
    if not (server := find_server()):
        sys.exit("The chaos run needs redis-server or valkey-server on PATH.")
    for name in filter(OUTSIDE.fullmatch, list(os.environ)):
        del os.environ[name]

    print(f"Seed {options.seed}: {options.turns} turns under {options.faults} faults", flush=True)
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="chiefbus-chaos-") as folder:
        sizes = {"seed": options.seed, "turns": options.turns, "faults": options.faults}
        try:
            evidence, struck = asyncio.run(_run_until_stopped(Path(folder), server, **sizes, control=options.control))
        except (KeyboardInterrupt, asyncio.CancelledError):
            sys.exit(130)

    for title, figure in (figures(evidence, struck) | {"seconds": round(time.monotonic() - started)}).items():
        print(f"  {title:<36}{figure}")
    print("The checker finds")
    breaches = check(evidence)
    for title, found in breaches.items():
        print(f"  {title:<36}{len(found)}")
        for breach in found[:EXAMPLES]:
            print(f"      {breach}")
    sys.exit(any(breaches.values()))


if __name__ == "__main__":
    main()
