"""Scoring a partition into ellipsoids by the Gaussian mixture that it defines."""

import math

import numpy as np
from scipy.special import logsumexp

from dfcm.algorithms import covariances
from dfcm.arrays import Array
from dfcm.engine.sample import Sample
from dfcm.kernels import blocks
from dfcm.kernels.mahalanobis import Mahalanobis


def information(
    sample: Sample, like: Mahalanobis, mass: Array, means: Array, scatters: Array
) -> float:
    c, p, n = len(mass), np.count_nonzero(like.scales), sample.size
    sizes = (mass * n / mass.sum())[:, None, None]
    pooled = covariances.pooled(mass, scatters)
    own = (sizes * scatters + pooled) / (sizes + 1)
    penalty = 2 * math.log(math.log(max(n, 3)))
    return deviance(sample, like, mass, means, own) + penalty * c * (1 + p + p * (p + 1) / 2)


def deviance(sample: Sample, like: Mahalanobis, mass: Array, means: Array, shapes: Array) -> float:
    """Minus twice the mixture's log-likelihood, up to a constant."""
    model = covariances.ellipsoids(means, like.m, shapes, like.scales, 0.0, True)
    squares = np.empty((len(mass), sample.size))
    blocks.squared_distances(sample.values, model._replace(offsets=0 * model.offsets), squares)
    priors = np.log(np.maximum(mass / mass.sum(), 1e-300))
    densities = logsumexp(priors[:, None] - (squares + model.offsets[:, None]) / 2, axis=0)
    return float(-2 * (densities * sample.weights).sum() / sample.weights.mean())
