"""Possibilistic FCM: Euclidean distances, which give typicalities beside the memberships."""

from typing import Any, NamedTuple

from dfcm.arrays import Array
from dfcm.kernels.euclidean import DenseEuclidean
from dfcm.kernels.jit import by_class, helper, inlined, leaf
from dfcm.kernels.memberships import share
from dfcm.kernels.simd import filled, if_less, lanes, load, power, store, total
from dfcm.kernels.tile import COST, UPSCALE, WEIGHT, Tile, new_tile, padded

_open: Any = helper(DenseEuclidean.open)
_share = leaf(share)
_unit = by_class(DenseEuclidean.unit)


class Typicalities(NamedTuple):
    """The kernel of `models.Possibilistic`. What it does not define is `DenseEuclidean`'s."""

    centers: Array
    m: float
    noise: float
    cosine: bool
    variances: Array
    guarded: bool
    by_products: bool
    gammas: Array  # the squared distance from each centre at which typicality is a half
    b: float  # the weight of the typicalities' term
    ceiling: float  # of a row's cost in FCM's term
    typical: bool  # whether the table is to hold typicalities, and not memberships

    def open(self, rows: Array) -> Tile:
        """Its spare lines keep the distances, which the memberships overwrite."""
        values, _, observed, table, per_row, centers, squares, origin, sums, scale = _open(
            self, rows
        )
        spare = new_tile(centers, origin, 1.0, 0, len(centers), sums).table
        return Tile(values, spare, observed, table, per_row, centers, squares, origin, sums, scale)

    def share(self, tile: Tile, count: int, ranked: bool, for_sums: bool, kept: bool) -> float:
        for i in range(len(self.centers)):
            for j in range(0, padded(count), lanes(tile.table)):
                store(tile.spare, i, j, load(tile.table, i, j))
        _share(self, tile, count, ranked, for_sums, kept)
        return _add_typicalities(self, tile, count, for_sums)


@leaf
def _add_typicalities(model: Typicalities, tile: Tile, count: int, for_sums: bool) -> float:
    """Return the tile's objective, and `for_sums` add w b t^m to each w u^m.

    With q the lesser of D and gamma over the greater, and r = q^(1/(m-1)), t is 1 / (1 + r) within
    gamma and r / (1 + r) beyond. The cost t^m D + gamma (1 - t)^m comes to t^(m-1) D.
    """
    table, per_row, m = tile.table, tile.per_row, model.m
    per_square = 1 / _unit(model, tile) ** 2
    ceiling, objective = model.ceiling * per_square, filled(table, 0.0)
    floor = 1e-36 if table.itemsize == 4 else 1e-300
    for j in range(0, padded(count), lanes(table)):
        cost, upscale = load(per_row, COST, j), load(per_row, UPSCALE, j)
        pulls, cost = if_less(cost, ceiling, 1.0, 0.0), if_less(cost, ceiling, cost, ceiling)
        weight = load(per_row, WEIGHT, j)
        for i in range(len(model.centers)):
            d, gamma = load(tile.spare, i, j), max(model.gammas[i] * per_square, floor)
            lesser = if_less(d, gamma, d, gamma)
            q = lesser / if_less(d, gamma, gamma, d)
            r = _to_the(q, 1 / (m - 1))
            nearer = 1.0 / (1.0 + r)
            t, factor = if_less(d, gamma, nearer, nearer * r), model.b * _to_the(nearer, m - 1)
            cost += if_less(0.0, upscale, factor * lesser, 0.0)
            if for_sums:
                pull = weight * upscale * factor * t * if_less(d, gamma, 1.0, q)
                store(table, i, j, load(table, i, j) * pulls + pull)
            elif model.typical:
                store(table, i, j, t)
        store(per_row, COST, j, cost)
        objective += weight * cost
    return total(objective)  # type: ignore[no-any-return]


@inlined
def _to_the(x: Any, exponent: float) -> Any:
    return x if exponent == 1 else if_less(0.0, x, power(x, exponent), 0.0)
