"""A bounded sample as a model sees it: the numbers behind the figures and the report."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from dfcm.arrays import Array, Matrix
from dfcm.engine.block import as_dense, is_sparse, numeric
from dfcm.estimators.evidence import evidence
from dfcm.estimators.pipelines import unwrapped
from dfcm.fit.predict import of_chunk
from dfcm.inspection.columns import features_of
from dfcm.inspection.description import CLEAR
from dfcm.inspection.sample import rows_at
from dfcm.selection.evidence import Evidence
from dfcm.selection.unevenness import unevenness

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
    described, names : list of Feature, and of str
    raw, centers : ndarray
        The rows and the centres in those columns, in the input's units.
    """

    def __init__(self, given: Any, X: Any, feature_names: Any = None) -> None:
        model, X = unwrapped(given, X)
        with model._rows(X, None, names=False) as rows:
            self.sample, self.n_rows = rows.seen(transform=None).draw(_ROWS, 0), rows.n_rows
        if not self.sample.size:
            raise ValueError("X has no row with a value to draw.")
        self.model, self.preprocessing = model, model._steps
        self.labels, self.memberships = model.assign(self.sample.values)
        self.top = np.nan_to_num(self.memberships).max(axis=1)

        # A model that ignores units gets figures that do too.
        self.fitted = model._model
        plain = self.fitted.plain
        self._like = plain.replaced(centers=plain.centers * self.fitted.scales)
        self._space = self._placed(self.sample.values)

        self.features = np.sort(np.argsort(-self._like.centers.var(axis=0))[:MOST_FEATURES])
        known = features_of(model, feature_names)
        self.described = [known[j] for j in self.features]
        self.names = [feature.name for feature in self.described]
        self.raw = as_dense(self.sample.values[:, self.features]).astype(np.float64)
        self.centers = self.preprocessing.restore(model.cluster_centers_)[:, self.features]

    @classmethod
    def of(cls, model: Any, X: Any, feature_names: Any = None) -> Sampled:
        """The report draws all its figures from one sample."""
        return X if isinstance(X, Sampled) else cls(model, X, feature_names)

    def _placed(self, raw: Matrix) -> Matrix:
        """Raw rows in the space in which the model measures."""
        return self.preprocessing.apply(raw).astype(np.float64) * self.fitted.scales

    @property
    def own_units(self) -> str | None:
        """The units of the centres, where they cannot be given in the input's."""
        return self._like.units or ("row z-scores" if self.preprocessing.scale == "rows" else None)

    @property
    def units(self) -> str:
        """Those in which the rows were clustered."""
        steps = self.preprocessing
        unscaled = "log(1 + value)" if steps.log is True else "value"
        return self.own_units or ("standard deviations\nfrom the mean" if steps.mean else unscaled)

    @cached_property
    def has_gaps(self) -> bool:
        return not is_sparse(self._space) and bool(np.isnan(self._space).any())

    def at(self, coordinates: Any) -> tuple[Array, Array]:
        """The rows at the caller's coordinates, and the median of each cluster's."""
        coordinates = coordinates if hasattr(coordinates, "ndim") else np.asarray(coordinates)
        if coordinates.ndim != 2 or coordinates.shape[1] != 2:
            raise ValueError("coordinates needs two columns, and a row for each row of X.")
        rows = numeric(rows_at(coordinates, self.sample.numbers, self.n_rows, "coordinates"))
        members = (rows[self.labels == k] for k in range(len(self.centers)))
        known = (own[np.isfinite(own).all(axis=1)] for own in members)
        return rows, np.array([np.median(own, 0) if len(own) else [np.nan] * 2 for own in known])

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
        """Rows and centres, as they were clustered."""
        rows = self.fitted.projected(self.preprocessing.apply(self.sample.values))
        return as_dense(rows[:, self.features]).astype(float), self.fitted.centers[:, self.features]

    @cached_property
    def plane(self) -> Plane:
        rows, centers = self.points, self._like.centers
        if is_sparse(rows) and min(rows.shape) > 2:
            from sklearn.decomposition import PCA  # too slow an import for small dense data

            pca = PCA(2, random_state=0).fit(rows)
            return Plane(pca.transform(rows), pca.transform(centers), pca.explained_variance_ratio_)
        mean = as_dense(rows).mean(axis=0)
        rows, centers = as_dense(rows) - mean, centers - mean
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

    @cached_property
    def typicality(self) -> Array:
        """Each row's top typicality."""
        table = of_chunk(self.fitted, self.model._transform(), "typicality", self.sample.values)
        return table.max(axis=1)  # type: ignore[no-any-return]

    @property
    def clear_share(self) -> float:
        """The rows whose top membership is at least twice their next, which suits any count."""
        second = np.sort(np.pad(self.memberships, [(0, 0), (1, 0)]), axis=1)[:, -2]
        return float(np.mean((self.labels >= 0) & (self.top >= CLEAR * second)))
