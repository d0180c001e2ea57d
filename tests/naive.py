"""Textbook FCM in plain NumPy: slow, and plainly right."""

import numpy as np


def squared_distances(X, centers, variances=None):
    """A missing feature adds its variance. With none given, the observed ones are scaled up."""
    squares = np.nansum((X[:, None] - centers) ** 2, axis=2)
    if variances is None:
        return squares * gain(X)[:, None]
    return squares + (np.isnan(X) @ variances)[:, None]


def gain(X):
    return X.shape[1] / (~np.isnan(X)).sum(axis=1)


def memberships(squares, m, noise=None):
    c = squares.shape[1]
    if noise is not None:
        squares = np.c_[squares, np.full(len(squares), noise**2)]
    logs = -np.log(np.maximum(squares, 1e-300)) / (m - 1)
    shares = np.exp(logs - logs.max(axis=1, keepdims=True))
    return (shares / shares.sum(axis=1, keepdims=True))[:, :c]


def step(X, centers, m, weights=1.0, noise=None, variances=None):
    """The objective at `centers`, and the centres one step on."""
    X = np.asarray(X, float)
    squares = squared_distances(X, centers, variances)
    u = memberships(squares, m, noise)
    pull = (u**m).T * weights
    objective = (pull.T * squares).sum()
    if noise is not None:
        objective += (weights * np.maximum(1 - u.sum(axis=1), 0) ** m).sum() * noise**2
    pull = pull * (gain(X) if variances is None else 1)
    return objective, pull @ np.nan_to_num(X) / (pull @ ~np.isnan(X))


def fit(X, centers, m, weights=1.0, steps=500, variances=None):
    for _ in range(steps):
        _, centers = step(X, centers, m, weights, variances=variances)
    return centers


def mahalanobis_squares(X, centers, covariances, scales, log_determinant):
    """KM-FCM's two distances. Determinants are of features multiplied by `scales`."""
    squares = np.empty((len(X), len(centers)))
    for i, (center, covariance) in enumerate(zip(centers, covariances, strict=True)):
        plain = np.einsum("jf,fg,jg->j", X - center, np.linalg.inv(covariance), X - center)
        determinant = np.linalg.det(covariance * np.outer(scales, scales))
        if log_determinant:
            squares[:, i] = np.maximum(0, plain + np.log(determinant))
        else:
            squares[:, i] = plain * determinant ** (1 / X.shape[1])
    return squares


def mahalanobis_step(X, squares, m, weights, shrinkage):
    """The objective at these distances, and the next centres and covariances."""
    pull = (memberships(squares, m) ** m).T * weights
    centers = pull @ X / pull.sum(axis=1, keepdims=True)
    scatters = np.array([np.cov(X.T, aweights=own, bias=True) for own in pull])
    pooled = np.average(scatters, axis=0, weights=pull.sum(axis=1))
    covariances = (1 - shrinkage) * scatters + shrinkage * np.diag(pooled.diagonal())
    return (pull.T * squares).sum(), centers, covariances


def swarm(X, positions, iterations, improved, limit, rng):
    """The best objective after each iteration of FCM-PSO or IFCM-PSO, at m = 2."""
    n, x, v = len(positions), positions.copy(), np.zeros_like(positions)
    own, fitness, history = x.copy(), np.full(n, np.inf), []
    for t in range(iterations):
        for k in range(n):
            if improved:
                x[k] = step(X, x[k], 2)[1]
            if (found := step(X, x[k], 2)[0]) < fitness[k]:
                own[k], fitness[k] = x[k], found
        history.append(fitness.min())
        v = (0.9 - 0.5 * t / iterations) * v
        v += 2 * rng.random(x.shape) * (own - x)
        v += 2 * rng.random(x.shape) * (own[fitness.argmin()] - x)
        if improved:
            radius = int((n / 2 + 1) * t / iterations)
            rings = [np.arange(k - radius, k + radius + 1) % n for k in range(n)]
            v += 2 * rng.random(x.shape) * (own[[r[fitness[r].argmin()] for r in rings]] - x)
        v = np.clip(v, -limit, limit)
        x += v
    return history


def possibilistic_step(X, centers, m, gammas, b, ceiling=np.inf, weights=1.0):
    """Pal, Pal, Keller and Bezdek's objective, next centres and typicalities, with a = 1.

    Their gamma is b times ours. A row whose FCM cost is above the ceiling has that cost instead.
    """
    squares = squared_distances(X, centers)
    u, t = memberships(squares, m), 1 / (1 + (squares / gammas) ** (1 / (m - 1)))
    fuzzy = (u**m * squares).sum(axis=1)
    costs = np.minimum(fuzzy, ceiling) + b * (t**m * squares + gammas * (1 - t) ** m).sum(axis=1)
    pull = (u.T**m * (fuzzy < ceiling) + b * t.T**m) * weights
    return (costs * weights).sum(), pull @ X / pull.sum(axis=1, keepdims=True), t


def medoid_step(distances, medoids, m, weights=1.0):
    """Krishnapuram's objective, and each cluster's best medoid among its own rows."""
    u = memberships(distances[:, medoids], m)
    costs = ((u**m).T * weights) @ distances
    objective = costs[np.arange(len(medoids)), medoids].sum()
    others = u.argmax(axis=1) != np.arange(len(medoids))[:, None]
    return objective, np.where(others, np.inf, costs).argmin(axis=1)


def pam(distances, medoids):
    """The hard cost once no single swap lowers it."""
    medoids, cost = [*medoids], np.inf
    while cost > (cost := distances[medoids].min(axis=0).sum()):
        for i in range(len(medoids)):
            rest = distances[medoids[:i] + medoids[i + 1 :]].min(axis=0)
            medoids[i] = np.minimum(distances, rest).sum(axis=1).argmin()
    return cost


def genie(edges, sizes, c, most_gini):
    """Each cell's group, from a spanning tree's edges in rising order."""
    groups = np.arange(len(sizes))
    while len(names := np.unique(groups)) > c:
        totals = np.bincount(groups, sizes)
        own = totals[names]
        gini = np.abs(own[:, None] - own).sum() / 2 / ((len(own) - 1) * own.sum())
        for a, b in groups[edges]:
            if a != b and (gini <= most_gini or own.min() in totals[[a, b]]):
                groups[groups == b] = a
                break
    return groups
