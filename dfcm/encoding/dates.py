"""Dates and times as days since 1970, with the day or the month first."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dfcm.arrays import Array
from dfcm.encoding.cells import distinct_texts, gaps

_MONTHS = "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"
_FIELD, _MARK = r"[0-9]{1,4}|[a-z]{3,9}", r"(?:[-/]|[., ] ?)"
_DATE = (
    rf"^(?P<a>{_FIELD}){_MARK}(?P<b>{_FIELD}){_MARK}(?P<c>[0-9]{{1,4}})"
    r"(?:(?:t|,? +)(?P<hour>[0-9]{1,2}):(?P<minute>[0-5][0-9])"
    r"(?::(?P<second>[0-9]{2}(?:\.[0-9]+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|(?P<sign>[-+])(?P<zone_hour>[0-9]{2}):?(?P<zone_minute>[0-9]{2})?)?)?$"
)
_NO_DATE = r"^(0000.00.00|00.00.0000|9999.12.31|31.12.9999|12.31.9999|nat$)"  # databases' gaps
_LAST_CENTURY = 69  # two digits from here on are a year before 2000, as in POSIX
_UNITS_A_DAY = {"s": 86400, "ms": 864e5, "us": 864e8, "ns": 864e11}


class Readings(NamedTuple):
    """Each cell's days under either order of day and month; NaN where it is no such date."""

    day_first: Array
    month_first: Array
    year_first: Array  # of a date such as 23-05-12; it is never taken so, but may raise doubt
    filled: Array  # whether the cell is no gap

    def days(self, day_first: bool | None) -> Array:
        return self.month_first if day_first is False else self.day_first

    @property
    def are_dates(self) -> bool:
        """Whether most of the filled cells are."""
        dates = ~np.isnan(np.fmin(self.day_first, self.month_first))
        return bool(2 * dates.sum() > self.filled.sum())


class Order(NamedTuple):
    """What some cells show of the order of day and month."""

    day_first: int = 0  # cells that are a date only in this order
    month_first: int = 0
    doubtful: str = ""  # a cell that is a different date in each
    # The last day and minus the first: as they are read, and then with the year first.
    ends: tuple[float, ...] = (-np.inf,) * 4

    @classmethod
    def of(cls, cells: pa.Array, readings: Readings) -> Order:
        days, months = ~np.isnan(readings.day_first), ~np.isnan(readings.month_first)
        both = np.flatnonzero(days & months & (readings.day_first != readings.month_first))
        doubtful = cells[both[0]].as_py() if len(both) else ""
        as_read = np.fmin(readings.day_first, readings.month_first)[days | months]
        ends = [
            float(np.nan_to_num(sign * own, nan=np.inf).max(initial=-np.inf))
            for own in (as_read, readings.year_first[days | months])
            for sign in (1, -1)
        ]
        return cls(int((days & ~months).sum()), int((months & ~days).sum()), doubtful, tuple(ends))

    def joined(self, other: Order) -> Order:
        counts = self.day_first + other.day_first, self.month_first + other.month_first
        return Order(
            *counts, self.doubtful or other.doubtful, tuple(map(max, self.ends, other.ends))
        )

    @property
    def suggests_year_first(self) -> bool:
        """Whether all are dates with the year first too, and lie much closer together so."""
        return 0 <= 2 * sum(self.ends[2:]) < sum(self.ends[:2])

    def proven(self, otherwise: bool | None = None) -> bool | None:
        """Whether the day comes first, as most of the cells that can tell have it."""
        tied = not self.day_first and not self.month_first
        return otherwise if tied else self.day_first >= self.month_first


def read_dates(cells: pa.Array, na: Sequence[str] = ()) -> Readings:
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(cells.type):
        units = cells.cast(pa.int64()).cast(pa.float64(), safe=False)
        days = np.asarray(units) / _UNITS_A_DAY[cells.type.unit]
        days[days >= np.datetime64("9999-12-31").astype(int)] = np.nan
        return Readings(days, days, np.nan * days, ~np.isnan(days))
    texts, places = distinct_texts(cells)
    texts = pc.utf8_lower(texts)
    empty = pc.or_(pc.is_in(texts, pa.array(gaps(na))), pc.match_substring_regex(texts, _NO_DATE))
    orders = _in_each_order(pc.if_else(empty, "", texts))
    return Readings(*(own[places] for own in (*orders, ~np.asarray(empty))))


def _in_each_order(texts: pa.Array) -> tuple[Array, Array, Array]:
    matches = pc.extract_regex(texts, _DATE)
    fields = {f.name: pc.struct_field(matches, f.name).fill_null("") for f in matches.type}

    def digits(name: str, empty: float = np.nan) -> Array:
        numbers = pc.if_else(pc.utf8_is_alpha(fields[name]), "", fields[name])
        return np.asarray(pc.if_else(pc.equal(numbers, ""), str(empty), numbers).cast(pa.float64()))

    def named_month(name: str) -> Array:
        months = pc.index_in(pc.utf8_slice_codeunits(fields[name], 0, 3), pa.array(_MONTHS))
        return np.asarray(pc.add(months, 1).cast(pa.float64()))

    def has(name: str, text: str) -> Array:
        return np.asarray(pc.equal(fields[name], text))

    hour, afternoon = digits("hour", 0), has("half", "pm")
    hour = np.where(has("half", ""), hour, hour % 12 + 12 * afternoon)
    zone = (digits("zone_hour", 0) + digits("zone_minute", 0) / 60) * (1 - 2 * has("sign", "-"))
    time = (hour - zone + digits("minute", 0) / 60 + digits("second", 0) / 3600) / 24
    time[hour > 24] = np.nan

    a, b, c = map(digits, "abc")
    length = np.asarray(pc.utf8_length(fields["c"]))
    year = np.where(length == 2, c + np.where(c < _LAST_CENTURY, 2000, 1900), c)
    year[length % 2 == 1] = np.nan  # 1.2.3 is a version
    month_a, month_b = named_month("a"), named_month("b")
    # A year that comes first, or a month's name, leaves one reading.
    sure = np.fmin(_days(year, month_b, a), _days(year, month_a, b))
    sure = np.fmin(sure, _days(np.where(a >= 1000, a, np.nan), np.fmin(b, month_b), c))
    day_first, month_first = np.fmin(sure, _days(year, b, a)), np.fmin(sure, _days(year, a, b))
    year_first = _days(np.where((length == 2) & (a < 100), 2000 + a, np.nan), b, c)
    return day_first + time, month_first + time, year_first


def _days(year: Array, month: Array, day: Array) -> Array:
    """NaN for a date that the calendar lacks."""
    valid = (month >= 1) & (month <= 12) & (day >= 1) & (year > 0)
    months = np.where(valid, 12 * (year - 1970) + month - 1, 0).astype("int64").view("M8[M]")
    first, following = (own.astype("M8[D]").view("int64") for own in (months, months + 1))
    return np.where(valid & (day <= following - first), first + day - 1, np.nan)
