"""KM-FCM's shrinkage: the least at which its fuzzy clusters stay those that it started from."""

from functools import cache
from typing import Any

import numpy as np

from dfcm.arrays import Array
from dfcm.engine import open_rows
from dfcm.engine.sample import Sample
from dfcm.fit import local
from dfcm.fit.refine import Progress, refine
from dfcm.models import HARD, Mahalanobis
from dfcm.models.covariances import Features, Moments, Shapes
from dfcm.models.mixture import STRUCTURES
from dfcm.selection import fuzzifier, overlap
from dfcm.selection.comparison import scored
from dfcm.selection.information import hard_information, shows_correlations

LADDER = 0.1, 0.25, 0.5, 0.75, 1.0
_SLIGHT, _MANY_ROWS = 0.002, 20  # a shrinkage for clusters with so many rows for each feature
_STEPS = 10, 20, 70  # in stages, as most collapses show early
_TOLERANCE = 2e-3  # of a standard deviation; well within a sample's own error


def spheres(sample: Sample, centers: Array, features: Features) -> Mahalanobis:
    """Hard, round clusters of standardised rows."""
    centers, features = np.array(centers, np.float64, order="C"), features.unitless
    shapes = Shapes.spheres(len(centers), features, diagonal=True)
    fields: dict[str, Any] = {"shrinkage": LADDER[0], "row_weight": sample.row_weight}
    return Mahalanobis(centers, HARD, features=features, shapes=shapes, **fields)


def least_shrunk(sample: Sample, like: Mahalanobis, moments: Moments) -> Mahalanobis:
    """The model of these moments, with the least shrinkage that their rows allow."""
    return like.replaced(shrinkage=_ladder(sample, like, len(moments.mass))[0]).with_moments(
        moments
    )


def softened(sample: Sample, hard: Mahalanobis, m: float) -> tuple[Mahalanobis, bool]:
    """The fuzzy model with the least shrinkage that keeps the clusters, and whether one does.

    If none does, the clusters stay round, as they were when m was chosen.
    """
    moments, solution = hard.hard_moments(*sample[:2]), scored(sample, hard)
    form, sharing = STRUCTURES[hard_information(sample, hard.features, moments)[1].structure]
    ladder = _ladder(sample, hard, c := len(hard.centers))
    # A tiny cluster would take its shape from the faint pull of far rows, and pierce their cluster.
    if moments.mass.min() / sample.row_weight < hard.features.n_used + 2:
        ladder = ladder[-len(LADDER) :]
    # Shapes that are free for no reason let a small cluster reach into its large neighbour.
    alike = form == "spherical" or (form == "diag" and sharing != "free")
    if hard.features.wide and not alike and shows_correlations(sample.size / c, hard.features):
        moments = hard.linked().hard_moments(*sample[:2])

    @cache
    def trial(shrinkage: float, stage: int) -> Mahalanobis | None:
        """The model after this stage of steps, unless its clusters have run together."""
        if stage:
            before = trial(shrinkage, stage - 1)
        else:
            before = hard.replaced(shrinkage=shrinkage, m=fuzzifier.on_trial(m))
            before = before.with_moments(moments.held(diagonal=shrinkage == 1))
        after = before and fit(sample, before, _STEPS[stage])
        return after if after and overlap.resolves(after) else None

    # Clusters that merge at once with both the roundest and the freest shapes do so in between too.
    if alike or not (trial(ladder[-1], 0) or trial(ladder[0], 0)):
        ladder = ladder[-1:]
    for shrinkage in ladder:
        fuzzy = trial(shrinkage, len(_STEPS) - 1)
        if fuzzy and fuzzifier.keeps_clusters(sample, solution, fuzzy):
            return fit(sample, fuzzy.with_m(m), _STEPS[0]), True
    plain = local.search(sample, hard.plain.with_m(m), local.CONVERGED)
    shapes = Shapes.spheres(c, hard.features, diagonal=True)
    return hard.replaced(centers=plain.centers, m=m, shapes=shapes, shrinkage=None), False


def fit(sample: Sample, model: Mahalanobis, steps: int) -> Mahalanobis:
    rows = open_rows(sample.values, sample.weights)
    return refine(rows, Progress(model), steps, _TOLERANCE).model


def _ladder(sample: Sample, like: Mahalanobis, c: int) -> tuple[float, ...]:
    """Those to try, in order. The more rows a cluster has for each feature, the less it needs."""
    rows = sample.size / c / max(1, like.features.n_used)
    return LADDER[-2:] if rows < 1 else LADDER if rows < _MANY_ROWS else (_SLIGHT, *LADDER)
