"""Which m: the largest at which every cluster keeps rows of its own."""

from bisect import bisect_left

import numpy as np

from dfcm.arrays import Array
from dfcm.engine.sample import Sample
from dfcm.fit import local
from dfcm.kernels import blocks
from dfcm.kernels.search import Search
from dfcm.models.base import M, Model
from dfcm.selection.comparison import FEWEST_ROWS, Solution, best, scored
from dfcm.selection.evidence import is_lacking
from dfcm.selection.validity import TABLE_VALUES

USUAL = 2.0
LADDER = 1.5, 1.4, 1.3, 1.2, 1.15, 1.1, 1.07, 1.05, 1.03, 1.02, 1.01, 1.005, 1.002, 1.001

# The share that a cluster must keep of its rows, against their best other cluster. Merged centres
# keep a half, and more than this would deny m = 2 to data that it suits, such as photographs.
_DISTINCT = 0.59
# Collapse sets in abruptly, and sooner on all rows than on a sample, so an m is tried with this
# much more m - 1. The usual m gets the least that is safe, and a lower one enough to be decisive.
_USUAL_HEADROOM, _HEADROOM = 1.1, 1.6
_TRIAL = Search(steps=30, tol=1e-5, budget=2.0**26)  # merging hardly lowers the objective
_MOST_TRIED = 256  # clusters; centres merge with their neighbours, and a trial costs the square
# Before any step, clusters that will be kept have about this share. It only saves trials.
_LIKELY = 0.7


def choose_m(
    sample: Sample, uniform: Sample | None, hard: Solution[M], seed: int = 0
) -> float | None:
    """The usual m if it keeps the clusters, or else the largest lower one that does.

    Without evidence of clusters the answer is None. Groups are evidence, and so is a continuum if
    there is a `uniform` sample to show it.
    """
    return None if is_lacking(sample, uniform, hard, seed) else largest_m(sample, hard)


def largest_m(sample: Sample, hard: Solution[M]) -> float:
    """The largest m that keeps the clusters. Trials go up or down from a guess."""
    if hard.score.exact:
        return USUAL
    steps, (sample, hard) = (USUAL, *LADDER), _most_crowded(sample, hard)

    def works(k: int) -> bool:
        fuzzy = local.search(sample, hard.model.with_m(on_trial(steps[k])), _TRIAL)
        return keeps_clusters(sample, hard, fuzzy)

    fits, c = hard.model.replaced(noise=0.0).fits(sample.values), len(hard.model.centers)
    ratios = np.divide(*(fits.lines[1:] + 1e-300))

    def likely(m: float) -> bool:
        shares = 1 / (1 + ratios ** (1 / (on_trial(m) - 1)))
        return _least_mean(sample, shares, fits.labels, c) > _LIKELY

    guess, last = bisect_left(steps[:-1], True, key=likely), len(steps) - 1
    if works(guess):
        return steps[next((k for k in range(guess, 0, -1) if not works(k - 1)), 0)]
    return steps[next((k for k in range(guess + 1, last) if works(k)), last)]


def _most_crowded(sample: Sample, hard: Solution[M]) -> tuple[Sample, Solution[M]]:
    """The clusters around the one that is nearest to merging, and their rows; or all, if few."""
    if (c := len(hard.model.centers)) <= _MOST_TRIED:
        return sample, hard
    labels, (_, nearest, second) = hard.model.fits(sample.values)
    own, other = (blocks.sizes(labels, squares, c) for squares in (nearest, second))
    weakest = hard.model.reordered(np.argmax(own / (other + 1e-300), keepdims=True))
    near = weakest.center_distances(hard.model)[0].argsort(kind="stable")[:_MOST_TRIED]
    return sample.take(np.isin(labels, near)), hard._replace(model=hard.model.reordered(near))


def on_trial(m: float) -> float:
    """The m at which to test whether this one is safe."""
    return 1 + (m - 1) * (_USUAL_HEADROOM if m >= USUAL else _HEADROOM)


def keeps_clusters(sample: Sample, hard: Solution[M], fuzzy: M) -> bool:
    """Separate clusters must keep the very rows that they had, unless they move to better places.

    In a continuum centres may slide, as long as they do not merge.
    """
    if hard.score.separated:
        if least_own_share(sample, fuzzy, hard.model.fits(sample.values).labels) > _DISTINCT:
            return True
        moved = hard.model.replaced(centers=fuzzy.centers)
        if best([scored(sample, model).score for model in (hard.model, moved)]) == 0:
            return False
    return least_own_share(sample, fuzzy) > _DISTINCT


def least_own_share(sample: Sample, model: Model, owners: Array | None = None) -> float:
    """Between a row's own cluster and its best other, the own one's share: the least mean of any.

    A row's own cluster is its label, unless `owners` says otherwise.
    """
    c, labels, shares = len(model.centers), np.empty(sample.size, np.int32), np.empty(sample.size)
    owners, step = labels if owners is None else owners, max(1, TABLE_VALUES // c)
    for cut in (slice(start, start + step) for start in range(0, sample.size, step)):
        u = np.empty((len(labels[cut]), c))
        model.assign(sample.values[cut], None, labels[cut], u)
        u, own_cells = u.T.copy(), (owners[cut], np.arange(len(u)))
        own, u[own_cells] = u[own_cells], 1e-300
        shares[cut] = own / (own + u.max(axis=0))
    return _least_mean(sample, shares, owners, c)


def _least_mean(sample: Sample, shares: Array, owners: Array, c: int) -> float:
    rows, weights, own = (
        blocks.sizes(owners, k, c) for k in (None, sample.weights, sample.weights * shares)
    )
    seen = rows >= max(1, min(FEWEST_ROWS, sample.size // c))
    return float((own[seen] / weights[seen]).min(initial=1))
