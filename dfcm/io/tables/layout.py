"""Finding the table in the first lines of a text file: its delimiter, header and first row."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

from dfcm.encoding.cells import gaps, unescape
from dfcm.io.source import ReadOptions
from dfcm.io.tables.cells import ANY_NUMBER
from dfcm.io.tables.header import doubt, holds_times, numbers_are_names, rises, value_of
from dfcm.io.tables.records import WHITESPACE, Row, records

_NAMED_DELIMITERS = {"tab": "\t", "\\t": "\t", "whitespace": WHITESPACE}


@dataclass(frozen=True)
class Layout:
    delimiter: str
    header: tuple[str, ...]  # "" where a column has no name
    needed: int  # a row may lack the empty columns after this many
    first_line: int
    titles: tuple[int, ...]  # lines above the table
    codes: tuple[int, ...]  # columns such as 0042
    times: int | None = None  # the line below the names in which Mfuzz keeps the time points
    time_points: tuple[float, ...] = ()  # of the columns after the first


def find_layout(head: str, options: ReadOptions) -> Layout | None:
    """The layout of the table that starts with `head`, or None if it has no rows."""
    delimiter, rows = _split(head, options)
    if not rows or (len(rows) == 1 and "n" not in rows[0].kinds):
        return None
    body = _Body(_commonest(rows) or [r for r in rows if len(r.cells) == len(rows[-1].cells)])
    first = next(filter(body.is_data, rows), body.rows[0])
    header = None
    if options.header is not False:
        above = [row for row in rows if row.line < body.first_full_line]
        # Names with spaces in them make a whitespace header too wide, but so does a title.
        above = [row for row in above if row.filled <= body.width or delimiter != WHITESPACE]
        header = max(filter(body.could_be_header, above), key=body.merit, default=None)
        if header is None and (options.header or body.is_named_by(first)):
            header = first

    titles = tuple(row.line for row in rows if row.line < (header or first).line)
    if header is None:
        return Layout(delimiter, ("",) * body.width, body.filled, first.line, titles, body.codes())
    names = [unescape(cell).strip() for cell in header.cells]
    if body.lacks_one(header):
        _check_row_names(header, body.rows, delimiter)
        names.insert(0, "")
    needed = max(body.filled, header.filled)
    names = [*names, *[""] * body.width][: max(body.width, needed)]
    below = next((row for row in rows if row.line > header.end), header)
    times = below.line if options.header is None and holds_times(below, body.numeric) else None
    points = tuple(map(value_of, below.cells[1 : below.filled])) if times else ()
    first_line = (below if times else header).end + 1
    return Layout(delimiter, tuple(names), needed, first_line, titles, body.codes(), times, points)


class _Body:
    """The rows that are surely data, against which the others are judged."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows
        self.width, self.filled = len(rows[0].cells), max(row.filled for row in rows)
        columns = zip(*(row.kinds for row in rows), strict=True)
        self.numeric = [j for j, c in enumerate(columns) if c.count("n") >= max(c.count("w"), 1)]
        usual = max(median_low(row.kinds.count("n") for row in rows), 1)
        full = (r for r in rows if r.kinds.count("n") >= usual and not self.could_be_header(r))
        self.first_full_line = next(full, rows[-1]).line

    def fits(self, row: Row) -> bool:
        return row.filled <= self.width and len(row.cells) >= self.filled

    def lacks_one(self, row: Row) -> bool:
        """R writes no name above its row names."""
        return len(row.cells) == self.filled - 1

    def is_data(self, row: Row) -> bool:
        mostly_numbers = row.kinds.count("n") >= row.kinds.count("w")
        return mostly_numbers or (self.fits(row) and "n" in self._over_numbers(row, row.kinds))

    def could_be_header(self, row: Row) -> bool:
        if len(row.cells) < self.filled - 1:
            return False
        kinds = self._over_numbers(row, row.kinds)
        return 2 * kinds.count("w") > len(kinds) or not self.numeric

    def is_named_by(self, first: Row) -> bool:
        """Whether a first row of numbers is the header."""
        rest = [row for row in self.rows if row.line > first.line]
        if rest and self.lacks_one(first):
            if 0 in self.numeric and not rises(first.cells):
                raise doubt(first)
            return True
        return len(first.cells) == self.width and numbers_are_names(first, rest, self.numeric)

    def merit(self, row: Row) -> tuple[bool, bool, int]:
        """Titles, group names and units are sparser or more repetitive than column names."""
        names = {cell.strip() for cell in self._over_numbers(row, row.cells)} - {""}
        return len(row.kinds.replace(" ", "")) >= self.filled - 1, self.fits(row), len(names)

    def codes(self) -> tuple[int, ...]:
        """Amounts are not padded with zeros; months and bearings are, but are shorter."""

        def is_code(j: int) -> bool:
            cells = [row.cells[j].strip() for row in self.rows if row.kinds[j] == "n"]
            return all(map(str.isdigit, cells)) and any(c[0] == "0" and len(c) > 3 for c in cells)

        return tuple(filter(is_code, self.numeric))

    def _over_numbers(self, row: Row, items: Sequence[str]) -> list[str]:
        shift = self.lacks_one(row)
        return [items[j - shift] for j in self.numeric if shift <= j < len(items) + shift]


def _split(head: str, options: ReadOptions) -> tuple[str, list[Row]]:
    """Choose the delimiter that gives the most rows of one width with numbers in them."""
    missing = gaps(options.na)

    def kind(cell: str) -> str:
        if not (cell := cell.strip()):
            return " "
        return "-" if cell.lower() in missing else "n" if ANY_NUMBER.match(cell) else "w"

    def split(delimiter: str) -> list[Row]:
        rows = (Row(*r, "".join(map(kind, r[2]))) for r in records(head, delimiter))
        return [row for row in rows if row.filled]

    if options.delimiter is not None:
        delimiter = _NAMED_DELIMITERS.get(options.delimiter, options.delimiter)
        if len(delimiter.encode()) != 1:
            raise ValueError(f"a delimiter is one character, tab or whitespace; got {delimiter!r}")
        return delimiter, split(delimiter)

    splits = {d: split(d) for d in "\t;|, " if d in head or d in ", "}
    # A table of categories may have no number at all.
    mark = "n" if any("n" in row.kinds for rows in splits.values() for row in rows) else "w"
    found = {d: _commonest(rows, mark) for d, rows in splits.items()}
    bodies = {d: body for d, body in found.items() if body and len(body[0].cells) > 1}
    most = max(map(len, bodies.values()), default=0)
    words = {d: sum(r.kinds.count("w") for r in b) for d, b in bodies.items() if len(b) == most}
    if "," in words and words.get(WHITESPACE, words[","]) < words[","]:
        del words[","]  # decimal commas between spaces
    one_column = not words or 2 * most < len(found[","])
    delimiter = "," if one_column else next(iter(words))
    return delimiter, splits[delimiter]


def _commonest(rows: list[Row], kind: str = "n") -> list[Row]:
    """The rows with such a cell that have the commonest width; of equals, the greatest."""
    rows = [row for row in rows if kind in row.kinds]
    widths = Counter(len(row.cells) for row in rows)
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    return [row for row in rows if len(row.cells) == width]


def _check_row_names(header: Row, body: list[Row], delimiter: str) -> None:
    labels = [row.cells[0] for row in body]
    bare = delimiter == "," and len(body[0].cells) == 2 and body[0].kinds[0] == "n"
    # R numbers the copies of row 7 as 7.1, 7.2 and so on.
    fractions = sum(row.kinds[0] == "n" and not row.cells[0].strip().isdigit() for row in body)
    measured = 2 * fractions > len(body)
    if bare or measured or len(set(labels)) < len(labels):
        raise ValueError(
            f"line {header.line} has one field fewer than the rows; if it is a title use "
            "--no-header, and for one column with decimal commas --delimiter ';'"
        )
