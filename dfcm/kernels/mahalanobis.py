"""Mahalanobis distance, with a covariance for each cluster.

A diagonal matrix is held as one row, so that independent features cost p and not p squared.
"""

import math
from typing import NamedTuple

import numpy as np

from dfcm.arrays import Array
from dfcm.kernels.jit import helper, leaf
from dfcm.kernels.simd import filled, if_less, lanes, load, root, store, total
from dfcm.kernels.tile import GAPS, UPSCALE, Tile, add_products, load_rows, new_tile, padded


class Ellipsoids(NamedTuple):
    """The kernel of `models.Mahalanobis`: D = `max(0, volume * |whitener @ (x - v)|^2 + offset)`.

    Its sums are, for each cluster, the w u^m-weighted products of `[x - v, 1]` with itself.
    """

    centers: Array  # (clusters, features)
    m: float
    noise: float
    whiteners: Array  # lower triangular; zero in the row and column of a feature set aside
    precisions: Array  # whitener.T @ whitener
    volumes: Array
    offsets: Array
    partial: bool  # gaps scale the squared distance up, where otherwise each adds 1 to it

    def open(self, rows: Array) -> Tile:
        c, p = self.centers.shape
        sums = np.empty((c, p + 1, p + 1), np.float64)
        return new_tile(self.centers, np.zeros(p, np.float64), 1.0, p, c, sums)

    def unit(self, tile: Tile) -> float:
        return 1.0

    def measure(self, rows: Array, start: int, count: int, tile: Tile) -> int:
        state = load_rows(rows, start, count, tile)
        count_gaps(tile, count, self.precisions[0], state == GAPS)
        for i in range(len(self.centers)):
            measure_cluster(tile, count, i, self.whiteners[i], self.precisions[i], state == GAPS)
            for j in range(0, padded(count), lanes(tile.table)):
                square = load(tile.table, i, j)
                if self.partial:
                    square *= load(tile.per_row, UPSCALE, j)
                else:
                    square += load(tile.table, len(self.centers), j)
                d = square * self.volumes[i] + self.offsets[i]
                store(tile.table, i, j, if_less(d, 0.0, 0.0, d))
        for j in range(0, padded(count), lanes(tile.table)):  # once filled in, a row counts as one
            store(tile.per_row, UPSCALE, j, if_less(0.0, load(tile.per_row, UPSCALE, j), 1.0, 0.0))
        return state

    def add(self, rows: Array, start: int, count: int, tile: Tile, state: int) -> None:
        for i in range(len(self.centers)):
            add_cluster(tile, count, i, i, self.precisions[i], state == GAPS)

    def close(self, tile: Tile, sums: Array) -> None:
        close_sums(tile, sums, self.whiteners.shape[1])


@leaf
def count_gaps(tile: Tile, count: int, precision: Array, gaps: bool) -> None:
    """Put in the table's last line how many of the features in use each row lacks."""
    for j in range(0, padded(count), lanes(tile.table)):
        missing = filled(tile.table, 0.0)
        for f in range(precision.shape[1] if gaps else 0):
            if precision[min(f, len(precision) - 1), f] > 0:
                missing += 1.0 - load(tile.observed, f, j)
        store(tile.table, len(tile.table) - 1, j, missing)


@leaf
def measure_cluster(
    tile: Tile, count: int, i: int, whitener: Array, precision: Array, gaps: bool
) -> None:
    """Put the squared Mahalanobis distances to cluster i in line i of the table.

    With `gaps`, the last spare line gets the log-determinant of the gaps' precision.
    """
    _deviate(tile, count, i, precision, gaps, False)
    z, step, diagonal = tile.spare, lanes(tile.spare), len(whitener) == 1
    for j in range(0, padded(count), 4 * step):
        k, m, n = j + step, j + 2 * step, j + 3 * step
        a = b = c = d = filled(z, 0.0)
        for f in range(whitener.shape[1]):
            w = x = y = v = filled(z, 0.0)
            for g in range(f * diagonal, f + 1):
                factor = whitener[0 if diagonal else f, g]
                w, x = w + load(z, g, j) * factor, x + load(z, g, k) * factor
                y, v = y + load(z, g, m) * factor, v + load(z, g, n) * factor
            a, b, c, d = a + w * w, b + x * x, c + y * y, d + v * v
        for at, square in (j, a), (k, b), (m, c), (n, d):
            store(tile.table, i, at, square)


@leaf
def add_cluster(tile: Tile, count: int, i: int, line: int, precision: Array, gaps: bool) -> None:
    """Add the products of `[x - v, 1]` to cluster i's sums, weighted by a `line` of the table.

    Only the lower triangle is added, or the diagonal and the last row.
    """
    _deviate(tile, count, i, precision, gaps, True)
    z, p, sums = tile.spare, precision.shape[1], tile.sums[i]
    if len(precision) == 1:
        for j in range(0, padded(count), lanes(z)):
            store(z, p, j, 1.0)
        for f in range(p + 1):
            first = second = filled(z, 0.0)
            for j in range(0, padded(count), lanes(z)):
                weighted = load(z, f, j) * load(tile.table, line, j)
                first, second = first + weighted, second + weighted * load(z, f, j)
            sums[0, f] += total(second)
            sums[1, f] += total(first)
        return
    for j in range(0, padded(count), lanes(z)):
        weight = root(load(tile.table, line, j))
        for f in range(p):
            store(z, f, j, load(z, f, j) * weight)
        store(z, p, j, weight)
    for f in range(0, p + 1, 4):
        last = min(f + 4, p + 1)
        add_products(z[f:], last - f, z, last, count, sums[f:])


@leaf
def close_sums(tile: Tile, sums: Array, lines: int) -> None:
    """Copy the sums out, and mirror the triangle among the products' first `lines`."""
    for i in range(len(sums)):
        for f in range(sums.shape[1]):
            for g in range(sums.shape[2]):
                sums[i, f, g] = tile.sums[i, g, f] if f < g < lines else tile.sums[i, f, g]


@leaf
def _deviate(tile: Tile, count: int, i: int, precision: Array, gaps: bool, adding: bool) -> None:
    """Put x - v in the tile's spare lines."""
    for f in range(precision.shape[1]):
        for j in range(0, padded(count), lanes(tile.values)):
            z = load(tile.values, f, j) - tile.centers[i, f]
            store(tile.spare, f, j, z * load(tile.observed, f, j) if gaps else z)
    if gaps and len(precision) == 1:
        _independent_gaps(tile, count, i, precision[0], adding)
    elif gaps:
        _fill_gaps(tile, count, i, precision, adding)


@leaf
def _independent_gaps(tile: Tile, count: int, i: int, precisions: Array, adding: bool) -> None:
    """`_fill_gaps` for independent features, where the rest of a row says nothing of its gaps."""
    p, z = len(precisions), tile.spare
    for j in range(0, padded(count), lanes(z)):
        store(z, p, j, 0.0)
    for f in range(p):
        if precisions[f] > 0:
            missed, log = filled(z, 0.0), math.log(precisions[f])
            for j in range(0, padded(count), lanes(z)):
                gap = 1.0 - load(tile.observed, f, j)
                missed += gap * load(tile.table, i, j)
                store(z, p, j, load(z, p, j) + gap * log)
            if adding:
                tile.sums[i, 0, f] += total(missed) / precisions[f]


@helper
def _fill_gaps(tile: Tile, count: int, i: int, precision: Array, adding: bool) -> None:
    """Give each gap its mean in cluster i, given the rest of the row.

    The filled row's distance equals the distance over the observed features alone. When `adding`,
    the gaps' own conditional covariance joins the sums, or covariances would come out too small.
    """
    p, z = len(precision), tile.spare
    gaps, slope, inverse = np.empty(p, np.intp), np.empty(p), np.empty((p, p))
    for j in range(padded(count)):
        z[p, j] = 0.0
        if tile.per_row[UPSCALE, j] == 0:
            continue
        k = 0
        for f in range(p):
            gaps[k] = f
            k += (tile.observed[f, j] == 0) & (precision[f, f] > 0)
        for a in range(k):
            slope[a] = 0.0
            for f in range(p):
                slope[a] += precision[gaps[a], f] * z[f, j]
            for b in range(k):
                inverse[a, b] = precision[gaps[a], gaps[b]]
        z[p, j] = _invert(inverse, k)
        for a in range(k):
            for b in range(k):
                z[gaps[a], j] -= inverse[a, b] * slope[b]
                if adding:
                    tile.sums[i, gaps[a], gaps[b]] += tile.table[i, j] * inverse[a, b]


@leaf
def _invert(matrix: Array, k: int) -> float:
    """Invert the positive definite `matrix[:k, :k]` in place, and return its log-determinant.

    LAPACK's overhead would dominate.
    """
    log = 0.0
    for a in range(k):
        log += math.log(matrix[a, a])
        pivot, matrix[a, a] = 1 / matrix[a, a], 1.0
        for f in range(k):
            matrix[a, f] *= pivot
        for b in range(k):
            if b != a:
                factor, matrix[b, a] = matrix[b, a], 0.0
                for f in range(k):
                    matrix[b, f] -= factor * matrix[a, f]
    return log
