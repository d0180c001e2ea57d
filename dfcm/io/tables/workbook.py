"""A workbook's sheet as the CSV that holds the same cells."""

from __future__ import annotations

import csv
import io
import re
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

from dfcm.io import limits
from dfcm.io.errors import require
from dfcm.io.files import File
from dfcm.io.source import ReadOptions

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c (?:[^>]* )?r="([A-Z]+)([0-9]+)"[^>]*(?<!/)>')


class Sheet(NamedTuple):
    notes: list[str]
    fractions: set[int]  # the columns with number cells that have a decimal mark


def copy_sheet(file: File, copy: Path, options: ReadOptions) -> Sheet:
    calamine = require("python_calamine", "excel")
    with file.unpacked() as stream:
        content = io.BytesIO(stream.read())
    book = calamine.CalamineWorkbook.from_filelike(content)
    name, sheets = options.sheet or book.sheet_names[0], ", ".join(book.sheet_names)
    if name not in book.sheet_names:
        raise ValueError(f"it has no sheet {name!r}, only {sheets}")
    if is_zipfile(content) and "xl/workbook.xml" in (archive := ZipFile(content)).namelist():
        _check_extent(archive, name)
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
    return Sheet([note] * (len(book.sheet_names) > 1), fractions)


def _check_extent(archive: ZipFile, name: str) -> None:
    """calamine allocates the whole rectangle around a sheet's cells, and cannot say its size."""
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
    advice = "delete the cells that lie far from the table"
    what = f"empty cells in A1:{letters.decode()}{last_row}"
    limits.check(
        what, width * last_row - filled, max(limits.EMPTY_SHEET_CELLS, 10 * filled), advice
    )
    limits.check_room("its sheet", 64 * width * last_row, "save it as CSV")
