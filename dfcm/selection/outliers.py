"""Which rows are outliers: those that are far from every cluster, alone, and worth a centre."""

from typing import NamedTuple

import numpy as np

from dfcm.arrays import Array
from dfcm.engine.sample import Sample
from dfcm.fit import local
from dfcm.models import Model

# A row is far at this many times the distance that this share of the rows stay within. That is 10
# standard deviations in one feature, and more in several, so heavy tails seldom reach it.
_FAR, _ORDINARY = 5.0, 0.95
MOST_TOGETHER = 2  # three rows together are a cluster
_PAIRS_FROM = 200  # among fewer rows than this, so are two
_ROWS_PER_CLUSTER = 4  # with fewer, nothing tells what an ordinary distance is
_MOST_OUTLIERS = 64  # more than a handful are noise, and each is compared with all far rows
_HEAVY = 0.99  # the quantile of uneven weights that one ordinary row may still have
_TINY_ROWS, _TINY_SHARE = 10, 1 / 12  # of the average; in a small table every cluster has few rows


class Fence(NamedTuple):
    """The limits beyond which a row may be an outlier."""

    rough: Model
    square: float  # the squared distance from the rough centres at which a row is far
    gain: float  # about how much one more centre would lower the objective
    company: float  # the most weight that is still no cluster


def _company(sample: Sample) -> float:
    """The weight of the rows that are no cluster yet, and half a row to spare.

    Whole weights count as so many rows. Otherwise one row may weigh as much as the heavier ones.
    """
    whole = (sample.weights == sample.weights.round()).all()
    row = 1.0 if whole else local.quantile(sample.weights, _HEAVY)
    many = max(sample.size, sample.weights.sum() / row) >= _PAIRS_FROM
    return row * ((MOST_TOGETHER if many else 1) + 0.5)


def far_square(squares: Array) -> float:
    return _FAR**2 * local.quantile(squares, _ORDINARY)


def fence(sample: Sample, n_rows: int, c: int, rough: Model, squares: Array) -> Fence | None:
    """From a uniform sample of `n_rows` rows, and its squared distances to the rough centres."""
    square = far_square(squares)
    # Among repeated values nothing has a spread, and a rare value is no error.
    if rough.noise or not square or n_rows < _ROWS_PER_CLUSTER * c:
        return None
    objective = float((sample.weights * np.minimum(squares, square)).mean()) * n_rows
    # k-means' objective falls as c^(-2/p) (Zador), and this is its slope.
    return Fence(rough, square, 2 * objective / (c * rough.centers.shape[1]), _company(sample))


def find_outliers(sample: Sample, fence: Fence) -> Array:
    """The outliers' row numbers. The sample's weights must stand for all rows."""
    squares = fence.rough.costs(sample.values)
    suspects = np.flatnonzero((squares > fence.square) & (sample.weights * squares > fence.gain))
    if not len(suspects):
        return suspects
    suspects = suspects[np.argsort(-squares[suspects], kind="stable")[:_MOST_OUTLIERS]]
    # A row's company is whatever lies within half of its own distance.
    others = sample.take(np.flatnonzero(squares > fence.square / 4))
    around = local.at_rows(sample, fence.rough, suspects).squared_distances(others.values)
    weights = ((around < squares[suspects] / 4) * others.weights[:, None]).sum(axis=0)
    return np.sort(sample.numbers[suspects[weights <= fence.company]])


def tiny_clusters(sizes: Array, n_rows: int) -> list[int]:
    """Clusters that have too many rows to be outliers, and too few to trust."""
    rows = sizes / (sizes.sum() / n_rows or 1)
    return np.flatnonzero(
        (rows > 0) & (rows <= min(_TINY_ROWS, _TINY_SHARE * rows.mean()))
    ).tolist()
