"""Checking arguments against a schema that a stranger wrote, in bounded time."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from functools import cache, lru_cache
from time import thread_time
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, exceptions, validators
from pydantic_core import SchemaError, SchemaValidator, core_schema
from referencing import Registry

CPU_SECONDS = 0.5

_deadline: ContextVar[float] = ContextVar("deadline")


def first_fault(arguments: Mapping[str, Any], schema: Mapping[str, Any]) -> ValidationError | None:
    """Raises if the schema cannot be used, or takes too long: references can double its work at every level."""
    _deadline.set(thread_time() + CPU_SECONDS)
    checker = _bounded(validators.validator_for(schema, Draft202012Validator))
    # With a registry of its own, a $ref is never fetched.
    faults = checker(_without_dialects(schema), registry=Registry()).iter_errors(arguments)
    fault: ValidationError | None = exceptions.best_match(faults)
    return fault


def _without_dialects(schema: Any) -> Any:
    """At a `$schema`, the library would go back to its own validator."""
    if isinstance(schema, Mapping):
        kept = ((name, each) for name, each in schema.items() if name != "$schema" or not isinstance(each, str))
        return {name: _without_dialects(each) for name, each in kept}
    return [_without_dialects(each) for each in schema] if isinstance(schema, list) else schema


@cache
def _bounded(dialect: Any) -> Any:
    """Every keyword that would use `re` is replaced or left out: it backtracks, and holds the GIL meanwhile."""
    keywords = dialect.VALIDATORS | {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
        "unevaluatedProperties": lambda *_: (),
    }
    timed = {name: _timed(keyword) for name, keyword in keywords.items()}
    return validators.extend(dialect, timed)  # type: ignore[no-untyped-call]


def _timed(keyword: Callable[..., Any]) -> Callable[..., Any]:
    def check(*arguments: Any) -> Any:
        if thread_time() > _deadline.get():
            raise TimeoutError
        return keyword(*arguments)

    return check


@lru_cache(256)
def _compiled(pattern: str) -> SchemaValidator | None:
    """Pydantic's engine takes linear time. So it has no look-around, and such a pattern is left to the tool."""
    with contextlib.suppress(SchemaError):
        return SchemaValidator(core_schema.str_schema(pattern=pattern))
    return None


def _matches(pattern: str, text: str, *, in_doubt: bool) -> bool:
    compiled = _compiled(pattern)
    return compiled.isinstance_python(text) if compiled else in_doubt


def _pattern(_: Any, pattern: str, value: Any, __: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _matches(pattern, value, in_doubt=True):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, schemas: Mapping[str, Any], value: Any, _: Any) -> Iterator[ValidationError]:
    for name in value if isinstance(value, dict) else ():
        for pattern, schema in schemas.items():
            if _matches(pattern, name, in_doubt=False):
                yield from validator.descend(value[name], schema, path=name)


def _additional_properties(validator: Any, additional: Any, value: Any, schema: Mapping[str, Any]) -> Any:
    if not isinstance(value, dict):
        return ()
    patterns = schema.get("patternProperties", ())
    rest = {name: each for name, each in value.items() if not any(_matches(p, name, in_doubt=True) for p in patterns)}
    check = Draft202012Validator.VALIDATORS["additionalProperties"]
    return check(validator, additional, rest, {"properties": schema.get("properties", {})})
