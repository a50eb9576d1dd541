"""Assembles the scripts under `lua/`: the keys, the settings, the libraries that each includes, then its own text."""

import hashlib
import json
import re
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from bus.redis.keys import Keys
from schemas.settings import DAY, Settings

BATCH_BYTES = 2 * 2**20  # a batch of any kind ends with the item that takes it past this
FIRST_TEXT_BUCKETS_MILLIS = (5, 10, 25, 50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 30_000, 60_000, 300_000)
PROMPT_REPORTS = 20

_INCLUDE = re.compile(r"^-- include (.+)$", re.MULTILINE)


@dataclass(frozen=True, slots=True, eq=False)
class Script:
    source: bytes
    sha: bytes


def assemble(name: str, keys: Keys, settings: Settings) -> Script:
    texts: dict[str, str] = {}

    def include(path: str) -> None:
        if path not in texts:
            text = (files("bus") / "lua" / f"{path}.lua").read_text(encoding="utf-8")
            for library in " ".join(_INCLUDE.findall(text)).split():
                include(f"lib/{library}")
            texts[path] = text

    include("lib/base")
    include(name)
    body = "\n".join(texts.values())
    source = (_table("key", vars(keys), body) + _table("settings", _constants(settings), body) + body).encode()
    return Script(source, hashlib.sha1(source, usedforsecurity=False).hexdigest().encode())


def _constants(settings: Settings) -> dict[str, Any]:
    limits, lifetimes, workers = settings.limits, settings.lifetimes, settings.workers
    seconds = {
        "lease": workers.lease_seconds,
        "review": workers.lease_seconds / 6,
        "unserved": workers.unserved_seconds,
        "served": DAY,
        "wait": limits.wait_seconds,
        "events": lifetimes.events_seconds,
        "turn": lifetimes.turn_seconds,
        "private": lifetimes.private_seconds,
        "upload": lifetimes.upload_seconds,
    }
    return {f"{name}_millis": millis(value) for name, value in seconds.items()} | {
        "batch_bytes": BATCH_BYTES,
        "lane_turns": limits.lane_turns,
        "waiting_turns": limits.waiting_turns,
        "reports_per_minute": limits.reports_per_minute,
        "dead_letters": limits.dead_letters,
        "prompt_reports": PROMPT_REPORTS,
        "first_text_buckets": FIRST_TEXT_BUCKETS_MILLIS,
        "suspect_crashes": 2,
        "suspect_strikes": 3,
    }


def millis(seconds: float) -> int:
    return max(round(seconds * 1000), 1)


def _table(name: str, values: dict[str, Any], body: str) -> str:
    # Lua builds the table on every run, so it holds only what this script names.
    used = (f"{field} = {_literal(value)}" for field, value in values.items() if f"{name}.{field}" in body)
    return f"local {name} = {{ {', '.join(used)} }}\n"


def _literal(value: Any) -> str:
    if isinstance(value, tuple):
        return "{ " + ", ".join(map(_literal, value)) + " }"
    return json.dumps(value, ensure_ascii=False)
