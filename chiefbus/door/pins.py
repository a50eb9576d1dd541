"""PINs, as argon2 hashes."""

import asyncio
import secrets
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

SHORTEST = 4
LONGEST = 255

_hasher = PasswordHasher()
# Off the event loop, and one at a time: each hash takes 64 MiB.
_thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="pins")


def hash_pin(pin: str) -> str:
    return _hasher.hash(pin)


async def matches(pin: str, pin_hash: str | None) -> bool:
    return await asyncio.get_running_loop().run_in_executor(_thread, _verify, pin, pin_hash)


def _verify(pin: str, pin_hash: str | None) -> bool:
    try:
        return _hasher.verify(pin_hash or _decoy(), pin)
    except VerificationError:
        return False


@cache
def _decoy() -> str:
    """Checked for a person who has no PIN, so that the time taken does not tell who has one."""
    return hash_pin(secrets.token_hex())
