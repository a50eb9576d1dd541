"""Schedules as people write them."""

from datetime import UTC, datetime

import pytest
from pydantic import ValidationError

from schemas.settings import Job
from workers.jobs.schedule import Schedule


def slots(cron):
    schedule, found = Schedule(Job(cron=cron, prompt="x", timezone="UTC")), [datetime(2027, 1, 1, tzinfo=UTC)]
    for _ in range(20):
        found.append(schedule.after(found[-1]))
    return found


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("@hourly", "0 * * * *"),
        (" @Daily ", "0 0 * * *"),
        ("@midnight", "0 0 * * *"),
        ("@weekly", "0 0 * * SUN"),
        ("@monthly", "0 0 1 * *"),
        ("@yearly", "0 0 1 JAN *"),
        ("@ANNUALLY", "0 0 1 JAN *"),
        ("0 9 * * MON-SUN", "0 9 * * *"),
        ("0 9 * * sat-Sun", "0 9 * * 6,0"),
        ("0 9 * * 7", "0 9 * * 0"),
        ("0 9 * * 7-2", "0 9 * * 0,1,2"),
        ("0 9 * * wed,FRI-MON", "0 9 * * 0,1,3,5,6"),
        ("0 9 * * FRI-TUE/2", "0 9 * * 5,0,2"),
        ("0 9 * * Tues,Thursday#2", "0 9 * * 2,4#2"),
        ("0 22-4/3 * * *", "0 22,1,4 * * *"),
        ("58-1 9 * * *", "58,59,0,1 9 * * *"),
        ("0 9 30-2 November-feb *", "0 9 30,31,1,2 11,12,1,2 *"),
        ("0 9 ? * MON", "0 9 * * 1"),
        ("5 0 9 15 * ?", "5 0 9 15 * *"),
        ("0 9 l * *", "0 9 L * *"),
    ],
)
def test_a_schedule_gives_the_slots_that_it_means(written, meant):
    assert slots(written) == slots(meant)


@pytest.mark.parametrize(
    ("cron", "says"),
    [
        ("60 * * * * *", "the second, '60'"),
        ("*/0 * * * *", "the minute, '*/0'"),
        ("? 9 * * *", "the minute, '?'"),
        ("0 24-2 * * *", "the hour, '24-2'"),
        ("0 22-2/0 * * *", "the hour, '22-2/0'"),
        ("0 9 5-0 * *", "the day, '5-0'"),
        ("0 9 * MON *", "the month, 'MON'"),
        ("0 9 * * Monkey", "the weekday, 'Monkey'"),
        ("0 9 * * 8-1", "the weekday, '8-1'"),
        ("0 9 30 FEB *", "the day, '30', never comes"),
        ("0 9 * *", "write minute, hour"),
        ("@reboot", "one of @hourly"),
    ],
)
def test_a_refusal_names_the_field(cron, says):
    with pytest.raises(ValidationError) as refusal:
        Job(cron=cron, prompt="x")
    assert says in refusal.value.errors()[0]["msg"]
