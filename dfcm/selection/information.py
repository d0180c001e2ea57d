"""Comparing clusterings into ellipsoids by the mixture that each defines."""

import math
from collections.abc import Iterable

import numpy as np

from dfcm.arrays import Array
from dfcm.engine.sample import Sample
from dfcm.models.covariances import Features, Moments, Shapes, diagonals, sparsity
from dfcm.models.mixture import STRUCTURES, Mixture

_ROWS_PER_FEATURE = 3  # with fewer, full covariances are mostly noise


def shows_correlations(rows: float, features: Features) -> bool:
    """Whether so many rows are enough for a full covariance."""
    return rows >= _ROWS_PER_FEATURE * features.n_used


def structures(sample: Sample, features: Features) -> list[str]:
    """The covariance structures that these rows can support, from the simplest to the freest."""
    full = not features.wide and shows_correlations(sample.size, features)
    return [name for name, structure in STRUCTURES.items() if full or structure.form != "full"]


def best_structure(
    sample: Sample, like: Mixture, names: Iterable[str], moments: Moments
) -> tuple[float, Mixture]:
    """The least BIC of a hard partition among these structures, and the mixture that has it.

    Each row counts in its own cluster alone, which charges for cutting one cluster in two.
    """
    models = [like.replaced(structure=name).with_moments(moments) for name in names]
    price, unit = _price(sample), sample.row_weight
    scores = [model.hard_deviance(moments) / unit + price * model.n_parameters for model in models]
    return min(scores), models[int(np.argmin(scores))]


def hard_information(sample: Sample, features: Features, moments: Moments) -> tuple[float, Mixture]:
    """That least BIC among all structures that the rows can support."""
    names = structures(sample, features)
    like = Mixture.spheres(moments.means[:1], features, names[-1], row_weight=sample.row_weight)
    score, mixture = best_structure(sample, like, names, moments)
    return score - _filled_deviance(sample, features, moments) / sample.row_weight, mixture


def _filled_deviance(sample: Sample, features: Features, moments: Moments) -> float:
    """The part of the deviance in sparse features' gaps, which only echo the few values."""
    lacking = (sample.weights @ np.isnan(sample.values))[used := features.scales > 0]
    if not lacking.any():
        return 0.0
    lacking *= sparsity(lacking, sample.weights.sum())
    pooled = Shapes.of(features.widened(moments.pooled[None]), features)
    return -float(lacking @ np.log(diagonals(pooled.precisions)[0, used]))


def information(sample: Sample, model: Mixture, deviance: float, u: Array) -> float:
    """The mean of the BIC, which ignores that clusters overlap, and the ICL, which forbids it."""
    weighted, unit = u.T * sample.weights, sample.row_weight
    entropy = -float((sample.weights * np.log(u.max(axis=1))).sum())
    # A small cluster's rows were drawn more densely, so its parameters fit less of the noise.
    units = (weighted * sample.weights).sum(axis=1) / np.maximum(weighted.sum(axis=1), 1e-300)
    price = _price(sample) * float(np.where(units > 0, units, unit).mean())
    return (deviance + entropy + price * model.n_parameters) / unit


def _price(sample: Sample) -> float:
    """Of one parameter, in Draper's form of the BIC, and no less than in the AIC."""
    return max(2.0, math.log(sample.effective_size / (2 * math.pi)))
