"""Fuzzy c-means."""

import os
from typing import Any

import numpy as np

from dfcm.algorithms import divide, fuzzifier, local
from dfcm.algorithms.glance import glance
from dfcm.algorithms.matching import Matching
from dfcm.algorithms.refine import Progress, placed
from dfcm.algorithms.survey import Survey, survey
from dfcm.engine import Rows
from dfcm.estimators import checks
from dfcm.estimators.base import FuzzyClusterer, stray_notes
from dfcm.estimators.checkpoint import State
from dfcm.kernels.blocks import Model
from dfcm.kernels.euclidean import Euclidean


class FuzzyCMeans(FuzzyClusterer):
    """Fuzzy c-means, started by divide and conquer and refined on all rows.

    Parameters
    ----------
    n_clusters : int, "auto" or a range of counts, default=8
    m : float above 1 or "auto", default="auto"
        The fuzzifier. "auto" is 2, or lower where centres would merge at 2.
    init : {"divide-and-conquer", "k-means++", "random"} or array of shape (n_clusters, n_features)
        From an array the fit goes straight to refinement, and keeps the array's order.
    n_subsets : int from 1 to 64 or "auto", default="auto"
    subset_size : int, "auto" or None, default="auto"
        Rows in each subset. With None the subsets cover every row, as in the paper.
    metric : {"euclidean", "cosine"}, default="euclidean"
    noise : float, "auto" or None, default=None
        Adds a noise cluster at this distance from every row.
    max_iter : int, default=300
    tol : float, default=1e-4
        Stop once no centre moves by this share of the data's spread. 0 runs `max_iter` passes.
    checkpoint : path, optional
        A file written after each pass. The same call on the same data goes on from it.
    verbose : bool, default=False
        Show progress on standard error.
    random_state : int, Generator or RandomState, optional

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters_, n_features)
    labels_ : array of shape (n_rows,)
        Lazy for Dask input.
    cluster_sizes_ : ndarray of shape (n_clusters_,)
        The weight of the rows with each label.
    n_clusters_, m_, noise_
        The values used.
    objective_ : float
        Over all rows but `stray_rows_`.
    objective_history_ : ndarray of shape (n_iter_,)
        The objective after each pass over all rows.
    n_iter_ : int
    converged_ : bool
    count_scores_ : dict of lists, or None
        The table behind an automatic count; `pandas.DataFrame` takes it.
    stray_rows_ : ndarray
        Positions of isolated rows that were left out of the fit.
    warnings_ : list of str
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
        tol: float = 1e-4,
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

    def _check_parameters(self) -> None:
        super()._check_parameters()
        checks.number("m", self.m, 1, above=True, words=["auto"])
        checks.option("metric", self.metric, ["euclidean", "cosine"])
        checks.number("noise", self.noise, 0, above=True, words=["auto", None])
        if isinstance(self.init, str):
            checks.option("init", self.init, self._INITS)

    def _start(self, rows: Rows, rng: np.random.Generator) -> State:
        if not isinstance(self.init, str):
            return self._given_start(rows, rng)
        found, fuzzy, state = self._survey(rows, rng)
        return state._replace(runs=[Progress(self._initial(found, fuzzy, rng)[0])])

    def _given_start(self, rows: Rows, rng: np.random.Generator) -> State:
        centers = checks.initial_centers(self.init, self.n_clusters, rows.n_features)
        c, cosine, noise = len(centers), self.metric == "cosine", self._squared_noise()
        seen = glance(rows, c, cosine, rng, least=c)
        if noise is None:
            noise = survey(rows, c, None, cosine, rng).hard.noise
        m = 2.0 if isinstance(self.m, str) else float(self.m)
        model = placed(Euclidean(centers, m, noise, cosine), centers)
        return State([Progress(model)], seen.spread, rows.view.excluded, seen.notes, {}, seen.core)

    def _survey(self, rows: Rows, rng: np.random.Generator) -> tuple[Survey, Euclidean, State]:
        """Settle the count, the noise distance and m. The model is the coreset's own solution."""
        counts = checks.counts(self.n_clusters)
        most = int(np.max(counts or 2))
        checks.room(f"{most:,} clusters of {rows.n_features:,} features", most * rows.n_features)
        found = survey(rows, counts, self._squared_noise(), self.metric == "cosine", rng)
        notes = found.seen.notes + stray_notes(found.rows.view.excluded, found.more_strays)
        seed = local.new_seed(rng)
        if isinstance(self.m, str):
            fuzzy, evident = fuzzifier.choose_m(found, seed)
            notes += [] if evident else [fuzzifier.NO_EVIDENCE]
        else:
            fuzzy, _ = fuzzifier.solve_at(found.coreset, found.hard, float(self.m))
        notes += [found.choice.doubt] if found.choice and found.choice.doubt else []
        scores = {"count_scores_": found.choice and found.choice.scores}
        state = State(
            [], found.seen.spread, found.rows.view.excluded, notes, scores, found.seen.core
        )
        return found, fuzzy, state

    def _initial(
        self, found: Survey, fuzzy: Euclidean, rng: np.random.Generator
    ) -> tuple[Euclidean, Matching | None]:
        if self.init != "divide-and-conquer":
            seeding = local.seeded if self.init == "k-means++" else local.random_rows
            blank = local.blank(fuzzy, len(fuzzy.centers), found.seen.middle)
            return seeding(found.seen.core, blank, local.new_seed(rng)), None
        plan = divide.Plan(self.n_subsets, self.subset_size)
        matching = divide.divide_and_conquer(found, fuzzy.m, plan, rng)
        start = placed(fuzzy, matching.centers)
        return divide.rescued(found, start, fuzzy, local.new_seed(rng)), matching

    def _squared_noise(self) -> float | None:
        if isinstance(self.noise, str):
            return None
        return float(self.noise or 0) ** (1 if self.metric == "cosine" else 2)

    def _diagnose(self, rows: Rows, state: State, model: Model, seed: int) -> list[str]:
        assert isinstance(model, Euclidean)
        if fuzzifier.NO_EVIDENCE in state.notes:
            return []
        rng, sample = np.random.default_rng(seed), state.sample
        sample = sample or glance(rows, len(model.centers), model.cosine, rng).core
        return fuzzifier.merge_notes(sample, model, local.new_seed(rng))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
