"""A bounded sample in which every cluster shows, however small it is."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from dfcm.arrays import Array, Matrix
from dfcm.engine import Block, is_lazy
from dfcm.engine.block import as_floats, is_sparse
from dfcm.kernels.draws import uniforms
from dfcm.models import Model
from dfcm.preprocessing import Preprocessing

if TYPE_CHECKING:
    from dfcm.estimators.base import FuzzyClusterer

_ROWS, _VALUES, _FEWEST_ROWS = 5000, 10_000_000, 50
_BY_ROW = "values", "labels", "numbers", "keys", "own_weights"
_ROWS_PER_CLUSTER = 100  # a mean is then known to a tenth of the cluster's spread


@dataclass(frozen=True)
class Quota:
    """A row is drawn at the `rate`, or at a higher one that gives its cluster `each` rows."""

    size: int  # the rows that the rate gives
    rate: float
    each: int

    @classmethod
    def of(cls, n_rows: int, n_values: int, n_clusters: int) -> Quota:
        """For rows that have so many values each."""
        size = min(_ROWS, max(_VALUES // n_values, _FEWEST_ROWS))
        return cls(size, size / n_rows, min(_ROWS_PER_CLUSTER, max(size // n_clusters, 3)))

    def chances(self, counts: Array) -> Array:
        return np.clip(self.each / np.maximum(counts, 1), min(self.rate, 1), 1)


@dataclass(frozen=True)
class Stratified:
    """Raw rows, drawn by cluster."""

    quota: Quota
    n_rows: int  # that they were drawn from, with the empty ones
    counts: Array  # of those with each label; noise comes last
    values: Matrix
    labels: Array
    numbers: Array
    keys: Array  # a row is drawn if this is below its chance
    own_weights: Array
    cells: dict[str, Any]  # Arrow arrays of further columns

    @classmethod
    def draw(cls, quota: Quota, piece: Block, labels: Array, usable: Array, c: int) -> Stratified:
        keys = uniforms(0, piece.start, len(labels))
        counts = np.roll(np.bincount(labels[usable] + 1, minlength=c + 1), -1)
        at = np.flatnonzero(usable & (keys < quota.chances(counts)[labels]))
        weights = np.ones(len(at)) if piece.weights is None else piece.weights[at].astype(float)
        values, numbers = as_floats(piece.values[at]), at + piece.start
        return cls(quota, len(labels), counts, values, labels[at], numbers, keys[at], weights, {})

    def within(self, counts: Array) -> Stratified:
        """The rows that are still drawn where the clusters have so many."""
        kept = np.flatnonzero(self.keys < self.quota.chances(counts)[self.labels])
        cells = {name: own.take(kept) for name, own in self.cells.items()}
        return replace(self, cells=cells, **{name: vars(self)[name][kept] for name in _BY_ROW})

    @property
    def weights(self) -> Array:
        """With these, each cluster's rows stand for all of its rows."""
        drawn = np.bincount(self.labels % len(self.counts), minlength=len(self.counts))
        return self.own_weights * self.counts[self.labels] / drawn[self.labels]  # type: ignore[no-any-return]

    @property
    def is_whole(self) -> bool:
        return bool(len(self.labels) == self.counts.sum())

    @cached_property
    def uniform(self) -> Matrix:
        """The rows that the rate alone would have drawn, and no more than it should."""
        first = np.argsort(self.keys)[: self.quota.size]
        return self.values[np.sort(first[self.keys[first] < self.quota.rate])]


@dataclass
class Draws:
    """The samples of consecutive pieces, which add up to that of the whole.

    A row's key depends only on its number, and a piece keeps all that the whole could want. So the
    sample is the same for any chunks.
    """

    parts: list[Stratified]
    counts: Array

    @classmethod
    def of(cls, sample: Stratified) -> Draws:
        return cls([sample], sample.counts)

    def __add__(self, below: Draws) -> Draws:
        counts = self.counts + below.counts
        return Draws(self.parts + [part.within(counts) for part in below.parts], counts)

    def joined(self) -> Stratified:
        parts = [part.within(self.counts) for part in self.parts]
        own = {name: _stacked([vars(part)[name] for part in parts]) for name in _BY_ROW}
        cells = {name: _stacked([part.cells[name] for part in parts]) for name in parts[0].cells}
        n_rows = sum(part.n_rows for part in parts)
        return Stratified(parts[0].quota, n_rows, self.counts, cells=cells, **own)


def _stacked(parts: list[Any]) -> Any:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    if is_sparse(parts[0]):
        return sparse.vstack(parts, format="csr")
    import pyarrow as pa

    return pa.concat_arrays(parts)


def stratified(model: FuzzyClusterer, X: Any, sample_weight: Any = None) -> Stratified:
    """One pass over anything that the model's `predict` takes."""
    with model._rows(X, sample_weight, names=False) as rows:
        width = X.nnz // rows.n_rows + 1 if is_sparse(X) else rows.n_features
        quota = Quota.of(rows.n_rows, width, model.n_clusters_)
        draw = partial(_of_piece, quota, model._model, model._steps)
        sample: Stratified = rows.seen(transform=None).sum(draw).joined()
    if not len(sample.labels):
        raise ValueError("X has no row with a value.")
    return sample


def _of_piece(quota: Quota, model: Model, steps: Preprocessing, piece: Block) -> Draws:
    fits = model.fits(steps.apply(piece.values))
    usable = (fits.labels >= 0) | (fits.lines[0] > 0)  # noise has a cost, and an empty row none
    usable &= True if piece.weights is None else piece.weights > 0
    return Draws.of(Stratified.draw(quota, piece, fits.labels, usable, len(model.centers)))


def rows_at(table: Any, numbers: Array, n_rows: int, name: str) -> Any:
    """These rows of a frame, series or array that should have `n_rows`, in memory."""
    is_partitioned = hasattr(table, "map_partitions")
    lengths = list(table.map_partitions(len).compute()) if is_partitioned else [table.shape[0]]
    if sum(lengths) != n_rows:
        raise ValueError(
            f"{name} needs a row for each of the {n_rows:,} of X; got {sum(lengths):,}."
        )
    if not is_partitioned:
        taken = table.iloc[numbers] if hasattr(table, "iloc") else table[numbers]
        return taken.compute() if is_lazy(taken) else taken
    starts = np.cumsum([0, *lengths])

    def own_rows(part: Any, partition_info: Any = None) -> Any:
        start, stop = starts[partition_info["number"] :][:2]
        return part.iloc[numbers[(numbers >= start) & (numbers < stop)] - start]

    return table.map_partitions(own_rows, meta=table._meta).compute()
