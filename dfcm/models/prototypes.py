"""Clusters of any shape, each made of many round prototypes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dfcm.arrays import Array, Matrix
from dfcm.kernels.euclidean import MASS
from dfcm.models.base import Model, Totals, from_dict, stored_numbers
from dfcm.models.euclidean import Euclidean


@dataclass(frozen=True, eq=False, kw_only=True)
class Prototypes(Model):
    """A cluster's membership is the sum of its prototypes' in FCM.

    FCM's formula gives exactly that sum if D is the row's cost under the cluster's prototypes
    alone, which is a soft minimum of its squared distances to them.
    """

    cells: Euclidean  # its centres are the prototypes
    owners: Array  # each prototype's cluster

    name = "multi-prototype"
    is_round = False

    @classmethod
    def of(cls, cells: Euclidean, owners: Array, sizes: Array) -> Self:
        """A cluster's centre is the mean of its prototypes, and need not lie among its rows."""
        order = owners.argsort(kind="stable")
        firsts = owners[order].searchsorted(np.arange(owners.max() + 1))
        means = cells.averaged(
            cells.centers[order], sizes[order] + 1e-12 * sizes.max() + 1e-300, firsts
        )
        return cls(cells.projected(means), cells.m, cells=cells, owners=owners)

    def squared_distances(self, rows: Matrix) -> Array:
        own = (
            self.cells.reordered(np.flatnonzero(self.owners == i)) for i in range(len(self.centers))
        )
        return np.array([model.costs(rows) for model in own]).T

    def totals(self, rows: Matrix, weights: Array | None) -> Totals:
        return self.cells.totals(rows, weights)

    def updated(self, sums: Array) -> Self:
        return self.of(self.cells.updated(sums), self.owners, sums[MASS].mean(axis=1))

    def center_distances(self, other: Self) -> Array:
        """From the prototypes of each to the nearest of the other, on average."""
        between = self.cells.center_distances(other.cells)
        return (self._mean_gaps(between, other) + other._mean_gaps(between.T, self).T) / 2  # type: ignore[no-any-return]

    def _mean_gaps(self, between: Array, other: Self) -> Array:
        nearest = np.array(
            [between[:, other.owners == k].min(axis=1) for k in range(len(other.centers))]
        )
        return np.array(
            [nearest[:, self.owners == i].mean(axis=1) for i in range(len(self.centers))]
        )

    def with_m(self, m: float) -> Self:
        return self.replaced(m=float(m), cells=self.cells.with_m(m))

    def moved(self, centers: Array) -> Self:
        if (order := self.order_of(centers)) is None:
            raise ValueError(
                "cluster_centers_ can only be put in another order, as these clusters follow from "
                "their prototypes."
            )
        return self.reordered(order)

    def reordered(self, order: Array) -> Self:
        return self.replaced(centers=self.centers[order], owners=np.argsort(order)[self.owners])

    @property
    def central(self) -> Model:
        """Every row is near some prototype, even an outlier."""
        return self.plain  # type: ignore[no-any-return]

    @property
    def distance_name(self) -> str:
        return self.cells.name

    def attributes(self) -> dict[str, Any]:
        return {"prototypes_": self.cells.centers, "prototype_labels_": self.owners}

    def to_dict(self) -> dict[str, Any]:
        cells = {f"cell_{name}": value for name, value in self.cells.to_dict().items()}
        return {
            "distance": self.name,
            "centers": self.centers,
            "m": self.m,
            "owners": self.owners,
        } | cells

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        cells: Any = from_dict({k[5:]: own for k, own in stored.items() if k.startswith("cell_")})
        owners = stored_numbers(stored, "owners", cells.centers.shape[:1]).astype(np.intp)
        centers = stored_numbers(stored, "centers", (len(stored["centers"]), len(cells.centers.T)))
        if not isinstance(cells, Euclidean) or set(owners.tolist()) != set(range(len(centers))):
            raise ValueError("each prototype needs a cluster, and each cluster a prototype")
        return cls(centers, cells.m, cells=cells, owners=owners)
