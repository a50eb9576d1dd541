"""A program that was written against a release keeps working."""

import pytest

from tests.releases.surface import broken, surface


async def test_nothing_that_was_released_is_missing(release, cli):
    release.unpack(cli, data=False)
    await cli.start("up")
    faults = list(broken(release.surface, surface(cli.url)))
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    ("today", "faults"),
    [
        ({"f()": ["takes a", "needs a", "takes b"], "g()": ["needs c"]}, []),
        ({"f()": ["takes a", "a = 1"]}, []),
        ({"g()": ["takes a", "needs a"]}, ["f(): gone"]),
        ({"f()": ["takes b"]}, ["f(): lost takes a"]),
        ({"f()": ["takes a", "needs a", "takes b", "needs b"]}, ["f(): needs b"]),
    ],
)
def test_an_addition_passes_and_a_loss_or_a_new_demand_does_not(today, faults):
    assert list(broken({"f()": ["takes a", "needs a"]}, today)) == faults
