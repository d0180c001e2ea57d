"""Step 1: random subsets of the rows, drawn so that each sees the small clusters too.

A row's chance of being in a subset is half by its weight, and half by how badly some rough centres
fit it. It then weighs its own weight over that chance, so a subset stands for all rows.
"""

import math
from functools import partial

import numpy as np

from dfcm.arrays import Array
from dfcm.engine import Block, Rows
from dfcm.engine.sample import Sample, join, usable
from dfcm.fit import local
from dfcm.kernels import blocks
from dfcm.kernels.draws import pick_by_importance
from dfcm.models import Model
from dfcm.selection import outliers
from dfcm.start.pilot import Pilot, enough_rows
from dfcm.start.pool import Pool, Subsets

FEWEST_SUBSETS, MOST_SUBSETS = 3, 64  # with three, one unlucky subset does no harm
# Subsets have so many times the rows that equal clusters need, so that one of a tenth the average
# size still shows among 100 features.
SMALL_CLUSTERS = 3
_ONE_SUBSET_BELOW = 30  # rows for each cluster; a third of them would place no centre well
# There is a subset for each 25 of the rows' cube root, with 1.5 rows for each of their square
# root. Together they hold 0.6% of a million rows, and 0.3% of a hundred million.
_COUNT_GROWTH, _SIZE_GROWTH = 1 / 25, 1.5
_MOST_VALUES, _MOST_DISTANCES = 2**24, 2**22  # bound a worker's memory, and the scheduler's
_SPARE_CENTERS = 4  # rough centres that outliers may take
_SMALL_SHARE = 0.2  # of the average; a smaller cluster would have too few rows in a subset
_CROWD, _HANDFUL = 8, 64  # a piece yields at most 8 times its share of ill-fitted rows, plus 64

Part = tuple[Sample, Array, Array]  # a piece's rows in the pool, their chances and their points


def dimensions(
    pilot: Pilot, fewest: int, most: int, n_subsets: int | str, subset_size: int | str | None
) -> tuple[int, float]:
    """How many subsets of how many rows to draw for so many clusters, where the user has not said.

    Both grow with the rows, but slowly: the start gets better and reaches more workers, while its
    share of the work falls.
    """
    n, p = pilot.n_usable, pilot.sample.values.shape[1]
    if isinstance(n_subsets, str):
        grown = min(round(_COUNT_GROWTH * n ** (1 / 3)), math.isqrt(2 * _MOST_DISTANCES) // most)
        needed = n * p // _MOST_VALUES if subset_size is None else 0
        count = min(max(FEWEST_SUBSETS, grown, needed), MOST_SUBSETS)
        n_subsets = count if n >= _ONE_SUBSET_BELOW * fewest else 1
    if subset_size is None or isinstance(subset_size, str):
        wanted = min(_SIZE_GROWTH * math.sqrt(n), _MOST_VALUES / (n_subsets * p))
        wanted = max(wanted, enough_rows(pilot.sample, max(most, SMALL_CLUSTERS * fewest)))
        # Subsets overlap only where a share of the rows is too few: for a centre to have as many
        # rows as features, or to compare counts.
        needed = max(p * fewest, _ONE_SUBSET_BELOW * most * (most > fewest))
        size = min(wanted, n, max(n / n_subsets, needed))
    else:
        size = min(subset_size, n / n_subsets)
    if min(size, n / n_subsets) < fewest:
        raise ValueError(
            f"Each subset needs at least n_clusters={fewest} rows; got n_subsets={n_subsets} and "
            f"subset_size={subset_size} for {n} rows."
        )
    return int(n_subsets), size


def draw_subsets(
    rows: Rows, pilot: Pilot, c: int, fewest: int, count: int, size: float, seed: int
) -> Subsets:
    """One pass draws `count` subsets of about `size` rows, by about c rough centres.

    Outliers are left out, as judged for the `fewest` clusters that the fit may have.
    """
    sample, n, share = pilot.sample, pilot.n_usable, size / pilot.n_usable
    rough = _rough_centers(sample, pilot.like, c, seed)
    squares = rough.costs(sample.values)
    # With many features all rows are far from their centres, and only the excess tells them apart.
    typical, far = local.quantile(squares, 0.5), outliers.far_square(squares)
    excess = np.minimum(squares, far) - np.minimum(squares, typical)
    totals = sample.weights.sum(), max((sample.weights * excess).sum(), 1e-290)
    by_weight, by_cost = (float(share * sample.size / 2 / total) for total in totals)
    least = share if size >= n / count else 0.0  # where they can, subsets cover every row
    draw = partial(_draw, rough, (by_weight, by_cost, typical, least), share, count, seed)
    fence = outliers.fence(sample, n, fewest, rough, squares)
    return Subsets(rows.executor, rows.hold(draw, partial(_pool, count, share, fence)), count)


def _rough_centers(sample: Sample, like: Model, c: int, seed: int) -> Model:
    """The centres of the larger clusters only, so that small ones and outliers fit badly."""
    few = sample.thinned(enough_rows(sample, c) // 2)
    rough = local.seeded(few, like, c + _SPARE_CENTERS, local.ROUGH, seed)
    rows = blocks.sizes(rough.fits(sample.values).labels, None, len(rough.centers))
    kept = np.flatnonzero(rows > max(outliers.MOST_TOGETHER, _SMALL_SHARE * rows.mean()))
    return rough.reordered(kept) if len(kept) else like


def _draw(
    rough: Model, odds: tuple[float, ...], share: float, count: int, seed: int, piece: Block
) -> list[Part]:
    chances = rough.costs(piece.values)
    picks, most = np.empty((2, len(chances))), _HANDFUL + _CROWD * share * len(chances)
    weights = blocks.native_weights(piece.weights)
    found = pick_by_importance(chances, weights, *odds, most, count, seed, piece.start, picks)
    places = picks[0, :found].astype(np.int64)
    sample = usable(Block(*piece.select(places)), places + piece.start)
    kept = places.searchsorted(sample.numbers - piece.start)
    return [(sample, chances[kept], picks[1, kept])]


def _pool(count: int, share: float, fence: outliers.Fence | None, parts: list[Part]) -> Pool:
    samples, *rest = zip(*parts, strict=True)
    rows, (chances, points) = join(samples), map(np.concatenate, rest)
    rows = rows._replace(weights=rows.weights / np.minimum(1, chances * count))
    found = outliers.find_outliers(rows, fence) if fence else rows.numbers[:0]
    if len(found):
        kept = np.flatnonzero(~np.isin(rows.numbers, found))
        rows, chances, points = rows.take(kept), chances[kept], points[kept]
    return Pool(rows, chances, points, count, share, found, {})
