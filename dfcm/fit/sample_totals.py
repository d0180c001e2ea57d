"""A sample's totals, many times over: with all clusters, or each row with its neighbours only."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from dfcm.arrays import Array
from dfcm.engine.block import is_sparse
from dfcm.engine.sample import Sample
from dfcm.engine.threads import fold
from dfcm.kernels import blocks
from dfcm.kernels.search import step_cost
from dfcm.models.base import HARD, Fits, Model, Totals

_PIECE_PRODUCTS, _MOST_PIECES = 2**22, 8
# Each border between clusters that is left out makes the objective look steeper than it is.
_FEWEST_NEIGHBORS, _NEIGHBORS_PER_FEATURE, _MOST_NEIGHBORS = 48, 2, 128

TotalsOf = Callable[[Model], Totals]


def n_neighbors(like: Sample, c: int) -> int:
    """With how many of c clusters `near_totals` measures rows of this kind."""
    count = min(_FEWEST_NEIGHBORS + _NEIGHBORS_PER_FEATURE * like.values.shape[1], _MOST_NEIGHBORS)
    return c if is_sparse(like.values) or c < 2 * count else int(count)


def whole_totals(sample: Sample, model: Model) -> Totals:
    def of_piece(cut: slice) -> Totals:
        return model.totals(sample.values[cut], sample.weights[cut])

    return fold(of_piece, _cuts(sample, len(model.centers), sample.size))  # type: ignore[no-any-return]


def near_totals(sample: Sample, model: Model) -> TotalsOf:
    """Totals for models like this one, at a cost that does not grow with the count.

    A row is measured against the clusters around its own. A noise cluster stands for all the
    others, at the distance at which it takes as much membership as they would.
    """
    c = len(model.centers)
    if (count := n_neighbors(sample, c)) == c:
        return partial(whole_totals, sample)
    hard = model.plain.replaced(m=HARD, noise=0.0)
    parts = fold(lambda cut: [hard.fits(sample.values[cut])], _cuts(sample, c, sample.size))
    fits = Fits(*(np.concatenate(k, axis=-1) for k in zip(*parts, strict=True)))
    near, rest = _neighborhoods(model, fits, count)
    order = fits.labels.argsort(kind="stable")
    values, weights = sample.values[order], sample.weights[order]
    ends = fits.labels[order].searchsorted(np.arange(c + 1))

    def of_clusters(model: Model, clusters: slice) -> Totals:
        total = Totals(np.zeros((2, *model.centers.shape)), 0.0)
        for i in range(clusters.start, clusters.stop):
            if ends[i] < ends[i + 1]:
                own, few = slice(ends[i], ends[i + 1]), model.reordered(near[i])
                part = few.replaced(noise=rest[i]).totals(values[own], weights[own])
                total.sums[:, near[i]] += part.sums
                total.objective += part.objective
        return total

    cuts = _cuts(sample, count, c)
    return lambda model: fold(partial(of_clusters, model), cuts)


def _neighborhoods(model: Model, fits: Fits, count: int) -> tuple[Array, Array]:
    """Each cluster's nearest, and the one squared distance that stands for the rest."""
    c, exponent = len(model.centers), 1 / (model.m - 1)
    own = blocks.sizes(fits.labels, fits.nearest, c) / blocks.sizes(fits.labels, None, c).clip(1)
    squares = model.center_distances(model) ** 2 + own[:, None] + 1e-300
    near = squares.argpartition(count, axis=1)[:, :count].copy()
    np.put_along_axis(squares, near, np.inf, axis=1)
    squares[np.arange(c), near[:, 0]] = model.noise or np.inf
    least = squares.min(axis=1)
    return near, least * ((least[:, None] / squares) ** exponent).sum(axis=1) ** (-1 / exponent)


def _cuts(sample: Sample, c: int, length: int) -> list[slice]:
    """`length` things in pieces for the threads. Shapes alone decide, so sums are reproducible."""
    pieces = step_cost(sample.values.size, sample.size, c) / _PIECE_PRODUCTS
    count = 2 ** int(math.log2(min(max(pieces, 1), _MOST_PIECES)))
    ends = np.arange(count + 1) * length // count
    return list(map(slice, ends, ends[1:]))
