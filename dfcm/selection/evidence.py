"""Whether there are clusters at all, judged against a copy with shuffled columns."""

from typing import NamedTuple

import numpy as np

from dfcm.arrays import Array, Matrix
from dfcm.engine.block import is_sparse
from dfcm.engine.sample import Sample
from dfcm.fit import local
from dfcm.models import Model

_LEAD = 0.1  # over chance, of what there was to gain or lose; less is the search's own luck
_SHUFFLES, _DEVIATIONS = 8, 4  # with few rows or heavy tails, one shuffle says little
_TIED = 0.02  # rows share a mean or a length if it varies this much less than in shuffled rows


class ShuffleTest(NamedTuple):
    """The share of the variance that k-means explains: really, and with columns shuffled."""

    real: float
    chance: float
    passed: bool


def shuffle_test(sample: Sample, model: Model, seed: int) -> ShuffleTest:
    """Whether as many hard clusters as the model has do clearly better on the real rows."""
    c, plain = len(model.centers), model.plain
    like = plain.with_centers(plain.centers.mean(axis=0, keepdims=True))

    def explained(rows: Sample) -> float:
        whole, left = (
            local.seeded(rows, like, k, local.SWAPS, seed).assign(*rows[:2]) for k in (1, c)
        )
        return max(0.0, 1 - left / whole) if whole > 0 else 0.0

    real, chances = explained(sample), [explained(_shuffled_sample(sample, seed))]
    if chances[0] < real < 2 * chances[0]:
        chances += [explained(_shuffled_sample(sample, seed + k)) for k in range(1, _SHUFFLES)]
    chance = float(np.mean(chances))
    margin = max(_LEAD * min(chance, 1 - chance), _DEVIATIONS * float(np.std(chances)))
    return ShuffleTest(real, chance, real - chance > margin)


def _shuffled_sample(sample: Sample, seed: int) -> Sample:
    """Rows that were all given one mean or length, as z-scores and shares are, get it again.

    Otherwise that tie between the columns would pass for clusters.
    """
    values = _shuffled(sample.values, np.random.default_rng(seed))
    if is_sparse(values) or values.shape[1] < 3:
        return sample._replace(values=values)

    def row_means(rows: Array) -> Array:
        seen = np.maximum((rows == rows).sum(axis=1, keepdims=True), 1)
        return np.nansum(rows, axis=1, keepdims=True, dtype=float) / seen  # type: ignore[no-any-return]

    means, sizes = row_means(sample.values), row_means(np.square(sample.values, dtype=float)) ** 0.5
    if means.std() < _TIED * row_means(values).std():
        values = values + (means - row_means(values))
    now = row_means(np.square(values, dtype=float)) ** 0.5
    if np.subtract(*np.percentile(sizes, [90, 10])) < _TIED * now.std():
        values = values * (sizes / np.where(now > 0, now, 1))
    return sample._replace(values=values.astype(sample.values.dtype, copy=False))


def _shuffled(values: Matrix, rng: np.random.Generator) -> Matrix:
    """Each column in an order of its own."""
    if not is_sparse(values):
        return rng.permuted(values, axis=0)
    (n, p), cells = values.shape, values.tocoo(copy=True)
    cells.row = (rng.permutation(n)[cells.row] + rng.integers(n, size=p)[cells.col]) % n
    return cells.tocsr()
