"""Gath-Geva: memberships that know each cluster's size, spread and shape."""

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
from dfcm.models import Mixture, Model
from dfcm.models.covariances import Features
from dfcm.models.mixture import STRUCTURES
from dfcm.selection import mixtures, overlap
from dfcm.start import ellipsoids

_FEWEST_CELLS, _CELLS_PER_CLUSTER, _ROWS_PER_CELL = 20, 3, 3


@documented
class GathGeva(EllipsoidClusterer):
    """Fuzzy clustering with a size, a spread and a shape for each cluster.

    In this form it is a mixture of Gaussian or Student densities fitted by EM. A membership is the
    probability that the row comes from the cluster. There is no fuzzifier, so `m_` is None, and
    `objective_` is -2 times the log-likelihood. The columns need no scaling.

    Parameters
    ----------
    n_clusters : "auto", int or a range of counts, default="auto"
        "auto" chooses from 1 to the square root of the number of rows: 20 at least, with 3 rows for
        each, and 64 at most. A range may include 1.
    covariance_type : str, default="auto"
        "spherical", "diag" and "full" give each cluster its own covariance of that form. With
        "tied-spherical", "tied-diag" and "tied" all have the same one, and with "scaled-diag" and
        "scaled" each has a multiple of it. "auto" chooses among these.
    init : {"divide-and-conquer", "k-means++"}, centres or a fitted estimator
        From centres it first fits a sample, and keeps their order.
    $subsets
    $max_iter
    $tol
    $running

    Attributes
    ----------
    $centers
    covariances_ : ndarray of shape (n_clusters, n_features, n_features)
        In the input's units. Under Student's density they describe a cluster's core, and its whole
        covariance is 5/3 of that.
    covariance_type_ : str
        The one that was used.
    degrees_of_freedom_ : float
        5 for Student's heavy tails, or infinity for Gaussian clusters.
    weights_ : ndarray of shape (n_clusters,)
        Each cluster's share of the rows.
    $fitted

    References
    ----------
    I. Gath and A. B. Geva, "Unsupervised Optimal Fuzzy Clustering", IEEE Transactions on Pattern
    Analysis and Machine Intelligence 11(7), 1989.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dfcm import GathGeva
    >>> X = load_iris().data
    >>> GathGeva(random_state=0).fit(X).n_clusters_
    3
    """

    _INITS = "divide-and-conquer", "k-means++"
    _FEWEST = 1
    _REFIT_COST = 8.0

    def __init__(
        self,
        n_clusters: Any = "auto",
        *,
        covariance_type: str = "auto",
        init: Any = "divide-and-conquer",
        n_subsets: int | str = "auto",
        subset_size: int | str | None = "auto",
        max_iter: int = 300,
        tol: float | str = "auto",
        checkpoint: str | os.PathLike[str] | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.covariance_type = covariance_type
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
        checks.option("covariance_type", self.covariance_type, ["auto", *STRUCTURES])

    def _n_cells(self, n_rows: int) -> int:
        counts = self._counts()
        wanted = (
            _CELLS_PER_CLUSTER * counts[-1] if counts else ellipsoids.starting_count(n_rows, None)
        )
        cells = min(max(_FEWEST_CELLS, wanted), n_rows // _ROWS_PER_CELL)
        return max(cells, min(counts[-1], n_rows), counts[0]) if counts else max(cells, 1)

    def _structure(self) -> str | None:
        return None if self.covariance_type == "auto" else self.covariance_type

    def _chooser(self, counts: Sequence[int], features: Features) -> ellipsoids.Chooser[Mixture]:
        return partial(mixtures.choose, counts, self._structure(), features)

    def _from_centers(self, features: Features, sample: Sample, given: Model) -> Mixture:
        return mixtures.from_centers(self._structure(), features, sample, given)

    def _tables(self, table: ellipsoids.Table | None) -> dict[str, ellipsoids.Table | None]:
        return {"count_scores_": table if table and table["n_clusters"][1:] else None}

    def _diagnose(self, rows: Rows, state: State, model: Any, seed: int) -> list[Finding]:
        found = Finding("unresolved", {"n_clusters": len(model.centers), "m": None})
        return [] if overlap.resolves(model) else [found]
