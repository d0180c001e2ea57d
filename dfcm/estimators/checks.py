"""Checking parameters and data, with errors that give the rule and the value."""

import math
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, check_random_state, validate_data

from dfcm.engine import is_lazy
from dfcm.engine.memory import fits_in_memory, free_memory
from dfcm.kernels.blocks import InfiniteValue
from dfcm.start.subsets import FEWEST_SUBSETS

MOST_CLUSTERS = 10_000


def number(
    name: str, value: Any, least: float, *, above: bool = False, words: Collection[Any] = ()
) -> None:
    finite = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    valid = finite and (value > least if above else value >= least)
    _require(name, value, valid, f"a number {'above' if above else 'of at least'} {least}", words)


def share(name: str, value: Any) -> None:
    valid = isinstance(value, Real) and 0 <= float(value) <= 1
    _require(name, value, valid, "a number from 0 to 1", ())


def integer(
    name: str, value: Any, least: int, most: float = math.inf, *, words: Collection[Any] = ()
) -> None:
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
    _require(name, value, whole and least <= int(value) <= most, f"an integer {bounds}", words)


def option(name: str, value: Any, words: Collection[Any]) -> None:
    _require(name, value, False, None, words)


def _require(name: str, value: Any, valid: bool, rule: str | None, words: Collection[Any]) -> None:
    if not valid and not (isinstance(value, str | bool | np.bool_ | None) and value in words):
        allowed = " or ".join(filter(None, [rule, *map(repr, words)]))
        raise ValueError(f"{name} must be {allowed}; got {value!r}.")


def unless_auto(value: float | str) -> float | None:
    """A number that was given, or None where the data is to decide."""
    return None if isinstance(value, str) else float(value)


def counts(n_clusters: Any, fewest: int = 1) -> int | list[int] | None:
    """One count, the counts to choose from, or None for "auto"."""
    if isinstance(n_clusters, str) or not isinstance(n_clusters, Sequence | np.ndarray):
        integer("n_clusters", n_clusters, 1, MOST_CLUSTERS, words=["auto"])
        return None if isinstance(n_clusters, str) else int(n_clusters)
    if not len(n_clusters):
        raise ValueError(f"n_clusters must hold at least one count; got {n_clusters!r}.")
    for c in n_clusters:
        integer("Each count in n_clusters", c, fewest, MOST_CLUSTERS)
    return sorted({int(c) for c in n_clusters})


def counts_to_try(n_clusters: Any, n_rows: int, most: int) -> list[int]:
    """The counts that are asked, or for "auto" those up to the root of the rows and to `most`."""
    asked, most = counts(n_clusters), max(2, min(math.isqrt(n_rows), most))
    return [asked] if isinstance(asked, int) else asked or list(range(2, most + 1))


def initial_centers(given: Any, n_clusters: Any, n_features: int, name: str = "init") -> Any:
    given = given._model.plain.centers if hasattr(given, "_model") else given
    centers = check_array(given, dtype=np.float64, ensure_2d=False, input_name=name)
    if centers.shape != (n_clusters, n_features):
        raise ValueError(
            f"{name} must have the shape (n_clusters, n_features) = "
            f"({n_clusters!r}, {n_features}); got {centers.shape}."
        )
    return centers


def room(what: str, n_values: int, n_distances: int = 0) -> None:
    """Refuse a model that could not fit in memory, with its working copies and its tables."""
    if not fits_in_memory(needed := 80 * n_values + 8 * n_distances):
        raise ValueError(
            f"{what} would need about {needed / 1e9:,.1f} GB; the limit is the "
            f"{free_memory() / 1e9:,.1f} GB that this process has free. "
            "Use fewer features or clusters."
        )


def distances_between(n_clusters: int, n_subsets: int | str) -> int:
    """How many the start keeps: a table for each pair of subsets, and two to work in."""
    pairs = math.comb(FEWEST_SUBSETS if isinstance(n_subsets, str) else n_subsets, 2)
    return (pairs + 2) * n_clusters**2


def most_rows(X: Any) -> int:
    """The number of rows, or no bound where only computing would tell."""
    return X.shape[0] if isinstance(X.shape[0], Integral) else sys.maxsize  # type: ignore[return-value]


def seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31 - 1))
    integer("random_state", random_state, 0)
    return int(random_state)


def data(estimator: Any, X: Any, *, reset: bool, names: bool = True) -> Any:
    """X in a form that the engine takes, without computing or copying what is already in one."""
    stand_in = X
    if is_lazy(X) and hasattr(X, "map_partitions") and X.ndim == 2:
        stand_in = X._meta
    elif is_lazy(X):
        if X.ndim != 2 or not X.shape[1] > 0 or X.dtype.kind not in "fiub":
            raise ValueError(
                "X must hold real numbers in 2 dimensions, with a known number of columns; got a "
                f"Dask collection of {X.ndim} dimensions and dtype {X.dtype}."
            )
        stand_in = np.empty((0, X.shape[1]))
    elif not _is_ready(X):
        sparse = "csr" if estimator.__sklearn_tags__().input_tags.sparse else False
        X = check_array(X, accept_sparse=sparse, ensure_all_finite=False, estimator=estimator)
        stand_in = stand_in if hasattr(stand_in, "columns") else X
    if not reset and not names and not hasattr(stand_in, "columns"):
        return X  # the kernels check the width
    unnamed = type(stand_in) is np.ndarray and not hasattr(estimator, "feature_names_in_")
    if reset or not unnamed or stand_in.shape[1] != estimator.n_features_in_:
        # Skipped where it has nothing to check, as it takes longer than one prediction.
        validate_data(estimator, stand_in, reset=reset, skip_check_array=True)
    if hasattr(stand_in, "iloc"):
        _numeric_columns(stand_in)
    return X


def _is_ready(X: Any) -> bool:
    plain = isinstance(X, np.ndarray) and not isinstance(X, np.matrix) and X.dtype.kind in "fiub"
    return (plain or hasattr(X, "iloc")) and X.ndim == 2 and 0 not in X.shape


def _numeric_columns(frame: Any) -> None:
    for position, (name, dtype) in enumerate(frame.dtypes.items()):
        if dtype.kind in "fiub" or dtype.type is Decimal:
            continue
        try:
            if not isinstance(dtype, np.dtype) or dtype.kind != "O":
                raise TypeError(dtype)
            frame.iloc[:, position].dropna().astype(float)
        except (TypeError, ValueError):
            raise ValueError(f"X must hold numbers only; column {name!r} is {dtype}.") from None


@contextmanager
def naming_columns(estimator: Any) -> Iterator[None]:
    try:
        yield
    except InfiniteValue as error:
        names = getattr(estimator, "feature_names_in_", range(estimator.n_features_in_))
        raise ValueError(error.naming(names[error.column])) from None
