"""Whether the data hold separate groups, as a fitted estimator sees them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dfcm.arrays import Array
from dfcm.estimators.base import FuzzyClusterer
from dfcm.fit import local
from dfcm.models import HARD
from dfcm.selection.evidence import Evidence
from dfcm.start import solve
from dfcm.start.divide import subsets_for
from dfcm.start.pilot import draw_pilot


def evidence(model: FuzzyClusterer, X: Any, sample_weight: Any = None) -> Evidence:
    """Whether the rows form separate groups, a continuum, or neither.

    Any data can be cut into clusters. This asks whether rows thin out between the model's centres,
    and if not, whether the features at least vary together. It reads the rows twice, keeps a
    bounded sample, and gives the same answer each time.

    Parameters
    ----------
    model : a fitted or loaded estimator
    X, sample_weight
        As in `fit`.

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
    rng = np.random.default_rng(0)
    with model._rows(X, sample_weight, names=False) as rows:
        fitted = model._model
        # Built anew, it has partial distances at gaps, as the fit's own hard solutions had.
        plain = type(fitted.plain)(fitted.centers * fitted.scales, model.m_ or HARD, fitted.noise)
        if isinstance(
            fitted.scales, np.ndarray
        ):  # a model that ignores units is judged without them
            rows = rows.seen(transform=partial(_scaled, model._transform(), fitted.scales))
        c = len(plain.centers)
        pilot = draw_pilot(rows, type(plain), 1, c, rng)
        subsets = subsets_for(rows, pilot, plain, local.new_seed(rng))
        task = partial(solve.weigh_evidence, plain, pilot.sample, local.new_seed(rng))
        found: Evidence = subsets.run(task)[0]
    return found


def _scaled(transform: Callable[[Array], Array] | None, scales: Array, rows: Array) -> Array:
    return (transform(rows) if transform else rows) * scales
