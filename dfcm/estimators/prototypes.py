"""Many prototypes, joined into clusters of any shape."""

import os
import sys
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from dfcm.docstrings import documented
from dfcm.engine import Rows
from dfcm.engine.sample import Sample
from dfcm.estimators import checks
from dfcm.estimators.base import FuzzyClusterer
from dfcm.estimators.checkpoint import State
from dfcm.findings import Finding
from dfcm.fit.refine import Progress
from dfcm.models import HARD, Euclidean, Model
from dfcm.selection import diagnosis, joining
from dfcm.selection.count import are_codes
from dfcm.start import variants
from dfcm.start.divide import Plan, divide_and_conquer
from dfcm.start.pilot import Pilot, draw_pilot
from dfcm.start.subsets import FEWEST_SUBSETS

# Cells must be narrower than the gaps between clusters, and their cost grows with their number.
_MOST_PROTOTYPES, _ROWS_PER_PROTOTYPE, _PER_CLUSTER = 600, 2, 4
_SUBSET_ROWS = 8  # for each prototype: cells need only cover the rows, not fit them well
_LINKED_ROWS = 10  # for each prototype, or up to twice as many
_MOST_COUNTS = 30  # that "auto" tries


@documented
class MultiPrototypeFCM(FuzzyClusterer):
    """Clusters of any shape, such as rings, bands and spirals.

    Divide and conquer places many prototypes, and those whose rows are neighbours are joined. A
    cluster's membership is the sum of its prototypes' in FCM.

    Parameters
    ----------
    n_clusters : int, "auto" or a range of counts, default=8
        "auto" tries up to 30, and takes the count after which a further cut costs most.
    n_prototypes : int or "auto", default="auto"
        "auto" is half of the rows, up to 600 or four for each cluster. Long thin clusters that lie
        close together need more. Prototypes that win no row are dropped.
    m : float above 1 or "auto", default="auto"
        The fuzzifier. "auto" is about 1 + 1/d for rows that fill d dimensions.
    init : "divide-and-conquer" or a fitted MultiPrototypeFCM
        From a fitted one, the fit moves its prototypes and keeps their clusters.
    $subsets
    $max_iter
    tol : float, default=0.05
        Stop once no cluster's centre moves by this share of the data's spread.
    $running

    Attributes
    ----------
    prototypes_ : ndarray of shape (n_prototypes, n_features)
        The prototypes, whose matching is in `start_`.
    prototype_labels_ : ndarray of shape (n_prototypes,)
        Each prototype's cluster.
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        Each cluster's mean, which may lie outside it. `predict` and `transform` do not use it.
    $fitted

    References
    ----------
    M. Gagolewski, M. Bartoszuk and A. Cena, "Genie: a new, fast, and outlier-resistant
    hierarchical clustering algorithm", Information Sciences 363, 2016.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn.metrics import adjusted_rand_score
    >>> from dfcm import MultiPrototypeFCM
    >>> X, y = make_moons(1000, noise=0.05, random_state=0)
    >>> adjusted_rand_score(y, MultiPrototypeFCM(2, random_state=0).fit_predict(X))
    1.0
    """

    _REFIT_COST = 8.0
    _HAS_MEANS = False

    def __init__(
        self,
        n_clusters: Any = 8,
        *,
        n_prototypes: int | str = "auto",
        m: float | str = "auto",
        init: Any = "divide-and-conquer",
        n_subsets: int | str = "auto",
        subset_size: int | str | None = "auto",
        max_iter: int = 300,
        tol: float = 0.05,
        checkpoint: str | os.PathLike[str] | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_prototypes = n_prototypes
        self.m = m
        self.init = init
        self.n_subsets = n_subsets
        self.subset_size = subset_size
        self.max_iter = max_iter
        self.tol = tol
        self.checkpoint = checkpoint
        self.verbose = verbose
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        checks.number("tol", self.tol, 0)
        checks.number("m", self.m, 1, above=True, words=["auto"])
        fewest = self._counts(0)[-1]
        checks.integer(
            "n_prototypes", self.n_prototypes, fewest, checks.MOST_CLUSTERS, words=["auto"]
        )
        if not isinstance(self.init, str | MultiPrototypeFCM):
            raise ValueError(
                "init must be left out, or be a fitted MultiPrototypeFCM: centres say nothing of a "
                "cluster's shape."
            )

    def _check_room(self, n_rows: int, n_features: int) -> None:
        k = self._n_prototypes(n_rows)
        distances = checks.distances_between(k, self.n_subsets) + 8 * k * k
        checks.room(f"{k:,} prototypes of {n_features:,} features", k * n_features, distances)

    def _counts(self, n_rows: int) -> list[int]:
        return checks.counts_to_try(self.n_clusters, n_rows, _MOST_COUNTS)

    def _n_prototypes(self, n_rows: int) -> int:
        if not isinstance(self.n_prototypes, str):
            return min(int(self.n_prototypes), n_rows)
        by_rows = min(n_rows // _ROWS_PER_PROTOTYPE, _MOST_PROTOTYPES)
        return min(max(by_rows, _PER_CLUSTER * self._counts(n_rows)[-1]), n_rows)

    def _pilot(self, rows: Rows, rng: np.random.Generator) -> Pilot:
        size = _LINKED_ROWS * max(self._n_prototypes(rows.n_rows), _MOST_PROTOTYPES)
        return draw_pilot(rows, Euclidean, self._counts(0)[0], 1, rng, size)

    def _start(self, rows: Rows, rng: np.random.Generator) -> State:
        pilot, m = self._pilot(rows, rng), checks.unless_auto(self.m)
        if not isinstance(self.init, str):
            runs = [Progress(self.init._model.with_m(m or self.init.m_))]
            return State(runs, pilot.spread, rows.view.excluded, pilot.findings, {}, pilot)

        n = pilot.n_informative
        counts, found = self._counts(n), pilot.findings
        if not isinstance(self.n_clusters, Integral):
            distinct = pilot.sample.distinct().size
            if are_codes(distinct, pilot.n_usable) and distinct in self._counts(sys.maxsize):
                counts = [distinct]  # single points have no neighbours to be joined by
                found = [*found, Finding("each_row_a_cluster", {"distinct": distinct})]
        start = divide_and_conquer(rows, pilot, self._plan(n), rng, counts[0])
        join = partial(variants.join_cells, start.model, pilot.sample, counts, m)
        ((model, count),) = start.subsets.run(join)
        return State(
            runs=[Progress(model)],
            spread=pilot.spread,
            outliers=start.subsets.outliers,
            findings=found + count.findings,
            attributes={"count_scores_": count.table or None},
            pilot=pilot,
            matching=start.matching,
        )

    def _plan(self, n_rows: int) -> Plan:
        k, size = self._n_prototypes(n_rows), self.subset_size
        if size == "auto" and n_rows >= FEWEST_SUBSETS * _SUBSET_ROWS * k:
            size = _SUBSET_ROWS * k
        return Plan(k, HARD, 0.0, self.n_subsets, size, solver=variants.solve_cover)

    def _n_apart(self, sample: Sample) -> int:
        return joining.n_apart(sample, self._model)

    def _diagnose(self, rows: Rows, state: State, model: Model, seed: int) -> list[Finding]:
        pilot = state.pilot or self._pilot(rows, np.random.default_rng(seed))
        return diagnosis.too_few_rows(pilot.sample.without(state.outliers), self.cluster_sizes_)
