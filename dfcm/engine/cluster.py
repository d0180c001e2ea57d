"""Rows held by the workers of a Dask cluster."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from copy import copy
from functools import partial, reduce
from typing import Any, TypeVar, cast

import numpy as np
from dask.array import Array as DaskArray
from dask.core import flatten
from distributed import Client, Future, futures_of

from dfcm import __version__
from dfcm.engine import lazy
from dfcm.engine.block import Block
from dfcm.engine.cluster_executor import ClusterExecutor
from dfcm.engine.faults import check_version, gather, translated_errors
from dfcm.engine.memory import memory_limit
from dfcm.engine.placement import Batch, plan_batches
from dfcm.engine.rows import Rows
from dfcm.engine.sample import Partition, Sample, join
from dfcm.engine.threads import add

T = TypeVar("T")

_REVIEW_SECONDS = 0.5  # asking who holds what costs as much as a small pass
_BATCH_BYTES = 2**30
_SPILLED_BATCH_BYTES = 48 * 2**20  # a task loads all its chunks from disk at once


class Holdings:
    """Which chunks the workers keep, and the tasks that reach them all."""

    def __init__(self, X: Any, weights: Any, client: Client) -> None:
        self.client, self.executor = client, ClusterExecutor(client)
        self._demand = ExitStack()
        self._sources = lazy.sources(X, weights)
        self._batches: list[Batch] = []
        self._reviewed = -np.inf
        self._held: dict[int, Future[Any]] = {}
        self.extents = [lazy.Extent(1, 1, True)] * len(self._sources)
        self.starts = [0] * len(self._sources)
        self._persisted = _persisted_chunks(X) if weights is None else []

    def measure(self) -> None:
        """Read every chunk once, to learn its size and keep it if there is room."""
        self._demand.enter_context(self.executor.demand())
        self.executor.review_workers()
        chunks = range(len(self._sources))
        if self._persisted:
            self._held = dict(enumerate(self._persisted))
        else:  # the size may be unknown, so each chunk is kept if it is within its share
            self._hold(chunks, self._budget() / len(chunks))
        sizes = [self.executor.submit("size", lazy.extent, chunk) for chunk in self._held.values()]
        self.extents = gather(self.client, sizes)
        self.starts = lazy.starts_of(self.extents)
        for k, size in enumerate(self.extents):
            if not (size.kept and size.n_rows):
                del self._held[k]

    def submit(self, functions: Sequence[Callable[[Block], Any]]) -> list[list[Future[Any]]]:
        """For each function, futures of lists of (chunk's index, result)."""
        self._review()
        streamed = self._streamed()
        tasks = [
            lazy.task("pass", partial(_read, __version__, function, k, self.starts[k]), *source)
            for function in functions
            for k, source in streamed.items()
        ]
        read = self.client.compute(tasks, optimize_graph=False) if tasks else []
        return [
            [self._submit_batch(function, batch) for batch in self._batches]
            + read[i * len(streamed) : (i + 1) * len(streamed)]
            for i, function in enumerate(functions)
        ]

    def release(self) -> None:
        self._held, self._persisted = {}, []
        self._demand.close()

    def _submit_batch(self, function: Callable[[Block], Any], batch: Batch) -> Future[Any]:
        places = [(k, self.starts[k]) for k in batch.chunks]
        visit, chunks = (
            partial(_visit, __version__, function, places),
            map(self._held.get, batch.chunks),
        )
        return self.executor.submit("pass", visit, *chunks, worker=batch.worker)

    def _review(self) -> None:
        """Follow workers that came or went."""
        if time.monotonic() < self._reviewed + _REVIEW_SECONDS:
            return
        self.executor.review_workers()
        fits = sum(size.nbytes for size in self.extents) <= self._budget()
        if fits and (streamed := self._streamed()):
            self._hold(list(streamed), np.inf)
        holders = self._holders()
        self._batches = plan_batches(
            holders,
            [size.nbytes for size in self.extents],
            {address: worker["nthreads"] for address, worker in self.executor.workers.items()},
            _BATCH_BYTES if fits else _SPILLED_BATCH_BYTES,
        )
        # A chunk moves under a new key. Dask's Active Memory Manager would drop a mere copy as
        # spare, and the worker would fetch it again.
        for worker, chunks in self._batches:
            for k in chunks:
                if worker not in holders[k]:
                    self._held[k] = self.executor.keep(self._held[k], worker)
        self._reviewed = time.monotonic()

    def _holders(self) -> dict[int, Sequence[str]]:
        # By key, as futures that travelled into a task belong to no client.
        keys, scheduler = [future.key for future in self._held.values()], self.client.scheduler
        found = self.client.sync(cast(Any, scheduler).who_has, keys=keys) if keys else {}
        return {k: found.get(future.key, ()) for k, future in self._held.items()}

    def _hold(self, chunks: Sequence[int], allowance: float) -> None:
        load = partial(lazy.load, allowance)
        tasks = [lazy.task("load", load, *self._sources[k]) for k in chunks]
        futures = self.client.compute(tasks, optimize_graph=False)
        self._held.update(zip(chunks, futures, strict=True))

    def _streamed(self) -> dict[int, Any]:
        return {
            k: source
            for k, source in enumerate(self._sources)
            if self.extents[k].n_rows and k not in self._held
        }

    def _budget(self) -> float:
        unlimited = memory_limit() / len(self.executor.workers)
        limits = (worker["memory_limit"] or unlimited for worker in self.executor.workers.values())
        return lazy.MEMORY_SHARE * sum(limits)


class ClusterRows(Rows):
    """A Dask collection on a cluster. Only samples and sums ever reach the client."""

    def __init__(self, X: Any, weights: Any, client: Client) -> None:
        self._client = client
        self._results: list[Future[Any]] = []
        with translated_errors(client):
            self._holdings = Holdings(X, weights, client)
            try:
                self._holdings.measure()
            except BaseException:
                self.close()
                raise
        self.n_rows, self.n_features = self._holdings.starts[-1], X.shape[1]

    def each(self, function: Callable[[Block], T]) -> list[T]:
        with translated_errors(self._client):
            return _in_order(gather(self._client, self._holdings.submit([function])[0]))

    def hold(self, function: Callable[[Block], Any], finish: Callable[[Any], Any]) -> Any:
        with translated_errors(self._client):
            (parts,) = self._holdings.submit([partial(self.view.sum, function)])
            self._results.append(self.executor.submit("pool", partial(_finish, finish), *parts))
        return self._results[-1]

    def map_partition(self, function: Callable[[int, Sample], T], partition: Partition) -> list[T]:
        picks = [partial(self.view.pick, partition, k) for k in range(partition.n_subsets)]
        with translated_errors(self._client):
            solved = [
                self.executor.submit("subset", partial(_solve, function, k), *parts)
                for k, parts in enumerate(self._holdings.submit(picks))
            ]
            return gather(self._client, solved)

    @property
    def executor(self) -> ClusterExecutor:
        return self._holdings.executor

    def close(self) -> None:
        self._holdings.release()
        while self._results:
            self._results.pop().release()


def _persisted_chunks(X: Any) -> list[Future[Any]]:
    """The caller's own futures, if X is just that. Wrapping them would count their bytes twice."""
    if not isinstance(X, DaskArray) or X.numblocks[1] > 1:
        return []
    futures = {future.key: future for future in futures_of(X)}
    keys = list(flatten(X.__dask_keys__()))
    return [futures[key] for key in keys] if futures.keys() >= set(keys) else []


def _visit(
    version: str, function: Callable[[Block], T], places: list[tuple[int, int]], *chunks: Any
) -> list[tuple[int, T]]:
    check_version(version)
    pairs = zip(places, chunks, strict=True)
    return [(k, function(lazy.as_block(chunk, start))) for (k, start), chunk in pairs]


def _read(
    version: str, function: Callable[[Block], T], k: int, start: int, *source: Any
) -> list[tuple[int, T]]:
    return _visit(version, function, [(k, start)], lazy.load(np.inf, *source))


def _solve(function: Callable[[int, Sample], T], subset: int, *batches: Any) -> T:
    return function(subset, join(_in_order(batches)))


def _finish(finish: Callable[[Any], T], *batches: Any) -> T:
    # A task may run twice, so the first part must not grow in place.
    return finish(reduce(add, map(copy, _in_order(batches)), None))


def _in_order(batches: Sequence[list[tuple[int, T]]]) -> list[T]:
    results = {k: result for batch in batches for k, result in batch}
    return [results[k] for k in sorted(results)]
