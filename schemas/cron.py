"""A schedule as people write it, put into the narrower form that cronsim reads."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

from cronsim import CronSim, CronSimError

NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
MONTHS = "january february march april may june july august september october november december"
WEEKDAYS = "sunday monday tuesday wednesday thursday friday saturday"
RANGE = re.compile(r"([0-9]{1,2})-([0-9]{1,2})(?:/(0?[1-9][0-9]?))?")


class _Field(NamedTuple):
    name: str
    cycle: range
    hint: str
    words: str = ""


SECOND = _Field("second", range(60), "0 to 59")
MINUTE = _Field("minute", range(60), "0 to 59")
HOUR = _Field("hour", range(24), "0 to 23")
DAY = _Field("day", range(1, 32), "1 to 31, or L for the month's last")
MONTH = _Field("month", range(1, 13), "1 to 12, or JAN to DEC", MONTHS)
WEEKDAY = _Field("weekday", range(7), "0 to 7, or MON to SUN", WEEKDAYS)
FIELDS = (SECOND, MINUTE, HOUR, DAY, MONTH, WEEKDAY)


def plain_cron(cron: str) -> str:
    """Raises a `ValueError` that names the field at fault."""
    texts = NICKNAMES.get(cron.strip().lower(), cron).split()
    if len(texts) not in (5, 6):
        raise ValueError(
            f'write minute, hour, day, month and weekday, such as "30 6 * * *", or one of {", ".join(NICKNAMES)}'
        )
    plain = " ".join(_plain_field(field, text) for field, text in zip(FIELDS[-len(texts) :], texts, strict=True))
    if not _ever_comes(plain):
        raise ValueError(f"the day, {texts[-3]!r}, never comes with that month and weekday")
    return plain


def _plain_field(field: _Field, text: str) -> str:
    numbers = re.sub(r"[a-z]{3,}", lambda word: _number_of(word[0], field), text.lower())
    plain = ",".join(_unwrapped(term, field) for term in numbers.split(","))
    if plain == "?" and field in (DAY, WEEKDAY):
        return "*"
    if not _ever_comes(" ".join(plain if each is field else "*" for each in FIELDS)):
        raise ValueError(f"the {field.name}, {text!r}, cannot be read: write {field.hint}, or a list, range or step")
    return plain


def _number_of(word: str, field: _Field) -> str:
    names = enumerate(field.words.split(), field.cycle.start)
    return next((str(number) for number, name in names if name.startswith(word)), word)


def _unwrapped(term: str, field: _Field) -> str:
    """A range that runs past the field's end, such as the hours 22-2, becomes a list."""
    if not (match := RANGE.fullmatch(term)) or int(match[1]) <= int(match[2]):
        return term
    first, last, step = (int(number or 1) for number in match.groups())
    if field is WEEKDAY and first == 7:
        return f"0-{last}/{step}"
    if first not in field.cycle or last not in field.cycle:
        return term
    return ",".join(map(str, [*range(first, field.cycle.stop), *range(field.cycle.start, last + 1)][::step]))


def _ever_comes(cron: str) -> bool:
    try:
        next(CronSim(cron, datetime.now(UTC)))
    except (CronSimError, StopIteration, TypeError, ValueError):
        return False
    return True
