"""The kernels as Python calls them. They check no bounds, so shapes and types are checked here."""

import math
from typing import Any

import numpy as np

from dfcm.arrays import Array, Matrix
from dfcm.kernels import sweep as compiled
from dfcm.kernels.euclidean import DenseEuclidean
from dfcm.kernels.search import KernelSpace, Search, search
from dfcm.kernels.sparse import Csr

_ONES, _NO_SUMS, _NO_LABELS = np.empty(0), np.empty((0, 0, 0)), np.empty(0, np.int32)
_NO_TABLE = np.empty((0, 0))


class InfiniteValue(ValueError):
    """A row holds an infinity. Whoever knows the columns' names rewords the message."""

    def __init__(self, column: int, value: float) -> None:
        super().__init__(column, value)
        self.column, self.value = column, value

    def __str__(self) -> str:
        return self.naming(self.column)

    def naming(self, column: object) -> str:
        return (
            f"X must hold no infinity, nor a value too large to square: column {column!r} has "
            f"{self.value:g}. Use NaN for a missing value."
        )


def infinite_value(rows: Matrix) -> InfiniteValue:
    dense = isinstance(rows, np.ndarray)
    values = rows.ravel() if dense else rows.data
    k = int(np.nanargmax(np.abs(values)))
    return InfiniteValue(int(k % rows.shape[1] if dense else rows.indices[k]), float(values[k]))


def sweep(
    rows: Matrix,
    weights: Array | None,
    kernel: Any,
    sums: Array = _NO_SUMS,
    labels: Array | None = None,
    fits: Array = _NO_TABLE,
    table: Array | None = None,
    content: int = compiled.MEMBERSHIPS,
) -> float:
    """Fill the outputs that are given, as `sweep.sweep` describes, and return the objective."""
    if hasattr(kernel, "by_products") and labels is None and table is None:
        kernel = kernel._replace(by_products=True)
    labels = _NO_LABELS if labels is None else labels
    table = _NO_TABLE if table is None else table
    native = _native(rows, weights, kernel)
    objective: float = compiled.sweep(*native, kernel, sums, labels, fits, table, content)
    if not math.isnan(objective):
        return objective
    if getattr(native[0], "dtype", None) == np.float32:  # the rows may only be beyond its range
        return sweep(rows.astype(np.float64), weights, kernel, sums, labels, fits, table, content)
    raise infinite_value(rows)


def searched(rows: Matrix, weights: Array, kernel: Any, stages: Search, seed: int) -> Array:
    """The centres that `search` reaches on finite rows."""
    native, centers = _native(rows, weights, kernel), np.array(kernel.centers, order="C")
    if isinstance(kernel, DenseEuclidean):  # a sample is in float32 only where that suffices
        kernel = kernel._replace(guarded=False, by_products=True)
    outputs = _NO_SUMS, _NO_LABELS, _NO_TABLE, _NO_TABLE, compiled.MEMBERSHIPS
    space = KernelSpace(kernel, compiled.sweep.address(*native, kernel, *outputs))
    search(*native, space, centers, stages, seed)
    return centers


def sweep_table(squares: Array, c: int, m: float, for_sums: bool) -> tuple[Array, Array, Array]:
    """By FCM's formula, u or u^m in the first c columns, the labels and the three lines of fits."""
    n = len(squares)
    out, labels, lines = np.empty((c, n)), np.empty(n, np.int32), np.empty((3, n))
    if out.size:
        table = np.asarray(squares, np.float64)
        compiled.sweep_table(table, float(m), for_sums, labels, lines, out)
    return out.T, labels, lines


def sizes(labels: Array, weights: Array | None, c: int) -> Array:
    """The weight of the rows that bear each label, not counting -1."""
    lines = np.zeros((4, c + 1))
    compiled.count_labels(labels, native_weights(weights), lines)
    return lines[:, 1:].sum(axis=0)  # type: ignore[no-any-return]


def native_weights(weights: Array | None) -> Array:
    return _ONES if weights is None else np.ascontiguousarray(weights, np.float64)


def check_shape(rows: Matrix, weights: Array | None, n_features: int) -> None:
    n_weights = rows.shape[0] if weights is None else len(weights)
    if rows.shape != (n_weights, n_features):
        raise ValueError(
            f"Rows must have {n_features} features and one weight each; got rows of shape "
            f"{rows.shape} and {n_weights} weights."
        )


def _native(rows: Matrix, weights: Array | None, kernel: Any) -> tuple[Any, Array]:
    """Rows and weights in the forms that kernels are compiled for."""
    c, p = kernel.centers.shape
    check_shape(rows, weights, p)
    weights = native_weights(weights)
    if not isinstance(rows, np.ndarray):
        if rows.nnz and not 0 <= rows.indices.min() <= rows.indices.max() < p:
            raise ValueError(f"Sparse X must have column indices below {p}, and none negative.")
        rows = rows if rows.has_sorted_indices else rows.sorted_indices()
        indices, indptr = rows.indices.astype(np.int32, copy=False), rows.indptr.astype(np.int64)
        data = np.ascontiguousarray(rows.data, np.float64)
        return Csr(data, indices, indptr, rows.shape), weights
    # At a very large m, or with extreme weights, w u^m would leave float32's range.
    single = rows.dtype == np.float32 and kernel.m * math.log2(c) < 60
    single = single and (not len(weights) or 1e-12 < weights.max() < 1e20)
    return rows if single else rows.astype(np.float64, copy=False), weights
