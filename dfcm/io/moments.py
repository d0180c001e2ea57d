"""Statistics of each column that are taken part by part and add up."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from dfcm.arrays import Array

_BATCH_VALUES = 1 << 23  # bounds the copies that a large part needs


@dataclass(frozen=True)
class Moments:
    """One value for each column, over its cells that are not NaN."""

    n_rows: int
    count: Array
    mean: Array
    squares: Array  # of the deviations from the mean, summed
    cubes: Array
    low: Array
    high: Array
    low_row: Array
    high_row: Array

    @classmethod
    def of(cls, values: Array) -> Moments:
        step = max(_BATCH_VALUES // max(values.shape[1], 1), 1)
        starts = range(0, max(len(values), 1), step)
        return reduce(add, (cls._of_batch(values[start : start + step]) for start in starts))

    @classmethod
    def _of_batch(cls, values: Array) -> Moments:
        # A part may be empty; a row of gaps changes no statistic.
        rows = values if len(values) else np.full((1, values.shape[1]), np.nan)
        x = np.array(rows.T, np.float64, order="C")
        gaps = np.isnan(x)
        count = x.shape[1] - gaps.sum(axis=1)
        low, high = np.fmin.reduce(x, axis=1), np.fmax.reduce(x, axis=1)
        low_row, high_row = ((x == end[:, None]).argmax(axis=1) for end in (low, high))
        with np.errstate(all="ignore"):  # an infinity is reported from `low` and `high`
            x[gaps] = 0
            mean = x.sum(axis=1) / np.maximum(count, 1)
            x -= mean[:, None]
            x[gaps] = 0
            squares, cubes = np.einsum("ij,ij->i", x, x), np.einsum("ij,ij,ij->i", x, x, x)
        return cls(len(values), count, mean, squares, cubes, low, high, low_row, high_row)

    def __add__(self, below: Moments) -> Moments:
        """Pébay's pairwise update, which a large offset does not spoil."""
        a, b = self, below
        count = a.count + b.count
        share_a, share_b = a.count / np.maximum(count, 1), b.count / np.maximum(count, 1)
        with np.errstate(all="ignore"):
            shift = b.mean - a.mean
            between = shift * share_a * shift * b.count
            cubes = a.cubes + b.cubes + shift * between * (share_a - share_b)
            cubes += 3 * shift * (share_a * b.squares - share_b * a.squares)
            mean, squares = a.mean + shift * share_b, a.squares + b.squares + between
        low, high = np.fmin(a.low, b.low), np.fmax(a.high, b.high)
        low_row = np.where(a.low == low, a.low_row, a.n_rows + b.low_row)
        high_row = np.where(a.high == high, a.high_row, a.n_rows + b.high_row)
        n_rows = a.n_rows + b.n_rows
        return Moments(n_rows, count, mean, squares, cubes, low, high, low_row, high_row)

    def take(self, columns: list[int]) -> Moments:
        n_rows, *arrays = vars(self).values()
        return Moments(n_rows, *(array[columns] for array in arrays))

    @property
    def variance(self) -> Array:
        return np.where(self.high > self.low, self.squares / np.maximum(self.count, 1), 0)

    @property
    def skewness(self) -> Array:
        with np.errstate(all="ignore"):
            return np.where(self.variance > 0, self.cubes / self.count / self.variance**1.5, 0)

    def dominant_rows(self) -> dict[int, int]:
        """The rows that alone hold most of a column's variance, each with such a column."""
        above, below = self.high - self.mean, self.mean - self.low
        rows = np.where(above > below, self.high_row, self.low_row)
        n = np.maximum(self.count, 2)
        own = np.maximum(above, below) ** 2 * n / (n - 1)
        others = self.squares - own
        # Eight deviations of the others are beyond chance, however many columns there are.
        dominated = (own > others) & (own * (n - 2) > 64 * others) & (n >= 20) & (self.variance > 0)
        # The others are all equal, and not merely dwarfed by a fill value such as 1e20.
        rare_event = (others < 1e-13 * own) & (self.high - self.low < 1e4)
        found = {int(rows[j]): int(j) for j in np.flatnonzero(dominated & ~rare_event)[::-1]}
        # Where there are many, the data have heavy tails, and no row is to blame.
        return found if len(found) <= max(3, self.n_rows / 100) else {}
