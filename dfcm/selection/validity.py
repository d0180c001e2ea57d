"""The sums behind the validity indices, and the indices' formulas."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from dfcm.arrays import Array, Matrix
from dfcm.engine import Block
from dfcm.kernels import blocks
from dfcm.kernels.euclidean import MASS, SUM
from dfcm.models import HARD, Model

TABLE_VALUES = 2**17  # keeps rows x clusters in cache


@dataclass
class Sums:
    """Weighted sums over the rows that have a label. d is the model's plain distance."""

    sizes: Array  # of each cluster, by label
    spans: Array  # d to the row's own centre
    squares: Array  # d^2 to the row's own centre
    deviations: Array  # x - v and the weight behind it, by cluster and feature
    fuzzy_sizes: Array  # u^m
    fuzzy_squares: Array  # u^m d^2
    scalars: Array  # u^2, -u ln u, u^m d, and the silhouette's two sums, and the rows
    about_mean: float  # distance to the mean row

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


def piece_sums(model: Model, piece: Block, mean: Array | None = None) -> Sums:
    """The sums for some rows. Only PBMF needs `mean`, which a single pass cannot wait for."""
    n, c = piece.values.shape[0], len(model.centers)
    weights = np.ones(n) if piece.weights is None else piece.weights
    labels, size = np.empty(n, np.int32), max(256, TABLE_VALUES // c)
    cuts = (slice(at, at + size) for at in range(0, n, size))
    parts = [_table_sums(model, piece.values[cut], weights[cut], labels[cut]) for cut in cuts]
    spans, squares, fuzzy_sizes, fuzzy_squares, scalars = map(sum, zip(*parts, strict=True))
    plain, centers = type(model.plain), model.plain.centers
    deviations = np.zeros((2, *centers.shape))
    order = np.argsort(labels.astype(np.int16), kind="stable")
    bounds = np.searchsorted(labels[order], np.arange(c + 1))
    for i in range(c):
        members = order[bounds[i] : bounds[i + 1]]
        own = plain(centers[i : i + 1], HARD)
        deviations[:, i] = own.totals(piece.values[members], weights[members]).sums[:, 0]
    sizes = blocks.sizes(labels, weights, c)
    about_mean = np.nan
    if mean is not None:
        costs = plain(mean[None], HARD).fits(piece.values).nearest
        about_mean = (weights * np.sqrt(costs))[labels >= 0].sum()
    return Sums(sizes, spans, squares, deviations, fuzzy_sizes, fuzzy_squares, scalars, about_mean)  # type: ignore[arg-type]


def _table_sums(model: Model, rows: Matrix, weights: Array, labels: Array) -> tuple[Array, ...]:
    n, c = rows.shape[0], len(model.centers)
    u, squares = np.empty((n, c)), model.plain.squared_distances(rows).T
    model.assign(rows, None, labels, u)
    keep = labels >= 0
    if not keep.all():
        u, squares, weights, labels = u[keep], squares[:, keep], weights[keep], labels[keep]
    u, each = np.ascontiguousarray(u.T), np.arange(len(labels))
    d, um = np.sqrt(squares), weights * u**model.m
    own, top = d[labels, each], u[labels, each]
    fuzzy = um.sum(axis=1), np.einsum("ij,ij->i", um, squares)
    entropy = -np.einsum("ij,ij,j->", u, np.log(np.maximum(u, 1e-300)), weights)
    scalars = [np.einsum("ij,ij,j->", u, u, weights), entropy, np.einsum("ij,ij->", um, d)]
    if not model.is_round:
        d = model.squared_distances(rows[keep]).T ** model.exponent
    near, d[labels, each], u[labels, each] = d[labels, each], np.inf, 0
    other, margin = d.min(axis=0), weights * (top - u.max(axis=0))
    with np.errstate(invalid="ignore"):
        silhouettes = np.nan_to_num((other - near) / np.maximum(other, near))
    scalars += [(margin * silhouettes).sum(), margin.sum(), np.count_nonzero(weights)]
    hard = np.bincount(labels, weights * own, c), np.bincount(labels, weights * own**2, c)
    return *hard, *fuzzy, np.array(scalars)


class Indices:
    """Each index from the sums. The public functions in `dfcm.metrics` give the formulas."""

    def __init__(self, model: Model, sums: Sums) -> None:
        self.sums, self.c, self.n = sums, len(model.centers), sums.sizes.sum()
        radius = model.plain.radius
        self.centers, self.mass = model.plain.centers * radius, sums.deviations[MASS]
        self.offsets = radius * _ratio(
            sums.deviations[SUM], self.mass
        )  # from centres to hard means
        self.means = self.centers + self.offsets
        self.mean = _ratio((self.mass * self.means).sum(axis=0), self.mass.sum(axis=0))
        self.compactness = sums.fuzzy_squares.sum()

    @cached_property
    def gaps(self) -> Array:
        """Distances between different centres, as clusters x (clusters - 1)."""
        between = cdist(self.centers, self.centers)[~np.eye(self.c, dtype=bool)]
        return between.reshape(self.c, -1) if self.c > 1 else np.full((1, 1), np.nan)

    @cached_property
    def eccentricities(self) -> Array:
        return ((self.centers - self.mean) ** 2).sum(axis=1)  # type: ignore[no-any-return]

    @cached_property
    def between(self) -> float:
        return float((self.mass * (self.means - self.mean) ** 2).sum())

    @cached_property
    def within(self) -> float:
        return float(max(self.sums.squares.sum() - (self.mass * self.offsets**2).sum(), 0))

    def partition_coefficient(self) -> float:
        return float(self.sums.scalars[0] / self.n)

    def modified_partition_coefficient(self) -> float:
        return float(np.divide(self.c * self.partition_coefficient() - 1, self.c - 1))

    def partition_entropy(self) -> float:
        return float(self.sums.scalars[1] / self.n)

    def xie_beni(self) -> float:
        return float(self.compactness / self.n / self.gaps.min() ** 2)

    def fukuyama_sugeno(self) -> float:
        return float(self.compactness - (self.sums.fuzzy_sizes * self.eccentricities).sum())

    def kwon(self) -> float:
        return float((self.compactness + self.eccentricities.mean()) / self.gaps.min() ** 2)

    def pbmf(self) -> float:
        return float((self.sums.about_mean / self.sums.scalars[2] * self.gaps.max() / self.c) ** 2)

    def davies_bouldin(self) -> float:
        radii = _ratio(self.sums.spans, self.sums.sizes)
        pairs = (radii[:, None] + radii)[~np.eye(self.c, dtype=bool)].reshape(self.c, -1)
        return float((pairs / self.gaps).max(axis=1).mean()) if self.c > 1 else np.nan

    def calinski_harabasz(self, n: float | None = None) -> float:
        n = n or max(self.n, self.sums.scalars[5])  # weights may be shares, and not repeats
        return float(np.divide(self.between * (n - self.c), self.within * (self.c - 1)))

    def fuzzy_silhouette(self) -> float:
        return float(self.sums.scalars[3] / self.sums.scalars[4]) if self.c > 1 else np.nan

    def adjusted_silhouette(self) -> float:
        """The silhouette, with a mild reward for explaining more variance with fewer clusters.

        Alone it prefers 2, even where that splits off a few rows and explains little.
        """
        if self.centers.shape[1] == 1:  # any interval can be halved, so the reward has no end
            return self.fuzzy_silhouette()
        explained = np.divide(self.between, self.between + self.within)
        reward = explained ** (1 / 2) / (1 - explained) ** (1 / 4) / self.c ** (1 / 3)
        return float(self.fuzzy_silhouette() * reward)

    def gd(self) -> float:
        return float(0.6 * self.compactness / self.n + 0.4 / (self.gaps**2).mean())


def _ratio(top: Array, bottom: Array) -> Array:
    return np.divide(top, bottom, out=np.zeros(top.shape), where=bottom > 0)


def quietly(index: Callable[[], float]) -> float:
    """An index is infinite or NaN for coinciding centres or one cluster, and that is its answer."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return index()
