"""The clusters' colours, which the figures and the label images share."""

from collections.abc import Sequence
from colorsys import hsv_to_rgb

import numpy as np

from dfcm.arrays import Array

_PALETTE = """3b6fb6 ee8a2b 2f9e77 d1495b 8c62b8 e0bb2e 45b5d1 8c5a3c e583b8 8aab3c
1d3557 f4a896 1b5e45 8e1f4f b9a6e8 7a7418"""


def cluster_colors(n_clusters: int) -> Array:
    """The colour of each cluster in the figures, the report and label images.

    Parameters
    ----------
    n_clusters : int
        A cluster's colour does not depend on it.

    Returns
    -------
    ndarray of shape (n_clusters, 3)
        RGB from 0 to 1.
    """
    first = np.frombuffer(bytes.fromhex(_PALETTE), np.uint8).reshape(-1, 3) / 255
    # Steps of the golden ratio keep any run of hues far apart.
    more = [
        hsv_to_rgb(k * 0.618034 % 1, 0.45 + 0.2 * (k % 3), 0.88 - 0.25 * (k % 2))
        for k in range(n_clusters)
    ]
    return np.vstack([first, *more])[:n_clusters]


def palette(codes: Sequence[int]) -> Array:
    """RGB bytes for each value of a label image, in which the clusters have these codes."""
    colors = np.zeros((max(codes) + 1, 3), np.uint8)
    colors[list(codes)] = np.rint(255 * cluster_colors(len(codes)))
    return colors
