"""Choosing a data set's preprocessing, and pointing out what would spoil the answer."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np

from dfcm.arrays import Array
from dfcm.io.chunks import Chunk
from dfcm.io.dataset import Dataset
from dfcm.io.features import listing
from dfcm.io.moments import Moments
from dfcm.preprocessing import Preprocessing

_HEAVY_SKEW = 3.0
_DESCRIPTIONS = {
    "standard": "Each feature is standardised.",
    "rows": "Each row is scaled to its z-scores, and so are the centres.",
    "none": "Features are not scaled.",
}


def prepare(
    data: Dataset, scale: str | None = None, log: bool = False, keep_flat_rows: bool = False
) -> Preprocessing:
    """Fit a preprocessing to `data`, and add to its notes and warnings.

    `scale` is "standard", "rows" or "none"; by default tables are standardised, and images
    and arrays are left as they are. With "rows", a flat row is in no cluster unless
    `keep_flat_rows`.
    """
    scale = scale or ("standard" if data.source.is_table else "none")
    if scale == "rows" and len(data.features) < 2:
        raise ValueError("--scale rows needs at least 2 features; got 1")
    ranges = (*data.moments.low.tolist(),), (*data.moments.high.tolist(),)
    unscaled = Preprocessing(
        "none" if scale == "standard" else scale,
        log,
        keep_flat_rows=keep_flat_rows and scale == "rows",
        ranges=ranges,
    )
    moments = data.moments if unscaled == Preprocessing() else _moments(data, unscaled)
    if not moments.count.any():
        raise ValueError("every row is flat or has one value, so --scale rows finds no shapes")
    data.notes.append("Amounts are taken as log(1 + x). " * log + _DESCRIPTIONS[scale])

    if dominant := moments.dominant_rows():
        for row, column in sorted(dominant.items())[:3]:
            data.warned_rows[row] = len(data.warnings)
            data.warnings.append(_dominance(data, row, column))
        # Such a row would squeeze all the others into a point, and its column out of the fit.
        others = _moments(data, unscaled, dominant)
    else:
        others = moments
    if scale != "rows":
        data.warnings += _advice(data, others, scale, log)
    if scale != "standard":
        return unscaled
    varies = others.variance > 0
    std = np.sqrt(np.where(varies, others.variance, moments.variance))
    mean = np.where(varies, others.mean, moments.mean)
    std[std == 0] = 1
    return replace(unscaled, scale=scale, mean=(*mean.tolist(),), std=(*std.tolist(),))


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


def _advice(data: Dataset, moments: Moments, scale: str, log: bool) -> list[str]:
    names, advice = data.features, []
    amounts = moments.high - moments.low > 1  # the logarithm does nothing for flags and shares
    skewed = np.flatnonzero((moments.skewness > _HEAVY_SKEW) & amounts)
    if len(skewed) and not log:
        advice.append(
            f"Heavily skewed: {listing([names[j] for j in skewed], 5)}. A few large values "
            "will decide the clusters; --log evens them out."
        )
    variance, top = moments.variance, int(moments.variance.argmax())
    share = variance[top] / (variance.sum() or 1)
    if scale == "none" and len(names) > 1 and share > (0.9 if len(names) == 2 else 0.75):
        advice.append(
            f"{names[top]} has {share:.0%} of the variance, so the other features hardly count; "
            "--scale standard weighs them alike."
        )
    return advice
