"""Clusters as ellipsoids, and KM-FCM's two distances to them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from dfcm.arrays import Array, Matrix
from dfcm.kernels.mahalanobis import Ellipsoids
from dfcm.models.base import HARD, stored_numbers
from dfcm.models.covariances import Features, Moments, Shapes, is_diagonal, outer, square
from dfcm.models.fused import Fused

E = TypeVar("E", bound="Ellipsoidal")


@dataclass(frozen=True, eq=False, kw_only=True)
class Ellipsoidal(Fused):
    """A model with a covariance for each cluster."""

    features: Features
    shapes: Shapes

    def with_moments(self, moments: Moments) -> Self:
        """The model of clusters with these moments, however many they are."""
        raise NotImplementedError

    def moments(self, sums: Array) -> Moments:
        return Moments.of(self.centers, sums)

    def updated(self, sums: Array) -> Self:
        return self.with_moments(self.moments(sums))

    def hard_moments(self, rows: Matrix, weights: Array) -> Moments:
        return self.moments(self.with_m(HARD).totals(rows, weights).sums)

    def center_distances(self, other: Self) -> Array:
        """The Mahalanobis distance of two centres under the mean of their covariances."""
        own, theirs = (self.features.standardized(k.shapes.covariances) for k in (self, other))
        squares = np.zeros((len(own), len(theirs)))
        for i, center in enumerate(self.centers):
            rest = slice(i + 1 if other is self else 0, None)  # half of a symmetric matrix will do
            apart, shared = (
                (other.centers[rest] - center) * self.scales,
                (theirs[rest] + own[i]) / 2,
            )
            if is_diagonal(shared):
                slopes = apart / shared[:, 0]
            else:
                slopes = np.linalg.solve(shared, apart[..., None])[..., 0]
            squares[i, rest] = (apart * slopes).sum(axis=1)
        return np.sqrt(np.maximum(squares + squares.T if other is self else squares, 0))

    def reordered(self, order: Array) -> Self:
        shapes = Shapes(*(part[order] for part in self.shapes))
        return self.replaced(centers=self.centers[order], shapes=shapes)

    @property
    def scales(self) -> Array:
        return self.features.scales

    def views(self) -> list[Callable[[Array], Array] | None]:
        """Standardised rows, and rows in which the clusters' mean covariance is a sphere."""
        both = [partial(np.multiply, self.scales), self._whitened]
        return both[: len(self.centers)]  # type: ignore[return-value]

    def _whitened(self, rows: Array) -> Array:
        """A gap is put midway between the clusters, where it cannot deepen a valley."""
        gaps, offsets = np.isnan(rows), rows - self.centers.mean(axis=0)
        shape = self.shapes.covariances.mean(axis=0)
        whitened = self.features.whitened(np.where(gaps, 0, offsets), shape)
        return np.where(gaps.all(axis=1, keepdims=True), np.nan, whitened)

    def unstandardized(self, origin: Array, features: Features) -> Self:
        """A model of standardised rows, in the units that `features` describes."""
        spreads, covariances = features.spreads, self.shapes.covariances
        shapes = Shapes.of(covariances * outer(spreads, covariances), features)
        return self.replaced(
            centers=origin + self.centers * spreads, features=features, shapes=shapes
        )

    def attributes(self) -> dict[str, Any]:
        return {"covariances_": square(self.shapes.covariances)}

    def to_dict(self) -> dict[str, Any]:
        shared = {"distance": self.name, "m": self.m, "centers": self.centers}
        return shared | {"covariances": self.shapes.covariances} | self.features._asdict()

    @staticmethod
    def stored_fields(stored: Mapping[str, Any], diagonal: bool = False) -> dict[str, Any]:
        c, p = (centers := stored_numbers(stored, "centers")).shape
        stored = {"floors": np.zeros(p), **stored}  # only further steps need them
        features = Features(*(stored_numbers(stored, key, (p,)) for key in Features._fields))
        covariances = stored_numbers(stored, "covariances", (c, 1 if diagonal else p, p))
        shapes = Shapes.of(covariances, features)
        return {"centers": centers, "m": float(stored["m"]), "features": features, "shapes": shapes}


@dataclass(frozen=True, eq=False, kw_only=True)
class Mahalanobis(Ellipsoidal):
    """Gustafson and Kessel's D = |S|^(1/p) (x - v)' S^-1 (x - v), with an S for each cluster.

    A missing feature adds its expected square, which is 1, to the Mahalanobis distance.
    """

    shrinkage: float | None  # the pooled variances' share of each covariance; None keeps it round
    partial: bool = False  # as in models of 0.1, D is scaled up for gaps, and they add nothing

    name = "gustafson-kessel"

    @classmethod
    def spheres(cls, centers: Array, m: float, features: Features, shrinkage: float | None) -> Self:
        shapes = Shapes.spheres(len(centers), features)
        centers = np.array(centers, np.float64, order="C")
        return cls(centers, m, features=features, shapes=shapes, shrinkage=shrinkage)

    def volumes_and_offsets(self) -> tuple[Array, Array]:
        """D is the squared Mahalanobis distance times the first, plus the second."""
        logs = self.shapes.log_determinants
        return np.exp(logs / max(1, self.features.n_used)), np.zeros(len(logs))

    def kernel(self, rows: Matrix) -> tuple[Matrix, Any]:
        factors = self.shapes.whiteners, self.shapes.precisions, *self.volumes_and_offsets()
        return self.dense(rows), Ellipsoids(
            self.centers, float(self.m), 0.0, *factors, self.partial
        )

    def sums_shape(self) -> tuple[int, int, int]:
        c, p = self.centers.shape
        return c, p + 1, p + 1

    def with_moments(self, moments: Moments) -> Self:
        """Each covariance is drawn toward the pooled variances, so that few rows still give one."""
        variances, share = moments.pooled.diagonal(), self.shrinkage
        if share is None:
            mean = (variances * self.scales**2).sum() / max(1, self.features.n_used)
            variances, share = mean * self.features.spreads**2, 1.0
        covariances = (1 - share) * moments.scatters + share * np.diag(variances)
        shapes = Shapes.of(self.features.widened(covariances), self.features)
        return self.replaced(centers=np.ascontiguousarray(moments.means), shapes=shapes)

    def with_centers(self, centers: Array) -> Self:
        return self.spheres(centers, self.m, self.features, self.shrinkage)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"shrinkage": self.shrinkage, "partial": self.partial}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        shrinkage = None if stored["shrinkage"] is None else float(stored["shrinkage"])
        partial = bool(stored.get("partial", True))
        return cls(**cls.stored_fields(stored), shrinkage=shrinkage, partial=partial)


class LogDeterminant(Mahalanobis):
    """The KM-FCM paper's D = max(0, (x - v)' S^-1 (x - v) + ln |S|)."""

    name = "log-determinant"

    def volumes_and_offsets(self) -> tuple[Array, Array]:
        return np.ones(len(self.centers)), self.shapes.log_determinants
