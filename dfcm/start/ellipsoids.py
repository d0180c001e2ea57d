"""KM-FCM's start: many round clusters of the standardised rows, which a worker merges down."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from dfcm.arrays import Array
from dfcm.engine import Rows
from dfcm.engine.sample import Sample
from dfcm.fit import local, merge_path
from dfcm.models import HARD
from dfcm.models.mahalanobis import Features, Mahalanobis, Shapes
from dfcm.selection import ellipsoids
from dfcm.start.closest_pair import closest_pair_means
from dfcm.start.divide import Plan, Start, divide_and_conquer
from dfcm.start.pilot import Pilot, measured
from dfcm.start.pool import Pool
from dfcm.start.standardize import feature_scales, standardize

MOST_STARTING_CLUSTERS = 64  # the walk's time grows as the square of this
_WALK_ROWS, _WALK_ROWS_PER_CLUSTER = 4096, 60  # enough for the covariances of the last clusters


def features_of(pilot: Pilot) -> Features:
    # At this variance a cluster on one value of a grid is exactly as likely as that value.
    floors = local.resolutions(pilot.sample) ** 2 / (2 * math.pi)
    return Features(feature_scales(pilot.sample, pilot.like.centers[0]), floors)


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
    request: ellipsoids.Request,
    init: str,
    rng: np.random.Generator,
) -> tuple[Start, ellipsoids.Choice]:
    """The many clusters that the walk starts from, and its choice, in the input's units."""
    origin, scales = pilot.like.centers[0], features.scales
    spreads = np.divide(1, scales, out=np.zeros(len(scales)), where=scales > 0)
    transform = partial(standardize, origin, scales)
    sample = pilot.sample._replace(values=transform(pilot.sample.values))
    pilot = measured(sample, pilot.n_usable, pilot.like.with_centers(0 * origin[None]), [])
    start = divide_and_conquer(
        rows.seen(transform=transform), pilot, plan, rng, min(request.counts)
    )
    sample, centers = sample.without(start.subsets.outliers), start.model.centers
    if init != "divide-and-conquer":
        centers = _paper_start(sample, pilot, plan.counts, init, local.new_seed(rng))

    unitless = Features((scales > 0) * 1.0, features.floors * scales**2)
    spheres = Mahalanobis.spheres(centers, HARD, unitless, merge_path.SHRINKAGES[0])
    ((model, path),) = start.subsets.run(partial(_choose, spheres, request))

    shapes = Shapes.of(model.shapes.covariances * np.outer(spreads, spreads), features)
    model = model.replaced(
        centers=origin + model.centers * spreads, features=features, shapes=shapes
    )
    matching = replace(
        start.matching,
        centers=origin + start.matching.centers * spreads,
        subset_centers=origin + start.matching.subset_centers * spreads,
    )
    return start._replace(matching=matching), ellipsoids.Choice(model, path)


def _paper_start(sample: Sample, pilot: Pilot, c: int, init: str, seed: int) -> Array:
    if init == "k-means++":
        return local.seeded(sample, pilot.like, c, local.CONVERGED, seed).centers
    means = closest_pair_means(np.nan_to_num(sample.values), min(c, sample.size))
    model = pilot.like.with_centers(np.resize(means, (c, means.shape[1])))
    return local.search(sample, model, local.CONVERGED).centers


def _choose(start: Mahalanobis, request: ellipsoids.Request, pool: Pool) -> ellipsoids.Choice:
    sample = pool.sample(max(_WALK_ROWS, _WALK_ROWS_PER_CLUSTER * len(start.centers)))
    with threadpool_limits(1, "blas"):  # or the rounding would follow this machine's threads
        return ellipsoids.choose(sample, start, request)
