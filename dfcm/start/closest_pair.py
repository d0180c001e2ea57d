"""The KM-FCM paper's start: groups of equal size, each grown from the closest remaining pair."""

import numpy as np
from scipy.spatial import KDTree

from dfcm.arrays import Array


def closest_pair_means(values: Array, c: int) -> Array:
    """The means of c groups. A tree finds each closest pair, so no n x n matrix is made."""
    left, size, means = values, len(values) // c, []
    for _ in range(c):
        members = [0]
        if len(left) > 1:
            distances, neighbors = KDTree(left).query(left, k=2)
            members = list(neighbors[distances[:, 1].argmin()][:size])
        while len(members) < size:
            squares = ((left - left[members].mean(axis=0)) ** 2).sum(axis=1)
            squares[members] = np.inf
            members.append(int(squares.argmin()))
        means.append(left[members].mean(axis=0))
        left = np.delete(left, members, axis=0)
    return np.array(means)
