"""The records of delimited text, through Python's own parser."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

WHITESPACE = " "


class Row(NamedTuple):
    line: int
    end: int
    cells: list[str]
    kinds: str  # for each cell: n for a number, w for a word, - for a gap, a space if empty

    @property
    def filled(self) -> int:
        return len(self.kinds.rstrip())


def records(text: str, delimiter: str, first_line: int = 1) -> Iterator[tuple[int, int, list[str]]]:
    """Yield each record's first line, last line and cells."""
    csv.field_size_limit(2**31 - 1)
    lines = io.StringIO(text, newline="").readlines()
    if delimiter == WHITESPACE:
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    mark = re.escape(delimiter)
    spaced_quote = re.search(rf'(?m)(^|{mark}) +"[^"{mark}\r\n]', text)
    padded = delimiter == WHITESPACE or spaced_quote is not None
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=padded)
    start = 0
    for cells in reader:
        yield first_line + start, first_line + reader.line_num - 1, cells
        start = reader.line_num
