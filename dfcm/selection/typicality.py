"""Which weight for the typicalities: the largest at which the centres stay apart.

Typicalities draw each centre toward the densest place near it, and where clusters overlap that is
the same place for several.
"""

from functools import partial

import numpy as np

from dfcm.arrays import Array
from dfcm.engine.sample import Sample
from dfcm.fit.refine import Progress, descend
from dfcm.fit.sample_totals import whole_totals
from dfcm.models import Model
from dfcm.models.possibilistic import Possibilistic

_LADDER = 1.0, 0.25, 0.05, 0.01  # from the paper's equal weights
# Each centre must keep this share of the distance to its nearest neighbour. One that loses more
# than a little in the first step will not, which saves most trials.
_KEPT, _KEPT_AT_FIRST = 0.95, 0.97
_STEPS, _SETTLED = 15, 0.005  # a trial ends once no centre moves by this share of those distances


def largest_weight(sample: Sample, model: Possibilistic) -> float:
    """The largest weight of the ladder that keeps FCM's centres apart, or else 0."""
    totals_of = partial(whole_totals, sample)
    # The sums are linear in the weight, so two passes give the first step for every weight.
    fuzzy, both = (totals_of(model.replaced(b=b)).sums for b in (0.0, 1.0))
    gaps = _gaps(model.updated(fuzzy))
    for b in _LADDER:
        first = model.replaced(b=b).updated(fuzzy + b * (both - fuzzy))
        if (_gaps(first) >= _KEPT_AT_FIRST * gaps).all():
            last = descend(totals_of, Progress(first), _STEPS, _SETTLED * gaps.min()).model
            if (_gaps(last) >= _KEPT * gaps).all():
                return b
    return 0.0


def _gaps(model: Model) -> Array:
    distances = model.center_distances(model)
    np.fill_diagonal(distances, np.inf)
    return distances.min(axis=1)  # type: ignore[no-any-return]
