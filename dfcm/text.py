"""Numbers and lists as people read them."""

import math
import re
from collections.abc import Sequence


def number(value: float, spread: float = 0) -> str:
    """Four digits, and more where values of this spread would look alike, as latitudes do."""
    if not math.isfinite(value):
        return "n/a"
    if abs(value) < spread:  # digits beyond the spread's fourth are noise
        value = round(float(value), 3 - math.floor(math.log10(spread))) + 0.0
    digits = 4 + int(math.log10(min(max(abs(value) / spread, 1), 1e8))) if spread else 4
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:,.{digits}g}"


def percent(share: float) -> str:
    """Never rounded to none or to all."""
    if 0.001 <= min(share, 1 - share) < 0.0095:
        return f"{share:.1%}"
    return "<0.1%" if 0 < share < 0.001 else ">99.9%" if 0.999 < share < 1 else f"{share:.0%}"


def listing(names: Sequence[str], most: int = 20) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def plural(noun: str, count: int, ending: str = "s") -> str:
    return noun if count == 1 else noun + ending


def natural_order(text: str) -> list[object]:
    """A key that sorts part2 before part10."""
    pieces = re.split("([0-9]+)", text)
    return [(int(piece), piece) if i % 2 else piece for i, piece in enumerate(pieces)]
