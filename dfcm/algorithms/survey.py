"""A first look at the data: its spread, its stray rows, its noise and the number of clusters."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dfcm.algorithms import local, outliers
from dfcm.algorithms.coreset import draw_coreset
from dfcm.algorithms.count import Count, choose_count, largest_count
from dfcm.algorithms.glance import Glance, glance
from dfcm.algorithms.separation import protected, true_clusters
from dfcm.arrays import Array
from dfcm.engine import Rows
from dfcm.engine.sample import Sample
from dfcm.kernels import blocks
from dfcm.kernels.euclidean import Euclidean

_ROUNDS_OF_STRAYS = 8
_PILOT_CLUSTERS = 32  # while the count is unknown


class Survey(NamedTuple):
    rows: Rows  # with the strays set aside
    seen: Glance
    coreset: Sample
    hard: Euclidean  # the best k-means solution on the coreset, with the noise distance
    apart: Array  # which of its clusters stand apart, and must keep a centre
    choice: Count | None  # behind an automatic count
    more_strays: bool = False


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
        found = _survey_once(rows, n_clusters, noise, cosine, rng)
        if noise != 0:
            break
        strays = outliers.find_strays(found.coreset, found.hard, found.seen)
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
) -> Survey:
    if isinstance(n_clusters, int):
        least = most = c = n_clusters
    else:
        least, most = (min(n_clusters), max(n_clusters)) if n_clusters else (2, 0)
        most = most or largest_count(rows.n_rows)
        c = min(most, _PILOT_CLUSTERS)
    seen = glance(rows, most, cosine, rng, least)
    model = Euclidean(seen.middle, local.HARD, seen.reach if noise is None else noise, cosine)
    pilot = local.seeded(seen.core, local.blank(model, c, seen.middle), local.new_seed(rng), 3)
    coreset = seen.sample if seen.whole else _coreset(rows, seen, pilot, rng)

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
    hard, apart = true_clusters(coreset, hard, seen.middle, local.new_seed(rng))
    if not seen.whole and 0.2 < apart.mean() < 1:
        held = blocks.sizes(local.labels_of(coreset, hard), None, len(apart))
        if held.min() < 20:  # too few rows to tell the smallest clusters from the rest
            coreset = _coreset(rows, seen, hard, rng, times=4)
            hard, _ = local.swapped(coreset, hard, local.new_seed(rng))
            hard, apart = true_clusters(coreset, hard, seen.middle, local.new_seed(rng))
    return Survey(rows, seen, coreset, hard, protected(apart), count)


def _coreset(
    rows: Rows, seen: Glance, pilot: Euclidean, rng: np.random.Generator, times: int = 1
) -> Sample:
    core, fits = seen.core, blocks.fits(seen.core.values, pilot)
    lone = outliers.lone_clusters(core, fits.labels, len(pilot.centers), seen)
    if lone.any() and not lone.all():  # a row with a centre to itself would pass as well fitted
        pilot = pilot._replace(centers=pilot.centers[~lone])
    size = max(times * seen.sample.size, min(seen.n_usable // 128, 2**14))
    stretch = seen.n_usable / core.size
    weight, cost = core.weights.sum() * stretch, (core.weights * fits.cost).sum() * stretch
    return draw_coreset(rows, pilot, float(weight), float(cost), size, local.new_seed(rng))
