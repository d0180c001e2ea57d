"""Which m: the largest at which every cluster keeps rows of its own."""

from bisect import bisect_left
from collections.abc import Callable
from functools import partial

import numpy as np

from dfcm.arrays import Array
from dfcm.engine.sample import Sample
from dfcm.findings import Finding
from dfcm.fit import local
from dfcm.kernels import blocks
from dfcm.models.base import M, Model
from dfcm.selection.comparison import Solution, scored
from dfcm.selection.evidence import shuffle_test

USUAL = 2.0
LADDER = 1.5, 1.4, 1.3, 1.2, 1.15, 1.1, 1.07, 1.05, 1.03, 1.02, 1.01, 1.005, 1.002, 1.001

# Between a row's two nearest clusters, the share that its own gets on average. Merged centres
# split their rows evenly. Standardised Wine, at the edge of what m = 2 can do, has 0.63.
_DISTINCT, _MERGED = 0.6, 0.55
# Collapse sets in abruptly, and sooner on all rows than on a sample, so an m is tried with this
# much more m - 1. The usual m gets the least that is safe, and a lower one enough to be decisive.
_USUAL_HEADROOM, _HEADROOM = 1.1, 1.6
_TABLE_VALUES = 2**17  # keeps rows x clusters in cache
_SLOWLY = local.CONVERGED._replace(tol=1e-5)  # merging centres hardly lower the objective


def choose_m(
    sample: Sample,
    uniform: Sample | None,
    hard: Solution[M],
    seed: int = 0,
    soften: Callable[[M], M] | None = None,
) -> float | None:
    """The usual m if it keeps the clusters, or else the largest lower one that does.

    A lower m takes evidence of clusters, and without it the answer is None. Separate clusters are
    evidence, and so is passing the shuffle test on the `uniform` sample, if there is one. `soften`
    fits a model on `sample`, where the local search cannot.
    """
    soften = soften or partial(local.search, sample, stages=_SLOWLY)

    def works(headroom: float, m: float) -> bool:
        return keeps_clusters(sample, hard, soften(hard.model.with_m(1 + (m - 1) * headroom)))

    if not hard.score.objective or works(_USUAL_HEADROOM, USUAL):
        return USUAL
    if hard.score.separated or (uniform and shuffle_test(uniform, hard.model, seed).passed):
        return LADDER[bisect_left(LADDER[:-1], True, key=partial(works, _HEADROOM))]
    return None


def keeps_clusters(sample: Sample, hard: Solution[M], fuzzy: M) -> bool:
    """Separate clusters must keep the very rows that they had. In a continuum centres may slide."""
    owners = hard.model.fits(sample.values).labels if hard.score.separated else None
    return _least_own_share(sample, fuzzy, owners) > _DISTINCT


def _least_own_share(sample: Sample, model: Model, owners: Array | None = None) -> float:
    """Between a row's own cluster and its best other, the own one's share: the least mean of any.

    A row's own cluster is its label, unless `owners` says otherwise.
    """
    c, labels, shares = len(model.centers), np.empty(sample.size, np.int32), np.empty(sample.size)
    owners, step = labels if owners is None else owners, max(1, _TABLE_VALUES // c)
    for cut in (slice(start, start + step) for start in range(0, sample.size, step)):
        u = np.empty((len(labels[cut]), c))
        model.assign(sample.values[cut], None, labels[cut], u)
        u, own_cells = u.T.copy(), (owners[cut], np.arange(len(u)))
        own, u[own_cells] = u[own_cells], 1e-300
        shares[cut] = own / (own + u.max(axis=0))
    weights, own = (blocks.sizes(owners, sample.weights * k, c) for k in (1, shares))
    return float((own[weights > 0] / weights[weights > 0]).min(initial=1))


def has_merged(sample: Sample, model: Model) -> bool:
    """Whether some of a fitted model's centres lie on each other."""
    return len(model.centers) > 1 and _least_own_share(sample, model) < _MERGED


def why_merged(sample: Sample, like: Model, model: Model, seed: int) -> Finding:
    """The cause, from a uniform sample."""
    c, distinct = len(model.centers), sample.distinct().size
    if distinct < c:
        return Finding("few_distinct_rows", {"distinct": distinct, "n_clusters": c})
    hard = scored(sample, local.seeded(sample, like, c, local.SWAPS, seed))
    m = choose_m(sample, sample, hard, seed)
    if m is None:
        return Finding("no_evidence", {})
    if m >= model.m:
        return Finding("close_start", {})
    return Finding("too_fuzzy", {"m": model.m, "n_clusters": c, "working_m": m})
