"""A tile: a few hundred rows, transposed so that vectors run along rows and all stays in cache."""

import math
from typing import Any, NamedTuple

import numpy as np

from dfcm.arrays import Array
from dfcm.kernels.jit import helper, inlined, leaf
from dfcm.kernels.simd import (
    filled,
    if_gap,
    if_less,
    lanes,
    load,
    load_column,
    prefetch,
    root,
    store,
    total,
)

# What `Tile.per_row` holds. UPSCALE is the factor of a partial distance: features / observed
# features, or 0 for a row with none.
WEIGHT, UPSCALE, LABEL, NEAREST, SECOND, COST = range(6)

# What a tile's rows turned out to be.
COMPLETE, GAPS, INFINITE = range(3)

LENGTH = 256  # rows in a tile
_AHEAD_BYTES = 32768
_CACHED_LINES = 12  # of a tile, that stay in the nearest cache while all clusters go by
_STEP = 32  # rows are padded to this many: two vectors of the widest kind


class Tile(NamedTuple):
    values: Array  # (features + 1, rows): (x - origin) * scale with gaps as 0, then a line of ones
    spare: Array  # (features + 1, rows): for the distance's own use
    observed: Array  # (features, rows): 0 at a gap, else 1; filled only for a tile with GAPS
    table: Array  # (clusters + 1, rows): squared distances, then memberships; noise comes last
    per_row: Array  # (6, rows)
    centers: Array  # in the frame of `values`
    center_squares: Array  # (clusters,): each |v|^2, for a distance that needs them
    origin: Array  # (features,)
    sums: Array  # float64 sums so far, laid out as the distance likes
    scale: float


@helper
def new_tile(centers: Array, origin: Array, scale: float, lines: int, c: int, sums: Array) -> Tile:
    """Allocate a tile of `lines` features and `c` clusters, in the precision of `centers`."""
    width = LENGTH + 16  # a power of two would put a whole column in one cache set
    size = (3 * lines + c + 9) * width
    memory = np.empty(size + 16 + c, centers.dtype)
    skip = (64 - np.intp(memory.ctypes.data) % 64) % 64 // centers.itemsize
    block = memory[skip : skip + size].reshape((size // width, width))
    a, b, d = lines + 1, 2 * lines + 2, 3 * lines + 2
    e = d + c + 1
    for j in range(0, LENGTH, lanes(block)):
        store(block, lines, j, 1.0)
    return Tile(
        block[:a], block[a:b], block[b:d], block[d:e], block[e:], centers, memory[size + 16 :],
        origin, sums, scale,
    )  # fmt: skip


@leaf
def padded(count: int) -> int:
    return (count + _STEP - 1) // _STEP * _STEP


@leaf
def load_rows(rows: Array, start: int, count: int, tile: Tile) -> int:
    """Transpose rows into the tile's frame, and say whether all were finite."""
    values, origin, scale = tile.values, tile.origin, tile.scale
    p, step = rows.shape[1], lanes(values)
    whole = count // step * step
    poison = filled(values, 0.0)  # x * 0 is NaN unless x is finite
    if rows.strides[0] == rows.itemsize:
        for f in range(p):
            for j in range(0, whole, step):
                prefetch(rows, start + LENGTH + j, f)
                x = (load(rows, start + j, f) - origin[f]) * scale
                store(values, f, j, x)
                poison += x * 0.0
    else:
        ahead = start + step + _AHEAD_BYTES // (p * rows.itemsize)
        for j in range(0, whole, step):
            for f in range(p):
                prefetch(rows, ahead + j, f * step)  # the processor misses this pattern by itself
                x = (load_column(rows, start + j, f) - origin[f]) * scale
                store(values, f, j, x)
                poison += x * 0.0
    if whole < padded(count):
        for f in range(p):
            for j in range(whole, padded(count), step):
                store(values, f, j, 0.0)
            for j in range(whole, count):
                values[f, j] = (rows[start + j, f] - origin[f]) * scale
            poison += load(values, f, whole) * 0.0
    for j in range(0, padded(count), step):
        store(tile.per_row, UPSCALE, j, 1.0)
    return _mark_gaps(tile, count) if math.isnan(total(poison)) else COMPLETE


@leaf
def _mark_gaps(tile: Tile, count: int) -> int:
    values, p = tile.values, len(tile.observed)
    poison = filled(values, 0.0)
    for j in range(0, padded(count), lanes(values)):
        seen = filled(values, 0.0)
        for f in range(p):
            x = load(values, f, j)
            there, x = if_gap(x, 0.0, 1.0), if_gap(x, 0.0, x)
            store(tile.observed, f, j, there)
            store(values, f, j, x)
            seen += there
            poison += x * 0.0
        store(tile.per_row, UPSCALE, j, if_less(0.0, seen, p / seen, 0.0))
    return INFINITE if math.isnan(total(poison)) else GAPS


@leaf
def normalize_rows(tile: Tile, count: int) -> None:
    """Bring each row to length `scale`. A row of zeros has no direction, and counts as empty."""
    values, p = tile.values, len(tile.observed)
    for j in range(0, padded(count), lanes(values)):
        largest = filled(values, 0.0)  # divided out first, lest the squares overflow or vanish
        for f in range(p):
            x = load(values, f, j)
            x = if_less(x, 0.0, 0.0 - x, x)
            largest = if_less(largest, x, x, largest)
        shrink = if_less(0.0, largest, 1.0 / largest, 0.0)
        square = filled(values, 0.0)
        for f in range(p):
            x = load(values, f, j) * shrink
            square += x * x
        upscale = if_less(0.0, largest, load(tile.per_row, UPSCALE, j), 0.0)
        factor = if_less(0.0, largest, shrink * tile.scale / root(square * upscale), 0.0)
        store(tile.per_row, UPSCALE, j, upscale)
        for f in range(p):
            store(values, f, j, load(values, f, j) * factor)


@leaf
def add_products(left: Array, a: int, right: Array, b: int, count: int, out: Any) -> None:
    """`out[:a, :b] += left[:a] @ right[:b].T`, in blocks whose sums stay in registers."""
    for first in range(0, b, _CACHED_LINES):
        for i in range(0, a - 2, 4):
            for f in range(first, min(first + _CACHED_LINES, b), 2):
                g = min(f + 1, b - 1)
                sums = _products(left, i, min(i + 3, a - 1), right, f, g, count)
                for k in range(min(4, a - i)):
                    for h in range(g - f + 1):
                        out[i + k, f + h] += sums[4 * h + k]
    if a % 4 in (1, 2):  # the last one or two lines take the narrow side of the block
        i = a - a % 4
        for f in range(0, b, 4):
            sums = _products(right, f, min(f + 3, b - 1), left, i, a - 1, count)
            for k in range(min(4, b - f)):
                for h in range(a - i):
                    out[i + h, f + k] += sums[4 * h + k]


@inlined
def _products(four: Array, i: int, last: int, two: Array, f: int, g: int, count: int) -> Any:
    i1, i2 = min(i + 1, last), min(i + 2, last)
    f0 = f1 = f2 = f3 = g0 = g1 = g2 = g3 = filled(four, 0.0)
    for j in range(0, padded(count), lanes(four)):
        x, y = load(two, f, j), load(two, g, j)
        u0, u1, u2, u3 = load(four, i, j), load(four, i1, j), load(four, i2, j), load(four, last, j)
        f0, f1, f2, f3 = f0 + u0 * x, f1 + u1 * x, f2 + u2 * x, f3 + u3 * x
        g0, g1, g2, g3 = g0 + u0 * y, g1 + u1 * y, g2 + u2 * y, g3 + u3 * y
    return total(f0), total(f1), total(f2), total(f3), total(g0), total(g1), total(g2), total(g3)
