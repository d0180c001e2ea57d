"""Clusters as ellipsoids, and KM-FCM's two distances to them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from dfcm.arrays import Array, Matrix
from dfcm.kernels.mahalanobis import Ellipsoids
from dfcm.models.base import HARD, stored_numbers
from dfcm.models.covariances import (
    Features,
    Moments,
    Shapes,
    diagonals,
    held,
    is_diagonal,
    outer,
    square,
)
from dfcm.models.fused import Fused

E = TypeVar("E", bound="Ellipsoidal")


@dataclass(frozen=True, eq=False, kw_only=True)
class Ellipsoidal(Fused):
    """A model with a covariance for each cluster."""

    features: Features
    shapes: Shapes
    row_weight: float = 1.0  # the weight of one row, where the rows have weights

    def with_moments(self, moments: Moments) -> Self:
        """The model of clusters with these moments, however many they are."""
        raise NotImplementedError

    @property
    def least_radius(self) -> float:
        variances = diagonals(self.shapes.covariances) * self.features.scales**2
        return float(variances.sum(axis=1).min() ** 0.5)

    def filled_moments(self, sums: Array) -> Moments:
        """Those of the rows with their gaps filled in, as EM takes them."""
        return Moments.of(self.centers, sums[:, : self.shapes.covariances.shape[1] + 1])

    def moments(self, sums: Array) -> Moments:
        moments, covariances = self.filled_moments(sums), self.shapes.covariances
        if not (lacking := sums[:, 2 * covariances.shape[1] + 1, :-1]).any():
            return moments
        variances, spreads = diagonals(covariances), self.features.spreads
        return moments.observed(lacking, variances, spreads**2, self.row_weight)

    def updated(self, sums: Array) -> Self:
        moments, (_, lines, p) = self.moments(sums), self.shapes.covariances.shape
        if (missed := sums[:, lines + 1 : 2 * lines + 1, :p]).any():
            missed = missed / np.maximum(sums[:, lines, p, None, None], 1e-300)
            steps = self.shapes.observed_steps(moments.means - self.centers, missed)
            moments = moments._replace(means=self.centers + steps)
        return self.with_moments(moments)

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
        own = {"covariances": self.shapes.covariances, "row_weight": self.row_weight}
        return shared | own | self.features._asdict()

    @staticmethod
    def stored_fields(stored: Mapping[str, Any], diagonal: bool = False) -> dict[str, Any]:
        c, p = (centers := stored_numbers(stored, "centers")).shape
        stored = {"floors": np.zeros(p), "row_weight": 1, **stored}  # only further steps need them
        features = Features(*(stored_numbers(stored, key, (p,)) for key in Features._fields))
        covariances = stored_numbers(stored, "covariances", (c, 1 if diagonal else p, p))
        shapes = Shapes.of(covariances, features)
        numbers = {key: float(stored[key]) for key in ("m", "row_weight")}
        if not numbers["row_weight"] > 0:
            raise ValueError("row_weight must be above 0")
        return {"centers": centers, "features": features, "shapes": shapes, **numbers}


@dataclass(frozen=True, eq=False, kw_only=True)
class Mahalanobis(Ellipsoidal):
    """Gustafson and Kessel's D = |S|^(1/p) (x - v)' S^-1 (x - v), with an S for each cluster.

    A missing feature adds its expected square, which is 1, to the Mahalanobis distance.
    """

    shrinkage: float | None  # the pooled variances' share of each covariance; None keeps it round
    partial: bool = False  # as in models of 0.1, D is scaled up for gaps, and they add nothing

    name = "gustafson-kessel"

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
        c, lines, p = self.shapes.covariances.shape
        return c, 2 * lines + 2, p + 1

    def linked(self) -> Self:
        """The same model, whose passes also sum the products of different features."""
        return self.replaced(shapes=self.shapes.squared())

    def hard_moments(self, rows: Matrix, weights: Array) -> Moments:
        """With correlations unless the features are too many, even if the model has none."""
        return Ellipsoidal.hard_moments(
            self if self.features.wide else self.linked(), rows, weights
        )

    def with_moments(self, moments: Moments) -> Self:
        """Each covariance is drawn toward the pooled variances, so that few rows still give one."""
        variances, share = diagonals(moments.pooled), self.shrinkage
        if share is None:
            mean = (variances * self.scales**2).sum() / max(1, self.features.n_used)
            variances, share = mean * self.features.spreads**2, 1.0
        covariances = (1 - share) * moments.scatters
        diagonals(covariances)[:] += share * variances
        shapes = Shapes.of(self.features.widened(covariances), self.features)
        return self.replaced(centers=np.ascontiguousarray(moments.means), shapes=shapes)

    def with_centers(self, centers: Array) -> Self:
        shapes = Shapes.spheres(len(centers), self.features, self.shapes.diagonal)
        return self.replaced(centers=np.array(centers, np.float64, order="C"), shapes=shapes)

    def to_dict(self) -> dict[str, Any]:
        own = {
            "shrinkage": self.shrinkage,
            "partial": self.partial,
            "diagonal": self.shapes.diagonal,
        }
        return super().to_dict() | own | {"covariances": square(self.shapes.covariances)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        shrinkage = None if stored["shrinkage"] is None else float(stored["shrinkage"])
        fields = cls.stored_fields(stored)
        if stored.get("diagonal"):
            variances = held(fields["shapes"].covariances, diagonal=True)
            fields["shapes"] = Shapes.of(variances, fields["features"])
        return cls(**fields, shrinkage=shrinkage, partial=bool(stored.get("partial", True)))


class LogDeterminant(Mahalanobis):
    """The KM-FCM paper's D = max(0, (x - v)' S^-1 (x - v) + ln |S|)."""

    name = "log-determinant"

    def volumes_and_offsets(self) -> tuple[Array, Array]:
        return np.ones(len(self.centers)), self.shapes.log_determinants
