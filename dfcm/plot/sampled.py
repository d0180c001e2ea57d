"""A bounded sample as a model sees it: the numbers behind the figures and the report."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from dfcm.arrays import Array, Matrix
from dfcm.engine.block import is_sparse
from dfcm.estimators.evidence import evidence
from dfcm.preprocessing import Preprocessing
from dfcm.selection.evidence import Evidence
from dfcm.selection.unevenness import unevenness

if TYPE_CHECKING:
    from dfcm.estimators.base import FuzzyClusterer

MOST_FEATURES = 200
_ROWS = 3000  # a sample has up to twice as many


class Plane(NamedTuple):
    """The first two principal components."""

    rows: Array
    centers: Array
    shares: Array  # of the variance


class Sampled:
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

        # A model that ignores units gets figures that do too.
        self.fitted = model._model
        self._like = self.fitted.plain.replaced(centers=self.fitted.centers * self.fitted.scales)
        self._space = self._placed(self.sample.values)

        self.features = np.sort(np.argsort(-self._like.centers.var(axis=0))[:MOST_FEATURES])
        known = getattr(model, "feature_names_in_", None)
        self.names = [f"feature {j}" if known is None else str(known[j]) for j in self.features]
        self.raw = _dense(self.sample.values[:, self.features]).astype(np.float64)
        self.centers = self.preprocessing.restore(model.cluster_centers_)[:, self.features]

    @classmethod
    def of(cls, model: FuzzyClusterer, X: Any) -> Sampled:
        """The report draws all its figures from one sample."""
        return X if isinstance(X, Sampled) else cls(model, X)

    def _placed(self, raw: Matrix) -> Matrix:
        """Raw rows in the space in which the model measures."""
        return self.preprocessing.apply(raw).astype(np.float64) * self.fitted.scales

    @property
    def own_units(self) -> str | None:
        """The units of the centres, where they cannot be given in the input's."""
        return self._like.units or ("row z-scores" if self.preprocessing.scale == "rows" else None)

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
        return self._like.projected(rows)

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
    def evidence(self) -> Evidence:
        return evidence(self.model, self.sample.values)

    @cached_property
    def unevenness(self) -> dict[str, float]:
        """The ways in which round clusters of dense rows plainly differ, with their ratios."""
        if self.fitted.name != "euclidean" or is_sparse(self.points):
            return {}
        return unevenness(self.points, self.labels).plain

    @property
    def clear_share(self) -> float:
        """The rows whose top membership is at least twice their next, which suits any count."""
        second = np.sort(np.pad(self.memberships, [(0, 0), (1, 0)]), axis=1)[:, -2]
        return float(np.mean((self.labels >= 0) & (self.top >= 2 * second)))


def _dense(values: Matrix) -> Array:
    return np.asarray(values.toarray() if is_sparse(values) else values)
