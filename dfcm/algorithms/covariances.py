"""Clusters as ellipsoids: from sums to covariances, and from covariances to a distance."""

import numpy as np

from dfcm.arrays import Array
from dfcm.kernels.mahalanobis import Mahalanobis

_FLOOR = 1e-9  # of a standardised variance; a feature may be constant within every cluster


def ellipsoids(
    centers: Array,
    m: float,
    covariances: Array,
    scales: Array,
    shrinkage: float,
    log_determinant: bool,
    floors: Array | None = None,
) -> Mahalanobis:
    """The distance that these covariances define. Determinants are of standardised features."""
    c, p = centers.shape
    used = np.flatnonzero(scales)
    factors = np.linalg.cholesky(standardized(covariances, scales))
    log_determinants = 2 * np.log(np.einsum("iff->if", factors)).sum(axis=1)
    whiteners = np.zeros((c, p, p))
    whiteners[:, used[:, None], used] = np.tril(np.linalg.inv(factors)) * scales[used]
    precisions = whiteners.transpose(0, 2, 1) @ whiteners
    if log_determinant:
        volumes, offsets = np.ones(c), log_determinants
    else:
        volumes, offsets = np.exp(log_determinants / max(1, len(used))), np.zeros(c)
    given = np.ascontiguousarray(centers), m, np.ascontiguousarray(covariances), scales
    rule = shrinkage, log_determinant, np.zeros(p) if floors is None else floors
    return Mahalanobis(*given, *rule, whiteners, precisions, volumes, offsets)


def spheres(
    centers: Array, m: float, scales: Array, shrinkage: float, log_determinant: bool, floors: Array
) -> Mahalanobis:
    """Clusters that are round once the features are standardised."""
    variances = np.divide(1, scales**2, out=np.zeros(len(scales)), where=scales > 0)
    covariances = np.tile(np.diag(variances), (len(centers), 1, 1))
    return ellipsoids(centers, m, covariances, scales, shrinkage, log_determinant, floors)


def standardized(covariances: Array, scales: Array) -> Array:
    """Covariances of the features in use, in units of their spread, and positive definite."""
    used = np.flatnonzero(scales)
    scaled = covariances[:, used[:, None], used] * scales[used] * scales[used, None]
    floors = _FLOOR * (1 + np.einsum("iff->if", scaled))
    return scaled + floors[:, :, None] * np.eye(len(used))  # type: ignore[no-any-return]


def moments(centers: Array, sums: Array) -> tuple[Array, Array, Array]:
    """Each cluster's mass, mean and covariance, from sums taken about `centers`."""
    mass = sums[:, -1, -1]
    scaled = sums / np.where(mass > 0, mass, 1)[:, None, None]
    shift = scaled[:, :-1, -1]
    return mass, centers + shift, scaled[:, :-1, :-1] - shift[:, :, None] * shift[:, None, :]


def pooled(mass: Array, scatters: Array) -> Array:
    return np.einsum("i,ifg->fg", mass / mass.sum(), scatters)  # type: ignore[no-any-return]


def shrunk(like: Mahalanobis, mass: Array, means: Array, scatters: Array) -> Mahalanobis:
    """Draw each covariance toward the pooled variances, so that few rows still give one."""
    target = np.diag(pooled(mass, scatters).diagonal())
    covariances = (1 - like.shrinkage) * scatters + like.shrinkage * target
    return ellipsoids(means, like.m, floored(covariances, like.floors), *like[3:7])


def floored(covariances: Array, floors: Array) -> Array:
    """Without a floor, a cluster on one value of a flag or a count would beat any real one."""
    lacking = np.maximum(floors - np.einsum("iff->if", covariances), 0)
    return covariances + lacking[:, :, None] * np.eye(len(floors))  # type: ignore[no-any-return]


def step_ellipsoids(model: Mahalanobis, sums: Array) -> Mahalanobis:
    return shrunk(model, *moments(model.centers, sums))


def separations(model: Mahalanobis) -> Array:
    """For each pair of clusters, the Mahalanobis distance of their centres; infinite for i = k."""
    c = len(model.centers)
    covariances = standardized(model.covariances, model.scales)
    centers = (model.centers * model.scales)[:, model.scales > 0]
    deltas = np.full((c, c), np.inf)
    for i in range(c - 1):
        apart, shared = centers[i + 1 :] - centers[i], (covariances[i + 1 :] + covariances[i]) / 2
        squares = (apart * np.linalg.solve(shared, apart[:, :, None])[:, :, 0]).sum(axis=1)
        deltas[i, i + 1 :] = deltas[i + 1 :, i] = np.sqrt(np.maximum(squares, 0))
    return deltas
