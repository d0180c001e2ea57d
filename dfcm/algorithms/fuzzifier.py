"""Finding an m at which centres stay apart, and whether there are clusters to keep apart."""

from bisect import bisect_left

import numpy as np

from dfcm.algorithms import local
from dfcm.algorithms.refine import step
from dfcm.algorithms.separation import stand_apart
from dfcm.algorithms.survey import Survey
from dfcm.arrays import Array, Matrix
from dfcm.engine.block import is_sparse
from dfcm.engine.sample import Sample
from dfcm.kernels import blocks
from dfcm.kernels.blocks import Model
from dfcm.kernels.euclidean import Euclidean

LADDER = (
    2.0,
    1.7,
    1.5,
    1.4,
    1.3,
    1.2,
    1.15,
    1.1,
    1.07,
    1.05,
    1.03,
    1.02,
    1.01,
    1.005,
    1.002,
    1.001,
)

_HEADROOM = 1.15

NO_EVIDENCE = (
    "There is no evidence of clusters: the data cluster no better than a copy with shuffled "
    "columns. Centres lie on each other, and memberships near 1/n_clusters say so truly."
)


def choose_m(survey: Survey, seed: int) -> tuple[Euclidean, bool]:
    """The coreset's solution at the m to use, and whether there are clusters to speak of."""
    coreset, hard = survey.coreset, survey.hard
    fuzzy, works = solve_at(coreset, hard, LADDER[0], survey.apart)
    if works or not local.objective(coreset, hard):  # rows all on centres: nothing to keep apart
        return fuzzy, True
    if not has_clusters(survey.seen.core, hard, seed, survey.apart):
        return fuzzy, False
    return largest_working(coreset, hard, LADDER[0], survey.apart), True


def largest_working(
    coreset: Sample, hard: Euclidean, below: float, apart: Array | None = None
) -> Euclidean:
    """The solution at the largest m of the ladder that works, or else at its last.

    Collapse sets in abruptly, and sooner on all rows than on a sample, so each m needs headroom.
    """
    rungs = [m for m in LADDER if m < below] or LADDER[-1:]

    def works(m: float) -> bool:
        fuzzier, distinct = solve_at(coreset, hard, 1 + (m - 1) * _HEADROOM, apart)
        return distinct and (apart is None or not apart.all() or is_decided(coreset, fuzzier))

    return solve_at(coreset, hard, rungs[bisect_left(rungs[:-1], True, key=works)])[0]


def is_decided(sample: Sample, model: Model) -> bool:
    """Whether nearly all rows belong mostly to one cluster, as rows of separate clusters should."""
    fits = blocks.fits(sample.values, model)
    # A row's cost is its nearest squared distance times its top membership to the power m - 1.
    return bool((fits.cost >= fits.nearest * 0.5 ** (model.m - 1)).mean() >= 0.98)


def solve_at(
    coreset: Sample, hard: Euclidean, m: float, apart: Array | None = None
) -> tuple[Euclidean, bool]:
    """Soften a k-means solution, and tell whether m works.

    It does if no centres merge, and none whose cluster stands `apart` is being drawn out of it.
    """
    fuzzy, _ = local.settled(coreset, hard._replace(m=m), tol=1e-5)
    if apart is not None and apart.any():
        drift = ((fuzzy.centers - hard.centers) ** 2).sum(axis=1) ** 0.5
        if (drift > 0.3 * local.neighbor_distances(hard.centers))[apart].any():
            return fuzzy, False
        if apart.all():
            return fuzzy, True
    return fuzzy, not has_merged(coreset, fuzzy, 0.5)


def merge_notes(sample: Sample, model: Euclidean, seed: int) -> list[str]:
    """If the model's centres have merged: the cause, and what to do."""
    if not has_merged(sample, model, 0.25):
        return []
    c, distinct = len(model.centers), sample.distinct().size
    if distinct < c:
        return [f"Found only {distinct} distinct rows for {c} clusters, so some centres coincide."]
    blank = local.blank(model._replace(m=local.HARD), c, local.middle(sample))
    hard, _ = local.swapped(sample, blank, seed, seeding=True)
    if not has_clusters(sample, model, seed, stand_apart(sample, hard)):
        return [NO_EVIDENCE]
    if solve_at(sample, hard, model.m)[1]:
        return ["Some centres have merged, because they started too close. Try the default init."]
    return [
        f"Some centres have merged, because m={model.m:g} is too fuzzy for so many features or "
        f"clusters: memberships tend to 1/{c}. m={largest_working(sample, hard, model.m).m:g} "
        'keeps them apart, and m="auto" finds such a value.'
    ]


def has_merged(sample: Sample, model: Euclidean, share: float) -> bool:
    """Whether some centres lie within this share of the distance between their own rows' means."""
    hard = model._replace(m=local.HARD)
    _, means = step(hard, blocks.sums(sample.values, sample.weights, hard))
    apart = local.neighbor_distances(model.centers)
    return len(apart) > 1 and bool((apart <= share * local.neighbor_distances(means.centers)).any())


def has_clusters(sample: Sample, like: Euclidean, seed: int, apart: Array) -> bool:
    """Whether k-means does clearly better than on a copy with shuffled columns.

    Shuffling keeps clusters that lie along the axes, so those count if they are plain to see.
    """
    real, chance = explained_and_shuffled(sample, like, seed)
    if real > 0.5 and apart.all():
        return True
    chances = [chance]
    if chance < real < 2 * chance:  # with few rows or heavy tails, one shuffle says little
        chances += [explained(_shuffled_sample(sample, seed + k), like, seed) for k in range(1, 8)]
    margin = max(0.1 * min(chance, 1 - chance), 4 * float(np.std(chances)))
    return real - float(np.mean(chances)) > margin


def explained_and_shuffled(sample: Sample, like: Euclidean, seed: int) -> tuple[float, float]:
    """The share of the variance that k-means explains, in the sample and with columns shuffled."""
    return explained(sample, like, seed), explained(_shuffled_sample(sample, seed), like, seed)


def explained(sample: Sample, like: Euclidean, seed: int) -> float:
    hard, fill, c = like._replace(m=local.HARD), local.middle(sample), len(like.centers)
    _, whole = local.settled(sample, local.seeded(sample, local.blank(hard, 1, fill), seed))
    _, left = local.swapped(sample, local.blank(hard, c, fill), seed, seeding=True)
    return 1 - left / whole if whole > 0 else 0.0


def _shuffled_sample(sample: Sample, seed: int) -> Sample:
    return sample._replace(values=shuffled(sample.values, np.random.default_rng(seed)))


def shuffled(values: Matrix, rng: np.random.Generator) -> Matrix:
    """Each column in an order of its own."""
    if not is_sparse(values):
        return rng.permuted(values, axis=0)
    (n, p), cells = values.shape, values.tocoo(copy=True)
    cells.row = (rng.permutation(n)[cells.row] + rng.integers(n, size=p)[cells.col]) % n
    return cells.tocsr()
