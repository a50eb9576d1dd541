"""A job's slots. Moments are in UTC here, since Python compares two times of one zone by their wall clocks."""

from datetime import UTC, datetime, timedelta, timezone, tzinfo
from itertools import takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim

from schemas.cron import plain_cron
from schemas.settings import Job


class Schedule:
    def __init__(self, job: Job, household_zone: str | None = None) -> None:
        self._written, self._cron = job.cron, plain_cron(job.cron)
        self.zone = ZoneInfo(zone) if (zone := job.timezone or household_zone) else _local_zone()

    def __str__(self) -> str:
        return f"{' '.join(self._written.split())} {self.zone}"

    def after(self, moment: datetime) -> datetime:
        """The first slot after this moment."""
        start = moment.astimezone(self.zone)
        slots = CronSim(self._cron, start)
        # In a repeated hour, cronsim offers a fixed time's first occurrence even when that has passed.
        slot = next(each for each in slots if each.astimezone(UTC) > moment)
        offset, found = slot.utcoffset(), slot.astimezone(UTC)
        if offset is not None and offset != start.utcoffset() and not slots.fixup_tz:
            # It steps over a change of the clocks by whole hours, and so misses slots where they move by half of one.
            earlier = takewhile(lambda each: each < found, CronSim(self._cron, moment.astimezone(timezone(offset))))
            found = next((each for each in earlier if each.astimezone(self.zone).utcoffset() == offset), found)
        return found.astimezone(UTC)

    def latest(self, since: datetime, now: datetime) -> datetime | None:
        """The last slot after `since` that has come by `now`."""
        if (slot := self.after(since)) > now:
            return None
        # By halves, since a long downtime may hold a million slots.
        end = now
        while end - slot >= timedelta(seconds=1):
            middle = slot + (end - slot) / 2
            if (later := self.after(middle)) <= now:
                slot = later
            else:
                end = middle
        return slot


def _local_zone() -> tzinfo:
    from tzlocal import get_localzone

    try:
        return get_localzone()
    except (LookupError, ValueError):  # such as TZ=KST-9, which names no zone
        return datetime.now().astimezone().tzinfo or UTC
