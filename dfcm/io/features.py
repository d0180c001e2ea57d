"""Which columns are features: finding them by name, and the reasons to leave one out."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

from dfcm.io.moments import Moments
from dfcm.io.source import result_names

_IDENTIFIER = re.compile(
    r"(^|.* )(id|uid|uuid)|id .*|index|idx|row( ?(name|number|num|no)s?)?|unnamed 0|"
    r"(customer|client|user|patient|subject|sample|gene|order|invoice|product|item|record|row)"
    r"( ?(id|no|nr|number|code|key))+|"
)


def find_columns(wanted: Sequence[str | int], names: Sequence[str], by_number: bool) -> list[int]:
    """Positions of columns given by name, in any case, or by their number from 1."""
    exact = {name: j for j, name in enumerate(names)}
    loose = {_fold(name): j for name, j in reversed(exact.items())}
    if by_number:
        loose = {str(j + 1): j for j in range(len(names))} | loose

    def find(name: str) -> list[int]:
        if name in exact or _fold(name) in loose:
            return [exact[name] if name in exact else loose[_fold(name)]]
        if by_number and "," in name:
            return [j for piece in name.split(",") for j in find(piece)]
        raise ValueError(f"there is no column {name!r}; the columns are {listing(names)}")

    return [j for name in wanted for j in find(str(name))]


def can_match(known: Sequence[str], names: Sequence[str], named: bool) -> bool:
    """Whether a model's features are to be found by name, which needs names on both sides."""
    if not named:
        return bool(known) and {*known} <= {*names}
    return not all(re.fullmatch(r"(column|band)_\d+", name) for name in known)


def _fold(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip()


def ruled_out_by_name(names: Sequence[str]) -> dict[int, str]:
    earlier = set(result_names(len(names))) if {*result_names(1)} <= {*names} else set()
    reasons = {}
    for j, name in enumerate(names):
        words = re.sub(r"[\W_]+", " ", re.sub("(?<=[a-z])(?=I[Dd])", " ", name)).lower().strip()
        if name in earlier:
            reasons[j] = "an earlier result"
        elif _IDENTIFIER.fullmatch(words) and (words or name == "#"):
            reasons[j] = "an identifier"
    return reasons


def is_running_number(moments: Moments, j: int, n_files: int) -> bool:
    """Whole numbers that go up by one, but for a few removed rows and a new start in each file."""
    count, span = moments.count[j], moments.high[j] - moments.low[j] + 1
    rising = moments.unit_steps[j] >= 0.9 * (count - n_files) and span * n_files >= count
    return bool(moments.whole[j] and count >= 5 * n_files and rising)


def listing(names: Sequence[str], most: int = 20) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
