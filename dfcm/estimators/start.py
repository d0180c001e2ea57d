"""Divide and conquer by itself."""

from itertools import chain
from typing import Any

import numpy as np

from dfcm.docstrings import documented
from dfcm.engine import open_rows
from dfcm.estimators import checks
from dfcm.estimators.fcm import FuzzyCMeans
from dfcm.fit import predict
from dfcm.start import divide
from dfcm.start.matching import Matching


@documented
def divide_and_conquer(
    X: Any,
    n_clusters: Any,
    *,
    n_repeats: int = 1,
    subset_init: str = "swap",
    matching: str = "mutual",
    sample_weight: Any = None,
    **parameters: Any,
) -> Matching:
    """The global start of `FuzzyCMeans`, with the distance, local and global matrices behind it.

    With the same parameters and `random_state`, it is that fit's `start_`.

    Parameters
    ----------
    $X
    n_clusters : int, "auto" or a range of counts
        As in `FuzzyCMeans`.
    n_repeats : int, default=1
        Draw the subsets this many times, and keep the start with the lowest objective on all rows.
    subset_init : {"swap", "k-means++", "random"}, default="swap"
        How FCM starts on each subset. "swap" is k-means++ improved by swap search.
    matching : {"mutual", "paper"}, default="mutual"
        "mutual" joins the subsets through the best one, and averages only centres that are each
        other's nearest. "paper" joins them in a chain, and averages all.
    $sample_weight
    **parameters
        Those of `FuzzyCMeans`: m, n_subsets, subset_size, metric, noise and random_state.

    Returns
    -------
    Matching
        The weighted means as `centers`, and the matrices.

    Notes
    -----
    ``subset_init="random", matching="paper", subset_size=None`` is the method as published, except
    that FCM on each subset begins on a sample.

    References
    ----------
    Yan Junmei, "A Distributed Fuzzy Clustering Method", Journal of Shanxi Datong University, 2011.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dfcm import FuzzyCMeans, divide_and_conquer
    >>> X = load_iris().data
    >>> start = divide_and_conquer(X, 3, random_state=0)
    >>> start.distance_matrices[0, 1].shape, start.local_matrices[0, 1].shape
    ((3, 3), (3, 2))
    >>> FuzzyCMeans(3, init=start.centers).fit(X).converged_
    True
    """
    checks.integer("n_repeats", n_repeats, 1)
    checks.option("subset_init", subset_init, ["swap", "k-means++", "random"])
    checks.option("matching", matching, ["mutual", "paper"])
    settings = FuzzyCMeans(n_clusters, **parameters)
    settings._check_parameters()
    rng = np.random.default_rng(checks.seed(settings.random_state))
    X = checks.data(settings, X, reset=True)
    settings._check_room(checks.most_rows(X), X.shape[1])
    with checks.naming_columns(settings), open_rows(X, sample_weight) as rows:
        pilot = settings._pilot(rows, rng)
        plan = settings._plan(rows)._replace(subset_init=subset_init, matching=matching)
        start = divide.divide_and_conquer(rows, pilot, plan, rng)
        if n_repeats == 1:
            return start.matching
        # Objectives compare only at one count, m and noise distance, and over the same rows.
        model, kept = start.model, rows.seen(excluded=start.subsets.outliers)
        plan = plan._replace(counts=len(model.centers), m=model.m, noise=model.noise)
        repeats = (divide.divide_and_conquer(rows, pilot, plan, rng) for _ in range(n_repeats - 1))
        starts = chain([start], repeats)
        return min(starts, key=lambda start: predict.tally(kept, start.model, False)[0]).matching
