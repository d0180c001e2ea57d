"""Scoring a partition into ellipsoids by the Gaussian mixture that it defines."""

import math

import numpy as np

from dfcm.engine.sample import Sample
from dfcm.models.mahalanobis import Mahalanobis, Moments, Shapes


def information(sample: Sample, model: Mahalanobis) -> float:
    """Draper's form of the BIC, under whichever of full and pooled diagonal covariances suits."""
    moments = model.hard_moments(*sample[:2])
    c, p, n = len(moments.mass), np.count_nonzero(model.scales), sample.effective_size
    sizes, pooled = (moments.mass * n / moments.mass.sum())[:, None, None], moments.pooled
    entries, prior = p * (p + 1) / 2, p + 2  # a prior of so many rows keeps small clusters sane
    families = [(np.tile(np.diag(pooled.diagonal()), (c, 1, 1)), float(p))]
    if n > 2 * (p + c):  # with fewer rows full covariances are nearly singular, and flatter
        families.append(
            ((sizes * moments.scatters + prior * pooled) / (sizes + prior), c * entries)
        )
    price = max(2.0, math.log(n / (2 * math.pi)))
    return min(
        _deviance(sample, model, moments._replace(scatters=shapes)) + price * (c * (p + 1) + free)
        for shapes, free in families
    )


def _deviance(sample: Sample, like: Mahalanobis, moments: Moments) -> float:
    """Minus twice the log-likelihood of each row in its own cluster, up to a constant.

    Unlike the mixture's likelihood, it charges for overlap, and so for cutting one cluster in two.
    """
    shapes = Shapes.of(like.features.floored(moments.scatters), like.features)
    # With determinants of 1, the model's D is the plain squared Mahalanobis distance.
    unit = shapes._replace(log_determinants=0 * shapes.log_determinants)
    squares = like.replaced(centers=moments.means, shapes=unit).squared_distances(sample.values)
    priors = np.log(np.maximum(moments.mass / moments.mass.sum(), 1e-300))
    densities = (priors[:, None] - (squares.T + shapes.log_determinants[:, None]) / 2).max(axis=0)
    return float(
        -2 * (densities * sample.weights).sum() / sample.weights.sum() * sample.effective_size
    )
