"""A user's file as rows of features, with an account of what was used and what was left out."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from dfcm.arrays import Array
from dfcm.encoding import Encoding
from dfcm.encoding.cells import GAPS
from dfcm.engine.executor import current_executor
from dfcm.engine.memory import fits_in_memory
from dfcm.io.choice import Choice
from dfcm.io.chunks import Chunk, Chunks
from dfcm.io.features import (
    ruled_out_by_values,
)
from dfcm.io.files import SCENES, Found, Places, find_files
from dfcm.io.folder import scratch_folder
from dfcm.io.formats import open_source, with_entry
from dfcm.io.gaps import leave_out_background, leave_out_fill_codes
from dfcm.io.mixed import MixedColumns, encoding_of, find_kinds
from dfcm.io.moments import Moments
from dfcm.io.replicates import find_groups, replicate_notes
from dfcm.io.source import ReadOptions, Reason, Words, distinct
from dfcm.preprocessing import Preprocessing
from dfcm.text import listing

_SMALLEST, _LARGEST = 1e-100, 1e100  # their cubes are still floats
_WORTH_NO_COPY = 1 << 28  # bytes; for less, a copy is quicker than importing Dask's arrays


class Dataset:
    """The features of a table, array or image. `dfcm.io.read` describes the parameters.

    Attributes
    ----------
    features : list of str
        A category has one for each level, named like "colour=red".
    encoding : Encoding
        How the columns become features; empty where each is a plain number.
    times : list of float, or None
        Those of the features, where the file states them.
    left_out : dict of str to str
        The other columns, each with the reason.
    n_rows : int
        Rows, pixels or voxels, with those that have no value.
    notes : list of str
        What was used, and what was left out and why.
    warnings : list of str
        What may spoil the result.
    """

    def __init__(
        self,
        data: Places,
        options: ReadOptions,
        columns: Sequence[str | int] = (),
        exclude: Sequence[str | int] = (),
        model: Any = None,
        scratch: Path | None = None,
        verbose: bool = False,
        categorical: Sequence[str | int] = (),
        replicates: bool | Sequence[str] = False,
    ) -> None:
        found = find_files(data)
        self.files, self.place = found.files, found.place
        current_executor().check_visible(found.local)
        self._scratch = scratch_folder(scratch)
        fitted = getattr(model, "preprocessing_", None) or Preprocessing()
        options = with_entry(options, fitted.entry, self.files[0])
        self.source = source = open_source(self.files, options, self.scratch)
        self.warned_rows: dict[int, int] = {}  # each row that a warning is about, and its index

        known = list(fitted.encoding.inputs or getattr(model, "feature_names_in_", ()))
        choice = Choice.of(source, known, columns, exclude, categorical, replicates)
        if fitted.encoding:
            self._check_count(choice.candidates, len(known))
        mixed = self._read(choice, None if model is None else fitted.encoding, verbose)

        self._drop(left_out := self._ruled_out(choice))
        gaps = self._leave_out_gaps(fitted)
        n_needed = 0 if model is None else len(known) or model.n_features_in_
        if source.is_table and len(self.chunks.columns) > n_needed:
            counts = zip(self.chunks.columns, self.moments.count, strict=True)
            left_out |= {j: Reason.EMPTY for j, count in counts if not count}
            self._drop(left_out)
        used = self.chunks.columns
        self.features = [source.names[j] for j in used]
        self.left_out = {source.names[j]: reason for j, reason in left_out.items()}
        self.ranges = tuple(self.moments.low.tolist()), tuple(self.moments.high.tolist())

        self._check_finite()
        if model is None:
            self._check_spread()
        else:
            self._check_count(used, n_needed)
        self._give_account(found, left_out, model is not None and not choice.by_name, gaps, mixed)
        groups = choice.replicates
        if replicates is True and model is None:
            groups = find_groups([j for j in used if j not in source.typed], source)
        self._encode(fitted.encoding or encoding_of(source, used, groups))

    def _read(self, choice: Choice, encoding: Encoding | None, verbose: bool) -> MixedColumns:
        """Read the candidates. A model's `encoding` says which are categories and times."""
        source, candidates = self.source, choice.candidates
        parts = source.split()
        if encoding is None:
            chosen, codes = (
                set(own) & set(candidates) for own in (choice.chosen, choice.categorical)
            )
            typed = find_kinds(source, parts, chosen, codes)
        else:
            typed = {candidates[k]: column for k, column in encoding.typed.items()}
        mixed = MixedColumns(source, parts, typed)
        source.typed = mixed.typed
        self.chunks = Chunks(source, parts, candidates, verbose)
        self.n_rows, self.dtype = self.moments.n_rows, self.chunks.dtype
        if not self.n_rows:
            raise ValueError(f"{self.files[0]} has no rows")
        return mixed

    def _ruled_out(self, choice: Choice) -> dict[int, str]:
        """Why each column is no feature, now that a table's values are known."""
        if not (self.source.is_table and choice.candidates):
            return dict(choice.left_out)
        left_out = choice.left_out | self._text_columns(choice.chosen or choice.added)
        if choice.chosen:
            return left_out
        by_values = ruled_out_by_values(self.source, self.chunks, len(self.files))
        return {j: why for j, why in by_values.items() if j not in choice.added} | left_out

    def _leave_out_gaps(self, fitted: Preprocessing) -> list[str]:
        """Make gaps of the values that are no measurements, and return the notes that say so."""
        notes, options = [], self.source.options
        if not options.keep_fill_codes:
            notes += leave_out_fill_codes(self.chunks, self.source, fitted.ranges)
        if not options.keep_background:
            notes += leave_out_background(self.chunks, self.source)
        return notes

    def _give_account(
        self,
        found: Found,
        left_out: dict[int, str],
        by_position: bool,
        gaps: list[str],
        mixed: MixedColumns,
    ) -> None:
        source, chunks, options = self.source, self.chunks, self.source.options
        self.notes = [f"Features ({len(self.features):,}): {listing(self.features)}."]
        self.notes += _by_reason(source.names, left_out)
        if by_position:
            self.notes.append("They are matched to the model's features by position.")
        self.notes += [*_file_notes(found), *source.notes[:20], *gaps, *self._row_notes()]
        self.notes += mixed.notes
        unseen = (w for w in chunks.unseen if w.strip().lower() not in GAPS)
        unseen = (word for word in unseen if word not in mixed.gap_words)
        self.warnings = [f"--na={word} matches no value of the features." for word in unseen]
        self.warnings += mixed.warnings
        if options.mask is not None and chunks.masked_rows:
            self.notes.append(f"Left out by the mask: {chunks.masked_rows:,} pixels.")
        elif options.mask is not None:
            self.warnings.append(
                "The mask leaves out no pixel. If it is a quality band, name the values to keep "
                "with --mask-values."
            )

    def _encode(self, encoding: Encoding) -> None:
        self.encoding, firsts = encoding, self.chunks.columns
        if encoding:
            self.features = distinct(feature.name for feature in encoding.features)
            self.notes += replicate_notes(encoding)
            self.chunks.encode(encoding)
            firsts = [firsts[column.sources[0]] for column in encoding.columns]
        times = [self.source.times[j] for j in firsts if j in self.source.times]
        self.times = times if len(times) == len(self.features) else None

    def _check_count(self, columns: Sequence[int], n_needed: int) -> None:
        if len(columns) != n_needed:
            names = listing([self.source.names[j] for j in columns])
            raise ValueError(
                f"the model has {n_needed} features and {self.place} has {len(columns)} "
                f"({names}); choose them with --columns"
            )

    @property
    def scratch(self) -> Path:
        return Path(self._scratch.name)

    @property
    def moments(self) -> Moments:
        return self.chunks.moments

    def _text_columns(self, chosen: Collection[int]) -> dict[int, str]:
        """The columns that hold words. A stray word among numbers is an error."""
        for j, numbers in zip(self.chunks.columns, self.moments.count, strict=True):
            found = self.chunks.words.get(j)
            if found and (j in chosen or not found.is_text(numbers)):
                raise ValueError(self._stray_word(j, found))
        return dict.fromkeys(self.chunks.words, Reason.TEXT)

    def _stray_word(self, column: int, words: Words) -> str:
        more = f" (and {words.total - 1:,} more words)" if words.total > 1 else ""
        skip, time = self.how_to_skip(words.row), self.source.typed.get(column)
        codes = "" if time else ", --categorical NAME takes its values as codes"
        order = {None: "", True: "day-first ", False: "month-first "}
        return (
            f"{self.locate(words.row)} has {words.first[:40]!r}{more} among the "
            f"{order[time.day_first] + 'dates' if time else 'numbers'} of column "
            f"{self.source.names[column]!r}; --na WORD reads a word as a gap, --exclude NAME "
            f"leaves out a column{codes}" + (f", {skip} drops the line" if skip else "")
        )

    def _drop(self, left_out: dict[int, str]) -> None:
        if left_out.keys() >= set(self.chunks.columns):
            why = " ".join([*_by_reason(self.source.names, left_out), *self.source.notes[:3]])
            raise ValueError(f"{self.place} has no column of numbers to cluster. {why}")
        self.chunks.drop(left_out)

    def _row_notes(self) -> list[str]:
        notes, size = [], self.n_rows * len(self.features)
        # An image's nodata is no gap, and is counted when the results are written.
        if self.source.is_table and (gaps := size - int(self.moments.count.sum())):
            notes.append(
                f"Gaps: {gaps:,} of {size:,} values. A row is compared on the values that it has."
            )
        if self.chunks.empty_rows:
            notes.append(f"Empty rows passed over: {self.chunks.empty_rows:,}.")
        return notes

    def _check_finite(self) -> None:
        moments = self.moments
        if not moments.count.any():
            raise ValueError(f"{self.files[0]} has no values: all are gaps, nodata or masked")
        for ends, rows in (moments.low, moments.low_row), (moments.high, moments.high_row):
            if (is_huge := np.abs(ends) > _LARGEST).any():
                j = is_huge.argmax()
                raise ValueError(
                    f"{self.locate(rows[j])} has {ends[j]} for {self.features[j]!r}, too large to "
                    f"compute with; --na={ends[j]} reads it as a gap"
                )

    def _check_spread(self) -> None:
        """Squares that vanish would make a feature count for nothing, even when standardised."""
        spans = self.moments.high - self.moments.low
        if (is_tiny := (spans > 0) & (spans < _SMALLEST)).any():
            j = is_tiny.argmax()
            raise ValueError(
                f"{self.features[j]!r} varies by only {spans[j]:.2g}, too little to compute with; "
                "give it in other units, or leave it out with --exclude"
            )

    def locate(self, row: int) -> str:
        """Say where a row, counted from 0, is in the user's file."""
        return self.source.locate(*self.chunks.find(row))

    def how_to_skip(self, row: int) -> str | None:
        return self.source.how_to_skip(*self.chunks.find(row))

    def to_numpy(self, preprocessing: Preprocessing | None = None) -> Array:
        """The rows x features, in memory.

        Parameters
        ----------
        preprocessing : Preprocessing, optional
            From `prepare`. Without it the rows are raw.

        Returns
        -------
        ndarray of shape (n_rows, n_features)
            With NaN at gaps.
        """
        rows = np.empty((self.n_rows, len(self.features)), self.dtype)
        blocks = self.chunks.map(partial(_prepared, preprocessing), "Scaling")
        for chunk, block in zip(self.chunks, blocks, strict=True):
            rows[chunk.rows.start : chunk.rows.stop] = block
        return rows

    def to_array(self, preprocessing: Preprocessing | None = None) -> Any:
        """The rows x features: in NumPy, or as a lazy Dask array if they are large or remote.

        Parameters
        ----------
        preprocessing : Preprocessing, optional
            From `prepare`. Without it the rows are raw.

        Returns
        -------
        array of shape (n_rows, n_features)
            It is lazy with a Dask client, beyond memory, and for unscaled data above 256 MB.
        """
        size = self.n_rows * len(self.features) * self.dtype.itemsize
        are_ready = (preprocessing or Preprocessing()).changes_nothing and size > _WORTH_NO_COPY
        too_wide = self.encoding and not fits_in_memory(2 * size)
        if self.chunks[0].kept is not None and not are_ready and not too_wide:
            return self.to_numpy(preprocessing)
        import dask.array as da

        load = partial(_prepared, preprocessing)
        name = f"read-{uuid4().hex}"
        graph = {(name, i, 0): (partial(load, chunk),) for i, chunk in enumerate(self.chunks)}
        sizes = tuple(len(chunk.rows) for chunk in self.chunks), (len(self.features),)
        return da.Array(graph, name, sizes, meta=np.empty((0, 0), self.dtype))


def _file_notes(found: Found) -> list[str]:
    notes, names = [], found.names(found.files)
    if len(names) > 1:
        notes.append(f"Files, in order: {listing(names, 5)}.")
    if any(re.search("(^|/)[^/=]+/", name) for name in names):
        notes.append("Subfolders are read too; a quoted glob such as 'DIR/*.csv' reads only some.")
    if found.passed_over:
        kind = "images" if found.files[0].suffix in SCENES else "tables"
        notes.append(f"Not read (no {kind}): {listing(found.names(found.passed_over), 5)}.")
    return notes


def _prepared(preprocessing: Preprocessing | None, chunk: Chunk) -> Array:
    return np.ascontiguousarray((preprocessing or Preprocessing()).apply(chunk.load()))


def _by_reason(names: Sequence[str], left_out: dict[int, str]) -> list[str]:
    groups = defaultdict(list)
    for j, reason in sorted(left_out.items()):
        groups[reason].append(names[j])
    notes = [f"Left out ({reason}): {listing(group)}." for reason, group in groups.items()]
    # The others are the user's own choice, or hold no numbers.
    if any(
        not r.startswith((Reason.EXCLUDED, Reason.NOT_CHOSEN, Reason.TEXT, Reason.EMPTY, "of type"))
        for r in groups
    ):
        notes[-1] += " --columns chooses the features instead."
    return notes
