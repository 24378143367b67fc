"""Prints a line when a server of servers.json goes down or comes back."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from pathlib import Path
from urllib.request import Request, urlopen


def fault(url: str) -> str | None:
    try:
        with urlopen(Request(url, headers={"User-Agent": "magpie"}), timeout=10):
            return None
    except (OSError, HTTPException) as error:
        return str(error).strip()[:200] or "no answer"


def tell(event: str) -> None:
    """Returns once Magpie has the event, so that the state never gets ahead of it."""
    if line := " ".join(event.split()):
        print(line, flush=True)
        input()


def main() -> None:
    args = json.loads(input())
    limit: int = max(args["failures"], 1)
    servers: dict[str, str] = json.loads(Path("servers.json").read_bytes())
    if chosen := args.get("server"):
        if chosen not in servers:
            sys.exit(f"there is no server {chosen}; there are {', '.join(servers)}")
        servers = {chosen: servers[chosen]}

    state = Path(os.environ["STATE_DIR"], "failures.json")
    before: dict[str, int] = json.loads(state.read_text()) if state.exists() else {}
    failures: dict[str, int] = {}
    with ThreadPoolExecutor(8) as pool:
        for name, why in zip(servers, pool.map(fault, servers.values())):
            if why:
                failures[name] = before.get(name, 0) + 1
                if failures[name] == limit:
                    tell(f"{name} is down: {why}")
            elif before.get(name, 0) >= limit:
                tell(f"{name} is up again")

    draft = state.with_suffix(".new")
    draft.write_text(json.dumps(failures))
    draft.replace(state)


if __name__ == "__main__":
    main()
