"""Validity indices of a fitted estimator on some rows, from one pass in bounded memory.

The distance d is Euclidean for ellipsoids too, and d² = 1 - cos under the cosine. For medoids and
many prototypes, only the silhouette uses the model's own distance. `GathGeva` counts as m = 2.

Each index also serves as scikit-learn's `scoring=`: there it ignores `y`, and changes its sign if
lower is better.
"""

import sys
from collections.abc import Callable
from functools import partial
from textwrap import fill, indent
from typing import Any

import numpy as np

from dfcm.arrays import Array
from dfcm.docstrings import documented
from dfcm.engine import Block
from dfcm.estimators import checks
from dfcm.estimators.pipelines import unwrapped
from dfcm.fit import predict
from dfcm.fit.refine import mean_row
from dfcm.inspection.sample import rows_at
from dfcm.models import Model
from dfcm.selection import criteria, validity

__all__ = [
    "calinski_harabasz",
    "core_rows",
    "davies_bouldin",
    "evaluate",
    "fukuyama_sugeno",
    "fuzzy_silhouette",
    "gd",
    "kwon",
    "modified_partition_coefficient",
    "overlap",
    "partition_coefficient",
    "partition_entropy",
    "pbmf",
    "xie_beni",
]

#: For each index, whether "higher" or "lower" is better.
BETTER: dict[str, str] = {}

_INDEX = """{summary}

::

{formula}

Here u is a membership, v a centre, d the distance from a row x to a centre, x̄ the mean
row, n the number of rows, c that of clusters, and J = Σ uᵐ d². Sums are weighted, and
leave out rows labelled -1.

Parameters
----------
$estimator
$rows
$sample_weight

Returns
-------
float
    The {better}, the better.

References
----------
{source}
"""


@documented
def evaluate(estimator: Any, X: Any, sample_weight: Any = None) -> dict[str, float]:
    """Every validity index, from the same pass over the rows.

    Parameters
    ----------
    $estimator
    $rows
    $sample_weight

    Returns
    -------
    dict of str to float
        By the names of their functions.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dfcm import FuzzyCMeans, metrics
    >>> X = load_iris().data
    >>> round(metrics.evaluate(FuzzyCMeans(3).fit(X), X)["partition_coefficient"], 2)
    0.78
    """
    return _evaluate(estimator, X, sample_weight, list(BETTER))


def _evaluate(estimator: Any, X: Any, sample_weight: Any, names: list[str]) -> dict[str, float]:
    estimator, X = unwrapped(estimator, X)
    with estimator._rows(X, sample_weight, names=False) as rows:
        model = estimator._model
        mean = mean_row(rows, model)[0] if "pbmf" in names else None
        indices = validity.Indices(model, rows.sum(partial(validity.piece_sums, model, mean=mean)))
    return {name: validity.quietly(getattr(indices, name)) for name in names}


@documented
def overlap(estimator: Any, X: Any, sample_weight: Any = None) -> Array:
    """How much each pair of clusters overlaps.

    Parameters
    ----------
    $estimator
    $rows
    $sample_weight

    Returns
    -------
    ndarray of shape (n_clusters, n_clusters)
        In line i, the share of cluster i's membership that its rows give to each cluster k. That is
        the sum of the rows' memberships in i times those in k, scaled so that the line sums to 1.
        Mfuzz's `overlap` is its transpose.
    """
    estimator, X = unwrapped(estimator, X)
    with estimator._rows(X, sample_weight, names=False) as rows:
        products = rows.sum(partial(_membership_products, estimator._model))
    totals = products.sum(axis=1, keepdims=True)
    return products / np.where(totals > 0, totals, 1)  # type: ignore[no-any-return]


@documented
def core_rows(estimator: Any, X: Any, min_membership: float = 0.5) -> Any:
    """The rows that clearly belong to their cluster, as Mfuzz's `acore` gives them.

    Parameters
    ----------
    $estimator
    $rows
    min_membership : float, default=0.5
        The least that a row must have in its cluster.

    Returns
    -------
    pandas.DataFrame
        Of `cluster` and `membership`, sorted by both, with the highest first. Its index is that of
        X, or else the rows' positions.
    """
    import pandas as pd

    checks.share("min_membership", min_membership)
    estimator, features = unwrapped(estimator, X)
    with estimator._rows(features, None, names=False) as rows:
        parts = rows.sum(partial(_core_of_piece, estimator._model, min_membership))
        numbers, labels, top = map(np.concatenate, zip(*parts, strict=True))
        index = rows_at(X, numbers, rows.n_rows, "X").index if hasattr(X, "iloc") else numbers
    frame = pd.DataFrame({"cluster": labels, "membership": top}, index)
    return frame.iloc[np.lexsort([-top, labels])]


def _membership_products(model: Model, piece: Block) -> Array:
    u = np.nan_to_num(predict.assigned(piece.values, model)[1], copy=False)
    weighted = u if piece.weights is None else u * piece.weights[:, None]
    return weighted.T @ u  # type: ignore[no-any-return]


def _core_of_piece(model: Model, least: float, piece: Block) -> list[tuple[Array, ...]]:
    labels, memberships = predict.assigned(piece.values, model)
    rows, own = predict.in_cores(labels, memberships, least)
    return [(piece.start + rows, labels[rows], own)]


def _index(name: str, summary: str, formula: str, source: str) -> Callable[..., float]:
    def index(estimator: Any, X: Any, sample_weight: Any = None) -> float:
        # scikit-learn maximises a scorer and gives it y in the third place. Only the caller tells
        # such a call from one with weights.
        if sys._getframe(1).f_globals.get("__name__", "").startswith("sklearn."):
            return _evaluate(estimator, X, None, [name])[name] * criteria.sign(name)
        return _evaluate(estimator, X, sample_weight, [name])[name]

    BETTER[name] = better = criteria.BETTER[name]
    index.__name__ = index.__qualname__ = name
    formula = indent(fill(formula, 72), "    ")
    index.__doc__ = _INDEX.format(summary=summary, formula=formula, better=better, source=source)
    return documented(index)


partition_coefficient = _index(
    "partition_coefficient",
    "How crisp the memberships are, from 1/c to 1.",
    "PC = Σ u² / n",
    'J. C. Bezdek, "Cluster validity with fuzzy sets", 1974.',
)
modified_partition_coefficient = _index(
    "modified_partition_coefficient",
    "The partition coefficient PC on a scale from 0 to 1, whatever the count.",
    "(c PC - 1) / (c - 1)",
    'R. N. Davé, "Validating fuzzy partitions obtained through c-shells clustering", 1996.',
)
partition_entropy = _index(
    "partition_entropy",
    "How evenly rows are shared among the clusters, from 0 to ln c.",
    "-Σ u ln u / n",
    "J. C. Bezdek, Pattern Recognition with Fuzzy Objective Function Algorithms, 1981.",
)
xie_beni = _index(
    "xie_beni",
    "The spread within clusters, over the gap between the two closest centres.",
    "J / (n min ‖vᵢ - vₖ‖²)",
    'X. L. Xie and G. Beni, "A validity measure for fuzzy clustering", 1991.',
)
fukuyama_sugeno = _index(
    "fukuyama_sugeno",
    "The spread within clusters, less that of the centres.",
    "J - Σ uᵐ ‖v - x̄‖²",
    "Fukuyama and Sugeno, 1989.",
)
kwon = _index(
    "kwon",
    "Xie and Beni's index, with a penalty that keeps it from favouring many clusters.",
    "(J + Σ ‖v - x̄‖² / c) / min ‖vᵢ - vₖ‖²",
    "Kwon, 1998.",
)
pbmf = _index(
    "pbmf",
    "Rewards few, tight clusters that lie far apart. It takes a further light pass, for x̄.",
    "(Σ ‖x - x̄‖ max ‖vᵢ - vₖ‖ / (c Σ uᵐ d))²",
    'M. K. Pakhira, S. Bandyopadhyay and U. Maulik, "Validity index for crisp and fuzzy clusters", '
    "2004.",
)
davies_bouldin = _index(
    "davies_bouldin",
    "How close each cluster is to its worst neighbour, for their widths.",
    "The mean over i of max (sᵢ + sₖ) / ‖vᵢ - vₖ‖, where s is the mean d of a cluster's own rows. "
    "scikit-learn takes those rows' means for v.",
    'D. L. Davies and D. W. Bouldin, "A cluster separation measure", 1979.',
)
calinski_harabasz = _index(
    "calinski_harabasz",
    "The variance between clusters over that within them, from the labels alone.",
    "B (n - c) / (W (c - 1)), where B and W are the sums of squares between and within. Here n is "
    "the rows or their weight, whichever is more.",
    'T. Caliński and J. Harabasz, "A dendrite method for cluster analysis", 1974.',
)
fuzzy_silhouette = _index(
    "fuzzy_silhouette",
    "How much nearer rows are to their own centre than to the next, up to 1.",
    "The mean of (b - a) / max(a, b), where a is d to a row's own centre and b to the nearest "
    "other. Each row weighs the margin between its two largest u.",
    'R. J. G. B. Campello and E. R. Hruschka, "A fuzzy extension of the silhouette width criterion '
    'for cluster analysis", 2006.',
)
gd = _index(
    "gd",
    "The index by which KM-FCM's paper chooses the count.",
    "0.6 J / n + 0.4 / mean ‖vᵢ - vₖ‖²",
    "Zu Zhiwen and Li Qin, Journal of Hebei University of Science and Technology 39(2), 2018.",
)
