"""The declared ranges hold the versions that are tested, and none that is known to break."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
SERVER, CLIENT = "pyproject.toml", "client/pyproject.toml"


def ranges(path):
    project = tomllib.loads((ROOT / path).read_text())["project"]
    extras = [line for extra in project.get("optional-dependencies", {}).values() for line in extra]
    return {canonicalize_name(each.name): each.specifier for each in map(Requirement, project["dependencies"] + extras)}


@pytest.mark.parametrize("path", [SERVER, CLIENT])
def test_every_dependency_is_pinned_within_its_range(path):
    lines = (line.partition("==") for line in (ROOT / "constraints.txt").read_text().splitlines())
    pins = {canonicalize_name(name): version for name, _, version in lines}
    assert [name for name, allowed in ranges(path).items() if name not in pins or pins[name] not in allowed] == []


@pytest.mark.parametrize(
    ("path", "name", "version"),
    [(SERVER, "cronsim", "2.6"), (SERVER, "redis", "8.0.0"), (SERVER, "httpx", "1.0"), (CLIENT, "httpx", "1.0")],
)
def test_a_version_that_breaks_is_out_of_range(path, name, version):
    assert version not in ranges(path)[name]
