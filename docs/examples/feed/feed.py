"""Prints a line for each new entry of an RSS or Atom feed of feeds.json."""

import json
import os
import sys
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urljoin
from urllib.request import Request, urlopen
from xml.etree import ElementTree

MAX_BYTES = 8 << 20
MAX_REMEMBERED = 2000  # of the entries that have left the feed


class Entry(NamedTuple):
    id: str
    title: str
    link: str


def text(item: ElementTree.Element, *tags: str) -> str:
    """The text of the first of these children that has any, on one line."""
    for tag in tags:
        for child in item.iterfind("{*}" + tag):
            if words := "".join(child.itertext()).split():
                return " ".join(words)
    return ""


def entry(item: ElementTree.Element, base: str) -> Entry:
    title, link = text(item, "title"), text(item, "link")
    for atom in item.iterfind("{*}link[@href]"):
        if not link and atom.get("rel", "alternate") == "alternate":
            link = atom.attrib["href"]
    return Entry(text(item, "guid", "id") or link or title, title, link and urljoin(base, link))


def fetch(url: str) -> list[Entry]:
    with urlopen(Request(url, headers={"User-Agent": "magpie"}), timeout=30) as response:
        root = ElementTree.fromstring(response.read(MAX_BYTES))
    if root.tag.rpartition("}")[2] not in ("rss", "feed", "RDF"):
        raise ValueError("it is neither RSS nor Atom")
    return [entry(item, url) for item in root.findall(".//{*}item") + root.findall("{*}entry")]


def tell(event: str) -> None:
    """Returns once Magpie has the event, so that the state never gets ahead of it."""
    if line := " ".join(event.split()):
        print(line, flush=True)
        input()


def main() -> None:
    args = json.loads(input())
    name: str = args["feed"]
    feeds: dict[str, str] = json.loads(Path("feeds.json").read_bytes())
    if name not in feeds:
        sys.exit(f"there is no feed {name}; there are {', '.join(feeds)}")
    try:
        entries = {e.id: e for e in fetch(feeds[name])}
    except (OSError, ValueError, ElementTree.ParseError) as error:
        sys.exit(f"cannot read the feed {name}: {error}")

    # The first run only learns what is there already.
    state = Path(os.environ["STATE_DIR"], "seen.json")
    seen: list[str] = json.loads(state.read_text()) if state.exists() else list(entries)
    for e in reversed(entries.values()):
        if e.id not in seen and args.get("containing", "").casefold() in e.title.casefold():
            tell(f"{e.title} {e.link}")

    gone = [key for key in seen if key not in entries]
    draft = state.with_suffix(".new")
    draft.write_text(json.dumps(list(entries) + gone[:MAX_REMEMBERED]))
    draft.replace(state)


if __name__ == "__main__":
    main()
