"""Which known name a wrong one was meant to be."""

from collections.abc import Sequence

LONG_NAME = 8  # from this many letters, two slips still leave no doubt


def near_name(wrong: str, known: Sequence[str]) -> str | None:
    """One that is a slip of the fingers away, or the only one that has all its words. Sharing letters is not enough."""
    wrong = wrong.lower().replace("-", "_")
    for slips in range(3 if len(wrong) >= LONG_NAME else 2):
        if near := next((name for name in known if _is_within(slips, wrong, name)), None):
            return near
    longer = [name for name in known if set(wrong.split("_")) <= set(name.split("_"))]
    return longer[0] if len(longer) == 1 else None


def _is_within(slips: int, one: str, other: str) -> bool:
    """A slip adds, drops or changes a letter, or swaps two."""
    while one and other and one[0] == other[0]:
        one, other = one[1:], other[1:]
    if one == other or not slips:
        return one == other
    rests = [(one[1:], other), (one, other[1:]), (one[1:], other[1:])]
    if one[:2] == other[:2][::-1]:
        rests.append((one[2:], other[2:]))
    return any(_is_within(slips - 1, *rest) for rest in rests)
