"""`partial_fit`: divide and conquer on a stream's first rows, and then a step for each batch."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.base import clone

from dfcm.arrays import Array
from dfcm.engine import Block, Rows, open_rows
from dfcm.engine.sample import Sample, join
from dfcm.findings import Finding
from dfcm.fit import predict, stream
from dfcm.fit.refine import piece_totals
from dfcm.models.base import Model, Totals, stored_numbers
from dfcm.selection.diagnosis import about_outliers
from dfcm.selection.outliers import dominant_rows
from dfcm.start.matching import partners
from dfcm.start.pilot import enough_rows

if TYPE_CHECKING:
    from dfcm.estimators.base import FuzzyClusterer

# The start is found among so many rows. A cluster with a thousandth of them still shows.
_START_ROWS, _START_BYTES, _TIMES_ENOUGH = 2**14, 2**25, 12
_GAUGED_ROWS = 100  # show how much memory a row takes
_GROWTH = 2  # of the rows from one start to the next, while they are fewer than that
_MOSTLY = 0.75  # of the rows so far must be at hand for a new start; a loaded model has none


class Stream(NamedTuple):
    """What is kept of the batches so far."""

    totals: Totals  # at the model's centres
    n_rows: int
    n_wanted: int = 0  # the rows among which the start is final
    n_started: int = 0  # the rows at the last start
    kept: tuple[Sample, ...] = ()  # the batches until then; never saved
    n_kept: int = 0  # the rows that they stand for

    @property
    def is_starting(self) -> bool:
        return self.n_rows < self.n_wanted

    @property
    def start_is_due(self) -> bool:
        has_grown = self.n_rows >= min(_GROWTH * self.n_started, self.n_wanted)
        return has_grown and self.n_kept >= _MOSTLY * self.n_rows

    def with_batch(self, rows: Rows, seed: int) -> Stream:
        counted = self._replace(n_rows=self.n_rows + rows.n_rows)
        if not self.is_starting:
            return counted
        values, weights, numbers = rows.draw(self.n_wanted, seed)
        weights = weights * max(1, rows.n_rows // self.n_wanted)
        kept = (*self.kept, Sample(values, weights, numbers + self.n_kept))
        return counted._replace(kept=kept, n_kept=self.n_kept + rows.n_rows)

    def with_totals(self, totals: Totals) -> Stream:
        return self._replace(totals=totals) if self.is_starting else Stream(totals, self.n_rows)

    def to_dict(self) -> dict[str, Any]:
        return vars(self.totals) | {name: getattr(self, name) for name in self._fields[1:4]}

    @classmethod
    def from_dict(cls, stored: dict[str, Any], model: Model) -> Stream:
        sums = stored_numbers(stored, "sums", model.totals(model.centers, None).sums.shape)
        totals = Totals(sums, float(stored["objective"]))
        return cls(totals, int(stored["n_rows"]), int(stored["n_wanted"]), int(stored["n_started"]))


def begin(estimator: FuzzyClusterer, rows: Rows, seed: int) -> list[Finding]:
    """Open the stream after a fit of its first batch. Returns the findings worth a warning."""
    model, n_wanted = estimator._model, 0
    totals = rows.seen(excluded=estimator.stray_rows_).sum(partial(piece_totals, model))
    if isinstance(estimator.init, str):
        few = rows.draw(_GAUGED_ROWS, seed)
        enough = enough_rows(few, len(model.centers))
        ample = max(_START_ROWS, _TIMES_ENOUGH * enough)
        n_wanted = max(enough, min(ample, int(_START_BYTES / few.row_bytes)))
    state = Stream(totals, 0, n_wanted, rows.n_rows).with_batch(rows, seed)
    estimator._stream = state.with_totals(totals)
    return [] if state.is_starting else estimator.findings_


def go_on(estimator: FuzzyClusterer, rows: Rows, seed: int) -> list[Finding]:
    """Take in a batch. Returns the findings that are worth a warning."""
    model = estimator._model
    state = estimator._stream or _after_a_fit(estimator, rows)
    past, n_before, state = state.totals, state.n_rows, state.with_batch(rows, seed)
    if state.start_is_due:
        totals = _start_again(estimator, join(state.kept), state.n_rows / state.n_kept)
        estimator._stream = state._replace(n_started=state.n_rows).with_totals(totals)
        estimator.labels_ = predict.tally(rows, estimator._model, keep_labels=True)[2]
        return [] if state.is_starting else estimator.findings_

    run, totals = stream.absorb(rows, model, past, n_before, estimator.max_iter)
    outliers = np.empty(0, np.int64)
    if run.objectives[0] > 2 * past.objective:  # or else no single row can outweigh the past
        outliers = dominant_rows(rows, model, past.objective, n_before)
    if len(outliers):
        rows = rows.seen(excluded=outliers)
        run, totals = stream.absorb(rows, model, past, n_before, estimator.max_iter)
    _, sizes, estimator.labels_ = predict.tally(rows, run.model, keep_labels=True)
    estimator._adopt(run.model, estimator.preprocessing_)
    estimator._stream = state.with_totals(totals)
    estimator.cluster_sizes_ = estimator.cluster_sizes_ + sizes
    estimator.objective_, estimator.stray_rows_ = totals.objective, outliers
    estimator.n_iter_, estimator.converged_ = len(run.objectives), run.converged
    estimator.objective_history_ = np.array([*run.objectives, totals.objective][1:])
    found = about_outliers(outliers)
    estimator.findings_ = found + _lasting(estimator.findings_)
    return found


def _after_a_fit(estimator: FuzzyClusterer, rows: Rows) -> Stream:
    """`fit` keeps no totals, so the batch shows how fuzzy its rows were."""
    model, sizes = estimator._model, estimator.cluster_sizes_
    weight = float(rows.sum(_weight)) or 1
    each = stream.fuzzy_mass(rows, model) / weight or 1
    totals = stream.totals_at_centers(model, sizes, estimator.objective_, each)
    return Stream(totals, round(sizes.sum() * rows.n_rows / weight))


def _weight(piece: Block) -> float:
    return piece.stop - piece.start if piece.weights is None else float(piece.weights.sum())


def _start_again(estimator: FuzzyClusterer, kept: Sample, scale: float) -> Totals:
    """Fit the kept rows afresh. Each cluster takes the number of the one that it replaces."""
    twin, old = clone(estimator), estimator._model
    twin._fit_quietly(kept.values, kept.weights)
    same = twin.n_clusters_ == len(old.centers)
    order: Array = partners(old, twin._model) if same else np.arange(twin.n_clusters_)
    estimator._adopt(model := twin._model.reordered(order), estimator.preprocessing_)
    with open_rows(kept.values, kept.weights * scale) as rows:
        totals: Totals = rows.seen(excluded=twin.stray_rows_).sum(partial(piece_totals, model))
    for name in "n_iter_", "converged_", "objective_history_", "count_scores_":
        setattr(estimator, name, getattr(twin, name))
    estimator.cluster_sizes_ = twin.cluster_sizes_[order] * scale
    estimator.objective_, estimator.findings_ = totals.objective, _lasting(twin.findings_)
    estimator.stray_rows_ = twin.stray_rows_[:0]
    return totals


def _lasting(findings: list[Finding]) -> list[Finding]:
    """Those that name neither rows of one batch nor clusters by their sizes then."""
    return [finding for finding in findings if finding.code not in ("outliers", "tiny_clusters")]
