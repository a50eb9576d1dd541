"""Sizzle, a cooking app that borrows the assistant. It keeps its bindings, a journal, and questions with answers.

python sizzle.py kitchen "What goes with leeks?"
python sizzle.py encounter:01JB8Z3V7K9QW2X4Y6M5N0PRST "What is on this plate?" plate.jpg
"""

import argparse
import asyncio
import re
import sqlite3
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from chiefbus_client import ChiefbusError, Client, Conversation, Row, Thread

KEY = re.compile(r"kitchen|(encounter|class):[0-7][0-9A-HJKMNP-TV-Z]{25}")
FRAMES = {
    "kitchen": "You are in Sizzle, the family's cooking app, at the kitchen counter. Be brief and practical.",
    "encounter": "You are in Sizzle, the family's cooking app. This thread is about one plate that someone was served.",
    "class": "You are in Sizzle, the family's cooking app, teaching one class. Give one step at a time.",
}
TABLES = """
CREATE TABLE IF NOT EXISTS threads (key TEXT PRIMARY KEY, conversation_id TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS journal (at TEXT DEFAULT CURRENT_TIMESTAMP, event TEXT, key TEXT, conversation_id TEXT);
CREATE TABLE IF NOT EXISTS answers (request_id TEXT PRIMARY KEY, key TEXT, question TEXT, answer TEXT, emotion TEXT);
"""


class Store:
    """Sizzle's own database. `get` and `put` make it the client's mirror."""

    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path, isolation_level=None)
        self._db.executescript(TABLES)

    async def get(self, key: str) -> str | None:
        found = self._db.execute("SELECT conversation_id FROM threads WHERE key = ?", [key]).fetchone()
        return found[0] if found else None

    async def put(self, key: str, conversation_id: str) -> bool:
        # One statement, so that of several processes only one sees a change.
        changed = self._db.execute(
            "INSERT INTO threads VALUES (:key, :id)"
            " ON CONFLICT (key) DO UPDATE SET conversation_id = :id WHERE conversation_id != :id",
            {"key": key, "id": conversation_id},
        )
        return changed.rowcount == 1

    async def note_bound(self, key: str, conversation: Conversation) -> None:
        self._db.execute(
            "INSERT INTO journal (event, key, conversation_id) VALUES ('thread.bound', ?, ?)", [key, conversation.id]
        )

    def keep(self, key: str, question: str, reply: Row) -> None:
        """What Sizzle's pages show. It is never sent to a model: the history is the bus's."""
        answer = [reply.external_request_id, key, question, reply.text, reply.emotion]
        self._db.execute("INSERT OR IGNORE INTO answers VALUES (?, ?, ?, ?, ?)", answer)

    def close(self) -> None:
        self._db.close()


class Sizzle:
    def __init__(self, store: Store, url: str | None = None) -> None:
        self.store = store
        self.client = Client("sizzle", url=url, mirror=store, on_bound=store.note_bound)

    def thread(self, key: str, photos: Sequence[Path] = ()) -> Thread:
        if not KEY.fullmatch(key):
            raise ValueError("A thread is kitchen, encounter:<ULID> or class:<ULID>")
        if photos and not key.startswith("encounter:"):
            raise ValueError("Only an encounter has a plate's photos")
        return self.client.thread(key, first_attachments=photos)

    async def ask(self, key: str, question: str, photos: Sequence[Path] = ()) -> Row:
        """Pass a plate's photos every time: the client sends them with the first turn alone."""
        reply = await self.thread(key, photos).ask(
            question,
            system_prompt_addendum=FRAMES[key.partition(":")[0]],
            tools_enabled=False,
            bash_enabled=False,
            pippa_avatar_preset="chef",
        )
        self.store.keep(key, question, reply)
        return reply


async def main() -> None:
    parser = argparse.ArgumentParser(description="Ask the assistant in one of Sizzle's threads.")
    parser.add_argument("key", help="kitchen, encounter:<ULID> or class:<ULID>")
    parser.add_argument("question")
    parser.add_argument("photos", nargs="*", type=Path)
    parser.add_argument("--db", type=Path, default=Path("sizzle.db"))
    arguments = parser.parse_args()
    with closing(Store(arguments.db)) as store:
        sizzle = Sizzle(store)
        async with sizzle.client:
            reply = await sizzle.ask(arguments.key, arguments.question, arguments.photos)
    print(f"[{reply.emotion or 'neutral'}] {reply.text}")


if __name__ == "__main__":
    try:
        asyncio.run(main())
    except (ChiefbusError, ValueError, OSError) as error:
        sys.exit(str(error))
