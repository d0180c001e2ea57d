"""Matching the subsets' clusters: the distance, local and global matrices, and the weighted means.

This is the scheduler's part.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from dfcm.arrays import Array
from dfcm.models import Model
from dfcm.selection.comparison import Solution, best

Pair = tuple[int, int]


@dataclass(frozen=True)
class Matching:
    """The global start, and how it came about. There are M subsets of c clusters each.

    Attributes
    ----------
    centers : ndarray of shape (c, n_features)
        The size-weighted mean of each group of matched centres.
    subset_centers : ndarray of shape (M, c, n_features)
        What each subset found.
    subset_sizes : ndarray of shape (M, c)
        The weight of the rows in each subset's clusters, in proportion to all rows.
    hub : int or None
        The subset with the best solution, through which the others are joined.
    distance_matrices : dict of (a, b) to ndarray of shape (c, c)
        For subsets a < b, the distances from a's centres to b's.
    local_matrices : dict of (a, b) to ndarray of shape (c, 2)
        The matched pairs of a's and b's clusters, closest first.
    global_matrix : ndarray of shape (c, M)
        Row i lists, for each subset, its cluster in group i.
    included : ndarray of shape (c, M)
        Which of those count in the mean.
    """

    centers: Array
    subset_centers: Array
    subset_sizes: Array
    hub: int | None
    distance_matrices: dict[Pair, Array]
    local_matrices: dict[Pair, Array]
    global_matrix: Array
    included: Array


def match(solutions: Sequence[Solution[Any]], sizes: Array, through_hub: bool) -> Matching:
    """Join the subsets through the best one, or else in a chain, as the paper does."""
    models, scores = zip(*solutions, strict=True)
    n_subsets, c = sizes.shape
    hub = best(scores) if through_hub else None
    distances = {
        (a, b): models[a].center_distances(models[b]) for a, b in combinations(range(n_subsets), 2)
    }
    local = {pair: local_matrix(matrix) for pair, matrix in distances.items()}
    groups = global_matrix(local, n_subsets, c, hub)
    included = np.ones((c, n_subsets), bool) if hub is None else mutual(distances, groups, hub)
    centers = np.array([model.centers for model in models])
    means = weighted_means(models[0], centers, sizes, groups, included)
    return Matching(means, centers, sizes, hub, distances, local, groups, included)


def local_matrix(distances: Array) -> Array:
    """Take the smallest entry, strike out its row and column, and repeat.

    An entry that is the smallest of its row and its column is sure to be taken, so each round
    takes all of those at once.
    """
    rows = columns = np.arange(len(distances))
    partners, left = np.empty_like(rows), distances
    while True:
        nearest = left.argmin(axis=1)
        taken = left.argmin(axis=0)[nearest] == np.arange(len(rows))
        partners[rows[taken]] = columns[nearest[taken]]
        if taken.all():
            break
        rows, columns = rows[~taken], np.delete(columns, nearest[taken])
        left = distances[rows][:, columns]
    order = distances[np.arange(len(partners)), partners].argsort(kind="stable")
    return np.array([order, partners[order]]).T


def partners(model: Model, other: Model) -> Array:
    """For each of a model's clusters, the other's that their local matrix pairs it with."""
    own, theirs = local_matrix(model.center_distances(other)).T
    return theirs[own.argsort()]  # type: ignore[no-any-return]


def global_matrix(local: Mapping[Pair, Array], n_subsets: int, c: int, hub: int | None) -> Array:
    """Join the local matrices through a shared subset: the hub, or else each one's predecessor."""
    groups = np.empty((c, n_subsets), np.intp)
    groups[:, hub or 0] = np.arange(c)
    for subset in range(n_subsets):
        if subset != (hub or 0):
            shared = subset - 1 if hub is None else hub
            known, new = (
                local[shared, subset].T if shared < subset else local[subset, shared].T[::-1]
            )
            groups[:, subset] = new[known.argsort()][groups[:, shared]]
    return groups


def mutual(distances: Mapping[Pair, Array], groups: Array, hub: int) -> Array:
    """Which members and their group's centre in the hub are each other's nearest.

    Other matches are leftovers from a different optimum, and would drag the mean between clusters.
    """
    included = np.ones(groups.shape, bool)
    for subset, members in enumerate(groups.T):
        if subset != hub:
            matrix = distances[hub, subset] if hub < subset else distances[subset, hub].T
            both = matrix.argmin(axis=0)[members] == groups[:, hub]
            included[:, subset] = both & (matrix.argmin(axis=1) == members)
    return included


def weighted_means(
    like: Model, centers: Array, sizes: Array, groups: Array, included: Array
) -> Array:
    (c, n_subsets), subsets = groups.shape, np.arange(len(centers))
    weights = sizes[subsets, groups] * included
    weights = np.where(weights.any(axis=1, keepdims=True), weights, included)
    weights /= weights.sum(axis=1, keepdims=True)
    members = centers[subsets, groups].reshape(c * n_subsets, -1)
    return like.averaged(members, weights.ravel(), np.arange(c) * n_subsets)
