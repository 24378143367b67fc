"""Prints a price (show), or its move since the chat was last told (watch)."""

import json
import os
import sys
from decimal import Decimal
from pathlib import Path
from urllib.parse import quote
from urllib.request import Request, urlopen

MAX_BYTES = 1 << 20


def fetch(symbol: str) -> Decimal:
    source = json.loads(Path("source.json").read_bytes())
    url = source["url"].replace("{symbol}", quote(symbol, safe=""))
    with urlopen(Request(url, headers={"User-Agent": "magpie"}), timeout=20) as response:
        value = json.loads(response.read(MAX_BYTES))
    try:
        for key in source["path"]:
            value = value[key]
        price = Decimal(str(value))
        if price.is_finite() and price > 0:
            return price
    except (LookupError, TypeError, ArithmeticError):
        pass
    raise ValueError(f"the answer has no price at {source['path']}")


def tell(event: str) -> None:
    """Returns once Magpie has the event, so that the state never gets ahead of it."""
    if line := " ".join(event.split()):
        print(line, flush=True)
        input()


def watch(symbol: str, percent: Decimal) -> None:
    if percent <= 0:
        raise ValueError("percent must be above 0")
    price = fetch(symbol)
    state = Path(os.environ["STATE_DIR"], "reported")
    if state.exists():
        # Measuring from the last report, and not the last run, lets a slow drift add up.
        reported = Decimal(state.read_text())
        move = (price - reported) / reported * 100
        if abs(move) < percent:
            return
        tell(f"{symbol} is {price:f}, {move:+.1f}% from {reported:f}")
    draft = state.with_suffix(".new")
    draft.write_text(str(price))
    draft.replace(state)


def main() -> None:
    args = json.loads(input())
    symbol: str = args["symbol"].strip().upper()
    try:
        if sys.argv[1] == "watch":
            watch(symbol, Decimal(str(args["percent"])))
        else:
            print(f"{symbol} is {fetch(symbol):f}")
    except (OSError, ValueError) as error:
        sys.exit(f"{symbol}: {error}")


if __name__ == "__main__":
    main()
