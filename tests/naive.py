"""Textbook FCM in plain NumPy: slow, and plainly right."""

import numpy as np


def squared_distances(X, centers):
    """Partial distances: over a row's observed features, scaled up to all."""
    return np.nansum((X[:, None] - centers) ** 2, axis=2) * gain(X)[:, None]


def gain(X):
    return X.shape[1] / (~np.isnan(X)).sum(axis=1)


def memberships(squares, m, noise=None):
    c = squares.shape[1]
    if noise is not None:
        squares = np.c_[squares, np.full(len(squares), noise**2)]
    logs = -np.log(np.maximum(squares, 1e-300)) / (m - 1)
    shares = np.exp(logs - logs.max(axis=1, keepdims=True))
    return (shares / shares.sum(axis=1, keepdims=True))[:, :c]


def step(X, centers, m, weights=1.0, noise=None):
    """The objective at `centers`, and the centres one step on."""
    X = np.asarray(X, float)
    squares = squared_distances(X, centers)
    u = memberships(squares, m, noise)
    pull = (u**m).T * weights
    objective = (pull.T * squares).sum()
    if noise is not None:
        objective += (weights * np.maximum(1 - u.sum(axis=1), 0) ** m).sum() * noise**2
    pull = pull * gain(X)
    return objective, pull @ np.nan_to_num(X) / (pull @ ~np.isnan(X))


def fit(X, centers, m, weights=1.0, steps=500):
    for _ in range(steps):
        _, centers = step(X, centers, m, weights)
    return centers
