"""Plain FCM, and FCM on the unit sphere."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.spatial.distance import cdist

from dfcm.arrays import Array, Matrix
from dfcm.kernels import blocks
from dfcm.kernels.euclidean import COSINE_RADIUS, MASS, SUM, UNKNOWN, DenseEuclidean
from dfcm.kernels.search import Search
from dfcm.kernels.sparse import SparseEuclidean
from dfcm.models.base import HARD, Model, Totals, stored_numbers
from dfcm.models.fused import Fused

_RUN_VALUES = 2**16  # of a sample, that are copied to float64 at a time


@dataclass(frozen=True, eq=False)
class Euclidean(Fused):
    """D = |x - v|^2, to which a missing feature adds its expected square.

    That is the same for every cluster, so it evens out a row's memberships and keeps its label.
    """

    # Of each feature within clusters. Without them, as in models of 0.1, D is the partial distance.
    variances: Array | None = None

    name = "euclidean"
    correctable = True
    radius: ClassVar[float] = 1.0  # D is the squared distance of projected points times this

    def kernel(self, rows: Matrix) -> tuple[Matrix, Any]:
        kind = DenseEuclidean if isinstance(rows, np.ndarray) else SparseEuclidean
        variances = UNKNOWN if self.variances is None else self.variances
        return rows, kind(
            self.centers, float(self.m), float(self.noise), self._on_sphere, variances
        )

    def calibrated(self, rows: Matrix, weights: Array) -> Self:
        self.with_m(HARD).assign(rows, None, labels := np.empty(len(weights), np.int32))
        weights = weights * (labels >= 0) / weights.max()
        sums = _dense_squares if isinstance(rows, np.ndarray) else _sparse_squares
        squares, mass = sums(self.projected(rows), weights, self.centers, labels)
        return self.replaced(variances=squares / np.where(mass > 0, mass, 1))

    def sums_shape(self) -> tuple[int, int, int]:
        c, p = self.centers.shape
        return 2, c, p

    def center_distances(self, other: Self) -> Array:
        return self.radius * cdist(self.centers, other.centers)  # type: ignore[no-any-return]

    def curvature(self, sums: Array) -> Array:
        return self.radius**2 * sums[MASS]  # type: ignore[no-any-return]

    def correction(self, exact: Totals, own: Totals, damping: float) -> Callable[[Model], Totals]:
        """It acts as rows whose memberships are fixed, which pull as the sample fails to.

        Their mass is what the sample lacks, and some more that holds the centres where the
        correction is good. That share is larger for a small cluster, which the sample knows less.
        """
        pull, lacking = exact.sums[[SUM, MASS]] - own.sums[[SUM, MASS]]
        masses = exact.sums[MASS]
        mass = np.maximum(lacking, 0) + damping * np.sqrt(masses * masses.mean(axis=0))

        def at(model: Model) -> Totals:
            moves, sums = model.centers - self.centers, np.empty_like(own.sums)
            sums[SUM], sums[MASS] = pull - mass * moves, mass
            fall = self.radius**2 * float(((pull + sums[SUM]) * moves).sum())
            return Totals(sums, exact.objective - own.objective - fall)

        return at

    @property
    def plain(self) -> Self:
        return self

    def searched(self, rows: Matrix, weights: Array, stages: Search, seed: int) -> Self:
        kernel = self.kernel(rows)[1]
        return self.replaced(centers=blocks.searched(rows, weights, kernel, stages, seed))

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in super().to_dict().items() if value is not None}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        model = super().from_dict(stored)
        if "variances" in stored:
            variances = stored_numbers(stored, "variances", model.centers.shape[1:])
            if (variances < 0).any():
                raise ValueError("variances must not be negative")
        return model


class Cosine(Euclidean):
    """D = 1 - cos. Centres have length 1, and a row of zeros counts as empty."""

    name = "cosine"
    exponent = 1.0
    units = "rows scaled to length 1"
    radius = COSINE_RADIUS
    _on_sphere = True

    def projected(self, rows: Matrix) -> Matrix:
        """As in the kernels, a row's gaps are taken to be as large as its other values."""
        dense, (n, p) = isinstance(rows, np.ndarray), rows.shape
        gaps = np.isnan(stored := rows if dense else rows.data)
        squares = np.where(gaps, 0, np.square(stored, dtype=np.float64))
        if dense:
            squares, n_gaps = squares.sum(axis=1), gaps.sum(axis=1)
        else:
            owners = np.arange(n).repeat(np.diff(rows.indptr))
            squares, n_gaps = np.bincount(owners, squares, n), np.bincount(owners, gaps, n)
        lengths = np.sqrt(squares * (p / np.maximum(p - n_gaps, 1)))[:, None]
        lengths = np.where(lengths > 0, lengths, 1)
        return rows / lengths if dense else rows.multiply(1 / lengths).tocsr()


def _dense_squares(
    rows: Array, weights: Array, centers: Array, labels: Array
) -> tuple[Array, Array]:
    """For each feature, the weighted sum of (x - v)^2 within clusters, and its weight."""
    (n, p), sums = rows.shape, np.zeros((2, rows.shape[1]))
    for cut in (slice(at, at + _RUN_VALUES // p + 1) for at in range(0, n, _RUN_VALUES // p + 1)):
        squares = np.square(rows[cut] - centers[labels[cut]])
        seen = squares == squares
        sums += np.einsum("kjf,j->kf", [np.where(seen, squares, 0), seen], weights[cut])
    return sums[0], sums[1]


def _sparse_squares(
    rows: Matrix, weights: Array, centers: Array, labels: Array
) -> tuple[Array, Array]:
    """`_dense_squares`, from the stored values and the weight of the zeros in each cluster."""
    (c, p), lengths, labels = centers.shape, np.diff(rows.indptr), np.maximum(labels, 0)
    cells, own = labels.repeat(lengths).astype(np.intp) * p + rows.indices, weights.repeat(lengths)
    seen = ~np.isnan(rows.data)
    squares = np.where(seen, rows.data - centers.take(cells), 0) ** 2 * own
    # Both sums run in the rows' order, so a column that is always stored leaves exactly 0.
    zeros = np.bincount(labels, weights, c)[:, None] - np.bincount(cells, own, c * p).reshape(c, p)
    return (
        np.bincount(rows.indices, squares, p) + (np.maximum(zeros, 0) * centers**2).sum(axis=0),
        np.bincount(rows.indices, own * seen, p) + zeros.sum(axis=0),
    )
