"""A tile: a few hundred rows, transposed so that vectors run along rows and all stays in cache."""

import math
from typing import Any, NamedTuple

import numpy as np

from dfcm.arrays import Array
from dfcm.kernels.jit import helper, leaf
from dfcm.kernels.simd import filled, if_gap, if_less, lanes, load, load_column, root, store, total

# What `Tile.per_row` holds. GAIN is features / observed features, or 0 for a row with none.
WEIGHT, GAIN, LABEL, NEAREST, SECOND, COST = range(6)

# What a tile's rows turned out to be.
COMPLETE, GAPS, INFINITE = range(3)

_STEP = 32  # rows are padded to this many: two vectors of the widest kind


class Tile(NamedTuple):
    values: Array  # (features + 1, rows): (x - origin) * scale with gaps as 0, then a line of ones
    spare: Array  # (features + 1, rows): for the distance's own use
    observed: Array  # (features, rows): 0 at a gap, else 1; filled only for a tile with GAPS
    table: Array  # (clusters + 1, rows): squared distances, then memberships; noise comes last
    per_row: Array  # (6, rows)
    centers: Array  # in the frame of `values`
    origin: Array  # (features,)
    sums: Array  # float64 sums so far, laid out as the distance likes
    scale: float
    length: int


@helper
def new_tile(centers: Array, origin: Array, scale: float, lines: int, c: int, sums: Array) -> Tile:
    """Allocate a tile of `lines` features and `c` clusters, in the precision of `centers`."""
    length = 512 if lines + c <= 128 else 256
    width = length + 16  # a power of two would put a whole column in one cache set
    size = (3 * lines + c + 9) * width
    memory = np.empty(size + 16, centers.dtype)
    skip = (64 - np.intp(memory.ctypes.data) % 64) % 64 // centers.itemsize
    block = memory[skip : skip + size].reshape((size // width, width))
    a, b, d = lines + 1, 2 * lines + 2, 3 * lines + 2
    e = d + c + 1
    for j in range(0, length, lanes(block)):
        store(block, lines, j, 1.0)
    return Tile(
        block[:a], block[a:b], block[b:d], block[d:e], block[e:], centers, origin, sums, scale, length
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
                x = (load(rows, start + j, f) - origin[f]) * scale
                store(values, f, j, x)
                poison += x * 0.0
    else:
        for j in range(0, whole, step):
            for f in range(p):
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
        store(tile.per_row, GAIN, j, 1.0)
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
        store(tile.per_row, GAIN, j, if_less(0.0, seen, p / seen, 0.0))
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
        gain = if_less(0.0, largest, load(tile.per_row, GAIN, j), 0.0)
        factor = if_less(0.0, largest, shrink * tile.scale / root(square * gain), 0.0)
        store(tile.per_row, GAIN, j, gain)
        for f in range(p):
            store(values, f, j, load(values, f, j) * factor)


@leaf
def add_products(left: Array, a: int, right: Array, b: int, count: int, out: Any) -> None:
    """`out[:a, :b] += left[:a] @ right[:b].T`, four lines by two so that sums stay in registers."""
    for i in range(0, a, 4):
        i1, i2, i3 = min(i + 1, a - 1), min(i + 2, a - 1), min(i + 3, a - 1)
        for f in range(0, b, 2):
            g = min(f + 1, b - 1)
            f0 = f1 = f2 = f3 = g0 = g1 = g2 = g3 = filled(left, 0.0)
            for j in range(0, padded(count), lanes(left)):
                x, y = load(right, f, j), load(right, g, j)
                u0, u1 = load(left, i, j), load(left, i1, j)
                u2, u3 = load(left, i2, j), load(left, i3, j)
                f0, f1, f2, f3 = f0 + u0 * x, f1 + u1 * x, f2 + u2 * x, f3 + u3 * x
                g0, g1, g2, g3 = g0 + u0 * y, g1 + u1 * y, g2 + u2 * y, g3 + u3 * y
            by_f = total(f0), total(f1), total(f2), total(f3)
            by_g = total(g0), total(g1), total(g2), total(g3)
            for k in range(min(4, a - i)):
                out[i + k, f] += by_f[k]
                if g > f:
                    out[i + k, g] += by_g[k]
