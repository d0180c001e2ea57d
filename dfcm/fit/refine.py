"""Distributed FCM: the one loop of passes over all rows."""

from collections.abc import Callable
from functools import partial
from typing import Generic, NamedTuple, Protocol

import numpy as np

from dfcm.arrays import Array
from dfcm.engine import Block, Rows
from dfcm.fit.acceleration import Accelerator, Proposal, Step
from dfcm.models.base import M, Model, Totals

_SMALL_STEP = 0.05  # of the tolerance; steps this short are converged, however slowly they shrink


class Progress(NamedTuple, Generic[M]):
    """A refinement after some passes. It can be taken up again from here."""

    model: M
    objectives: tuple[float, ...] = ()  # at the start of each pass
    converged: bool = False
    shift: float | None = None  # of the last step, which the tolerance is compared with


class Proposer(Protocol):
    """Finds a longer step than the plain one, for a model that gives its curvature."""

    def propose(self, step: Step) -> Proposal: ...

    def retreat(self, step: Step) -> Array | None:
        """Other centres for a step whose proposal raised the objective; None for its own."""


def refine(
    rows: Rows,
    progress: Progress[M],
    max_iter: int,
    tolerance: float,
    on_pass: Callable[[Progress[M]], None] | None = None,
    proposer: Proposer | None = None,
) -> Progress[M]:
    """`descend` on all rows."""

    def one_pass(model: Model) -> Totals:
        return rows.sum(partial(piece_totals, model))  # type: ignore[no-any-return]

    return descend(one_pass, progress, max_iter, tolerance, on_pass, proposer)


def descend(
    totals_of: Callable[[Model], Totals],
    progress: Progress[M],
    max_iter: int,
    tolerance: float,
    on_pass: Callable[[Progress[M]], None] | None = None,
    proposer: Proposer | None = None,
) -> Progress[M]:
    """Step until no centre moves by more than `tolerance`, or the proposer sees too little to gain.

    Where the model gives its curvature the steps are the proposer's, by default quasi-Newton, and
    one that raises the objective is taken back.
    """
    trial, step, proposed = progress.model, None, False
    proposer = proposer or Accelerator(trial.centers.size)
    while len(progress.objectives) < max_iter and not progress.converged:
        totals, last = totals_of(trial), False
        if proposed and step and totals.objective > step.totals.objective * (1 + 1e-14):
            centers = proposer.retreat(step)
            progress = progress._replace(objectives=(*progress.objectives, step.totals.objective))
        else:
            stepped, mass = trial.updated(totals.sums), trial.curvature(totals.sums)
            shift, centers = trial.shift(stepped.centers), None
            if mass is not None and shift >= _SMALL_STEP * tolerance:
                centers, last = proposer.propose(step := Step(trial, totals, stepped.centers, mass))
            if centers is not None:  # where steps are slow, this tells how far there is to go
                shift = max(shift, trial.shift(centers))
            objectives = (*progress.objectives, totals.objective)
            progress = Progress(stepped, objectives, bool(last or shift < tolerance), shift)
        proposed = centers is not None
        trial = progress.model if centers is None else progress.model.with_centers(centers)
        progress = progress._replace(model=trial) if last else progress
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
    sums = (model.plain.centers * model.scales * weights).sum(axis=1)
    return model.reordered(sums.argsort(kind="stable"))
