"""Scoring a partition into ellipsoids by the Gaussian mixture that it defines."""

import math

import numpy as np

from dfcm.algorithms import covariances
from dfcm.arrays import Array
from dfcm.engine.sample import Sample
from dfcm.kernels import blocks
from dfcm.kernels.mahalanobis import Mahalanobis


def information(
    sample: Sample, like: Mahalanobis, mass: Array, means: Array, scatters: Array
) -> float:
    """Draper's form of the BIC, under whichever of full and pooled diagonal covariances suits."""
    c, p, n = len(mass), np.count_nonzero(like.scales), sample.effective_size
    sizes, pooled = (mass * n / mass.sum())[:, None, None], covariances.pooled(mass, scatters)
    entries, prior = p * (p + 1) / 2, p + 2  # a prior of so many rows keeps small clusters sane
    families = [(np.tile(np.diag(pooled.diagonal()), (c, 1, 1)), float(p))]
    if n > 2 * (p + c):  # with fewer rows full covariances are nearly singular, and flatter
        families.append(((sizes * scatters + prior * pooled) / (sizes + prior), c * entries))
    price = max(2.0, math.log(n / (2 * math.pi)))
    return min(
        deviance(sample, like, mass, means, shapes) + price * (c * (p + 1) + free)
        for shapes, free in families
    )


def deviance(sample: Sample, like: Mahalanobis, mass: Array, means: Array, shapes: Array) -> float:
    """Minus twice the log-likelihood of each row in its own cluster, up to a constant.

    Unlike the mixture's likelihood, it charges for overlap, and so for cutting one cluster in two.
    """
    shapes = covariances.floored(shapes, like.floors)
    model = covariances.ellipsoids(means, like.m, shapes, like.scales, 0.0, True)
    squares = np.empty((len(mass), sample.size))
    blocks.squared_distances(sample.values, model._replace(offsets=0 * model.offsets), squares)
    priors = np.log(np.maximum(mass / mass.sum(), 1e-300))
    densities = (priors[:, None] - (squares + model.offsets[:, None]) / 2).max(axis=0)
    return float(
        -2 * (densities * sample.weights).sum() / sample.weights.sum() * sample.effective_size
    )
