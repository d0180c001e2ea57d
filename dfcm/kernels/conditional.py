"""A row's gaps in a cluster with a full covariance: their distribution given the rest of the row.

Rows lack different features, but a row lacks the same ones in every cluster. So here vectors run
along clusters, and rows that lack the same features share one inversion.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dfcm.arrays import Array
from dfcm.kernels.jit import helper, inlined, leaf
from dfcm.kernels.simd import filled, lanes, load, log2, store
from dfcm.kernels.tile import LENGTH, UPSCALE, Tile

_BUCKETS = 4 * LENGTH
_LN2 = math.log(2)


class Gaps(NamedTuple):
    """A tile's gaps, and room for their distribution in one vector of clusters."""

    starts: Array  # (rows + 1,): where each row's gaps begin in `features`
    features: Array
    rows: Array  # of each gap
    leaders: Array  # a row for each pattern of gaps
    followers: Array  # (rows,): the next row with the same pattern, or -1
    # The rest have a column for each cluster of the vector, and a matrix is laid out along lines.
    means: Array  # each gap's conditional mean, less the centre
    logs: Array  # each row's log-determinant of its gaps' precision
    precisions: Array
    centers: Array
    covariance: Array  # of one pattern's gaps
    offsets: Array  # of one row from the centres
    slopes: Array


@helper
def find_gaps(tile: Tile, count: int, precision: Array) -> Gaps:
    """Those of the first `count` rows. A feature that is set aside has none, nor an empty row."""
    p, width = len(precision) * (count > 0), lanes(tile.table)
    starts, followers = np.empty(count + 1, np.intp), np.empty(count, np.intp)
    features, rows = np.empty(count * p + 1, np.intp), np.empty(count * p + 1, np.intp)
    leaders, buckets = np.empty(count, np.intp), np.empty(_BUCKETS * (count > 0), np.intp)
    for bucket in range(len(buckets)):
        buckets[bucket] = -1
    n = patterns = starts[0] = 0
    for j in range(count):
        for f in range(p if tile.per_row[UPSCALE, j] > 0 else 0):
            features[n], rows[n] = f, j
            n += (tile.observed[f, j] == 0) & (precision[f, f] > 0)
        starts[j + 1], followers[j], key = n, -1, 0
        for gap in range(starts[j], n):
            key = (key * 37 + features[gap] + 1) % _BUCKETS
        if _same(starts, features, buckets[key], j):
            followers[buckets[key]] = j
        else:  # where two patterns share a bucket, one is merely inverted again
            leaders[patterns] = j
            patterns += 1
        buckets[key] = j
    a = n + count
    b = a + p * p
    d = b + p + p * p
    room = np.empty((d + 2 * p, width), np.float64)
    return Gaps(
        starts, features[:n], rows[:n], leaders[:patterns], followers,
        room[:n], room[n:a], room[a:b], room[b : b + p], room[b + p : d], room[d : d + p],
        room[d + p :],
    )  # fmt: skip


@inlined
def _same(starts: Array, features: Array, i: int, j: int) -> bool:
    if i < 0 or starts[i + 1] - starts[i] != starts[j + 1] - starts[j]:
        return False
    differences = 0
    for a in range(starts[j + 1] - starts[j]):
        differences += features[starts[i] + a] != features[starts[j] + a]
    return differences == 0


@leaf
def condition(tile: Tile, gaps: Gaps, precisions: Array, first: int, line: int) -> None:
    """Fill `gaps.means` and `gaps.logs` for the vector of clusters that begins at `first`.

    Unless `line` is negative, the gaps' covariances join the sums as `add_clusters` describes.
    """
    p, clusters = len(gaps.centers), min(lanes(tile.table), len(precisions) - first)
    for lane in range(lanes(tile.table)):
        i = first + min(lane, clusters - 1)
        for f in range(p):
            gaps.centers[f, lane] = tile.centers[i, f]
            for g in range(p):
                gaps.precisions[f * p + g, lane] = precisions[i, f, g]
    for leader in gaps.leaders:
        lacking = gaps.features[gaps.starts[leader] : gaps.starts[leader + 1]]
        j, inverted, log = leader, False, filled(gaps.logs, 0.0)
        while j >= 0:
            weight = 0.0 if line >= 0 else 1.0
            for i in range(first, first + clusters if line >= 0 else 0):
                weight += tile.table[i, j]
            if weight > 0 and len(lacking):
                if not inverted:
                    inverted, log = True, _invert(gaps, lacking)
                _regress(tile, gaps, lacking, j)
            else:  # in a hard pass most rows add nothing to these clusters
                for gap in range(gaps.starts[j], gaps.starts[j + 1]):
                    store(gaps.means, gap, 0, 0.0)
            store(gaps.logs, j, 0, log)
            j = gaps.followers[j]
        for lane in range(clusters if line >= 0 and inverted else 0):
            _add_covariance(tile, gaps, lacking, leader, first + lane, lane, line)


@leaf
def fill_gaps(lines: Array, gaps: Gaps, lane: int) -> None:
    """Put one cluster's means at the gaps of these lines."""
    means = gaps.means[:, lane]
    for gap in range(len(means)):  # unsigned, or each index would be tested for a minus
        lines[np.uintp(gaps.features[gap]), np.uintp(gaps.rows[gap])] = means[gap]


@inlined
def _regress(tile: Tile, gaps: Gaps, lacking: Array, j: int) -> None:
    p, k, z = len(gaps.centers), len(lacking), gaps.offsets
    for f in range(p):
        store(z, f, 0, (tile.values[f, j] - load(gaps.centers, f, 0)) * tile.observed[f, j])
    for a in range(k):
        slope, at = filled(z, 0.0), lacking[a] * p
        for f in range(p):
            slope += load(gaps.precisions, at + f, 0) * load(z, f, 0)
        store(gaps.slopes, a, 0, slope)
    for a in range(k):
        mean = filled(z, 0.0)
        for b in range(k):
            mean -= load(gaps.covariance, a * k + b, 0) * load(gaps.slopes, b, 0)
        store(gaps.means, gaps.starts[j] + a, 0, mean)


@inlined
def _add_covariance(
    tile: Tile, gaps: Gaps, lacking: Array, j: int, i: int, lane: int, line: int
) -> None:
    p, k, size, weight = len(gaps.centers), len(lacking), 0.0, 0.0
    while j >= 0:
        size, weight = size + tile.table[i, j], weight + tile.table[line + i, j]
        j = gaps.followers[j]
    for a in range(k if size > 0 else 0):
        tile.sums[i, 2 * p + 1, lacking[a]] += size
        for b in range(a + 1):
            covariance = gaps.covariance[a * k + b, lane]
            tile.sums[i, lacking[a], lacking[b]] += size * covariance
            tile.sums[i, p + 1 + lacking[a], lacking[b]] += weight * covariance


@inlined
def _invert(gaps: Gaps, lacking: Array) -> Any:
    """Find the gaps' covariance from their precision, and return the latter's log-determinant.

    The sweep operator leaves the negative inverse, and needs only the lower triangle.
    """
    p, k, matrix, column = len(gaps.centers), len(lacking), gaps.covariance, gaps.slopes
    for a in range(k):
        for b in range(a + 1):
            store(matrix, a * k + b, 0, load(gaps.precisions, lacking[a] * p + lacking[b], 0))
    log = filled(matrix, 0.0)
    for a in range(k):
        for b in range(k):
            store(column, b, 0, load(matrix, max(a, b) * k + min(a, b), 0))
        log, pivot = log + log2(load(column, a, 0)), 1.0 / load(column, a, 0)
        for b in range(k):
            factor = load(column, b, 0) * pivot
            for f in range(b * k, b * k + b + 1):
                store(matrix, f, 0, load(matrix, f, 0) - factor * load(column, f - b * k, 0))
        for b in range(k):
            store(matrix, max(a, b) * k + min(a, b), 0, load(column, b, 0) * pivot)
        store(matrix, a * k + a, 0, 0.0 - pivot)
    for a in range(k):
        for b in range(a + 1):
            covariance = 0.0 - load(matrix, a * k + b, 0)
            store(matrix, a * k + b, 0, covariance)
            store(matrix, b * k + a, 0, covariance)
    return log * _LN2
