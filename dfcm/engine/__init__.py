"""Rows in chunks, and the one seam that runs a pass over them: on threads or on a Dask cluster."""

from typing import Any

from dfcm.engine.block import Block, is_lazy, unlabelled
from dfcm.engine.executor import active_client
from dfcm.engine.rows import MemoryRows, Rows

__all__ = ["Block", "MemoryRows", "Rows", "is_lazy", "open_rows"]


def open_rows(X: Any, weights: Any = None) -> Rows:
    """The rows of an array, frame or Dask collection. Use it in a `with`, which frees them."""
    rows = _open(unlabelled(X), unlabelled(weights))
    if not rows.n_rows:
        rows.close()
        raise ValueError("X needs at least one row; got n_samples=0.")
    return rows


def _open(X: Any, weights: Any) -> Rows:
    if not is_lazy(X):
        return MemoryRows([Block(X, weights)], X.shape[1])

    from dfcm.engine import lazy

    client = active_client()
    if client is None:
        return lazy.LazyRows(X, weights)

    from dfcm.engine.cluster import ClusterRows

    return ClusterRows(X, weights, client)
