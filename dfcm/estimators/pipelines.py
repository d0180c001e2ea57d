"""A fitted Pipeline as its last step, and the rows that reach it."""

from __future__ import annotations

from copy import copy
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from dfcm.estimators.base import FuzzyClusterer


def last_step(model: Any) -> FuzzyClusterer:
    """The dfcm estimator itself, or the one that ends a Pipeline."""
    while hasattr(model, "steps"):
        model = model.steps[-1][1]
    if not hasattr(model, "_rows"):
        raise TypeError(
            "Expected a dfcm estimator, or a Pipeline that ends in one; got "
            f"{type(model).__name__}."
        )
    estimator: FuzzyClusterer = model
    return estimator


def unwrapped(model: Any, X: Any) -> tuple[FuzzyClusterer, Any]:
    """The estimator, with the features' names where the steps know them, and X as it gets it."""
    estimator, names = last_step(model), None
    while hasattr(model, "steps"):
        if len(model.steps) > 1:
            X, names = model[:-1].transform(X), _names_out(model[:-1])
        model = model.steps[-1][1]
    if names is not None and not hasattr(estimator, "feature_names_in_"):
        estimator = copy(estimator)
        estimator.feature_names_in_ = names
    return estimator, X


def dropped_columns(model: Any, columns: list[Any]) -> set[Any]:
    """Those of a frame's columns that a Pipeline's ColumnTransformer leaves out."""
    while hasattr(model, "steps"):
        model = next(step for _, step in model.steps if step not in (None, "passthrough"))
    dropped, used = set[Any](), set[Any]()
    for _, transformer, selected in getattr(model, "transformers_", ()):
        places = np.atleast_1d(selected) if not isinstance(selected, slice) else None
        if places is not None and len(places):
            names = places if places.dtype.kind in "OU" else np.array(columns, object)[places]
            (dropped if transformer == "drop" else used).update(names)
    return dropped - used


def _names_out(steps: Any) -> Any:
    try:
        names = [str(name) for name in steps.get_feature_names_out()]
    except AttributeError:  # a step does not tell
        return None
    short = [name.split("__", 1)[-1] for name in names]  # without the transformer's name
    return np.array(short if len(set(short)) == len(short) else names, object)
