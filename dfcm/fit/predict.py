"""What a model says of each row: its label, its memberships or its distances."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np

from dfcm.arrays import Array, Matrix
from dfcm.engine import Block, MemoryRows, Rows, is_lazy
from dfcm.engine.rows import View
from dfcm.kernels import blocks
from dfcm.models import Model

Output = Literal["cluster", "membership", "distance", "typicality"]
Transform = Callable[[Matrix], Matrix] | None


def predict(X: Any, model: Model, transform: Transform, output: Output) -> Any:
    """A NumPy array, or for Dask input a lazy collection of the same kind."""
    if not is_lazy(X):
        return evaluate(X, model, transform, (output,))[0]

    from dfcm.engine.results import map_rows

    function = partial(of_chunk, model, transform, output)
    if output == "cluster":
        return map_rows(X, function, output, np.int32)
    return map_rows(X, function, [f"{output}_{i}" for i in range(len(model.centers))], np.float64)


def evaluate(
    X: Any, model: Model, transform: Transform, outputs: tuple[Output, ...], threaded: bool = True
) -> list[Array]:
    """The outputs for rows in memory. Only labels and memberships can be had together."""
    n, c = X.shape[0], len(model.centers)
    arrays = {k: np.empty(n, np.int32) if k == "cluster" else np.empty((n, c)) for k in outputs}

    def fill(piece: Block) -> None:
        out = {name: array[piece.start : piece.stop] for name, array in arrays.items()}
        if "distance" in out:
            model.distances(piece.values, out["distance"])
        elif "typicality" in out:
            model.typicalities(piece.values, out["typicality"])
        else:
            model.assign(piece.values, None, out.get("cluster"), out.get("membership"))

    View(transform=transform).sum(fill, Block(X), threaded)
    return list(arrays.values())


def assigned(X: Any, model: Model, transform: Transform = None) -> tuple[Array, Array]:
    """Labels and memberships of rows in memory, on the calling thread."""
    labels, memberships = evaluate(X, model, transform, ("cluster", "membership"), threaded=False)
    return labels, memberships


def in_cores(labels: Array, memberships: Array, least: float) -> tuple[Array, Array]:
    """The places of the rows with at least this membership in their cluster, and what they have."""
    own = memberships[np.arange(len(labels)), labels]
    rows = np.flatnonzero((labels >= 0) & (own >= least))
    return rows, own[rows]


def of_chunk(model: Model, transform: Transform, output: Output, chunk: Any) -> Array:
    """One output for rows in memory, on the calling thread."""
    return evaluate(chunk, model, transform, (output,), threaded=False)[0]


def tally(rows: Rows, model: Model, keep_labels: bool) -> tuple[float, Array, Array | None]:
    """One pass: the objective, the clusters' sizes and, for rows in memory, the labels."""
    labels = (
        np.empty(rows.n_rows, np.int32) if keep_labels and isinstance(rows, MemoryRows) else None
    )
    totals = rows.sum(partial(_tally_piece, model, labels))
    return float(totals[0]), totals[1:], labels


def _tally_piece(model: Model, labels: Array | None, piece: Block) -> Array:
    part = (
        np.empty(piece.stop - piece.start, np.int32)
        if labels is None
        else labels[piece.start : piece.stop]
    )
    totals = np.empty(1 + len(model.centers))
    totals[0] = model.assign(piece.values, piece.weights, part)
    totals[1:] = blocks.sizes(part, piece.weights, len(model.centers))
    return totals
