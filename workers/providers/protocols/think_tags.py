"""Reasoning that a server leaves in the reply's text, between the model's own tags."""

import re
from collections.abc import Iterator

from schemas.brains import Reasoning, Text

NAMES = ("think", "thinking", "thought", "reasoning", "seed:think", "mm:think")
CLOSING = {f"<{name}>": f"</{name}>" for name in NAMES} | {
    "[think]": "[/think]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|start_thinking|>": "<|end_thinking|>",
    "<|channel>thought": "<channel|>",
}
TAGS = (*CLOSING, *CLOSING.values())
ANY_CASE = re.IGNORECASE | re.ASCII
ANY_TAG = re.compile("|".join(map(re.escape, TAGS)), ANY_CASE)
MOST_HELD = 1_024  # of blank space, while waiting for the first word


class ThinkTags:
    """Only tags that lead the reply count. After its first word a tag is text, which may be what was asked about."""

    def __init__(self) -> None:
        self._held = ""
        self._closing = ""  # the tag that ends the reasoning under way
        self._after_tag = False
        self._answering = False

    def feed(self, text: str) -> Iterator[Text | Reasoning]:
        text, self._held = self._held + text, ""
        while text and not self._answering:
            if not self._closing:
                text = self._lead(text)
                continue
            reasoning, text = self._inside(text)
            if reasoning:
                yield Reasoning(reasoning)
        if text:
            yield Text(text)

    def flush(self) -> Iterator[Text | Reasoning]:
        """What follows a tag that never closes is all reasoning."""
        if self._held:
            yield Reasoning(self._held) if self._closing else Text(self._held)

    def _lead(self, text: str) -> str:
        """Takes a tag off the front, waits for the rest of one, or finds that the answer has begun."""
        start = text.lstrip()
        if tag := ANY_TAG.match(start):
            # A closing tag may come first: the server's template opened it, and the model had nothing to think.
            self._closing, self._after_tag = CLOSING.get(tag[0].lower(), ""), True
            return start[tag.end() :]
        if self._after_tag:
            text = start
        if len(text) < MOST_HELD and any(each.startswith(start.lower()) for each in TAGS):
            self._held = text
            return ""
        self._answering = True
        return text

    def _inside(self, text: str) -> tuple[str, str]:
        """The reasoning, and what follows its closing tag."""
        if tag := re.search(re.escape(self._closing), text, ANY_CASE):
            self._closing = ""
            return text[: tag.start()], text[tag.end() :]
        ends = range(max(len(text) - len(self._closing), 0), len(text))
        end = next((end for end in ends if self._closing.startswith(text[end:].lower())), len(text))
        self._held = text[end:]
        return text[:end], ""
