"""Which prototypes make one cluster: those whose rows are each other's nearest neighbours.

The links between cells are a graph. It is cut spectrally, which suits clusters that overlap, and by
Genie's rule, which follows thin ones. The lowest normalised cut decides between them.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from dfcm.arrays import Array
from dfcm.engine.sample import Sample
from dfcm.fit import local
from dfcm.kernels.clusters import join_evenly, span_centers
from dfcm.models import Euclidean
from dfcm.models.prototypes import Prototypes
from dfcm.selection.count import Count
from dfcm.selection.fuzzifier import LADDER, USUAL

# A row is linked to so many neighbours, ever more weakly, and a cut is judged by the nearest few.
_NEIGHBORS, _FADING, _NEAREST = 16, 3.0, 8
_WEAK = 1e-6  # the share of the links that joins all cells, so that distance settles equal cuts
_GINIS = 0.3, 0.5, 0.7  # how uneven Genie lets sizes become: from its default, to one large cluster
_APART = 0.02  # of the share of rows at a border; a cut through a cloud loses several times that
_CLEAN = 0.003  # cuts below this differ by chance, and so do not tell counts apart


class Graph(NamedTuple):
    """Cells x cells."""

    wide: Array  # the weight of the links to all neighbours
    narrow: Array  # and to the nearest few
    gaps: Array  # the length of the shortest link, or else the distance between the prototypes


def joined(
    sample: Sample, cells: Euclidean, counts: list[int], m: float | None
) -> tuple[Prototypes, Count]:
    """The clusters, at the best of these counts."""
    sample = sample.distinct()  # a row's repeats would be all of its neighbours
    cells = local.search(sample, cells, local.ROUGH)
    labels = cells.fits(sample.values).labels
    sizes = np.bincount(labels, sample.weights, len(cells.centers))
    order = sizes.argsort(kind="stable")[-np.count_nonzero(sizes) :]  # without the empty ones
    places = np.empty(len(sizes), np.intp)
    places[order] = np.arange(len(order))
    cells, sizes, labels = cells.reordered(order), sizes[order], places[labels]

    distances, neighbors = _neighbors(sample, cells, labels)
    cells = cells.with_m(m or _local_m(distances))
    counts = [c for c in counts if c <= len(sizes)] or counts[:1]
    if counts[0] >= len(sizes):  # each cell is a cluster, and any others are empty
        repeated = np.arange(c := counts[0]).clip(max=len(sizes) - 1)
        model = Prototypes.of(cells.reordered(repeated), np.arange(c), sizes[repeated])
        return model, Count(c, {}, [])

    graph = _graph(cells, sizes, labels, sample.weights, distances, neighbors)
    next_ones = [min(c + 1, len(sizes)) for c in counts] if counts[1:] else []
    tried = sorted({*counts, *next_ones})
    vectors, edges = _eigenvectors(graph.wide, tried[-1]), _spanning_tree(graph.gaps)
    best = {c: _best_cut(graph, vectors[:, :c], edges, sizes) for c in tried}
    count = _count({c: normalized_cut(graph.wide, owners, c) for c, owners in best.items()}, counts)
    return Prototypes.of(cells, best[count.chosen], sizes), count


def n_apart(sample: Sample, model: Any) -> int:
    """The clusters that far fewer links leave than would leave a slice of a larger one."""
    sample, c = sample.distinct(), len(model.centers)
    labels = model.fits(sample.values).labels
    distances, neighbors = _neighbors(sample, model.cells, model.cells.fits(sample.values).labels)
    rows = np.bincount(labels, minlength=c)
    leaving = np.bincount(labels, (labels[neighbors] != labels[:, None]).sum(axis=1), c)
    # A slice's rows within reach of its border are a share that falls as the d-th root of them all.
    reach = (neighbors.shape[1] / rows.clip(1)) ** _inverse_dimension(distances)
    return int((leaving < _APART * reach * rows * neighbors.shape[1]).sum()) if c > 1 else 0


def _neighbors(sample: Sample, cells: Euclidean, labels: Array) -> tuple[Array, Array]:
    """Each row's nearest others, and how far they are. Its prototype fills its gaps."""
    from sklearn.neighbors import NearestNeighbors  # workers load scikit-learn only for this

    rows = np.where(np.isnan(sample.values), cells.centers[labels], sample.values)
    if len(rows) == 1:
        return np.empty((1, 0)), np.empty((1, 0), np.intp)
    rows = rows - np.median(rows, axis=0)  # it may measure by products, which an offset would spoil
    # Among few rows, as many neighbours would reach into other clusters.
    count = min(_NEIGHBORS, max(1, len(rows) // 5))
    return NearestNeighbors(n_neighbors=count).fit(rows).kneighbors()  # type: ignore[no-any-return]


def _local_m(distances: Array) -> float:
    """The largest m at which many far prototypes cannot outweigh a near one.

    In d dimensions the prototypes within r grow as r^d. At m = 1 + 1/d, each one's share falls as
    r^-2d.
    """
    inverse = max(_inverse_dimension(distances), 1e-9)
    return min((USUAL, *LADDER), key=lambda m: abs(np.log((m - 1) / inverse)))


def _inverse_dimension(distances: Array) -> float:
    """1 / d for rows that fill d dimensions, by how neighbours recede (Levina and Bickel 2004)."""
    logs = np.log(distances.clip(1e-300))
    return min(float((logs[:, -1:] - logs[:, :-1]).mean()), 1) if logs.shape[1] > 1 else 1.0


def _graph(
    cells: Euclidean,
    sizes: Array,
    labels: Array,
    weights: Array,
    distances: Array,
    neighbors: Array,
) -> Graph:
    k, count = len(sizes), neighbors.shape[1]
    pairs, gaps = labels[:, None] * k + labels[neighbors], cells.center_distances(cells)
    weights, shares = weights / weights.max(), sizes / sizes.sum()
    strengths = np.sqrt(weights[:, None] * weights[neighbors])
    weak = np.outer(shares, shares) / ((gaps / gaps.max()) ** 2 + 1e-12) * (gaps > 0)

    def links(by_rank: Array) -> Array:
        table = np.bincount(pairs.ravel(), (strengths * by_rank).ravel(), k * k).reshape(k, k)
        return table + table.T + weak * (_WEAK * table.sum() / weak.sum())  # type: ignore[no-any-return]

    ranks = np.arange(count) / count
    wide, narrow = links(np.exp(-_FADING * ranks)), links(ranks < _NEAREST / _NEIGHBORS)
    np.minimum.at(gaps.reshape(-1), pairs.ravel(), distances.ravel())
    return Graph(wide, narrow, np.minimum(gaps, gaps.T))


def _eigenvectors(links: Array, count: int) -> Array:
    """Those of a random walk on the graph, from the slowest to fade."""
    scales, k = links.sum(axis=1) ** -0.5, len(links)
    vectors = linalg.eigh(links * np.outer(scales, scales), subset_by_index=[k - count, k - 1])[1]
    return vectors[:, ::-1] * scales[:, None]  # type: ignore[no-any-return]


def _spanning_tree(gaps: Array) -> Array:
    span_centers(gaps, parents := np.empty(len(gaps), np.intp))
    edges = np.column_stack([np.arange(len(gaps)), parents])[1:]
    return edges[gaps[*edges.T].argsort(kind="stable")]  # type: ignore[no-any-return]


def _best_cut(graph: Graph, vectors: Array, edges: Array, sizes: Array) -> Array:
    """Each cell's cluster, with as many clusters as there are vectors."""
    k, c = vectors.shape
    # The most unlike cells are the axes, and each cell joins the nearest (Damle and others 2019).
    left, _, right = linalg.svd(vectors[linalg.qr(vectors.T, mode="r", pivoting=True)[1][:c]].T)
    groupings = [np.abs(vectors @ (left @ right)).argmax(axis=1)]
    for gini in _GINIS:
        join_evenly(edges, sizes.copy(), gini, groups := np.empty(k, np.intp), c)
        groupings.append(np.unique(groups, return_inverse=True)[1])
    return min(groupings, key=lambda owners: normalized_cut(graph.narrow, owners, c))  # type: ignore[no-any-return]


def normalized_cut(links: Array, owners: Array, c: int) -> float:
    """The sum of the share of each cluster's links that leave it (Shi and Malik 2000)."""
    leaving = np.bincount(owners, (links * (owners[:, None] != owners)).sum(axis=1), c)
    totals = np.bincount(owners, links.sum(axis=1), c)
    return float((leaving / totals).sum()) if totals.all() else np.inf


def _count(cuts: dict[int, float], counts: list[int]) -> Count:
    """The count after which one more cluster makes the mean cut rise most."""
    if len(counts) == 1:
        return Count(counts[0], {}, [])
    rises = [(cuts.get(c + 1, 0) / (c + 1) + _CLEAN) / (cuts[c] / c + _CLEAN) for c in counts]
    ranked = [counts[k] for k in np.argsort(-np.array(rises), kind="stable")]
    table: dict[str, list[float]] = {
        "n_clusters": list(counts),
        "normalized_cut": [cuts[c] for c in counts],
        "rise_of_the_cut": rises,
    }
    return Count.ranked(ranked, table, cuts[ranked[0]] / ranked[0] > _CLEAN)
