"""Round clusters as starts for ellipsoids, since a walk cannot undo a merge."""

import numpy as np

from dfcm.arrays import Array
from dfcm.engine.sample import Sample
from dfcm.fit import local
from dfcm.models import Model


def k_means(sample: Sample, cells: Model, c: int) -> Model:
    return local.search(sample, local.merged(sample, cells, c), local.SWAPS)


def in_units(sample: Sample, spreads: Array) -> tuple[Sample, Array]:
    """Standardised rows in the input's proportions again, and the factors that do that."""
    widths = spreads / (spreads.max() or 1)
    return sample._replace(values=sample.values * widths), widths


def k_means_in_units(sample: Sample, cells: Model, c: int, spreads: Array) -> Model:
    """The centres that k-means finds in the input's units, standardised as the rows are.

    Standardising shrinks a feature that holds clusters to the width of one that is only noise.
    """
    rows, widths = in_units(sample, spreads)
    centers = k_means(rows, cells.with_centers(cells.centers * widths), c).centers
    return cells.with_centers(centers / np.where(widths > 0, widths, 1))
