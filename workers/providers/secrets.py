"""Keeps keys out of what a brain says of itself. Its words reach logs, the status and its callers."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from schemas.brains import BrainConfig

MASK = "[key]"
SHORTEST = 8  # a shorter value may be a placeholder such as "ollama", and is hidden only from its own brain's words

_SECRET_NAME = re.compile(r"(key|token|secret|password|passwd|authorization)s?(?![a-z])", re.IGNORECASE)

_known: set[str] = set()


def learn_secrets(config: BrainConfig) -> None:
    """A plug-in may take its key from its options or from a variable of its own, so those count too."""
    url = urlsplit(config.base_url or "")
    secrets = {config.api_key, url.password, unquote(url.password or ""), *_secrets_in(config.options)}
    secrets.update(_secrets_in(os.environ), _secrets_in(dict(parse_qsl(url.query))))
    _known.update(form for secret in secrets if secret and len(secret) >= SHORTEST for form in _forms(secret))


def hide_secrets(text: str, config: BrainConfig | None = None) -> str:
    found = [secret for secret in _known if secret in text]
    if config and config.api_key:
        found.append(config.api_key)
    for secret in sorted(found, key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text


def _secrets_in(values: Mapping[str, Any]) -> Iterator[str]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _secrets_in(value)
        elif isinstance(value, str) and _SECRET_NAME.search(name):
            yield value.strip().removeprefix("Bearer ")


def _forms(secret: str) -> set[str]:
    """As it stands in a URL, in JSON and in a `repr`."""
    return {secret, quote(secret, safe=""), json.dumps(secret, ensure_ascii=True)[1:-1], repr(secret)[1:-1]}
