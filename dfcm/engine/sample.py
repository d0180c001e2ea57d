"""Random subsets of the rows, drawn by row number so that chunks play no part."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from dfcm.arrays import Array, Matrix
from dfcm.engine.block import Block, as_floats, is_sparse, stored
from dfcm.kernels.blocks import infinite_value
from dfcm.kernels.draws import uniforms
from dfcm.kernels.euclidean import float32_resolves

FEW_ROWS = 100  # among fewer, the luck of their order could decide a fit
_IN_CACHE = 2**15  # values; transposing more at a time is several times slower
_GAUGED_ROWS, _SMALL = 128, 0.02  # the quantile of so many rows' values is the size of a small one


class Partition(NamedTuple):
    """Disjoint random subsets: each takes one row from every stretch of `stretch` rows.

    So rows sorted by class are shared out fairly, and each chunk finds its members by itself.
    """

    n_subsets: int
    stretch: int
    seed: int

    @classmethod
    def of(cls, n_rows: int, n_subsets: int, size: float | None, seed: int) -> "Partition":
        """Subsets of at least `size` rows where the rows allow; None covers every row."""
        return cls(n_subsets, max(n_subsets, int(n_rows // size) if size else 0), seed)

    def members(self, subset: int, start: int, stop: int) -> Array:
        """The subset's row numbers from `start` up to `stop`."""
        if self.stretch == 1:
            return np.arange(start, stop)
        first, last = start // self.stretch, -(-stop // self.stretch)
        turn = (uniforms(self.seed, first, last - first) * self.stretch).astype(np.int64)
        place = (turn + subset * self.stretch // self.n_subsets) % self.stretch
        numbers = np.arange(first, last) * self.stretch + place
        return numbers[numbers.searchsorted(start) : numbers.searchsorted(stop)]


class Sample(NamedTuple):
    """Usable rows in memory: each has some weight and some value, and none is infinite."""

    values: Matrix
    weights: Array
    numbers: Array  # each row's number in the whole data

    @property
    def size(self) -> int:
        return len(self.numbers)

    @property
    def row_bytes(self) -> float:
        """What a row's values take, on average."""
        return float(max(stored(self.values).nbytes, 1) / max(self.size, 1))

    def take(self, which: Array | slice) -> "Sample":
        if is_sparse(self.values) or isinstance(which, slice):
            values = _stacked([self.values[which]])
        elif self.values.flags.f_contiguous:  # straight from columns to columns
            values = self.values.T.take(np.arange(self.size)[which], axis=1).T
        else:
            places, step = np.arange(self.size)[which], _rows_in_cache(self.values.shape[1])
            values = np.empty((len(places), self.values.shape[1]), self.values.dtype, "F")
            for at in range(0, len(places), step):
                values[at : at + step] = self.values[places[at : at + step]]
        return Sample(values, self.weights[which], self.numbers[which])

    def without(self, numbers: Array) -> "Sample":
        return self.take(~np.isin(self.numbers, numbers)) if len(numbers) else self

    def thinned(self, size: int) -> "Sample":
        """Evenly spaced rows: all of them, or between `size` and twice that."""
        return self if self.size < 2 * size else self.take(slice(None, None, self.size // size))

    def canonical(self) -> "Sample":
        """A few rows in a form that neither their order nor weights in place of repeats affect."""
        return self.distinct() if self.size < FEW_ROWS else self

    def distinct(self) -> "Sample":
        """Equal rows merged, in an order that their values alone decide."""
        sparse = is_sparse(self.values)
        values = np.nan_to_num(stored(self.values), nan=np.inf)
        bits = (values.astype(np.float64) + 0.0).view(np.uint64)
        odd = (uniforms(0, 0, self.values.shape[1]) * 2.0**53).astype(np.uint64) * 2047 | 1
        terms = (bits ^ bits >> 32) * (odd[self.values.indices] if sparse else odd)
        terms ^= terms >> 29
        if sparse:
            running = np.concatenate([np.zeros(1, np.uint64), terms.cumsum()])
            hashes = np.diff(running[self.values.indptr])
        else:
            hashes = terms.sum(axis=1)
        _, first, group = np.unique(hashes, return_index=True, return_inverse=True)
        return self.take(first)._replace(weights=np.bincount(group, self.weights))

    @property
    def effective_size(self) -> float:
        """How many rows of equal weight would tell as much (Kish)."""
        shares = self.weights / self.weights.sum()
        return float(1 / (shares * shares).sum())

    @property
    def row_weight(self) -> float:
        """The weight of each of those rows."""
        return float(self.weights.sum()) / self.effective_size


class Drawn(NamedTuple):
    """Rows drawn by importance, in an order in which the first so many are such a draw too."""

    rows: Sample  # with their own weights
    chances: Array  # of being in the subsets; they may exceed 1
    keys: Array  # the multiple of its chance at which each row is drawn

    @classmethod
    def of(cls, parts: Sequence["Drawn"]) -> "Drawn":
        """The parts' rows in the order of their keys."""
        samples, chances, keys = zip(*parts, strict=True)
        values, *others = zip(*samples, strict=True)
        order = np.concatenate(keys).argsort(kind="stable")
        weights, numbers, *rest = (np.concatenate(k)[order] for k in (*others, chances, keys))
        return cls(Sample(_precise(_in_order(values, order)), weights, numbers), *rest)

    def at(self, growth: float) -> Sample:
        """A view of the rows that so many times the chances draw, weighted to stand for all."""
        first = slice(int(self.keys.searchsorted(growth)))
        values, weights, numbers = (part[first] for part in self.rows)
        return Sample(values, weights / np.minimum(1, growth * self.chances[first]), numbers)

    def first(self, size: int) -> Sample:
        """That draw which has `size` rows, or nearly all."""
        return self.at(self.keys[min(size, len(self.keys) - 1)])

    def without(self, numbers: Array) -> "Drawn":
        if not len(numbers):
            return self
        kept = ~np.isin(self.rows.numbers, numbers)
        rows = Sample(*(part[kept] for part in self.rows))
        return Drawn(rows, self.chances[kept], self.keys[kept])


def usable(rows: Block, numbers: Array) -> Sample:
    """The usable ones of `rows`, which bear these numbers."""
    values = as_floats(rows.values)
    weights = np.ones(len(numbers)) if rows.weights is None else rows.weights.astype(np.float64)
    keep = weights > 0
    if not np.isfinite(stored(values)).all():
        if np.isinf(stored(values)).any():
            raise infinite_value(values)
        if not is_sparse(values):
            keep &= ~np.isnan(values).all(axis=1)
    sample = Sample(values, weights, numbers)
    return sample if keep.all() else sample.take(keep)


def join(parts: Iterable[Sample]) -> Sample:
    """One sample, in the rows' order."""
    parts = sorted(parts, key=lambda part: part.numbers[0] if part.size else -1)
    values, weights, numbers = zip(*parts, strict=True)
    return Sample(_precise(_stacked(values)), np.concatenate(weights), np.concatenate(numbers))


def _precise(values: Matrix) -> Matrix:
    """The rows in float64 if float32 could not measure the small ones beside the large."""
    if values.dtype != np.float32 or is_sparse(values):
        return values
    sizes = np.abs(values[:: max(1, len(values) // _GAUGED_ROWS)])
    if not len(sizes := sizes[sizes > 0]):
        return values.astype(np.float64)
    rank = int(_SMALL * len(sizes))
    largest = max(np.fmax.reduce(values, None), -np.fmin.reduce(values, None))
    resolves = float32_resolves(float(largest), float(np.partition(sizes, rank)[rank]))
    return values if resolves else values.astype(np.float64)


def _rows_in_cache(p: int) -> int:
    return max(64, _IN_CACHE // p)


def _in_order(parts: Sequence[Matrix], order: Array) -> Matrix:
    """The parts' rows, stacked and then taken in this order, in one copy."""
    if is_sparse(parts[0]):
        return _stacked(parts)[order]
    places, at = np.empty_like(order), 0
    places[order] = np.arange(len(order))
    out = np.empty((len(order), parts[0].shape[1]), np.result_type(*{k.dtype for k in parts}))
    for part in parts:
        out[places[at : at + len(part)]] = part
        at += len(part)
    return out


def _stacked(parts: Sequence[Matrix]) -> Matrix:
    """A sample is swept many times, and tiles load fastest from columns."""
    if is_sparse(parts[0]):
        from scipy.sparse import vstack

        return vstack(parts, format="csr") if parts[1:] else parts[0]
    shape = sum(map(len, parts)), parts[0].shape[1]
    out = np.empty(shape, np.result_type(*{part.dtype for part in parts}), "F")
    at, step = 0, _rows_in_cache(shape[1])
    for part in parts:
        for start in range(0, len(part), step):
            block = part[start : start + step]
            out[at : at + len(block)] = block
            at += len(block)
    return out
