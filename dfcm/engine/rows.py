"""What algorithms may ask of the data, and the answer for data in this process's memory."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial, reduce
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from dfcm.arrays import Array, Matrix
from dfcm.engine.block import Block, checked_weights
from dfcm.engine.executor import Executor
from dfcm.engine.sample import Partition, Sample, join, usable
from dfcm.engine.threads import add, fold, thread_count

T = TypeVar("T")

_FEW_VALUES = 8000  # on less, waking a thread takes longer than the task


class View(NamedTuple):
    """How the rows are seen: some set aside at weight 0, and all through a transformation."""

    excluded: Array = np.empty(0, np.int64)
    transform: Callable[[Matrix], Matrix] | None = None

    def select(self, block: Block, which: slice | Array) -> Block:
        values, weights = block.select(which)
        if self.transform is not None:
            values = self.transform(values)
        if len(out := self._excluded_among(block, which)):
            weights = np.ones(values.shape[0]) if weights is None else weights.copy()
            weights[out] = 0
        first = which.start if isinstance(which, slice) else 0
        return Block(values, weights, block.start + first)

    def _excluded_among(self, block: Block, which: slice | Array) -> Array:
        """The places, among the selected rows, of those that are set aside."""
        if not len(self.excluded):
            return self.excluded
        out: Array = self.excluded - block.start
        if isinstance(which, slice):
            out -= which.start
            return np.extract((out >= 0) & (out < which.stop - which.start), out)
        return np.flatnonzero(np.isin(which, out))

    def sum(self, function: Callable[[Block], Any], block: Block, threaded: bool = False) -> Any:
        return fold(lambda cut: function(self.select(block, cut)), block.cuts(), threaded)

    def pick(self, partition: Partition, subset: int, block: Block) -> Sample:
        members = partition.members(subset, block.start, block.stop)
        return usable(self.select(block, members - block.start), members)


class Rows(ABC):
    """Rows in chunks. Functions handed to it may run in another process."""

    n_rows: int
    n_features: int
    view = View()

    @abstractmethod
    def each(self, function: Callable[[Block], T]) -> list[T]:
        """The function's result for every chunk that has rows, in order."""

    def sum(self, function: Callable[[Block], Any]) -> Any:
        """One pass: add up the function's results for pieces of numeric rows, in their order."""
        return reduce(add, self.each(partial(self.view.sum, function)), None)

    def draw(self, size: float, seed: int) -> Sample:
        """The usable ones among `size` to twice `size` random rows, or among all."""
        pick = partial(self.view.pick, Partition.of(self.n_rows, 1, size, seed), 0)
        return join(self.each(pick))

    def hold(self, function: Callable[[Block], Any], finish: Callable[[Any], Any]) -> Any:
        """`finish(self.sum(function))`, kept where `executor.map`'s tasks can reach it."""
        return finish(self.sum(function))

    def map_partition(self, function: Callable[[int, Sample], T], partition: Partition) -> list[T]:
        """The function's result for each subset, given its index and its rows."""

        def solve(subset: int) -> T:
            return function(subset, join(self.each(partial(self.view.pick, partition, subset))))

        return self.executor.map(solve, range(partition.n_subsets))

    @property
    def executor(self) -> Executor:
        """Runs tasks beside these rows."""
        return Executor(threaded=self.n_rows * self.n_features > _FEW_VALUES)

    def seen(self, **changes: Any) -> Self:
        """The same rows under a changed `View`."""
        other = copy(self)
        other.view = self.view._replace(**changes)
        return other

    def close(self) -> None:  # noqa: B027
        """Free what was made for these rows."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class MemoryRows(Rows):
    """Chunks in this process, worked on by its threads."""

    def __init__(self, chunks: Sequence[Block], n_features: int) -> None:
        self.n_rows, self.n_features = 0, n_features
        self._chunks = []
        for values, weights, _ in chunks:
            n = values.shape[0]
            weights = None if weights is None else checked_weights(weights, n)
            self._chunks += [Block(values, weights, self.n_rows)] if n else []
            self.n_rows += n

    def each(self, function: Callable[[Block], T]) -> list[T]:
        if len(self._chunks) == 1:
            return [function(self._chunks[0])]
        return fold(lambda chunk: [function(chunk)], self._chunks) or []

    def sum(self, function: Callable[[Block], Any]) -> Any:
        few = len(self._chunks) == 1 or len(self._chunks) < 4 * thread_count()
        return fold(partial(self.view.sum, function, threaded=few), self._chunks)
