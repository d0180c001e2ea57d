"""The start of ellipsoids: many round cells of the standardised rows, which a worker merges."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dfcm.arrays import Array
from dfcm.engine import Block, Rows
from dfcm.engine.sample import Drawn, Sample
from dfcm.engine.threads import serial_blas
from dfcm.fit import local, stopping
from dfcm.fit.refine import Progress, descend
from dfcm.fit.sample_totals import whole_totals
from dfcm.models import Model
from dfcm.models.covariances import Features
from dfcm.models.mahalanobis import E
from dfcm.start.closest_pair import closest_pair_means
from dfcm.start.divide import Plan, Start, divide_and_conquer
from dfcm.start.pilot import Pilot, measured
from dfcm.start.pool import Pool
from dfcm.start.standardize import ROUNDING, feature_scales, standardize

MOST_STARTING_CLUSTERS = 64  # the walk's time grows as the square of this
_WALK_ROWS, _WALK_ROWS_PER_CLUSTER = 4096, 60  # enough for the covariances of the last clusters
_GROWTH, _MOST_BYTES, _MOST_STEPS = 8, 2**26, 300  # of the samples that come before all rows

Table = dict[str, list[Any]]  # by column
# It gets a uniform sample and a larger one of the subsets, both standardised, and the cells.
Chooser = Callable[[Sample, Sample, Model], tuple[E, Table]]


def features_of(rows: Rows, pilot: Pilot) -> Features:
    """From the pilot sample, and from a pass over all rows for a feature that is constant in it."""
    sample, origin = pilot.sample, pilot.like.centers[0]
    scales, steps = feature_scales(sample, origin), local.resolutions(sample)
    constant = np.flatnonzero(~(np.abs(sample.values - origin) > 0).any(axis=0))
    if len(constant) and sample.size < rows.n_rows:  # a rare cluster may differ in these alone
        total, count = rows.sum(partial(_departures, constant, origin[constant]))
        rare = total > ROUNDING * count * np.abs(origin[constant])
        steps[constant[rare]] = total[rare] / count[rare]
        scales[constant[rare]] = math.sqrt(2 * math.pi) / steps[constant[rare]]
    # At this variance a cluster on one value of a grid is exactly as likely as that value.
    return Features(scales, steps**2 / (2 * math.pi))


def _departures(columns: Array, usual: Array, piece: Block) -> Array:
    """How far from their usual values these columns are in all, and in how many rows."""
    sizes = np.abs(piece.values[:, columns] - usual)
    departs = (sizes > 0) & np.isfinite(sizes)
    if piece.weights is not None:
        departs &= piece.weights[:, None] > 0
    return np.array([sizes.sum(axis=0, where=departs), departs.sum(axis=0)])


def starting_count(n_rows: int, counts: Sequence[int] | None) -> int:
    """The paper's square root of the rows, and where rows allow twice the most that is asked."""
    many = max(2, min(math.isqrt(n_rows), MOST_STARTING_CLUSTERS))
    if not counts:
        return many
    most = max(many, min(2 * max(counts), n_rows // 3), max(counts))
    return max(min(most, n_rows), min(counts))


def start_ellipsoids(
    rows: Rows,
    pilot: Pilot,
    features: Features,
    plan: Plan,
    fewest: int,
    choose: Chooser[E],
    init: str,
    rng: np.random.Generator,
) -> tuple[Start, E, Table]:
    """The cells, and the model that `choose` makes of them, both in the input's units."""
    origin, spreads = pilot.like.centers[0], features.spreads
    transform = partial(standardize, origin, features.scales)
    sample = _standardized(pilot, features)
    pilot = measured(sample, pilot.n_usable, pilot.like.with_centers(0 * origin[None]), [])
    start = divide_and_conquer(rows.seen(transform=transform), pilot, plan, rng, fewest)
    sample, cells = sample.without(start.subsets.outliers), start.model
    cells = cells.calibrated(sample.values, sample.weights)
    if init != "divide-and-conquer":
        cells = cells.with_centers(
            _paper_start(sample, pilot, plan.counts, init, local.new_seed(rng))
        )
    size = plan.n_drawn(sample, pilot.n_usable, fewest) if plan.n_drawn else 0
    ((model, table),) = start.subsets.run(partial(_choose, choose, sample, cells, size))
    matching = replace(
        start.matching,
        centers=origin + start.matching.centers * spreads,
        subset_centers=origin + start.matching.subset_centers * spreads,
    )
    return start._replace(matching=matching), model.unstandardized(origin, features), table


def start_from(
    centers: Array, pilot: Pilot, features: Features, choose: Callable[[Sample, Model], E]
) -> E:
    """The model that `choose` makes of the user's centres, on the standardised pilot sample."""
    origin = pilot.like.centers[0]
    given = pilot.like.with_centers(standardize(origin, features.scales, centers))
    with serial_blas():
        return choose(_standardized(pilot, features), given).unstandardized(origin, features)


def _standardized(pilot: Pilot, features: Features) -> Sample:
    values = standardize(pilot.like.centers[0], features.scales, pilot.sample.values)
    return pilot.sample._replace(values=values)


def _paper_start(sample: Sample, pilot: Pilot, c: int, init: str, seed: int) -> Array:
    if init == "k-means++":
        return local.seeded(sample, pilot.like, c, local.CONVERGED, seed).centers
    means = closest_pair_means(np.nan_to_num(sample.values), min(c, sample.size))
    model = pilot.like.with_centers(np.resize(means, (c, means.shape[1])))
    return local.search(sample, model, local.CONVERGED).centers


def _choose(
    choose: Chooser[E], uniform: Sample, cells: Model, size: int, pool: Pool
) -> tuple[E, Table]:
    sample = pool.sample(max(_WALK_ROWS, _WALK_ROWS_PER_CLUSTER * len(cells.centers)))
    with serial_blas():
        model, table = choose(uniform, sample, cells)
        return _on_growing_samples(model, size, pool.drawn), table


def sample_size(like: Sample, n_rows: int, c: int) -> int:
    """The rows on which to take most steps, before any pass over all; 0 where those are cheap."""
    size = int(min(n_rows / _GROWTH, _MOST_BYTES / like.row_bytes))
    return size if size >= stopping.LARGE else 0


def _on_growing_samples(model: E, size: int, drawn: Drawn) -> E:
    """In a continuum, ellipsoids creep on for a hundred steps. Few rows show the way as well."""
    if size < stopping.LARGE:
        return model
    model = _on_growing_samples(model, size // _GROWTH, drawn)
    shift = stopping.least_shift("auto", model, size, 1.0)
    return descend(
        partial(whole_totals, drawn.first(size)), Progress(model), _MOST_STEPS, shift
    ).model
