"""Step 1: random subsets of the rows, drawn so that each sees the small clusters too.

A row's chance of being in a subset is half by its weight, and half by how badly some rough centres
fit it. It then weighs its own weight over that chance, so a subset stands for all rows.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dfcm.arrays import Array
from dfcm.engine import Block, Rows
from dfcm.engine.sample import Sample, join, take_rows, usable
from dfcm.fit import local
from dfcm.kernels import blocks
from dfcm.kernels.draws import pick_by_importance, pick_from_pool
from dfcm.models import Model
from dfcm.selection import outliers
from dfcm.start.pilot import Pilot, enough_rows

T = TypeVar("T")

FEWEST_SUBSETS, MOST_SUBSETS = 3, 64  # with three, one unlucky subset is outvoted
SMALL_CLUSTERS = (
    3  # times the rows; a cluster of a tenth the average size then shows in 100 features
)
_ONE_SUBSET_BELOW = 30  # rows for each cluster
# Subsets grow with the rows until the rows drawn, or the distance matrices, hold so many values.
_MOST_VALUES = 2**24
_MOST_DISTANCES = 2**22
_WHOLE_SUBSET_VALUES = 2**24  # subsets that cover every row aim at this size, for memory's sake
_SPARE_CENTERS = 4  # rough centres that outliers may take
_SMALL_SHARE = 0.2  # of the average; a smaller cluster would have too few rows in a subset
_CROWD = 8  # a piece yields at most this many times its share of badly fitted rows, and 64 more


class Pool(NamedTuple):
    """The rows that are in any subset. It stays with the workers.

    Each row has drawn a point on a circle. Subset k takes it if an arc as long as its chance, from
    the k-th of evenly spaced marks, covers that point. So subsets share only the likeliest rows.
    """

    rows: Sample  # weighted to stand for all rows
    chances: Array  # of each subset; above 1 for a row that smaller subsets would take too
    points: Array
    n_subsets: int
    share: float  # of all rows, in each subset
    outliers: Array  # the numbers of rows that were left out
    latest: dict[float, Sample]  # the last `sample`, by its size, as all tasks of a step ask for it

    def subset(self, k: int, size: float = math.inf) -> Sample:
        """Subset k, thinned to about `size` rows. It weighs its share of all rows."""
        return self._take(k, size * self.n_subsets, self.n_subsets * self.share)

    def sample(self, size: float = math.inf) -> Sample:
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
        """Where nothing was drawn, neither the rows' order nor weights for repeats may matter."""
        return sample.canonical() if self.n_subsets == 1 else sample


class Subsets:
    """The client's handle on the subsets."""

    def __init__(self, rows: Rows, pool: Any, count: int, size: int) -> None:
        self._executor, self._pool, self.count, self.size = rows.executor, pool, count, size
        self.outliers = np.empty(0, np.int64)  # known after the first task

    def map(self, function: Callable[[Pool, Any], T], items: Sequence[Any]) -> list[T]:
        """`function(pool, item)` for each item, side by side on the workers."""
        answers = self._executor.map(partial(_answer, function), items, self._pool)
        self.outliers = answers[0][1]
        return [result for result, _ in answers]

    def run(self, function: Callable[[Pool], T]) -> T:
        """One task on a worker."""
        return self.map(_apply, [function])[0]


def dimensions(
    pilot: Pilot, fewest: int, most: int, n_subsets: int | str, subset_size: int | str | None
) -> tuple[int, int]:
    """How many subsets of how many rows to draw for so many clusters, where the user has not said.

    Their size grows as the square root of the rows and their number as the cube root, so that the
    start gets better and reaches more workers, while its share of the work falls.
    """
    n, p = pilot.n_usable, pilot.sample.values.shape[1]
    if isinstance(n_subsets, str):
        grown = min(round(n ** (1 / 3) / 25), math.isqrt(2 * _MOST_DISTANCES) // most)
        needed = n * p // _WHOLE_SUBSET_VALUES if subset_size is None else 0
        count = min(max(FEWEST_SUBSETS, grown, needed), MOST_SUBSETS)
        n_subsets = count if n >= _ONE_SUBSET_BELOW * most else 1
    if subset_size is None or isinstance(subset_size, str):
        grown = min(int(1.5 * math.isqrt(n)), _MOST_VALUES // (n_subsets * p))
        needed = max(enough_rows(pilot.sample, k) for k in (most, SMALL_CLUSTERS * fewest))
        subset_size = max(needed, grown)
    size = int(min(subset_size, -(-n // n_subsets)))
    if size < fewest:
        raise ValueError(
            f"Each subset needs at least n_clusters={fewest} rows; got n_subsets={n_subsets} and "
            f"subset_size={subset_size} for {n} rows."
        )
    return int(n_subsets), size


def draw_subsets(
    rows: Rows, pilot: Pilot, c: int, fewest: int, count: int, size: int, seed: int
) -> Subsets:
    """One pass draws `count` subsets of about `size` rows, by about c rough centres.

    Rows that would take one of the `fewest` centres that the fit may have are left out.
    """
    sample, n = pilot.sample, pilot.n_usable
    rough = _rough_centers(sample, pilot.like, c, seed)
    squares = rough.costs(sample.values)
    # With many features all rows are far from their centres, and only the excess tells them apart.
    typical = local.quantile(squares, 0.5)
    excess = np.clip(squares, typical, outliers.far_square(squares)) - typical
    means = sample.weights.mean(), max((sample.weights * excess).mean(), 1e-290)
    share = size / n
    by_weight, by_cost = (float(share / 2 / mean) for mean in means)
    least = 1 / count if count * size >= n else 0.0  # where they can, subsets cover every row
    draw = partial(_draw, rough, (by_weight, by_cost, typical, least), share, count, seed)
    fence = outliers.fence(sample, n, fewest, rough, squares)
    return Subsets(rows, rows.hold(draw, partial(_pool, count, share, fence)), count, size)


def _rough_centers(sample: Sample, like: Model, c: int, seed: int) -> Model:
    """The centres of the larger clusters only, so that small ones and outliers fit badly."""
    rough = local.seeded(
        sample.thinned(enough_rows(sample, c) // 2), like, c + _SPARE_CENTERS, local.ROUGH, seed
    )
    rows = local.sizes(sample._replace(weights=None), rough)
    kept = np.flatnonzero(rows > max(2, _SMALL_SHARE * rows.mean()))
    return rough.reordered(kept) if len(kept) else like


def _draw(
    rough: Model, odds: tuple[float, ...], share: float, count: int, seed: int, piece: Block
) -> list[tuple[Sample, Array, Array]]:
    chances = rough.costs(piece.values)
    picks, most = np.empty((2, len(chances))), 64 + _CROWD * share * len(chances)
    weights = blocks.native_weights(piece.weights)
    found = pick_by_importance(chances, weights, *odds, most, count, seed, piece.start, picks)
    places = picks[0, :found].astype(np.int64)
    sample = usable(Block(*piece.select(places)), places + piece.start)
    kept = places.searchsorted(sample.numbers - piece.start)
    return [(sample, chances[kept], picks[1, kept])]


def _pool(
    count: int, share: float, fence: outliers.Fence | None, parts: list[tuple[Sample, Array, Array]]
) -> Pool:
    samples, *rest = zip(*parts, strict=True)
    rows, (chances, points) = join(samples), map(np.concatenate, rest)
    rows = rows._replace(weights=rows.weights / np.minimum(1, chances * count))
    found = outliers.find_outliers(rows, fence) if fence else rows.numbers[:0]
    if len(found):
        kept = np.flatnonzero(~np.isin(rows.numbers, found))
        rows, chances, points = rows.take(kept), chances[kept], points[kept]
    return Pool(rows, chances, points, count, share, found, {})


def _answer(function: Callable[[Pool, Any], T], pool: Pool, item: Any) -> tuple[T, Array]:
    return function(pool, item), pool.outliers


def _apply(pool: Pool, function: Callable[[Pool], T]) -> T:
    return function(pool)
