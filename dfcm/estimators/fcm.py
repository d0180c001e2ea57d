"""Fuzzy c-means."""

import os
from functools import partial
from typing import Any, Self

import numpy as np

from dfcm.docstrings import documented
from dfcm.engine import Rows, is_lazy
from dfcm.estimators import checks, stream
from dfcm.estimators.base import FuzzyClusterer
from dfcm.estimators.checkpoint import State
from dfcm.findings import Finding
from dfcm.fit import local, stopping
from dfcm.fit.acceleration import Accelerator
from dfcm.fit.anchors import Anchors, sample_size
from dfcm.fit.refine import Progress, Proposer
from dfcm.models.base import MODELS, Model, metrics
from dfcm.selection import diagnosis, fuzzifier
from dfcm.start.divide import Plan, Start, divide_and_conquer, subsets_for
from dfcm.start.pilot import Pilot, draw_pilot
from dfcm.start.solve import choose_m_from

_FEW_PASSES = 10  # centres may yet part after so few, and finding a cause would cost far more


@documented
class FuzzyCMeans(FuzzyClusterer):
    """Fuzzy c-means, started by divide and conquer and refined on all rows.

    Each row j has a membership u in each cluster i, and its memberships sum to 1. The fit lowers
    J = Σ w uᵐ d², where w is the row's weight and d its distance to the cluster's centre. It suits
    round clusters, images and continua. Give it columns of comparable units.

    Parameters
    ----------
    $n_clusters
    $m
    init : {"divide-and-conquer", "k-means++", "random"}, centres or a fitted estimator
        From an array of shape (n_clusters, n_features) the fit refines those centres and keeps
        their order, and `max_iter=1` is one textbook step. From a fitted estimator it also keeps
        the count, any preprocessing and, if they are left at their defaults, m, metric and noise.
    $subsets
    $metric
    $max_iter
    $tol
    $running

    Attributes
    ----------
    $centers
    noise_ : float or None
        The distance of the noise cluster.
    $fitted

    References
    ----------
    J. C. Bezdek, Pattern Recognition with Fuzzy Objective Function Algorithms, 1981.

    Yan Junmei, "A Distributed Fuzzy Clustering Method", Journal of Shanxi Datong University, 2011.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dfcm import FuzzyCMeans
    >>> X = load_iris().data
    >>> model = FuzzyCMeans(3, random_state=0).fit(X)
    >>> model.predict_proba(X[[0, 50]]).round(2)
    array([[1.  , 0.  , 0.  ],
           [0.04, 0.45, 0.5 ]])
    """

    _INITS: tuple[str, ...] = ("divide-and-conquer", "k-means++", "random")

    def __init__(
        self,
        n_clusters: Any = 8,
        *,
        m: float | str = "auto",
        init: Any = "divide-and-conquer",
        n_subsets: int | str = "auto",
        subset_size: int | str | None = "auto",
        metric: str = "euclidean",
        noise: float | str | None = None,
        max_iter: int = 300,
        tol: float | str = "auto",
        checkpoint: str | os.PathLike[str] | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.m = m
        self.init = init
        self.n_subsets = n_subsets
        self.subset_size = subset_size
        self.metric = metric
        self.noise = noise
        self.max_iter = max_iter
        self.tol = tol
        self.checkpoint = checkpoint
        self.verbose = verbose
        self.random_state = random_state

    @documented
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take in one batch of a stream, in constant memory. Batches should be in random order.

        The first rows, about 16,000, are kept and fitted afresh as they grow. An automatic m or
        count may change until then, and warnings wait. From there on each batch is one step. A
        model from `fit` or `dfcm.load` goes on in the same way, with its rows as earlier batches.

        `cluster_sizes_` and `objective_` cover all batches, each as it was assigned at the time.
        `labels_`, `stray_rows_` and `n_iter_` are of the last. Nothing is forgotten, so to follow
        clusters that move, fit anew with ``init=model``.

        Parameters
        ----------
        $X
            The first batch needs a row for each cluster.
        $y
        $sample_weight

        Returns
        -------
        self
            The estimator.
        """
        is_first, seed = not self.__sklearn_is_fitted__(), checks.seed(self.random_state)
        with self._changing(checkpoint=None, verbose=False):
            if is_first:
                self._fit_quietly(X, sample_weight)
            if not self._model.correctable:
                raise ValueError(
                    f"partial_fit needs a model with a correction; got {self.metric!r}."
                )
            with self._rows(X, sample_weight) as rows:
                found = (stream.begin if is_first else stream.go_on)(self, rows, seed)
            self._label_lazily(self._checked(X) if is_lazy(X) else X)
        self._warn(found)
        return self

    def _check_parameters(self) -> None:
        super()._check_parameters()
        checks.number("m", self.m, 1, above=True, words=["auto"])
        checks.option("metric", self.metric, metrics())
        checks.number("noise", self.noise, 0, above=True, words=["auto", None])

    def _check_room(self, n_rows: int, n_features: int) -> None:
        c = min(self._plan().count_range(n_rows)[1], n_rows)
        distances = checks.distances_between(c, self.n_subsets if isinstance(self.init, str) else 1)
        checks.room(f"{c:,} clusters of {n_features:,} features", c * n_features, distances)

    def _start(self, rows: Rows, rng: np.random.Generator) -> State:
        if not isinstance(self.init, str):
            return self._given_start(rows, rng)
        pilot = self._pilot(rows, rng)
        start = divide_and_conquer(rows, pilot, self._plan(rows), rng)
        return self._state(pilot, start, [Progress(self._initial(pilot, start, rng))])

    def _given_start(self, rows: Rows, rng: np.random.Generator) -> State:
        centers = checks.initial_centers(self.init, self.n_clusters, rows.n_features)
        pilot, plan = self._pilot(rows, rng), self._plan(rows)
        if plan.noise is None:
            usual = plan._replace(m=plan.m or fuzzifier.USUAL)
            plan = plan._replace(noise=divide_and_conquer(rows, pilot, usual, rng).model.noise)
        model, m = pilot.like.replaced(noise=plan.noise).with_centers(centers), plan.m
        model = pilot.calibrated(model, rows.view.excluded)
        subsets = None
        if m is None:
            subsets = subsets_for(rows, pilot, model, local.new_seed(rng), n_drawn=plan.n_drawn)
            (m,) = subsets.run(partial(choose_m_from, model, pilot.sample, local.new_seed(rng)))
        runs = [Progress(model.with_m(m or fuzzifier.USUAL))]
        return State(
            runs, pilot.spread, rows.view.excluded, pilot.findings, {}, pilot, None, subsets
        )

    def _plan(self, rows: Rows | None = None) -> Plan:
        m = checks.unless_auto(self.m)
        exponent = MODELS[self.metric].exponent
        noise = None if isinstance(self.noise, str) else float(self.noise or 0) ** (1 / exponent)
        plan = Plan(checks.counts(self.n_clusters), m, noise, self.n_subsets, self.subset_size)
        return plan._replace(n_drawn=sample_size if rows and self._is_anchored(rows) else None)

    def _is_anchored(self, rows: Rows) -> bool:
        """A single pass is the textbook step, whatever the rows."""
        return self.max_iter > 1 and stopping.by_gain(self.tol, MODELS[self.metric], rows.n_rows)

    def _approach(
        self, rows: Rows, state: State, run: Progress[Model], seed: int
    ) -> tuple[Progress[Model], Proposer | None]:
        if not stopping.by_gain(self.tol, type(run.model), rows.n_rows):
            return run, None
        pilot = state.pilot or self._pilot(rows, np.random.default_rng(seed))
        n, c = pilot.n_usable, len(run.model.centers)
        if not self._is_anchored(rows) or not (size := sample_size(pilot.sample, n, c)):
            return run, Accelerator(run.model.centers.size, stopping.least_step_gain(c / n))
        subsets = state.subsets or subsets_for(rows, pilot, run.model, seed, n_drawn=sample_size)
        anchors = Anchors(subsets.run_on_drawn, size, n, c, state.spread)
        # Centres that are given, or that passes have refined, may be better than any sample's.
        if isinstance(self.init, str) and not run.objectives:
            run = run._replace(model=anchors.approach(run.model))
        return run, anchors

    def _pilot(self, rows: Rows, rng: np.random.Generator) -> Pilot:
        fewest, most = self._plan().count_range(rows.n_rows)
        return draw_pilot(rows, MODELS[self.metric], fewest, most, rng)

    def _initial(self, pilot: Pilot, start: Start, rng: np.random.Generator) -> Model:
        """Other inits take only the count, m and the noise distance from the subsets."""
        if self.init == "divide-and-conquer":
            return start.model
        sample, c = pilot.sample.without(start.subsets.outliers), len(start.model.centers)
        like = start.model.with_centers(pilot.like.centers)
        return local.initial(sample, like, c, self.init, local.new_seed(rng))

    def _state(self, pilot: Pilot, start: Start, runs: list[Progress[Any]]) -> State:
        return State(
            runs=runs,
            spread=pilot.spread,
            outliers=start.subsets.outliers,
            findings=pilot.findings + start.findings,
            attributes={"count_scores_": start.count_scores},
            pilot=pilot,
            matching=start.matching if self.init == "divide-and-conquer" else None,
            subsets=start.subsets,
        )

    def _diagnose(self, rows: Rows, state: State, model: Model, seed: int) -> list[Finding]:
        if any(finding.code == "no_evidence" for finding in state.findings):
            return []
        pilot = state.pilot or self._pilot(rows, np.random.default_rng(seed))
        sample = pilot.sample.without(state.outliers)
        found = diagnosis.too_few_rows(sample, self.cluster_sizes_)
        cut_short = not self.converged_ and self.n_iter_ < _FEW_PASSES
        if found or cut_short or not diagnosis.has_merged(sample, model):
            return found
        like = model.with_centers(pilot.like.centers)
        return rows.executor.map(partial(diagnosis.why_merged, sample, like, model), [seed])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
