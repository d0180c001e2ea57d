"""Step 2, on the workers: cluster one subset. Its solutions are scored on rows of all subsets."""

from collections.abc import Sequence

import numpy as np

from dfcm.arrays import Array
from dfcm.engine.sample import Sample
from dfcm.fit import local
from dfcm.models import HARD, Model
from dfcm.selection.comparison import Solution, best_of, scored
from dfcm.start.pilot import enough_rows
from dfcm.start.subsets import FEWEST_SUBSETS, SMALL_CLUSTERS, Pool

_SPARE_CELLS = 4  # beyond twice the count: with few clusters, the largest would take all cells
# A continuum has many optima of nearly equal worth, so a round of blind swaps follows a failure.
_IN_A_CONTINUUM = local.SWAPS._replace(rounds=2)


def solve_k_means(like: Model, seed: int, pool: Pool, task: tuple[int, int]) -> Solution[Model]:
    """c hard clusters of subset k, by k-means++ and swap search."""
    k, c = task
    few = pool.subset(k, enough_rows(pool.rows, c))
    return scored(common_sample(pool, c), local.seeded(few, like, c, local.SWAPS, seed + (k << 32)))


def solve_hard(like: Model, seed: int, pool: Pool, task: tuple[int, int]) -> Solution[Model]:
    """c hard clusters of subset k: k-means, or else more cells merged down, if that is better.

    k-means would rather halve a large cluster than find a small one. Among twice as many cells
    the small one gets its own, and the merging knows sizes.
    """
    (k, c), k_means = task, solve_k_means(like, seed, pool, task)
    if k_means.score.n_apart == c or c == 1:
        return k_means
    subset = pool.subset(k, SMALL_CLUSTERS * enough_rows(pool.rows, c))
    cells = local.seeded(
        subset,
        like,
        2 * c + _SPARE_CELLS,
        local.SWAPS if k_means.score.n_apart else local.ROUGH,
        seed + (k << 32) + 1,
    )
    merged = local.search(subset, local.merged(subset, cells, c), local.ROUGH)
    return best_of([k_means, scored(common_sample(pool, c), merged)])


def solve_fuzzy(
    m: float, method: str, seed: int, pool: Pool, task: tuple[int, Solution]
) -> tuple[Solution, Array]:
    """FCM on subset k, and the sizes of its clusters.

    It starts from the subset's hard solution, unless `method` is "k-means++" or "random".
    """
    k, (model, score) = task
    subset, seed, c = pool.subset(k), seed + (k << 32), len(model.centers)
    model, stages = model.with_m(m), local.CONVERGED
    if method != "swap":
        model = local.initial(subset, model.reordered(np.arange(1)), c, method, seed)
    elif not score.separated and m != HARD:
        stages = _IN_A_CONTINUUM
    model = local.search(subset, model, stages, seed)
    return scored(common_sample(pool, c), model), local.sizes(subset, model)


def solve_whole(solutions: Sequence[Solution], k: int, subset: Sample) -> tuple[Solution, Array]:
    """FCM on all rows of a subset that may be too large to search, from a sample's solution."""
    model, score = solutions[k]
    if subset.size:
        model = local.search(subset.canonical(), model, local.CONVERGED)
    return Solution(model, score), local.sizes(subset, model)


def common_sample(pool: Pool, c: int) -> Sample:
    """The rows on which solutions are compared, and m is tried."""
    return pool.sample(FEWEST_SUBSETS * enough_rows(pool.rows, c))
