"""Refinement that does most of its arithmetic on a sample.

On real data FCM creeps along plateaus for many steps. Those are taken on samples of growing size.
Then each pass over all rows is an *anchor*: the difference of its sums from the sample's is the
sample's error there, and FCM goes on in the sample with that error taken off.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from dfcm.arrays import Array
from dfcm.engine.sample import Drawn, Sample
from dfcm.fit.acceleration import Accelerator, Proposal, Step
from dfcm.fit.refine import Progress, descend
from dfcm.fit.sample_totals import TotalsOf, n_neighbors, near_totals, whole_totals
from dfcm.fit.stopping import EXACT, least_gain
from dfcm.models.base import M, Model, Totals

# The more clusters, the flatter the plateaus, and the more rows it takes to see their slope.
_ROWS_PER_CLUSTER, _ROWS_PER_PAIR, _FEWEST_PER_CLUSTER = 2048, 64, 32
_LEAST_SHARE, _MOST_SHARE = 1 / 64, 1 / 4  # of all rows
_MOST_BYTES, _MOST_BYTES_OF_MANY, _MANY = 24 * 2**20, 256 * 2**20, 256  # clusters
_BYTES_BESIDE = 32  # a row's values: its weight, number, chance and key
_GROWTH, _FIRST_PER_CLUSTER = 4, 200  # of the samples before the first pass
_UNANCHORED_SHARE = 1 / 8  # of all rows; a larger sample is better solved with an anchor
_GAIN_OF_THE_ERROR = 0.02  # at which a sample is solved, as a share of its own sampling error
_GAIN_OF_THE_LEAST = 0.005  # and once it is corrected, of what is worth a pass over all rows
# A sample's curvature is off by the first, over the root of its rows in each cluster. Beyond the
# last, its advice is worse than that of quasi-Newton steps on all rows.
_ERROR_OF_A_ROW, _LEAST_ERROR, _MOST_ERROR = 0.64, 0.005, 0.03
_SLIGHT_DAMPING = 0.02  # more hides a part of what a plateau has to give
_FLATTER = 4  # each further pass shows a flatter objective, whose sampling error is larger
_MOST_STEPS = 100

#: Runs a task where the drawn rows are.
Runner = Callable[[Callable[[Drawn], Any]], Any]


def sample_size(like: Sample, n_rows: int, c: int) -> int:
    """How many of so many rows of this kind to refine c clusters on; 0 where too few would fit."""
    wanted = max(c * _ROWS_PER_CLUSTER, c * c * _ROWS_PER_PAIR, _LEAST_SHARE * n_rows)
    room = (_MOST_BYTES if c <= _MANY else _MOST_BYTES_OF_MANY) / (like.row_bytes + _BYTES_BESIDE)
    size = int(min(wanted, room, n_rows, _MOST_SHARE * n_rows * c / n_neighbors(like, c)))
    enough = size >= _FEWEST_PER_CLUSTER * c and _curvature_error(size, n_rows, c) <= _MOST_ERROR
    return size if enough else 0


def _curvature_error(size: int, n_rows: int, c: int) -> float:
    """By about what share a sample's curvature is off."""
    return max(_LEAST_ERROR, _ERROR_OF_A_ROW * math.sqrt(c / size - c / n_rows))


class Anchors:
    """Proposes the optimum of a sample's objective, once a pass over all rows has corrected it."""

    def __init__(self, run: Runner, size: int, n_rows: int, c: int, spread: float) -> None:
        self._run, self._size, self._n_rows, self._shift = run, size, n_rows, EXACT * spread
        self._damping = _curvature_error(size, n_rows, c)
        self._error = c / n_rows  # the share that sampling adds to the objective of all rows
        self._solved = 0  # rows, of the sample whose optimum the next anchor is

    def approach(self, model: M) -> M:
        """The model after FCM on samples of growing size."""
        dear = self._size > _UNANCHORED_SHARE * self._n_rows
        self._solved = self._size // _GROWTH if dear else self._size
        return self._run(partial(_on_growing_samples, model, self._solved, self._shift))  # type: ignore[no-any-return]

    def propose(self, step: Step) -> Proposal:
        objective, damping = step.totals.objective, self._damping
        if not objective > 0:
            return Proposal(last=True)
        limits = _Limits(_GAIN_OF_THE_LEAST * least_gain(self._error), self._shift)
        given = step.model, step.totals, damping, limits, self._size
        centers, gain = self._run(partial(_corrected_optimum, *given))
        # What a sample's optimum loses on all rows is its sampling error, plateaus and all.
        self._error = max(self._error, gain / objective * self._solved / self._n_rows)
        self._solved = 0
        # The plain step is exact. The rest is by the sample, which gets about nine tenths right.
        rest = abs(gain - step.gain(step.centers)) * max(1, damping / _SLIGHT_DAMPING)
        last = rest <= least_gain(self._error) * objective
        self._error *= _FLATTER
        return Proposal(centers, last)

    def retreat(self, step: Step) -> Array | None:
        self._damping *= 3
        return self.propose(step).centers


class _Limits(NamedTuple):
    """FCM on a sample ends within either."""

    gain: float
    shift: float


def _on_growing_samples(model: M, size: int, shift: float, drawn: Drawn) -> M:
    c = len(model.centers)
    if size >= _GROWTH * _FIRST_PER_CLUSTER * c:
        model = _on_growing_samples(model, size // _GROWTH, shift, drawn)
    sample, limits = drawn.first(size), _Limits(_GAIN_OF_THE_ERROR * c / size, shift)
    if n_neighbors(sample, c) == c:
        return _solved(partial(whole_totals, sample), model, limits).model
    exact = whole_totals(sample, model)  # the anchor for the clusters that are left out
    return model.with_centers(_corrected_optimum(model, exact, 0.0, limits, size, drawn)[0])


def _corrected_optimum(
    anchor: Model, exact: Totals, damping: float, limits: _Limits, size: int, drawn: Drawn
) -> tuple[Array, float]:
    """The centres, and by how much they lower the corrected objective."""
    totals_of = near_totals(drawn.first(size), anchor)
    correction = anchor.correction(exact, own := totals_of(anchor), damping)

    def corrected(model: Model) -> Totals:
        return (own if model is anchor else totals_of(model)) + correction(model)

    found = _solved(corrected, anchor, limits)
    return found.model.centers, exact.objective - found.objectives[-1]


def _solved(totals_of: TotalsOf, model: M, limits: _Limits) -> Progress[M]:
    proposer = Accelerator(model.centers.size, limits.gain)
    return descend(totals_of, Progress(model), _MOST_STEPS, limits.shift, None, proposer)
