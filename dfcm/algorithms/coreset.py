"""A weighted sample that stands for all rows, and leaves out none that fits badly."""

from functools import partial

import numpy as np

from dfcm.engine import Block, Rows
from dfcm.engine.sample import Sample, join, usable
from dfcm.kernels import blocks
from dfcm.kernels.draws import pick_by_importance
from dfcm.kernels.euclidean import Euclidean


def draw_coreset(
    rows: Rows, pilot: Euclidean, weight: float, cost: float, size: int, seed: int
) -> Sample:
    """One pass draws about `size` rows: half by weight, and half by squared distance to `pilot`.

    `weight` and `cost` are estimates of the two totals. Each row then weighs its own weight over
    its chance, so sums over the coreset estimate sums over all rows.
    """
    by_weight, by_cost = size / 2 / weight, size / 2 / max(cost, 1e-290)
    return join(rows.sum(partial(_draw, pilot, by_weight, by_cost, size / rows.n_rows, seed)))


def _draw(
    pilot: Euclidean, by_weight: float, by_cost: float, density: float, seed: int, piece: Block
) -> list[Sample]:
    chances = blocks.costs(piece.values, pilot)
    picks = np.empty(len(chances), np.int64)
    weights = np.empty(0) if piece.weights is None else np.ascontiguousarray(piece.weights, float)
    most = 64 + 8 * density * len(chances)
    found = pick_by_importance(chances, weights, by_weight, by_cost, most, seed, piece.start, picks)
    values, own = piece.select(picks[:found])
    standing_for = (1.0 if own is None else own) / chances[:found]
    return [usable(Block(values, standing_for), picks[:found] + piece.start)]
