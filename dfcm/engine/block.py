"""A block of consecutive rows, and its conversion to numbers a piece at a time."""

import hashlib
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from dfcm.arrays import Array, Matrix

_PIECE_VALUES = 2**20  # bounds the copy that converting a piece may need
_PIECE_ROWS = 2**15, 2**17  # enough work to hide Python's share, and enough pieces for all threads


class Block(NamedTuple):
    values: Any  # an array, a masked array, a pandas frame or a sparse matrix
    weights: Array | None = None
    start: int = 0  # the number of its first row in the whole data

    @property
    def stop(self) -> int:
        return self.start + int(self.values.shape[0])

    def cuts(self) -> list[slice]:
        """Where to cut it into pieces. Only its shape decides, so that sums are reproducible.

        A checkpoint's hash follows the cuts too, so changing them needs a migration.
        """
        n, p = self.values.shape
        if is_sparse(self.values):  # each piece pays for dense sums over all p features
            size = n * max(_PIECE_VALUES, 16 * p) // max(self.values.nnz, 1)
        else:
            size = min(max(n // 32, _PIECE_ROWS[0]), max(_PIECE_VALUES // p, 512))
        count = -(-n // max(1, min(size, _PIECE_ROWS[1])))
        return [slice(n * k // count, n * (k + 1) // count) for k in range(count)]

    def select(self, which: slice | Array) -> tuple[Matrix, Array | None]:
        """Some of its rows, as numbers, and their weights."""
        rows = self.values.iloc if hasattr(self.values, "iloc") else self.values
        return numeric(rows[which]), None if self.weights is None else self.weights[which]


def numeric(values: Any) -> Matrix:
    """A plain array or a CSR matrix, with NaN at gaps. It copies only where it must."""
    if type(values) is np.ndarray and values.dtype.kind in "fiub":
        return values
    if is_sparse(values):
        values = values.tocsr()
        if not values.has_canonical_format:
            values = values.copy()
            values.sum_duplicates()
        return values
    if hasattr(values, "iloc"):
        kinds = set(values.dtypes)
        dtype = np.float32 if kinds == {np.dtype(np.float32)} else np.float64
        if any(kind.type is Decimal for kind in kinds):
            return numeric(_decimals_as_floats(values))
        if any(kind.kind == "O" for kind in kinds):
            return values.to_numpy(object, na_value=np.nan).astype(dtype)
        plain = all(isinstance(kind, np.dtype) for kind in kinds)
        return values.to_numpy(dtype) if plain else values.to_numpy(dtype, na_value=np.nan)
    if values.dtype.kind not in "fiub":
        values = values.astype(np.float64)
    if np.ma.is_masked(values):
        values = as_floats(values).filled(np.nan)
    return np.asarray(values)


def _decimals_as_floats(frame: Any) -> Any:
    """Arrow converts its decimals at once, where pandas would make an object of each."""
    frame = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.type is Decimal:
            frame.isetitem(position, frame.iloc[:, position].astype("float64[pyarrow]"))
    return frame


def as_floats(values: Matrix) -> Matrix:
    return values if values.dtype == np.float32 else values.astype(np.float64, copy=False)


def as_dense(values: Matrix) -> Array:
    return np.asarray(values.toarray() if is_sparse(values) else values)


def stored(values: Matrix) -> Array:
    """All of an array's values, or those that a sparse matrix stores."""
    return values.data if is_sparse(values) else values  # type: ignore[no-any-return]


def checked_weights(weights: Any, n_rows: int) -> Array:
    weights = np.asarray(weights)
    if weights.ndim == 0:
        return np.broadcast_to(checked_weights(weights[None], 1), n_rows)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight needs a value for each of {n_rows} rows; got shape {weights.shape}."
        )
    if weights.dtype.kind not in "fiub":
        weights = weights.astype(np.float64)
    for extreme in weights.min(initial=0), weights.max(initial=0):
        if not 0 <= extreme < np.inf:
            raise ValueError(f"sample_weight must be finite and not negative; got {extreme}.")
    return weights  # type: ignore[no-any-return]


def is_sparse(values: Any) -> bool:
    return hasattr(type(values), "tocsr")


def is_lazy(values: Any) -> bool:
    kind = type(unlabelled(values))
    return hasattr(kind, "__dask_graph__") and hasattr(kind, "to_delayed")


def is_labelled(values: Any) -> bool:
    """Whether it is an xarray `DataArray` over a Dask array."""
    return hasattr(type(values), "to_dataset") and values.chunks is not None


def unlabelled(values: Any) -> Any:
    return values.data if is_labelled(values) else values


def digest(piece: Block) -> list[str]:
    """A hash of the piece's numbers and weights."""
    values = piece.values
    parts = [values.data, values.indices, values.indptr] if is_sparse(values) else [values]
    state = hashlib.sha256(repr((values.shape, values.dtype.str)).encode())
    for part in parts if piece.weights is None else [*parts, piece.weights]:
        state.update(np.ascontiguousarray(part).data)
    return [state.hexdigest()]
