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
        # Each line of output is an event of its own.
        return " ".join(str(error).split())[:200] or "no answer"


def main() -> None:
    args = json.load(sys.stdin)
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
                    print(f"{name} is down: {why}", flush=True)
            elif before.get(name, 0) >= limit:
                print(f"{name} is up again", flush=True)

    draft = state.with_suffix(".new")
    draft.write_text(json.dumps(failures))
    draft.replace(state)


if __name__ == "__main__":
    main()
