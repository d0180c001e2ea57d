"""Loops over hard clusters that the start runs many times: their margins, and their merging."""

import math

from dfcm.arrays import Array
from dfcm.kernels.jit import kernel

# The lines of `measure_margins`' table, which has a column for each cluster.
ROWS, WEIGHT, MEAN, SQUARE = range(4)


@kernel
def measure_margins(labels: Array, weights: Array, fits: Array, out: Array) -> tuple[float, float]:
    """Add up each cluster's rows, weight, and its rows' margins and their squares, in `out`.

    A margin is a row's second smallest squared distance less its smallest, in some unit. Returns
    the weighted sums of the rows' costs and smallest squared distances.
    """
    cost, nearest, second = fits[0], fits[1], fits[2]
    objective, squares, unit = 0.0, 0.0, 1e-300
    for j in range(len(labels)):
        objective += weights[j] * cost[j]
        squares += weights[j] * nearest[j]
        unit = max(unit, second[j])
        if labels[j] >= 0:
            out[ROWS, labels[j]] += 1
            out[WEIGHT, labels[j]] += weights[j]
    for j in range(len(labels)):
        i = labels[j]
        if i >= 0:
            # A row draws its own centre toward it. With many features that would pass for a
            # margin, so it is measured against the centre of the others.
            share = weights[j] / out[WEIGHT, i]
            margin = (second[j] - nearest[j] / max(1 - share, 0.1) ** 2) / unit
            out[MEAN, i] += share * margin
            out[SQUARE, i] += share * margin * margin
    return objective, squares


@kernel
def merge_cells(squares: Array, shares: Array, count: int, groups: Array) -> None:
    """Merge cells two at a time until `count` are left, and name each cell's group in `groups`.

    `squares` holds the squared distances between their centres, over twice the variance, and
    `shares` their sizes. Both are overwritten. The pair is the one that adds least to the
    description length: Ward's rise in the squares, less the fall in the entropy of the sizes.
    """
    k = len(shares)
    for i in range(k):
        groups[i] = i
    for _ in range(k - count):
        a, b, least = -1, -1, math.inf
        for i in range(k):
            for other in range(i if groups[i] == i else 0):
                both = shares[i] + shares[other]
                x, y = shares[i] / both, shares[other] / both
                rise = squares[i, other] * x * y
                # The entropy falls by ln 2 at most, which spares most pairs their logarithms.
                if groups[other] == other and (a < 0 or both * (rise - math.log(2)) < least):
                    cost = both * (rise + x * math.log(x) + y * math.log(y))
                    if a < 0 or cost < least:
                        a, b, least = other, i, cost
        shares[a] += shares[b]
        t = shares[b] / shares[a]
        between = squares[a, b]
        for i in range(k):  # Lance and Williams' distances to the joint mean
            joint = (1 - t) * squares[a, i] + t * squares[b, i] - t * (1 - t) * between
            squares[a, i] = squares[i, a] = joint
            groups[i] = a if groups[i] == b else groups[i]
