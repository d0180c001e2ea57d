"""Validity indices of a fitted estimator on some rows, from one pass in bounded memory.

Each function takes `(estimator, X, sample_weight=None)`; `evaluate` gives all from the same pass.
Only PBMF, which measures distances to the mean row, needs a light pass for that mean beforehand.
In the formulas u is a membership, d the distance from a row to a centre, v a centre, x̄ the mean
row, n the number of rows, c the number of clusters and J = Σ u^m d². Sums are weighted, and leave
out rows labelled -1. d is Euclidean for `KMFCM` too, and d² = 1 - cos under the cosine.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from dfcm.fit.refine import mean_row
from dfcm.selection import validity

if TYPE_CHECKING:
    from dfcm.estimators.base import FuzzyClusterer

#: For each index, whether "higher" or "lower" is better.
BETTER: dict[str, str] = {}


def evaluate(estimator: "FuzzyClusterer", X: Any, sample_weight: Any = None) -> dict[str, float]:
    """Every index, by name."""
    return _evaluate(estimator, X, sample_weight, list(BETTER))


def _evaluate(
    estimator: "FuzzyClusterer", X: Any, sample_weight: Any, names: list[str]
) -> dict[str, float]:
    with estimator._rows(X, sample_weight, names=False) as rows:
        model = estimator._model
        mean = mean_row(rows, model)[0] if "pbmf" in names else None
        indices = validity.Indices(model, rows.sum(partial(validity.piece_sums, model, mean=mean)))
    return {name: validity.quietly(getattr(indices, name)) for name in names}


def _index(name: str, better: str, formula: str) -> Callable[..., float]:
    def index(estimator: "FuzzyClusterer", X: Any, sample_weight: Any = None) -> float:
        return _evaluate(estimator, X, sample_weight, [name])[name]

    BETTER[name] = better
    index.__name__ = index.__qualname__ = name
    index.__doc__ = f"{formula} {better.capitalize()} is better."
    return index


partition_coefficient = _index("partition_coefficient", "higher", "Σ u² / n, from 1/c to 1.")
modified_partition_coefficient = _index(
    "modified_partition_coefficient", "higher", "(c PC - 1) / (c - 1), from 0 to 1."
)
partition_entropy = _index("partition_entropy", "lower", "-Σ u ln u / n, from 0 to ln c.")
xie_beni = _index("xie_beni", "lower", "J / (n min |v_i - v_k|²).")
fukuyama_sugeno = _index("fukuyama_sugeno", "lower", "J - Σ u^m |v - x̄|².")
kwon = _index("kwon", "lower", "(J + Σ |v - x̄|² / c) / min |v_i - v_k|².")
pbmf = _index(
    "pbmf",
    "higher",
    "(E max |v_i - v_k| / (c Σ u^m d))², where E sums the rows' distances to x̄.",
)
davies_bouldin = _index(
    "davies_bouldin",
    "lower",
    "The mean over i of max (s_i + s_k) / |v_i - v_k|, where s is the mean d of a cluster's rows.",
)
calinski_harabasz = _index(
    "calinski_harabasz",
    "higher",
    "B (n - c) / (W (c - 1)), from the labels' between and within sums of squares.",
)
fuzzy_silhouette = _index(
    "fuzzy_silhouette",
    "higher",
    "The mean of (b - a) / max(a, b), weighted by the margin between a row's two largest "
    "memberships, where a is d to its own centre and b to the nearest other.",
)
gd = _index("gd", "lower", "0.6 J / n + 0.4 / mean |v_i - v_k|².")
