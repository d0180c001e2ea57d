"""Whether the rows form separate groups, a continuum, or nothing that clusters could describe."""

from typing import Literal, NamedTuple

import numpy as np

from dfcm.arrays import Array
from dfcm.engine.block import as_dense, is_sparse
from dfcm.engine.sample import Sample
from dfcm.models.base import M, Model
from dfcm.selection.comparison import Score, Solution, scored
from dfcm.selection.shuffle import shuffle_test
from dfcm.selection.valleys import Valleys, valley_test

_LEVEL = 0.05  # of the valley test; its p-value is an upper bound, so false alarms are far rarer
_SPARE_COLUMNS = 32  # beyond one for each cluster; ties in the less telling columns do no harm
# A column has ties if, among so many rows, this share of the values repeat another.
_PROBED_ROWS, _REPEATED = 256, 0.1


class Evidence(NamedTuple):
    """What a sample says of the data, and the figures behind that.

    Attributes
    ----------
    verdict : {"groups", "continuum", "none"}
        "groups" if three quarters of the clusters stand apart, or `p_value` is below 0.05.
        Otherwise "continuum" if `beats_shuffled`, and else "none".
    n_clusters : int
        The clusters that were examined: the model's, or two if it has only one.
    n_apart : int
        Those that stand apart from all the others.
    valley_density : float
        The density of rows midway between neighbouring centres, over that at the lesser centre.
        It is near 0 between separate groups, and about 1 or more in a continuum.
    p_value : float
        A bound on the chance of valleys as clear as these in data with one mode.
    explained, explained_shuffled : float
        The share of the variance that k-means (with up to 12 clusters, or the model's count if
        that is more) explains in rows that it has not seen, and in the same rows
        with each column shuffled.
    beats_shuffled : bool
        Whether the first is clearly greater, so that the features vary together.
    """

    verdict: Literal["groups", "continuum", "none"]
    n_clusters: int
    n_apart: int
    valley_density: float
    p_value: float
    explained: float
    explained_shuffled: float
    beats_shuffled: bool


def weigh(sample: Sample, uniform: Sample, hard: Solution[M], seed: int) -> Evidence:
    """The evidence for a hard solution. `sample` may be drawn by importance, and `uniform` not."""
    rng, c = np.random.default_rng(seed), len(hard.model.centers)
    shuffle = shuffle_test(uniform, hard.model.plain, rng)
    sample, score = _without_ties(sample, hard, rng)
    valleys = valley_test(sample, hard.model.plain, rng)
    groups = score.separated or _has_valleys(valleys)
    verdict: Literal["groups", "continuum", "none"]
    verdict = "groups" if groups else "continuum" if shuffle.passed else "none"
    figures = valleys.density, valleys.p_value, shuffle.real, shuffle.chance, shuffle.passed
    return Evidence(verdict, c, score.n_apart, *figures)


def is_lacking(sample: Sample, uniform: Sample | None, hard: Solution[M], seed: int) -> bool:
    """Whether `weigh` would say "none". A fit asks this, so it stops at the first test that passes.

    Without a `uniform` sample only groups count. Nothing is lacking where there is nothing to
    judge: one cluster, a cluster for each distinct row, or one feature, which no shuffle changes.
    """
    if 1 in hard.model.centers.shape or hard.score.exact:
        return False
    rng, plain = np.random.default_rng(seed), hard.model.plain

    def groups() -> bool:
        untied, score = _without_ties(sample, hard, rng)
        return score.separated or _has_valleys(valley_test(untied, plain, rng))

    def continuum() -> bool:
        return uniform is not None and shuffle_test(uniform, plain, rng).passed

    return not (groups() or continuum() if hard.score.separated else continuum() or groups())


def _has_valleys(valleys: Valleys) -> bool:
    return valleys.p_value < _LEVEL


def _without_ties(
    sample: Sample, hard: Solution[M], rng: np.random.Generator
) -> tuple[Sample, Score]:
    """The sample with values on a grid spread over their steps, and the solution's score there.

    Otherwise each value of a count or a flag would be a mode of its own.
    """
    columns = _tied_columns(sample, hard.model)
    if not len(columns):
        return sample, hard.score
    old = _dense_columns(sample, columns)
    new = np.column_stack([_spread(column, rng) for column in old.T])
    if is_sparse(sample.values):
        from scipy.sparse import csr_array

        rows, places = np.indices(new.shape).reshape(2, -1)
        moves = np.nan_to_num(new - old).ravel(), (rows, columns[places])
        values = sample.values + csr_array(moves, shape=sample.values.shape)
    else:
        values = sample.values.astype(np.float64)
        values[:, columns] = new
    sample = sample._replace(values=values)
    return sample, scored(sample, hard.model).score


def _tied_columns(sample: Sample, model: Model) -> Array:
    """Those with ties, among the columns in which the centres differ most."""
    spans = np.ptp(model.centers * model.scales, axis=0)
    columns = np.argsort(-spans, kind="stable")[: len(model.centers) + _SPARE_COLUMNS]
    few = sample.take(slice(None, None, max(1, sample.size // _PROBED_ROWS)))
    ordered = np.sort(_dense_columns(few, columns), axis=0)
    return columns[(ordered[1:] == ordered[:-1]).sum(axis=0) > _REPEATED * few.size]  # type: ignore[no-any-return]


def _dense_columns(sample: Sample, columns: Array) -> Array:
    return as_dense(sample.values[:, columns]).astype(np.float64, copy=False)


def _spread(column: Array, rng: np.random.Generator) -> Array:
    """Each value anywhere up to halfway to the next ones, but not far into a wide gap."""
    levels = np.unique(column[column == column])
    if len(levels) < 2:
        return column
    steps = np.diff(levels)
    down, up = np.concatenate([steps[:1], steps]), np.concatenate([steps, steps[-1:]])
    down, up = np.minimum(down / 2, up), np.minimum(up / 2, down)
    at = levels[:-1].searchsorted(column)
    return column + rng.random(len(column)) * (down + up)[at] - down[at]  # type: ignore[no-any-return]
