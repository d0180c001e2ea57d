"""Whether the data hold separate groups, as a fitted estimator sees them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dfcm.arrays import Array
from dfcm.docstrings import documented
from dfcm.encoding import CATEGORY
from dfcm.engine import Rows
from dfcm.estimators.base import FuzzyClusterer
from dfcm.estimators.pipelines import unwrapped
from dfcm.fit import local
from dfcm.models import HARD, Euclidean, Model
from dfcm.selection.comparison import MOSTLY
from dfcm.selection.evidence import Evidence
from dfcm.start import solve
from dfcm.start.divide import subsets_for
from dfcm.start.pilot import draw_pilot

_ROWS_PER_FEATURE = 40  # among fewer, a fitted covariance can find a gap that is only chance

Transform = Callable[[Array], Array]


@documented
def evidence(model: Any, X: Any, sample_weight: Any = None) -> Evidence:
    """Whether the rows form separate groups, a continuum, or neither.

    Any data can be cut into clusters. This asks whether rows thin out between the model's centres,
    and if not, whether the features at least vary together. It reads the rows twice or, for
    ellipsoids, up to four times. It keeps a bounded sample, and gives the same answer each time.

    Parameters
    ----------
    $model
    $rows
    $sample_weight

    Returns
    -------
    Evidence
        Its `verdict` is "groups", "continuum" or "none", and its other fields are the figures.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dfcm import FuzzyCMeans, evidence
    >>> X = load_iris().data
    >>> evidence(FuzzyCMeans(3, random_state=0).fit(X), X).verdict
    'groups'
    """
    model, X = unwrapped(model, X)
    with model._rows(X, sample_weight, names=False) as rows:
        seen, fitted = model._as_features(rows)
        first, *others = (_without_levels(model, view) for view in fitted.views())
        found = _weigh(seen, fitted, first)
        has_many_rows = rows.n_rows >= _ROWS_PER_FEATURE * rows.n_features
        for view in others:
            if has_many_rows and found.verdict != "groups":
                other = _weigh(seen, fitted, view)
                found = other if other.verdict == "groups" else found
        return found if model._model.is_round else _by_own_measure(rows, model, found)


def _by_own_measure(rows: Rows, model: FuzzyClusterer, found: Evidence) -> Evidence:
    """The tests look for round groups of the features, and clusters may stand apart otherwise."""
    c = model.n_clusters_
    n_apart = model._n_apart(draw_pilot(rows, Euclidean, 1, c, np.random.default_rng(0)).sample)
    return found._replace(
        n_apart=n_apart, verdict="groups" if n_apart >= MOSTLY * c else found.verdict
    )


def _without_levels(model: FuzzyClusterer, view: Transform | None) -> Transform | None:
    """Rows of different categories lie apart by construction, which is no evidence."""
    features = model._steps.encoding.features
    counts = np.array([feature.kind != CATEGORY for feature in features])
    if counts.all() or not counts.any():
        return view
    blank_levels = partial(np.multiply, counts)
    return partial(_in_turn, blank_levels, view) if view else blank_levels


def _weigh(rows: Rows, fitted: Model, view: Transform | None) -> Evidence:
    rng = np.random.default_rng(0)
    if view:
        rows = rows.seen(transform=partial(_in_turn, rows.view.transform, view))
    # Built anew, it has partial distances at gaps, as the fit's own hard solutions had.
    centers = view(fitted.centers) if view else fitted.plain.centers
    plain = type(fitted.plain)(
        centers, fitted.attributes().get("m_", fitted.m) or HARD, fitted.noise
    )
    pilot = draw_pilot(rows, type(plain), 1, len(centers), rng)
    subsets = subsets_for(rows, pilot, plain, local.new_seed(rng))
    task = partial(solve.weigh_evidence, plain, pilot.sample, local.new_seed(rng))
    found: Evidence = subsets.run(task)[0]
    return found


def _in_turn(first: Transform | None, second: Transform, rows: Array) -> Array:
    return second(first(rows) if first else rows)
