"""Gath and Geva's clusters in their KL-regularised form, which is a mixture fitted by EM."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from dfcm.arrays import Array, Matrix
from dfcm.kernels.mixture import Components
from dfcm.models.base import stored_numbers
from dfcm.models.covariances import Features, Moments, Shapes
from dfcm.models.mahalanobis import Ellipsoidal

SOFT = 2.0  # a mixture has no fuzzifier, and validity indices weigh by this power of u
GAUSSIAN, STUDENT = math.inf, 5.0  # degrees of freedom
_VOLUME_ROWS = 0.1  # of the pooled volume join a cluster's own, or equal rows would have none


class Structure(NamedTuple):
    """What the clusters' covariances may be."""

    form: str  # "spherical", "diag" or "full"
    sharing: str  # "tied": all are one; "scaled": multiples of one; "free"


STRUCTURES = {
    "tied-spherical": Structure("spherical", "tied"),
    "spherical": Structure("spherical", "scaled"),
    "tied-diag": Structure("diag", "tied"),
    "scaled-diag": Structure("diag", "scaled"),
    "diag": Structure("diag", "free"),
    "tied": Structure("full", "tied"),
    "scaled": Structure("full", "scaled"),
    "full": Structure("full", "free"),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Mixture(Ellipsoidal):
    """u is in proportion to a cluster's prior times its density at the row."""

    priors: Array
    structure: str
    freedom: float = STUDENT
    sphere: Array | float = 1.0  # its variances, where the rows are not in the user's units

    name = "gath-geva"

    @classmethod
    def spheres(cls, centers: Array, features: Features, structure: str, **fields: Any) -> Self:
        c, centers = len(centers), np.array(centers, np.float64, order="C")
        shapes = Shapes.spheres(c, features, STRUCTURES[structure].form != "full")
        fields |= {"features": features, "shapes": shapes, "structure": structure}
        return cls(centers, SOFT, priors=np.full(c, 1 / c), **fields)

    def kernel(self, rows: Matrix) -> tuple[Matrix, Any]:
        units = np.log(self.scales[self.scales > 0]).sum()
        offsets = self.shapes.log_determinants - 2 * (units + np.log(self.priors))
        factors = self.shapes.whiteners, self.shapes.precisions, offsets
        constants = _constants(self.freedom, self.features.n_used)
        kernel = Components(self.centers, float(self.m), 0.0, *factors, constants, self.freedom)
        return self.dense(rows), kernel

    def sums_shape(self) -> tuple[int, int, int]:
        c, lines, p = self.shapes.covariances.shape
        return c, 2 * lines + 3, p + 1

    def filled_moments(self, sums: Array) -> Moments:
        """Under Student's density far rows weigh less in the means than in the sizes."""
        sizes, (mass, means, scatters) = sums[:, -1, -1], super().filled_moments(sums)
        return Moments(sizes, means, scatters * (mass / np.maximum(sizes, 1e-300))[:, None, None])

    def with_moments(self, moments: Moments) -> Self:
        shapes = Shapes.of(self._covariances(moments), self.features)
        priors = np.maximum(moments.mass / moments.mass.sum(), 1e-300)
        centers = np.ascontiguousarray(moments.means)
        return self.replaced(centers=centers, shapes=shapes, priors=priors)

    def _covariances(self, moments: Moments) -> Array:
        """The likeliest that the structure allows, drawn toward a simpler one by a few rows."""
        (form, sharing), features = STRUCTURES[self.structure], self.features
        scatters = features.widened(moments.held(diagonal=form != "full").scatters)
        p, used = max(1, features.n_used), self.scales > 0
        if form == "spherical":
            sphere = used * self.sphere
            mean = (scatters[..., used] / sphere[used]).sum(axis=2, keepdims=True) / p
            scatters = mean * sphere
        shares, rows = moments.mass / moments.mass.sum(), moments.mass / self.row_weight
        shared = np.einsum("i,ifg->fg", shares, scatters)
        if sharing == "tied":
            return np.tile(shared, (len(shares), 1, 1))

        def volumes(shape: Array) -> Array:
            precision = Shapes.of(shape[None], features).precisions[0]
            own = np.einsum("ifg,fg->i", scatters, precision) / p
            return (rows * own + _VOLUME_ROWS) / (rows + _VOLUME_ROWS)  # type: ignore[no-any-return]

        # With each cluster at one volume, a wide one does not set the shape for all.
        shared = np.einsum("i,ifg->fg", shares / volumes(shared), scatters)
        scaled = volumes(shared)[:, None, None] * shared
        return scaled if sharing == "scaled" else features.shrunk(scatters, rows, scaled)

    def hard_deviance(self, moments: Moments) -> float:
        """-2 ln L of Gaussian clusters that each own rows of these moments, up to a constant."""
        scatters = moments.held(diagonal=self.shapes.diagonal).scatters
        squares = np.einsum("ifg,ifg->i", self.shapes.precisions, scatters)
        costs = squares + self.shapes.log_determinants - 2 * np.log(self.priors)
        return float((moments.mass * costs).sum())

    @property
    def n_parameters(self) -> int:
        (form, sharing), c, p = STRUCTURES[self.structure], len(self.centers), self.features.n_used
        one = {"spherical": 1, "diag": p, "full": p * (p + 1) // 2}[form]
        return c * p + c - 1 + {"tied": one, "scaled": one + c - 1, "free": one * c}[sharing]

    def with_centers(self, centers: Array) -> Self:
        fields = {"freedom": self.freedom, "row_weight": self.row_weight, "sphere": self.sphere}
        return self.spheres(centers, self.features, self.structure, **fields)

    def reordered(self, order: Array) -> Self:
        return super().reordered(order).replaced(priors=self.priors[order])

    def unstandardized(self, origin: Array, features: Features) -> Self:
        return super().unstandardized(origin, features).replaced(sphere=1.0)

    def attributes(self) -> dict[str, Any]:
        own = {"weights_": self.priors, "covariance_type_": self.structure, "m_": None}
        return super().attributes() | own | {"degrees_of_freedom_": self.freedom}

    def to_dict(self) -> dict[str, Any]:
        own = {"priors": self.priors, "structure": self.structure}
        return (
            super().to_dict()
            | own
            | {"freedom": None if self.freedom == GAUSSIAN else self.freedom}
        )

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        fields = cls.stored_fields(stored, STRUCTURES[stored["structure"]].form != "full")
        fields["priors"] = stored_numbers(stored, "priors", (len(fields["centers"]),))
        fields["freedom"] = GAUSSIAN if stored["freedom"] is None else float(stored["freedom"])
        if not all(np.all(fields[key] > 0) for key in ("priors", "freedom")):
            raise ValueError("priors and freedom must be above 0")
        return cls(**fields, structure=stored["structure"])


@cache
def _constants(freedom: float, p: int) -> Array:
    """-2 ln of the density's normalising factor in 0 to p features, apart from the determinant."""
    if freedom == GAUSSIAN:
        return np.arange(p + 1) * math.log(2 * math.pi)
    gammas = np.array([math.lgamma((freedom + k) / 2) for k in range(p + 1)])
    return np.arange(p + 1) * math.log(freedom * math.pi) - 2 * (gammas - gammas[0])  # type: ignore[no-any-return]
