"""The clusters' covariances: from sums to moments, and from covariances to their factors.

They are arrays of (clusters, features, features), or of (clusters, 1, features) where only the
diagonals are held.
"""

from typing import NamedTuple

import numpy as np

from dfcm.arrays import Array

_FLOOR = 1e-9  # of a standardised variance; a feature may be constant within every cluster
_ROUNDING = 1e-12  # of a sum of squares
_MOST_LINKED = 64  # features; among more, correlations are mostly noise, and cost p cubed
_SPARSE = 20  # rows; a feature is sparse as far as so many rows would all lack it
_UNSEEN = 1e-6  # a direction that a smaller share of a cluster's rows has is not known


def is_diagonal(matrices: Array) -> bool:
    return bool(matrices.shape[-2] == 1)


def diagonals(matrices: Array) -> Array:
    """A view of each matrix's diagonal, which can be written to."""
    return matrices[..., 0, :] if is_diagonal(matrices) else np.einsum("...ff->...f", matrices)


def square(matrices: Array) -> Array:
    """Whole matrices, however they are held."""
    return matrices * np.eye(matrices.shape[-1]) if is_diagonal(matrices) else matrices


def held(matrices: Array, diagonal: bool) -> Array:
    """Only their diagonals if that is asked, or else as they are."""
    return diagonals(matrices)[..., None, :] if diagonal else matrices


def outer(vectors: Array, like: Array) -> Array:
    """Each vector's product with itself, held as `like` is."""
    return vectors[..., None, :] * (
        vectors[..., None, :] if is_diagonal(like) else vectors[..., None]
    )


def sparsity(lacking: Array, mass: Array) -> Array:
    """Near 1 for a feature that few rows have, and near 0 for one that a third or more have."""
    return (lacking / np.maximum(mass, 1e-300)) ** _SPARSE


def _factored(matrices: Array) -> tuple[Array, Array]:
    """Each matrix's Cholesky factor, held as the matrix is, and its log-determinant."""
    roots = np.sqrt(matrices) if is_diagonal(matrices) else np.linalg.cholesky(matrices)
    return roots, 2 * np.log(diagonals(roots)).sum(axis=-1)


class Features(NamedTuple):
    """What all clusters know of each feature."""

    scales: Array  # multiply to standardise; 0 sets a feature aside
    floors: Array  # the least variance in a cluster, for features on a grid

    @property
    def n_used(self) -> int:
        return int(np.count_nonzero(self.scales))

    @property
    def wide(self) -> bool:
        """Whether they are too many for full covariances."""
        return self.n_used > _MOST_LINKED

    @property
    def spreads(self) -> Array:
        return np.divide(1, self.scales, out=np.zeros(len(self.scales)), where=self.scales > 0)

    @property
    def unitless(self) -> "Features":
        """The same of standardised rows."""
        return Features((self.scales > 0) * 1.0, self.floors * self.scales**2)

    def standardized(self, covariances: Array) -> Array:
        """In units of the features' spread, and positive definite.

        A feature that is set aside has variance 1 and no links, so a determinant ignores it.
        """
        scaled = covariances * outer(self.scales, covariances)
        variances = diagonals(scaled)
        variances += np.where(self.scales > 0, _FLOOR * (1 + variances), 1)
        return scaled

    def widened(self, covariances: Array) -> Array:
        """Without the floors, a cluster on one value of a flag would beat any real one.

        Half of each is added, which is the variance of rounding. It keeps a cluster from lying on
        a diagonal of the grid, where two flags are equal.
        """
        variances = diagonals(covariances := covariances.copy())
        np.maximum(variances + self.floors / 2, self.floors, out=variances)
        return covariances

    def shrunk(self, scatters: Array, rows: Array, target: Array) -> Array:
        """Each cluster's scatter with p + 2 rows of `target` added, so that few rows give one."""
        trust = (rows / (rows + self.n_used + 2))[:, None, None]
        return trust * scatters + (1 - trust) * target  # type: ignore[no-any-return]

    def whitened(self, points: Array, covariance: Array) -> Array:
        """The points in coordinates where this covariance is a unit sphere."""
        whitener = Shapes.of(covariance[None], self).whiteners[0]
        return points * whitener if is_diagonal(whitener) else points @ whitener.T  # type: ignore[no-any-return]

    def log_determinants(self, covariances: Array) -> Array:
        return _factored(self.standardized(covariances))[1]


class Shapes(NamedTuple):
    """The clusters' covariances, and their factors."""

    covariances: Array  # in the input's units
    whiteners: Array
    precisions: Array
    log_determinants: Array  # of standardised features, so that units play no part

    @property
    def diagonal(self) -> bool:
        return is_diagonal(self.covariances)

    @classmethod
    def of(cls, covariances: Array, features: Features) -> "Shapes":
        roots, log_determinants = _factored(features.standardized(covariances))
        if is_diagonal(roots):
            whiteners = features.scales / roots
            precisions = whiteners**2
        else:
            whiteners = np.linalg.inv(roots) * (np.tri(len(features.scales)) * features.scales)
            precisions = whiteners.transpose(0, 2, 1) @ whiteners
        return cls(np.ascontiguousarray(covariances), whiteners, precisions, log_determinants)

    @classmethod
    def spheres(cls, c: int, features: Features, diagonal: bool = False) -> "Shapes":
        """Clusters that are round once the features are standardised."""
        variances = np.tile(features.spreads**2, (c, 1, 1))
        return cls.of(variances if diagonal else square(variances), features)

    def squared(self) -> "Shapes":
        """The same, held as whole matrices."""
        covariances, whiteners, precisions = map(square, self[:3])
        return Shapes(covariances, whiteners, precisions, self.log_determinants)

    def observed_steps(self, steps: Array, missed: Array) -> Array:
        """The centres' steps to the mean of what was observed, from EM's.

        EM fills gaps from the old centre, so it goes only the share of the way that was observed.
        `missed` is the mean conditional covariance of each cluster's gaps.
        """
        if self.diagonal:
            return steps * _gains(1 - (missed * self.precisions)[:, 0])
        # Only the features that have gaps are affected, and they are often few.
        gappy = np.flatnonzero(diagonals(missed).any(axis=0))
        among = np.ix_(np.arange(len(steps)), gappy, gappy)
        roots, missed = np.linalg.cholesky(self.precisions[among]), missed[among]
        lacking, axes = np.linalg.eigh(roots.mT @ missed @ roots)
        slopes = np.linalg.solve(roots, self.precisions[:, gappy] @ steps[..., None])
        further = axes @ (axes.mT @ slopes * _gains(1 - lacking)[..., None])
        steps = steps.copy()
        steps[:, gappy] += (missed @ roots @ further)[..., 0]
        return steps


def _gains(seen: Array) -> Array:
    return 1 / np.where(seen > _UNSEEN, seen, 1)


class Moments(NamedTuple):
    """Each cluster's weight, mean and covariance."""

    mass: Array
    means: Array
    scatters: Array

    @classmethod
    def of(cls, centers: Array, sums: Array) -> "Moments":
        """From sums that were taken about `centers`."""
        mass = sums[:, -1, -1]
        scaled = sums / np.where(mass > 0, mass, 1)[:, None, None]
        shift, products = scaled[:, -1, :-1], scaled[:, :-1, :-1]
        scatters = products - outer(shift, products)
        # Far from the centre this difference is blurred by rounding. A variance within the blur is
        # none, as of equal rows, and the others gain it, so that the matrix stays positive.
        variances, blur = diagonals(scatters), _ROUNDING * diagonals(products)
        varies = variances > blur
        variances += blur
        return cls(mass, centers + shift, scatters * outer(varies, products))

    @property
    def pooled(self) -> Array:
        return np.einsum("i,ifg->fg", self.mass / self.mass.sum(), self.scatters)  # type: ignore[no-any-return]

    @property
    def total(self) -> Array:
        """The covariance of all clusters' rows together."""
        offsets = self.means - np.average(self.means, axis=0, weights=self.mass)
        return self._replace(scatters=self.scatters + outer(offsets, self.scatters)).pooled

    def observed(
        self, lacking: Array, filled: Array, overall: Array, row_weight: float
    ) -> "Moments":
        """With no correlations for a sparse feature, and the variance of its observed values.

        Its filled gaps only repeat the last step's covariance, which would then hardly move. Few
        values are drawn toward the pooled variance, and that toward the `overall` one. `lacking` is
        the weight of each cluster's gaps, and `filled` the variance that they were given.
        """

        def drawn(squares: Array, gaps: Array, mass: Array, target: Array) -> tuple[Array, Array]:
            sparse = sparsity(gaps, mass)
            prior = _SPARSE * row_weight * sparse
            return (squares + prior * target) / np.maximum(mass - gaps + prior, 1e-300), sparse

        mass = self.mass[:, None]
        lacking = np.minimum(lacking, mass)
        squares = np.maximum(mass * diagonals(self.scatters) - lacking * filled, 0)
        pooled, _ = drawn(squares.sum(axis=0), lacking.sum(axis=0), mass.sum(axis=0), overall)
        variances, sparse = drawn(squares, lacking, mass, pooled)
        scatters = self.scatters * outer(1 - sparse, self.scatters)
        diagonals(scatters)[:] += sparse * (2 - sparse) * variances
        return self._replace(scatters=scatters)

    def held(self, diagonal: bool) -> "Moments":
        """With only the diagonals of its scatters, if that is asked."""
        return self._replace(scatters=held(self.scatters, diagonal))

    def joined(self, first: Array, second: Array) -> "Moments":
        """The moments of each of the `first` clusters together with its `second`."""
        mass, means, scatters = self
        both = mass[first] + mass[second]
        share, apart = mass[second] / np.where(both > 0, both, 1), means[second] - means[first]
        t = share[:, None, None]
        within = (1 - t) * scatters[first] + t * scatters[second]
        between = t * (1 - t) * outer(apart, scatters)
        return Moments(both, means[first] + share[:, None] * apart, within + between)

    def merged(self, i: int, k: int) -> "Moments":
        """The moments after cluster k has joined cluster i, which comes before it."""
        merged = Moments(*(np.delete(moment, k, axis=0) for moment in self))
        for moment, joint in zip(merged, self.joined(np.array([i]), np.array([k])), strict=True):
            moment[i] = joint[0]
        return merged
