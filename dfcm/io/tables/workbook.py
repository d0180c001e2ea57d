"""A workbook's sheet as the CSV that holds the same cells."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

from dfcm.io import limits
from dfcm.io.errors import require
from dfcm.io.files import File
from dfcm.io.source import ReadOptions

_CELL_BYTES = 64
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c (?:[^>]* )?r="([A-Z]+)([0-9]+)"[^>]*(?<!/)>')


class Sheet(NamedTuple):
    notes: list[str]
    fractions: set[int]  # the columns with number cells that have a decimal mark


def copy_sheet(file: File, copy: Path, options: ReadOptions) -> Sheet:
    calamine = require("python_calamine", "excel")
    with file.unpacked() as stream:
        content = io.BytesIO(stream.read())
    archive = ZipFile(content) if is_zipfile(content) else None
    if archive and "content.xml" in archive.namelist():  # calamine loads all its sheets at once
        for extent in _ods_extents(archive):
            _check(*extent)
    content.seek(0)
    book = calamine.CalamineWorkbook.from_filelike(content)
    name, sheets = options.sheet or book.sheet_names[0], ", ".join(book.sheet_names)
    if name not in book.sheet_names:
        raise ValueError(f"it has no sheet {name!r}, only {sheets}")
    if archive and "xl/workbook.xml" in archive.namelist():
        _check(*_xlsx_extent(archive, name))
    sheet, fractions = book.get_sheet_by_name(name, load_merged_cells=False), set()

    def text(column: int, cell: Any) -> Any:
        if not isinstance(cell, float):
            return cell.value if isinstance(cell, calamine.CellError) else cell
        if "." in (digits := str(cell).removesuffix(".0")):
            fractions.add(column)
        return digits.replace(".", options.decimal or ".")

    with copy.open("w", encoding="utf-8", newline="") as target:
        margin = [""] * (sheet.start or (0, 0))[1]
        csv.writer(target).writerows(
            [text(*cell) for cell in enumerate(margin + row)]
            for row in (sheet.iter_rows(preserve_errors=True) if sheet.start else ())
        )
    note = f"Read the sheet {name} of {sheets}; --sheet chooses."
    return Sheet([note] if len(book.sheet_names) > 1 else [], fractions)


def _check(height: int, width: int, filled: int) -> None:
    """calamine allocates the whole rectangle around a sheet's cells, and cannot say its size."""
    what = f"empty cells in a sheet that reaches row {height:,} and column {width:,}"
    most = max(limits.EMPTY_SHEET_CELLS, 10 * filled)
    limits.check(
        what, height * width - filled, most, "delete the cells that lie far from the table"
    )
    limits.check_room("its sheet", _CELL_BYTES * height * width, "save it as CSV")


def _xlsx_extent(archive: ZipFile, name: str) -> tuple[int, int, int]:
    """A sheet's last row and column, and how many of its cells are filled."""
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    keys = next(sheet.attrib for sheet in sheets if sheet.get("name") == name)
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    key = next(value for attribute, value in keys.items() if attribute.endswith("}id"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
    filled, last_row, columns = 0, 0, {b"A"}
    with archive.open(target[1:] if target.startswith("/") else f"xl/{target}") as stream:
        rest = b""
        while block := stream.read(1 << 22):
            text, mark, rest = (rest + block).rpartition(b"<")
            rest = mark + rest[:1000]
            if cells := _FILLED_CELL.findall(text):
                filled, last_row = filled + len(cells), max(last_row, int(cells[-1][1]))
                columns |= {column for column, _ in cells}
    letters = max(columns, key=lambda letters: (len(letters), letters))
    width = sum(26**k * (letter - ord("A") + 1) for k, letter in enumerate(letters[::-1]))
    return last_row, width, filled


def _ods_extents(archive: ZipFile) -> Iterator[tuple[int, int, int]]:
    """The same for each sheet of an OpenDocument file, where a cell or row may stand for many."""
    row = height = width = filled = 0
    for _, element in ElementTree.iterparse(archive.open("content.xml")):
        if element.tag == f"{_ODS}table-row":
            row, column = row + (repeats := int(element.get(f"{_ODS}number-rows-repeated", 1))), 0
            for cell in element:
                column += (count := int(cell.get(f"{_ODS}number-columns-repeated", 1)))
                if any(key.endswith("}value-type") for key in cell.attrib):
                    height, width, filled = row, max(width, column), filled + count * repeats
            element.clear()
        elif element.tag == f"{_ODS}table":
            yield height, width, filled
            row = height = width = filled = 0
