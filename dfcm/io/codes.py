"""Numbers that stand for a gap: those that the user names, and the conventional fill codes."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from math import inf, isfinite
from typing import Any, NamedTuple

import numpy as np

from dfcm.arrays import Array
from dfcm.io.source import Source


class Code(NamedTuple):
    """A number as it was typed, and the range of values that it stands for."""

    text: str
    low: float
    high: float

    @classmethod
    def of(cls, text: str, decimal: str = ".") -> Code:
        typed = text.strip().replace(decimal, ".").replace("\u2212", "-")
        value = float(typed)
        if isfinite(value) and "e" in typed.lower():
            # -3.4e38 is short for a number of many more digits.
            last_digit = 10.0 ** int(Decimal(typed).as_tuple().exponent)
            margin = min(last_digit / 2, abs(value) / 1000)
            return cls(text, value - margin, value + margin)
        # The file may hold -9999.9 as it was once rounded to single precision.
        single = value if value.is_integer() else float(np.float32(value))
        return cls(text, min(value, single), max(value, single))

    def find(self, source: Source[Any], columns: Sequence[int], values: Array) -> Array:
        """Where `values` hold this code, either as it is or as the file stores it."""
        with np.errstate(over="ignore"):
            low, high = bounds = np.array([[self.low], [self.high]], values.dtype)
            found: Array = (values >= low) & (values <= high)
            if source.packed:
                low, high = np.sort(source.unpack(bounds.repeat(len(columns), 1), columns), axis=0)
                found |= (values >= low) & (values <= high)
        if source.typed:  # their numbers are not the file's
            found &= ~np.isin(columns, list(source.typed))
        return found


def named_codes(words: Iterable[str], decimal: str) -> list[Code]:
    """Those of the words that are numbers."""
    codes = []
    for word in words:
        try:
            codes.append(Code.of(word, decimal))
        except ValueError:
            continue
    return codes


def blank(
    codes: Iterable[Code], source: Source[Any], columns: Sequence[int], values: Array
) -> set[str]:
    """Set these codes to NaN, and say which of them were there."""
    seen = set()
    for code in codes:
        if (found := code.find(source, columns, values)).any():
            values[found] = np.nan
            seen.add(code.text)
    return seen


def _whole(*numbers: int) -> list[Code]:
    return [Code(str(number), number, number) for number in numbers]


def _nines(sign: int, digits: range) -> list[Code]:
    """With any decimals, so that -999 and -999.25 in one column do not hide each other."""
    numbers = (10**n - 1 for n in digits)
    return [Code(str(sign * x), *sorted((sign * x, sign * (x + 0.999)))) for x in numbers]


# From here on lie the limits of the wide types, and the many codes of NetCDF, GRIB and Surfer.
_HUGE = 1e18
_NINES = _nines(1, range(3, 13))
_CONVENTIONAL = [
    *_NINES,
    *_nines(-1, range(2, 13)),
    *_whole(32767, 65535, 65504, -65504, 2**31 - 1, 2**32 - 1),
    *(Code(str(low), low, low + 1) for low in (-(2**15), -(2**31))),  # NetCDF fills with the second
]
_BYTE_LIMITS = _whole(255, -128)  # elsewhere than on a map, these are ordinary values


def fill_codes_at_ends(
    source: Source[Any], columns: Sequence[int], ends: Array
) -> set[tuple[int, Code]]:
    """Each column whose least or greatest value is a conventional fill code, with that code."""
    ends = np.where(np.isinf(ends), np.nan, ends)
    codes = _CONVENTIONAL + _BYTE_LIMITS * source.is_byte_map
    found = {
        (columns[int(k)], code)
        for code in codes
        for k in np.flatnonzero(code.find(source, columns, ends)[int(code.low > 0)])
    }
    for end, k in np.argwhere([ends[0] < -_HUGE, ends[1] > _HUGE]).tolist():
        value = float(ends[end, k])
        found.add((columns[k], Code(f"{value:.6g}", value, value)))
    return found


def is_far(code: Code, value: float, low: float, high: float, deviation: float) -> bool:
    """Whether a code, read as `value`, lies far outside the other values of its column.

    They run from `low` to `high`, which are NaN if there are none. A price of 999 is much likelier
    than a reading of -999, so a positive code must lie farther out.
    """
    if abs(value) > _HUGE:
        return not max(abs(low), abs(high)) > abs(value) / 1e6
    if code.low < 0:
        return not (low < 0 and low - value <= deviation)
    spans = 10 if code in _NINES else 2
    return value - high > (spans * (high - low) or inf)


def blank_fill_codes(source: Source[Any], column: Array) -> None:
    """Set to NaN the fill codes of one column, rows x 1, that is in memory and is no feature."""
    ends = np.array([np.fmin.reduce(column), np.fmax.reduce(column)])
    for _, code in fill_codes_at_ends(source, [-1], ends):
        found = code.find(source, [-1], column)
        rest = column[~found & np.isfinite(column)]
        usual = (rest.min(), rest.max(), rest.std()) if len(rest) else (np.nan,) * 3
        if is_far(code, float(ends[int(code.low > 0), 0]), *usual):
            column[found] = np.nan


def blank_in_columns(
    fills: Collection[tuple[int, Code]], source: Source[Any], columns: Sequence[int], values: Array
) -> None:
    """Set to NaN each code in its own columns."""
    for code in {code for _, code in fills}:
        within = np.isin(columns, [j for j, own in fills if own == code])
        np.copyto(values, np.nan, where=code.find(source, columns, values) & within)
