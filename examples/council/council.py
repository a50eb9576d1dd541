"""Council: one question, put to several brains at once, each under a persona. None of it enters the room.

python council.py "Should we get a dog?" claude gemini ollama --viewer mom
"""

import argparse
import asyncio
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

from chiefbus_client import ChiefbusError, Client

PERSONAS = {
    "Optimist": "You are the council's optimist. Make the best honest case for it, in three sentences.",
    "Skeptic": "You are the council's skeptic. Say what is most likely to go wrong, in three sentences.",
    "Treasurer": "You are the council's treasurer. Say what it costs in money and time, in three sentences.",
}


@dataclass(frozen=True)
class Opinion:
    persona: str
    brain: str
    text: str
    failed: bool = False


async def convene(client: Client, question: str, brains: Sequence[str], viewer: str) -> list[Opinion]:
    """Every persona speaks and every brain is heard. A seat that fails says why, and holds up no other."""

    async def hear(persona: str, brain: str) -> Opinion:
        try:
            reply = await client.ask(
                question,
                brain=brain,
                system_prompt_override=PERSONAS[persona],
                internal_viewer_override=viewer,
                private=True,  # or each seat would leave a conversation in the viewer's list
            )
        except ChiefbusError as error:
            return Opinion(persona, brain, str(error), failed=True)
        return Opinion(persona, reply.brain or brain, reply.text)

    seats = zip(range(max(len(PERSONAS), len(brains))), cycle(PERSONAS), cycle(brains))
    return await asyncio.gather(*(hear(persona, brain) for _, persona, brain in seats))


async def main() -> int:
    parser = argparse.ArgumentParser(description="Put one question to several brains.")
    parser.add_argument("question")
    parser.add_argument("brains", nargs="*", default=["echo"])
    parser.add_argument("--viewer", default="dad", help="the person who asks")
    arguments = parser.parse_args()
    async with Client("council") as client:
        opinions = await convene(client, arguments.question, arguments.brains, arguments.viewer)
    for opinion in opinions:
        print(f"{opinion.persona} ({opinion.brain}){' failed' if opinion.failed else ''}: {opinion.text}")
    return 1 if all(opinion.failed for opinion in opinions) else 0


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
