"""The times of a time course, from the names of its features."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from dfcm.arrays import Array

_SECONDS = {
    **dict.fromkeys(("s", "sec"), 1),
    **dict.fromkeys(("m", "min", "mins"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("w", "wk", "week", "weeks"), 604800),
}
# The last number of a name, between what leads up to it and its unit.
_TIMED = re.compile(r"(.*?)([0-9]+(?:[.,][0-9]+)?)[ _]?(\D*)")
OF_TIME = re.compile(r"(?i)(^|[\W_])(t|time|day|week|hour)[\W_]*$")


def times_in(names: Sequence[str]) -> tuple[Array, str] | None:
    """The times and their axis title, for names such as cdc28_0, cdc28_10 or 30min, 1h, 2h."""
    matches = [match for name in names if (match := _TIMED.fullmatch(name))]
    if len(names) < 3 or len(matches) < len(names) or len({match[1] for match in matches}) > 1:
        return None
    times = np.array([float(match[2].replace(",", ".")) for match in matches])
    units = [match[3].lower() for match in matches]
    used = {unit for unit, time in zip(units, times, strict=True) if time}  # zero needs none
    if len(used) > 1:
        if not used <= _SECONDS.keys():
            return None
        unit = max(sorted(used), key=_SECONDS.__getitem__)
        times *= [_SECONDS.get(own, 0) / _SECONDS[unit] for own in units]
    else:
        unit = next(iter(used & _SECONDS.keys()), "")
    if len(set(times)) < len(times):
        return None
    if unit or OF_TIME.search(matches[0][1]):
        return times, f"time ({unit})" if unit else "time"
    # Bands and questions are numbered too, but from 1 or in steps of 1.
    is_scale = not matches[0][1] or (times[0] == 0 and np.ptp(times) > len(times))
    return (times, "") if is_scale else None
