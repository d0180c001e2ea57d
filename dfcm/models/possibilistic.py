"""Possibilistic FCM (Pal, Pal, Keller and Bezdek 2005)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from dfcm.arrays import Array, Matrix
from dfcm.kernels import blocks
from dfcm.kernels.possibilistic import Typicalities
from dfcm.kernels.search import Search
from dfcm.models.base import stored_numbers
from dfcm.models.euclidean import Cosine, Euclidean

_NARROWEST = 1e-12  # of the noise's squared distance: the gamma of a cluster of equal rows
_HEADROOM = 2  # the ceiling over the highest cost in a sample, so that only outliers reach it


@dataclass(frozen=True, eq=False, kw_only=True)
class Possibilistic(Euclidean):
    """A row's cost is min(sum u^m D, ceiling) + b sum (t^m D + gamma (1 - t)^m).

    u is FCM's membership, and t = 1 / (1 + (D / gamma)^(1/(m-1))) is the typicality. The ceiling is
    not in the paper, where an outlier still pulls on the centres through its memberships.
    """

    gammas: Array
    b: float
    ceiling: float

    name = "possibilistic"
    has_typicalities = True
    _plain: ClassVar[type[Euclidean]] = Euclidean

    @classmethod
    def of(cls, fuzzy: Any, rows: Matrix, weights: Array) -> Self:
        """From FCM with a noise cluster. Each gamma is the paper's, without the noise."""
        plain, u = fuzzy.replaced(noise=0.0), np.empty((len(weights), len(fuzzy.centers)))
        plain.assign(rows, None, None, u)
        inside = fuzzy.fits(rows).labels >= 0
        shares = np.nan_to_num(u) ** fuzzy.m * (weights * inside)[:, None]
        spreads = (shares * plain.squared_distances(rows)).sum(axis=0)
        gammas = np.maximum(spreads / shares.sum(axis=0).clip(1e-300), _NARROWEST * fuzzy.noise)
        ceiling = _HEADROOM * max(plain.costs(rows)[inside].max(initial=0), gammas.min())
        own = {"gammas": gammas, "b": 1.0, "ceiling": float(ceiling)}
        return cls(fuzzy.centers, fuzzy.m, variances=fuzzy.variances, **own)

    def kernel(self, rows: Matrix, typical: bool = False) -> tuple[Matrix, Any]:
        if not isinstance(rows, np.ndarray):
            self.dense(rows)
        rows, plain = super().kernel(rows)
        own = self.gammas, float(self.b), float(self.ceiling), typical
        return rows, Typicalities._make(plain + own)

    def typicalities(self, rows: Matrix, out: Array) -> None:
        blocks.sweep(rows, None, self.kernel(rows, typical=True)[1], table=out)

    def searched(self, rows: Matrix, weights: Array, stages: Search, seed: int) -> Self:
        """FCM's search. Typicalities alone would draw all centres to the densest place."""
        return self.with_centers(self.plain.searched(rows, weights, stages, seed).centers)

    def with_centers(self, centers: Array) -> Self:
        same = len(centers) == len(self.gammas)
        gammas = self.gammas if same else np.full(len(centers), self.gammas.mean())
        return super().with_centers(centers).replaced(gammas=gammas)

    def reordered(self, order: Array) -> Self:
        return self.replaced(centers=self.centers[order], gammas=self.gammas[order])

    @property
    def plain(self) -> Any:
        return self._plain(self.centers, self.m, self.noise, self.variances)

    @property
    def distance_name(self) -> str:
        return self._plain.name

    def attributes(self) -> dict[str, Any]:
        return {"radii_": self.gammas**self.exponent, "typicality_weight_": self.b}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        model = super().from_dict(stored)
        gammas = stored_numbers(stored, "gammas", model.centers.shape[:1])
        if not min(gammas.min(), model.ceiling) > 0 <= model.b:
            raise ValueError("gammas and the ceiling must be above 0, and b not below")
        return model


class CosinePossibilistic(Possibilistic, Cosine):
    name = "cosine-possibilistic"
    _plain = Cosine
