"""Distributed FCM: the one loop of passes over all rows."""

from collections.abc import Callable
from functools import partial
from typing import Generic, NamedTuple

import numpy as np

from dfcm.arrays import Array
from dfcm.engine import Block, Rows
from dfcm.fit.acceleration import Accelerator
from dfcm.models.base import M, Model, Totals

_SMALL_STEP = 0.05  # of the tolerance; steps this short are converged, however slowly they shrink


class Progress(NamedTuple, Generic[M]):
    """A refinement after some passes. It can be taken up again from here."""

    model: M
    objectives: tuple[float, ...] = ()  # at the start of each pass
    converged: bool = False
    shift: float | None = None  # of the last step, which the tolerance is compared with


def refine(
    rows: Rows,
    progress: Progress[M],
    max_iter: int,
    tolerance: float,
    on_pass: Callable[[Progress[M]], None] | None = None,
) -> Progress[M]:
    """Step until no centre moves by more than `tolerance`.

    Where the model gives its curvature the steps are quasi-Newton, and one that raises the
    objective is replaced by the plain step.
    """
    trial, accelerated = progress.model, False
    accelerator = Accelerator(trial.centers.size)
    while len(progress.objectives) < max_iter and not progress.converged:
        totals = rows.sum(partial(piece_totals, trial))
        if accelerated and totals.objective > progress.objectives[-1] * (1 + 1e-14):
            accelerator.retreat()
            trial, accelerated = progress.model, False
            progress = progress._replace(objectives=(*progress.objectives, progress.objectives[-1]))
        else:
            stepped, curvature = trial.updated(totals.sums), trial.curvature(totals.sums)
            shift, proposal = _largest_shift(trial, stepped.centers), None
            if curvature is not None and shift >= _SMALL_STEP * tolerance:
                proposal = accelerator.propose(trial.centers, stepped.centers, curvature)
            if proposal is not None:  # where steps are slow, this tells how far there is to go
                shift = max(shift, _largest_shift(trial, proposal))
            objectives = (*progress.objectives, totals.objective)
            progress = Progress(stepped, objectives, bool(shift < tolerance), shift)
            accelerated = proposal is not None
            trial = stepped if proposal is None else stepped.with_centers(proposal)
        if on_pass is not None:
            on_pass(progress)
    return progress


def piece_totals(model: Model, piece: Block) -> Totals:
    return model.totals(piece.values, piece.weights)


def mean_row(rows: Rows, like: Model) -> tuple[Array, Array]:
    """The centre of all rows as one cluster, and the weight behind each of its coordinates."""
    plain = like.plain
    one = type(plain)(plain.centers[:1], plain.m)
    sums = rows.sum(partial(piece_totals, one)).sums
    return one.updated(sums).centers[0], one.curvature(sums)[0]


def in_order(model: M) -> M:
    """The clusters in their canonical order: by the sum of the coordinates, so dark to bright.

    Slightly uneven weights settle ties, which rounding would otherwise decide.
    """
    weights = 1 + 0.01 * (np.arange(model.centers.shape[1]) * 0.6180339887 % 1)
    sums = (model.centers * model.scales * weights).sum(axis=1)
    return model.reordered(sums.argsort(kind="stable"))


def _largest_shift(model: Model, centers: Array) -> float:
    moves = (centers - model.centers) * model.scales
    return float((moves * moves).sum(axis=1).max() ** 0.5)
