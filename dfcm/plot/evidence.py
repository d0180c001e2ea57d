"""A bounded sample as a model sees it: the numbers behind the figures and the report."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from dfcm.algorithms.evidence import explained, explained_and_shuffled, shuffled
from dfcm.arrays import Array, Matrix
from dfcm.engine.block import Block, is_sparse
from dfcm.engine.sample import usable
from dfcm.kernels.euclidean import Euclidean
from dfcm.preprocessing import Preprocessing

if TYPE_CHECKING:
    from dfcm.estimators.base import FuzzyClusterer

MOST_FEATURES = 200
_ROWS, _SHUFFLED_ROWS = 3000, 1000  # a sample has up to twice as many


class Plane(NamedTuple):
    """The first two principal components."""

    rows: Array
    centers: Array
    shares: Array  # of the variance


class Evidence:
    """A sample of rows with their labels and memberships.

    Attributes
    ----------
    features : ndarray of int
        The columns that are shown one by one: all, or those in which the centres differ most.
    names : list of str
    raw, centers : ndarray
        The rows and the centres in those columns, in the input's units.
    """

    def __init__(self, model: FuzzyClusterer, X: Any) -> None:
        with model._rows(X, None, names=False) as rows:
            self.sample = rows.seen(transform=None).draw(_ROWS, 0)
        if not self.sample.size:
            raise ValueError("X has no row with a value to draw.")
        self.model, self.preprocessing = model, model.preprocessing_ or Preprocessing()
        self.labels, self.memberships = model.assign(self.sample.values)
        self.top = np.nan_to_num(self.memberships).max(axis=1)

        # KM-FCM ignores units, so its figures do too.
        fitted = model._model
        self._scales = getattr(fitted, "scales", 1.0)
        if isinstance(fitted, Euclidean):
            self._like = fitted
        else:
            self._like = Euclidean(fitted.centers * fitted.scales, fitted.m)
        self._space = self._placed(self.sample.values)

        self.features = np.sort(np.argsort(-self._like.centers.var(axis=0))[:MOST_FEATURES])
        known = getattr(model, "feature_names_in_", None)
        self.names = [f"feature {j}" if known is None else str(known[j]) for j in self.features]
        self.raw = _dense(self.sample.values[:, self.features]).astype(np.float64)
        self.centers = self.preprocessing.restore(model.cluster_centers_)[:, self.features]

    @classmethod
    def of(cls, model: FuzzyClusterer, X: Any) -> Evidence:
        """The report draws all its figures from one sample."""
        return X if isinstance(X, Evidence) else cls(model, X)

    def _placed(self, raw: Matrix) -> Matrix:
        """Raw rows in the space in which the model measures."""
        return self.preprocessing.apply(raw).astype(np.float64) * self._scales

    @property
    def own_units(self) -> str | None:
        """The units of the centres, where they cannot be given in the input's."""
        if self._like.cosine:
            return "rows scaled to length 1"
        return "row z-scores" if self.preprocessing.scale == "rows" else None

    @cached_property
    def has_gaps(self) -> bool:
        return not is_sparse(self._space) and bool(np.isnan(self._space).any())

    def summaries(self, cluster: int) -> Array:
        """The mean and the median of a cluster's own rows, 2 x features; NaN where it has none."""
        members = self.raw[self.labels == cluster]
        known, both = ~np.isnan(members).all(axis=0), np.full((2, len(self.names)), np.nan)
        if known.any():
            both[:, known] = np.nanmean(members[:, known], 0), np.nanmedian(members[:, known], 0)
        return both

    @cached_property
    def points(self) -> Matrix:
        """The rows in the model's space. A gap takes the value that the row's memberships imply."""
        rows = self._space
        if self.has_gaps:
            implied = normalize(np.nan_to_num(self.memberships), "l1") @ self._like.centers
            rows = np.where(np.isnan(rows), implied, rows)
        return normalize(rows) if self._like.cosine else rows

    @cached_property
    def profiles(self) -> tuple[Array, Array]:
        """Rows and centres, on a scale that all features share."""
        rows, centers = _dense(self.points[:, self.features]), self._like.centers[:, self.features]
        if not self.own_units:
            mean, std = rows.mean(axis=0), rows.std(axis=0)
            std[(std == 0) | (np.ptp(rows, axis=0) == 0)] = np.inf  # underflow, or mere rounding
            rows, centers = (rows - mean) / std, (centers - mean) / std
        return np.where(np.isnan(self.raw), np.nan, rows), centers

    @cached_property
    def plane(self) -> Plane:
        rows, centers = self.points, self._like.centers
        if is_sparse(rows) and min(rows.shape) > 2:
            from sklearn.decomposition import PCA  # too slow an import for small dense data

            pca = PCA(2, random_state=0).fit(rows)
            return Plane(pca.transform(rows), pca.transform(centers), pca.explained_variance_ratio_)
        mean = _dense(rows).mean(axis=0)
        rows, centers = _dense(rows) - mean, centers - mean
        # A row of zeros changes no component, and gives even a single row two of them.
        _, lengths, axes = randomized_svd(np.vstack([rows, 0 * mean]), 2, random_state=0)
        return Plane(rows @ axes.T, centers @ axes.T, lengths**2 / ((rows**2).sum() or 1))

    @cached_property
    def explained(self) -> tuple[float, float]:
        """The share of the variance that so many hard clusters explain, and the same by chance."""
        sample = self.sample._replace(values=self._space).thinned(_SHUFFLED_ROWS)
        if self.preprocessing.scale == "rows":
            # Row z-scores tie the columns together even in noise, so the copy must be tied too.
            raw = shuffled(self.sample.thinned(_SHUFFLED_ROWS).values, np.random.default_rng(0))
            copy = usable(Block(self._placed(raw)), sample.numbers)
            real, chance = (explained(rows, self._like, 0) for rows in (sample, copy))
        else:
            real, chance = explained_and_shuffled(sample, self._like, 0)
        return max(real, 0), max(chance, 0)

    @property
    def clear_share(self) -> float:
        """The rows whose top membership is at least twice their next, which suits any count."""
        second = np.sort(np.pad(self.memberships, [(0, 0), (1, 0)]), axis=1)[:, -2]
        return float(np.mean((self.labels >= 0) & (self.top >= 2 * second)))

    @property
    def beats_chance(self) -> bool:
        """By a margin that the luck of one shuffle seldom gives; it is wider for few rows."""
        real, chance = self.explained
        margin = 0.1 + 3 / min(self.sample.size, _SHUFFLED_ROWS) ** 0.5
        return bool(real - chance > margin * min(chance, 1 - chance))


def _dense(values: Matrix) -> Array:
    return np.asarray(values.toarray() if is_sparse(values) else values)
