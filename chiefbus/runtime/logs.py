"""Logs go to standard error: readable on a terminal, and otherwise one JSON object a line."""

import logging
import sys
from typing import Any

import structlog
from pydantic_core import to_json
from structlog.typing import EventDict, Processor

from workers.providers.secrets import hide_secrets
from workers.worker import describe


def configure(level: str) -> None:
    processors: list[Processor] = [structlog.processors.add_log_level]
    factory: Any
    if sys.stderr.isatty():
        clock = structlog.processors.TimeStamper("%H:%M:%S", utc=False)
        processors += [clock, structlog.dev.ConsoleRenderer(pad_event_to=24, sort_keys=False)]
        factory = structlog.WriteLoggerFactory(sys.stderr)
    else:
        processors += [structlog.processors.TimeStamper("iso"), _as_json]
        factory = structlog.BytesLoggerFactory(sys.stderr.buffer)
    structlog.configure(
        processors=processors,
        logger_factory=factory,
        wrapper_class=structlog.make_filtering_bound_logger(level),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(level=logging.WARNING, handlers=[_Libraries()], force=True)


def _as_json(_logger: Any, _method: str, event: EventDict) -> bytes:
    return to_json(event, fallback=str)


class _Libraries(logging.Handler):
    """Passes on what libraries log, less the arguments and exception messages, which may quote a request."""

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        message = hide_secrets(str(record.msg)).strip().partition("\n")[0]
        structlog.get_logger().log(record.levelno, message, logger=record.name, **(describe(error) if error else {}))
