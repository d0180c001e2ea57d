"""Fuzzy c-medoids: centres that are real rows, under any distance."""

import os
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

import numpy as np

from dfcm.docstrings import documented
from dfcm.engine import Block, Rows, open_rows
from dfcm.estimators import checks
from dfcm.estimators.base import FuzzyClusterer
from dfcm.estimators.checkpoint import State
from dfcm.findings import Finding
from dfcm.fit import local
from dfcm.fit.refine import Progress
from dfcm.models import HARD, Euclidean, Medoids, Model, dissimilarity
from dfcm.preprocessing import Preprocessing
from dfcm.selection import medoids
from dfcm.selection.count import Count
from dfcm.start import variants
from dfcm.start.divide import Plan, divide_and_conquer, subsets_for
from dfcm.start.pilot import Pilot, draw_pilot, measured
from dfcm.start.subsets import FEWEST_SUBSETS

_MOST_COUNTS = 20  # that "auto" tries; each takes a search of its own
_LANDMARKS = 100  # rows of a precomputed matrix, that stand for all
_TABLES = 200  # of c x c distances, that the candidates of many medoids take


@documented
class FuzzyCMedoids(FuzzyClusterer):
    """Fuzzy clustering around real rows, under any distance.

    It lowers the sum of w uᵐ d, where w is a row's weight, u its membership, and d the distance
    itself and not its square. Medoids are chosen among a bounded set of candidates, so no matrix
    of all pairs is made.

    Parameters
    ----------
    n_clusters : int, "auto" or a range of counts, default=8
        The silhouette chooses a count, and "auto" tries up to 20.
    metric : str or callable, default="euclidean"
        A name that `scipy.spatial.distance.cdist` knows, "manhattan", or a function of two rows
        that is symmetric and not negative. A function gets gaps as NaN, and takes no checkpoint.
        With "precomputed", `fit` takes the square matrix of distances, and `predict` those from new
        rows to the fitted ones.
    metric_params : dict, optional
        Keywords for the metric, such as ``{"p": 3}`` for "minkowski".
    m : float above 1 or "auto", default="auto"
        The fuzzifier. "auto" is 2, or lower where the medoids would draw together at 2.
    init : "divide-and-conquer", centres or a fitted estimator
        The search starts from the rows nearest to given centres, and keeps their order.
    $subsets
    max_iter : int, default=300
        The fit stops sooner, at the first pass that changes no medoid.
    $running

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The medoids, with any gaps that those rows have.
    medoid_indices_ : ndarray of shape (n_clusters,)
        Their positions in X.
    $fitted

    References
    ----------
    R. Krishnapuram, A. Joshi, O. Nasraoui and L. Yi, "Low-complexity fuzzy relational clustering
    algorithms for Web mining", IEEE Transactions on Fuzzy Systems 9(4), 2001.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dfcm import FuzzyCMedoids
    >>> X = load_iris().data
    >>> model = FuzzyCMedoids(3, metric="manhattan", random_state=0).fit(X)
    >>> bool((X[model.medoid_indices_] == model.cluster_centers_).all())
    True
    """

    _REFIT_COST = 8.0
    _HAS_MEANS = False

    tol = "auto"  # a medoid changes or it does not

    def __init__(
        self,
        n_clusters: Any = 8,
        *,
        metric: str | Callable[..., float] = "euclidean",
        metric_params: Mapping[str, Any] | None = None,
        m: float | str = "auto",
        init: Any = "divide-and-conquer",
        n_subsets: int | str = "auto",
        subset_size: int | str | None = "auto",
        max_iter: int = 300,
        checkpoint: str | os.PathLike[str] | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.metric_params = metric_params
        self.m = m
        self.init = init
        self.n_subsets = n_subsets
        self.subset_size = subset_size
        self.max_iter = max_iter
        self.checkpoint = checkpoint
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        if self.__sklearn_tags__().input_tags.pairwise:
            _check_distances(checks.data(type(self)(), X, reset=True))
        return super().fit(X, y, sample_weight)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        checks.number("m", self.m, 1, above=True, words=["auto"])
        if not callable(self.metric) and not dissimilarity.is_known(str(self.metric)):
            raise ValueError(
                "metric must be one of SciPy's, such as 'euclidean', 'manhattan' or 'correlation', "
                f"a function of two rows, or 'precomputed'; got {self.metric!r}."
            )
        if not isinstance(self.metric_params, Mapping | None):
            raise ValueError(f"metric_params must be a dict or None; got {self.metric_params!r}.")
        if callable(self.metric) and self.checkpoint is not None:
            raise ValueError(
                "checkpoint must be None where metric is a function: it holds no code."
            )

    def _check_room(self, n_rows: int, n_features: int) -> None:
        c = min(self._counts(n_rows)[-1], n_rows)
        distances = checks.distances_between(c, self.n_subsets) + _TABLES * c * c
        checks.room(f"{c:,} medoids of {n_features:,} features", c * n_features, distances)

    def _counts(self, n_rows: int) -> list[int]:
        return checks.counts_to_try(self.n_clusters, n_rows, _MOST_COUNTS)

    def _start(self, rows: Rows, rng: np.random.Generator) -> State:
        pilot, matching = self._pilot(rows, rng), None
        if isinstance(self.init, str):
            count = self._count(rows, pilot, local.new_seed(rng))
            start = divide_and_conquer(rows, pilot, self._plan(pilot, count.chosen), rng)
            model, subsets, matching = start.model, start.subsets, start.matching
        else:
            centers = checks.initial_centers(self.init, self.n_clusters, rows.n_features)
            model, count = pilot.like.with_centers(centers), Count(len(centers), {}, [])
            subsets = subsets_for(
                rows, pilot, model, local.new_seed(rng), n_drawn=medoids.sample_size
            )
        m = checks.unless_auto(self.m)
        (model,) = subsets.run(partial(variants.soften_medoids, model, m, local.new_seed(rng)))
        found, scores = pilot.findings + count.findings, {"count_scores_": count.table or None}
        return State(
            [Progress(model)], pilot.spread, subsets.outliers, found, scores, pilot, matching
        )

    def _plan(self, pilot: Pilot, c: int) -> Plan:
        """Optima differ by little, so it takes larger subsets than FCM's to tell the best."""
        size, wanted = self.subset_size, medoids.sample_size(pilot.sample, sys.maxsize, c)
        size = max(wanted // FEWEST_SUBSETS, c) if size == "auto" else size
        plan = Plan(c, HARD, 0.0, self.n_subsets, size)
        return plan._replace(n_drawn=medoids.sample_size, solver=variants.solve_medoids)

    def _pilot(self, rows: Rows, rng: np.random.Generator) -> Pilot:
        counts = self._counts(rows.n_rows)
        plain = draw_pilot(rows, Euclidean, counts[0], counts[-1], rng)
        values, middle = plain.sample.values.astype(np.float64), plain.like.centers[0]
        measure = dissimilarity.Dissimilarity.of(
            self.metric, self.metric_params or {}, values, middle
        )
        like = Medoids(values[[plain.like.costs(values).argmin()]], HARD, dissimilarity=measure)
        return measured(plain.sample, plain.n_usable, like, plain.findings)

    def _count(self, rows: Rows, pilot: Pilot, seed: int) -> Count:
        counts = self._counts(pilot.n_usable)
        if isinstance(checks.counts(self.n_clusters), int):
            return Count(counts[0], {}, [])
        distinct = pilot.sample.distinct().size
        counts = [c for c in counts if c <= distinct] or counts[:1]
        task = partial(medoids.silhouette, pilot.sample, pilot.like, seed)
        return medoids.best_count(counts, rows.executor.map(task, counts))

    def _diagnose(self, rows: Rows, state: State, model: Model, seed: int) -> list[Finding]:
        """A medoid's own row is in its cluster, unless the metric takes it for another medoid."""
        distinct, c = int(np.count_nonzero(self.cluster_sizes_)), len(model.centers)
        if distinct == c:
            return []
        return [Finding("few_distinct_rows", {"distinct": distinct, "n_clusters": c})]

    def _as_features(self, rows: Rows) -> tuple[Rows, Model]:
        """The columns of a precomputed matrix are no features, and would always vary together."""
        if not self.__sklearn_tags__().input_tags.pairwise:
            return super()._as_features(rows)
        embed = dissimilarity.embedding(rows.draw(_LANDMARKS, 0).values)
        rows, centers = rows.seen(transform=embed), embed(self._model.centers)
        rows.n_features = centers.shape[1]
        return rows, Euclidean(centers, self._model.m)

    def _adopt(self, model: Model, preprocessing: Preprocessing | None) -> None:
        super()._adopt(model.finished(), preprocessing)  # type: ignore[attr-defined]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        is_given = isinstance(self.metric, str) and self.metric == dissimilarity.PRECOMPUTED
        tags.input_tags.pairwise = tags.input_tags.positive_only = is_given
        tags.input_tags.allow_nan = not is_given
        return tags


def _check_distances(X: Any) -> None:
    with open_rows(X) as rows:
        rule = "With metric='precomputed', X must be a square matrix of distances"
        rows.sum(partial(_check_piece, rule, (rows.n_rows, rows.n_features)))
        values, _, numbers = rows.draw(_LANDMARKS, 0)
    corner = values[:, numbers]
    if (gap := np.abs(corner - corner.T).max()) > dissimilarity.ROUNDING * corner.max():
        raise ValueError(
            f"{rule}, the same above its diagonal as below; they differ by {gap:g}. Is it only a "
            "triangle?"
        )


def _check_piece(rule: str, shape: tuple[int, int], piece: Block) -> int:
    values = piece.values
    if not np.isfinite(values).all():
        raise ValueError(f"{rule}, with no NaN or inf.")
    if shape[0] != shape[1]:
        raise ValueError(f"{rule}; got the shape {shape}.")
    slack = dissimilarity.ROUNDING * values.max()
    if values.min() < -slack:
        raise ValueError(f"Negative values in data. {rule}; got {values.min():g}.")
    if (diagonal := values.diagonal(piece.start)).max() > slack:
        raise ValueError(
            f"{rule}, with zeros on its diagonal; got {diagonal.max():g}. Are they similarities?"
        )
    return 0
