"""The kernels as Python calls them: a block of rows and a model in, arrays out."""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dfcm.arrays import Array, Matrix
from dfcm.kernels import search as compiled
from dfcm.kernels.euclidean import Euclidean
from dfcm.kernels.mahalanobis import Mahalanobis
from dfcm.kernels.sparse import Csr, SparseEuclidean
from dfcm.kernels.sweep import DISTANCES, MEMBERSHIPS, SQUARES, count_labels, sweep

Model: TypeAlias = Euclidean | Mahalanobis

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


class Fits(NamedTuple):
    """How each row fits. Distances are squared, and count the noise cluster."""

    labels: Array
    cost: Array  # the row's share of the objective, at weight 1
    nearest: Array
    second: Array


def sums(rows: Matrix, weights: Array | None, model: Model) -> Array:
    """The model's sums, flat so that blocks add up, and followed by the objective."""
    shape = model.sums_shape()
    flat = np.empty(math.prod(shape) + 1)
    flat[-1] = _sweep(rows, weights, model, sums=flat[:-1].reshape(shape))
    return flat


def assign(
    rows: Matrix,
    weights: Array | None,
    model: Model,
    labels: Array | None = None,
    memberships: Array | None = None,
) -> float:
    """Fill the outputs that are given, and return the objective."""
    labels = _NO_LABELS if labels is None else labels
    table = _NO_TABLE if memberships is None else memberships
    return _sweep(rows, weights, model, labels=labels, table=table)


def distances(rows: Matrix, model: Model, out: Array) -> None:
    _sweep(rows, None, model, table=out, content=DISTANCES)


def squared_distances(rows: Matrix, model: Model, out: Array) -> None:
    """Fill `out`, which is clusters x rows."""
    _sweep(rows, None, model, table=out, content=SQUARES)


def costs(rows: Matrix, model: Model) -> Array:
    """Each row's share of the objective, at weight 1."""
    lines = np.empty((1, rows.shape[0]))
    _sweep(rows, None, model, fits=lines)
    return lines[0]  # type: ignore[no-any-return]


def fits(rows: Matrix, model: Model) -> Fits:
    labels, lines = np.empty(rows.shape[0], np.int32), np.empty((3, rows.shape[0]))
    _sweep(rows, None, model, labels=labels, fits=lines)
    return Fits(labels, *lines)


def sizes(labels: Array, weights: Array | None, c: int) -> Array:
    """The weight of the rows that bear each label, not counting -1."""
    lines = np.zeros((4, c + 1))
    count_labels(labels, _native_weights(weights), lines)
    return lines[:, 1:].sum(axis=0)  # type: ignore[no-any-return]


def search(
    rows: Matrix,
    weights: Array,
    model: Euclidean,
    *,
    seeding: bool = False,
    steps: int,
    tol: float,
    rounds: int = 0,
    fixed: Array | None = None,
    seed: int = 0,
) -> tuple[Euclidean, float]:
    """Improve a model on finite rows; return it and its objective before the last step."""
    model = Euclidean(np.array(model.centers, order="C"), *model[1:])
    arguments = _native(rows, weights, model)
    at = sweep.address(*arguments, _NO_SUMS, _NO_LABELS, _NO_TABLE, _NO_TABLE, MEMBERSHIPS)
    fixed = np.zeros(len(model.centers), bool) if fixed is None else fixed
    return model, compiled.search(*arguments, at, seeding, steps, tol, rounds, fixed, seed)


def _sweep(
    rows: Matrix,
    weights: Array | None,
    model: Model,
    sums: Array = _NO_SUMS,
    labels: Array = _NO_LABELS,
    fits: Array = _NO_TABLE,
    table: Array = _NO_TABLE,
    content: int = MEMBERSHIPS,
) -> float:
    objective: float = sweep(*_native(rows, weights, model), sums, labels, fits, table, content)
    if math.isnan(objective):
        raise infinite_value(rows)
    return objective


def infinite_value(rows: Matrix) -> InfiniteValue:
    dense = isinstance(rows, np.ndarray)
    values = rows.ravel() if dense else rows.data
    k = int(np.nanargmax(np.abs(values)))
    return InfiniteValue(int(k % rows.shape[1] if dense else rows.indices[k]), float(values[k]))


def require_dense(rows: Matrix) -> None:
    if not isinstance(rows, np.ndarray):
        raise TypeError("KMFCM needs dense data, as covariances are dense; got sparse rows.")


def _native_weights(weights: Array | None) -> Array:
    return _ONES if weights is None else np.ascontiguousarray(weights, np.float64)


def _native(rows: Matrix, weights: Array | None, model: Model) -> tuple[Any, Array, Any]:
    """The arguments in the forms that kernels are compiled for. Kernels check no bounds."""
    c, p = model.centers.shape
    if type(model.m) is not float or type(model.noise) is not float:
        model = model._replace(m=float(model.m), noise=float(model.noise))
    weights = _native_weights(weights)
    if rows.shape[1] != p or len(weights) not in (0, rows.shape[0]):
        raise ValueError(
            f"Rows must have {p} features and one weight each; got rows of shape {rows.shape} "
            f"and {len(weights)} weights."
        )
    if not isinstance(rows, np.ndarray):
        if isinstance(model, Mahalanobis):
            require_dense(rows)
        if rows.nnz and not 0 <= rows.indices.min() <= rows.indices.max() < p:
            raise ValueError(f"Sparse X must have column indices below {p}, and none negative.")
        indices, indptr = rows.indices.astype(np.int32, copy=False), rows.indptr.astype(np.int64)
        csr = Csr(np.ascontiguousarray(rows.data, np.float64), indices, indptr, rows.shape)
        return csr, weights, SparseEuclidean(*model)
    # At a very large m, or with extreme weights, w u^m would leave float32's range.
    single = rows.dtype == np.float32 and type(model) is Euclidean and model.m * math.log2(c) < 60
    single = single and (not len(weights) or 1e-12 < weights.max() < 1e20)
    return rows if single else rows.astype(np.float64, copy=False), weights, model
