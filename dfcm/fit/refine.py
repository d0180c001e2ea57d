"""Distributed FCM: the one loop of passes over all rows."""

from collections.abc import Callable
from functools import partial
from typing import Generic, NamedTuple, Protocol

import numpy as np

from dfcm.arrays import Array
from dfcm.engine import Block, Rows
from dfcm.fit.acceleration import Accelerator, Proposal
from dfcm.models.base import M, Model, Totals

_SMALL_STEP = 0.05  # of the tolerance; steps this short are converged, however slowly they shrink


class Progress(NamedTuple, Generic[M]):
    """A refinement after some passes. It can be taken up again from here."""

    model: M
    objectives: tuple[float, ...] = ()  # at the start of each pass
    converged: bool = False
    shift: float | None = None  # of the last step, which the tolerance is compared with


class Tolerance(NamedTuple):
    """A refinement has converged when it is within either."""

    shift: float = 0.0  # the length that any centre has still to move
    gain: float = 0.0  # the share of the objective that is still to gain


class Proposer(Protocol):
    """Finds a longer step than the plain one, for a model that gives its curvature."""

    def propose(self, model: Model, totals: Totals, stepped: Model) -> Proposal: ...

    def retreat(self) -> None:
        """The last proposal raised the objective."""


def refine(
    rows: Rows,
    progress: Progress[M],
    max_iter: int,
    tolerance: Tolerance,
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
    tolerance: Tolerance,
    on_pass: Callable[[Progress[M]], None] | None = None,
    proposer: Proposer | None = None,
) -> Progress[M]:
    """Step until the model is within the tolerance.

    Where the model gives its curvature the steps are the proposer's, by default quasi-Newton, and
    one that raises the objective is replaced by the plain step.
    """
    trial, proposed = progress.model, False
    proposer = proposer or Accelerator(trial.centers.size)
    while len(progress.objectives) < max_iter and not progress.converged:
        totals = totals_of(trial)
        if proposed and totals.objective > progress.objectives[-1] * (1 + 1e-14):
            proposer.retreat()
            trial, proposed = progress.model, False
            progress = progress._replace(objectives=(*progress.objectives, progress.objectives[-1]))
        else:
            stepped, proposal = trial.updated(totals.sums), Proposal()
            shift = _largest_shift(trial, stepped.centers)
            if trial.curvature(totals.sums) is not None and shift >= _SMALL_STEP * tolerance.shift:
                proposal = proposer.propose(trial, totals, stepped)
            if proposal.centers is not None:  # where steps are slow, it tells how far there is to go
                shift = max(shift, _largest_shift(trial, proposal.centers))
            little_left = tolerance.gain and proposal.left <= tolerance.gain * totals.objective
            converged = bool(shift < tolerance.shift or little_left)
            proposed = proposal.centers is not None
            trial = stepped if proposal.centers is None else stepped.with_centers(proposal.centers)
            kept = trial if converged and proposal.checked else stepped
            progress = Progress(kept, (*progress.objectives, totals.objective), converged, shift)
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
