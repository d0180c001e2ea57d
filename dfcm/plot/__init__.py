"""Figures of a fitted model. Each function returns a Matplotlib `Figure`, and none uses pyplot.

`model` may be a Pipeline, and `X` is anything that its `predict` takes. Only a bounded sample of it
is drawn. `ax` is an Axes of your own to draw on; a figure of several panels divides it, or takes
one Axes for each. `feature_names` replaces the model's names.
"""

from dfcm.colors import cluster_colors
from dfcm.plot.centers import profiles
from dfcm.plot.clusters import ambiguity, overlap, projection, shuffled, sizes, typicality
from dfcm.plot.fitting import convergence, count_scores, matching
from dfcm.plot.images import segmentation

__all__ = [
    "ambiguity",
    "cluster_colors",
    "convergence",
    "count_scores",
    "matching",
    "overlap",
    "profiles",
    "projection",
    "segmentation",
    "shuffled",
    "sizes",
    "typicality",
]
