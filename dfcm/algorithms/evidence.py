"""Whether there are clusters at all, judged against a copy with shuffled columns."""

import numpy as np

from dfcm.algorithms import local
from dfcm.arrays import Array, Matrix
from dfcm.engine.block import is_sparse
from dfcm.engine.sample import Sample
from dfcm.kernels.euclidean import Euclidean


def has_clusters(sample: Sample, like: Euclidean, seed: int, apart: Array) -> bool:
    """Whether k-means does clearly better than on a copy with shuffled columns.

    Shuffling keeps clusters that lie along the axes, so those count if they are plain to see.
    """
    real, chance = explained_and_shuffled(sample, like, seed)
    if real > 0.5 and apart.all():
        return True
    chances = [chance]
    if chance < real < 2 * chance:  # with few rows or heavy tails, one shuffle says little
        chances += [explained(_shuffled_sample(sample, seed + k), like, seed) for k in range(1, 8)]
    margin = max(0.1 * min(chance, 1 - chance), 4 * float(np.std(chances)))
    return real - float(np.mean(chances)) > margin


def explained_and_shuffled(sample: Sample, like: Euclidean, seed: int) -> tuple[float, float]:
    """The share of the variance that k-means explains, in the sample and with columns shuffled."""
    return explained(sample, like, seed), explained(_shuffled_sample(sample, seed), like, seed)


def explained(sample: Sample, like: Euclidean, seed: int) -> float:
    hard, fill, c = like._replace(m=local.HARD), local.middle(sample), len(like.centers)
    _, whole = local.settled(sample, local.seeded(sample, local.blank(hard, 1, fill), seed))
    _, left = local.swapped(sample, local.blank(hard, c, fill), seed, seeding=True)
    return 1 - left / whole if whole > 0 else 0.0


def _shuffled_sample(sample: Sample, seed: int) -> Sample:
    """Rows that were all given one mean or length, as z-scores and shares are, get it again.

    Otherwise that tie between the columns would pass for clusters.
    """
    values = shuffled(sample.values, np.random.default_rng(seed))
    if is_sparse(values) or values.shape[1] < 3:
        return sample._replace(values=values)

    def row_means(rows: Array) -> Array:
        seen = np.maximum((rows == rows).sum(axis=1, keepdims=True), 1)
        return np.nansum(rows, axis=1, keepdims=True, dtype=float) / seen  # type: ignore[no-any-return]

    means, sizes = row_means(sample.values), row_means(np.square(sample.values, dtype=float)) ** 0.5
    if means.std() < 0.02 * row_means(values).std():
        values = values + (means - row_means(values))
    now = row_means(np.square(values, dtype=float)) ** 0.5
    if np.subtract(*np.percentile(sizes, [90, 10])) < 0.02 * now.std():
        values = values * (sizes / np.where(now > 0, now, 1))
    return sample._replace(values=values.astype(sample.values.dtype, copy=False))


def shuffled(values: Matrix, rng: np.random.Generator) -> Matrix:
    """Each column in an order of its own."""
    if not is_sparse(values):
        return rng.permuted(values, axis=0)
    (n, p), cells = values.shape, values.tocoo(copy=True)
    cells.row = (rng.permutation(n)[cells.row] + rng.integers(n, size=p)[cells.col]) % n
    return cells.tocsr()
