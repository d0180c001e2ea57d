"""Loops over hard clusters that the start runs many times: their margins, valleys and merging."""

import math

import numpy as np

from dfcm.arrays import Array
from dfcm.kernels.jit import kernel

# The lines of `measure_margins`' table, which has a column for each cluster.
ROWS, WEIGHT, MEAN, SQUARE = range(4)
# Of the distance between two centres: how far a window reaches to each side of its middle, and how
# near to one of them a third centre must be to count as part of the same group.
_WINDOW, _SAME_GROUP = 0.2, 0.75
_LEAST_SEEN = 0.75  # a row that lacks the features in which two centres differ falls midway


@kernel
def measure_margins(labels: Array, weights: Array, fits: Array, out: Array) -> tuple[float, float]:
    """Add up each cluster's rows, weight, and its rows' margins and their squares, in `out`.

    A margin is a row's second smallest squared distance less its smallest, over the largest second
    of any row. Returns the weighted sums of the rows' costs and smallest squared distances.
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
def merge_cells(squares: Array, shares: Array, p: int, count: int, groups: Array) -> None:
    """Merge cells two at a time until `count` are left, and name each cell's group in `groups`.

    `squares` holds the squared distances between their centres, over twice the variance, and
    `shares` their sizes. Both are overwritten. The pair is the one that adds least to the
    description length: Ward's rise in the squares, less the fall in the entropy of the sizes. The
    variance of the `p` features grows with each merge, so that later rises count for less.
    """
    k, growth = len(shares), 1.0
    for i in range(k):
        groups[i] = i
    for _ in range(k - count):
        a, b, least = -1, -1, math.inf
        for i in range(k):
            for other in range(i if groups[i] == i else 0):
                both = shares[i] + shares[other]
                x, y = shares[i] / both, shares[other] / both
                rise = squares[i, other] * x * y / growth
                # The entropy falls by ln 2 at most, which spares most pairs their logarithms.
                if groups[other] == other and (a < 0 or both * (rise - math.log(2)) < least):
                    cost = both * (rise + x * math.log(x) + y * math.log(y))
                    if a < 0 or cost < least:
                        a, b, least = other, i, cost
        shares[a] += shares[b]
        t = shares[b] / shares[a]
        between = squares[a, b]
        growth += 2 * shares[a] * t * (1 - t) * between / p
        for i in range(k):  # Lance and Williams' distances to the joint mean
            joint = (1 - t) * squares[a, i] + t * squares[b, i] - t * (1 - t) * between
            squares[a, i] = squares[i, a] = joint
            groups[i] = a if groups[i] == b else groups[i]


@kernel
def span_centers(distances: Array, parents: Array) -> None:
    """Prim's minimum spanning tree from centre 0: each other centre is joined to its parent."""
    c, newest = len(parents), 0
    reach = np.empty(c, np.float64)  # from the tree to each centre; negative once it has joined
    for i in range(c):
        parents[i], reach[i] = 0, math.inf
    for _ in range(c - 1):
        reach[newest], nearest = -1.0, -1
        for i in range(c):
            if distances[newest, i] < reach[i]:
                parents[i], reach[i] = newest, distances[newest, i]
            if reach[i] >= 0 and (nearest < 0 or reach[i] < reach[nearest]):
                nearest = i
        newest = nearest


@kernel
def count_windows(
    squares: Array, weights: Array, parents: Array, distances: Array, seen: Array, out: Array
) -> None:
    """Add the rows' weights, and their squares, to three windows along each edge of the tree.

    The windows lie at a centre, midway to its parent, and at the parent. `squares` is rows x
    clusters, and `out` is 2 x clusters x 3. A row counts for an edge if it is nearer to the edge's
    midpoint than to any centre that lies well away from both ends. Where rows have gaps, `seen`
    holds each edge's squared length over each row's own features, as a share of the whole.
    """
    c = len(parents)
    for j in range(len(weights)):
        if weights[j] == 0:
            continue
        nearest = 0
        for i in range(c):
            nearest = i if squares[j, i] < squares[j, nearest] else nearest
        for a in range(1, c):
            b = parents[a]
            gap, share = distances[a, b], seen[j, a] if len(seen) else 1.0
            if share < _LEAST_SEEN:
                continue
            length = share * gap * gap
            place = 1 + (squares[j, a] - squares[j, b]) / length  # 0 at a, and 2 at b
            if not (-0.5 < place < 2.5 and abs(place - int(place + 0.5)) < 2 * _WINDOW):
                continue
            to_midpoint, counts = (squares[j, a] + squares[j, b]) / 2 - length / 4, True
            for turn in range(c):  # from the nearest centre on, as that rules most rows out
                i = nearest + turn - c * (nearest + turn >= c)
                if squares[j, i] <= to_midpoint and (
                    min(distances[a, i], distances[b, i]) > _SAME_GROUP * gap
                ):
                    counts = False
                    break
            if counts:
                out[0, a, int(place + 0.5)] += weights[j]
                out[1, a, int(place + 0.5)] += weights[j] * weights[j]


@kernel
def join_evenly(edges: Array, sizes: Array, most_gini: float, groups: Array, count: int) -> None:
    """Genie's rule (Gagolewski, Bartoszuk and Cena 2016): single linkage that keeps sizes even.

    `edges` is a spanning tree, shortest first. While the Gini index of the groups' sizes is above
    `most_gini`, the next edge must touch the smallest group. `sizes` must be above 0 and in rising
    order; they are overwritten. `groups` names each cell's group by one of its cells.
    """
    k = len(sizes)
    order = np.empty(k, np.intp)  # the groups that are left, from the smallest
    for i in range(k):
        groups[i] = order[i] = i
    for left in range(k, count, -1):
        spread = total = 0.0
        for i in range(left):
            spread += (2 * i - left + 1) * sizes[order[i]]
            total += sizes[order[i]]
        most = sizes[order[0]] if spread > most_gini * (left - 1) * total else math.inf
        a = b = 0
        for e in range(len(edges)):
            a, b = groups[edges[e, 0]], groups[edges[e, 1]]
            if a != b and min(sizes[a], sizes[b]) <= most:
                break
        sizes[a] += sizes[b]
        for i in range(k):
            groups[i] = a if groups[i] == b else groups[i]
        at = 0
        for i in range(left):
            if order[i] != a and order[i] != b:
                order[at], at = order[i], at + 1
        while at and sizes[order[at - 1]] > sizes[a]:
            order[at], at = order[at - 1], at - 1
        order[at] = a
