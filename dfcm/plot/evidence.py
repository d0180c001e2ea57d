"""A bounded sample as a model sees it: the numbers behind the figures and the report."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from dfcm.algorithms.fuzzifier import explained_and_shuffled
from dfcm.arrays import Array, Matrix
from dfcm.engine.block import is_sparse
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

        # The space in which the model measures. KM-FCM ignores units, so its figures do too.
        fitted = model._model
        self._space = self.preprocessing.apply(self.sample.values).astype(np.float64)
        self._like = fitted
        if not isinstance(fitted, Euclidean):
            self._space = self._space * fitted.scales
            self._like = Euclidean(fitted.centers * fitted.scales, fitted.m)

        self.features = np.sort(np.argsort(-self._like.centers.var(axis=0))[:MOST_FEATURES])
        known = getattr(model, "feature_names_in_", None)
        self.names = [f"feature {j}" if known is None else str(known[j]) for j in self.features]
        self.raw = _dense(self.sample.values[:, self.features]).astype(np.float64)
        self.centers = self.preprocessing.restore(model.cluster_centers_)[:, self.features]

    @classmethod
    def of(cls, model: FuzzyClusterer, X: Any) -> Evidence:
        """The report draws all its figures from one sample."""
        return X if isinstance(X, Evidence) else cls(model, X)

    @property
    def own_units(self) -> str | None:
        """The units of the centres, where they cannot be given in the input's."""
        if self._like.cosine:
            return "rows scaled to length 1"
        return "row z-scores" if self.preprocessing.scale == "rows" else None

    @cached_property
    def has_gaps(self) -> bool:
        return not is_sparse(self._space) and bool(np.isnan(self._space).any())

    @cached_property
    def members(self) -> list[np.ma.MaskedArray[Any, Any]]:
        """The raw rows of each cluster, with their gaps masked."""
        return [np.ma.masked_invalid(self.raw[self.labels == k]) for k in range(len(self.centers))]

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
            mean, std = rows.mean(axis=0), np.where(np.ptp(rows, axis=0), rows.std(axis=0), np.inf)
            rows, centers = (rows - mean) / std, (centers - mean) / std
        return np.where(np.isnan(self.raw), np.nan, rows), centers

    @cached_property
    def plane(self) -> Plane:
        rows, centers = self.points, self._like.centers
        if is_sparse(rows):
            from sklearn.decomposition import PCA  # too slow an import for small dense data

            pca = PCA(2, random_state=0).fit(rows)
            return Plane(pca.transform(rows), pca.transform(centers), pca.explained_variance_ratio_)
        mean = rows.mean(axis=0)
        rows, centers = rows - mean, centers - mean
        _, lengths, axes = randomized_svd(rows, 2, random_state=0)
        return Plane(rows @ axes.T, centers @ axes.T, lengths**2 / ((rows**2).sum() or 1))

    @cached_property
    def explained(self) -> tuple[float, float]:
        """The share of the variance that so many hard clusters explain, and the same by chance."""
        sample = self.sample._replace(values=self._space).thinned(_SHUFFLED_ROWS)
        assert isinstance(self._like, Euclidean)
        return explained_and_shuffled(sample, self._like, 0)


def _dense(values: Matrix) -> Array:
    return np.asarray(values.toarray() if is_sparse(values) else values)
