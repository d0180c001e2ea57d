"""A user's file as rows of features, with an account of what was used and what was left out."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar
from uuid import uuid4

import numpy as np
import psutil
from tqdm import tqdm

from dfcm.arrays import Array
from dfcm.engine.executor import current_executor
from dfcm.io.features import can_match, find_columns, is_running_number, listing, ruled_out_by_name
from dfcm.io.formats import find_files, open_source
from dfcm.io.moments import Moments
from dfcm.io.source import Block, ReadOptions, Source, Words, pick
from dfcm.preprocessing import Preprocessing

T = TypeVar("T")

_SMALLEST, _LARGEST = 1e-100, 1e100  # their cubes are still floats


@dataclass(frozen=True)
class Chunk:
    """The raw features of one part: kept from the first reading, or read again when needed."""

    source: Source[Any]
    part: Any
    columns: list[int]
    rows: range
    kept: Array | None

    def load(self) -> Array:
        if self.kept is not None:
            return self.kept
        values = self.source.read(self.part, self.columns).values
        if len(values) != len(self.rows):
            raise ValueError("the input changed while it was being read")
        return values


class Dataset:
    """The features of a table, array or image. `dfcm.io.read` describes the parameters.

    Attributes
    ----------
    features : list of str
    n_rows : int
        Rows, pixels or voxels, with those that have no value.
    notes : list of str
        What was used, and what was left out and why.
    warnings : list of str
    """

    def __init__(
        self,
        data: str | os.PathLike[str],
        options: ReadOptions,
        columns: Sequence[str | int] = (),
        exclude: Sequence[str | int] = (),
        model: Any = None,
        scratch: Path | None = None,
        verbose: bool = False,
    ) -> None:
        self.files, self.verbose = find_files(data), verbose
        self._scratch = TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True)
        self.source = source = open_source(self.files, options, Path(self._scratch.name))
        self.warnings: list[str] = []
        self.warned_rows: dict[int, int] = {}  # each row that a warning is about, and its index
        names = source.names

        known = list(getattr(model, "feature_names_in_", ()))
        by_name = not columns and can_match(known, names, source.named)
        if by_name:
            chosen = find_columns(known, names, by_number=False)
        else:
            chosen = list(dict.fromkeys(find_columns(columns, names, by_number=True)))
        left_out = dict.fromkeys(find_columns(exclude, names, by_number=True), "excluded")
        if chosen:
            left_out |= dict.fromkeys({*range(len(names))} - {*chosen}, "not among the features")
        elif source.is_table:
            left_out = source.not_features | ruled_out_by_name(names) | left_out
        candidates = [j for j in chosen or range(len(names)) if j not in left_out]

        words, empty_rows = self._survey(candidates)
        if source.is_table:
            left_out |= self._unusable(candidates, words, bool(chosen), model is None)
        used = [k for k, j in enumerate(candidates) if j not in left_out]
        self.features = [names[candidates[k]] for k in used]
        reasons = _by_reason(names, left_out)
        if not used:
            why = " ".join([*reasons, *source.notes[:3]])
            raise ValueError(f"{data} has no column of numbers to cluster. {why}")
        if model is not None and len(used) != model.n_features_in_:
            raise ValueError(
                f"the model has {model.n_features_in_} features and {data} has {len(used)} "
                f"({listing(self.features)}); choose them with --columns"
            )
        self._narrow(used)
        self._check_finite()
        if model is None:
            self._check_spread()

        self.notes = [f"Features ({len(used):,}): {listing(self.features)}.", *reasons]
        if model is not None and not by_name:
            self.notes.append("They are matched to the model's features by position.")
        if len(self.files) > 1:
            self.notes.append(f"Files, in order: {listing([f.name for f in self.files], 5)}.")
        self.notes += source.notes[:20]
        # An image's nodata is no gap, and is counted when the results are written.
        if source.is_table and (gaps := int((self.n_rows - self.moments.count).sum())):
            self.notes.append(
                f"Gaps: {gaps:,} of {self.n_rows * len(used):,} values. "
                "A row is compared on the values that it has."
            )
        if empty_rows:
            self.notes.append(f"Empty rows passed over: {empty_rows:,}.")

    def _survey(self, columns: list[int]) -> tuple[dict[int, Words], int]:
        """Read everything once, for the sizes of the parts and the statistics of the columns."""
        parts = self.source.split()
        current_executor().check_visible(self.files)
        keep, nbytes = not current_executor().remote, 0
        self.chunks: list[Chunk] = []
        self.moments = Moments.of(np.empty((0, len(columns))))
        words: dict[int, Words] = {}
        empty_rows = 0
        survey = partial(_survey_part, self.source, columns, keep)
        for part, (block, moments) in zip(
            parts, self._stream(survey, parts, "Reading"), strict=True
        ):
            start = self.moments.n_rows
            for j, found in block.words.items():
                first = words.get(j, Words(0, start + found.row, found.first))
                words[j] = first._replace(total=first.total + found.total)
            self.dtype = block.values.dtype
            self.moments += moments
            empty_rows += block.empty_rows
            nbytes += block.values.nbytes
            keep = keep and fits_in_memory(4 * nbytes)  # a scaled copy comes too
            rows = range(start, self.moments.n_rows)
            if rows:
                kept = block.values if keep else None
                self.chunks.append(Chunk(self.source, part, columns, rows, kept))
        self.n_rows = self.moments.n_rows
        if not self.n_rows:
            raise ValueError(f"{self.files[0]} has no rows")
        if not keep:
            self.chunks = [replace(chunk, kept=None) for chunk in self.chunks]
        return words, empty_rows

    def _unusable(
        self, columns: list[int], words: dict[int, Words], chosen: bool, fitting: bool
    ) -> dict[int, str]:
        """Why columns of a table are no features. A stray word among numbers is an error."""
        reasons = {}
        for k, j in enumerate(columns):
            name, numbers, found = self.source.names[j], self.moments.count[k], words.get(j)
            if found and (chosen or numbers > max(found.total / 2, 1)):
                raise ValueError(self._stray_word(name, found))
            if found:
                reasons[j] = "text"
            elif not numbers and (fitting or not chosen):
                reasons[j] = "empty"
            elif not chosen and is_running_number(self.moments, k, len(self.files)):
                reasons[j] = "a running number"
        return reasons

    def _stray_word(self, name: str, words: Words) -> str:
        more = f" (and {words.total - 1:,} more words)" if words.total > 1 else ""
        skip = self.how_to_skip(words.row)
        return (
            f"{self.locate(words.row)} has {words.first[:40]!r}{more} among the numbers of column "
            f"{name!r}; --na WORD reads a word as a gap, --exclude NAME leaves out a column"
            + (f", {skip} drops the line" if skip else "")
        )

    def _narrow(self, used: list[int]) -> None:
        self.moments = self.moments.take(used)
        columns = [self.chunks[0].columns[k] for k in used]
        for i, chunk in enumerate(self.chunks):
            kept = None if chunk.kept is None else pick(chunk.kept, used)
            self.chunks[i] = replace(chunk, columns=columns, kept=kept)

    def _check_finite(self) -> None:
        moments = self.moments
        if not moments.count.any():
            raise ValueError(f"{self.files[0]} has no values: all are gaps, nodata or masked")
        for ends, rows in (moments.low, moments.low_row), (moments.high, moments.high_row):
            for j in np.flatnonzero(np.abs(ends) > _LARGEST):
                raise ValueError(
                    f"{self.locate(rows[j])} has {ends[j]} for {self.features[j]!r}, too large to "
                    f"compute with; --na={ends[j]} reads it as a gap"
                )

    def _check_spread(self) -> None:
        """Squares that vanish would make a feature count for nothing, even when standardised."""
        spans = self.moments.high - self.moments.low
        for j in np.flatnonzero((spans > 0) & (spans < _SMALLEST)):
            raise ValueError(
                f"{self.features[j]!r} varies by only {spans[j]:.2g}, too little to compute with; "
                "give it in other units, or leave it out with --exclude"
            )

    def _find(self, row: int) -> tuple[Any, int]:
        chunk = next(chunk for chunk in self.chunks if int(row) in chunk.rows)
        return chunk.part, int(row) - chunk.rows.start

    def locate(self, row: int) -> str:
        """Say where a row, counted from 0, is in the user's file."""
        return self.source.locate(*self._find(row))

    def how_to_skip(self, row: int) -> str | None:
        return self.source.how_to_skip(*self._find(row))

    def map(self, function: Callable[[Chunk], T], label: str) -> Iterator[T]:
        return self._stream(function, self.chunks, label)

    def _stream(
        self, function: Callable[[Any], T], parts: Sequence[Any], label: str
    ) -> Iterator[T]:
        with closing(current_executor().stream(function, parts)) as results:
            yield from tqdm(
                results, label, len(parts), leave=False, delay=0.5, disable=not self.verbose
            )

    def to_numpy(self, preprocessing: Preprocessing | None = None) -> Array:
        """The rows x features, in memory."""
        rows = np.empty((self.n_rows, len(self.features)), self.dtype)
        blocks = self.map(partial(_prepared, preprocessing), "Scaling")
        for chunk, block in zip(self.chunks, blocks, strict=True):
            rows[chunk.rows.start : chunk.rows.stop] = block
        return rows

    def to_array(self, preprocessing: Preprocessing | None = None) -> Any:
        """The rows x features: in NumPy if they were kept, else as a lazy Dask array."""
        if self.chunks[0].kept is not None:
            return self.to_numpy(preprocessing)
        import dask.array as da

        load = partial(_prepared, preprocessing)
        name = f"read-{uuid4().hex}"
        graph = {(name, i, 0): (partial(load, chunk),) for i, chunk in enumerate(self.chunks)}
        sizes = tuple(len(chunk.rows) for chunk in self.chunks), (len(self.features),)
        return da.Array(graph, name, sizes, meta=np.empty((0, 0), self.dtype))


def fits_in_memory(nbytes: int) -> bool:
    """Whether so much is free, within the limit of a container or batch job."""
    if nbytes < 1 << 26:  # not worth the import
        return True
    from distributed.system import MEMORY_LIMIT

    return bool(nbytes < min(psutil.virtual_memory().available, MEMORY_LIMIT))


def _survey_part(
    source: Source[Any], columns: list[int], keep: bool, part: Any
) -> tuple[Block, Moments]:
    block = source.read(part, columns)
    return block if keep else replace(block, values=block.values[:0].copy()), Moments.of(
        block.values
    )


def _prepared(preprocessing: Preprocessing | None, chunk: Chunk) -> Array:
    return np.ascontiguousarray((preprocessing or Preprocessing()).apply(chunk.load()))


def _by_reason(names: Sequence[str], left_out: dict[int, str]) -> list[str]:
    groups = defaultdict(list)
    for j, reason in sorted(left_out.items()):
        groups[reason].append(names[j])
    return [f"Left out ({reason}): {listing(group)}." for reason, group in groups.items()]
