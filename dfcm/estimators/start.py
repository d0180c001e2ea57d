"""Divide and conquer by itself."""

from typing import Any

import numpy as np

from dfcm.algorithms import divide, predict
from dfcm.algorithms.matching import Matching
from dfcm.algorithms.refine import placed
from dfcm.engine import open_rows
from dfcm.estimators import checks
from dfcm.estimators.fcm import FuzzyCMeans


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

    Parameters
    ----------
    X, sample_weight
        As in `FuzzyCMeans.fit`.
    n_clusters, **parameters
        As in `FuzzyCMeans`: `m`, `n_subsets`, `subset_size`, `metric`, `noise`, `random_state`.
    n_repeats : int, default=1
        Draw the subsets this many times, and keep the start with the lowest objective on all rows.
    subset_init : {"swap", "k-means++", "random"}, default="swap"
        How FCM starts on each subset. "swap" is k-means++ improved by swap search.
    matching : {"mutual", "paper"}, default="mutual"
        "mutual" joins the subsets through the best one, and averages only centres that are each
        other's nearest. "paper" joins them in a chain, and averages all.
    """
    checks.integer("n_repeats", n_repeats, 1)
    checks.option("subset_init", subset_init, ["swap", "k-means++", "random"])
    checks.option("matching", matching, ["mutual", "paper"])
    settings = FuzzyCMeans(n_clusters, **parameters)
    settings._check_parameters()
    plan = divide.Plan(settings.n_subsets, settings.subset_size, subset_init, matching)
    rng = np.random.default_rng(checks.seed(settings.random_state))
    X = checks.data(settings, X, reset=True)
    with checks.naming_columns(settings), open_rows(X, sample_weight) as rows:
        found, like, _ = settings._survey(rows, rng)
        starts = (divide.divide_and_conquer(found, like.m, plan, rng) for _ in range(n_repeats))
        if n_repeats == 1:
            return next(starts)
        return min(
            starts, key=lambda s: predict.tally(found.rows, placed(like, s.centers), False)[0]
        )
