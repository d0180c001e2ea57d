"""Mahalanobis distance, with a covariance for each cluster.

A diagonal matrix is held as one row, so that independent features cost p and not p squared.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dfcm.arrays import Array
from dfcm.kernels.conditional import Gaps, condition, fill_gaps, find_gaps
from dfcm.kernels.jit import helper, inlined, leaf
from dfcm.kernels.simd import filled, if_less, lanes, load, root, store, total
from dfcm.kernels.tile import GAPS, UPSCALE, Tile, add_products, load_rows, new_tile, padded


class Ellipsoids(NamedTuple):
    """The kernel of `models.Mahalanobis`: D = `max(0, volume * |whitener @ (x - v)|^2 + offset)`.

    Its sums are those of `add_clusters`, weighted by w u^m.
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
        sums = np.empty((c, 2 * self.whiteners.shape[1] + 2, p + 1), np.float64)
        return new_tile(self.centers, np.zeros(p, np.float64), 1.0, p, c, sums)

    def unit(self, tile: Tile) -> float:
        return 1.0

    def measure(self, rows: Array, start: int, count: int, tile: Tile) -> int:
        state = load_rows(rows, start, count, tile)
        measure_clusters(tile, count, self.whiteners, self.precisions, state == GAPS, -1)
        for i in range(len(self.centers)):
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
        add_clusters(tile, count, self.precisions, state == GAPS, 0, self.m == 1)

    def close(self, tile: Tile, objective: float, sums: Array) -> None:
        close_sums(tile, sums, self.whiteners.shape[1])


@helper
def measure_clusters(
    tile: Tile, count: int, whiteners: Array, precisions: Array, gaps: bool, line: int
) -> None:
    """Put the squared Mahalanobis distances in the table, and the counts of gaps in its last line.

    Unless `line` is negative, the lines from it on get the log-determinants of the gaps' precision.
    """
    _count_gaps(tile, count, precisions[0], gaps)
    if precisions.shape[1] == 1:
        _measure_independent(tile, count, whiteners, gaps)
        for i in range(len(precisions) if line >= 0 else 0):
            _log_independent(tile, count, precisions[i, 0], gaps, line + i)
        return
    found = find_gaps(tile, count if gaps else 0, precisions[0])
    for i in range(len(precisions)):
        _deviate(tile, count, i, precisions, gaps, found, -1)
        _measure_linked(tile, count, i, whiteners[i])
        if line >= 0:
            for j in range(0, padded(count), lanes(tile.table)):
                store(tile.table, line + i, j, 0.0)
            for j in range(len(found.logs)):
                tile.table[line + i, j] = found.logs[j, i % lanes(tile.table)]


@helper
def add_clusters(
    tile: Tile, count: int, precisions: Array, gaps: bool, line: int, hard: bool
) -> None:
    """Add the products of `[x - v, 1]` to the sums, weighted by the table's lines from `line` on.

    The gaps' conditional covariances join the products, weighted by the table's first lines, or
    covariances would come out too small. They are also summed alone, below the products and
    weighted as those are, and then comes a line with the weight of each feature's gaps. Only lower
    triangles are added, or diagonals.
    """
    if precisions.shape[1] == 1:
        _add_independent(tile, count, precisions, gaps, line)
        return
    found = find_gaps(tile, count if gaps else 0, precisions[0])
    for i in range(len(precisions)):
        _deviate(tile, count, i, precisions, gaps, found, line)
        _add_linked(tile, count, tile.table[line + i :], tile.sums[i], hard)


@leaf
def _count_gaps(tile: Tile, count: int, precision: Array, gaps: bool) -> None:
    for j in range(0, padded(count), lanes(tile.table)):
        missing = filled(tile.table, 0.0)
        for f in range(precision.shape[1] if gaps else 0):
            if precision[min(f, len(precision) - 1), f] > 0:
                missing += 1.0 - load(tile.observed, f, j)
        store(tile.table, len(tile.table) - 1, j, missing)


@inlined
def _offsets(tile: Tile, f: int, j: int, center: float, gaps: bool) -> Any:
    """A vector of x - v, which is 0 at a gap."""
    z = load(tile.values, f, j) - center
    return z * load(tile.observed, f, j) if gaps else z


@leaf
def _measure_independent(tile: Tile, count: int, whiteners: Array, gaps: bool) -> None:
    step = lanes(tile.table)
    for j in range(0, padded(count), 4 * step):  # outermost, as a wide tile outgrows the cache
        k, m, n = j + step, j + 2 * step, j + 3 * step
        for i in range(len(whiteners)):
            a = b = c = d = filled(tile.table, 0.0)
            for f in range(whiteners.shape[2]):
                center, factor = tile.centers[i, f], whiteners[i, 0, f]
                w = _offsets(tile, f, j, center, gaps) * factor
                x = _offsets(tile, f, k, center, gaps) * factor
                y = _offsets(tile, f, m, center, gaps) * factor
                v = _offsets(tile, f, n, center, gaps) * factor
                a, b, c, d = a + w * w, b + x * x, c + y * y, d + v * v
            for at, square in (j, a), (k, b), (m, c), (n, d):
                store(tile.table, i, at, square)


@leaf
def _log_independent(tile: Tile, count: int, precisions: Array, gaps: bool, line: int) -> None:
    table = tile.table
    for j in range(0, padded(count), lanes(table)):
        store(table, line, j, 0.0)
    for f in range(len(precisions) if gaps else 0):
        log = math.log(precisions[f]) if precisions[f] > 0 else 0.0
        for j in range(0, padded(count), lanes(table)):
            store(table, line, j, load(table, line, j) + (1.0 - load(tile.observed, f, j)) * log)


@leaf
def _add_independent(tile: Tile, count: int, precisions: Array, gaps: bool, line: int) -> None:
    table, sums, (c, p), step = tile.table, tile.sums, tile.centers.shape, lanes(tile.table)
    for f in range(p + 1):  # the last line holds ones
        for i in range(c):
            center, lacks = tile.centers[i, f] if f < p else 0.0, gaps and f < p
            a = b = aa = bb = filled(table, 0.0)
            for j in range(0, padded(count), 2 * step):
                x = _offsets(tile, f, j, center, lacks)
                y = _offsets(tile, f, j + step, center, lacks)
                wx, wy = x * load(table, line + i, j), y * load(table, line + i, j + step)
                a, b, aa, bb = a + wx, b + wy, aa + wx * x, bb + wy * y
            sums[i, 0, f] += total(aa + bb)
            sums[i, 1, f] += total(a + b)
            if lacks and precisions[i, 0, f] > 0:
                size = weight = filled(table, 0.0)
                for j in range(0, padded(count), step):
                    gap = 1.0 - load(tile.observed, f, j)
                    size += gap * load(table, i, j)
                    weight += gap * load(table, line + i, j)
                sums[i, 0, f] += total(size) / precisions[i, 0, f]
                sums[i, 2, f] += total(weight) / precisions[i, 0, f]
                sums[i, 3, f] += total(size)


@leaf
def _measure_linked(tile: Tile, count: int, i: int, whitener: Array) -> None:
    z, step = tile.spare, lanes(tile.spare)
    for j in range(0, padded(count), 4 * step):
        k, m, n = j + step, j + 2 * step, j + 3 * step
        a = b = c = d = filled(z, 0.0)
        for f in range(len(whitener)):
            w = x = y = v = filled(z, 0.0)
            for g in range(f + 1):
                factor = whitener[f, g]
                w, x = w + load(z, g, j) * factor, x + load(z, g, k) * factor
                y, v = y + load(z, g, m) * factor, v + load(z, g, n) * factor
            a, b, c, d = a + w * w, b + x * x, c + y * y, d + v * v
        for at, square in (j, a), (k, b), (m, c), (n, d):
            store(tile.table, i, at, square)


@leaf
def _add_linked(tile: Tile, count: int, weights: Array, sums: Array, hard: bool) -> None:
    z, p = tile.spare, len(tile.observed)
    for j in range(0, padded(count), lanes(z)):
        store(z, p, j, load(weights, 0, j))
    if hard:  # most rows belong to other clusters
        count = _keep_weighted(z, count)
    for j in range(0, padded(count), lanes(z)):
        weight = root(load(z, p, j))
        for f in range(p):
            store(z, f, j, load(z, f, j) * weight)
        store(z, p, j, weight)
    for f in range(0, p + 1 if count else 0, 4):
        last = min(f + 4, p + 1)
        add_products(z[f:], last - f, z, last, count, sums[f:])


@leaf
def _keep_weighted(z: Array, count: int) -> int:
    """Move the rows with a weight in the last line to the front, and say how many they are."""
    kept, p = 0, len(z) - 1
    for j in range(count):
        if z[p, j] > 0:
            for f in range(p + 1):
                z[f, kept] = z[f, j]
            kept += 1
    for j in range(kept, padded(kept)):
        z[p, j] = 0.0
    return kept


@leaf
def close_sums(tile: Tile, sums: Array, lines: int) -> None:
    """Copy the sums out, and mirror the triangles of their two matrices, which have `lines`."""
    for i in range(len(sums)):
        for f in range(sums.shape[1]):
            for g in range(sums.shape[2]):
                sums[i, f, g] = tile.sums[i, f, g]
        for top in 0, lines + 1:
            for f in range(lines):
                for g in range(f):
                    sums[i, top + g, f] = sums[i, top + f, g]


@leaf
def _deviate(
    tile: Tile, count: int, i: int, precisions: Array, gaps: bool, found: Gaps, line: int
) -> None:
    """Put x - v in the spare lines, with each gap at its mean given the rest of the row.

    The filled row's distance equals the distance over the observed features alone. Clusters must
    come in order. Unless `line` is negative, the gaps' covariances are added to the sums.
    """
    for f in range(precisions.shape[2]):
        center = tile.centers[i, f]
        for j in range(0, padded(count), lanes(tile.values)):
            store(tile.spare, f, j, _offsets(tile, f, j, center, gaps))
    if gaps:
        if i % lanes(tile.table) == 0:
            condition(tile, found, precisions, i, line)
        fill_gaps(tile.spare, found, i % lanes(tile.table))
