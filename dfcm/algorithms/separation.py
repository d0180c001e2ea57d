"""Which hard clusters stand apart from the rest, and so are more than a slice of a larger one."""

import numpy as np
from scipy.spatial.distance import cdist

from dfcm.algorithms import local
from dfcm.algorithms.refine import placed
from dfcm.arrays import Array
from dfcm.engine.sample import Sample
from dfcm.kernels import blocks
from dfcm.kernels.euclidean import Euclidean

# Half a Gaussian scores 1.3, and half an interval 1.7. Gaussians 6 deviations apart score 3.
_APART = 2.1
_FEWEST_ROWS = 4
_REPAIRS = 4
_DEARER = 1.25  # how much of the objective that may cost; joining two real clusters costs more


def stand_apart(sample: Sample, hard: Euclidean) -> Array:
    """For each cluster, whether its rows' margins to the next are large for their spread."""
    c, fits = len(hard.centers), blocks.fits(sample.values, hard._replace(noise=0.0))
    labels, weights = fits.labels, sample.weights
    if hard.noise:
        labels = np.where(fits.nearest < hard.noise, labels, -1)
    counts, mass = blocks.sizes(labels, None, c), blocks.sizes(labels, weights, c) + 1e-300
    # A row draws its own centre toward it, which with many features would pass for a margin.
    without_itself = np.maximum(1 - weights / mass[labels], 0.1)
    margins = fits.second - fits.nearest / without_itself**2
    margins /= np.abs(margins).max() or 1
    mean = blocks.sizes(labels, weights * margins, c) / mass
    variance = blocks.sizes(labels, weights * margins**2, c) / mass - mean**2
    return (
        (counts >= min(_FEWEST_ROWS, sample.size // c))
        & (mean > 0)
        & (mean**2 > _APART**2 * variance)
        & (c > 1)
    )


def true_clusters(
    sample: Sample, hard: Euclidean, fill: Array, seed: int
) -> tuple[Euclidean, Array]:
    """A k-means solution with as many clusters standing apart as can be found, and which they are.

    k-means may gain more from halving a large cluster than from finding a small one. So where
    some clusters stand apart but not all, solve for twice as many and merge the closest.
    """
    c, apart = len(hard.centers), stand_apart(sample, hard)
    if not (0 < c - apart.sum() <= max(3, 0.8 * c) and 1 < c <= sample.size / (4 * _FEWEST_ROWS)):
        return hard, apart
    limit, other, found = _DEARER * local.objective(sample, hard), hard, apart.sum()
    for turn in range(_REPAIRS):
        many, _ = local.swapped(sample, local.blank(hard, 2 * c, fill), seed + turn, seeding=True)
        if turn:  # keep what the last turn found
            both = placed(hard, np.concatenate([other.centers, many.centers]))
            many, _ = local.settled(sample, both, tol=1e-2)
        other, objective = local.settled(sample, _merged(sample, many, c))
        more = stand_apart(sample, other)
        if objective > limit or more.sum() <= found:
            break
        found = more.sum()
        if found > 0.75 * c:
            hard, apart = other, more
        if found == c:
            break
    return hard, apart


def protected(apart: Array) -> Array:
    """The clusters that must keep a centre.

    Where few stand apart, as in a photograph, the data is a continuum and the objective decides.
    Where nearly all do, the rest most likely failed the test for want of rows.
    """
    share = apart.sum() / len(apart)
    return (apart & (share >= 0.75)) | (share > 0.9)  # type: ignore[no-any-return]


def _merged(sample: Sample, many: Euclidean, c: int) -> Euclidean:
    fits, centers = blocks.fits(sample.values, many), many.centers.copy()
    counts = blocks.sizes(fits.labels, None, len(centers)) + 1e-9
    variance = local.quantile(fits.nearest, 0.5)
    while len(centers) > c:
        # The mean of few rows is far from everything by chance alone.
        squares = (
            cdist(centers, centers, "sqeuclidean") - variance / counts - variance / counts[:, None]
        )
        np.fill_diagonal(squares, np.inf)
        i, k = np.unravel_index(squares.argmin(), squares.shape)
        counts[i] += counts[k]
        centers[i] += (centers[k] - centers[i]) * counts[k] / counts[i]
        centers, counts = np.delete(centers, k, axis=0), np.delete(counts, k)
    return placed(many, centers)


def keeps(model: Euclidean, hard: Euclidean, apart: Array) -> bool:
    """Whether each cluster that stands apart still has a centre."""
    served = np.zeros(len(apart), bool)
    served[cdist(model.centers, hard.centers).argmin(axis=1)] = True
    return bool(served[apart].all())


def keepers(model: Euclidean, hard: Euclidean, apart: Array) -> Array:
    """Which of the model's centres are those."""
    mask = np.zeros(len(model.centers), bool)
    mask[cdist(hard.centers[apart], model.centers).argmin(axis=1)] = True
    return mask
