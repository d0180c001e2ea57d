"""The search for hard medoids, among a bounded set of a sample's rows."""

from typing import NamedTuple

import numpy as np

from dfcm.arrays import Array
from dfcm.kernels.medoids import swap_medoids
from dfcm.kernels.search import Search
from dfcm.models.dissimilarity import Dissimilarity

# So many candidates for each medoid, but within these bounds on their table.
_PER_MEDOID, _FEWEST, _MOST_DISTANCES = 12, 256, 2**22
_REFERENCES = 32  # rows of a cluster, by whose distances a row is judged central
_TURNS, _LEAST_GAIN = 6, 1e-3  # new candidates are drawn while the last gained this share


class Candidates(NamedTuple):
    places: Array  # in the sample
    table: Array  # candidates x rows: the distances
    chosen: Array  # the candidates that are medoids


def search_medoids(
    measure: Dissimilarity, centers: Array, rows: Array, weights: Array, stages: Search, seed: int
) -> Candidates:
    """Swap candidates in, starting from the rows that are nearest to these centres.

    Candidates are the rows most central to each cluster. With `seeding`, half of them are rows that
    fit badly instead, so that a medoid can move to a cluster that has none.
    """
    rows, c, n = np.ascontiguousarray(rows, np.float64), len(centers), len(rows)
    count = max(_PER_MEDOID * c, _FEWEST) if stages.rounds else 0
    count = max(min(count, _MOST_DISTANCES // n), 2 * c)
    n_far, rng = count // 2 * stages.seeding, np.random.default_rng(seed)
    distances = measure.between(rows, centers)
    medoids, cost, known = distances.argmin(axis=1), np.inf, dict[int, Array]()
    for _ in range(_TURNS if stages.rounds and n > count else 1):
        others = np.arange(n)
        if n > count:
            labels, odds = distances.argmin(axis=0), weights * distances.min(axis=0)
            clusters = (np.flatnonzero(labels == i) for i in range(c))
            each = (count - n_far) // c
            central = [_most_central(measure, rows, weights, own, each, rng) for own in clusters]
            others = np.concatenate(
                [*central, _drawn(odds if odds.any() else weights, n_far, rng)[0]]
            )
        places = np.r_[medoids, rng.permutation(np.setdiff1d(others, medoids))]
        new = np.setdiff1d(places, list(known))  # most candidates were so in the last turn too
        known |= zip(new.tolist(), measure.between(rows, rows[new]), strict=True)
        found = Candidates(places, np.stack([known[k] for k in places.tolist()]), np.arange(c))
        known = dict(zip(places.tolist(), found.table, strict=True))
        before, cost = cost, swap_medoids(found.table, weights, found.chosen)
        medoids, distances = places[found.chosen], found.table[found.chosen]
        if cost >= before * (1 - _LEAST_GAIN):
            break
    return found


def _most_central(
    measure: Dissimilarity,
    rows: Array,
    weights: Array,
    members: Array,
    count: int,
    rng: np.random.Generator,
) -> Array:
    """So many of a cluster's members. The fewer are left, the more carefully they are judged."""
    left, n_references = members, _REFERENCES
    while len(left) > count:
        drawn, times = _drawn(weights[members], n_references, rng)
        costs = np.einsum("kj,k->j", measure.between(rows[left], rows[members[drawn]]), times)
        left = left[costs.argsort(kind="stable")[: max(count, len(left) // 4)]]
        n_references *= 4
    return left


def _drawn(odds: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Places drawn by these odds, one from each equal stretch of their sum, and how often each."""
    goals = (np.arange(count) + rng.random()) / max(count, 1) * (sums := odds.cumsum())[-1]
    return np.unique(sums.searchsorted(goals).clip(max=len(odds) - 1), return_counts=True)
