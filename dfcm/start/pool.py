"""The subsets where they are kept, with the workers, and the client's handle on them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dfcm.arrays import Array
from dfcm.engine.executor import Executor
from dfcm.engine.sample import Sample, take_rows
from dfcm.kernels.draws import pick_from_pool


class Pool(NamedTuple):
    """The rows that are in any subset.

    Each row has drawn a point on a circle. Subset k takes it if an arc as long as its chance, from
    the k-th of evenly spaced marks, covers that point. So subsets share only the likeliest rows.
    """

    rows: Sample  # weighted to stand for all rows
    chances: Array  # of each subset; above 1 for a row that a thinned subset would take too
    points: Array
    n_subsets: int
    share: float  # of all rows, in each subset
    outliers: Array  # the numbers of rows that were left out
    latest: dict[float, Sample]  # the last `sample`, by its size, as all tasks of a step ask for it

    def subset(self, k: int, size: float = math.inf) -> Sample:
        """Subset k, thinned to about `size` rows. It weighs its share of all rows."""
        return self._take(k, size * self.n_subsets, self.n_subsets * self.share)

    def sample(self, size: float) -> Sample:
        """Rows of all subsets, thinned to about `size`. They stand for all rows."""
        if (sample := self.latest.get(size)) is None:
            sample = self._tidy(self.rows) if self.rows.size <= size else self._take(-1, size, 1.0)
            self.latest.clear()
            self.latest[size] = sample
        return sample

    def _take(self, k: int, pooled: float, factor: float) -> Sample:
        (values, weights, numbers), n = self.rows, self.rows.size
        places, new = np.empty(n, np.int64), np.empty(n)
        draws = self.chances, self.points, weights, self.n_subsets, int(k), min(1.0, pooled / n)
        if not (found := pick_from_pool(*draws, places, new)):
            return self.rows
        places = places[:found]
        return self._tidy(Sample(take_rows(values, places), new[:found] * factor, numbers[places]))

    def _tidy(self, sample: Sample) -> Sample:
        """In data too small to divide, neither order nor weights for repeats may matter."""
        return sample.canonical() if self.n_subsets == 1 else sample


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


def _answer(pool: Pool, task: Callable[[Pool], Any]) -> tuple[Any, Array]:
    return task(pool), pool.outliers
