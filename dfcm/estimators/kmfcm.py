"""KM-FCM: Mahalanobis fuzzy c-means that finds the number of clusters."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

from dfcm.docstrings import documented
from dfcm.engine import Rows
from dfcm.engine.sample import Sample
from dfcm.estimators import checks
from dfcm.estimators.checkpoint import State
from dfcm.estimators.ellipsoids import EllipsoidClusterer
from dfcm.findings import Finding
from dfcm.models import LogDeterminant, Mahalanobis, Model
from dfcm.models.covariances import Features
from dfcm.selection import kmfcm, overlap
from dfcm.start import ellipsoids

_DISTANCES = {kind.name: kind for kind in (Mahalanobis, LogDeterminant)}


@documented
class KMFCM(EllipsoidClusterer):
    """Fuzzy c-means with a covariance for each cluster, merged down from many clusters.

    Each cluster measures rows by its own Mahalanobis distance, so it may be long and tilted, and
    the columns need no scaling. Clusters have like volumes; `GathGeva` lets those differ too.

    Parameters
    ----------
    n_clusters : "auto", int or a range of counts, default="auto"
        "auto" chooses from 2 to the square root of the number of rows, and 64 at most.
    $m
    init : {"divide-and-conquer", "k-means++", "closest-pair"}, centres or a fitted estimator
        "closest-pair" is the paper's start. From centres the fit goes straight to refinement.
    distance : {"gustafson-kessel", "log-determinant"}, default="gustafson-kessel"
        How a cluster's volume enters its distance. "log-determinant" is the paper's.
    criterion : {"information", "gd"}, default="information"
        What chooses the count: the BIC, or the paper's index GD.
    $subsets
    $max_iter
    $tol
    $running

    Attributes
    ----------
    $centers
    covariances_ : ndarray of shape (n_clusters, n_features, n_features)
        In the input's units.
    merge_path_ : dict of lists
        A table with a row for each count on the way down. `start_` holds the many clusters at its
        top, with distances in standard deviations.
    $fitted

    References
    ----------
    Zu Zhiwen and Li Qin, a fuzzy clustering algorithm based on the Mahalanobis distance (KM-FCM),
    Journal of Hebei University of Science and Technology 39(2), 2018.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dfcm import KMFCM
    >>> X = load_iris().data
    >>> KMFCM(3, random_state=0).fit(X).covariances_.shape
    (3, 4, 4)
    """

    _INITS = "divide-and-conquer", "k-means++", "closest-pair"
    _REFIT_COST = 16.0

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
        tol: float | str = "auto",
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

    def _n_cells(self, n_rows: int) -> int:
        return ellipsoids.starting_count(n_rows, self._counts())

    def _request(self, counts: Sequence[int], features: Features) -> kmfcm.Request:
        m = checks.unless_auto(self.m)
        return kmfcm.Request(counts, m, _DISTANCES[self.distance], self.criterion, features)

    def _chooser(
        self, counts: Sequence[int], features: Features
    ) -> ellipsoids.Chooser[Mahalanobis]:
        return partial(kmfcm.choose, self._request(counts, features))

    def _from_centers(self, features: Features, sample: Sample, given: Model) -> Mahalanobis:
        return kmfcm.from_centers(self._request([len(given.centers)], features), sample, given)

    def _tables(self, table: ellipsoids.Table | None) -> dict[str, ellipsoids.Table | None]:
        columns, counts = ("n_clusters", self.criterion, "hard_information"), self._counts()
        chose = table and table["n_clusters"][1:] and (counts is None or counts[1:])
        scores = {key: table[key][::-1] for key in columns} if table and chose else None
        return {"merge_path_": table, "count_scores_": scores}

    def _diagnose(self, rows: Rows, state: State, model: Any, seed: int) -> list[Finding]:
        if overlap.resolves(model):
            return []
        c, chosen = len(model.centers), state.attributes.get("count_scores_") is not None
        if chosen and not any(state.attributes["merge_path_"]["resolved"]):
            return [Finding("no_count_resolves", {"n_clusters": c})]
        return [Finding("unresolved", {"n_clusters": c, "m": model.m})]
