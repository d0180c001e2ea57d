"""Tables in text and in workbooks. Every cell is read as text, so it can be written back as is."""

from __future__ import annotations

import csv
import gzip
import io
import re
import shutil
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dfcm.arrays import Array
from dfcm.engine.executor import current_executor
from dfcm.io.cells import Evidence, choose_decimals, decimal_evidence, to_numbers
from dfcm.io.layout import WHITESPACE, Layout, find_layout, records
from dfcm.io.source import (
    Block,
    ReadOptions,
    Source,
    beside,
    distinct,
    reading,
    require,
    result_names,
)
from dfcm.io.spreadsheet import csv_line, csv_rows

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_HEAD_LINES = 500
_LINES_IN_A_CELL = 10_000
_BATCH_CELLS = 1 << 21


@dataclass(frozen=True)
class Lines:
    """Whole records of one file, as a range of bytes of `plain`, its text in UTF-8."""

    path: Path
    plain: Path
    layout: Layout
    start: int
    stop: int
    first_line: int


class TextTable(Source[Lines]):
    is_table = True
    results = ("memberships.csv",)

    def __init__(self, files: Sequence[Path], options: ReadOptions, scratch: Path) -> None:
        super().__init__(options)
        self.skipped = frozenset(options.skip_rows)
        self._files = [
            lines
            for number, path in enumerate(files)
            if (lines := self._open(path, scratch / f"{number}.csv"))
        ]
        if not self._files:
            raise ValueError(
                " ".join([f"{files[0]} has no rows of numbers.", *self.notes[:-1][:1]])
            )
        first = self._files[0]
        self.header = first.layout.header
        for other in self._files:
            if other.layout.header != self.header:
                raise ValueError(f"{other.path} does not have the columns of {first.path}")
        self.named = any(self.header)
        self.names = distinct([name or f"column_{j + 1}" for j, name in enumerate(self.header)])
        self.not_features = dict.fromkeys(first.layout.codes, "a code with leading zeros")
        if self.named and not self.header[0]:
            self.not_features[0] = "row names"
        if not self.named:
            self.notes.append("No header: columns are named by their number.")
        if self.skipped:
            self.notes.append(f"Skipped as asked: {_line_list(sorted(self.skipped))}.")
        self.decimals = [options.decimal or "."] * len(self.names)

    def _open(self, path: Path, copy: Path) -> Lines | None:
        with reading(path):
            options, plain = self.options, copy
            if path.suffix.lower() in WORKBOOKS:
                self._copy_sheet(path, copy)
                options = replace(options, delimiter="\t")
            elif (zipped := path.suffix.lower() == ".gz") or options.encoding != "utf-8":
                # Neither kind can be entered in the middle, as the workers must.
                opener = gzip.open if zipped else open
                with (
                    opener(path, "rt", encoding=options.encoding, newline="") as text,
                    copy.open("w", encoding="utf-8", newline="") as target,
                ):
                    shutil.copyfileobj(text, target)
            else:
                plain = path
            with plain.open("rb") as file:
                head = b"".join(islice(file, 20)) + file.read(1 << 18) + file.readline()
            lines = head.splitlines(keepends=True)[:_HEAD_LINES]
            layout = find_layout(
                self._blank_skipped(b"".join(lines), 1).decode("utf-8-sig"), options
            )
        if layout is None:
            self.notes.append(f"{path.name} has no rows.")
            return None
        if layout.titles:
            self.notes.append(f"Above the table in {path.name}: {_line_list(layout.titles)}.")
        start = sum(map(len, lines[: layout.first_line - 1])) or 3 * head.startswith(BOM_UTF8)
        return Lines(path, plain, layout, start, plain.stat().st_size, layout.first_line)

    def _copy_sheet(self, path: Path, copy: Path) -> None:
        book = require("python_calamine", "excel").CalamineWorkbook.from_path(path)
        name = self.options.sheet or book.sheet_names[0]
        sheets = ", ".join(book.sheet_names)
        if name not in book.sheet_names:
            raise ValueError(f"it has no sheet {name!r}, only {sheets}")
        if len(book.sheet_names) > 1:
            self.notes.append(f"Read the sheet {name} of {sheets}; --sheet chooses.")
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        with copy.open("w", encoding="utf-8", newline="") as target:
            csv.writer(target, delimiter="\t").writerows(
                [str(cell).removesuffix(".0") if isinstance(cell, float) else cell for cell in row]
                for row in sheet.to_python(skip_empty_area=False)
            )

    def split(self) -> list[Lines]:
        files, self._files = self._files, []
        parts = [part for file in files for part in _cut(file, self.options.part_bytes)]
        if not parts:
            raise ValueError(f"{files[0].path} has no rows of numbers")
        first = parts[0]
        current_executor().check_visible({part.plain for part in parts})
        if self.options.decimal is None and first.path.suffix.lower() not in WORKBOOKS:
            evidence = self._decimal_evidence(next(_cut(first, 1 << 16)))
            if not any(proof for _, _, proof in evidence):
                for found in current_executor().stream(self._decimal_evidence, parts):
                    evidence = found | evidence
            with reading(first.path):
                self.decimals = choose_decimals(evidence, len(self.names), first.layout.delimiter)
        if "," in self.decimals:
            self.notes.append("Read with decimal commas.")
        return parts

    def _decimal_evidence(self, part: Lines) -> Evidence:
        if part.layout.delimiter == "," and b'"' not in self._bytes(part):
            return {}
        return decimal_evidence(self._cells(part)[0])

    def read(self, part: Lines, columns: Sequence[int]) -> Block:
        cells, empty_rows = self._cells(part)
        values, words = np.empty((len(cells[0]), len(columns)), order="F"), {}
        for j, column in enumerate(columns):
            values[:, j], found = to_numbers(cells[column], self.decimals[column], self.options.na)
            if found:
                words[column] = found
        return Block(values, words, empty_rows)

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
        columns = _parse_regular(text, part.layout)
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
        with reading(part.path):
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
        return f"line {self._line(part, row)} of {part.path.name}"

    def how_to_skip(self, part: Lines, row: int) -> str:
        lines = sorted({*self.skipped, self._line(part, row)})
        return f"--skip-rows {' '.join(map(str, lines))}"

    def write(self, part: Lines, labels: Array, memberships: Array, piece: Path) -> None:
        columns, _ = self._cells(part)
        step = max(_BATCH_CELLS // memberships.shape[1], 1)
        with piece.open("wb") as file:
            for start in range(0, len(labels), step):
                rows = slice(start, start + step)
                file.write(csv_rows([c[rows] for c in columns], labels[rows], memberships[rows]))

    def finish(self, pieces: Mapping[Path, Lines], folder: Path, n_clusters: int) -> None:
        added = result_names(n_clusters)
        with (folder / self.results[0]).open("wb") as target:
            own = beside(self.header if self.named else self.names, added)
            target.write(csv_line([*own, *added]))
            for piece in pieces:
                with piece.open("rb") as file:
                    shutil.copyfileobj(file, target, 1 << 20)
                piece.unlink()


def _cut(lines: Lines, size: int) -> Iterator[Lines]:
    """Cut at line ends that are outside quotes."""
    start, first_line = lines.start, lines.first_line
    with lines.plain.open("rb") as file:
        file.seek(start)
        while start < lines.stop and (text := file.read(size) + file.readline()):
            if _count(text, b'"') % 2:
                rest = []
                for line in islice(file, _LINES_IN_A_CELL):
                    rest.append(line)
                    if line.count(b'"') % 2:
                        break
                text += b"".join(rest)
            stop = min(start + len(text), lines.stop)
            yield replace(lines, start=start, stop=stop, first_line=first_line)
            start, first_line = stop, first_line + _count(text, b"\n")


def _count(text: bytes, byte: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == byte[0])) if byte in text else 0


def _parse_regular(text: bytes, layout: Layout) -> list[pa.Array] | None:
    """Parse at Arrow's speed where each line is one record of the full width; else None."""
    quotes = _count(text, b'"')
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
        if table.num_rows == _count(text, b"\n") + (not text.endswith(b"\n")):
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
    return f"line{'s' * (len(lines) > 1)} {shown}"
