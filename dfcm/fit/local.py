"""Clustering a sample that is in memory."""

import numpy as np

from dfcm.arrays import Array
from dfcm.engine.block import as_dense, is_sparse
from dfcm.engine.sample import Sample
from dfcm.kernels import blocks
from dfcm.kernels.clusters import merge_cells
from dfcm.kernels.search import Search
from dfcm.models.base import HARD, M, Model

# The most steps, and the share of the objective that a step must gain for another to follow.
ROUGH = Search(steps=3, tol=1e-2)  # brings centres from single rows to the middle of their cells
CONVERGED = Search(steps=100, tol=1e-4)  # well within a sample's own error
BUDGET = 2.0**28  # multiplications, for the steps of a search that others go on from
SWAPS = Search(steps=30, tol=2e-4, rounds=1, budget=BUDGET)  # each swap takes further steps


def new_seed(rng: np.random.Generator) -> int:
    return int(rng.bit_generator.random_raw()) >> 2


def search(sample: Sample, model: M, stages: Search, seed: int = 0) -> M:
    """The model after these stages of local search."""
    return model.searched(sample.values, sample.weights, stages, seed)


def seeded(sample: Sample, like: M, c: int, stages: Search, seed: int) -> M:
    """c hard clusters by greedy k-means++, and then these stages.

    `like` has one centre, whose values a seed takes where it has gaps.
    """
    blank = like.with_centers(like.centers.repeat(c, axis=0)).with_m(HARD)
    return search(sample, blank, stages._replace(seeding=True), seed)


def at_rows(sample: Sample, like: M, places: Array) -> M:
    """Centres on these rows of the sample; `like`'s first centre fills their gaps."""
    rows = as_dense(sample.values[places])
    return like.with_centers(np.where(np.isnan(rows), like.centers[0], rows))


def initial(sample: Sample, like: M, c: int, method: str, seed: int) -> M:
    """The centres that plain FCM starts from: "k-means++", or "random" rows."""
    if method == "k-means++":
        return seeded(sample, like, c, Search(), seed).with_m(like.m)
    odds = sample.weights / sample.weights.sum()
    places = np.random.default_rng(seed).choice(sample.size, c, replace=sample.size < c, p=odds)
    return at_rows(sample, like, places)


def merged(sample: Sample, cells: M, c: int) -> M:
    """Hard cells merged down to c clusters, by the least rise in the description length."""
    fits, (k, p) = cells.fits(sample.values), cells.centers.shape
    weights = sample.weights / sample.weights.sum()
    shares = blocks.sizes(fits.labels, weights, k) + 1e-12  # an empty cell joins any for nothing
    variance = float((weights * fits.nearest).sum()) / p
    squares = cells.center_distances(cells) ** 2
    squares /= max(2 * variance, 1e-12 * squares.max(), 1e-300)
    groups = np.empty(k, np.intp)
    merge_cells(squares, shares.copy(), p, c, groups)
    order = groups.argsort(kind="stable")
    firsts = groups[order].searchsorted(np.flatnonzero(groups == np.arange(k)))
    return cells.with_centers(cells.averaged(cells.centers[order], shares[order], firsts))


def sizes(sample: Sample, model: Model) -> Array:
    """The weight of the rows in each cluster."""
    labels = np.empty(sample.size, np.int32)
    model.assign(sample.values, None, labels)
    return blocks.sizes(labels, sample.weights, len(model.centers))


def quantile(values: Array, share: float) -> float:
    """The value of that rank; `np.quantile` takes longer than a small fit."""
    rank = int(share * (len(values) - 1))
    return float(np.partition(values, rank)[rank])


def resolutions(sample: Sample) -> Array:
    """Each feature's step, where it lies on a grid as counts, scores and flags do; or else 0."""
    if is_sparse(sample.values):
        return np.zeros(sample.values.shape[1])
    steps = np.diff(np.sort(sample.values, axis=0), axis=0).astype(np.float64)
    # One odd value makes no grid: a step counts if the value on each side of it comes twice.
    repeated = (steps[1:-1] > 0) & (steps[:-2] == 0) & (steps[2:] == 0)
    least = np.where(steps > 0, steps, np.inf).min(axis=0, initial=np.inf)
    return np.where(repeated.any(axis=0), least, 0.0)
