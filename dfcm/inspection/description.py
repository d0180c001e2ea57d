"""What sets each cluster apart: its columns, its typical rows and its neighbours."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dfcm.arrays import Array
from dfcm.docstrings import documented
from dfcm.encoding import CATEGORY, NUMBER, TIME
from dfcm.estimators.pipelines import unwrapped
from dfcm.fit import predict
from dfcm.inspection.columns import Columns, moments_of, of_input, side_by_side
from dfcm.inspection.sample import Stratified, stratified

if TYPE_CHECKING:
    from dfcm.estimators.base import FuzzyClusterer

CLEAR = 2  # a row is clearly in one cluster if its top membership is so many times its next

_NOTABLE, _BEYOND_CHANCE = 0.25, 3  # an effect in standard deviations, and in standard errors
_SLIGHT = 0.5
_PURE = 0.99  # of a cluster's rows have one level
_IN_SUMMARY, _TYPICAL_ROWS, _NEIGHBORS = 4, 3, 3
_LEAST_SHARED = 0.02  # of a cluster's rows, for another to be its neighbour
_MOST_RANKED = 200  # features of one cluster
_ADJECTIVES = {NUMBER: ("low", "high"), TIME: ("early", "late")}


@documented
def describe(model: Any, X: Any, extra: Any = None) -> pd.DataFrame:
    """What sets each cluster apart, as a frame with a line for each cluster and column.

    The rows are read once. Beyond 5,000, the figures come from a sample of about that many, in
    which each cluster has about a hundred or more.

    Parameters
    ----------
    $model
        For a Pipeline, the columns are those of X, in their own units.
    $rows
    extra : frame, series or array, optional
        Further columns of the same rows, in the same order: numbers, times or categories.

    Returns
    -------
    pandas.DataFrame
        Within a cluster, up to 200 lines are ranked by the size of their effect. The columns are:

        cluster, column, category
            A category has a line for each level.
        value, overall, text
            The mean or share among the cluster's rows and among all, and both as text. A time is
            in days since 1970.
        effect
            Their difference in standard deviations; for shares, Cohen's h.
        clustered
            Whether the fit saw the column. In a Pipeline, whether no leading `ColumnTransformer`
            drops it.
        summary
            The cluster's four largest effects, of those above 0.25 and three standard errors.
        typical_rows
            The three rows nearest the centre, by their index in a frame or else their position.
        neighbors
            Up to three clusters. Each comes with the share of this one's rows whose membership
            there is more than half their top one, if that share is 2% or more.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dfcm import FuzzyCMeans, describe
    >>> X = load_iris(as_frame=True).data
    >>> lines = describe(FuzzyCMeans(3, random_state=0).fit(X), X)
    >>> lines.column[0], lines.text[0]
    ('petal length (cm)', '1.462 against 3.758')
    """
    return Description.of(model, X, extra, *unwrapped(model, X)).frame()


class Description:
    """The figures behind `describe` and the report.

    Attributes
    ----------
    features : list of Feature
    clustered : ndarray of bool
    means, effects : ndarray of shape (n_clusters, n_features)
    overall, spreads : ndarray of shape (n_features,)
    """

    def __init__(
        self,
        model: FuzzyClusterer,
        sample: Stratified,
        columns: Sequence[Columns],
        row_names: Sequence[Any],
    ) -> None:
        self.model, self.sample, self.row_names = model, sample, row_names
        self._places = [(own, j) for own in columns for j in range(len(own.features))]
        self.features = [own.features[j] for own, j in self._places]
        self.clustered = np.array([own.clustered for own, _ in self._places])
        self.weights = sample.weights
        self._rows = [np.flatnonzero(sample.labels == k) for k in range(model.n_clusters_)]

        blocks = side_by_side(columns)

        def moments(rows: Array) -> Array:
            return np.hstack([moments_of(own[rows], self.weights[rows]) for own in blocks])

        self.overall, variances, _ = moments(np.arange(len(sample.labels)))
        self.means, _, counts = np.stack(list(map(moments, self._rows)), axis=1)
        self.spreads = np.sqrt(np.nan_to_num(variances))
        self.effects = (self.means - self.overall) / np.where(self.spreads, self.spreads, np.inf)
        # By its deviation, a rare category would stand out wherever one of its rows falls.
        shares = np.array([feature.kind == CATEGORY for feature in self.features])
        own, overall = (
            np.arcsin(v[..., shares].clip(0, 1) ** 0.5) for v in (self.means, self.overall)
        )
        self.effects[:, shares] = 2 * (own - overall)
        self._least = np.fmax(_NOTABLE, _BEYOND_CHANCE / np.sqrt(np.maximum(counts, 1)))

    @classmethod
    def of(cls, given: Any, table: Any, extra: Any, model: FuzzyClusterer, X: Any) -> Description:
        """`model` and `X` are what `unwrapped` makes of the caller's model and table."""
        sample = stratified(model, X)
        return cls(model, sample, *of_input(given, model, sample, table, extra))

    def ranked(self, cluster: int, most: int = _MOST_RANKED) -> Array:
        """The features, by the size of their effect in this cluster."""
        return np.argsort(-abs(self.effects[cluster]).round(12), kind="stable")[:most]

    def telling(self, cluster: int, notable: bool = False) -> list[int]:
        """The ranked features with one for each column: of a category, a level that is common."""
        effects, first = self.effects[cluster], dict[str, int]()
        least = self._least[cluster] * notable
        for j in self.ranked(cluster, 2 * _MOST_RANKED):
            feature = self.features[j]
            if (effects[j] if feature.kind == CATEGORY else abs(effects[j])) > least[j]:
                first.setdefault(feature.column, int(j))
        return list(first.values())

    def summary(self, cluster: int) -> str:
        if not len(self._rows[cluster]):
            return "No rows"
        phrases: dict[str, list[str]] = {}
        for j in self.telling(cluster, notable=True)[:_IN_SUMMARY]:
            column, kind, level = self.features[j]
            if kind == CATEGORY:
                phrases[f"{column}:"] = [f"{level} ({self.text(j, self.means[cluster, j])})"]
            else:
                effect = float(self.effects[cluster, j])
                adjective = _ADJECTIVES[kind][effect > 0]
                if abs(effect) < _SLIGHT:
                    adjective = f"slightly {adjective}"
                phrases.setdefault(adjective, []).append(column)
        line = "; ".join(f"{lead} {', '.join(names)}" for lead, names in phrases.items())
        line = " ".join(line.split()) or "close to the overall values"
        return line if next(iter(phrases), "").endswith(":") else line[0].upper() + line[1:]

    def text(self, j: int, value: float) -> str:
        return self.features[j].text(value, self.spreads[j])

    def values(self, j: int) -> Array:
        """A feature's value in each row of the sample."""
        own, place = self._places[j]
        return own.dense(place)

    def cell(self, row: int, j: int) -> str:
        """What a row of the sample holds in the column of this feature."""
        if (feature := self.features[j]).kind != CATEGORY:
            return self.text(j, self.values(j)[row])
        own = self._places[j][0]
        levels = (own.features[k] for k in np.flatnonzero(own.values[row] == 1))
        return next((str(level.level) for level in levels if level.column == feature.column), "n/a")

    def medians(self, j: int) -> Array:
        """A feature's in each cluster. A category has none."""
        values = self.values(j)
        known = (own[~np.isnan(own)] for own in (values[rows] for rows in self._rows))
        return np.array([np.median(own) if len(own) else np.nan for own in known])

    def typical(self, cluster: int) -> Array:
        """The places in the sample of the cluster's rows that lie nearest its centre."""
        rows = self._rows[cluster]
        return rows[np.argsort(self._distances[rows, cluster], kind="stable")[:_TYPICAL_ROWS]]

    def neighbors(self, cluster: int) -> dict[int, float]:
        """The clusters with which it shares rows, and the share of its rows for each."""
        rows = self._rows[cluster]
        u, weights = self.memberships[rows], self.weights[rows]
        top, u[:, cluster] = u[:, cluster].copy(), -1
        shared = weights * (top < CLEAR * u.max(axis=1))
        shares = np.bincount(u.argmax(axis=1), shared, u.shape[1]) / (weights.sum() or 1)
        order = np.argsort(-shares, kind="stable")[:_NEIGHBORS]
        return {int(k): float(shares[k]) for k in order if shares[k] >= _LEAST_SHARED}

    def splitting_categories(self) -> list[str]:
        """The clustered categories of which each cluster holds a single one of several levels."""
        purity: dict[str, Array] = {}
        for j, (column, kind, _) in enumerate(self.features):
            if kind == CATEGORY and self.clustered[j] and self.overall[j] < _PURE:
                purity[column] = np.fmax(purity.get(column, 0), self.means[:, j])
        return [column for column, shares in purity.items() if (shares >= _PURE).all()]

    def core_share(self, cluster: int, min_membership: float) -> float:
        own = self.memberships[self._rows[cluster], cluster]
        return float((own >= min_membership).sum() / max(len(own), 1))

    @cached_property
    def memberships(self) -> Array:
        return self.model.assign(self.sample.values)[1]

    @cached_property
    def _distances(self) -> Array:
        model, transform = self.model._model.central, self.model._transform()
        return predict.evaluate(self.sample.values, model, transform, ("distance",))[0]

    def frame(self) -> pd.DataFrame:
        lines = []
        for k in range(len(self.means)):
            own = {
                "summary": self.summary(k),
                "typical_rows": [self.row_names[row] for row in self.typical(k)],
                "neighbors": self.neighbors(k),
            }
            for j in self.ranked(k):
                feature, value, overall = self.features[j], self.means[k, j], self.overall[j]
                lines.append(
                    {"cluster": k, "column": feature.column, "category": feature.level}
                    | {"value": value, "overall": overall, "effect": self.effects[k, j]}
                    | {"text": f"{self.text(j, value)} against {self.text(j, overall)}"}
                    | {"clustered": self.clustered[j], **own}
                )
        return pd.DataFrame(lines)
