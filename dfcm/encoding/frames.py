"""A frame with a table's own columns, as the features of a model from the command line."""

from __future__ import annotations

import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dfcm.arrays import Array
from dfcm.encoding import CATEGORY, Column, Encoding, categories
from dfcm.encoding.dates import Order, read_dates
from dfcm.engine.block import is_lazy, numeric
from dfcm.notes import ClusteringWarning
from dfcm.text import listing


def encoded(encoding: Encoding, frame: Any) -> Any:
    """A pandas or Dask frame of the features. Columns are found by name."""
    names = [feature.name for feature in encoding.features]
    if missing := [repr(name) for name in encoding.inputs if name not in frame.columns]:
        if list(frame.columns) == names:
            return frame
        raise ValueError(f"X lacks the column {listing(missing, 5)}, which the model reads.")
    encode = partial(_encoded, encoding, names)
    return (
        frame.map_partitions(encode, meta=encode(frame._meta)) if is_lazy(frame) else encode(frame)
    )


def _encoded(encoding: Encoding, names: list[str], frame: Any) -> Any:
    values, typed = np.empty((len(frame), len(encoding.inputs)), order="F"), encoding.typed
    for j, name in enumerate(encoding.inputs):
        try:
            own = _typed(typed[j], frame[name]) if j in typed else numeric(frame[[name]])[:, 0]
        except (TypeError, ValueError) as error:
            raise ValueError(f"The column {name!r} of X cannot be read: {error}.") from None
        values[:, j] = own
    return pd.DataFrame(encoding.apply(values), frame.index, names, copy=False)


def _typed(column: Column, series: Any) -> Array:
    if column.kind == CATEGORY:
        cells = arrow_cells(series)
        for text in categories.unseen(column.name, column.levels, categories.count_texts(cells)):
            warnings.warn(text, ClusteringWarning, stacklevel=2)
        return categories.places_in(column.levels, cells)
    # The order is the fit's and never the rows' own, or it could differ between partitions.
    readings = read_dates(cells := arrow_cells(series))
    days, order = readings.days(column.day_first), Order.of(cells, readings)
    is_doubtful = order.doubtful and column.day_first is None
    unread = [order.doubtful] if is_doubtful else cells.filter(readings.filled & np.isnan(days))
    if len(unread):
        raise ValueError(
            f"{str(unread[0])!r} is no date as the fit read them; use pandas.to_datetime"
        )
    return days


def arrow_cells(series: Any) -> pa.Array:
    """What Arrow cannot write as text becomes text here: objects, intervals, periods."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.cat.rename_categories(str)
    elif series.dtype == object or series.dtype.kind not in "fiubMOU" or _is_span(series.dtype):
        series = series.astype(object).map(str, na_action="ignore").astype("string")
    cells = pa.array(series)
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def _is_span(dtype: Any) -> bool:
    return isinstance(dtype, pd.IntervalDtype | pd.PeriodDtype)
