"""The pass over a block of rows: distances, memberships and sums, a tile at a time.

A model's kernel is a named tuple with `centers`, `m`, `noise` and five methods: `open` a tile,
`measure` rows into it, `add` them to the sums, `close` the sums, and give the tile's `unit`. One
with another membership rule than FCM's also has its own `share`.
"""

import math
from typing import Any

import numpy as np

from dfcm.arrays import Array
from dfcm.kernels.euclidean import DenseEuclidean
from dfcm.kernels.jit import by_class, kernel, leaf
from dfcm.kernels.memberships import find_memberships, find_nearest, share
from dfcm.kernels.simd import lanes, load, root, store
from dfcm.kernels.tile import (
    COST,
    INFINITE,
    LABEL,
    LENGTH,
    NEAREST,
    SECOND,
    UPSCALE,
    WEIGHT,
    Tile,
    new_tile,
    padded,
)

_open = by_class(DenseEuclidean.open, allocates=True)
_unit = by_class(DenseEuclidean.unit)
_measure = by_class(DenseEuclidean.measure)
_share = by_class(share)
_add = by_class(DenseEuclidean.add)
_close = by_class(DenseEuclidean.close)

# What a sweep leaves in its table.
MEMBERSHIPS, DISTANCES, SQUARES = range(3)

# The lines of `fits`: a row's share of the objective at weight 1, and its two nearest centres.
FIT_COST, FIT_NEAREST, FIT_SECOND = range(3)


@kernel
def sweep(
    rows: Any,
    weights: Array,
    model: Any,
    sums: Array,
    labels: Array,
    fits: Array,
    table: Array,
    content: int,
) -> float:
    """Return the objective of the rows (NaN if one is infinite), and fill each non-empty output.

    `weights` is empty for all ones. `table` is rows x clusters, or clusters x rows for SQUARES;
    its MEMBERSHIPS exclude `sums`. Distances in `fits` are squared.
    """
    tile = _open(model, rows)
    unit = _unit(model, tile)
    c = len(model.centers)
    objective = 0.0
    if len(sums):
        _clear(tile.sums)
    for start in range(0, rows.shape[0], LENGTH):
        count = min(LENGTH, rows.shape[0] - start)
        state = _measure(model, rows, start, count, tile)
        if state == INFINITE:
            return math.nan
        if len(table) and content != MEMBERSHIPS:
            _write_table(tile, start, count, c, unit, table, content)
            continue
        _load_weights(tile, start, count, weights, c, model.noise / unit / unit)
        kept = len(sums) + len(table) > 0
        objective += _share(model, tile, count, len(labels) > 0, len(sums) > 0, kept)
        _write_rows(tile, start, count, c, unit * unit, labels, fits)
        if len(sums):
            _add(model, rows, start, count, tile, state)
        elif len(table):
            _write_table(tile, start, count, c, unit, table, content)
    objective = objective * unit * unit
    if len(sums):
        _close(model, tile, objective, sums)
    return objective  # type: ignore[no-any-return]


@kernel
def sweep_table(
    squares: Array, m: float, for_sums: bool, labels: Array, fits: Array, out: Array
) -> None:
    """`sweep` for a model that has measured the rows by itself: rows x clusters, then any noise.

    `out` is clusters x rows, and gets the memberships or `for_sums` their m-th powers.
    """
    n, c = squares.shape
    tile = new_tile(out, out[0], 1.0, 0, c, np.empty((0, 0, 0), np.float64))
    for start in range(0, n, LENGTH):
        count = min(LENGTH, n - start)
        for j in range(padded(count)):
            tile.per_row[WEIGHT, j] = tile.per_row[UPSCALE, j] = 1.0
        for i in range(c):
            for j in range(padded(count)):
                tile.table[i, j] = squares[start + min(j, count - 1), i]
        find_nearest(tile, count, c, True)
        find_memberships(tile, count, c, m, for_sums, True)
        _write_rows(tile, start, count, len(out), 1.0, labels, fits)
        _write_table(tile, start, count, len(out), 1.0, out, SQUARES)


@kernel
def count_labels(labels: Array, weights: Array, sizes: Array) -> None:
    """Add each row's weight at `label + 1`, in turn in the four lines of `sizes`.

    `np.bincount` would cost as much as the pass that made the labels.
    """
    for j in range(len(labels)):
        sizes[j & 3, labels[j] + 1] += weights[j] if len(weights) else 1.0


@leaf
def _clear(sums: Array) -> None:
    flat = sums.flat
    for k in range(sums.size):
        flat[k] = 0.0


@leaf
def _load_weights(tile: Tile, start: int, count: int, weights: Array, c: int, noise: float) -> None:
    for j in range(0, padded(count), lanes(tile.table)):
        store(tile.per_row, WEIGHT, j, 1.0)
        store(tile.table, c, j, noise)
    given, line = weights[start : start + count], tile.per_row[WEIGHT]
    for j in range(len(given)):
        line[j] = given[j]
    for j in range(count, padded(count)):
        line[j] = 0.0


@leaf
def _write_rows(
    tile: Tile, start: int, count: int, c: int, square: float, labels: Array, fits: Array
) -> None:
    per_row, part = tile.per_row, labels[start : start + count]
    for j in range(len(part)):
        label = per_row[LABEL, j]
        part[j] = label if (label < c) & (per_row[UPSCALE, j] > 0) else -1.0
    for k in range(len(fits)):
        source, target = per_row[(COST, NEAREST, SECOND)[k]], fits[k, start : start + count]
        for j in range(count):
            target[j] = source[j] * square


@leaf
def _write_table(
    tile: Tile, start: int, count: int, c: int, unit: float, out: Array, content: int
) -> None:
    table = tile.table
    if content == SQUARES:
        for i in range(c):
            source, target = table[i], out[i, start : start + count]
            for j in range(count):
                target[j] = source[j] * unit * unit
        return
    if content == DISTANCES:
        for i in range(c):
            for j in range(0, count, lanes(table)):
                store(table, i, j, root(load(table, i, j)) * unit)
    for j in range(count):
        usable, target = tile.per_row[UPSCALE, j] > 0, out[start + j]
        for i in range(c):
            target[i] = table[i, j] if usable else math.nan
