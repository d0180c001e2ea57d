"""Whether ellipsoids can be told apart, and whether the rows bear out that they are separate."""

import numpy as np
from scipy.linalg import eigvalsh

from dfcm.arrays import Array
from dfcm.engine.sample import Sample
from dfcm.models.covariances import square
from dfcm.models.mahalanobis import Ellipsoidal

RESOLVED = 2.0  # the least Mahalanobis distance between two centres that tells them apart
_CROSSING = 100  # two ellipses at right angles get there when each is 3.2 times as long as wide
_SHARED = 0.1  # of the smaller cluster's rows; equal Gaussians share this at 3.1 deviations
_VALLEY = 2.0  # standard errors by which the rows must thin out between two clusters
_PLACES, _BANDWIDTH = np.linspace(-0.2, 1.2, 15), 0.12  # with one centre at 0 and the other at 1


def resolves(model: Ellipsoidal) -> bool:
    """Whether each two clusters have centres apart, or else lie across each other."""
    close = np.argwhere(np.triu(~(model.center_distances(model) >= RESOLVED), 1))
    return all(_cross(model, pair) for pair in close)


def are_separate(sample: Sample, model: Ellipsoidal, u: Array) -> bool:
    """Whether each two clusters share few rows, or have a valley in the density between them.

    Otherwise they are pieces of one cluster that is flat, skewed or bent.
    """
    weighted = u * sample.weights[:, None]
    sizes = weighted.sum(axis=0)
    shared = np.triu(weighted.T @ u >= _SHARED * np.minimum.outer(sizes, sizes), 1)
    return all(
        _valley(sample, model, pair, weighted[:, pair].sum(axis=1)) > _VALLEY
        for pair in np.argwhere(shared)
    )


def _covariances(model: Ellipsoidal, pair: Array) -> Array:
    return square(model.features.standardized(model.shapes.covariances[pair]))


def _cross(model: Ellipsoidal, pair: Array) -> bool:
    """Sizes play no part: a tight cluster inside a wide one is how a mixture fits heavy tails."""
    used = np.flatnonzero(model.scales)
    ratios = eigvalsh(*_covariances(model, pair)[:, used[:, None], used]) if len(used) else [1]
    return bool(ratios[-1] >= _CROSSING * ratios[0])


def _valley(sample: Sample, model: Ellipsoidal, pair: Array, weights: Array) -> float:
    """The depth of the deepest valley along Fisher's discriminant, in standard errors."""
    first, second = model.centers[pair]
    apart = (second - first) * model.scales
    direction = np.linalg.solve(_covariances(model, pair).sum(axis=0), apart)
    direction *= model.scales / max(apart @ direction, 1e-300)
    own = weights > 0.01 * sample.weights
    offsets = sample.values[own] - first
    places = np.where(np.isnan(offsets), (second - first) / 2, offsets) @ direction
    bumps = np.exp(-0.5 * ((places - _PLACES[:, None]) / _BANDWIDTH) ** 2) * weights[own]
    density, variance = bumps.sum(axis=1), (bumps**2).sum(axis=1)
    left, right = np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1]
    peaks = np.minimum(left, right)
    errors = np.sqrt((peaks + density) * variance.sum() / max(density.sum(), 1e-300))
    return float(((peaks - density) / np.maximum(errors, 1e-300)).max())
