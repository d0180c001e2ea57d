"""Figures of a fitted model. Each function returns a Matplotlib `Figure`, and none uses pyplot.

`X` is anything that the model's `predict` takes. Only a bounded sample of it is drawn.
"""

from dfcm.plot.clusters import ambiguity, profiles, projection, shuffled, sizes
from dfcm.plot.fitting import convergence, count_scores, matching
from dfcm.plot.images import segmentation
from dfcm.plot.style import cluster_colors

__all__ = [
    "ambiguity",
    "cluster_colors",
    "convergence",
    "count_scores",
    "matching",
    "profiles",
    "projection",
    "segmentation",
    "shuffled",
    "sizes",
]
