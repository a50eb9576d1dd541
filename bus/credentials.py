"""Tokens, sessions and PINs. Redis holds only their hashes."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic_core import from_json, to_json

from bus.redis.calls import Call
from bus.redis.link import Link, digest
from bus.redis.scripts import millis
from schemas.records import Credential

SESSION_PREFIX = "cbs_"
TOKEN_PREFIX = "cbt_"

FREE_TRIES = 5
FIRST_LOCKOUT_SECONDS = 30
LONGEST_LOCKOUT_SECONDS = 3600


@dataclass
class Login(Call[int]):
    """Answers the milliseconds of lockout that are left; 0 lets this try go ahead."""

    person: str  # as a digest
    free: int  # tries before the lockout
    first_millis: int
    most_millis: int


@dataclass
class Revoke(Call[None]):
    digest: str  # of a token or a session


@dataclass
class SetPin(Call[None]):
    person: str
    pin_hash: str
    tries: str  # the digest that the person's wrong tries are counted under


class Credentials:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._keys = link.keys

    async def check(self, secret: str) -> Credential | None:
        """What a token or a session stands for, if it still stands."""
        if secret.startswith(TOKEN_PREFIX):
            stored = await self._link.send("HGET", self._keys.tokens, _hash(secret))
            return Credential.model_validate_json(stored) if stored else None
        if not (stored := await self._link.send("GET", self._keys.session + _hash(secret))):
            return None
        session = from_json(stored)
        # A new PIN ends the sessions that the old one opened.
        current = session["pin"] == digest(await self.pin_hash(session["person"]))
        return Credential(person=session["person"]) if current else None

    async def add_token(self, credential: Credential) -> str | None:
        """The new token, which is not stored. None if its name is taken."""
        if any(each.name == credential.name for each in (await self._tokens()).values()):
            return None
        token = TOKEN_PREFIX + secrets.token_urlsafe(32)
        created_at = datetime.fromtimestamp(await self._link.now(), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        stored = credential.model_copy(update={"created_at": created_at}).model_dump_json()
        await self._link.send("HSET", self._keys.tokens, _hash(token), stored)
        return token

    async def tokens(self) -> list[Credential]:
        return sorted((await self._tokens()).values(), key=lambda token: token.name or "")

    async def revoke_token(self, name: str) -> bool:
        named = [hashed for hashed, token in (await self._tokens()).items() if token.name == name]
        for hashed in named:
            await self._link.run(Revoke(hashed))
        return bool(named)

    async def set_pin_hash(self, person: str, pin_hash: str) -> None:
        await self._link.run(SetPin(person, pin_hash, digest(person)))

    async def pin_hash(self, person: str) -> str | None:
        stored = await self._link.send("HGET", self._keys.pins, person)
        return stored.decode() if stored else None

    async def count_try(self, person: str) -> float:
        """The seconds of lockout left. With none, this try may go ahead, and counts as wrong until it is forgiven."""
        call = Login(digest(person), FREE_TRIES, millis(FIRST_LOCKOUT_SECONDS), millis(LONGEST_LOCKOUT_SECONDS))
        return await self._link.run(call) / 1000

    async def forgive_tries(self, person: str) -> None:
        await self._link.send("DEL", self._keys.logins + digest(person))

    async def open_session(self, person: str, pin_hash: str) -> str:
        secret = SESSION_PREFIX + secrets.token_urlsafe(32)
        session = to_json({"person": person, "pin": digest(pin_hash)})
        lifetime = millis(self._link.settings.lifetimes.session_seconds)
        await self._link.send("SET", self._keys.session + _hash(secret), session, "PX", lifetime)
        return secret

    async def close_session(self, secret: str) -> None:
        if secret.startswith(SESSION_PREFIX):
            await self._link.run(Revoke(_hash(secret)))

    async def _tokens(self) -> dict[str, Credential]:
        fields = await self._link.send("HGETALL", self._keys.tokens)
        return {
            hashed.decode(): Credential.model_validate_json(token)
            for hashed, token in zip(fields[::2], fields[1::2], strict=True)
        }


def _hash(secret: str) -> str:
    # These secrets are 256 random bits, so a fast hash is enough.
    return hashlib.sha256(secret.encode()).hexdigest()
