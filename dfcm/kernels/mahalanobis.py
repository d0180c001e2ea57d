"""Mahalanobis distance, with a covariance for each cluster."""

from typing import NamedTuple

import numpy as np

from dfcm.arrays import Array
from dfcm.kernels.jit import helper, leaf
from dfcm.kernels.simd import filled, if_less, lanes, load, root, store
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

    def open(self, rows: Array) -> Tile:
        c, p = self.centers.shape
        sums = np.empty((c, p + 1, p + 1), np.float64)
        return new_tile(self.centers, np.zeros(p, np.float64), 1.0, p, c, sums)

    def unit(self, tile: Tile) -> float:
        return 1.0

    def measure(self, rows: Array, start: int, count: int, tile: Tile) -> int:
        state = load_rows(rows, start, count, tile)
        z, step = tile.spare, lanes(tile.spare)
        for i in range(len(self.centers)):
            _deviate(tile, count, i, self.precisions[i], state == GAPS, False)
            whitener = self.whiteners[i]
            for j in range(0, padded(count), 2 * step):
                a = b = filled(z, 0.0)
                for f in range(len(whitener)):
                    x = y = filled(z, 0.0)
                    for g in range(f + 1):
                        x += load(z, g, j) * whitener[f, g]
                        y += load(z, g, j + step) * whitener[f, g]
                    a, b = a + x * x, b + y * y
                for k, square in (j, a), (j + step, b):
                    d = square * load(tile.per_row, UPSCALE, k) * self.volumes[i] + self.offsets[i]
                    store(tile.table, i, k, if_less(d, 0.0, 0.0, d))
        for j in range(0, padded(count), step):  # once filled in, a row with gaps counts as one row
            store(tile.per_row, UPSCALE, j, if_less(0.0, load(tile.per_row, UPSCALE, j), 1.0, 0.0))
        return state

    def add(self, rows: Array, start: int, count: int, tile: Tile, state: int) -> None:
        c, p = self.centers.shape
        z = tile.spare
        for i in range(c):
            _deviate(tile, count, i, self.precisions[i], state == GAPS, True)
            for j in range(0, padded(count), lanes(z)):
                weight = root(load(tile.table, i, j))
                for f in range(p):
                    store(z, f, j, load(z, f, j) * weight)
                store(z, p, j, weight)
            add_products(z, p + 1, z, p + 1, count, tile.sums[i])

    def close(self, tile: Tile, sums: Array) -> None:
        for i in range(len(sums)):
            for f in range(sums.shape[1]):
                for g in range(sums.shape[2]):
                    sums[i, f, g] = tile.sums[i, f, g]


@leaf
def _deviate(tile: Tile, count: int, i: int, precision: Array, gaps: bool, adding: bool) -> None:
    """Put x - v in the tile's spare lines."""
    for f in range(len(precision)):
        for j in range(0, padded(count), lanes(tile.values)):
            z = load(tile.values, f, j) - tile.centers[i, f]
            store(tile.spare, f, j, z * load(tile.observed, f, j) if gaps else z)
    if gaps:
        _fill_gaps(tile, count, i, precision, adding)


@helper
def _fill_gaps(tile: Tile, count: int, i: int, precision: Array, adding: bool) -> None:
    """Give each gap its mean in cluster i, given the rest of the row.

    The filled row's distance equals the distance over the observed features alone. When `adding`,
    the gaps' own conditional covariance joins the sums, or covariances would come out too small.
    """
    p, z = len(precision), tile.spare
    gaps, slope, inverse = np.empty(p, np.intp), np.empty(p), np.empty((p, p))
    for j in range(count):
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
        _invert(inverse, k)
        for a in range(k):
            for b in range(k):
                z[gaps[a], j] -= inverse[a, b] * slope[b]
                if adding:
                    tile.sums[i, gaps[a], gaps[b]] += tile.table[i, j] * inverse[a, b]


@leaf
def _invert(matrix: Array, k: int) -> None:
    """Invert the positive definite `matrix[:k, :k]` in place; LAPACK's overhead would dominate."""
    for a in range(k):
        pivot, matrix[a, a] = 1 / matrix[a, a], 1.0
        for f in range(k):
            matrix[a, f] *= pivot
        for b in range(k):
            if b != a:
                factor, matrix[b, a] = matrix[b, a], 0.0
                for f in range(k):
                    matrix[b, f] -= factor * matrix[a, f]
