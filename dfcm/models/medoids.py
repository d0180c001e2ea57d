"""Fuzzy c-medoids (Krishnapuram, Joshi, Nasraoui and Yi 2001): centres that are real rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dfcm.arrays import Array, Matrix
from dfcm.kernels.search import Search
from dfcm.models.base import Model, stored_numbers
from dfcm.models.candidates import search_medoids
from dfcm.models.dissimilarity import Dissimilarity, is_known, plain_options
from dfcm.models.euclidean import Euclidean


@dataclass(frozen=True, eq=False, kw_only=True)
class Medoids(Model):
    """D is the distance itself, not its square. A step takes each cluster's cheapest candidate."""

    dissimilarity: Dissimilarity
    numbers: Array | None = None  # (clusters, candidates): rows of the data; the medoid is first
    rivals: Array | None = None  # (clusters, candidates - 1, features): the other candidates

    name = "medoids"
    exponent = 1.0
    is_round = False
    margin_power = 2.0

    def squared_distances(self, rows: Matrix) -> Array:
        return self.dissimilarity.between(self.dense(rows), self.centers).T

    def sums(self, rows: Array, shares: Array) -> Array:
        """Each candidate's cost."""
        candidates = self._candidates()
        table = self.dissimilarity.between(rows, np.concatenate(candidates))
        return np.einsum("ikj,ji->ik", table.reshape(*candidates.shape[:2], len(rows)), shares)  # type: ignore[no-any-return]

    def updated(self, sums: Array) -> Self:
        if self.numbers is None:
            return self
        order = np.arange(len(sums))[:, None], sums.argsort(axis=1, kind="stable")
        return self.among(self._candidates()[order], self.numbers[order])

    def among(self, candidates: Array, numbers: Array) -> Self:
        """The model with these candidates for each cluster, of which the first is its medoid."""
        centers = np.array(candidates[:, 0], np.float64, order="C")
        return self.replaced(centers=centers, rivals=candidates[:, 1:], numbers=numbers)

    def finished(self) -> Self:
        """Without the rivals and the remembered distances, which hold rows of the user's data."""
        numbers = None if self.numbers is None else self.numbers[:, :1]
        return self.replaced(
            numbers=numbers, rivals=None, dissimilarity=self.dissimilarity.forgetful()
        )

    def _candidates(self) -> Array:
        rivals = [] if self.rivals is None else [self.rivals]
        return np.concatenate([self.centers[:, None], *rivals], axis=1)

    def center_distances(self, other: Self) -> Array:
        return self.squared_distances(other.centers).T

    def averaged(self, centers: Array, weights: Array, firsts: Array) -> Array:
        """The weighted medoid of each group."""
        groups = zip(*(np.split(own, firsts[1:]) for own in (centers, weights)), strict=True)
        between = self.dissimilarity.between
        return np.array([own[(between(own, own) * w).sum(axis=1).argmin()] for own, w in groups])

    def shift(self, centers: Array) -> float:
        """A change of medoid is never too small to count."""
        return 0.0 if np.array_equal(centers, self.centers, equal_nan=True) else np.inf

    def with_centers(self, centers: Array) -> Self:
        return super().with_centers(centers).replaced(numbers=None, rivals=None)

    def moved(self, centers: Array) -> Self:
        order = self.order_of(centers)
        return self.with_centers(centers) if order is None else self.reordered(order)

    def reordered(self, order: Array) -> Self:
        own = {name: getattr(self, name) for name in ("centers", "numbers", "rivals")}
        return self.replaced(**{name: k[order] for name, k in own.items() if k is not None})

    def searched(self, rows: Matrix, weights: Array, stages: Search, seed: int) -> Self:
        found = search_medoids(self.dissimilarity, self.centers, rows, weights, stages, seed)
        return self.with_centers(rows[found.places[found.chosen]])

    @property
    def plain(self) -> Any:
        filled = np.where(np.isnan(self.centers), self.dissimilarity.middle, self.centers)
        return Euclidean(filled, self.m)

    @property
    def distance_name(self) -> str:
        return self.dissimilarity.name

    def attributes(self) -> dict[str, Any]:
        return {"medoid_indices_": None if self.numbers is None else self.numbers[:, 0]}

    def to_dict(self) -> dict[str, Any]:
        metric, options, middle = self.dissimilarity.forgetful()
        own = {"centers": self.centers, "m": self.m, "numbers": self.numbers, "rivals": self.rivals}
        own |= {"metric": None if callable(metric) else metric, "middle": middle}
        own["options"] = plain_options(options)
        return {"distance": self.name} | {key: k for key, k in own.items() if k is not None}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """A medoid may have gaps. A function is not stored, and the caller adds it as `metric`."""
        centers = np.array(stored["centers"], np.float64, order="C")
        (c, p), own = centers.shape, dict[str, Any]()
        if "numbers" in stored:
            own["numbers"] = stored_numbers(stored, "numbers").astype(np.int64).reshape(c, -1)
        if "rivals" in stored:
            n_rivals = own["numbers"].shape[1] - 1
            own["rivals"] = np.array(stored["rivals"], np.float64).reshape(c, n_rivals, p)
        middle = stored_numbers(stored, "middle", (p,))
        measure = Dissimilarity(stored["metric"], dict(stored["options"]), middle)
        if isinstance(measure.metric, str) and not is_known(measure.metric):
            raise ValueError(f"it has the unknown metric {measure.metric!r}")
        return cls(centers, float(stored["m"]), dissimilarity=measure, **own)
