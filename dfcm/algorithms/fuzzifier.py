"""Finding an m at which centres stay apart."""

from bisect import bisect_left

import numpy as np

from dfcm.algorithms import local
from dfcm.algorithms.evidence import has_clusters
from dfcm.algorithms.refine import step
from dfcm.algorithms.separation import stand_apart
from dfcm.algorithms.survey import Survey
from dfcm.arrays import Array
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
    return bool((_top_memberships(sample, model) >= 0.5).mean() >= 0.98)


def _top_memberships(sample: Sample, model: Model) -> Array:
    """A row's cost is its nearest squared distance times this to the power m - 1."""
    fits = blocks.fits(sample.values, model)
    ratios = np.divide(fits.cost, fits.nearest, out=np.ones(sample.size), where=fits.nearest > 0)
    return np.minimum(ratios, 1) ** (1 / (model.m - 1))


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
        if apart.all() and not hard.cosine:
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
    c = len(model.centers)
    if model.cosine and c > 1:  # on the sphere, centres may stay apart while memberships even out
        top = _top_memberships(sample, model).mean()
        if top < min(2 / c, 0.1 + 0.9 / c):
            return True
    hard = model._replace(m=local.HARD)
    _, means = step(hard, blocks.sums(sample.values, sample.weights, hard))
    apart = local.neighbor_distances(model.centers)
    return len(apart) > 1 and bool((apart <= share * local.neighbor_distances(means.centers)).any())
