"""Euclidean and cosine distance to dense rows.

A missing feature adds its variance within clusters to D. Until the variances are known, D over the
observed features is scaled up to all: the partial distance.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dfcm.arrays import Array
from dfcm.kernels.jit import inlined, kernel, leaf
from dfcm.kernels.simd import filled, filled_pair, if_less, lanes, load, load_pair, store, total
from dfcm.kernels.tile import (
    GAPS,
    INFINITE,
    UPSCALE,
    Tile,
    add_products,
    load_rows,
    new_tile,
    normalize_rows,
    padded,
)

# Rows and centres of this length are 1 - cos apart, squared.
COSINE_RADIUS = math.sqrt(0.5)

# The two planes of the sums: w u^m (x - v), and w u^m over the rows that have the feature.
SUM, MASS = range(2)

UNKNOWN = np.empty(0)  # in place of the variances

_FLOAT32_RATIO = 1e5  # of its seven digits, two are then left for the finest length
_FLOAT32_RANGE = 1e30  # leaves room to scale, to subtract and to add up
_CANCELLED = 2.0**-13  # of |x|^2; a smaller D has under three good digits in float32
_FEWEST_PRODUCTS = 12  # features; with fewer, differences cost no more


class DenseEuclidean(NamedTuple):
    """The kernel of `models.Euclidean` and `models.Cosine`, for rows in an array."""

    centers: Array  # (clusters, features), float64; of length 1 under the cosine
    m: float
    noise: float = 0.0  # the noise cluster's squared distance from every row; 0 for none
    cosine: bool = False
    variances: Array = UNKNOWN  # (features,), float64
    guarded: bool = True  # rows that float32 cannot measure count as INFINITE
    by_products: bool = False  # faster, and a few digits short: for steps, but not for results

    def open(self, rows: Array) -> Tile:
        """A tile whose frame lies at the centres, so that offsets and units cost no digits."""
        centers = self.centers
        c, p = centers.shape
        origin = np.empty(p, rows.dtype)
        largest = 0.0
        for f in range(p):
            low = high = centers[0, f]
            for i in range(c):
                low, high = min(low, centers[i, f]), max(high, centers[i, f])
            origin[f] = 0.0 if self.cosine else min(max(0.0, low), high)
            largest = max(largest, max(-low, high))
        scale = COSINE_RADIUS if self.cosine else math.ldexp(1.0, -math.frexp(largest)[1])
        framed = np.empty((c, p), rows.dtype)
        tile = new_tile(framed, origin, scale, p, c, np.empty((2, c, p + 1), np.float64))
        for i in range(c):
            square = 0.0
            for f in range(p):
                framed[i, f] = (centers[i, f] - origin[f]) * scale
                square += 1.0 * framed[i, f] * framed[i, f]  # in float64
            tile.center_squares[i] = square
        return tile

    def unit(self, tile: Tile) -> float:
        """The length, in the input's units, of a distance of 1 in the tile."""
        return 1.0 if self.cosine else 1 / tile.scale

    def measure(self, rows: Array, start: int, count: int, tile: Tile) -> int:
        state = load_rows(rows, start, count, tile)
        if self.cosine:
            normalize_rows(tile, count)
        if state == GAPS and len(self.variances):
            _drop_upscale(tile, count)
        wide = rows.shape[1] >= _FEWEST_PRODUCTS and len(self.centers) > 2
        _squared_distances(tile, count, state == GAPS, self.by_products and wide and state != GAPS)
        if state == GAPS and len(self.variances):
            _add_variances(tile, count, self.variances)
        guarded = self.guarded and rows.itemsize == 4
        if guarded and _beyond_float32(tile, start == 0, count, self.variances):
            return INFINITE
        return state

    def add(self, rows: Array, start: int, count: int, tile: Tile, state: int) -> None:
        c, p = self.centers.shape
        if state == GAPS:
            add_products(tile.table, c, tile.observed, p, count, tile.sums[MASS])
        # The line of ones sums the mass of complete tiles, which all features share.
        add_products(tile.table, c, tile.values, p + (state != GAPS), count, tile.sums[SUM])

    def close(self, tile: Tile, objective: float, sums: Array) -> None:
        c, p = self.centers.shape
        for i in range(c):
            for f in range(p):
                mass = tile.sums[MASS, i, f] + tile.sums[SUM, i, p]
                offset = self.centers[i, f] - tile.origin[f]
                pull = tile.sums[SUM, i, f] / tile.scale - mass * offset
                # No step gains more than the objective. One that seems to is rounding, which would
                # take a centre off rows that are all at one huge value.
                sums[SUM, i, f] = 0.0 if pull * (pull / mass) > 4 * objective else pull
                sums[MASS, i, f] = mass

    def copy_row(self, rows: Array, j: int, out: Array) -> None:
        """Copy row j over `out`, which keeps its own value at a gap."""
        for f in range(len(out)):
            if not math.isnan(rows[j, f]):
                out[f] = rows[j, f]


@leaf
def float32_resolves(largest: float, finest: float) -> bool:
    """Whether float32 arithmetic can measure the `finest` lengths among such large values."""
    return 1 / _FLOAT32_RANGE < largest < min(_FLOAT32_RANGE, _FLOAT32_RATIO * finest)


@leaf
def _beyond_float32(tile: Tile, first: bool, count: int, variances: Array) -> bool:
    """Whether the clusters are too narrow beside their centres, or a row is too far beyond them."""
    if first:
        square = 0.0 if len(variances) else math.inf
        for variance in variances:
            square += variance
        if not float32_resolves(1 / tile.scale, math.sqrt(square)):
            return True
    a = b = filled(tile.table, 0.0)
    for j in range(0, padded(count), 2 * lanes(tile.table)):
        a, b = a + load(tile.table, 0, j), b + load(tile.table, 0, j + lanes(tile.table))
    return not total(a + b) < _FLOAT32_RANGE


@leaf
def _drop_upscale(tile: Tile, count: int) -> None:
    """Make the factor 1 for every row that has a value."""
    for j in range(0, padded(count), lanes(tile.values)):
        store(tile.per_row, UPSCALE, j, if_less(0.0, load(tile.per_row, UPSCALE, j), 1.0, 0.0))


@leaf
def _add_variances(tile: Tile, count: int, variances: Array) -> None:
    """Add the variances of each row's missing features to all of its distances."""
    for j in range(0, padded(count), lanes(tile.values)):
        missing = filled(tile.values, 0.0)
        for f in range(len(variances)):
            missing += (1.0 - load(tile.observed, f, j)) * (variances[f] * tile.scale * tile.scale)
        missing *= load(tile.per_row, UPSCALE, j)
        for i in range(len(tile.centers)):
            store(tile.table, i, j, load(tile.table, i, j) + missing)


@leaf
def _squared_distances(tile: Tile, count: int, gaps: bool, by_products: bool) -> None:
    """A block of four centres by a pair of vectors at a time, so that sums stay in registers."""
    values, (c, p) = tile.values, tile.centers.shape
    for j in range(0, padded(count), 2 * lanes(values)):
        squares = filled_pair(values, 0.0)
        for f in range(p if by_products else 0):
            x = load_pair(values, f, j)
            squares += x * x
        for i in range(0, c, 4):
            if by_products and _by_products(tile, i, j, squares):
                continue
            if i + 2 < c:
                _by_differences(tile, i, j, gaps, True)
            else:
                _by_differences(tile, i, j, gaps, False)


@inlined
def _by_products(tile: Tile, i: int, j: int, squares: Any) -> bool:
    """D as |x|^2 - 2xv + |v|^2, at half the work. False if that cancels, as in a tight cluster."""
    values, centers, table, own = tile.values, tile.centers, tile.table, tile.center_squares
    c, p = centers.shape
    i1, i2, i3 = min(i + 1, c - 1), min(i + 2, c - 1), min(i + 3, c - 1)
    a0 = a1 = a2 = a3 = filled_pair(values, 0.0)
    for f in range(p):
        x = load_pair(values, f, j)
        a0, a1 = a0 + x * centers[i, f], a1 + x * centers[i1, f]
        a2, a3 = a2 + x * centers[i2, f], a3 + x * centers[i3, f]
    a0, a1 = squares - 2.0 * a0 + own[i], squares - 2.0 * a1 + own[i1]
    a2, a3 = squares - 2.0 * a2 + own[i2], squares - 2.0 * a3 + own[i3]
    s = load_pair(tile.per_row, UPSCALE, j)
    store(table, i, j, a0 * s), store(table, i1, j, a1 * s)
    store(table, i2, j, a2 * s), store(table, i3, j, a3 * s)
    a0, a2 = if_less(a0, a1, a0, a1), if_less(a2, a3, a2, a3)
    least = if_less(a0, a2, a0, a2)
    return not total(if_less(least, _CANCELLED * squares, 1.0, 0.0)) > 0


@inlined
def _by_differences(tile: Tile, i: int, j: int, gaps: bool, four: bool) -> None:
    values, centers, table = tile.values, tile.centers, tile.table
    c, p = centers.shape
    i1, i2, i3 = min(i + 1, c - 1), min(i + 2, c - 1), min(i + 3, c - 1)
    a0 = a1 = a2 = a3 = filled_pair(values, 0.0)
    for f in range(p):
        x = load_pair(values, f, j)
        v0, v1, v2, v3 = centers[i, f], centers[i1, f], centers[i2, f], centers[i3, f]
        if gaps:
            s = load_pair(tile.observed, f, j)
            d0, d1, d2, d3 = x - s * v0, x - s * v1, x - s * v2, x - s * v3
        else:
            d0, d1, d2, d3 = x - v0, x - v1, x - v2, x - v3
        a0, a1, a2, a3 = a0 + d0 * d0, a1 + d1 * d1, a2 + d2 * d2, a3 + d3 * d3
    s = load_pair(tile.per_row, UPSCALE, j)
    store(table, i, j, a0 * s), store(table, i1, j, a1 * s)
    if four:  # otherwise the compiler drops their arithmetic too
        store(table, i2, j, a2 * s), store(table, i3, j, a3 * s)


@leaf
def move_centers(centers: Array, sums: Array, cosine: bool) -> None:
    """One FCM step, in place. A coordinate that no row bears on stays where it is."""
    for i in range(len(centers)):
        heaviest = 0.0  # on the sphere, only one mass for all features is sure to descend
        for f in range(centers.shape[1] if cosine else 0):
            heaviest = max(heaviest, sums[MASS, i, f])
        for f in range(centers.shape[1]):
            if sums[MASS, i, f] > 0:
                centers[i, f] += sums[SUM, i, f] / max(heaviest, sums[MASS, i, f])
        if cosine:
            normalize_center(centers[i])


@kernel
def step_centers(sums: Array, centers: Array, cosine: bool) -> None:
    move_centers(centers, sums, cosine)


@leaf
def normalize_center(center: Array) -> None:
    square = 0.0
    for value in center:
        square += value * value
    if square > 0:
        for f in range(len(center)):
            center[f] /= math.sqrt(square)
