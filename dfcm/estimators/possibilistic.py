"""Possibilistic fuzzy c-means: typicalities beside the memberships."""

import os
from functools import partial
from typing import Any

import numpy as np

from dfcm.docstrings import documented
from dfcm.engine import Rows
from dfcm.estimators import checks
from dfcm.estimators.checkpoint import State
from dfcm.estimators.fcm import FuzzyCMeans
from dfcm.findings import Finding
from dfcm.fit import local
from dfcm.fit.refine import Progress
from dfcm.models import CosinePossibilistic, Model, Possibilistic
from dfcm.start import variants
from dfcm.start.divide import subsets_for

_MODELS = {"euclidean": Possibilistic, "cosine": CosinePossibilistic}


@documented
class PossibilisticFCM(FuzzyCMeans):
    """Fuzzy c-means that also says how typical each row is of each cluster.

    Memberships sum to one, so an outlier has them too. A typicality depends on one cluster alone,
    and is near 0 for all of them at an outlier. Outliers hardly move the centres.

    At a distance d from a centre the typicality is 1 / (1 + (d / r)^(2 / (m - 1))), where r is that
    cluster's radius. Under the cosine, d and r are squares already.

    Parameters
    ----------
    $n_clusters
    typicality_weight : float or "auto", default="auto"
        How hard typicalities pull on the centres, where memberships pull by 1: the paper's b / a.
        "auto" is 1, or lower where centres would draw together at 1.
    m : float above 1 or "auto", default="auto"
        The fuzzifier, of both memberships and typicalities: the paper's m and η.
    init : {"divide-and-conquer", "k-means++", "random"}, centres or a fitted estimator
        As in `FuzzyCMeans`, but it first fits a sample from them, to measure the radii.
    $subsets
    metric : {"euclidean", "cosine"}, default="euclidean"
        With "cosine", distances are 1 - cos.
    $max_iter
    $tol
    $running

    Attributes
    ----------
    $centers
    radii_ : ndarray of shape (n_clusters,)
        The distance from each centre at which typicality is a half: about the root mean square
        distance of the cluster's rows.
    typicality_weight_ : float
        The weight that was used.
    $fitted

    References
    ----------
    N. R. Pal, K. Pal, J. M. Keller and J. C. Bezdek, "A possibilistic fuzzy c-means clustering
    algorithm", IEEE Transactions on Fuzzy Systems 13(4), 2005.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dfcm import PossibilisticFCM
    >>> X = load_iris().data
    >>> model = PossibilisticFCM(3, random_state=0).fit(X)
    >>> model.predict_typicality([X[0], [9, 9, 9, 9]]).max(axis=1).round(1)
    array([0.9, 0. ])
    """

    _REFIT_COST = 2.0

    noise = "auto"  # for the start, in which outliers must not take a centre

    def __init__(
        self,
        n_clusters: Any = 8,
        *,
        typicality_weight: float | str = "auto",
        m: float | str = "auto",
        init: Any = "divide-and-conquer",
        n_subsets: int | str = "auto",
        subset_size: int | str | None = "auto",
        metric: str = "euclidean",
        max_iter: int = 300,
        tol: float | str = "auto",
        checkpoint: str | os.PathLike[str] | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.typicality_weight = typicality_weight
        self.m = m
        self.init = init
        self.n_subsets = n_subsets
        self.subset_size = subset_size
        self.metric = metric
        self.max_iter = max_iter
        self.tol = tol
        self.checkpoint = checkpoint
        self.verbose = verbose
        self.random_state = random_state

    @documented
    def predict_typicality(self, X: Any) -> Any:
        """How well each row fits each cluster, whatever the other clusters.

        Parameters
        ----------
        $X

        Returns
        -------
        array of shape (n_rows, n_clusters)
            1 at a centre, a half at its `radii_`, and near 0 far from it. NaN for a row with no
            value. Its kind is that of `predict_proba`'s result.
        """
        return self._table(X, "typicality")

    def _check_parameters(self) -> None:
        checks.option("metric", self.metric, _MODELS)
        checks.number("typicality_weight", self.typicality_weight, 0, words=["auto"])
        super()._check_parameters()

    def _start(self, rows: Rows, rng: np.random.Generator) -> State:
        state = super()._start(rows, rng)
        fuzzy, pilot = state.runs[0].model, state.pilot or self._pilot(rows, rng)
        subsets = state.subsets or subsets_for(
            rows, pilot, fuzzy, local.new_seed(rng), n_drawn=self._plan(rows).n_drawn
        )
        if state.matching is None:  # the radii mean nothing until the centres are in their clusters
            (fuzzy,) = subsets.run(partial(variants.settle, fuzzy))
        b = checks.unless_auto(self.typicality_weight)
        (model,) = subsets.run(partial(variants.add_typicalities, _MODELS[self.metric], fuzzy, b))
        return state._replace(runs=[Progress(model)], subsets=subsets)

    def _diagnose(self, rows: Rows, state: State, model: Model, seed: int) -> list[Finding]:
        found, b = super()._diagnose(rows, state, model, seed), self.typicality_weight
        if isinstance(b, str) or not b or found != [Finding("close_start", {})]:
            return found
        return [Finding("drawn_together", {"typicality_weight": float(b)})]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags
