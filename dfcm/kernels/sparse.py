"""Euclidean and cosine distance to sparse rows, at a cost that follows the stored values."""

import math
from typing import NamedTuple

import numpy as np

from dfcm.arrays import Array
from dfcm.kernels.euclidean import COSINE_RADIUS, MASS, SUM
from dfcm.kernels.tile import COMPLETE, INFINITE, UPSCALE, Tile, new_tile, padded

_LACKING = MASS  # until the sums close, this plane holds the mass of the rows with a stored NaN


class Csr(NamedTuple):
    data: Array
    indices: Array
    indptr: Array
    shape: tuple[int, int]


class SparseEuclidean(NamedTuple):
    """`DenseEuclidean` for `Csr` rows. Its tile keeps centres and sums as features x clusters."""

    centers: Array
    m: float
    noise: float
    cosine: bool

    def open(self, rows: Csr) -> Tile:
        c, p = self.centers.shape
        scale = COSINE_RADIUS if self.cosine else 1.0
        centers = np.empty((p + 1, c), np.float64)  # the last line is one row's work space
        squares = np.zeros(c, np.float64)
        for f in range(p):
            for i in range(c):
                centers[f, i] = self.centers[i, f] * scale
                squares[i] += centers[f, i] ** 2
        return new_tile(centers, squares, scale, 0, c, np.empty((2, p + 1, c), np.float64))

    def unit(self, tile: Tile) -> float:
        return 1.0

    def measure(self, rows: Csr, start: int, count: int, tile: Tile) -> int:
        c, p = self.centers.shape
        distance = tile.centers[p]
        for j in range(padded(count)):
            first = last = 0
            if j < count:
                first, last = rows.indptr[start + j], rows.indptr[start + j + 1]
            square, seen = 0.0, p
            for x in rows.data[first:last]:
                seen -= math.isnan(x)
                square += 0.0 if math.isnan(x) else x * x
            if math.isinf(square):
                return INFINITE
            upscale = p / seen if seen > 0 and (square > 0 or not self.cosine) else 0.0
            stretch = (
                tile.scale / math.sqrt(square * upscale) if self.cosine and upscale > 0 else 1.0
            )
            tile.per_row[UPSCALE, j], tile.spare[0, j] = upscale, stretch
            for i in range(c):
                distance[i] = tile.origin[i] + square * stretch**2
            for k in range(first, last):
                x, center = rows.data[k] * stretch, tile.centers[rows.indices[k]]
                if math.isnan(x):
                    for i in range(c):
                        distance[i] -= center[i] ** 2
                else:
                    for i in range(c):
                        distance[i] -= 2 * x * center[i]
            for i in range(c):
                tile.table[i, j] = max(distance[i], 0.0) * upscale
        return COMPLETE

    def add(self, rows: Csr, start: int, count: int, tile: Tile, state: int) -> None:
        c, p = self.centers.shape
        share = tile.centers[p]
        for j in range(count):
            for i in range(c):
                share[i] = tile.table[i, j]
                tile.sums[SUM, p, i] += share[i]
            for k in range(rows.indptr[start + j], rows.indptr[start + j + 1]):
                x = rows.data[k] * tile.spare[0, j]
                plane, x = (_LACKING, 1.0) if math.isnan(x) else (SUM, x)
                line = tile.sums[plane, rows.indices[k]]
                for i in range(c):
                    line[i] += x * share[i]

    def close(self, tile: Tile, sums: Array) -> None:
        c, p = self.centers.shape
        for f in range(p):
            for i in range(c):
                mass = tile.sums[SUM, p, i] - tile.sums[_LACKING, f, i]
                sums[SUM, i, f] = tile.sums[SUM, f, i] / tile.scale - mass * self.centers[i, f]
                sums[MASS, i, f] = mass

    def copy_row(self, rows: Csr, j: int, out: Array) -> None:
        for f in range(len(out)):
            out[f] = 0.0
        for k in range(rows.indptr[j], rows.indptr[j + 1]):
            if not math.isnan(rows.data[k]):
                out[rows.indices[k]] = rows.data[k]
