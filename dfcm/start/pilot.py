"""The pilot: a uniform sample, which tells the client the data's size, middle and spread."""

from typing import NamedTuple

import numpy as np

from dfcm.arrays import Array
from dfcm.engine import Rows
from dfcm.engine.block import is_sparse
from dfcm.engine.sample import FEW_ROWS, Sample
from dfcm.findings import Finding
from dfcm.fit import local
from dfcm.fit.refine import mean_row
from dfcm.models import HARD, Euclidean, Model
from dfcm.selection.outliers import BULK

_PILOT_ROWS = 1536  # enough to judge the tails of the distances, and to shuffle fairly
_ROWS, _ROWS_PER_CLUSTER = 640, 33  # a centre's error is then a sixth of its cluster's spread
_SPARSE_ROWS = 8  # times as many: sparse rows share few features, so a cluster takes more to see
_MOSTLY_USABLE = 0.75  # of the rows wanted; a few empty ones are not worth another draw
_MOST_GROWTH = 64  # from one draw to the next, since an empty draw says nothing of how many to take
_MEDIAN_ROWS = 32  # the middle only has to lie among the rows
# Times the bulk's squared distance: ordinary rows, and those that would swamp the spread.
_REACH, _GROSS = 4, 100
_TO_CLUSTERS = local.CONVERGED._replace(tol=local.ROUGH.tol)  # a variance needs no more


class Pilot(NamedTuple):
    sample: Sample
    n_usable: int  # rows with a value and a weight, in all the data; an estimate if sampled
    like: Model  # one hard cluster in the middle of the data
    spread: float  # the root mean square distance from the middle
    reach: float  # a squared distance from the middle that ordinary rows stay within
    findings: list[Finding]

    @property
    def n_informative(self) -> int:
        """The usable rows. Among few, equal ones count once."""
        return self.sample.size if self.n_usable < FEW_ROWS else self.n_usable

    def calibrated(self, model: Model, outliers: Array) -> Model:
        """The model, calibrated on the hard clusters that its centres lead to in this sample."""
        sample = self.sample.without(outliers)
        hard = local.search(sample, model.with_m(HARD), _TO_CLUSTERS)
        return hard.calibrated(*sample[:2]).with_centers(model.centers).with_m(model.m)


def draw_pilot(
    rows: Rows,
    kind: type[Model],
    fewest: int,
    most: int,
    rng: np.random.Generator,
    size: int = _PILOT_ROWS,
) -> Pilot:
    """Draw `size` usable rows or enough for `most` clusters, however many rows are empty."""
    wanted = size = max(size, _ROWS_PER_CLUSTER * most)
    while True:
        sample = rows.draw(size, local.new_seed(rng))
        whole, stretch = rows.n_rows < 2 * size, max(1, rows.n_rows // size)
        if whole or sample.size >= wanted * _breadth(sample) * _MOSTLY_USABLE:
            break
        size *= min(_MOST_GROWTH, 1 + wanted * _breadth(sample) // (sample.size + 1))
    n_usable = min(rows.n_rows, sample.size * stretch)
    if n_usable < fewest:
        raise ValueError(
            f"X needs at least as many rows as clusters, each with a value and a weight above "
            f"zero; got n_samples={n_usable} such rows for n_clusters={fewest}."
        )
    sample = sample.canonical()
    middle, findings = _middle(rows, sample)
    return measured(sample, n_usable, kind(middle[None], HARD).with_centers(middle[None]), findings)


def measured(sample: Sample, n_usable: int, like: Model, findings: list[Finding]) -> Pilot:
    """The pilot of a sample whose middle is known."""
    squares = like.costs(sample.values)
    bulk = local.quantile(squares, BULK)
    if not bulk and squares.any():  # most rows are equal, so the others set the scale
        bulk = local.quantile(squares[squares > 0], BULK)
    if not 1e-280 < bulk < 1e280 and not like.units:
        _check_range(sample, like.centers[0])
    weights = sample.weights * (squares <= _GROSS * bulk)
    spread = float((np.minimum(squares, _GROSS * bulk) * weights).sum() / weights.sum()) ** 0.5
    return Pilot(sample, n_usable, like, spread or 1.0, _REACH * bulk, findings)


def enough_rows(sample: Sample, c: int) -> int:
    """How many rows of this kind it takes to find c clusters of about equal size."""
    return max(_ROWS, _ROWS_PER_CLUSTER * c) * _breadth(sample)


def _breadth(sample: Sample) -> int:
    return _SPARSE_ROWS if is_sparse(sample.values) else 1


def _check_range(sample: Sample, middle: Array) -> None:
    offsets = sample.values.data if is_sparse(sample.values) else sample.values - middle
    width = float(np.nanmax(np.abs(offsets), initial=0))
    if width and not 1e-139 < width < 1e139:
        raise ValueError(
            "X must spread over 1e-140 to 1e140, for its squares to be numbers; got about "
            f"{width:.0e}. Rescale it."
        )


def _middle(rows: Rows, sample: Sample) -> tuple[Array, list[Finding]]:
    """A rough median of each column. One with no value in the sample takes a pass over all rows."""
    few = sample.values[:: max(1, sample.size // _MEDIAN_ROWS)]
    middle = np.zeros(p := rows.n_features)
    if is_sparse(few):  # where half of the rows or more store nothing, it is 0
        full = np.flatnonzero(2 * np.bincount(few.indices, minlength=p) > few.shape[0])
        few = sample.values if np.isnan(few.data).any() else few
        middle[full] = _medians(few[:, full].toarray())
    else:
        middle[:] = _medians(sample.values if np.isnan(few).any() else few)
    if not (unseen := np.isnan(middle)).any():
        return middle, []
    mean, mass = mean_row(rows, Euclidean(np.nan_to_num(middle)[None], HARD))
    empty = np.flatnonzero(mass == 0).tolist()
    findings = [Finding("empty_columns", {"columns": empty})] if empty else []
    return np.where(unseen, mean, middle), findings


def _medians(values: Array) -> Array:
    columns = np.sort(values, axis=0)  # gaps sort last
    return columns[(~np.isnan(columns)).sum(axis=0) // 2, np.arange(values.shape[1])]  # type: ignore[no-any-return]
