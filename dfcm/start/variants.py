"""The workers' tasks in the starts of the possibilistic, medoid and many-prototype estimators."""

from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from dfcm.engine.sample import Sample, join
from dfcm.fit import local
from dfcm.models import Medoids, Model, Possibilistic, Prototypes
from dfcm.selection import joining, medoids, outliers, typicality
from dfcm.selection.comparison import Solution, scored
from dfcm.selection.count import Count
from dfcm.start.pool import Pool
from dfcm.start.solve import Solved, common_sample, for_matching, seeded_cells

_COVER = local.ROUGH._replace(greedy=False)


def settle(start: Model, pool: Pool) -> Model:
    """FCM from any centres. Its noise cluster comes last, or it could take their rows at once."""
    sample = common_sample(pool, len(start.centers))
    rough = local.search(sample, start.replaced(noise=0.0), local.ROUGH)
    return local.search(sample, rough.replaced(noise=start.noise), local.CONVERGED)


def add_typicalities(kind: type[Possibilistic], fuzzy: Model, b: float | None, pool: Pool) -> Model:
    """The possibilistic model at these centres, with this weight or the largest that suits it."""
    sample = common_sample(pool, len(fuzzy.centers))
    model = kind.of(fuzzy, sample.values, sample.weights)
    return model.replaced(b=typicality.largest_weight(sample, model) if b is None else b)


def solve_medoids(like: Model, c: int, k: int, seed: int, pool: Pool) -> Solved:
    """c hard medoids of subset k, to be compared with the others' by their cost alone."""
    model = local.seeded(subset := pool.subset(k), like, c, local.SWAPS, seed)
    (_, score), sizes = for_matching(subset, model, pool)
    return Solution(model, score._replace(separated=False)), sizes


def soften_medoids(start: Any, m: float | None, seed: int, pool: Pool) -> Medoids:
    return medoids.softened(pool.whole(), start, m, seed)


def solve_cover(like: Model, c: int, k: int, seed: int, pool: Pool) -> Solved:
    """c cells that cover subset k. They are too many to be worth a search."""
    cells = seeded_cells(subset := pool.subset(k), like, c, _COVER, seed)
    return scored(common_sample(pool, 1), cells), local.sizes(subset, cells)


def join_cells(
    cells: Any, uniform: Sample, counts: list[int], m: float | None, pool: Pool
) -> tuple[Prototypes, Count]:
    """Links are counted among uniform rows, as the subsets' would fill the clusters' gaps.

    The subsets add only rows that lie far from all of those, as a rare cluster's do.
    """
    uniform, drawn = uniform.without(pool.outliers), pool.rows
    seen = cells.reordered(np.flatnonzero(local.sizes(uniform, cells)))
    is_far = seen.costs(drawn.values) > outliers.far_square(seen.costs(uniform.values), 0.0)
    rare = drawn.take(is_far & ~np.isin(drawn.numbers, uniform.numbers))
    rare = rare._replace(weights=rare.weights * (uniform.weights.sum() / drawn.weights.sum()))
    with threadpool_limits(1):  # or the rounding would follow this machine's threads
        return joining.joined(join([uniform, rare]), cells, counts, m)
