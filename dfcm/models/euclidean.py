"""Plain FCM, and FCM on the unit sphere."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.spatial.distance import cdist

from dfcm.arrays import Array, Matrix
from dfcm.kernels import blocks
from dfcm.kernels.euclidean import COSINE_RADIUS, MASS, DenseEuclidean
from dfcm.kernels.search import Search
from dfcm.kernels.sparse import SparseEuclidean
from dfcm.models.fused import Fused


class Euclidean(Fused):
    """D = |x - v|^2, over the features that a row has."""

    name = "euclidean"
    radius: ClassVar[float] = 1.0  # D is the squared distance of projected points times this

    def kernel(self, rows: Matrix) -> tuple[Matrix, Any]:
        kind = DenseEuclidean if isinstance(rows, np.ndarray) else SparseEuclidean
        return rows, kind(self.centers, float(self.m), float(self.noise), self._on_sphere)

    def sums_shape(self) -> tuple[int, int, int]:
        c, p = self.centers.shape
        return 2, c, p

    def center_distances(self, other: Self) -> Array:
        return self.radius * cdist(self.centers, other.centers)  # type: ignore[no-any-return]

    def curvature(self, sums: Array) -> Array:
        return sums[MASS]  # type: ignore[no-any-return]

    @property
    def plain(self) -> Self:
        return self

    def searched(self, rows: Matrix, weights: Array, stages: Search, seed: int) -> Self:
        kernel = self.kernel(rows)[1]
        return self.replaced(centers=blocks.searched(rows, weights, kernel, stages, seed))


class Cosine(Euclidean):
    """D = 1 - cos. Centres have length 1, and a row of zeros counts as empty."""

    name = "cosine"
    exponent = 1.0
    units = "rows scaled to length 1"
    radius = COSINE_RADIUS
    _on_sphere = True

    def projected(self, rows: Matrix) -> Matrix:
        dense = isinstance(rows, np.ndarray)
        squares = (rows * rows if dense else rows.multiply(rows)).sum(axis=1)
        lengths = np.sqrt(np.asarray(squares)).reshape(-1, 1)
        lengths = np.where(lengths > 0, lengths, 1)
        return rows / lengths if dense else rows.multiply(1 / lengths).tocsr()
