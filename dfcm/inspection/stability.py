"""Whether each cluster comes back when the fit is repeated on a resample (Hennig 2007)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from operator import call
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dfcm.arrays import Array
from dfcm.docstrings import documented
from dfcm.engine.block import is_sparse
from dfcm.engine.executor import current_executor
from dfcm.engine.sample import Sample
from dfcm.engine.threads import serial_blas
from dfcm.estimators import checks, continuing
from dfcm.estimators.pipelines import unwrapped
from dfcm.inspection.sample import Stratified, stratified
from dfcm.models import Model
from dfcm.models.base import MODELS
from dfcm.selection import criteria
from dfcm.start.matching import partners
from dfcm.text import listing, plural

if TYPE_CHECKING:
    from dfcm.estimators.base import FuzzyClusterer

STABLE, TRUSTED = 0.75, 0.6  # Hennig's thresholds for the mean Jaccard index
MOST_CLUSTERS = 100  # in a report; each of more would have too few rows in the sample

# Labels settle long before the centres' last digits do.
_REFIT: dict[str, Any] = {"tol": 3e-3, "max_iter": 300, "n_subsets": "auto", "subset_size": "auto"}
_REFIT |= {"checkpoint": None, "verbose": False, "random_state": None}
_MOST_REFITS, _FEWEST_REFITS = 12, 2  # in a report
_WORK = 2e7  # rows x features x clusters, over all refits of a report's count
_SMALL_FIT = 4e5  # a fit takes about as long as one of this size, however small it is
# Each estimator's table of counts has one of these, by which it ranks them.
_RANKING = "adjusted_silhouette", "information", "gd", "medoid_silhouette", "rise_of_the_cut"
_BY_COUNT = "m", "covariance_type", "typicality_weight"


@documented
def stability(
    model: Any, X: Any, sample_weight: Any = None, *, n_resamples: int = 20, random_state: Any = 0
) -> Array:
    """Each cluster's mean Jaccard index over fits of resampled rows.

    Each resample, a random half of the rows, is clustered afresh by the same estimator, with the
    model's count and m. Its clusters are paired with the model's by their distance and local
    matrices. The index is the rows that a pair has in common, over the rows in either. From 0.75 a
    cluster is stable, and below 0.6 it is not to be trusted (Hennig 2007).

    The rows are read once, for a sample of about 5,000. The fits run on the workers of the active
    Dask client, or else on threads.

    Parameters
    ----------
    $model
        A Pipeline's other steps are not fitted again.
    $rows
    $sample_weight
    n_resamples : int, default=20
        The number of fits.
    random_state : int, Generator, RandomState or None, default=0
        Decides the resamples.

    Returns
    -------
    ndarray of shape (n_clusters,)
        From 0 to 1. A cluster without rows has 0.

    References
    ----------
    C. Hennig, "Cluster-wise assessment of cluster stability", 2007.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dfcm import FuzzyCMeans, stability
    >>> X = load_iris().data
    >>> (stability(FuzzyCMeans(3, random_state=0).fit(X), X) > 0.75).tolist()
    [True, True, True]
    """
    checks.integer("n_resamples", n_resamples, 1)
    model, X = unwrapped(model, X)
    sample, seed = _as_fitted(model, stratified(model, X, sample_weight)), checks.seed(random_state)
    if sample.size < model.n_clusters_:
        raise ValueError(
            f"X needs a row for each of {model.n_clusters_} clusters; got {sample.size}."
        )
    return _indices(sample, [_Fit.of(model)], [n_resamples], seed)[0]


class Stability(NamedTuple):
    """The clusters' mean Jaccard indices at one count."""

    indices: Array
    n_resamples: int

    @property
    def verdicts(self) -> list[str]:
        words = np.where(self.indices >= TRUSTED, "doubtful", "not to be trusted")
        return np.where(self.indices >= STABLE, "stable", words).tolist()  # type: ignore[no-any-return]

    def clusters(self, verdict: str) -> str:
        """The clusters that have this verdict, in words; empty if none has."""
        numbers = [str(k) for k, own in enumerate(self.verdicts) if own == verdict]
        return f"{plural('cluster', len(numbers))} {listing(numbers)}" if numbers else ""

    @property
    def advice(self) -> list[str]:
        sentences = {
            "not to be trusted": "Do not trust {}: in refits, those rows are grouped otherwise.",
            "doubtful": "It is doubtful which rows belong to {}.",
        }
        return [text.format(own) for key, text in sentences.items() if (own := self.clusters(key))]


def stability_by_count(model: FuzzyClusterer, drawn: Stratified) -> list[Stability]:
    """For a report: that of the model, then that of the runners-up of an automatic count.

    The dearer a fit is, the fewer resamples there are. Beyond `MOST_CLUSTERS` there are none.
    """
    sample, own, c = _as_fitted(model, drawn), _Fit.of(model), model.n_clusters_
    most = min(MOST_CLUSTERS, sample.size // 2)
    if not 1 < c <= most:
        return []
    others = [k for k in _runners_up(model) if 1 < k <= most]
    # Another count may need another m, so the runners-up are what that count would have given.
    asked = {name: getattr(model, name) for name in _BY_COUNT if hasattr(model, name)}
    tasks = [partial(own.again, sample, 0, n_clusters=k, **asked) for k in others]
    fits = [own, *_on_workers(tasks)]
    size = sample.values.nnz if is_sparse(sample.values) else sample.values.size

    def n_resamples(k: int, share: float) -> int:
        cost = model._REFIT_COST * (_SMALL_FIT + size * k)
        return int(np.clip(min(_WORK / cost, _MOST_REFITS) * share // 2 * 2, _FEWEST_REFITS, None))

    counts = [n_resamples(c, 1), *(n_resamples(k, 1 / 2) for k in others)]
    return list(map(Stability, _indices(sample, fits, counts, 0), counts))


def _runners_up(model: FuzzyClusterer) -> list[int]:
    for finding in model.findings_:
        if finding.code == "unclear_count":
            return list(finding.values["runners_up"])
    scores: dict[str, Any] = model.count_scores_ or {}
    for name in (name for name in _RANKING if name in scores):
        order = np.argsort(-criteria.sign(name) * np.array(scores[name], float), kind="stable")
        counts = np.take(scores["n_clusters"], order).tolist()
        return [c for c in counts if c not in (1, model.n_clusters_)][:2]
    return []


def _as_fitted(model: FuzzyClusterer, drawn: Stratified) -> Sample:
    """The rows in the model's space. Whole weights make a rare cluster's rows count as rows."""
    chances = drawn.quota.chances(drawn.counts)[drawn.labels]
    values = model._steps.apply(drawn.values)
    return Sample(values, drawn.own_weights * np.rint(chances.max() / chances), drawn.numbers)


class _Fit(NamedTuple):
    """Clusters, and how to look for such clusters afresh."""

    model: Model
    estimator: type[FuzzyClusterer]
    parameters: dict[str, Any]

    @classmethod
    def of(cls, fitted: FuzzyClusterer) -> _Fit:
        # From given centres, any cluster would seem stable.
        init = fitted.init if isinstance(fitted.init, str) else "divide-and-conquer"
        given = fitted.get_params()
        changes = continuing.settled(fitted) | _REFIT | {"init": init}
        changes["tol"] = max(_REFIT["tol"], 0 if isinstance(fitted.tol, str) else fitted.tol)
        return cls(fitted._model, type(fitted), {k: changes.get(k, given[k]) for k in given})

    def again(self, sample: Sample, seed: int, **changes: Any) -> _Fit:
        # A class that is defined in a script reaches a worker without being registered there.
        MODELS.setdefault(self.model.name, type(self.model))
        estimator = self.estimator(**self.parameters | changes | {"random_state": seed})
        estimator._fit_quietly(sample.values, sample.weights)
        return _Fit.of(estimator)


def _indices(sample: Sample, fits: list[_Fit], counts: list[int], seed: int) -> list[Array]:
    pairs = ((fit, k) for fit, n in zip(fits, counts, strict=True) for k in range(n))
    found = iter(_on_workers([partial(_of_resample, fit, sample, seed + k) for fit, k in pairs]))
    return [np.mean([next(found) for _ in range(n)], axis=0) for n in counts]


def _on_workers(tasks: Sequence[Callable[[], Any]]) -> list[Any]:
    with serial_blas():  # the fits set this too, and would undo it for one another
        return list(current_executor().stream(call, tasks))


def _of_resample(fit: _Fit, sample: Sample, seed: int) -> Array:
    """A half varies as much as a bootstrap sample, and repeats no outlier into a cluster."""
    c = len(fit.model.centers)
    half = np.random.default_rng(seed).permutation(sample.size)[: max(sample.size // 2, c)]
    other = fit.again(sample.take(np.sort(half)), seed).model
    other = other.reordered(partners(fit.model, other))
    labels, theirs = (model.fits(sample.values).labels for model in (fit.model, other))
    return jaccard(labels, theirs, sample.weights, c)


def jaccard(labels: Array, others: Array, weights: Array, c: int) -> Array:
    """For each label, the weight of the rows that have it in both, over that in either."""
    first, second, both = (
        np.bincount(own + 1, weights, c + 1)[1:]
        for own in (labels, others, np.where(labels == others, labels, -1))
    )
    return both / np.where(both > 0, first + second - both, 1)
