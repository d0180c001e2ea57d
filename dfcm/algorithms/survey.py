"""A first look at the data: its spread, its stray rows, its noise and the number of clusters."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dfcm.algorithms import local, outliers
from dfcm.algorithms.coreset import draw_coreset
from dfcm.algorithms.count import Count, choose_count, largest_count
from dfcm.algorithms.refine import placed
from dfcm.algorithms.separation import true_clusters
from dfcm.arrays import Array
from dfcm.engine import Rows
from dfcm.engine.block import is_sparse
from dfcm.engine.sample import Sample
from dfcm.kernels import blocks
from dfcm.kernels.euclidean import Euclidean

_ROUNDS_OF_STRAYS = 8
_PILOT_CLUSTERS = 32  # while the count is unknown


class Glance(NamedTuple):
    """What a uniform sample tells."""

    sample: Sample
    core: Sample  # the sample without rows so far out that they would swamp its sums
    n_usable: int  # rows with a value and a weight, in all the data; an estimate if sampled
    whole: bool  # whether the sample is all the rows
    middle: Array
    spread: float  # the core's root mean square distance from the middle
    reach: float  # a squared distance from the middle that ordinary rows stay within


class Survey(NamedTuple):
    rows: Rows  # with the strays set aside
    sample: Sample
    coreset: Sample
    n_usable: int
    middle: Array
    spread: float
    hard: Euclidean  # the best k-means solution on the coreset, with the noise distance
    apart: Array  # which of its clusters stand apart
    choice: Count | None  # behind an automatic count
    more_strays: bool

    @property
    def breadth(self) -> int:
        return _breadth(self.sample)


def is_tiny(n_rows: int, c: int) -> bool:
    """Too few rows for three subsets. Such data is merged to distinct rows with weights."""
    return n_rows < 30 * c


def _breadth(sample: Sample) -> int:
    """Sparse rows share few features, so it takes more of them to see a cluster."""
    return 4 if is_sparse(sample.values) else 1


def glance(rows: Rows, c: int, cosine: bool, rng: np.random.Generator, least: int = 1) -> Glance:
    """Draw enough usable rows for c clusters, however many rows are empty."""
    if not rows.n_rows:
        raise ValueError("X needs at least one row; got n_samples=0.")
    wanted = size = max(1536, 60 * c)
    while True:
        sample = rows.draw(size, local.new_seed(rng))
        whole, stretch = rows.n_rows < 2 * size, max(1, rows.n_rows // size)
        if whole or sample.size >= wanted * _breadth(sample) * 0.75:
            break
        size *= min(64, 1 + wanted * _breadth(sample) // (sample.size + 1))
    n_usable = min(rows.n_rows, sample.size * stretch)
    if n_usable < least:
        raise ValueError(
            f"X needs at least as many rows as clusters, each with a value and a weight above "
            f"zero; got n_samples={n_usable} such rows for n_clusters={least}."
        )
    if is_tiny(sample.size, c):
        sample = sample.distinct()
    middle = local.middle(sample)
    center = placed(Euclidean(middle, local.HARD, 0.0, cosine), middle[None])
    squares = blocks.costs(sample.values, center)
    bulk = local.quantile(squares, 0.8) or local.quantile(squares, 1.0)
    inside = squares <= 100 * bulk
    core, squares = (sample, squares) if inside.all() else (sample.take(inside), squares[inside])
    spread = float((squares * core.weights).sum() / core.weights.sum()) ** 0.5
    return Glance(sample, core, n_usable, whole, middle, spread or 1.0, 4 * bulk)


def survey(
    rows: Rows,
    n_clusters: int | Sequence[int] | None,
    noise: float | None,
    cosine: bool,
    rng: np.random.Generator,
) -> Survey:
    """Solve k-means on a coreset, setting aside rows that would take a centre for themselves.

    `n_clusters` may list the counts to choose from. `noise` is a squared distance, or 0 for no
    noise cluster. None leaves either to the data.
    """
    for rounds_left in reversed(range(_ROUNDS_OF_STRAYS + 1)):
        found, row_weight = _survey_once(rows, n_clusters, noise, cosine, rng)
        if noise != 0:
            break
        strays = outliers.find_strays(found.coreset, found.hard, row_weight, found.spread)
        if not len(strays) or not rounds_left:
            return found._replace(more_strays=len(strays) > 0)
        rows = rows.seen(excluded=np.union1d(rows.view.excluded, strays))
    return found


def _survey_once(
    rows: Rows,
    n_clusters: int | Sequence[int] | None,
    noise: float | None,
    cosine: bool,
    rng: np.random.Generator,
) -> tuple[Survey, float]:
    if isinstance(n_clusters, int):
        least = most = c = n_clusters
    else:
        least, most = (min(n_clusters), max(n_clusters)) if n_clusters else (2, 0)
        most = most or largest_count(rows.n_rows)
        c = min(most, _PILOT_CLUSTERS)
    seen = glance(rows, most, cosine, rng, least)
    row_weight = local.quantile(seen.sample.weights, 0.5)
    model = Euclidean(seen.middle, local.HARD, seen.reach if noise is None else noise, cosine)
    pilot = local.seeded(seen.core, local.blank(model, c, seen.middle), local.new_seed(rng), 3)
    coreset = seen.sample if seen.whole else _coreset(rows, seen, pilot, row_weight, rng)

    count = None
    for _ in range(2 if noise is None and not isinstance(n_clusters, int) else 1):
        if not isinstance(n_clusters, int):  # an automatic noise distance and count need each other
            count = choose_count(rows, coreset, pilot, seen.middle, n_clusters, seen.n_usable, rng)
            pilot = count.model
        if noise is None:
            generous = pilot._replace(noise=seen.reach)
            distance = outliers.noise_distance(seen.sample, generous, local.new_seed(rng))
            pilot = pilot._replace(noise=distance)
    hard, _ = local.swapped(coreset, pilot, local.new_seed(rng), seeding=noise is None)
    known = seen.core, coreset, seen.n_usable, seen.middle, seen.spread
    return Survey(
        rows, *known, *true_clusters(coreset, hard, seen.middle, local.new_seed(rng)), count, False
    ), row_weight


def _coreset(
    rows: Rows, seen: Glance, pilot: Euclidean, row_weight: float, rng: np.random.Generator
) -> Sample:
    core, fits = seen.core, blocks.fits(seen.core.values, pilot)
    lone = outliers.lone_clusters(core, fits.labels, len(pilot.centers), row_weight)
    if lone.any() and not lone.all():  # a row with a centre to itself would pass as well fitted
        pilot = pilot._replace(centers=pilot.centers[~lone])
    size = max(seen.sample.size, min(seen.n_usable // 128, 2**14))
    stretch = seen.n_usable / core.size
    weight, cost = core.weights.sum() * stretch, (core.weights * fits.cost).sum() * stretch
    return draw_coreset(rows, pilot, float(weight), float(cost), size, local.new_seed(rng))
