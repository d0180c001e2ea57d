"""KM-FCM: Mahalanobis fuzzy c-means that finds the number of clusters."""

import math
import os
from typing import Any

import numpy as np

from dfcm.engine import Rows
from dfcm.engine.block import is_sparse
from dfcm.engine.sample import FEW_ROWS
from dfcm.estimators import checks
from dfcm.estimators.base import FuzzyClusterer
from dfcm.estimators.checkpoint import State
from dfcm.findings import Finding
from dfcm.fit import merge_path
from dfcm.fit.refine import Progress
from dfcm.models import HARD, Euclidean, LogDeterminant, Mahalanobis
from dfcm.selection.ellipsoids import Request
from dfcm.selection.fuzzifier import USUAL
from dfcm.start import ellipsoids
from dfcm.start.divide import Plan
from dfcm.start.pilot import draw_pilot

_DISTANCES = {kind.name: kind for kind in (Mahalanobis, LogDeterminant)}


class KMFCM(FuzzyClusterer):
    """Fuzzy c-means with a covariance for each cluster, merged down from many clusters.

    Parameters
    ----------
    n_clusters : "auto", int or a range of counts, default="auto"
        "auto" chooses from 2 to the square root of the number of rows, and 64 at most.
    m : float above 1 or "auto", default="auto"
        "auto" is 2, or lower where clusters that stand apart would merge at 2.
    init : {"divide-and-conquer", "k-means++", "closest-pair"} or array of centres
        "closest-pair" is the paper's start. From an array the fit goes straight to refinement.
    distance : {"gustafson-kessel", "log-determinant"}, default="gustafson-kessel"
        "log-determinant" is the paper's.
    criterion : {"information", "gd"}, default="information"
        What chooses the count. "gd" is the paper's index.

    The other parameters and the attributes are those of `FuzzyCMeans`.

    Attributes
    ----------
    covariances_ : ndarray of shape (n_clusters_, n_features, n_features)
        In the input's units.
    start_ : Matching or None
        The many clusters that were merged down. Its distances are of standardised features.
    merge_path_ : dict of lists
        A table with a row for each count on the way down.
    """

    def __init__(
        self,
        n_clusters: Any = "auto",
        *,
        m: float | str = "auto",
        init: Any = "divide-and-conquer",
        distance: str = "gustafson-kessel",
        criterion: str = "information",
        n_subsets: int | str = "auto",
        subset_size: int | str | None = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        checkpoint: str | os.PathLike[str] | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.m = m
        self.init = init
        self.distance = distance
        self.criterion = criterion
        self.n_subsets = n_subsets
        self.subset_size = subset_size
        self.max_iter = max_iter
        self.tol = tol
        self.checkpoint = checkpoint
        self.verbose = verbose
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        checks.number("m", self.m, 1, above=True, words=["auto"])
        checks.option("distance", self.distance, _DISTANCES)
        checks.option("criterion", self.criterion, ["information", "gd"])
        if isinstance(self.init, str):
            checks.option("init", self.init, ["divide-and-conquer", "k-means++", "closest-pair"])

    def _counts(self) -> list[int] | None:
        asked = checks.counts(self.n_clusters)
        return [asked] if isinstance(asked, int) else asked

    def _check_room(self, n_rows: int, n_features: int) -> None:
        c, p = min(ellipsoids.starting_count(n_rows, self._counts()), n_rows), n_features
        distances = checks.distances_between(c, self.n_subsets)
        checks.room(f"{c:,} covariances of {p:,} features", c * p * p, distances)

    def _start(self, rows: Rows, rng: np.random.Generator) -> State:
        counts, p = self._counts(), rows.n_features
        most = max(ellipsoids.MOST_STARTING_CLUSTERS, *(counts or [0]))
        pilot = draw_pilot(rows, Euclidean, min(counts or [2]), most, rng)
        if is_sparse(pilot.sample.values):
            raise TypeError("KMFCM needs dense data, as covariances are dense; got sparse rows.")
        m, kind = None if isinstance(self.m, str) else float(self.m), _DISTANCES[self.distance]
        features = ellipsoids.features_of(pilot)
        spread = math.sqrt(max(1, int(np.count_nonzero(features.scales))))
        if not isinstance(self.init, str):
            centers = checks.initial_centers(self.init, self.n_clusters, p)
            run = Progress(kind.spheres(centers, m or USUAL, features, merge_path.SHRINKAGES[0]))
            return State([run], spread, rows.view.excluded, pilot.findings, {"merge_path_": None})

        n = (
            pilot.sample.size if pilot.n_usable < FEW_ROWS else pilot.n_usable
        )  # equal rows count once
        many = ellipsoids.starting_count(n, counts)
        plan = Plan(many, HARD, 0.0, self.n_subsets, self.subset_size)
        request = Request(counts or range(2, many + 1), m, kind, self.criterion)
        start, choice = ellipsoids.start_ellipsoids(
            rows, pilot, features, plan, request, self.init, rng
        )
        columns = "n_clusters", self.criterion, "hard_information"
        scores = {key: choice.path[key][::-1] for key in columns} if request.counts[1:] else None
        attributes = {"merge_path_": choice.path, "count_scores_": scores}
        matching = start.matching if self.init == "divide-and-conquer" else None
        runs, outliers = [Progress(choice.model)], start.subsets.outliers
        return State(runs, spread, outliers, pilot.findings, attributes, pilot, matching)

    def _diagnose(self, rows: Rows, state: State, model: Any, seed: int) -> list[Finding]:
        if merge_path.resolves(model):
            return []
        c, chosen = len(model.centers), state.attributes.get("count_scores_") is not None
        if chosen and not any(state.attributes["merge_path_"]["resolved"]):
            return [Finding("no_count_resolves", {"n_clusters": c})]
        return [Finding("unresolved", {"n_clusters": c, "m": model.m})]
