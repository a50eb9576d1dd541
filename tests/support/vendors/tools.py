"""What vendors are documented or reported to ask of tools, where several agree."""

import re
from collections.abc import Iterator
from hashlib import sha256

from tests.support.vendors.vendor import Call, Json, encode, require

NAME = r"[A-Za-z0-9_-]{1,64}"
UNIONS = {"anyOf", "oneOf", "allOf"}


def declare(call: Call, name: str, schema: Json, pattern: str = NAME) -> None:
    require(re.fullmatch(pattern, name) and name not in call.tools, "bad or repeated tool name")
    require(schema.get("type") == "object" and not UNIONS & schema.keys(), "the schema's root must be one object")
    call.tools[name] = schema


def nodes(schema: Json) -> Iterator[Json]:
    yield schema
    children = [*schema.get("properties", {}).values(), *schema.get("anyOf", ()), schema.get("items")]
    for child in filter(lambda each: isinstance(each, dict), children):
        yield from nodes(child)


def require_of_schemas(call: Call, holds, complaint: str) -> None:
    require(all(holds(node) for schema in call.tools.values() for node in nodes(schema)), f"bad schema: {complaint}")


def require_answers(asked: list, answered: list) -> None:
    require(asked and asked == answered, "each call must be answered once, in the very next place")


def split(items: list[Json], is_step) -> tuple[list[Json], list[Json]]:
    """What comes before the turn's steps, and the steps."""
    first = next((place for place, item in enumerate(items) if is_step(item)), len(items))
    return items[:first], items[first:]


def signature(*signed: object) -> str:
    return sha256(encode(signed, sort_keys=True)).hexdigest()
