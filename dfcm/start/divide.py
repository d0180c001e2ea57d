"""Divide and conquer (Yan 2011): cluster random subsets, match their clusters, take the means.

This is the client's part. It only hands out the steps: workers draw and solve the subsets, and
the scheduler matches them.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dfcm.arrays import Array
from dfcm.engine import Rows
from dfcm.engine.sample import Partition, Sample
from dfcm.findings import Finding
from dfcm.fit import local
from dfcm.models import Model
from dfcm.selection import count, fuzzifier, noise
from dfcm.selection.comparison import Solution, best_of
from dfcm.start import solve
from dfcm.start.matching import Matching, match
from dfcm.start.pilot import Pilot
from dfcm.start.subsets import Pool, Subsets, dimensions, draw_subsets

_ROUGH_COUNT = 32  # rough centres while the count is unknown
_INDEX_ROWS = 8192  # on which counts are compared: 50 for each cluster of the largest
_GENEROUS_NOISE = 4  # times the bulk's squared distance: no ordinary row lies so far from a centre


class Plan(NamedTuple):
    """What the user has settled. None leaves it to the data."""

    counts: Any  # one count, or a rising list to choose from
    m: float | None
    noise: float | None = 0.0  # a squared distance
    n_subsets: int | str = "auto"
    subset_size: int | str | None = "auto"
    subset_init: str = "swap"  # or "k-means++", "random"
    matching: str = "mutual"  # or "paper"

    def count_range(self, n_rows: int) -> tuple[int, int]:
        if self.counts is None:
            return 2, count.largest_count(n_rows)
        return (
            (self.counts,) * 2
            if isinstance(self.counts, int)
            else (self.counts[0], self.counts[-1])
        )


class Start(NamedTuple):
    model: Model  # at the weighted means
    matching: Matching
    subsets: Subsets
    count_scores: dict[str, list[float]] | None
    findings: list[Finding]


def divide_and_conquer(
    rows: Rows, pilot: Pilot, plan: Plan, rng: np.random.Generator, final_count: int | None = None
) -> Start:
    """The global start. `final_count` is the least that its clusters will be merged down to."""
    seed = partial(local.new_seed, rng)
    fewest, most = plan.count_range(pilot.n_usable)
    square = _GENEROUS_NOISE * pilot.bulk if plan.noise is None else plan.noise
    pilot = pilot._replace(like=pilot.like.replaced(noise=square))

    # Step 1: divide.
    rough = min(most, max(fewest, _ROUGH_COUNT))
    shape = dimensions(pilot, fewest, most, plan.n_subsets, plan.subset_size)
    subsets = draw_subsets(rows, pilot, rough, final_count or fewest, *shape, seed())
    like, choice = _count_and_noise(subsets, pilot, plan, rng)
    c = choice.chosen if choice else most

    # Step 2: conquer each subset, first hard and then at m.
    each = range(subsets.count)
    hard = subsets.map(partial(solve.solve_hard, like, seed()), [(k, c) for k in each])
    m = plan.m or subsets.run(partial(_choose_m, pilot.sample, best_of(hard), seed()))
    fuzzy = partial(solve.solve_fuzzy, m or fuzzifier.USUAL, plan.subset_init, seed())
    solutions, sizes = zip(*subsets.map(fuzzy, [*enumerate(hard)]), strict=True)
    if plan.subset_size is None:
        solutions, sizes = _on_every_row(rows.seen(excluded=subsets.outliers), solutions, seed())

    # Steps 3 and 4: match the clusters, and take the weighted means.
    through_hub = plan.matching == "mutual"
    matching = rows.executor.coordinate(partial(match, solutions, np.array(sizes), through_hub))
    model = solutions[0].model.with_centers(matching.centers)
    findings = [Finding("no_evidence")] * (m is None) + (choice.findings if choice else [])
    return Start(model, matching, subsets, choice.table if choice else None, findings)


def _count_and_noise(
    subsets: Subsets, pilot: Pilot, plan: Plan, rng: np.random.Generator
) -> tuple[Model, count.Count | None]:
    """The model with its noise distance, and the count, where either is left to the data."""
    like, choice, choosing = pilot.like, None, not isinstance(plan.counts, int)
    for _ in range(2 if choosing and plan.noise is None else 1):  # then each needs the other
        if choosing:
            task = partial(_try_count, like, pilot.n_usable, local.new_seed(rng))
            try_counts = partial(subsets.map, task)
            choice = count.choose_count(try_counts, pilot.sample, pilot.n_usable, plan.counts)
        if plan.noise is None:
            c, seed = choice.chosen if choice else plan.counts, local.new_seed(rng)
            like = like.replaced(noise=subsets.run(partial(_noise_square, pilot.like, c, seed)))
    return like, choice


def _on_every_row(
    rows: Rows, solutions: Sequence[Solution], seed: int
) -> tuple[tuple[Solution, ...], tuple[Array, ...]]:
    """The paper's subsets, which cover every row. Each goes on from one of the drawn subsets."""
    task = partial(solve.solve_whole, solutions)
    solved = rows.map_partition(task, Partition.of(rows.n_rows, len(solutions), None, seed))
    solutions, sizes = zip(*solved, strict=True)
    return solutions, sizes


# These run on a worker.


def _try_count(like: Model, n_rows: int, seed: int, pool: Pool, c: int) -> count.Trial:
    solver = solve.solve_hard if c <= _ROUGH_COUNT else solve.solve_k_means
    solution = solver(like, seed, pool, (c % pool.n_subsets, c))
    return count.trial(pool.sample(_INDEX_ROWS), n_rows, solution)


def _noise_square(like: Model, c: int, seed: int, pool: Pool) -> float:
    return noise.noise_square(solve.common_sample(pool, c), like, c, seed)


def _choose_m(uniform: Sample, hard: Solution, seed: int, pool: Pool) -> float | None:
    sample = solve.common_sample(pool, len(hard.model.centers))
    return fuzzifier.choose_m(sample, uniform.without(pool.outliers), hard, seed)
