"""Whether a feature of new rows lies far from where it lay in the fit."""

from __future__ import annotations

from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from dfcm.arrays import Array
from dfcm.encoding import CATEGORY, NUMBER, TIME, Feature
from dfcm.inspection.columns import features_of
from dfcm.text import listing

if TYPE_CHECKING:
    from dfcm.estimators.base import FuzzyClusterer

_SHARES = 0.05, 0.5, 0.95
# A median has moved if it is beyond the fit's middle nine tenths, by this share of their span. A
# few rows vary more, so the second over their number is added.
_MARGIN, _MARGIN_OF_ONE = 0.25, 3
_LATER = 2  # spans more for a time, since new rows are expected to be later
_RESCALED, _RESCALED_OF_ONE = 7, 200  # a span so many times wider or narrower; likewise
_ROWS_FOR_A_SPAN = 10
_SURELY_SOME = 20  # values to be expected, where there is none
_NAMED = 5


def quantiles(values: Array) -> Array:
    """Each feature's 5th, 50th and 95th percentile, and the share of the rows behind them.

    Zeros do not count, as no unit changes them.
    """
    ordered = np.sort(np.where(values == 0, np.nan, values).astype(float), axis=0)
    ordered = np.vstack([ordered, np.full(values.shape[1], np.nan)])  # for a feature without values
    counts = (~np.isnan(ordered)).sum(axis=0)
    ranks = np.rint(np.outer(_SHARES, np.maximum(counts - 1, 0))).astype(int)
    return np.vstack([np.take_along_axis(ordered, ranks, axis=0), counts / max(len(values), 1)])


def quantiles_of_fit(model: FuzzyClusterer) -> Array | None:
    """Those that the command line stored, or else a Gaussian's with the scaling's moments."""
    if hasattr(model, "quantiles_") or not model._steps.mean:
        return getattr(model, "quantiles_", None)
    scores = [NormalDist().inv_cdf(share) for share in _SHARES]
    ones = np.ones(model.n_features_in_)
    return np.vstack([model._steps.restore(np.outer(scores, ones)), 0 * ones])


def drifted(model: FuzzyClusterer, values: Array) -> dict[str, str]:
    """The features of a sample of new raw rows that have drifted, each with its evidence."""
    if (fit := quantiles_of_fit(model)) is None:
        return {}
    new, features = quantiles(values), features_of(model)
    n, kinds = np.maximum(np.rint(new[3] * len(values)), 1), np.array([f.kind for f in features])
    # Amounts are compared by their ratios, so that a hundredth is as far as a hundred times.
    are_amounts = (fit[0] > 0) & (new[1] > 0) & (kinds == NUMBER)
    low, high, median = (
        np.log(v, where=are_amounts, out=v.copy()) for v in (fit[0], fit[2], new[1])
    )
    margin = _MARGIN + _MARGIN_OF_ONE / n + _LATER * (kinds == TIME)
    margin *= np.where(high > low, high - low, 1)
    moved = (median < low - margin) | (median > high + margin)
    narrow, wide = np.sort([fit[2] - fit[0], new[2] - new[0]], axis=0)
    rescaled = (narrow > 0) & (wide > (_RESCALED + _RESCALED_OF_ONE / n) * narrow)
    rescaled &= (n >= _ROWS_FOR_A_SPAN) & (kinds == NUMBER)  # a month's dates fill a narrow span
    vanished = (new[3] == 0) & (fit[3] * len(values) >= _SURELY_SOME)
    found = {}
    for j in np.flatnonzero((moved | rescaled | vanished) & (kinds != CATEGORY)):
        now, then = (_usual(features[j], own[:, j]) for own in (new, fit))
        found[features[j].name] = f"{now}, and in the fit {then}"
    return found


def _usual(feature: Feature, own: Array) -> str:
    low, median, high = map(feature.text, own[:3])
    return "all zeros or gaps" if np.isnan(own[1]) else f"about {median} (mostly {low} to {high})"


def drift_warnings(found: dict[str, str]) -> list[str]:
    first, rest = list(found)[:_NAMED], list(found)[_NAMED:]
    sentences = [
        f"{name} has drifted far from the training data: it is {found[name]}. Check its source and "
        "its units."
        for name in first
    ]
    if rest:
        sentences.append(f"These have drifted too: {listing(rest)}.")
    return sentences
