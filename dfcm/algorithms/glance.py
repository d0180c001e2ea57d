"""What a uniform sample tells of the data."""

from typing import NamedTuple

import numpy as np

from dfcm.algorithms import local
from dfcm.algorithms.refine import mean_row, placed
from dfcm.arrays import Array
from dfcm.engine import Rows
from dfcm.engine.block import is_sparse
from dfcm.engine.sample import Sample
from dfcm.kernels import blocks
from dfcm.kernels.euclidean import Euclidean


class Glance(NamedTuple):
    sample: Sample
    core: Sample  # the sample without rows so far out that they would swamp its sums
    n_usable: int  # rows with a value and a weight, in all the data; an estimate if sampled
    whole: bool  # whether the sample is all the rows
    middle: Array
    spread: float  # the core's root mean square distance from the middle
    reach: float  # a squared distance from the middle that ordinary rows stay within
    notes: list[str]


def glance(rows: Rows, c: int, cosine: bool, rng: np.random.Generator, least: int = 1) -> Glance:
    """Draw enough usable rows for c clusters, however many rows are empty."""
    wanted = size = max(1536, 60 * c)
    while True:
        sample = rows.draw(size, local.new_seed(rng))
        whole, stretch = rows.n_rows < 2 * size, max(1, rows.n_rows // size)
        if whole or sample.size >= wanted * breadth(sample) * 0.75:
            break
        size *= min(64, 1 + wanted * breadth(sample) // (sample.size + 1))
    n_usable = min(rows.n_rows, sample.size * stretch)
    if n_usable < least:
        raise ValueError(
            f"X needs at least as many rows as clusters, each with a value and a weight above "
            f"zero; got n_samples={n_usable} such rows for n_clusters={least}."
        )
    sample = sample.canonical()
    middle, notes = _middle(rows, sample)
    center = placed(Euclidean(middle, local.HARD, 0.0, cosine), middle[None])
    squares = blocks.costs(sample.values, center)
    bulk = local.quantile(squares, 0.8) or local.quantile(squares, 1.0)
    if not 1e-280 < bulk < 1e280 and not cosine:
        _check_range(sample, middle)
    inside = squares <= 100 * bulk
    core, squares = (sample, squares) if inside.all() else (sample.take(inside), squares[inside])
    spread = float((squares * core.weights).sum() / core.weights.sum()) ** 0.5
    return Glance(sample, core, n_usable, whole, middle, spread or 1.0, 4 * bulk, notes)


def breadth(sample: Sample) -> int:
    """Sparse rows share few features, so it takes more of them to see a cluster."""
    return 4 if is_sparse(sample.values) else 1


def _check_range(sample: Sample, middle: Array) -> None:
    offsets = sample.values.data if is_sparse(sample.values) else sample.values - middle
    width = float(np.nanmax(np.abs(offsets), initial=0))
    if width and not 1e-139 < width < 1e139:
        raise ValueError(
            "X must spread over 1e-140 to 1e140, for its squares to be numbers; got about "
            f"{width:.0e}. Rescale it."
        )


def _middle(rows: Rows, sample: Sample) -> tuple[Array, list[str]]:
    """A column with no value in the sample takes a pass over all rows."""
    middle = local.middle(sample)
    if is_sparse(sample.values) or not np.isnan(sample.values[0]).any():
        return middle, []
    unseen = np.isnan(sample.values).all(axis=0)
    if not unseen.any():
        return middle, []
    mean, mass = mean_row(rows, Euclidean(middle[None], local.HARD))
    empty = ", ".join(map(str, np.flatnonzero(mass == 0)))
    note = f"No row has a value in column {empty} (counting from 0); the centres hold 0 there."
    return np.where(unseen, mean, middle), [note] if empty else []
