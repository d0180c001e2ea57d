"""Clusters as ellipsoids: from sums to covariances, and from covariances to a distance."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from dfcm.arrays import Array, Matrix
from dfcm.kernels.mahalanobis import Ellipsoids
from dfcm.models.base import HARD, stored_numbers
from dfcm.models.fused import Fused

_FLOOR = 1e-9  # of a standardised variance; a feature may be constant within every cluster


class Features(NamedTuple):
    """What all clusters know of each feature."""

    scales: Array  # multiply to standardise; 0 sets a feature aside
    floors: Array  # the least variance in a cluster, for features on a grid

    def standardized(self, covariances: Array) -> Array:
        """Covariances of the features in use, in units of their spread, and positive definite."""
        used = np.flatnonzero(self.scales)
        scaled = covariances[:, used[:, None], used] * self.scales[used] * self.scales[used, None]
        floors = _FLOOR * (1 + np.einsum("iff->if", scaled))
        return scaled + floors[:, :, None] * np.eye(len(used))  # type: ignore[no-any-return]

    def floored(self, covariances: Array) -> Array:
        """Without a floor, a cluster on one value of a flag or a count would beat any real one."""
        lacking = np.maximum(self.floors - np.einsum("iff->if", covariances), 0)
        return covariances + lacking[:, :, None] * np.eye(len(self.floors))  # type: ignore[no-any-return]


class Shapes(NamedTuple):
    """The clusters' covariances, and their factors."""

    covariances: Array  # (clusters, features, features), in the input's units
    whiteners: Array
    precisions: Array
    log_determinants: Array  # of standardised features, so that units play no part

    @classmethod
    def of(cls, covariances: Array, features: Features) -> "Shapes":
        used = np.flatnonzero(features.scales)
        factors = np.linalg.cholesky(features.standardized(covariances))
        whiteners = np.zeros(covariances.shape)
        whiteners[:, used[:, None], used] = np.tril(np.linalg.inv(factors)) * features.scales[used]
        precisions = whiteners.transpose(0, 2, 1) @ whiteners
        log_determinants = 2 * np.log(np.einsum("iff->if", factors)).sum(axis=1)
        return cls(np.ascontiguousarray(covariances), whiteners, precisions, log_determinants)

    @classmethod
    def spheres(cls, c: int, features: Features) -> "Shapes":
        """Clusters that are round once the features are standardised."""
        scales = features.scales
        variances = np.divide(1, scales**2, out=np.zeros(len(scales)), where=scales > 0)
        return cls.of(np.tile(np.diag(variances), (c, 1, 1)), features)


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
        shift = scaled[:, :-1, -1]
        return cls(mass, centers + shift, scaled[:, :-1, :-1] - shift[:, :, None] * shift[:, None])

    @property
    def pooled(self) -> Array:
        return np.einsum("i,ifg->fg", self.mass / self.mass.sum(), self.scatters)  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False, kw_only=True)
class Mahalanobis(Fused):
    """Gustafson and Kessel's D = |S|^(1/p) (x - v)' S^-1 (x - v), with an S for each cluster."""

    features: Features
    shapes: Shapes
    shrinkage: float  # the share of each covariance that is the pooled variances

    name = "gustafson-kessel"

    @classmethod
    def spheres(cls, centers: Array, m: float, features: Features, shrinkage: float) -> Self:
        shapes = Shapes.spheres(len(centers), features)
        centers = np.array(centers, np.float64, order="C")
        return cls(centers, m, features=features, shapes=shapes, shrinkage=shrinkage)

    def volumes_and_offsets(self) -> tuple[Array, Array]:
        """D is the squared Mahalanobis distance times the first, plus the second."""
        p, logs = max(1, int(np.count_nonzero(self.scales))), self.shapes.log_determinants
        return np.exp(logs / p), np.zeros(len(logs))

    def kernel(self, rows: Matrix) -> tuple[Matrix, Any]:
        factors = self.shapes.whiteners, self.shapes.precisions, *self.volumes_and_offsets()
        return self.dense(rows), Ellipsoids(self.centers, float(self.m), 0.0, *factors)

    def sums_shape(self) -> tuple[int, int, int]:
        c, p = self.centers.shape
        return c, p + 1, p + 1

    def updated(self, sums: Array) -> Self:
        return self.with_moments(Moments.of(self.centers, sums))

    def with_moments(self, moments: Moments) -> Self:
        """Each covariance is drawn toward the pooled variances, so that few rows still give one."""
        target = np.diag(moments.pooled.diagonal())
        covariances = (1 - self.shrinkage) * moments.scatters + self.shrinkage * target
        shapes = Shapes.of(self.features.floored(covariances), self.features)
        return self.replaced(centers=np.ascontiguousarray(moments.means), shapes=shapes)

    def hard_moments(self, rows: Matrix, weights: Array) -> Moments:
        return Moments.of(self.centers, self.with_m(HARD).totals(rows, weights).sums)

    def center_distances(self, other: Self) -> Array:
        """The Mahalanobis distance of two centres under the mean of their covariances."""
        own, theirs = (self.features.standardized(k.shapes.covariances) for k in (self, other))
        a, b = ((k.centers * self.scales)[:, self.scales > 0] for k in (self, other))
        squares = np.zeros((len(a), len(b)))
        for i in range(len(a)):
            rest = slice(
                i + 1 if other is self else 0, None
            )  # half of a symmetric matrix is enough
            apart, shared = b[rest] - a[i], (theirs[rest] + own[i]) / 2
            squares[i, rest] = (apart * np.linalg.solve(shared, apart[..., None])[..., 0]).sum(
                axis=1
            )
        return np.sqrt(np.maximum(squares + squares.T if other is self else squares, 0))

    def with_centers(self, centers: Array) -> Self:
        return self.spheres(centers, self.m, self.features, self.shrinkage)

    def reordered(self, order: Array) -> Self:
        shapes = Shapes(*(part[order] for part in self.shapes))
        return self.replaced(centers=self.centers[order], shapes=shapes)

    @property
    def scales(self) -> Array:
        return self.features.scales

    def attributes(self) -> dict[str, Any]:
        return {"covariances_": self.shapes.covariances}

    def to_dict(self) -> dict[str, Any]:
        shared = {"distance": self.name, "m": self.m, "centers": self.centers}
        own = {"covariances": self.shapes.covariances, "shrinkage": self.shrinkage}
        return shared | own | self.features._asdict()

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        c, p = (centers := stored_numbers(stored, "centers")).shape
        stored = {"floors": np.zeros(p), **stored}  # only further steps need them
        features = Features(*(stored_numbers(stored, key, (p,)) for key in Features._fields))
        shapes = Shapes.of(stored_numbers(stored, "covariances", (c, p, p)), features)
        m, shrinkage = float(stored["m"]), float(stored["shrinkage"])
        return cls(centers, m, features=features, shapes=shapes, shrinkage=shrinkage)


class LogDeterminant(Mahalanobis):
    """The KM-FCM paper's D = max(0, (x - v)' S^-1 (x - v) + ln |S|)."""

    name = "log-determinant"

    def volumes_and_offsets(self) -> tuple[Array, Array]:
        return np.ones(len(self.centers)), self.shapes.log_determinants
