"""Dask arrays and frames: their chunks as blocks of rows."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.base import compute
from dask.delayed import Delayed, delayed
from dask.sizeof import sizeof

from dfcm.engine.block import Block, checked_weights, is_lazy, numeric
from dfcm.engine.memory import room_to_keep
from dfcm.engine.rows import MemoryRows, Rows

T = TypeVar("T")

MEMORY_SHARE = 0.4  # of the memory at hand, for keeping chunks; Dask's workers spill at 0.6


class Extent(NamedTuple):
    """The size of a chunk. It also stands in for a chunk too large to keep."""

    n_rows: int
    nbytes: int
    kept: bool


class Call:
    """A function of a chunk, in a form that Dask neither searches nor hashes."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)


def task(name: str, function: Callable[..., Any], *args: Any) -> Delayed:
    """A task under a key of its own, so that freeing it touches nothing of the caller's."""
    wrapped = delayed(Call(function), name=f"dfcm-{name}", traverse=False)
    return wrapped(*args, dask_key_name=new_key(name))  # type: ignore[no-any-return]


def stacked(tasks: Sequence[Delayed], shapes: Sequence[tuple[int, ...]], dtype: Any) -> Any:
    """A Dask array of the tasks' results, one after another along their first axis."""
    return da.concatenate([da.from_delayed(*own, dtype) for own in zip(tasks, shapes, strict=True)])


def new_key(name: str) -> str:
    return f"dfcm-{name}-{uuid4().hex}"


def whole_rows(X: Any) -> Any:
    return X.rechunk({1: -1}) if isinstance(X, da.Array) and X.numblocks[1] > 1 else X


def sources(X: Any, weights: Any) -> list[tuple[Delayed, Any]]:
    """Each chunk of whole rows, with the chunk of weights that goes with it."""
    X = whole_rows(X)
    if np.ndim(weights) == 0:  # none, or one for all rows
        weights = None if weights is None else checked_weights(weights, 1)[0]
        return [(chunk, weights) for chunk in np.ravel(np.array(X.to_delayed(), object))]
    X, weights = _as_array(X), _as_array(weights)
    alike = is_lazy(weights) and weights.numblocks == X.numblocks[:1]
    if not (alike and np.array_equal(weights.chunks[0], X.chunks[0], equal_nan=True)):
        X, weights = _sized(X), _sized(weights) if is_lazy(weights) else np.asarray(weights)
        if weights.shape != X.shape[:1]:
            checked_weights(np.broadcast_to(1.0, weights.shape), X.shape[0])
        weights = da.asarray(weights).rechunk((X.chunks[0],))
    # Left unfused, rows and weights from one source share its tasks, and it is read once.
    pair = (part.to_delayed(optimize_graph=False).ravel() for part in (X, weights))
    return list(zip(*pair, strict=True))


def _as_array(values: Any) -> Any:
    if not hasattr(values, "map_partitions"):
        return values
    if values.ndim == 1:
        return values.to_dask_array()
    return values.map_partitions(numeric, meta=numeric(values._meta))


def _sized(array: da.Array) -> da.Array:
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape[0]) else array


def load(allowance: float, values: Any, weights: Any) -> Block | Extent:
    """A chunk as numbers, or only its size if that is beyond the allowance."""
    values = numeric(values)
    block = Block(values, None if weights is None else checked_weights(weights, values.shape[0]))
    size = extent(block)
    return block if size.nbytes <= allowance else size._replace(kept=False)


def extent(chunk: Any) -> Extent:
    if isinstance(chunk, Extent):
        return chunk
    return Extent(as_block(chunk).values.shape[0], sizeof(chunk), True)


def as_block(chunk: Any, start: int = 0) -> Block:
    return Block(*chunk[:2], start) if isinstance(chunk, Block) else Block(chunk, None, start)


def read_and_call(function: Callable[[Block], T], start: int, values: Any, weights: Any) -> T:
    return function(as_block(load(np.inf, values, weights), start))


def starts_of(extents: Sequence[Extent]) -> list[int]:
    return list(accumulate((size.n_rows for size in extents), initial=0))


class LazyRows(Rows):
    """A Dask collection without a cluster: kept in memory if it fits, else read on each pass."""

    def __init__(self, X: Any, weights: Any) -> None:
        self.n_features = X.shape[1]
        self._sources = sources(X, weights)
        budget = MEMORY_SHARE * room_to_keep()
        # The size may be unknown, so the first reading keeps each chunk that is within its share.
        chunks = self._load(self._sources, budget / len(self._sources))
        self._extents = [extent(chunk) for chunk in chunks]
        self._starts = starts_of(self._extents)
        self.n_rows = self._starts[-1]
        self._memory = None
        if sum(size.nbytes for size in self._extents) <= budget:
            large = [k for k, size in enumerate(self._extents) if not size.kept]
            for k, chunk in zip(large, self._load([self._sources[k] for k in large]), strict=True):
                chunks[k] = chunk
            self._memory = MemoryRows(chunks, self.n_features)

    def each(self, function: Callable[[Block], T]) -> list[T]:
        if self._memory is not None:
            return self._memory.each(function)
        chunks = zip(self._sources, self._starts, self._extents, strict=False)
        return _compute(
            task("pass", partial(read_and_call, function, start), *source)
            for source, start, size in chunks
            if size.n_rows
        )

    def sum(self, function: Callable[[Block], Any]) -> Any:
        if self._memory is None:
            return super().sum(function)
        return self._memory.seen(**self.view._asdict()).sum(function)

    def close(self) -> None:
        self._memory = None

    @staticmethod
    def _load(chunks: Sequence[tuple[Any, Any]], allowance: float = np.inf) -> list[Any]:
        return _compute(task("load", partial(load, allowance), *source) for source in chunks)


def _compute(tasks: Any) -> list[Any]:
    return list(compute(*tasks, optimize_graph=False))
