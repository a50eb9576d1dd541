"""Prints the latest stories of RSS or Atom feeds, one a line: python headlines.py URL_OR_FILE..."""

import html
import re
import socket
import sys
from pathlib import Path
from textwrap import shorten
from typing import Any

import feedparser

STORIES_PER_FEED = 10


def plain(markup: str, width: int) -> str:
    return shorten(html.unescape(re.sub(r"</?[A-Za-z][^>]*>", " ", markup)), width, placeholder="…")


def entries(source: str) -> list[Any]:
    """Latest first."""
    is_url = source.startswith(("http://", "https://"))
    feed = feedparser.parse(source if is_url else Path(source).read_bytes())
    if feed.get("status", 200) >= 400:
        raise OSError(f"HTTP {feed.status}")
    if not (feed.get("version") or feed.entries):
        cause = feed.get("bozo_exception")
        raise cause if isinstance(cause, OSError) else OSError("not an RSS or Atom feed")
    return sorted(feed.entries, key=lambda entry: entry.get("published_parsed") or (), reverse=True)


def stories(source: str) -> list[str]:
    parts = ((plain(each.get("title", ""), 200), plain(each.get("summary", ""), 300)) for each in entries(source))
    return ["- " + ": ".join(filter(None, story)) for story in parts if any(story)][:STORIES_PER_FEED]


def main(sources: list[str]) -> None:
    socket.setdefaulttimeout(20)
    lines, problems = [], []
    for number, source in enumerate(sources, 1):
        try:
            lines += stories(source)
        except Exception as error:  # one broken feed must not cost the whole brief
            problems.append(f"Feed {number} could not be read: {error}")  # by number, since a URL may hold a token
    if not lines:
        sys.exit("; ".join(problems) or "No feed has a story")  # the last line of a failure becomes its report
    print(*lines, *problems, sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:])
