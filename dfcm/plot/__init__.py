"""Figures of a fitted model. Each function returns a Matplotlib `Figure`, and none uses pyplot.

At most 6,000 rows are drawn.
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
