"""`init=fitted`: what a fit takes over from an earlier one."""

from __future__ import annotations

from copy import copy
from inspect import signature
from typing import Any

from sklearn.base import BaseEstimator

_DECIDING = (
    "n_clusters",
    "m",
    "metric",
    "metric_params",
    "noise",
    "distance",
    "covariance_type",
    "typicality_weight",
)


def is_estimator(init: Any) -> bool:
    return isinstance(init, BaseEstimator)


def settled(fitted: Any) -> dict[str, Any]:
    """The parameters that say what kind of clusters it has, with its choices in place of "auto"."""
    given = fitted.get_params()
    return {name: getattr(fitted, f"{name}_", given[name]) for name in _DECIDING if name in given}


def inherited(estimator: Any) -> dict[str, Any]:
    """The values that the model in `init` gives to parameters that were left at their defaults."""
    earlier, defaults = estimator.init, signature(type(estimator)).parameters
    if not is_estimator(earlier):
        return {}
    if "_model" not in vars(earlier):
        raise ValueError(
            "init must be a fitted dfcm estimator, such as the last step of a fitted Pipeline; got "
            f"{'an unfitted' if hasattr(earlier, '_rows') else 'a'} {type(earlier).__name__}."
        )
    values = {name: value for name, value in settled(earlier).items() if name in defaults}
    if type(earlier) is not type(estimator) and not (earlier._HAS_MEANS and estimator._HAS_MEANS):
        # Between these kinds, m and most metrics do not mean the same.
        kept = ["n_clusters", "metric"] if _is(values.get("metric"), "cosine") else ["n_clusters"]
        values = {name: values[name] for name in kept}
    own = {name: getattr(estimator, name) for name in values}
    c = own.pop("n_clusters")
    if not any(
        _is(c, allowed)
        for allowed in (values["n_clusters"], "auto", defaults["n_clusters"].default)
    ):
        raise ValueError(
            f"n_clusters must be left out, or be the {earlier.n_clusters_} of the model that the "
            f"fit goes on from; got {c!r}."
        )
    given = {name for name, value in own.items() if not _is(value, defaults[name].default)}
    given |= {"metric_params"} if "metric" in given else set()
    # A copy, since the model may be the one that is about to change.
    return {name: values[name] for name in values.keys() - given} | {"init": copy(earlier)}


def _is(value: Any, other: Any) -> bool:
    return not hasattr(value, "__array_function__") and bool(value == other)
