"""A text file as whole lines of UTF-8 that can be entered anywhere, as the workers must."""

from __future__ import annotations

import io
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE, BOM_UTF32_BE
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import IO, AnyStr

import numpy as np

from dfcm.io import limits
from dfcm.io.errors import reading
from dfcm.io.files import File
from dfcm.io.tables.layout import Layout

_HEAD_LINES, _HEAD_BYTES = 500, 1 << 18
_WIDE_LINES, _WIDE_BYTES, _FEWEST_LINES = 20, 1 << 22, 4
_COLUMN_BYTES = 4000  # of memory, for each column of the parts that are under way
_LINES_IN_A_CELL = 10_000
_SIGNATURES = {
    rb"(\s*#.*\n)*\s*~V": "a LAS well log, which lasio can save as CSV",
    rb"\x89HDF": "an HDF5 file, or NetCDF that is not named .nc",
    rb"CDF[\x01\x02\x05]": "NetCDF that is not named .nc",
    rb"ARROW1": "an Arrow or Feather file",
    rb"SQLite format": "an SQLite database",
    rb"MATLAB \d.\d MAT-file": "a MATLAB file",
    rb"RD[XA]\d\n|X\n\0": "an R data file",
    rb"\$FL[23]@": "an SPSS file",
    rb"<stata_dta>": "a Stata file",
    rb"%PDF-": "a PDF document",
    rb"PK\x03\x04": "a zip archive, a workbook or a NumPy .npz",
    rb"PAR1": "a Parquet file",
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ": "compressed, although its name does not say so",
}
_CONTROLS = re.compile(rb"[\x01-\x08\x0e-\x19\x1c-\x1e]")


@dataclass(frozen=True)
class Lines:
    """Whole records of one file, as a range of bytes of `plain`, its text in UTF-8."""

    file: File
    plain: Path
    layout: Layout
    start: int
    stop: int
    first_line: int


def plain_text(file: File, encoding: str, copy: Path) -> Path:
    """The file itself where it will do, and else `copy`."""
    with file.unpacked() as stream:
        start = stream.read(_HEAD_BYTES)
    if encoding == "utf-8":
        _refuse_other_formats(start[:4096])
    old_mac = b"\r" in start[:-1] and b"\n" not in start
    if file.local and not file.compression and encoding == "utf-8" and not old_mac:
        return file.local
    with file.unpacked() as stream, copy.open("w", encoding="utf-8", newline="") as target:
        text = io.TextIOWrapper(stream, encoding, newline=None if old_mac else "")
        while block := _whole_lines(text, 1 << 20):
            target.write(block)
    return copy


def _refuse_other_formats(start: bytes) -> None:
    name = next((name for mark, name in _SIGNATURES.items() if re.match(mark, start)), None)
    # Text in UTF-16 has control bytes too, and fails later with a message about its encoding.
    if not name and not start.startswith((BOM_UTF16_LE, BOM_UTF16_BE, BOM_UTF32_BE)):
        undecodable = "\ufffd" in start.decode(errors="replace")[:-1]
        if b"\0" * 4 in start or (undecodable and len(_CONTROLS.findall(start)) > len(start) / 100):
            name = "a binary file"
    if name:
        raise ValueError(
            f"it is {name}; dfcm reads text tables, workbooks, Parquet, .npy, .h5ad, Zarr, NetCDF, "
            "PNG, JPEG, BMP, TIFF, GDAL's rasters and NIfTI, each by its suffix"
        )


def _whole_lines(stream: IO[AnyStr], size: int) -> AnyStr:
    """So much text, and the rest of its last line."""
    text, rest = stream.read(size), stream.readline(limits.LINE_BYTES)
    if len(rest) == limits.LINE_BYTES:
        raise ValueError(f"it has a line longer than the limit of {limits.LINE_BYTES >> 20} MiB")
    return text + rest


def first_lines(plain: Path) -> list[bytes]:
    with plain.open("rb") as stream:
        head = _whole_lines(stream, _HEAD_BYTES)
        # Of a wide table, enough lines to tell the header from the rows.
        while count(head, b"\n") < (_WIDE_LINES if len(head) < _WIDE_BYTES else _FEWEST_LINES):
            if not (line := _whole_lines(stream, 0)):
                break
            head += line
    lines = head.splitlines(keepends=True)[:_HEAD_LINES]
    for line in (line for line in lines if len(line) > limits.TEXT_COLUMNS):
        marks = max(*map(line.count, b",;\t|"), len(re.findall(b" +", line)))
        limits.check_shape(1, marks + 1, limits.TEXT_COLUMNS)
        limits.check_room(
            f"a table of {marks + 1:,} columns", _COLUMN_BYTES * marks, "save it as .npy"
        )
    return lines


def cut(lines: Lines, size: int) -> Iterator[Lines]:
    """Cut at line ends that are outside quotes."""
    start, first_line = lines.start, lines.first_line
    with reading(lines.file), lines.plain.open("rb") as stream:
        stream.seek(start)
        while start < lines.stop and (text := _whole_lines(stream, size)):
            if count(text, b'"') % 2:
                rest = bytearray()
                for line in islice(iter(lambda: _whole_lines(stream, 0), b""), _LINES_IN_A_CELL):
                    rest += line
                    if line.count(b'"') % 2 or len(rest) > limits.LINE_BYTES:
                        break
                text += rest
            stop = min(start + len(text), lines.stop)
            yield replace(lines, start=start, stop=stop, first_line=first_line)
            start, first_line = stop, first_line + count(text, b"\n")


def count(text: bytes, byte: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == byte[0])) if byte in text else 0
