"""Choosing a data set's preprocessing, and pointing out what would spoil the answer."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from dfcm.arrays import Array
from dfcm.encoding import NUMBER
from dfcm.io.chunks import Chunk
from dfcm.io.dataset import Dataset
from dfcm.io.features import find_columns
from dfcm.io.moments import Moments
from dfcm.preprocessing import Preprocessing
from dfcm.text import listing

_HEAVY_SKEW = 3.0
_DESCRIPTIONS = {
    "standard": "Each feature is standardised.",
    "rows": "Each row is scaled to its z-scores, and so are the centres.",
    "none": "Features are not scaled.",
}


def prepare(
    data: Dataset,
    scale: str | None = None,
    log: bool | Sequence[str | int] = False,
    keep_flat_rows: bool = False,
) -> Preprocessing:
    """Fit a preprocessing to `data`, and add to its notes and warnings.

    Parameters
    ----------
    data : Dataset
        From `read`.
    scale : {"standard", "rows", "none"}, optional
        Z-scores of each column, or of each row. By default tables are standardised, and images and
        arrays are left as they are.
    log : bool, or sequence of str or int, default=False
        First take log(1 + x) of all numbers, or of these columns.
    keep_flat_rows : bool, default=False
        With "rows", fit a flat row as zeros. Otherwise it is in no cluster.

    Returns
    -------
    Preprocessing
        For `Dataset.to_array`, and to set as the fitted model's `preprocessing_`.
    """
    scale = scale or ("standard" if data.source.is_table else "none")
    if scale == "rows" and len(data.features) < 2:
        raise ValueError("--scale rows needs at least 2 features; got 1")
    if scale == "rows" and (typed := next(iter(data.encoding.typed.values()), None)):
        raise ValueError(f"--scale rows is for numbers, and {typed.name!r} is a {typed.kind}")
    unscaled = Preprocessing(
        "none" if scale == "standard" else scale,
        log_marks(data, log),
        keep_flat_rows=keep_flat_rows and scale == "rows",
        ranges=data.ranges,
        encoding=data.encoding,
        entry=data.source.entry,
    )
    moments = data.moments if unscaled.changes_nothing else _moments(data, unscaled)
    if not moments.count.any():
        raise ValueError("every row is flat or has one value, so --scale rows finds no shapes")
    data.notes.append(in_words(unscaled.log, scale, data))

    if dominant := moments.dominant_rows():
        for row, column in sorted(dominant.items())[:3]:
            data.warned_rows[row] = len(data.warnings)
            data.warnings.append(_dominance(data, row, column))
        # Such a row would squeeze all the others into a point, and its column out of the fit.
        others = _moments(data, unscaled, dominant)
    else:
        others = moments
    if scale != "rows":
        data.warnings += _advice(data, others, scale, unscaled.log)
    if scale != "standard":
        return unscaled
    varies = others.variance > 0
    variance = np.where(varies, others.variance, moments.variance)
    if data.encoding:  # a category's levels share the variance of one feature
        widths = [len(column.levels) or 1 for column in data.encoding.columns]
        variance = np.add.reduceat(variance, np.cumsum([0, *widths[:-1]])).repeat(widths)
    std = np.sqrt(variance)
    mean = np.where(varies, others.mean, moments.mean)
    std[std == 0] = 1
    return replace(unscaled, scale=scale, mean=tuple(mean.tolist()), std=tuple(std.tolist()))


def log_marks(data: Dataset, log: bool | Sequence[str | int]) -> bool | tuple[bool, ...]:
    """Whether to take the logarithm of each feature; one answer if it is the same for all."""
    marks = _are_numbers(data) & bool(log)
    if not isinstance(log, bool):
        features = [f.column for f in data.encoding.features] or data.features
        means = [name for name in log if name in features and name not in data.source.names]
        columns = find_columns([name for name in log if name not in means], data.source)
        names = {*means, *(data.source.names[j] for j in columns)}
        marks &= [name in names for name in features]
        if others := names.difference(compress(features, marks)):
            raise ValueError(
                f"--log takes numbers among the features, which {min(others)!r} is not"
            )
    return tuple(marks.tolist()) if marks.any() != marks.all() else bool(marks.all())


def in_words(log: bool | tuple[bool, ...], scale: str, data: Dataset) -> str:
    sentences = [_DESCRIPTIONS[scale]]
    if isinstance(log, tuple):
        sentences.insert(0, f"As log(1 + x): {listing(list(compress(data.features, log)), 8)}.")
    elif log:
        sentences.insert(0, "Amounts are taken as log(1 + x).")
    if scale == "standard" and any(column.levels for column in data.encoding.columns):
        sentences.append("A category weighs as one.")
    return " ".join(sentences)


def _are_numbers(data: Dataset) -> Array:
    marks = [feature.kind == NUMBER for feature in data.encoding.features]
    return np.array(marks or [True] * len(data.features))


def _moments(data: Dataset, preprocessing: Preprocessing, without: Collection[int] = ()) -> Moments:
    return data.chunks.moments_of(partial(_prepared_without, preprocessing, without), "Scaling")


def _prepared_without(preprocessing: Preprocessing, rows: Collection[int], chunk: Chunk) -> Array:
    values = preprocessing.apply(chunk.load()).copy()
    values[[row - chunk.rows.start for row in rows if row in chunk.rows]] = np.nan
    return values


def _dominance(data: Dataset, row: int, column: int) -> str:
    skip = data.how_to_skip(row)
    return (
        f"One row, {data.locate(row)}, holds most of the variance of {data.features[column]}. "
        "If it is a line of units, a total or a slip, "
        + (f"drop it with {skip}." if skip else "read its value as a gap with --na VALUE.")
    )


def _advice(data: Dataset, moments: Moments, scale: str, log: bool | tuple[bool, ...]) -> list[str]:
    names, advice = data.features, []
    amounts = moments.high - moments.low > 1  # the logarithm does nothing for flags and shares
    amounts &= _are_numbers(data)
    skewed = np.flatnonzero((moments.skewness > _HEAVY_SKEW) & amounts & ~np.array(log))
    if len(skewed):
        advice.append(
            f"Heavily skewed: {listing([names[j] for j in skewed], 5)}. A few large values "
            "will decide the clusters; --log, with or without their names, evens them out."
        )
    variance, top = moments.variance, int(moments.variance.argmax())
    share = variance[top] / (variance.sum() or 1)
    if scale == "none" and len(names) > 1 and share > (0.9 if len(names) == 2 else 0.75):
        advice.append(
            f"{names[top]} has {share:.0%} of the variance, so the other features hardly count; "
            "--scale standard weighs them alike."
        )
    return advice
