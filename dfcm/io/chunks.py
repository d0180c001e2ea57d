"""An input's features part by part: kept from the first reading, or read again when needed."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import add
from typing import Any, TypeVar

import numpy as np
from tqdm import tqdm

from dfcm.arrays import Array
from dfcm.encoding import Encoding
from dfcm.engine.executor import current_executor
from dfcm.engine.memory import can_keep
from dfcm.io.codes import Code, blank, named_codes
from dfcm.io.moments import Moments
from dfcm.io.source import PartValues, Source, Words, pick

T = TypeVar("T")
Blank = Callable[[Source[Any], Sequence[int], Array], object]  # sets values to NaN, in place

_HEAD_ROWS, _HEAD_VALUES, _LEAST_HEAD_ROWS = 2000, 2_000_000, 30


@dataclass(frozen=True)
class Chunk:
    """The raw features of one part."""

    source: Source[Any]
    part: Any
    columns: list[int]
    rows: range
    kept: Array | None
    blanks: tuple[Blank, ...]  # what `kept` has been through
    encoding: Encoding = field(default_factory=Encoding)
    is_divisible: bool = True  # whether its blanks suit other rows than its own too

    def load(self) -> Array:
        return self.encoding.apply(self._inputs())

    def _inputs(self) -> Array:
        if self.kept is not None:
            return self.kept
        values = self.source.read(self.part, self.columns).values
        if len(values) != len(self.rows):
            raise ValueError("the input changed while it was being read")
        for step in self.blanks:
            step(self.source, self.columns, values)
        return values


class Chunks(list[Chunk]):
    """All the chunks, in order. Making them reads everything once.

    Attributes
    ----------
    moments : Moments
        Of `columns`, or of the features that they are encoded as.
    words : dict of int to Words
        By column of the source, with rows counted over the whole input.
    unseen : list of str
        The words and numbers for gaps that were named, and never occur.
    """

    def __init__(
        self, source: Source[Any], parts: Sequence[Any], columns: list[int], verbose: bool
    ) -> None:
        self.columns, self.dtype, self._verbose = columns, np.dtype(float), verbose
        self.moments = Moments.of(np.empty((0, len(columns))))
        self.words: dict[int, Words] = {}
        self.empty_rows, self.masked_rows, self.unseen = 0, 0, list(source.options.na)
        keep, nbytes = not current_executor().remote, 0
        codes = named_codes(source.options.na, source.decimal)
        results = self.stream(
            partial(_first_reading, source, columns, codes, keep), parts, "Reading"
        )
        for part, (block, moments) in zip(parts, results, strict=True):
            start = self.moments.n_rows
            for j, found in block.words.items():
                first = self.words.get(j, Words(0, start + found.row, found.first))
                self.words[j] = first._replace(total=first.total + found.total)
            self.dtype = block.values.dtype
            self.moments += moments
            self.empty_rows += block.empty_rows
            self.masked_rows += block.masked_rows
            self.unseen = [word for word in self.unseen if word not in block.gap_words]
            nbytes += block.values.nbytes
            if keep and not can_keep(3 * nbytes):  # a scaled copy comes too
                keep, self[:] = False, [replace(chunk, kept=None) for chunk in self]
            if rows := range(start, self.moments.n_rows):
                kept = block.values if keep else None
                self.append(Chunk(source, part, columns, rows, kept, (partial(blank, codes),)))

    def map(self, function: Callable[[Chunk], T], label: str) -> Iterator[T]:
        return self.stream(function, self, label)

    def stream(self, function: Callable[[Any], T], parts: Sequence[Any], label: str) -> Iterator[T]:
        with closing(current_executor().stream(function, parts)) as results:
            yield from tqdm(
                results, label, len(parts), leave=False, delay=0.5, disable=not self._verbose
            )

    def head(self) -> Array:
        """The first rows, in bounded size."""
        size = max(min(_HEAD_ROWS, _HEAD_VALUES // len(self.columns)), _LEAST_HEAD_ROWS)
        first = [chunk for chunk in self if chunk.rows.start < size]
        return np.concatenate(list(self.stream(partial(_rows_before, size), first, "Reading")))

    def drop(self, columns: Collection[int]) -> None:
        used = [k for k, j in enumerate(self.columns) if j not in columns]
        self.columns, self.moments = [self.columns[k] for k in used], self.moments.take(used)
        for i, chunk in enumerate(self):
            kept = None if chunk.kept is None else pick(chunk.kept, used)
            self[i] = replace(chunk, columns=self.columns, kept=kept)

    def blank(self, blanks: Sequence[Blank], moments: Moments | None = None) -> None:
        """Make gaps of some values, with one function for each chunk."""
        is_shared = len(set(blanks)) == 1 < len(blanks)
        self[:] = [
            replace(
                chunk, blanks=(*chunk.blanks, own), is_divisible=chunk.is_divisible and is_shared
            )
            for chunk, own in zip(self, blanks, strict=True)
        ]
        if self[0].kept is not None:
            list(self.map(_blank_kept, "Reading"))
        self.moments = moments or self.moments_of(Chunk.load)

    def encode(self, encoding: Encoding) -> None:
        """From now on the chunks give its features. They keep only its inputs, which are fewer."""
        self[:] = [replace(chunk, encoding=encoding) for chunk in self]
        self.moments = self.moments_of(Chunk.load)

    def moments_of(self, load: Callable[[Chunk], Array], label: str = "Reading") -> Moments:
        return reduce(add, self.map(lambda chunk: Moments.of(load(chunk)), label))

    def find(self, row: int) -> tuple[Any, int]:
        """The part that holds a row, and the row's number in it."""
        chunk = next(chunk for chunk in self if int(row) in chunk.rows)
        return chunk.part, int(row) - chunk.rows.start


def _first_reading(
    source: Source[Any], columns: list[int], codes: list[Code], keep: bool, part: Any
) -> tuple[PartValues, Moments]:
    block = source.read(part, columns)
    seen = block.gap_words | blank(codes, source, columns, block.values)
    values = block.values if keep else block.values[:0].copy()
    return replace(block, values=values, gap_words=seen), Moments.of(block.values)


def _rows_before(stop: int, chunk: Chunk) -> Array:
    return chunk.load()[: stop - chunk.rows.start].copy()


def _blank_kept(chunk: Chunk) -> None:
    chunk.blanks[-1](chunk.source, chunk.columns, chunk.load())
