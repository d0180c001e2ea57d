"""Refinement that does most of its arithmetic on a sample.

On real data FCM creeps along plateaus for many steps. Those are taken on samples of growing size.
Then each pass over all rows is an *anchor*: the difference of its sums from the sample's is the
sample's error there, and FCM goes on in the sample with that error taken off.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dfcm.arrays import Array
from dfcm.engine.sample import Drawn, Sample
from dfcm.engine.threads import fold
from dfcm.fit.acceleration import Accelerator, Proposal, Step
from dfcm.fit.refine import Progress, Proposer, descend
from dfcm.fit.stopping import least_gain
from dfcm.kernels.search import step_cost
from dfcm.models.base import M, Model, Totals

# The more clusters, the flatter the plateaus, and the more rows it takes to see their slope.
_ROWS_PER_CLUSTER, _ROWS_PER_PAIR, _FEWEST_PER_CLUSTER = 1024, 64, 64
_LEAST_SHARE, _MOST_SHARE = 1 / 64, 1 / 4  # of all rows
_MOST_BYTES, _BYTES_BESIDE_A_ROW = 24 * 2**20, 32
_GROWTH, _FIRST_PER_CLUSTER = 4, 200  # of the samples before the first pass
_GAIN_OF_THE_ERROR = 0.02  # at which a sample is solved, as a share of its own sampling error
_GAIN_OF_THE_LEAST = 0.03  # and once it is corrected, of what is worth a pass over all rows
# A sample's curvature is off by about this, over the root of its rows in each cluster.
_CURVATURE_ERROR = 0.64
_CAUTION = 10  # times that error is the share of a sample's advice that is taken to be wrong
_MOST_STEPS = 100
_PIECE_PRODUCTS, _MOST_PIECES = 2**22, 8

#: Runs a task where the drawn rows are.
Runner = Callable[[Callable[[Drawn], Any]], Any]


def sample_size(like: Sample, n_rows: int, c: int) -> int:
    """How many of so many rows of this kind to refine c clusters on; 0 where too few would fit."""
    wanted = max(c * _ROWS_PER_CLUSTER, c * c * _ROWS_PER_PAIR, _LEAST_SHARE * n_rows)
    size = min(wanted, _MOST_SHARE * n_rows, _MOST_BYTES / (like.row_bytes + _BYTES_BESIDE_A_ROW))
    return int(size) if size >= _FEWEST_PER_CLUSTER * c else 0


class Anchors:
    """Proposes the optimum of a sample's objective, once a pass over all rows has corrected it."""

    def __init__(self, run: Runner, size: int, n_rows: int, c: int) -> None:
        self._run, self._size, self._n_rows = run, size, n_rows
        self._damping = _CURVATURE_ERROR * math.sqrt(c / size)
        self._error = c / n_rows  # the share that sampling adds to the objective of all rows
        self._solved = 0  # rows, of the sample whose optimum the next anchor is

    def approach(self, model: M) -> M:
        """The model after FCM on samples of growing size."""
        self._solved = self._size
        return self._run(partial(_on_growing_samples, model, self._solved))  # type: ignore[no-any-return]

    def propose(self, step: Step) -> Proposal:
        objective = step.totals.objective
        if not objective > 0:
            return Proposal(last=True)
        least = _GAIN_OF_THE_LEAST * least_gain(self._error)
        given = step.model, step.totals, self._damping, least, self._size
        centers, gain = self._run(partial(_corrected_optimum, *given))
        # What a sample's optimum loses on all rows is its sampling error, plateaus and all.
        self._error = max(self._error, gain / objective * self._solved / self._n_rows)
        self._solved = 0
        # The plain step is exact, so only the gain beyond it rests on the sample.
        left = _CAUTION * self._damping * abs(gain - step.gain(step.centers))
        return Proposal(centers, last=left <= least_gain(self._error) * objective)

    def retreat(self, step: Step) -> Array | None:
        self._damping *= 3
        return self.propose(step).centers


def _on_growing_samples(model: M, size: int, drawn: Drawn) -> M:
    c = len(model.centers)
    if size >= _GROWTH * _FIRST_PER_CLUSTER * c:
        model = _on_growing_samples(model, size // _GROWTH, drawn)
    return _solved(partial(_totals, drawn.first(size)), model, _GAIN_OF_THE_ERROR * c / size).model


def _corrected_optimum(
    anchor: Any, exact: Totals, damping: float, least: float, size: int, drawn: Drawn
) -> tuple[Array, float]:
    """The centres, and by how much they lower the corrected objective."""
    sample = drawn.first(size)
    correction = anchor.correction(exact, own := _totals(sample, anchor), damping)

    def corrected(model: Model) -> Totals:
        return (own if model is anchor else _totals(sample, model)) + correction(model)  # type: ignore[no-any-return]

    found = _solved(corrected, anchor, least)
    return found.model.centers, exact.objective - found.objectives[-1]


def _solved(totals_of: Callable[[Model], Totals], model: M, least: float) -> Progress[M]:
    proposer: Proposer = Accelerator(model.centers.size, least)
    return descend(totals_of, Progress(model), _MOST_STEPS, 0.0, None, proposer)


def _totals(sample: Sample, model: Model) -> Totals:
    """In pieces for the threads. Only the shapes decide on them, so that sums are reproducible."""
    pieces = step_cost(sample.values.size, sample.size, len(model.centers)) / _PIECE_PRODUCTS
    count = 2 ** int(math.log2(min(max(pieces, 1), _MOST_PIECES)))
    ends = np.arange(count + 1) * sample.size // count
    cuts = list(map(slice, ends, ends[1:]))
    return fold(lambda cut: model.totals(sample.values[cut], sample.weights[cut]), cuts)  # type: ignore[no-any-return]
