"""Models whose passes are one compiled sweep, in place of the NumPy methods of `Model`."""

from typing import Any

import numpy as np

from dfcm.arrays import Array, Matrix
from dfcm.kernels import blocks
from dfcm.kernels.sweep import DISTANCES, SQUARES
from dfcm.models.base import Fits, Model, Totals


class Fused(Model):
    """Its kernel is the definition of its distance and sums, so overriding those has no effect."""

    def kernel(self, rows: Matrix) -> tuple[Matrix, Any]:
        """The rows as its kernel takes them, and the named tuple that `sweep` is compiled for."""
        raise NotImplementedError

    def sums_shape(self) -> tuple[int, int, int]:
        raise NotImplementedError

    def squared_distances(self, rows: Matrix) -> Array:
        table = np.empty((len(self.centers), rows.shape[0]))
        self._sweep(rows, None, table=table, content=SQUARES)
        return table.T

    def averaged(self, centers: Array, weights: Array, firsts: Array) -> Array:
        offsets = (centers - centers[0]) * weights[:, None]  # a huge constant column stays constant
        means = np.add.reduceat(offsets, firsts) / np.add.reduceat(weights, firsts)[:, None]
        return centers[0] + means  # type: ignore[no-any-return]

    def totals(self, rows: Matrix, weights: Array | None) -> Totals:
        sums = np.empty(self.sums_shape())
        return Totals(sums, self._sweep(rows, weights, sums=sums))

    def fits(self, rows: Matrix) -> Fits:
        labels, lines = np.empty(rows.shape[0], np.int32), np.empty((3, rows.shape[0]))
        self._sweep(rows, None, labels=labels, fits=lines)
        return Fits(labels, lines)

    def costs(self, rows: Matrix) -> Array:
        line = np.empty((1, rows.shape[0]))
        self._sweep(rows, None, fits=line)
        return line[0]  # type: ignore[no-any-return]

    def assign(
        self,
        rows: Matrix,
        weights: Array | None,
        labels: Array | None = None,
        memberships: Array | None = None,
    ) -> float:
        return self._sweep(rows, weights, labels=labels, table=memberships)

    def distances(self, rows: Matrix, out: Array) -> None:
        self._sweep(rows, None, table=out, content=DISTANCES)
        if self.exponent != 0.5:  # the kernel has taken the square root
            out **= 2 * self.exponent

    def _sweep(self, rows: Matrix, weights: Array | None, **outputs: Any) -> float:
        rows, kernel = self.kernel(rows)
        return blocks.sweep(rows, weights, kernel, **outputs)
