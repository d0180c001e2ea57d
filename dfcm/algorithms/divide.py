"""Divide and conquer (Yan 2011): cluster random subsets, match their clusters, take the means."""

from functools import partial
from typing import NamedTuple

import numpy as np

from dfcm.algorithms import local
from dfcm.algorithms.glance import breadth
from dfcm.algorithms.matching import Matching, match
from dfcm.algorithms.separation import keepers, keeps
from dfcm.algorithms.survey import Survey
from dfcm.arrays import Array
from dfcm.engine.sample import Partition, Sample
from dfcm.kernels import blocks
from dfcm.kernels.euclidean import Euclidean

MOST_SUBSETS = 64
_ROUNDS = 3  # of the last swap search: clusters that overlap have many optima of nearly equal worth
_VALUES_IN_A_FULL_SUBSET = 2**24  # subsets that cover every row aim at this size, for memory's sake


class Plan(NamedTuple):
    n_subsets: int | str = "auto"
    subset_size: int | str | None = "auto"
    subset_init: str = "swap"  # or "k-means++", "random"
    matching: str = "mutual"  # or "paper"


def default_subset_size(c: int, survey: Survey) -> int:
    return max(640, 40 * c) * breadth(survey.seen.sample)


def divide(survey: Survey, c: int, plan: Plan, seed: int) -> Partition:
    """Step 1: disjoint random subsets, drawn across all chunks."""
    rows = survey.rows
    size = default_subset_size(c, survey) if isinstance(plan.subset_size, str) else plan.subset_size
    if not isinstance(plan.n_subsets, str):
        count = plan.n_subsets
    elif survey.seen.n_usable < 30 * c:
        count = 1
    elif size is None:
        count = min(max(3, rows.n_rows * rows.n_features // _VALUES_IN_A_FULL_SUBSET), MOST_SUBSETS)
    else:
        count = 3
    if min(size or c, survey.seen.n_usable // count) < c <= survey.seen.n_usable:
        raise ValueError(
            f"Each subset needs at least n_clusters={c} rows; got n_subsets={count} and "
            f"subset_size={size} for {survey.seen.n_usable} rows."
        )
    return Partition.of(
        rows.n_rows, count, size and size * rows.n_rows / survey.seen.n_usable, seed
    )


def cluster_subset(
    model: Euclidean, init: str, size: int, seed: int, index: int, subset: Sample
) -> tuple[Array, Array]:
    """Step 2, on a worker: FCM on one subset. Returns its centres and their clusters' sizes."""
    c, seed = len(model.centers), seed + (index << 32)
    if subset.size == 0:
        return np.array(model.centers), np.zeros(c)
    subset = subset.canonical()
    few = subset.thinned(size)  # the searches hold rows x candidates
    if init == "swap":
        hard, _ = local.swapped(few, model._replace(m=local.HARD), seed, seeding=True)
        model = hard._replace(m=model.m)
    else:
        model = (local.seeded if init == "k-means++" else local.random_rows)(few, model, seed)
    model, _ = local.settled(subset, model)
    return model.centers, blocks.sizes(local.labels_of(subset, model), subset.weights, c)


def divide_and_conquer(survey: Survey, m: float, plan: Plan, rng: np.random.Generator) -> Matching:
    """Steps 1 to 4. The matching runs on the scheduler."""
    c = len(survey.hard.centers)
    model = local.blank(survey.hard._replace(m=m), c, survey.seen.middle)
    size, seed = default_subset_size(c, survey), local.new_seed(rng)
    solve = partial(cluster_subset, model, plan.subset_init, size, seed)
    solved = survey.rows.map_subsets(solve, divide(survey, c, plan, local.new_seed(rng)))
    centers, sizes = map(np.array, zip(*solved, strict=True))
    best = None
    if plan.matching == "mutual":
        scores = [local.objective(survey.coreset, Euclidean(v, *model[1:])) for v in centers]
        best = scores.index(min(scores))
    return survey.rows.coordinate(partial(match, centers, sizes, best))


def rescued(survey: Survey, start: Euclidean, rival: Euclidean, seed: int) -> Euclidean:
    """The start, unless it lacks a cluster or moving centres does clearly better on the coreset.

    The coreset holds the worst fitted of all rows, so it sees small far clusters that no subset
    saw; `rival` is its own solution. A cluster that stands apart never loses its centre, although
    FCM's objective can be lower with two centres in a large cluster and none in a small one.
    """
    coreset, known = survey.coreset, (survey.hard, survey.apart)
    if survey.apart.all():
        return start if keeps(start, *known) else rival
    best, reached = local.settled(coreset, start)
    if not keeps(best, *known) and keeps(rival, *known):
        start, best, reached = rival, rival, local.objective(coreset, rival)
    elif local.objective(coreset, rival) < reached:
        best = rival
    best, found = local.swapped(coreset, best, seed, rounds=_ROUNDS, fixed=keepers(best, *known))
    better = found < reached * (1 - min(1e-3, 0.05 / len(start.centers)))
    return best if better and keeps(best, *known) else start
