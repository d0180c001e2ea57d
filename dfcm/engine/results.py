"""Lazy results, on the caller's graph and with the caller's index."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from dfcm.arrays import Array
from dfcm.engine.block import is_labelled, unlabelled
from dfcm.engine.lazy import Call, new_key, task, whole_rows


def map_rows(X: Any, function: Callable[[Any], Array], columns: str | list[str], dtype: Any) -> Any:
    """A collection like X, with one value for each row, or one in each of `columns`."""
    if is_labelled(X):
        return _labelled(map_rows(unlabelled(X), function, columns, dtype), columns, X)
    if hasattr(X, "map_partitions"):
        to_frame = Call(partial(_of_partition, function, columns))
        return X.map_partitions(to_frame, meta=to_frame(X._meta), enforce_metadata=False)
    X, single = whole_rows(X), isinstance(columns, str)
    shape = {"drop_axis": 1} if single else {"chunks": (X.chunks[0], (len(columns),))}
    meta = np.empty((0,) if single else (0, 0), dtype)
    return X.map_blocks(Call(function), meta=meta, name=new_key("predict"), **shape)


def as_frame(table: Any, columns: list[str]) -> Any:
    """A result of `map_rows` as a Dask frame with these columns."""
    import dask.dataframe as dd
    import pandas as pd

    if not is_labelled(table):
        if hasattr(table, "map_partitions"):
            return table.rename(columns=dict(zip(table.columns, columns, strict=True)))
        return dd.from_dask_array(table, columns)
    index, bounds = table.get_index(table.dims[0]), accumulate(table.chunks[0], initial=0)
    parts = [
        task("frame", partial(pd.DataFrame, index=index[start:stop], columns=columns), chunk)
        for chunk, (start, stop) in zip(table.data.to_delayed().flat, pairwise(bounds), strict=True)
    ]
    return dd.from_delayed(parts, pd.DataFrame(index=index[:0], columns=columns, dtype=table.dtype))


def _of_partition(function: Callable[[Any], Array], columns: str | list[str], part: Any) -> Any:
    import pandas as pd

    if isinstance(columns, str):
        return pd.Series(function(part), part.index, name=columns, copy=False)
    return pd.DataFrame(function(part), part.index, columns, copy=False)


def _labelled(values: Any, columns: str | list[str], X: Any) -> Any:
    """An xarray `DataArray` with the coordinates of X's rows."""
    import xarray as xr

    rows, features = X.dims
    kept = X.drop_vars([name for name, along in X.coords.items() if features in along.dims]).coords
    if isinstance(columns, str):
        return xr.DataArray(values, kept, [rows], columns)
    return xr.DataArray(values, kept, [rows, "center"]).rename(None)
