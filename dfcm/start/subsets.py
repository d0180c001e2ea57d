"""Step 1: random subsets of the rows, drawn so that each sees the small clusters too.

A row's chance of being in a subset is half by its weight, and half by how badly some rough centres
fit it. It then weighs its own weight over that chance, so a subset stands for all rows.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dfcm.arrays import Array
from dfcm.engine import Block, Rows
from dfcm.engine.sample import Drawn, Sample, usable
from dfcm.fit import local
from dfcm.kernels import blocks
from dfcm.kernels.draws import Importance, pick_by_importance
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
_SUBSET_BYTES = 6 * 2**20  # beyond, a subset has only the rows that equal clusters need
_SPARE_CENTERS = 4  # rough centres that outliers may take
_MOST_ROUGH = 256  # seeding them takes the client the square of their count
_SMALL_SHARE = 0.2  # of the average; a smaller cluster would have too few rows in a subset
_CROWD, _HANDFUL = 8, 64  # a piece yields at most 8 times its share of ill-fitted rows, plus 64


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
    n_subsets = int(n_subsets)
    if subset_size is None or isinstance(subset_size, str):
        wanted = min(_SIZE_GROWTH * math.sqrt(n), _MOST_VALUES / (n_subsets * p))
        wanted = max(wanted, enough_rows(pilot.sample, SMALL_CLUSTERS * fewest))
        room = _SUBSET_BYTES / pilot.sample.row_bytes
        wanted = max(min(wanted, room), enough_rows(pilot.sample, most))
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
    return n_subsets, size


def draw_subsets(
    rows: Rows,
    pilot: Pilot,
    c: int,
    fewest: int,
    count: int,
    size: float,
    seed: int,
    total: int = 0,
) -> Subsets:
    """One pass draws `count` subsets of about `size` rows, by about c rough centres.

    Outliers are left out, as judged for the `fewest` clusters that the fit may have. Further rows
    are drawn up to a `total`.
    """
    sample, n, drawn = pilot.sample, pilot.n_usable, count * size / pilot.n_usable
    rough = _rough_centers(sample, pilot.like, c, seed)
    squares = rough.costs(sample.values)
    # With many features all rows are far from their centres, and only the excess tells them apart.
    typical, far = local.quantile(squares, 0.5), outliers.far_square(squares, pilot.reach)
    excess = max((sample.weights * (squares.clip(typical, far) - typical)).mean(), 1e-290)
    by_weight, by_excess = (float(drawn / 2 / mean) for mean in (sample.weights.mean(), excess))
    least = 1.0 if size >= n / count else 0.0  # small data is drawn whole
    # Half of the chances go by weight, so it takes twice as many to be sure of all rows.
    growth = max(1.0, total / (count * size)) * (2 if total >= n else 1)
    rule = Importance(by_weight, by_excess, typical, least, growth)
    find = partial(outliers.find_outliers, rough, far, fewest, outliers.row_weight(sample))
    pool = partial(_pool, find, count, size / n, seed)
    draw = partial(_draw, rough, sample.values.dtype, rule, drawn, seed)
    return Subsets(rows.executor, rows.hold(draw, pool), count)


def _rough_centers(sample: Sample, like: Model, c: int, seed: int) -> Model:
    """The centres of the larger clusters only, so that small ones and outliers fit badly."""
    c = min(c, _MOST_ROUGH)
    few = sample.thinned(enough_rows(sample, c) // 2)
    rough = local.seeded(few, like, c + _SPARE_CENTERS, local.ROUGH, seed)
    rows = blocks.sizes(rough.fits(sample.values).labels, None, len(rough.centers))
    kept = np.flatnonzero(rows > max(outliers.MOST_TOGETHER, _SMALL_SHARE * rows.mean()))
    return rough.reordered(kept) if len(kept) else like


def _draw(
    rough: Model, dtype: Any, rule: Importance, drawn: float, seed: int, piece: Block
) -> list[Drawn]:
    # The pilot knows whether float32 is enough for these data.
    values = piece.values.astype(np.promote_types(piece.values.dtype, dtype), copy=False)
    scratch, weights = rough.costs(values), blocks.native_weights(piece.weights)
    picks, keys = np.empty(len(scratch), np.int64), np.empty(len(scratch))
    most = _HANDFUL + _CROWD * drawn * len(scratch)
    picks = picks[
        : pick_by_importance(scratch, weights, rule, most, seed, piece.start, picks, keys)
    ]
    sample = usable(Block(*piece.select(picks)), picks + piece.start)
    kept = picks.searchsorted(sample.numbers - piece.start)
    return [Drawn(sample, scratch[kept], keys[kept])]


def _pool(
    find_outliers: Callable[[Sample], Array],
    count: int,
    share: float,
    seed: int,
    parts: list[Drawn],
) -> Pool:
    drawn = Drawn.of(parts)
    found = np.sort(drawn.rows.numbers[find_outliers(drawn.at(1))])
    drawn = drawn.without(found)
    rows = drawn.at(1)
    order = np.random.default_rng(seed).permutation(rows.size)
    shared = drawn.chances[order] >= count  # so likely that every subset would have drawn it
    order = np.concatenate([order[shared], order[~shared]])
    if shared.all():
        rows = rows.canonical()
        order = np.arange(rows.size)
    return Pool(drawn, rows, order, min(int(shared.sum()), rows.size), count, share, found)
