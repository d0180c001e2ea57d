"""Step 2: the workers' tasks. Each clusters one subset, and is scored on rows of all subsets."""

from collections.abc import Callable, Sequence

import numpy as np

from dfcm.arrays import Array
from dfcm.engine.sample import Sample
from dfcm.fit import local
from dfcm.kernels.search import Search
from dfcm.models import HARD, Model
from dfcm.selection import (
    count,
    diagnosis,
    evidence,
    fuzzifier,
    noise,
)
from dfcm.selection.comparison import Solution, best_of, scored
from dfcm.start.pilot import Pilot, enough_rows
from dfcm.start.pool import Pool
from dfcm.start.subsets import FEWEST_SUBSETS, SMALL_CLUSTERS

_SPARE_CELLS = 4  # beyond twice the count: with few clusters, the largest would take all cells
_MANY_FEATURES = 8  # from here on, rows' own noise hides small clusters from k-means++ alone
_NO_CONTINUUM = 1 / 4  # of the clusters stand apart; a few may do so in any data
# Products in a step on a subset. Beyond, a continuum is not searched for optima that differ by less
# than the subset can tell.
_DEAR = 2**18
_MOST_MERGED = 128  # clusters; the time to merge their cells grows as the cube
_CELLS_UP_TO = 32  # clusters, while counts are compared; beyond, cells would treble a scan's time
_INDEX_ROWS = 8192  # on which counts are compared: 50 for each cluster of the largest
_HUB_ROWS = 2**15  # on which the hub is chosen: a continuum's optima differ by a few in a thousand
# Where there are many optima of nearly equal worth, a round of blind swaps follows a failure.
_THOROUGH = local.SWAPS._replace(rounds=2)
_SETTLED = local.CONVERGED._replace(budget=local.BUDGET)

Solved = tuple[Solution[Model], Array]  # with the sizes of its clusters
Solver = Callable[[Model, int, int, int, Pool], Solved]  # given as in `solve_hard`


def solve_hard(
    like: Model, c: int, k: int, seed: int, pool: Pool, sparing: bool = False
) -> Solution[Model]:
    """c hard clusters of subset k: k-means, or else more cells merged down, if that is better.

    k-means would rather halve a large cluster than find a small one. Among twice as many cells
    the small one gets its own, and the merging knows sizes. The best centres so far join the cells,
    so each turn can add to the clusters that stand apart. If `sparing`, k-means is enough for what
    looks like a continuum, where steps are dear.
    """
    few, common = pool.subset(k, enough_rows(pool.rows, c)), common_sample(pool, c)
    best = scored(common, local.seeded(few, like, c, local.SWAPS, seed))
    if sparing and is_continuum(best) and _is_dear(few, c):
        return best
    while best.score.n_apart < c and 1 < c <= _MOST_MERGED:
        subset, seed = pool.subset(k, SMALL_CLUSTERS * enough_rows(pool.rows, c)), seed + (1 << 32)
        hidden = like.centers.size >= _MANY_FEATURES and not is_continuum(best)
        stages = local.SWAPS if hidden else local.ROUGH
        cells = seeded_cells(subset, like, 2 * c + _SPARE_CELLS, stages, seed)
        cells = cells.with_centers(np.concatenate([best.model.centers, cells.centers]))
        cells = local.search(subset, cells, local.ROUGH)
        merged = local.search(subset, local.merged(subset, cells, c), local.ROUGH)
        last, best = best, best_of([best, scored(common, merged)])
        if best.score.n_apart <= last.score.n_apart:
            break
    return best


def is_continuum(hard: Solution[Model]) -> bool:
    return hard.score.n_apart < _NO_CONTINUUM * len(hard.model.centers)


def solve_cells(like: Model, c: int, k: int, seed: int, pool: Pool) -> Solved:
    """c cells of subset k, for an estimator that merges them itself."""
    cells = seeded_cells(subset := pool.subset(k), like, c, local.SWAPS, seed)
    return for_matching(subset, local.search(subset, cells, _SETTLED), pool)


def for_matching(subset: Sample, model: Model, pool: Pool) -> Solved:
    return scored(pool.sample(_HUB_ROWS), model), local.sizes(subset, model)


def seeded_cells(subset: Sample, like: Model, c: int, stages: Search, seed: int) -> Model:
    """The rows were drawn by importance, so unweighted they give the rarest cluster a cell."""
    return local.seeded(subset._replace(weights=np.ones(subset.size)), like, c, stages, seed)


def solve_fuzzy(
    hard: Solution[Model], m: float, method: str, k: int, seed: int, pool: Pool
) -> Solved:
    """FCM on subset k, from its hard solution unless `method` is "k-means++" or "random"."""
    subset, c = pool.subset(k), len(hard.model.centers)
    model, stages = hard.model.with_m(m), _SETTLED
    if method != "swap":
        model = local.initial(subset, model.reordered(np.arange(1)), c, method, seed)
        stages = local.CONVERGED
    elif not hard.score.separated and not _is_dear(subset, c):
        stages = _THOROUGH
    return for_matching(subset, local.search(subset, model, stages, seed), pool)


def solve_whole(solved: Sequence[Solved], k: int, subset: Sample) -> Solved:
    """FCM on all rows of a subset that may be too large to search, from a sample's solution."""
    model, score = solved[k][0]
    if subset.size:
        model = local.search(subset.canonical(), model, local.CONVERGED)
    return Solution(model, score), local.sizes(subset, model)


def try_count(like: Model, c: int, n_rows: int, seed: int, pool: Pool) -> count.Trial:
    """A count is solved on the subset that the seed picks. All are scored on the same rows."""
    k, sample = seed % pool.n_subsets, pool.sample(_INDEX_ROWS)
    if c <= _CELLS_UP_TO:
        model = solve_hard(like, c, k, seed, pool).model
    else:
        model = local.seeded(pool.subset(k), like, c, _THOROUGH, seed)
    # The indices of neighbouring counts differ by less than the error of one subset's centres.
    return count.trial(sample, n_rows, scored(sample, local.search(sample, model, local.ROUGH)))


def lacks_evidence(hard: Solution[Model], uniform: Sample, seed: int, pool: Pool) -> bool:
    sample = common_sample(pool, len(hard.model.centers))
    return evidence.is_lacking(sample, uniform.without(pool.outliers), hard, seed)


def calibrate(m: float | None, hard: Solution[Model], pilot: Pilot, pool: Pool) -> Model:
    """The model with what it learns once, and with this m or else the largest that suits it."""
    model = pilot.calibrated(hard.model, pool.outliers)
    sample = common_sample(pool, len(model.centers))
    return model.with_m(m or fuzzifier.largest_m(sample, hard._replace(model=model)))


def choose_m_from(start: Model, uniform: Sample, seed: int, pool: Pool) -> float | None:
    """The automatic m for the hard solution that these centres lead to."""
    sample = common_sample(pool, len(start.centers))
    hard = scored(sample, local.search(sample, start.with_m(HARD), local.CONVERGED))
    return fuzzifier.choose_m(sample, uniform.without(pool.outliers), hard, seed)


def merges(model: Model, pool: Pool) -> bool:
    """Whether some of its centres fall on each other, once rows of all subsets pull on them."""
    sample = common_sample(pool, len(model.centers))
    return diagnosis.has_merged(sample, local.search(sample, model, local.ROUGH))


def weigh_evidence(model: Model, uniform: Sample, seed: int, pool: Pool) -> evidence.Evidence:
    """The evidence for a fitted model's clusters, or for k-means' if it has none to tell apart."""
    c, uniform = len(model.centers), uniform.without(pool.outliers)
    sample = common_sample(pool, c)
    if c == 1 or diagnosis.has_merged(sample, model):
        hard = solve_hard(model.reordered(np.arange(1)), max(c, 2), 0, seed, pool)
    else:
        hard = scored(sample, local.search(sample, model.with_m(HARD), Search(steps=1)))
    return evidence.weigh(sample, uniform, hard, seed)


def choose_noise(like: Model, c: int, seed: int, pool: Pool) -> float:
    return noise.noise_square(common_sample(pool, c), like, c, seed)


def _is_dear(subset: Sample, c: int) -> bool:
    return bool(subset.values.size * c > _DEAR)


def common_sample(pool: Pool, c: int) -> Sample:
    """Rows of all subsets, on which their solutions are compared."""
    return pool.sample(FEWEST_SUBSETS * enough_rows(pool.rows, c))
