"""From squared distances to memberships: the one place where FCM's formula is written."""

from typing import Any

from dfcm.kernels.jit import leaf
from dfcm.kernels.simd import (
    filled_pair,
    half_power,
    if_less,
    lanes,
    load_pair,
    power,
    store,
    total,
)
from dfcm.kernels.tile import COST, LABEL, NEAREST, SECOND, UPSCALE, WEIGHT, Tile, padded


def share(self: Any, tile: Tile, count: int, ranked: bool, for_sums: bool, kept: bool) -> float:
    """The membership rule of every kernel that has none of its own."""
    c = len(self.centers) + (self.noise > 0)
    find_nearest(tile, count, c, ranked)
    return find_memberships(tile, count, c, self.m, for_sums, kept)


@leaf
def find_nearest(tile: Tile, count: int, c: int, ranked: bool) -> None:
    """Record each row's smallest distance; if `ranked`, also its cluster and the next smallest."""
    table, per_row = tile.table, tile.per_row
    ceiling = 1e36 if table.itemsize == 4 else 1e300  # stands in for a distance that overflowed
    for j in range(0, padded(count), 2 * lanes(table)):
        nearest = second = filled_pair(table, ceiling)
        label = filled_pair(table, 0.0)
        if ranked:
            for i in range(c):
                d = load_pair(table, i, j)
                second = if_less(d, nearest, nearest, if_less(d, second, d, second))
                label = if_less(d, nearest, i, label)
                nearest = if_less(d, nearest, d, nearest)
            store(per_row, LABEL, j, label)
            store(per_row, SECOND, j, second)
        else:
            for i in range(c):
                d = load_pair(table, i, j)
                nearest = if_less(d, nearest, d, nearest)
        store(per_row, NEAREST, j, nearest)


@leaf
def find_memberships(tile: Tile, count: int, c: int, m: float, for_sums: bool, kept: bool) -> float:
    """Return the tile's objective and, if `kept`, replace the distances by u or `for_sums` w u^m.

    With q = D_min / D and r = q^(1/(m-1)), u = r / sum(r) and r^m = r q. So an entry costs one
    power (none at m = 2), and as q <= 1 nothing overflows. m = 1 gives hard k-means.
    """
    table, per_row = tile.table, tile.per_row
    floor = 1e-36 if table.itemsize == 4 else 1e-300  # keeps 0/0 from a row that is on a centre
    exponent = 1 / (m - 1)
    halves = int(
        min(2 * exponent + 0.5, 1e6)
    )  # the usual values of m need only a root and products
    halves = halves if abs(2 * exponent - halves) < 1e-12 else 0
    smallest = 1e-30 ** (m - 1) if table.itemsize == 4 else 1e-250 ** (m - 1)
    objective = filled_pair(table, 0.0)
    for j in range(0, padded(count), 2 * lanes(table)):
        nearest = load_pair(per_row, NEAREST, j)
        least = if_less(nearest, floor, floor, nearest)
        s = filled_pair(table, 0.0)
        for i in range(c if kept or m != 1 else 0):
            d = load_pair(table, i, j)
            if m == 1:
                r = q = if_less(least, d, 0.0, 1.0)
            else:
                r = q = least / if_less(d, floor, floor, d)
                if halves > 2:
                    r = half_power(if_less(q, smallest, 0.0, q), halves)
                elif m != 2:
                    r = power(q, exponent)
            s += r
            store(table, i, j, r * q if for_sums else r)
        even = if_less(s, 0.5, 0.0 if for_sums else 1 / c, 0.0)  # where every distance overflowed
        s = if_less(s, 1.0, 1.0, s)
        share = 1.0 / s
        share_m = share * share if m == 2 else share if m == 1 else power(share, m)
        weight, upscale = load_pair(per_row, WEIGHT, j), load_pair(per_row, UPSCALE, j)
        cost = if_less(0.0, upscale, nearest * s * share_m, 0.0)
        store(per_row, COST, j, cost)
        objective += weight * cost
        factor = weight * upscale * share_m if for_sums else share
        for i in range(c if kept else 0):
            store(table, i, j, load_pair(table, i, j) * factor + even)
    return total(objective)  # type: ignore[no-any-return]
