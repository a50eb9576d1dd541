"""What a program can be written against, as facts about subjects.

    python surface.py DOOR_URL

It describes whichever chiefbus Python finds first, so it imports nothing from the tests. Each fact stands alone, and an
addition changes none. A fact that starts with "needs" is a demand on the caller: it may go, but no new one may come.
"""

import dis
import inspect
import json
import sys
from collections import defaultdict
from enum import EnumType
from typing import Literal, get_args, get_origin

import httpx
import typer
from prometheus_client.parser import text_string_to_metric_families

import chiefbus
import chiefbus_client
from chiefbus import cli, healthcheck
from schemas.envelopes import ReportEnvelope, TurnEnvelope
from schemas.settings import Settings

PAGES = ("/", "/talk", "/openapi.json")  # which the document leaves out
MADE_BY_THE_CLIENT = (chiefbus_client.Thread, chiefbus_client.TurnStream)
PROTOCOLS = ("__aenter__", "__aexit__", "__aiter__", "__anext__")


def surface(door_url):
    """The door's household must have a job, or the jobs' metrics have no labels."""
    with httpx.Client(base_url=door_url, trust_env=False, verify=False, timeout=60) as door:
        facts = [*_routes(door), *_metrics(door)]
    facts += _command("command chiefbus", typer.main.get_command(cli.app))
    facts += _command("command python -m chiefbus.healthcheck", typer.main.get_command(healthcheck.app))
    for subject, model in {
        "settings": Settings,
        "turn envelope": TurnEnvelope,
        "report envelope": ReportEnvelope,
    }.items():
        schema = model.model_json_schema()
        schema["properties"].pop("config_dir", None)  # not a setting
        facts += _fields(subject, schema, schema["$defs"])
    for module in (chiefbus, chiefbus_client):
        for name in module.__all__:
            facts += _exported(f"{module.__name__}.{name}", getattr(module, name))

    subjects = defaultdict(dict)
    for subject, fact in facts:
        subjects[subject][fact] = None
    return {subject: list(facts) for subject, facts in subjects.items()}


def broken(released, today):
    """Each way in which `today` would fail a program that was written against `released`."""
    for subject, facts in released.items():
        if subject not in today:
            yield f"{subject}: gone"
            continue
        for fact in facts:
            if fact not in today[subject] and not fact.startswith("needs "):
                yield f"{subject}: lost {fact}"
        for fact in today[subject]:
            if fact not in facts and fact.startswith("needs "):
                yield f"{subject}: {fact}"


def _routes(door):
    document = door.get("/openapi.json").json()
    models = document["components"]["schemas"]
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            route = f"route {method.upper()} {path}"
            for parameter in operation.get("parameters", ()):
                name = f"{parameter['in']} {parameter['name']}"
                yield from _field(route, name, parameter["schema"], models, required=parameter["required"])
            for media_type, body in operation.get("requestBody", {}).get("content", {}).items():
                yield route, f"takes {media_type}"
                yield from _fields(f"{route} body", body["schema"], models)
            for status, answer in operation["responses"].items():
                for media_type, body in answer.get("content", {"nothing": {}}).items() if status < "300" else ():
                    yield route, f"answers {status} with {media_type}"
                    yield from ((f"{route} answer", name) for name in _names(body.get("schema", {}), models))
    for page in PAGES:
        yield f"route GET {page}", f"answers {door.get(page).status_code}"


def _forms(schema, models):
    """The alternatives of a JSON Schema."""
    schema = models[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    if alternatives := schema.get("anyOf") or schema.get("oneOf"):
        return [form for each in alternatives for form in _forms(each, models)]
    return [schema]


def _inner(form):
    """What a list or a table of names holds."""
    patterns = form.get("patternProperties", {}).values()
    return [each for each in (form.get("items"), form.get("additionalProperties"), *patterns) if isinstance(each, dict)]


def _names(schema, models, prefix=""):
    for form in _forms(schema, models):
        for name, field in form.get("properties", {}).items():
            yield prefix + name
            yield from _names(field, models, f"{prefix}{name}.")
        for inner in _inner(form):
            yield from _names(inner, models, prefix)


def _fields(subject, schema, models):
    for form in _forms(schema, models):
        for name, field in form.get("properties", {}).items():
            yield from _field(subject, name, field, models, required=name in form.get("required", ()))
            yield from _fields(f"{subject} {name}", field, models)
        for inner in _inner(form):
            yield from _fields(f"{subject} *", inner, models)


def _field(subject, name, schema, models, *, required):
    forms = _forms(schema, models)
    for form in forms:
        values = [form["const"]] if "const" in form else form.get("enum", ())
        for kind in map(repr, values) if values else [form.get("type", "anything")]:
            if kind != "null":
                yield subject, f"{name}: {kind}"
    if required:
        yield subject, f"needs {name}"
    elif schema.get("default") is not None and "properties" not in forms[0]:  # a table's fields tell their own
        yield subject, f"{name} = {schema['default']!r}"


def _metrics(door):
    for family in text_string_to_metric_families(door.get("/metrics").text):
        for sample in family.samples:
            yield (metric := f"metric {sample.name}"), family.type
            for label, value in sample.labels.items():
                yield metric, label if label in ("brain", "job_name") else f"{label}={value}"


def _command(subject, command):
    yield subject, "exists"
    arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    for parameter in command.params:
        if parameter in arguments:
            names = [f"argument {arguments.index(parameter) + 1}"]
            kind = "any number" if parameter.nargs == -1 else "a value"
        else:
            names = parameter.opts + parameter.secondary_opts
            kind = "a flag" if parameter.is_flag else "a value"
        for name in names:
            yield subject, f"{name}: {kind}"
        for choice in _choices(parameter.type_descriptor.annotation):
            yield subject, f"{names[0]}: {choice!r}"
        if parameter.required:
            yield subject, f"needs {names[0]}"
        elif parameter.default not in (None, False):
            yield subject, f"{names[0]} = {parameter.default!r}"
    for name, below in getattr(command, "commands", {}).items():
        yield from _command(f"{subject} {name}", below)


def _choices(annotation):
    if isinstance(annotation, EnumType):
        return [member.value for member in annotation]
    return get_args(annotation) if get_origin(annotation) is Literal else ()


def _exported(subject, thing):
    if members := get_args(thing):
        yield from ((subject, f"may be {member.__name__}") for member in members)
    elif inspect.isclass(thing):
        yield from _class(subject, thing)
    elif callable(thing):
        yield from _function(f"{subject}()", thing)
    else:
        yield subject, "exists"


def _class(subject, kind):
    yield subject, "a class"
    for base in kind.__mro__[1:]:
        if base is Exception or base.__name__ in (*chiefbus.__all__, *chiefbus_client.__all__):
            yield subject, f"is a {base.__name__}"
        elif base.__name__ == "BaseModel":
            yield subject, "is a pydantic model"

    ours = [base for base in kind.__mro__ if base.__module__.startswith(("chiefbus", "schemas"))]
    members = {name: member for base in reversed(ours) for name, member in vars(base).items()}
    fields = [name for base in ours for name in inspect.get_annotations(base)]
    if inspect.isfunction(init := members.get("__init__")):
        fields += [step.argval for step in dis.get_instructions(init) if step.opname == "STORE_ATTR"]
    fields += [name for name, member in members.items() if isinstance(member, property)]
    yield from ((subject, f"has {name}") for name in fields if not name.startswith("_"))

    is_protocol = getattr(kind, "_is_protocol", False)
    if (init or hasattr(kind, "model_fields")) and not is_protocol and kind not in MADE_BY_THE_CLIENT:
        yield from _function(f"{subject}()", kind)
    yield from ((subject, f"needs {name}") for name in sorted(getattr(kind, "__required_keys__", ())))
    for name, member in members.items():
        if inspect.isroutine(member) and (name in PROTOCOLS or not name.startswith("_")):
            yield from _function(f"{subject}.{name}()", getattr(kind, name))
            if is_protocol or name in getattr(kind, "__abstractmethods__", ()):
                yield subject, f"needs its own {name}()"


def _function(subject, function):
    yield subject, "awaited" if inspect.iscoroutinefunction(function) else "called"
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for place, each in enumerate(parameters, 1):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield subject, f"takes any {each.kind.description} arguments"
            continue
        yield subject, f"takes {each.name}"
        if each.kind is not each.KEYWORD_ONLY:
            yield subject, f"argument {place} is {each.name}"
        yield subject, f"needs {each.name}" if each.default is each.empty else f"{each.name} = {each.default!r}"


if __name__ == "__main__":
    print(json.dumps(surface(sys.argv[1]), indent=2))
