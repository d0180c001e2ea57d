"""Whether the features vary together, judged against a copy with shuffled columns."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dfcm.arrays import Array, Matrix
from dfcm.engine.block import is_sparse
from dfcm.engine.sample import Sample
from dfcm.fit import local
from dfcm.kernels.search import Search
from dfcm.models import HARD, Model

_LEAD = 0.1  # over chance, of what there was to gain or lose; less is too slight to cluster by
# With few rows or heavy tails one shuffle says little. After so many, the lead must be so many of
# their standard deviations.
_DEVIATIONS = {4: 12, 8: 4}
# Two or three centres would fit a ring as well as its shuffled copy, so there are more where
# each can have so many rows, and a row for each feature.
_CELLS, _ROWS_PER_CELL = 12, 10
_TIED = 0.02  # rows share a mean or a length if it varies this much less than in shuffled rows
_UNEQUAL = 2  # times the median feature's spread, from which the widest may hide the others
_PROBED_ROWS = 64  # are enough to judge either
_K_MEANS = Search(steps=10, tol=1e-2)


class ShuffleTest(NamedTuple):
    """The share of the variance that k-means explains: really, and with columns shuffled."""

    real: float
    chance: float
    passed: bool


def shuffle_test(sample: Sample, model: Model, rng: np.random.Generator) -> ShuffleTest:
    """Whether k-means on half of the rows fits the other half better than a shuffled copy of it.

    The model gives only the distance and the least count, as its centres have seen both halves.
    Where a few wide features would hide the others, the test is repeated with equal spreads.
    """
    if sample.size < 2:
        return ShuffleTest(0.0, 0.0, False)
    order, half = rng.permutation(sample.size), sample.size // 2
    fitted, held_out = sample.take(order[:half]), sample.take(order[half:])
    found = _compared(fitted, held_out, model, None, rng)
    if found.passed or model.units or is_sparse(sample.values):
        return found
    few = fitted.values[:_PROBED_ROWS]
    spreads = _ranges(np.where(np.isnan(few), model.centers[0], few))
    if not spreads.max() > _UNEQUAL * local.quantile(spreads, 0.5):
        return found
    scales = np.divide(1, spreads, out=np.zeros(len(spreads)), where=spreads > 0)
    model = model.replaced(centers=model.centers * scales, noise=0.0)
    again = _compared(fitted._replace(values=fitted.values * scales), held_out, model, scales, rng)
    return again if again.passed else found


def _compared(
    fitted: Sample, held_out: Sample, model: Model, scales: Array | None, rng: np.random.Generator
) -> ShuffleTest:
    """`scales` bring the held-out rows to the units of the fitted ones."""
    like = model.with_centers(model.centers.mean(axis=0, keepdims=True)).with_m(HARD)
    mean = local.search(fitted, like, Search(steps=1))
    c, p = model.centers.shape
    c = max(c, min(_CELLS, fitted.size // max(_ROWS_PER_CELL, p)))
    k_means = local.seeded(fitted, mean, c, _K_MEANS, local.new_seed(rng))

    def explained(values: Matrix) -> float:
        values = values if scales is None else values * scales
        whole, left = (one.assign(values, held_out.weights) for one in (mean, k_means))
        return 1 - left / whole if whole > 0 else 0.0

    real, chances = explained(held_out.values), []
    for shuffled in _shuffled_copies(held_out.values, rng):
        chances.append(explained(shuffled))
        lead = real - (chance := sum(chances) / len(chances))
        if not (passed := lead > _LEAD * min(abs(real), 1 - real)):
            break
        if len(chances) in _DEVIATIONS:
            passed = lead > _DEVIATIONS[len(chances)] * float(np.std(chances, ddof=1))
            if passed or len(chances) == max(_DEVIATIONS):
                break
    return ShuffleTest(max(real, 0.0), max(chance, 0.0), passed)


def _shuffled_copies(real: Matrix, rng: np.random.Generator) -> Iterator[Matrix]:
    """Rows that were all given one mean or length, as z-scores and shares are, get it again.

    Otherwise that tie between the columns would pass for clusters.
    """
    values, few = _shuffled_columns(real, rng), slice(_PROBED_ROWS)
    one_mean = one_length = False
    if not is_sparse(real) and real.shape[1] >= 3:
        both = [of(rows[few]) for rows in (real, values) for of in (_means, _lengths)]
        own, by_chance = _ranges(np.hstack(both)).reshape(2, 2)
        one_mean, one_length = own < _TIED * by_chance
    while True:
        if one_mean:
            values = values + (_means(real) - _means(values))
        if one_length:
            now = _lengths(values)
            values = values * (_lengths(real) / np.where(now > 0, now, 1))
        yield values.astype(real.dtype, copy=False)
        values = _shuffled_columns(real, rng)


def _means(rows: Array) -> Array:
    seen = rows == rows
    totals = rows.sum(axis=1, keepdims=True, dtype=float, where=seen)
    return totals / np.maximum(seen.sum(axis=1, keepdims=True), 1)  # type: ignore[no-any-return]


def _lengths(rows: Array) -> Array:
    return np.sqrt(_means(np.square(rows, dtype=float)))


def _ranges(rows: Array) -> Array:
    """Of the middle four fifths of each column, so that a few odd rows play no part."""
    ordered, end = np.sort(rows, axis=0), len(rows) // 10
    return ordered[-1 - end] - ordered[end]  # type: ignore[no-any-return]


def _shuffled_columns(values: Matrix, rng: np.random.Generator) -> Matrix:
    """Each column in an order of its own. In dense rows the gaps stay where they are."""
    if not is_sparse(values):
        shuffled = rng.permuted(values, axis=0)
        if (gaps := np.isnan(values)).any():
            known, shuffled = shuffled.T[~np.isnan(shuffled.T)], values.copy()
            shuffled.T[~gaps.T] = known
        return shuffled
    (n, p), cells = values.shape, values.tocoo(copy=True)
    cells.row = (rng.permutation(n)[cells.row] + rng.integers(n, size=p)[cells.col]) % n
    return cells.tocsr()
