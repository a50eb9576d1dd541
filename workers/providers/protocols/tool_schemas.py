"""A tool's JSON Schema, in the part of that language which every vendor takes.

What is lost is only a hint to the model: a call's arguments are checked against the schema as it was given.
"""

import json
import math
from collections.abc import Collection, Mapping
from functools import cache, reduce
from typing import Any
from urllib.parse import unquote

from workers.providers.http.framing import Json

DEEPEST = 24
MOST_RECURSIONS = 2  # of one definition within itself
SPARE_CHARACTERS = 16_000  # for definitions that are used more than once

TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
TYPE_NAMES = (*TYPES.values(), "null")
BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
HINTS: Mapping[str, Mapping[str, tuple[type, ...]]] = {  # by type, its keywords and what each may hold
    "string": {"minLength": (int,), "maxLength": (int,), "pattern": (str,), "format": (str,)},
    "integer": dict.fromkeys(BOUNDS, (int, float)),
    "number": dict.fromkeys(BOUNDS, (int, float)),
    "array": {"minItems": (int,), "maxItems": (int,)},
    "object": {"additionalProperties": (bool,)},
}
IMPLIED_BY = {"properties": "object", "additionalProperties": "object", "items": "array", "prefixItems": "array"}


def fit_schema(schema: Mapping[str, Any], in_words: Collection[str] = ()) -> Json:
    """The keywords that are named `in_words` move into the description."""
    root = dict(schema)
    fitted = _Fitter(root, in_words).fit(root | {"type": "object"}, (), 0)
    if "anyOf" in fitted:
        fitted = _as_one_object(fitted)
    fitted.pop("enum", None)
    return {"properties": {}} | fitted | {"type": "object"}


def plain_schema(fitted: Json) -> Json:
    """Names, types and descriptions alone, for a server that has rejected more."""
    while "anyOf" in fitted:
        first = min(fitted["anyOf"], key=lambda branch: branch.get("type") == "null")
        fitted = first | _only(fitted, "description")
    plain = _only(fitted, "type", "description", "required")
    if "properties" in fitted:
        plain["properties"] = {name: plain_schema(each) for name, each in fitted["properties"].items()}
    if "items" in fitted:
        plain["items"] = plain_schema(fitted["items"])
    if "enum" in fitted:
        plain["description"] = _with_note(plain, "one of", fitted["enum"])
    return plain


class _Fitter:
    def __init__(self, root: Json, in_words: Collection[str]) -> None:
        self._root, self._in_words = root, in_words
        self._left = SPARE_CHARACTERS + 2 * _size(root)  # or a few lines of definitions could unfold into gigabytes
        self._outline_at = cache(lambda ref: _outline(self._look_up(ref)))

    def fit(self, node: Any, refs: tuple[str, ...], depth: int) -> Json:
        node, refs = self._flatten(node, refs, depth)
        if depth >= DEEPEST:
            return _outline(node)
        kinds = _types_of(node)
        branches = _listed(node.get("anyOf")) or _listed(node.get("oneOf"))
        if not branches and len(kinds) == 1:
            return self._fit_type(node, kinds[0], refs, depth)
        shared = {name: each for name, each in node.items() if name not in ("anyOf", "oneOf", "description", "default")}
        size, fitted = _size(shared), []
        for branch in branches or [{"type": kind} for kind in kinds]:
            flat, branch_refs = self._flatten(branch, refs, depth + 1)
            each = self.fit(_merged(shared, flat), branch_refs, depth + 1) if self._affords(size) else _outline(flat)
            fitted += each.get("anyOf", [each])
        described = _only(node, "description") if isinstance(node.get("description"), str) else {}
        return (fitted[0] if len(fitted) == 1 else {"anyOf": fitted}) | described

    def _flatten(self, node: Any, refs: tuple[str, ...], depth: int) -> tuple[Json, tuple[str, ...]]:
        """With its `$ref` and `allOf` merged in. `refs` are the definitions that it lies within."""
        if not isinstance(node, dict) or depth > DEEPEST:
            return {}, refs
        parts = list(_listed(node.get("allOf")))
        if isinstance(ref := node.get("$ref"), str):
            target = self._look_up(ref)
            is_inlined = refs.count(ref) < MOST_RECURSIONS and self._left > 0 and self._affords(_size(target))
            parts.append(target if is_inlined else self._outline_at(ref))
            refs = (*refs, ref)
        flattened = [self._flatten(part, refs, depth + 1) for part in parts]
        own = {name: each for name, each in node.items() if name not in ("$ref", "allOf", "$defs", "definitions")}
        within = tuple(ref for _, inner in flattened for ref in inner[len(refs) :])
        return _merged(*(flat for flat, _ in flattened), own), refs + within

    def _fit_type(self, node: Json, kind: str, refs: tuple[str, ...], depth: int) -> Json:
        fitted: Json = {"type": kind}
        for name, holds in {"description": (str,), **HINTS.get(kind, {}), "default": (str, bool, int, float)}.items():
            if type(value := node.get(name)) not in holds or not _is_json(value):
                continue
            if name in self._in_words:
                fitted["description"] = _with_note(fitted, name, value)
            else:
                fitted[name] = value
        if values := [each for each in _values_of(node) if _is_of(each, kind) and _is_json(each)]:
            fitted["enum"] = values
        if kind == "array":
            items = node.get("prefixItems") or node.get("items")
            fitted["items"] = self.fit({"anyOf": items} if isinstance(items, list) else items, refs, depth + 1)
        if kind == "object":
            properties = _mapped(node.get("properties"))
            fitted["properties"] = {
                name: self.fit(each, refs, depth + 1) for name, each in properties.items() if each is not False
            }
            if required := [name for name in _names(node.get("required")) if name in fitted["properties"]]:
                fitted["required"] = required
            if others := _mapped(node.get("additionalProperties")):
                fitted["additionalProperties"] = self.fit(others, refs, depth + 1)
        return fitted

    def _look_up(self, ref: str) -> Json:
        """Within the schema itself: nothing is fetched."""
        start, *path = unquote(ref).split("/")
        try:
            return _mapped(reduce(_child, path, self._root)) if start == "#" else {}
        except (LookupError, TypeError, ValueError):
            return {}

    def _affords(self, characters: int) -> bool:
        self._left -= characters
        return self._left >= 0


def _as_one_object(union: Json) -> Json:
    """Has the properties of every branch, and requires what all of them do."""
    branches = union["anyOf"]
    forms: dict[str, dict[str, Json]] = {}  # by property, its distinct schemas
    for branch in branches:
        for name, schema in branch.get("properties", {}).items():
            forms.setdefault(name, {})[json.dumps(schema)] = schema
    properties = {name: _any_of(list(each.values())) for name, each in forms.items()}
    required = set.intersection(*(set(branch.get("required", ())) for branch in branches))
    return (
        _only(union, "description") | {"properties": properties} | ({"required": sorted(required)} if required else {})
    )


def _any_of(schemas: list[Json]) -> Json:
    if len(schemas) == 1:
        return schemas[0]
    return {"anyOf": [branch for schema in schemas for branch in schema.get("anyOf", [schema])]}


def _merged(*nodes: Json) -> Json:
    merged = {name: value for node in nodes for name, value in node.items()}
    if "properties" in merged:
        properties: Json = {}
        for name, schema in (item for node in nodes for item in _mapped(node.get("properties")).items()):
            both = isinstance(schema, dict) and isinstance(properties.get(name), dict)
            properties[name] = properties[name] | schema if both else schema
        merged["properties"] = properties
    if "required" in merged:
        merged["required"] = [name for node in nodes for name in _names(node.get("required"))]
    return merged


def _outline(node: Json) -> Json:
    kind = _types_of(node)[0]
    return {"type": kind} | ({"items": {"type": "string"}} if kind == "array" else {})


def _types_of(node: Json) -> list[str]:
    """As stated, or else as its other keywords imply. Where any value will do, so will a string."""
    stated = _listed(node.get("type")) or [node.get("type")]
    kinds = [kind for kind in stated if kind in TYPE_NAMES]
    kinds = kinds or [TYPES.get(type(value), "null") for value in _values_of(node)]
    kinds = kinds or [kind for keyword, kind in IMPLIED_BY.items() if keyword in node][:1]
    kinds = kinds or (["number"] if any(bound in node for bound in BOUNDS) else [])
    return list(dict.fromkeys(kinds)) or [TYPES.get(type(node.get("default")), "string")]


def _values_of(node: Json) -> list[Any]:
    return [node["const"]] if "const" in node else _listed(node.get("enum"))


def _is_of(value: Any, kind: str) -> bool:
    return TYPES.get(type(value)) == kind or (kind == "number" and type(value) is int)


def _is_json(value: Any) -> bool:
    return not isinstance(value, float) or math.isfinite(value)


def _with_note(schema: Json, label: str, value: Any) -> str:
    return f"{schema.get('description', '')} ({label}: {json.dumps(value, ensure_ascii=False)})".lstrip()


def _child(parent: Any, token: str) -> Any:
    return parent[int(token) if isinstance(parent, list) else token.replace("~1", "/").replace("~0", "~")]


def _size(value: Any) -> int:
    return len(json.dumps(value))


def _only(node: Json, *names: str) -> Json:
    return {name: node[name] for name in names if name in node}


def _names(value: Any) -> list[str]:
    return list(dict.fromkeys(name for name in _listed(value) if isinstance(name, str)))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _mapped(value: Any) -> Json:
    return value if isinstance(value, dict) else {}
