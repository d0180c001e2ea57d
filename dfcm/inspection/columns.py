"""The columns that describe clusters, as numbers: a model's features, and any others."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.sparsefuncs import mean_variance_axis

from dfcm.arrays import Array, Matrix
from dfcm.encoding import CATEGORY, TIME, Feature, categories, indicators
from dfcm.encoding.cells import has_texts
from dfcm.encoding.dates import Order, read_dates
from dfcm.encoding.frames import arrow_cells
from dfcm.engine.block import as_dense, is_sparse, numeric
from dfcm.estimators.pipelines import dropped_columns
from dfcm.inspection.sample import Stratified, rows_at

if TYPE_CHECKING:
    from dfcm.estimators.base import FuzzyClusterer

_NUMBERS = "floating", "integer", "mixed-integer-float", "decimal"  # among objects


class Columns(NamedTuple):
    """Some features of a sample's rows."""

    features: list[Feature]
    values: Matrix
    clustered: bool

    def dense(self, j: int) -> Array:
        return as_dense(self.values[:, [j]])[:, 0].astype(float)


def side_by_side(columns: Sequence[Columns]) -> list[Matrix]:
    """Their values in few matrices, since a call for each cluster and column would be slow."""
    runs = groupby((own.values for own in columns), is_sparse)
    return [own for sparse, run in runs for own in (run if sparse else [np.hstack(list(run))])]


def moments_of(values: Matrix, weights: Array) -> Array:
    """Each feature's mean, variance and number of values: 3 x features."""
    values, (n, p) = values.astype(np.float64), values.shape
    if not n:
        return np.array([np.full(p, np.nan), np.zeros(p), np.zeros(p)])
    if is_sparse(values):
        return np.array([*mean_variance_axis(values, 0, weights), np.full(p, n)])
    known = np.isfinite(values)
    with np.errstate(all="ignore"):
        origin = np.fmin.reduce(np.where(known, values, np.nan))  # so that a constant stays exact
        offsets, total = np.where(known, values - origin, 0), np.einsum("j,jf->f", weights, known)
        mean = np.einsum("j,jf->f", weights, offsets) / total
        variance = np.einsum("j,jf->f", weights, known * (offsets - mean) ** 2) / total
    return np.array([origin + mean, variance, known.sum(axis=0)])


def features_of(model: FuzzyClusterer, names: Sequence[object] | None = None) -> list[Feature]:
    """A model's features, under these names or else its own."""
    if names is None:
        if model._steps.encoding:
            return model._steps.encoding.features
        numbered = [f"feature {j}" for j in range(model.n_features_in_)]
        names = getattr(model, "feature_names_in_", numbered)
    if len(names) != model.n_features_in_:
        raise ValueError(f"feature_names needs {model.n_features_in_} names; got {len(names)}.")
    return [Feature(str(name)) for name in names]


def of_model(model: FuzzyClusterer, sample: Stratified, names: Any = None) -> Columns:
    """The model's features in the input's units, or as row z-scores where those were clustered."""
    steps = model._steps
    values = steps.apply(sample.values) if steps.scale == "rows" else sample.values
    return Columns(features_of(model, names), values, clustered=True)


def of_input(
    given: Any, model: FuzzyClusterer, sample: Stratified, X: Any, extra: Any
) -> tuple[list[Columns], list[Any]]:
    """The columns of a caller's X and `extra`, and the names of the sample's rows.

    `given` is the model or its Pipeline, whose input says more than what the steps make of it.
    """
    in_pipeline, columns, frame = hasattr(given, "steps"), [], None
    if hasattr(X, "iloc") or (in_pipeline and isinstance(X, np.ndarray) and X.ndim == 2):
        frame = _rows_of(X, sample, "feature")
    if frame is not None and in_pipeline and X.ndim == 2:
        columns = of_frame(frame, dropped := dropped_columns(given, list(frame.columns)))
        described = {feature.column for own in columns for feature in own.features}
        if any(str(name) not in described for name in set(frame.columns) - dropped):
            columns.append(_without(of_model(model, sample), described))  # as the words of a text
    else:
        is_numbered = (
            frame is not None and not in_pipeline and not hasattr(model, "feature_names_in_")
        )
        columns = [of_model(model, sample, frame.columns if is_numbered else None)]  # type: ignore[union-attr]
    # A model with an encoding takes its columns from a whole table, and the others remain.
    inputs = model._steps.encoding.inputs
    if inputs and frame is not None and set(inputs) <= set(frame.columns):
        columns += of_frame(frame.drop(columns=list(inputs)))
    if extra is not None:
        columns += _news(of_frame(_rows_of(extra, sample, "extra")), columns)
    return columns, (frame.index if hasattr(X, "iloc") else sample.numbers).tolist()  # type: ignore[union-attr]


def _without(columns: Columns, names: Collection[str]) -> Columns:
    """Without the features that a Pipeline made of these columns, and named after them."""
    stems = tuple(f"{name}_" for name in names)
    kept = [j for j, f in enumerate(columns.features) if not f"{f.column}_".startswith(stems)]
    return Columns([columns.features[j] for j in kept], columns.values[:, kept], columns.clustered)


def _news(extra: list[Columns], known: list[Columns]) -> list[Columns]:
    """Without copies of known columns. One that only shares a name is marked."""
    places = {feature: (own, j) for own in known for j, feature in enumerate(own.features)}

    def is_copy(own: Columns, j: int) -> bool:
        other, k = places.get(own.features[j], (None, 0))
        return other is not None and np.allclose(
            own.dense(j), other.dense(k), atol=0, equal_nan=True
        )

    def marked(feature: Feature) -> Feature:
        return (
            feature._replace(column=f"{feature.column} (extra)") if feature in places else feature
        )

    new = (own for own in extra if not all(is_copy(own, j) for j in range(len(own.features))))
    return [own._replace(features=list(map(marked, own.features))) for own in new]


def _rows_of(table: Any, sample: Stratified, stem: str) -> pd.DataFrame:
    if is_sparse(table):
        raise TypeError("Sparse columns need names; use pandas.DataFrame.sparse.from_spmatrix.")
    table = table if hasattr(table, "ndim") else pd.DataFrame(table)
    frame = pd.DataFrame(rows_at(table, sample.numbers, sample.n_rows, stem))
    if isinstance(frame.columns, pd.RangeIndex):
        frame.columns = [stem] if frame.shape[1] == 1 else [f"{stem} {j}" for j in frame.columns]
    return frame


def of_frame(frame: pd.DataFrame, unclustered: Collection[Any] | None = None) -> list[Columns]:
    """A frame's numbers, times and categories. Other text, such as names, describes nothing.

    By default no column counts as clustered.
    """
    if len(frame.columns) and all(isinstance(kind, pd.SparseDtype) for kind in frame.dtypes):
        features = [Feature(str(name)) for name in frame.columns]
        return [Columns(features, frame.sparse.to_coo().tocsr(), unclustered is not None)]
    found = []
    for name, series in frame.items():
        clustered = unclustered is not None and name not in unclustered
        if series.dtype.kind in "fiu" or pd.api.types.infer_dtype(series) in _NUMBERS:
            found.append(Columns([Feature(str(name))], numeric(series.to_frame()), clustered))
        elif has_texts(cells := arrow_cells(series)):
            found += of_cells(str(name), cells, clustered)
    return found


def of_cells(
    name: str,
    cells: Any,
    clustered: bool = False,
    na: Sequence[str] = (),
    day_first: bool | None = None,
) -> list[Columns]:
    """Cells that are not numbers, as a time or a category; nothing if they are neither."""
    if (readings := read_dates(cells, na)).are_dates:
        order = Order.of(cells, readings)
        day_first = order.proven(day_first)
        days = Columns([Feature(name, TIME)], readings.days(day_first)[:, None], clustered)
        in_doubt = order.suggests_year_first or (day_first is None and order.doubtful)
        return [] if in_doubt else [days]
    counts = categories.count_texts(cells)
    levels = categories.levels_of(counts, na) if len(counts) <= 2 * categories.MOST_LEVELS else ()
    if not 0 < len(levels) <= min(categories.MOST_LEVELS, len(cells) / 2):
        return []
    values = indicators(categories.places_in(levels, cells), len(levels))
    return [Columns([Feature(name, CATEGORY, level) for level in levels], values, clustered)]
