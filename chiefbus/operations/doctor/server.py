"""Whether this Redis keeps what it is given."""

from collections.abc import Iterator, Mapping

from chiefbus.operations.doctor.findings import Finding
from chiefbus.operations.status import disk_trouble
from chiefbus.runtime.disk import embedded_disk
from schemas.settings import MIB, Settings

OLDEST_VERSION = 7
NEARLY_FULL = 0.9


def check_server(facts: Mapping[str, str]) -> Iterator[Finding]:
    if "redis_version" not in facts:
        fix = "See for yourself that it is 7.0 or later, with appendonly yes and maxmemory-policy noeviction."
        yield Finding("warning", "redis", "It answers, but does not allow INFO.", fix)
        return
    yield _version(facts)
    yield _persistence(facts)
    yield _memory(facts)


def check_disk(settings: Settings) -> Iterator[Finding]:
    if not (disk := embedded_disk(settings)):
        return
    if disk.state == "ok":
        yield Finding("ok", "disk", f"{disk.free_bytes / MIB:,.0f} MiB are free.")
    else:
        fix = f"Free some space on the disk that holds {settings.data_dir}."
        yield Finding("fault" if disk.state == "full" else "warning", "disk", disk_trouble(disk), fix)


def _version(facts: Mapping[str, str]) -> Finding:
    version = facts["redis_version"]
    if int(version.partition(".")[0]) < OLDEST_VERSION:
        return Finding("fault", "redis", f"Redis {version} is too old.", "Install Redis 7.0 or later, or Valkey.")
    name = f"Valkey {facts['valkey_version']}" if "valkey_version" in facts else f"Redis {version}"
    return Finding("ok", "redis", f"{name}.")


def _persistence(facts: Mapping[str, str]) -> Finding:
    if "err" in (facts.get("aof_last_write_status"), facts.get("rdb_last_bgsave_status")):
        return Finding("fault", "persistence", "Redis cannot write its files.", "Free disk space, and read its log.")
    if facts.get("aof_enabled") != "1":
        detail = "The append-only file is off: a crash loses every turn since the last snapshot, if there is one."
        return Finding("warning", "persistence", detail, _set("appendonly yes"))
    match facts.get("appendfsync"):
        case "always":
            return Finding("ok", "persistence", "Every write is on disk before it is acknowledged.")
        case "everysec":
            return Finding("ok", "persistence", "Writes reach the disk each second: a power cut can lose the last one.")
        case None:
            return Finding("ok", "persistence", "The append-only file is on. CONFIG, which tells more, is not allowed.")
    return Finding("warning", "persistence", "Redis never syncs its file to disk.", _set("appendfsync always"))


def _memory(facts: Mapping[str, str]) -> Finding:
    policy, used, most = facts.get("maxmemory_policy"), int(facts.get("used_memory", 0)), int(facts.get("maxmemory", 0))
    if policy is None:
        return Finding("skipped", "eviction", "Redis does not tell its maxmemory-policy. It must be noeviction.")
    if policy != "noeviction":
        detail = f"With {policy}, a full Redis deletes conversations or open turns."
        return Finding("fault", "eviction", detail, _set("maxmemory-policy noeviction"))
    usage = f"{used / MIB:.0f} MiB" + (f" of {most / MIB:.0f}" if most else "")
    if most and used >= most * NEARLY_FULL:
        detail = f"{usage} are in use, and a full Redis takes no new work."
        return Finding("fault" if used >= most else "warning", "memory", detail, "Raise maxmemory, or delete data.")
    return Finding("ok", "eviction", f"Nothing is evicted. {usage} in use.")


def _set(setting: str) -> str:
    return f"Run `redis-cli config set {setting}`, and put the same in redis.conf."
