"""Gath and Geva's memberships: each cluster's share of a mixture's density at the row."""

import math
from typing import NamedTuple

import numpy as np

from dfcm.arrays import Array
from dfcm.kernels.jit import leaf
from dfcm.kernels.mahalanobis import add_clusters, close_sums, measure_clusters
from dfcm.kernels.memberships import find_nearest
from dfcm.kernels.simd import exp2, filled, if_less, lanes, load, log2, store, total
from dfcm.kernels.tile import (
    COST,
    GAPS,
    NEAREST,
    UPSCALE,
    WEIGHT,
    Tile,
    load_rows,
    new_tile,
    padded,
)

_LN2 = math.log(2)
_FARTHEST = 1e290  # stands in for a squared distance that overflowed


class Components(NamedTuple):
    """The kernel of `models.Mixture`. Its cost of a row in a cluster is -2 ln(prior x density).

    After a line for each cluster, the table has one for the rows' constants; a second line for each
    cluster, with its offset and later its rows' weights; and one for how many gaps a row has.
    The sums are those of `Ellipsoids`, with the cluster's size in a further row.
    """

    centers: Array  # (clusters, features)
    m: float  # 1 gives each row wholly to its cheapest cluster
    noise: float
    whiteners: Array
    precisions: Array
    offsets: Array  # ln |S| - 2 ln prior
    constants: Array  # what the density's normalisation costs, for each number of features
    freedom: float  # Student's degrees of freedom; infinite for a Gaussian

    def open(self, rows: Array) -> Tile:
        c, p = self.centers.shape
        sums = np.empty((c, 2 * self.whiteners.shape[1] + 3, p + 1), np.float64)
        return new_tile(self.centers, np.zeros(p, np.float64), 1.0, p, 2 * c + 1, sums)

    def unit(self, tile: Tile) -> float:
        return 1.0

    def measure(self, rows: Array, start: int, count: int, tile: Tile) -> int:
        state, c = load_rows(rows, start, count, tile), len(self.centers)
        measure_clusters(tile, count, self.whiteners, self.precisions, state == GAPS, c + 1)
        for i in range(c):
            for j in range(0, padded(count), lanes(tile.table)):
                # The covariance of the observed features has the determinant |S| |gaps' precision|.
                store(tile.table, c + 1 + i, j, load(tile.table, c + 1 + i, j) + self.offsets[i])
        return state

    def share(self, tile: Tile, count: int, ranked: bool, for_sums: bool, kept: bool) -> float:
        _find_costs(tile, count, self.constants, self.freedom)
        find_nearest(tile, count, len(self.centers), ranked)
        return _find_posteriors(tile, count, self.m == 1, for_sums)

    def add(self, rows: Array, start: int, count: int, tile: Tile, state: int) -> None:
        table, c = tile.table, len(self.centers)
        for i in range(c):
            size = filled(table, 0.0)
            for j in range(0, padded(count), lanes(table)):
                size += load(table, i, j)
                store(table, c + 1 + i, j, load(table, i, j) * load(table, c + 1 + i, j))
            tile.sums[i, -1, -1] += total(size)
        add_clusters(tile, count, self.precisions, state == GAPS, c + 1, self.m == 1)

    def close(self, tile: Tile, objective: float, sums: Array) -> None:
        close_sums(tile, sums, self.whiteners.shape[1])


@leaf
def _find_costs(tile: Tile, count: int, constants: Array, freedom: float) -> None:
    """Replace the squared distances by costs, and fill the second lines with the rows' weights."""
    table, c = tile.table, len(tile.centers)
    for j in range(padded(count)):
        table[c, j] = constants[-1 - int(table[-1, j])]
    for j in range(0, padded(count), lanes(table)):
        exponent = (len(constants) - 1 + freedom) - load(table, len(table) - 1, j)
        for i in range(c):
            d, weight = load(table, i, j), filled(table, 1.0)
            d = if_less(d, _FARTHEST, d, _FARTHEST)
            if freedom < math.inf:  # far rows cost less, and pull less
                d, weight = (
                    exponent * _LN2 * log2(1.0 + d * (1 / freedom)),
                    exponent / (d + freedom),
                )
            store(table, i, j, d + load(table, c + 1 + i, j) + load(table, c, j))
            store(table, c + 1 + i, j, weight)


@leaf
def _find_posteriors(tile: Tile, count: int, hard: bool, for_sums: bool) -> float:
    """Return the tile's objective, and replace the costs by u, or `for_sums` by w u."""
    table, per_row, c = tile.table, tile.per_row, len(tile.centers)
    objective = filled(table, 0.0)
    for j in range(0, padded(count), lanes(table)):
        least, s = load(per_row, NEAREST, j), filled(table, 0.0)
        for i in range(c):
            d = load(table, i, j)
            odds = if_less(least, d, 0.0, 1.0) if hard else exp2((least - d) * (0.5 / _LN2))
            s += odds
            store(table, i, j, odds)
        usable = if_less(0.0, load(per_row, UPSCALE, j), 1.0, 0.0)
        cost, weight = (least - 2 * _LN2 * log2(s)) * usable, load(per_row, WEIGHT, j) * usable
        store(per_row, COST, j, cost)
        objective += weight * cost
        factor = weight / s if for_sums else 1.0 / s
        for i in range(c):
            store(table, i, j, load(table, i, j) * factor)
    return total(objective)  # type: ignore[no-any-return]
