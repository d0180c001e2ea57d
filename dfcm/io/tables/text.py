"""Tables in text and in workbooks. Every cell is read as text, so it can be written back as is."""

from __future__ import annotations

import csv
import io
import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dfcm.arrays import Array
from dfcm.engine.executor import current_executor
from dfcm.io.errors import reading
from dfcm.io.files import WORKBOOKS, File
from dfcm.io.source import Cells, PartValues, ReadOptions, Reason, distinct, result_names
from dfcm.io.tables.cells import Evidence, choose_decimals, decimal_evidence
from dfcm.io.tables.layout import Layout, find_layout
from dfcm.io.tables.lines import Lines, count, cut, first_lines, plain_text
from dfcm.io.tables.records import WHITESPACE, records
from dfcm.io.tables.spreadsheet import join_results, write_results
from dfcm.io.tables.table import Table
from dfcm.io.tables.workbook import copy_sheet
from dfcm.text import plural

_WIDE = 5000  # columns; Arrow's parser takes over 10 kB for each


class TextTable(Table[Lines]):
    results = ("memberships.csv",)

    def __init__(self, files: Sequence[File], options: ReadOptions, scratch: Path) -> None:
        super().__init__(options)
        self.skipped = frozenset(options.skip_rows)
        self._number_cells: set[int] = set()
        self._files = [
            lines
            for number, file in enumerate(files)
            if (lines := self._open(file, scratch / f"{number}.csv"))
        ]
        if not self._files:
            raise ValueError(
                " ".join([f"{files[0]} has no rows of numbers.", *self.notes[:-1][:1]])
            )
        first = self._files[0]
        self.header = first.layout.header
        for other in self._files:
            if other.layout.header != self.header:
                raise ValueError(f"{other.file} does not have the columns of {first.file}")
        self.named = any(self.header)
        self.names = distinct([name or f"column_{j + 1}" for j, name in enumerate(self.header)])
        self.not_features = dict.fromkeys(first.layout.codes, Reason.CODE)
        self.times = dict(enumerate(first.layout.time_points, 1))
        if self.named and not self.header[0]:
            self.not_features[0] = Reason.ROW_NAMES
        if not self.named:
            self.notes.append("No header: columns are named by their number.")
        if self.skipped:
            self.notes.append(f"Skipped as asked: {_line_list(sorted(self.skipped))}.")
        keys = (key for lines in self._files for key, _ in lines.file.partition)
        self._partitions = [key for key in dict.fromkeys(keys) if key not in self.names]
        self.decimals = [options.decimal or "."] * len(self.names)

    def _open(self, file: File, copy: Path) -> Lines | None:
        with reading(file):
            options, plain = self.options, copy
            if file.suffix in WORKBOOKS:
                sheet = copy_sheet(file, copy, options)
                self.notes += sheet.notes
                self._number_cells |= sheet.fractions
                options = replace(options, delimiter=",")
            else:
                plain = plain_text(file, options.encoding, copy)
            lines = first_lines(plain)
            head = b"".join(lines)
            layout = find_layout(self._blank_skipped(head, 1).decode("utf-8-sig"), options)
        if layout is None:
            self.notes.append(f"{file.name} has no rows.")
            return None
        if layout.titles:
            self.notes.append(f"Above the table in {file.name}: {_line_list(layout.titles)}.")
        if layout.times:
            self.notes.append(
                f"Line {layout.times} of {file.name} holds the columns' times, and is no row; "
                "with --header only the names are passed over."
            )
        start = sum(map(len, lines[: layout.first_line - 1])) or 3 * head.startswith(BOM_UTF8)
        return Lines(file, plain, layout, start, plain.stat().st_size, layout.first_line)

    def split(self) -> list[Lines]:
        files, self._files = self._files, []
        parts = [part for file in files for part in cut(file, self.options.part_bytes)]
        if not parts:
            raise ValueError(f"{files[0].file} has no rows of numbers")
        first = parts[0]
        current_executor().check_visible({part.plain for part in parts})
        if self.options.decimal is None:
            evidence = self._decimal_evidence(next(cut(first, 1 << 16)))
            if self._number_cells or not any(proof for _, _, proof in evidence):
                for found in current_executor().stream(self._decimal_evidence, parts):
                    evidence = found | evidence
            with reading(first.file):
                self.decimals = choose_decimals(
                    evidence, len(self.names), first.layout.delimiter, self._number_cells
                )
        if "," in self.decimals:
            self.decimal = ","
            self.notes.append("Read with decimal commas.")
        return parts

    def _decimal_evidence(self, part: Lines) -> Evidence:
        if part.layout.delimiter == "," and b'"' not in self._bytes(part):
            return {}
        return decimal_evidence(self._cells(part)[0])

    def read(self, part: Lines, columns: Sequence[int]) -> PartValues:
        cells, empty_rows = self._cells(part)
        values, words = np.empty((len(cells[0]), len(columns)), order="F"), {}
        gap_words: set[str] = set()
        for j, column in enumerate(columns):
            values[:, j], found = self.to_values(cells[column], column, gap_words)
            if found:
                words[column] = found
        return PartValues(values, words, empty_rows, frozenset(gap_words))

    def cells(self, part: Lines, columns: Sequence[int]) -> list[pa.Array]:
        cells = self._cells(part)[0]
        return [cells[column] for column in columns]

    def decimal_of(self, column: int) -> str:
        return self.decimals[column]

    def _bytes(self, part: Lines) -> bytes:
        with part.plain.open("rb") as file:
            file.seek(part.start)
            return self._blank_skipped(file.read(part.stop - part.start), part.first_line)

    def _blank_skipped(self, text: bytes, first_line: int) -> bytes:
        if max(self.skipped, default=0) < first_line:
            return text
        lines = enumerate(text.splitlines(keepends=True), first_line)
        return b"".join(b" \n" if number in self.skipped else line for number, line in lines)

    def _cells(self, part: Lines) -> tuple[list[pa.Array], int]:
        """The columns of the rows that are not empty, and the number of empty rows."""
        text = self._bytes(part)
        columns = _parse_regular(text, part.layout) if len(self.header) < _WIDE else None
        if columns is None:
            rows = [cells for _, cells in self._rows(part, text)]
            by_column = zip(*rows, strict=True) if rows else [()] * len(self.header)
            columns = [pa.array(cells, pa.string()) for cells in by_column]
        blank = np.ones(len(columns[0]), bool)
        for column in columns:
            blank &= np.asarray(pc.equal(pc.utf8_trim_whitespace(column), ""))
            if not blank.any():
                return columns, 0
        return [column.filter(~blank) for column in columns], int(blank.sum())

    def _rows(self, part: Lines, text: bytes) -> Iterator[tuple[int, list[str]]]:
        """Each record with its line, brought to the table's width."""
        layout, width = part.layout, len(self.header)
        lines = text.splitlines()
        with reading(part.file):
            for line, end, cells in records(text.decode(), layout.delimiter, part.first_line):
                if line in self.skipped:
                    continue
                if end > line or end == part.first_line + len(lines) - 1:
                    own = lines[line - part.first_line : end - part.first_line + 1]
                    _check_quotes(b"\n".join(own).decode(), layout.delimiter, line)
                too_short = len(cells) < layout.needed and "".join(cells).strip()
                if too_short or "".join(cells[width:]).strip():
                    raise ValueError(
                        f"line {line} has {len(cells)} fields where the table has {width}; is the "
                        f"file cut short? --skip-rows {line} drops the line, --delimiter sets "
                        "what separates fields"
                    )
                yield line, cells if len(cells) == width else (cells + [""] * width)[:width]

    def _line(self, part: Lines, row: int) -> int:
        rows = self._rows(part, self._bytes(part))
        return next(islice((line for line, cells in rows if "".join(cells).strip()), row, None))

    def locate(self, part: Lines, row: int) -> str:
        return f"line {self._line(part, row)} of {part.file.name}"

    def how_to_skip(self, part: Lines, row: int) -> str:
        lines = sorted({*self.skipped, self._line(part, row)})
        return f"--skip-rows {' '.join(map(str, lines))}"

    def write(self, part: Lines, labels: Array, memberships: Array, piece: Path) -> Cells:
        columns, partition = self._cells(part)[0], dict(part.file.partition)
        columns += [pa.repeat(partition.get(key) or "", len(labels)) for key in self._partitions]
        write_results(columns, labels, self.with_top(memberships), piece)
        return dict(zip([*self.names, *self._partitions], columns, strict=True))

    def finish(self, pieces: Mapping[Path, Lines], folder: Path, n_clusters: int) -> None:
        names = [*(self.header if self.named else self.names), *self._partitions]
        added = result_names(n_clusters, self.has_typicality)
        join_results(names, added, pieces, folder / self.results[0])


def _parse_regular(text: bytes, layout: Layout) -> list[pa.Array] | None:
    """Parse at Arrow's speed where each line is one record of the full width; else None."""
    quotes = count(text, b'"')
    if layout.delimiter == WHITESPACE:
        tight = _single_spaces(text)
        if quotes and len(tight) < len(text) - text.count(b"\r"):
            return None  # the spaces may have been inside quotes
        text = tight
    elif quotes and b' "' in text:
        return None  # Arrow does not see a quote that follows a space
    if quotes % 2:
        return None
    names = [str(j) for j in range(len(layout.header))]
    with suppress(pa.ArrowInvalid):
        table = pa.csv.read_csv(
            pa.BufferReader(text),
            pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 1),
            pa.csv.ParseOptions(delimiter=layout.delimiter, ignore_empty_lines=False),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        if table.num_rows == count(text, b"\n") + (not text.endswith(b"\n")):
            return [column.combine_chunks() for column in table.columns]
    return None


def _single_spaces(text: bytes) -> bytes:
    """One space between fields, and none at either end of a line."""
    chars = np.frombuffer(text.replace(b"\t", b" ").replace(b"\r\n", b"\n"), np.uint8)
    space, end = ord(" "), ord("\n")
    after = np.append(chars[1:], np.uint8(end))
    chars = chars[(chars != space) | ((after != space) & (after != end))]
    before = np.append(np.uint8(end), chars)[:-1]
    return bytes(chars[(chars != space) | (before != end)])


def _check_quotes(record: str, delimiter: str, line: int) -> None:
    """A quote that is never closed would swallow the rows below it."""
    tight = re.sub(r'" +(?=[^" ]|$)', '"', record) if delimiter != WHITESPACE else record.strip()
    try:
        list(
            csv.reader(io.StringIO(tight), delimiter=delimiter, skipinitialspace=True, strict=True)
        )
    except csv.Error:
        raise ValueError(f"line {line} opens a quote that is not closed") from None


def _line_list(lines: Sequence[int]) -> str:
    shown = ", ".join(map(str, lines)) if len(lines) < 6 else f"{lines[0]}, ..., {lines[-1]}"
    return f"{plural('line', len(lines))} {shown}"
