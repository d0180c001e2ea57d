"""Refinement that does most of its arithmetic on a sample.

On real data FCM creeps along plateaus for many steps. Those are taken on samples of growing size.
Then each pass over all rows is an *anchor*: the difference of its sums from the sample's is the
sample's error there, and FCM goes on in the sample with that error taken off.
"""

import math
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dfcm.arrays import Array
from dfcm.engine.sample import Drawn, Sample
from dfcm.engine.threads import fold
from dfcm.fit.acceleration import Proposal, gain
from dfcm.fit.refine import Progress, Tolerance, descend
from dfcm.models.base import M, Model, Totals

E = lambda k, v: float(os.environ.get(k, v))
_ROWS_PER_CLUSTER, _PER_PAIR = E("RPC", 1024), E("PP", 64)
_FEWEST_PER_CLUSTER = 64
_MOST_SHARE, _MOST_BYTES, _ROW_BYTES = 1 / 4, 24 * 2**20, 32
_GROWTH = 4
_SMALLEST = E("SM", 200)
_LEVEL_GAIN = E("LG", 0.02)
_DAMPING = E("DAMP", 0.64)
_THETA = E("TH", 10)
_INNER = E("INN", 0.03)
_MOST_STEPS = 100
_PIECE_WORK, _MOST_PIECES = 2**22, 8
LOG = []

#: Runs a task where the drawn rows are.
Runner = Callable[[Callable[[Drawn], Any]], Any]


def sample_size(like: Sample, n_rows: int, c: int) -> int:
    """How many of so many rows of this kind to refine c clusters on; 0 where too few would fit."""
    room = _MOST_BYTES / (like.row_bytes + _ROW_BYTES)
    size = min(c * max(_ROWS_PER_CLUSTER, _PER_PAIR * c), _MOST_SHARE * n_rows, room)
    return int(size) if size >= _FEWEST_PER_CLUSTER * c else 0


class Anchors:
    """Proposes the optimum of a sample's objective, once a pass over all rows has corrected it."""

    def __init__(self, run: Runner, size: int, c: int, tolerance: Tolerance) -> None:
        self._run, self._size, self._tolerance = run, size, tolerance
        self._damping = _DAMPING * math.sqrt(c / size)

    def approach(self, model: M) -> M:
        """The model after FCM on samples of growing size."""
        return self._run(partial(_on_growing_samples, model, self._size))  # type: ignore[no-any-return]

    def propose(self, model: Model, totals: Totals, stepped: Model) -> Proposal:
        inner = Tolerance(gain=_INNER * self._tolerance.gain)
        task = partial(_corrected_optimum, model, totals, self._damping, inner, self._size)
        centers, gained = self._run(task)
        beyond = gained - gain(model, totals, stepped, stepped.centers)
        LOG.append(f"[{gained/totals.objective*1e4:.2f} {beyond/totals.objective*1e4:.2f}]")
        return Proposal(centers, _THETA * self._damping * abs(beyond), checked=True)

    def retreat(self) -> None:
        LOG.append("BACK")
        self._damping *= 4


def _on_growing_samples(model: M, size: int, drawn: Drawn) -> M:
    c = len(model.centers)
    if size >= _GROWTH * _SMALLEST * c:
        model = _on_growing_samples(model, size // _GROWTH, drawn)
    tolerance = Tolerance(gain=_LEVEL_GAIN * c / size)
    found = descend(partial(_totals, drawn.first(size)), Progress(model), _MOST_STEPS, tolerance)
    LOG.append(f"{size}:{len(found.objectives)}")
    return found.model


def _corrected_optimum(
    anchor: Model, exact: Totals, damping: float, tolerance: Tolerance, size: int, drawn: Drawn
) -> tuple[Array, float]:
    """The centres, and by how much they lower the corrected objective."""
    sample = drawn.first(size)
    correction = anchor.correction(exact, own := _totals(sample, anchor), damping)

    def corrected(model: Model) -> Totals:
        return (own if model is anchor else _totals(sample, model)) + correction(model)

    found = descend(corrected, Progress(anchor), _MOST_STEPS, tolerance)
    LOG.append(f"in{len(found.objectives)}")
    return found.model.centers, exact.objective - found.objectives[-1]


def _totals(sample: Sample, model: Model) -> Totals:
    """In pieces for the threads. Only the shapes decide on them, so that sums are reproducible."""
    work = sample.values.size * len(model.centers) + 16 * sample.size * len(model.centers)
    count = 2 ** int(math.log2(min(max(work / _PIECE_WORK, 1), _MOST_PIECES)))
    ends = np.arange(count + 1) * sample.size // count
    cuts = list(map(slice, ends, ends[1:]))
    return fold(lambda cut: model.totals(sample.values[cut], sample.weights[cut]), cuts)  # type: ignore[no-any-return]
