"""Schemas as tools give them, and as vendors get them."""

import json

import pytest
from jsonschema import Draft202012Validator

from schemas.brains import Tool
from tests.support.vendors import VENDORS
from tests.support.vendors.brains import ask, connected
from workers.providers.protocols.tool_schemas import fit_schema, plain_schema

TEXT, NUMBER, NULL = {"type": "string"}, {"type": "integer"}, {"type": "null"}


def of(**properties):
    return {"type": "object", "properties": properties}


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


PROPERTIES = [
    ({}, TEXT),
    (True, TEXT),
    ({"type": "text", "description": 7, "maxLength": "9", "title": "T"}, TEXT),
    (ref("city") | {"description": "Where"}, TEXT | {"description": "Where"}),
    (ref("missing"), TEXT),
    (ref("loop"), TEXT),
    ({"$ref": "elsewhere.json#/a"}, TEXT),
    ({"const": 3}, NUMBER | {"enum": [3]}),
    ({"enum": ["a", None]}, {"anyOf": [TEXT | {"enum": ["a"]}, NULL]}),
    ({"type": ["integer", "null"], "exclusiveMinimum": 0}, {"anyOf": [NUMBER | {"exclusiveMinimum": 0}, NULL]}),
    (
        TEXT | {"oneOf": [{"format": "uri"}, {"maxLength": 0}]},
        {"anyOf": [TEXT | {"format": "uri"}, TEXT | {"maxLength": 0}]},
    ),
    ({"type": "array"}, {"type": "array", "items": TEXT}),
    ({"prefixItems": [NUMBER, TEXT]}, {"type": "array", "items": {"anyOf": [NUMBER, TEXT]}}),
    ({"allOf": [of(a=TEXT), of(b=NUMBER) | {"required": ["b", "c"]}]}, of(a=TEXT, b=NUMBER) | {"required": ["b"]}),
    (of(title=TEXT, format=NUMBER, never=False), of(title=TEXT, format=NUMBER)),
]
DEFINITIONS = {"$schema": "http://json-schema.org/draft-07/schema#", "$defs": {"city": TEXT, "loop": ref("loop")}}
UNION = {"oneOf": [of(kind={"const": kind}, **{kind: TEXT}) | {"required": ["kind", kind]} for kind in "ab"]}
TREE = ref("node") | {"$defs": {"node": of(name=TEXT, child=ref("node"))}}


@pytest.mark.parametrize(("given", "sent"), PROPERTIES)
def test_a_property_gets_a_type_and_keeps_its_meaning(given, sent):
    assert fit_schema(of(it=given) | DEFINITIONS) == of(it=sent)


def test_a_union_at_the_root_becomes_one_object():
    kinds = {"anyOf": [TEXT | {"enum": [kind]} for kind in "ab"]}
    assert fit_schema(UNION) == of(kind=kinds, a=TEXT, b=TEXT) | {"required": ["kind"]}


def test_a_recursion_ends_in_an_open_object():
    assert fit_schema(TREE) == of(name=TEXT, child=of(name=TEXT, child=of()))


@pytest.mark.parametrize("keyword", ["properties", "anyOf", "allOf"])
def test_definitions_that_multiply_stay_small(keyword):
    def level(below):
        return {keyword: dict.fromkeys("abcdefgh", below) if keyword == "properties" else [below] * 8}

    levels = {str(number): level(ref(number + 1)) for number in range(40)}
    assert len(json.dumps(fit_schema(of(it=ref(0)) | {"$defs": levels}))) < 100_000


def test_a_plain_schema_tells_its_choices_in_words():
    plain = plain_schema(fit_schema(of(it={"enum": [None, "a"], "description": "Which"})))
    assert plain == of(it=TEXT | {"description": 'Which (one of: ["a"])'})


@pytest.mark.parametrize("name", VENDORS)
async def test_every_vendor_takes_them_all_at_the_first_try(name):
    schemas = [{}, UNION, TREE, *(of(it=given) | DEFINITIONS for given, _ in PROPERTIES)]
    async with connected(name) as (provider, brain):
        await ask(brain, tools=[Tool(f"t{number}", "", schema) for number, schema in enumerate(schemas)])

    [call] = provider.calls
    assert len(call.tools) == len(schemas)
    for schema in call.tools.values():
        Draft202012Validator.check_schema(schema)
