"""Divide and conquer (Yan 2011): cluster random subsets, match their clusters, take the means.

This is the client's part. It only hands out the steps: workers draw and solve the subsets, and
the scheduler matches them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dfcm.engine import Rows
from dfcm.engine.sample import Partition, Sample
from dfcm.findings import Finding
from dfcm.fit import local
from dfcm.models import Model
from dfcm.selection.comparison import Solution, best_of
from dfcm.selection.count import Count, Trial, choose_count, largest_count
from dfcm.selection.fuzzifier import LADDER, USUAL
from dfcm.start import solve
from dfcm.start.matching import Matching, match
from dfcm.start.pilot import Pilot
from dfcm.start.pool import Subsets
from dfcm.start.subsets import dimensions, draw_subsets

_ROUGH_COUNT = 32  # rough centres while the count is unknown; more would slow the drawing pass

Seeds = Callable[[], int]
SampleSize = Callable[[Sample, int, int], int]  # from a sample, the usable rows and the count


class Plan(NamedTuple):
    """What the user has settled. None leaves it to the data."""

    counts: Any  # one count, or a rising list to choose from
    m: float | None
    noise: float | None = 0.0  # a squared distance, or 0 for no noise cluster
    n_subsets: int | str = "auto"
    subset_size: int | str | None = "auto"
    subset_init: str = "swap"  # or "k-means++", "random"
    matching: str = "mutual"  # or "paper"
    n_drawn: SampleSize | None = None  # the rows that the refinement will want beside the subsets
    solver: solve.Solver | None = None  # for an estimator that goes on from hard clusters

    def count_range(self, n_rows: int) -> tuple[int, int]:
        if isinstance(self.counts, int):
            return self.counts, self.counts
        return (self.counts[0], self.counts[-1]) if self.counts else (2, largest_count(n_rows))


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
    seeds, (fewest, most) = partial(local.new_seed, rng), plan.count_range(pilot.n_usable)
    noise = pilot.reach if plan.noise is None else plan.noise  # generous, until it is chosen
    pilot = pilot._replace(like=pilot.like.replaced(noise=noise))

    # Step 1: divide.
    likely = min(most, max(fewest, _ROUGH_COUNT))
    if final_count:
        likely = min(likely, max(2 * _ROUGH_COUNT, 3 * final_count))
    shape = dimensions(pilot, fewest, most, plan.n_subsets, plan.subset_size)
    total = plan.n_drawn(pilot.sample, pilot.n_usable, likely) if plan.n_drawn else 0
    subsets = draw_subsets(rows, pilot, likely, final_count or fewest, *shape, seeds(), total)

    # Step 2: conquer each subset, first hard and then at m.
    like, count = _noise_and_count(subsets, pilot, plan, seeds)
    given = [(like, count.chosen if count else most, k, seeds()) for k in range(subsets.count)]
    if plan.solver:
        evident, solved = True, subsets.run(*(partial(plan.solver, *own) for own in given))
    else:
        evident, solved = _soften(subsets, pilot, plan, _solve_hard(subsets, given), seeds)
    if plan.subset_size is None:  # the paper's subsets, which cover every row
        whole = Partition.of(rows.n_rows, subsets.count, None, seeds())
        kept = rows.seen(excluded=subsets.outliers)
        solved = kept.map_partition(partial(solve.solve_whole, solved), whole)

    # Steps 3 and 4: match the clusters, and take the weighted means.
    solutions, sizes = zip(*solved, strict=True)
    through_hub = plan.matching == "mutual"
    matching = rows.executor.coordinate(partial(match, solutions, np.array(sizes), through_hub))
    model = solutions[0].model.with_centers(matching.centers)
    findings = [] if evident else [Finding("no_evidence", {})]
    findings += count.findings if count else []
    return Start(model, matching, subsets, count.table if count else None, findings)


def subsets_for(
    rows: Rows,
    pilot: Pilot,
    model: Model,
    seed: int,
    n_subsets: int | str = "auto",
    subset_size: int | str | None = "auto",
    n_drawn: SampleSize | None = None,
) -> Subsets:
    """Subsets on which to judge a model that is already there."""
    c, pilot = len(model.centers), pilot._replace(like=pilot.like.replaced(noise=model.noise))
    shape = dimensions(pilot, 1, c, n_subsets, subset_size)
    total = n_drawn(pilot.sample, pilot.n_usable, c) if n_drawn else 0
    return draw_subsets(rows, pilot, c, c, *shape, seed, total)


def _noise_and_count(
    subsets: Subsets, pilot: Pilot, plan: Plan, seeds: Seeds
) -> tuple[Model, Count | None]:
    """The model with its noise distance, and the count, where either is left to the data."""
    like, count, n, choosing = pilot.like, None, pilot.n_usable, not isinstance(plan.counts, int)

    def try_counts(counts: list[int]) -> list[Trial]:
        return subsets.run(*(partial(solve.try_count, like, c, n, seeds()) for c in counts))

    # The count depends on the noise distance and the other way round, so both take two turns.
    for _ in range(2 if choosing and plan.noise is None else 1):
        if choosing:
            count = choose_count(try_counts, pilot.sample, n, plan.counts)
        if plan.noise is None:
            c = count.chosen if count else plan.counts
            (noise,) = subsets.run(partial(solve.choose_noise, pilot.like, c, seeds()))
            like = like.replaced(noise=noise)
    return like, count


def _solve_hard(
    subsets: Subsets, given: list[tuple[Model, int, int, int]]
) -> list[Solution[Model]]:
    """A seeming continuum may hide small clusters. If the first subset finds some, all look."""
    tasks = [partial(solve.solve_hard, *own) for own in given]
    hard = subsets.run(tasks[0], *(partial(task, sparing=True) for task in tasks[1:]))
    again = [k for k, own in enumerate(hard) if solve.is_continuum(own)]
    if again and not solve.is_continuum(hard[0]):
        for k, own in zip(again, subsets.run(*(tasks[k] for k in again)), strict=True):
            hard[k] = own
    return hard


def _soften(
    subsets: Subsets, pilot: Pilot, plan: Plan, hard: list[Solution[Model]], seeds: Seeds
) -> tuple[bool, list[solve.Solved]]:
    """Whether there is evidence of clusters, and each subset's FCM."""
    best, own_seeds = best_of(hard), [seeds() for _ in hard]
    like, lacking = subsets.run(
        partial(solve.calibrate, plan.m, best, pilot),
        partial(solve.lacks_evidence, best, pilot.sample, seeds()),
    )
    hard = [own._replace(model=like.with_centers(own.model.centers)) for own in hard]

    def solved_at(m: float) -> list[solve.Solved]:
        task, pairs = solve.solve_fuzzy, enumerate(zip(hard, own_seeds, strict=True))
        return subsets.run(
            *(partial(task, one, m, plan.subset_init, k, s) for k, (one, s) in pairs)
        )

    if lacking or plan.m:
        return not lacking, solved_at(plan.m or USUAL)
    solved = solved_at(m := like.m)
    # The subsets may reach another optimum than the one that m was tried on, so it is tried too.
    while m > LADDER[-1] and plan.subset_init == "swap" and not best.score.exact:
        hub = best_of([solution for solution, _ in solved])
        if hub.score.separated or not subsets.run(partial(solve.merges, hub.model))[0]:
            break
        solved = solved_at(m := next(lower for lower in LADDER if lower < m))
    return True, solved
