"""How far hard clusters are from the equal spheres that plain FCM expects."""

from typing import NamedTuple

import numpy as np

from dfcm.arrays import Array

_FEWEST_ROWS = 10  # of a cluster whose spread and shape are measured
_MOST_ROWS = 300  # bound the time of each cluster's decomposition
# Slices of one Gaussian, or of one square, stay well below these.
_PLAIN = {"sizes": 5.0, "spreads": 2.0, "length": 2.5}


class Unevenness(NamedTuple):
    """Three ratios, which are 1 for equal spheres."""

    sizes: float  # of the largest cluster to the smallest
    spreads: float  # of the widest to the tightest
    length: float  # of the longest cluster's main axis to its other axes

    @property
    def plain(self) -> dict[str, float]:
        """The ratios that are large enough to move FCM's boundaries."""
        return {name: ratio for name, ratio in self._asdict().items() if ratio >= _PLAIN[name]}


def unevenness(rows: Array, labels: Array) -> Unevenness:
    """Of the clusters of complete rows. Label -1 is no cluster."""
    rows, sizes = rows[:, np.ptp(rows, axis=0) > 0], np.bincount(labels + 1)[1:]
    measured = np.flatnonzero(sizes >= _FEWEST_ROWS)
    shapes = [_shape(rows[labels == k][:: sizes[k] // _MOST_ROWS + 1]) for k in measured]
    if len(shapes := [shape for shape in shapes if shape[0] > 0]) < 2:
        return Unevenness(1.0, 1.0, 1.0)
    (spreads, lengths), sizes = np.array(shapes).T, sizes[sizes > 0]
    return Unevenness(sizes.max() / sizes.min(), spreads.max() / spreads.min(), lengths.max())


def _shape(rows: Array) -> tuple[float, float]:
    """A cluster's root mean square radius, and its main axis over its others."""
    (n, p), squares = rows.shape, np.linalg.svd(rows - rows.mean(axis=0), compute_uv=False) ** 2
    rest = squares[1:].sum() / max(1, p - 1)
    # The rows of a sphere have a main axis too, by chance, of this length (Marchenko and Pastur).
    length = np.sqrt(squares[0] / rest) / (1 + np.sqrt(p / n)) if rest > 0 else 1.0
    return float(np.sqrt(squares.sum() / n)), float(length)
