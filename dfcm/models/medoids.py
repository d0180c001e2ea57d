"""Fuzzy c-medoids (Krishnapuram, Joshi, Nasraoui and Yi 2001): centres that are real rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from dfcm.arrays import Array, Matrix
from dfcm.kernels.medoids import swap_medoids
from dfcm.kernels.search import Search
from dfcm.models.base import Model, stored_numbers
from dfcm.models.dissimilarity import Dissimilarity, is_known, plain_options
from dfcm.models.euclidean import Euclidean

# Candidates in a search: so many for each medoid, but within these bounds on their table.
_PER_MEDOID, _FEWEST_CANDIDATES, _MOST_DISTANCES = 12, 256, 2**22
_CENTRAL = 1 / 2  # of them are the most central rows; the others let a medoid change its cluster
_REFERENCES = 32  # rows of a cluster, by whose distances a row is judged central
_TURNS, _LEAST_GAIN = 6, 1e-3  # new candidates are drawn while the last gained this share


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
        shortlist = self.shortlist(rows, weights, stages, np.random.default_rng(seed))
        return self.with_centers(rows[shortlist.places[shortlist.chosen]])

    def shortlist(
        self, rows: Array, weights: Array, stages: Search, rng: np.random.Generator
    ) -> "Shortlist":
        """Candidates among these rows, and the best hard medoids among the candidates.

        Without `seeding`, candidates come only from the middle of the clusters that are there.
        """
        thorough, central = stages.rounds > 0, _CENTRAL if stages.seeding else 1.0
        rows, c, n = np.ascontiguousarray(rows, np.float64), len(self.centers), len(rows)
        count = max(_PER_MEDOID * c, _FEWEST_CANDIDATES) if thorough else 2 * c
        count = max(min(count, _MOST_DISTANCES // n), 2 * c)
        found = Shortlist(np.empty(0, np.intp), np.empty((0, n)), np.arange(c))
        medoids, cost = (squares := self.squared_distances(rows)).argmin(axis=0), np.inf
        for _ in range(_TURNS if thorough and n > count else 1):
            others = (
                np.arange(n)
                if n <= count
                else self._promising(rows, weights, squares, count, central, rng)
            )
            places = np.r_[medoids, rng.permutation(np.setdiff1d(others, medoids))]
            found = found.of(places, self.dissimilarity, rows)
            before, cost = cost, swap_medoids(found.table, weights, found.chosen)
            medoids, squares = places[found.chosen], found.table[found.chosen].T
            if cost >= before * (1 - _LEAST_GAIN):
                break
        return found

    def _promising(
        self,
        rows: Array,
        weights: Array,
        squares: Array,
        count: int,
        central: float,
        rng: np.random.Generator,
    ) -> Array:
        """The places of each cluster's most central rows, and of some that fit badly."""
        labels, each = squares.argmin(axis=1), int(central * count / len(self.centers))
        odds, found = weights * squares.min(axis=1), []
        for members in (np.flatnonzero(labels == i) for i in range(len(self.centers))):
            own, count_of_references = members, _REFERENCES
            while len(members) > each:  # the fewer are left, the more carefully they are judged
                drawn, times = _drawn(weights[own], count_of_references, rng)
                table = self.dissimilarity.between(rows[members], rows[own[drawn]])
                costs = np.einsum("kj,k->j", table, times)
                members = members[costs.argsort(kind="stable")[: max(each, len(members) // 4)]]
                count_of_references *= 4
            found.append(members)
        left = round((1 - central) * count)
        return np.concatenate([*found, _drawn(odds if odds.any() else weights, left, rng)[0]])

    @property
    def plain(self) -> Any:
        return Euclidean(
            np.where(np.isnan(self.centers), self.dissimilarity.middle, self.centers), self.m
        )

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
            own["rivals"] = np.array(stored["rivals"], np.float64).reshape(
                c, len(own["numbers"].T) - 1, p
            )
        measure = Dissimilarity(
            stored["metric"], dict(stored["options"]), stored_numbers(stored, "middle", (p,))
        )
        if isinstance(measure.metric, str) and not is_known(measure.metric):
            raise ValueError(f"it has the unknown metric {measure.metric!r}")
        return cls(centers, float(stored["m"]), dissimilarity=measure, **own)


class Shortlist(NamedTuple):
    """Candidates for the medoids of a sample."""

    places: Array  # in the sample
    table: Array  # candidates x rows: the distances
    chosen: Array  # the candidates that are medoids

    def of(self, places: Array, dissimilarity: Dissimilarity, rows: Array) -> "Shortlist":
        """Other candidates, with the medoids first. No distance is measured again."""
        lines, table = (
            dict(zip(self.places.tolist(), self.table, strict=True)),
            np.empty((len(places), len(rows))),
        )
        new = np.setdiff1d(places, self.places)
        lines.update(zip(new.tolist(), dissimilarity.between(rows, rows[new]), strict=True))
        np.stack([lines[place] for place in places.tolist()], out=table)
        return Shortlist(places, table, np.arange(len(self.chosen)))


def _drawn(odds: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Places drawn by these odds, one from each equal stretch of their sum, and how often each."""
    goals = (np.arange(count) + rng.random()) / max(count, 1) * (sums := odds.cumsum())[-1]
    return np.unique(sums.searchsorted(goals).clip(max=len(odds) - 1), return_counts=True)
