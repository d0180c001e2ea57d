"""Euclidean and cosine distance to sparse rows, at a cost that follows the stored values.

The quick way is |x|^2 - 2xv + |v|^2, with sums of x. It loses digits for a row that is far nearer
to a centre than to zero, as a column of timestamps makes every row. Such a row is measured and
added by its differences from the centres instead, as dense rows are.
"""

import math
from typing import NamedTuple

import numpy as np

from dfcm.arrays import Array
from dfcm.kernels.euclidean import COSINE_RADIUS, MASS, SUM
from dfcm.kernels.jit import leaf
from dfcm.kernels.tile import COMPLETE, INFINITE, UPSCALE, Tile, new_tile, padded

_CANCELLED = 1e-7  # of |v|^2; a smaller squared distance has less than nine good digits
_STRETCH, _BY_DIFFERENCES = range(2)  # what `Tile.spare` holds for each row


class Csr(NamedTuple):
    data: Array
    indices: Array
    indptr: Array
    shape: tuple[int, int]


class SparseEuclidean(NamedTuple):
    """`DenseEuclidean` for `Csr` rows. Its tile keeps centres and sums as features x clusters.

    Two tables are filled only when a row needs them: `values` is the tree of `_add_squares`, and
    `observed` has two masses for each feature: of the rows whose value was added as a difference,
    then of those with a gap. The last line of each says if it is filled.
    """

    centers: Array
    m: float
    noise: float
    cosine: bool
    variances: Array

    def open(self, rows: Csr) -> Tile:
        c, p = self.centers.shape
        scale = COSINE_RADIUS if self.cosine else 1.0
        centers = np.empty((p + 1, c), np.float64)  # the last line is one row's work space
        squares = np.zeros(c, np.float64)
        for f in range(p):
            for i in range(c):
                centers[f, i] = self.centers[i, f] * scale
                squares[i] += centers[f, i] ** 2
        t = new_tile(centers, squares, scale, 1, c, np.empty((1, p + 1, c), np.float64))
        # In one block: after several, malloc returns the memory to the system on each call.
        tables = np.empty((3 * p + 2, c), np.float64)
        tree, masses = tables[: p + 1], tables[p + 1 :]
        tree[-1, 0] = masses[-1, 0] = False
        parts = tree, t.spare, masses, t.table, t.per_row
        return Tile(*parts, centers, squares, squares[:0], t.sums, scale)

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
            missing = 0.0
            if seen < p and upscale > 0 and len(self.variances):
                upscale = 1.0
                for k in range(first, last):
                    if math.isnan(rows.data[k]):
                        missing += self.variances[rows.indices[k]] * tile.scale**2
            tile.per_row[UPSCALE, j], tile.spare[_STRETCH, j] = upscale, stretch
            for i in range(c):
                distance[i] = tile.center_squares[i] + square * stretch**2
            for k in range(first, last):
                x, center = rows.data[k] * stretch, tile.centers[rows.indices[k]]
                if math.isnan(x):
                    for i in range(c):
                        distance[i] -= center[i] ** 2
                else:
                    for i in range(c):
                        distance[i] -= 2 * x * center[i]
            cancelled = False
            for i in range(c):
                cancelled |= distance[i] < _CANCELLED * tile.center_squares[i]
            if cancelled:
                _measure_differences(rows, first, last, stretch, tile)
            tile.spare[_BY_DIFFERENCES, j] = cancelled or seen < p
            for i in range(c):
                tile.table[i, j] = distance[i] * upscale + missing
        return COMPLETE

    def add(self, rows: Csr, start: int, count: int, tile: Tile, state: int) -> None:
        c, p = self.centers.shape
        share = tile.centers[p]
        for j in range(count):
            for i in range(c):
                share[i] = tile.table[i, j]
                tile.sums[0, p, i] += share[i]
            first, last = rows.indptr[start + j], rows.indptr[start + j + 1]
            if tile.spare[_BY_DIFFERENCES, j]:
                _add_differences(rows, first, last, tile.spare[_STRETCH, j], tile)
                continue
            for k in range(first, last):
                x, line = rows.data[k] * tile.spare[_STRETCH, j], tile.sums[0, rows.indices[k]]
                for i in range(c):
                    line[i] += x * share[i]

    def close(self, tile: Tile, objective: float, sums: Array) -> None:
        c, p = self.centers.shape
        masses, filled = tile.observed, tile.observed[-1, 0] > 0
        for f in range(p):
            for i in range(c):
                mass = rest = tile.sums[0, p, i]
                if filled:
                    rest, mass = mass - masses[f, i], mass - masses[p + f, i]
                sums[SUM, i, f] = tile.sums[0, f, i] / tile.scale - rest * self.centers[i, f]
                sums[MASS, i, f] = mass

    def copy_row(self, rows: Csr, j: int, out: Array) -> None:
        for f in range(len(out)):
            out[f] = 0.0
        for k in range(rows.indptr[j], rows.indptr[j + 1]):
            if not math.isnan(rows.data[k]):
                out[rows.indices[k]] = rows.data[k]


@leaf
def _measure_differences(rows: Csr, first: int, last: int, stretch: float, tile: Tile) -> None:
    """One row's squared distances as sums of squares only. Its columns must be in order."""
    distance, low = tile.centers[-1], 0
    for i in range(len(distance)):
        distance[i] = 0.0
    if not tile.values[-1, 0]:
        _fill_tree(tile)
    for k in range(first, last):
        f, x = rows.indices[k], rows.data[k] * stretch
        _add_squares(tile, low, f, distance)
        low = f + 1
        if not math.isnan(x):
            for i in range(len(distance)):
                distance[i] += (x - tile.centers[f, i]) ** 2
    _add_squares(tile, low, len(tile.centers) - 1, distance)


@leaf
def _fill_tree(tile: Tile) -> None:
    """A segment tree: node p + f is feature f's v^2, and node k adds up nodes 2k and 2k + 1."""
    tree = tile.values
    for node in range(len(tree) - 2, 0, -1):
        line = tree[node]
        for i in range(len(line)):
            line[i] = 0.0
        _add_node(tile, 2 * node, line)
        _add_node(tile, 2 * node + 1, line)
    tree[-1, 0] = True


@leaf
def _add_squares(tile: Tile, low: int, high: int, out: Array) -> None:
    """Add each centre's v^2 over the features from `low` up to `high`, in log p steps."""
    p = len(tile.centers) - 1
    low, high = low + p, high + p
    while low < high:
        if low & 1:
            _add_node(tile, low, out)
        if high & 1:
            _add_node(tile, high - 1, out)
        low, high = (low + 1) >> 1, high >> 1


@leaf
def _add_node(tile: Tile, node: int, out: Array) -> None:
    p = len(tile.centers) - 1
    for i in range(len(out)):
        out[i] += tile.values[node, i] if node < p else tile.centers[node - p, i] ** 2


@leaf
def _add_differences(rows: Csr, first: int, last: int, stretch: float, tile: Tile) -> None:
    """Add one row's x - v where it stores a value. `close` takes v off for the other features."""
    share, masses, p = tile.centers[-1], tile.observed, len(tile.centers) - 1
    if not masses[-1, 0]:
        for f in range(2 * p):
            for i in range(len(share)):
                masses[f, i] = 0.0
        masses[-1, 0] = True
    for k in range(first, last):
        f, x = rows.indices[k], rows.data[k] * stretch
        for i in range(len(share)):
            masses[f, i] += share[i]
            if math.isnan(x):
                masses[p + f, i] += share[i]
            else:
                tile.sums[0, f, i] += (x - tile.centers[f, i]) * share[i]
