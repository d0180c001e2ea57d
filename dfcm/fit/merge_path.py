"""The merge walk (Zu and Li 2018): start from many ellipsoids, and merge a pair at each step."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from dfcm.arrays import Array
from dfcm.models.covariances import Features, Moments

_NEIGHBORS = 8  # of each cluster; the likelihood of every pair would take the walk's count cubed


class Stop(NamedTuple):
    """One count on the way down."""

    moments: Moments
    merged: tuple[int, int] | None  # the pair that becomes one cluster next
    cost: float  # the least of any pair


def walk_down(
    moments: Moments,
    fewest: int,
    merge_costs: Callable[[Moments], Array],
    settle: Callable[[Moments], Moments] | None = None,
) -> Iterator[Stop]:
    """Merge the cheapest pair until `fewest` are left. `settle` lets rows change their cluster."""
    while True:
        moments = settle(moments) if settle else moments
        costs, empty = merge_costs(moments), moments.mass == 0
        np.fill_diagonal(costs, np.inf)
        cost = float(costs.min())
        if len(costs) <= fewest:
            yield Stop(moments, None, cost)
            return
        if empty.any():  # these go first
            costs[~empty] = np.inf
        i, k = sorted(map(int, np.unravel_index(costs.argmin(), costs.shape)))
        yield Stop(moments, (i, k), cost)
        moments = moments.merged(i, k)


def likelihood_costs(
    features: Features, diagonal: bool, row_weight: float, moments: Moments
) -> Array:
    """How much each merge of neighbours would add to the sum of N (ln |S| - 2 ln N)."""
    moments, c = moments.held(diagonal), len(moments.mass)
    pooled = moments.pooled

    def costs(clusters: Moments) -> Array:
        mass = np.maximum(clusters.mass, 1e-300)
        covariances = features.widened(
            features.shrunk(clusters.scatters, mass / row_weight, pooled)
        )
        return mass * (features.log_determinants(covariances) - 2 * np.log(mass))  # type: ignore[no-any-return]

    near = np.ones((c, c), bool)
    if c > 2 * _NEIGHBORS:
        points = features.whitened(moments.means, pooled)
        distances = cdist(points, points)
        near = distances <= np.partition(distances, _NEIGHBORS, axis=0)[_NEIGHBORS]
    first, second = np.nonzero(np.triu(near | near.T, 1))
    table, own = np.full((c, c), np.inf), costs(moments)
    rises = costs(moments.joined(first, second)) - own[first] - own[second]
    table[first, second] = table[second, first] = rises
    return table
