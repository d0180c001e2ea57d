"""The subsets where they are kept, with the workers, and the client's handle on them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dfcm.arrays import Array
from dfcm.engine.executor import Executor
from dfcm.engine.sample import Drawn, Sample


class Pool(NamedTuple):
    """The subsets' rows, and the further ones that were drawn for the refinement."""

    drawn: Drawn
    rows: Sample  # those of the subsets, weighted to stand for all rows
    order: Array  # their places: first the rows that are in every subset, then the rest, shuffled
    n_shared: int
    n_subsets: int
    share: float  # of all rows, that a subset stands for; above 1 / n_subsets, they overlap
    outliers: Array  # the numbers of rows that were left out

    def subset(self, k: int, size: float = math.inf) -> Sample:
        """Subset k, or about `size` of its rows."""
        part = min(max(1 / self.n_subsets, self.share), size / self.rows.size)
        shared, rest, start = self.n_shared, self.rows.size - self.n_shared, k / self.n_subsets
        own = np.arange(round(start * rest), round((start + part) * rest)) % max(rest, 1)
        sample = self.rows.take(np.concatenate([self.order[:shared], self.order[shared + own]]))
        sample.weights[:] *= self.share
        sample.weights[shared:] *= rest / max(len(own), 1)
        return sample if sample.size else self.rows

    def sample(self, size: float) -> Sample:
        """About `size` rows of all subsets, which stand for all rows."""
        return self.rows if self.rows.size <= size else self.drawn.first(int(size))

    def whole(self) -> Sample:
        """The rows of all subsets, and the further ones."""
        last = self.drawn.keys[-1]
        return self.rows if last < 1 else self.drawn.at(np.nextafter(last, np.inf))


class Subsets:
    """Runs tasks beside a `Pool`, which never comes to the client."""

    def __init__(self, executor: Executor, pool: Any, count: int) -> None:
        self._executor, self._pool, self.count = executor, pool, count
        self.outliers = np.empty(0, np.int64)  # known after the first task

    def run(self, *tasks: Callable[[Pool], Any]) -> list[Any]:
        """Each task's result. They run side by side on the workers."""
        answers = self._executor.map(_answer, tasks, self._pool)
        self.outliers = answers[0][1]
        return [result for result, _ in answers]

    def run_on_drawn(self, task: Callable[[Drawn], Any]) -> Any:
        """The result of a task of the refinement, which knows no subsets."""
        return self._executor.map(_answer_from_drawn, [task], self._pool)[0]


def _answer_from_drawn(pool: Pool, task: Callable[[Drawn], Any]) -> Any:
    return task(pool.drawn)


def _answer(pool: Pool, task: Callable[[Pool], Any]) -> tuple[Any, Array]:
    return task(pool), pool.outliers
