"""PAM's swaps on a table of distances, in FasterPAM's form (Schubert and Rousseeuw 2021)."""

import math

import numpy as np

from dfcm.arrays import Array
from dfcm.kernels.jit import kernel, leaf

_LEAST_GAIN = 1e-12  # of the cost; less is rounding, and could go round in circles


@kernel
def swap_medoids(table: Array, weights: Array, chosen: Array) -> float:
    """Swap candidates into `chosen` until no swap lowers the hard cost, and return that cost.

    `table` is candidates x rows. One look at a candidate's line prices its swap with each medoid.
    """
    k, n = table.shape
    labels, changes = np.empty(n, np.intp), np.empty(len(chosen), np.float64)
    nearest, second = np.empty(n, np.float64), np.empty(n, np.float64)
    cost, t, unchanged = _rank(table, weights, chosen, labels, nearest, second), 0, 0
    while unchanged < k:
        for i in range(len(chosen)):
            changes[i] = 0.0
        shared = 0.0  # the change in the rows that the candidate wins, whichever medoid goes
        for j in range(n):
            kept = min(table[t, j], nearest[j])
            shared += weights[j] * (kept - nearest[j])
            changes[labels[j]] += weights[j] * (min(table[t, j], second[j]) - kept)
        best = 0
        for i in range(len(chosen)):
            best = i if changes[i] < changes[best] else best
        if shared + changes[best] < -_LEAST_GAIN * cost:
            chosen[best] = t
            cost, unchanged = _rank(table, weights, chosen, labels, nearest, second), 0
        t, unchanged = (t + 1) % k, unchanged + 1
    return cost


@leaf
def _rank(
    table: Array, weights: Array, chosen: Array, labels: Array, nearest: Array, second: Array
) -> float:
    """Find each row's two nearest medoids, and return the hard cost."""
    for j in range(len(weights)):
        nearest[j] = second[j] = math.inf
    for i in range(len(chosen)):
        line = table[chosen[i]]
        for j in range(len(weights)):
            second[j] = min(second[j], max(nearest[j], line[j]))
            labels[j] = i if line[j] < nearest[j] else labels[j]
            nearest[j] = min(nearest[j], line[j])
    cost = 0.0
    for j in range(len(weights)):
        cost += weights[j] * nearest[j]
    return cost
