"""Clustering a sample that is in memory."""

import numpy as np
from scipy.spatial.distance import cdist

from dfcm.algorithms.refine import placed
from dfcm.arrays import Array
from dfcm.engine.block import is_sparse
from dfcm.engine.sample import Sample
from dfcm.kernels import blocks
from dfcm.kernels.blocks import Model
from dfcm.kernels.euclidean import Euclidean

HARD = 1.0  # the m of k-means, whose centres cannot collapse onto each other


def new_seed(rng: np.random.Generator) -> int:
    return int(rng.bit_generator.random_raw()) >> 2


def middle(sample: Sample) -> Array:
    """A rough median of each column, which outliers do not move."""
    p = sample.values.shape[1]
    if is_sparse(sample.values):
        return np.zeros(p)
    few = sample.values[:: max(1, sample.size // 32)]
    columns = np.sort(sample.values if np.isnan(few).any() else few, axis=0)  # gaps sort last
    median = columns[(columns == columns).sum(axis=0) // 2, np.arange(p)]
    return np.where(median == median, median, 0).astype(np.float64)


def blank(like: Euclidean, c: int, fill: Array) -> Euclidean:
    """A model of c clusters to be seeded; a seed with gaps takes `fill` there."""
    return Euclidean(np.broadcast_to(fill, (c, len(fill))), *like[1:])


def seeded(sample: Sample, model: Euclidean, seed: int, steps: int = 0) -> Euclidean:
    """Greedy k-means++ for a blank model, and then some steps."""
    return blocks.search(*sample[:2], model, seeding=True, steps=steps, tol=1e-2, seed=seed)[0]


def random_rows(sample: Sample, model: Euclidean, seed: int) -> Euclidean:
    """Random rows as the centres of a blank model."""
    c, odds = len(model.centers), sample.weights / sample.weights.sum()
    picks = np.random.default_rng(seed).choice(sample.size, c, replace=sample.size < c, p=odds)
    rows = sample.values[picks].toarray() if is_sparse(sample.values) else sample.values[picks]
    return placed(model, np.where(np.isnan(rows), model.centers, rows))


def settled(sample: Sample, model: Euclidean, tol: float = 1e-4) -> tuple[Euclidean, float]:
    """Plain FCM until the objective falls by less than `tol` of itself in a step."""
    return blocks.search(*sample[:2], model, steps=100, tol=tol)


def swapped(
    sample: Sample,
    model: Euclidean,
    seed: int,
    *,
    seeding: bool = False,
    rounds: int = 1,
    fixed: Array | None = None,
) -> tuple[Euclidean, float]:
    """Swap search: move the least missed centre to the worst fitted rows, while that helps.

    It stops after `rounds` rounds of failures. Centres marked as `fixed` are not swapped.
    """
    swaps = {"rounds": rounds, "fixed": fixed, "seed": seed}
    return blocks.search(*sample[:2], model, seeding=seeding, steps=30, tol=2e-4, **swaps)  # type: ignore[arg-type]


def objective(sample: Sample, model: Model) -> float:
    return blocks.assign(sample.values, sample.weights, model)


def labels_of(sample: Sample, model: Model) -> Array:
    labels = np.empty(sample.size, np.int32)
    blocks.assign(sample.values, None, model, labels)
    return labels


def quantile(values: Array, share: float) -> float:
    """The value of that rank; `np.quantile` takes longer than a small fit."""
    rank = int(share * (len(values) - 1))
    return float(np.partition(values, rank)[rank])


def neighbor_distances(centers: Array) -> Array:
    distances = cdist(centers, centers)
    distances.flat[:: len(centers) + 1] = np.inf
    return distances.min(axis=1)  # type: ignore[no-any-return]


def resolutions(sample: Sample) -> Array:
    """Each feature's step, where it lies on a grid as counts, scores and flags do; or else 0."""
    if is_sparse(sample.values):
        return np.zeros(sample.values.shape[1])
    steps = np.diff(np.sort(sample.values, axis=0), axis=0).astype(np.float64)
    # One odd value makes no grid: a step counts if the value on each side of it comes twice.
    repeated = (steps[1:-1] > 0) & (steps[:-2] == 0) & (steps[2:] == 0)
    least = np.where(steps > 0, steps, np.inf).min(axis=0, initial=np.inf)
    return np.where(repeated.any(axis=0), least, 0.0)
