"""Rows of numbers that belong to the header: years or times as names, and Mfuzz's TIME line."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise
from math import gcd, isnan

from dfcm.io.tables.records import Row

_NAME_OF_LABELS = re.compile(
    r"(.*[ ._])?(gene|protein|peptide|probe|transcript|mirna|locus|metabolite|compound|feature|"
    r"accession|sample|subject|patient|species|country|cluster|label|row|symbol|name|id)s?"
    r"([ ._]?(id|name|symbol|ref)s?)?",
    re.IGNORECASE,
)


def holds_times(row: Row, numeric: Sequence[int]) -> bool:
    return row.cells[0].strip() == "TIME" and 0 not in numeric and rises(row.cells[1 : row.filled])


def rises(cells: Sequence[str]) -> bool:
    """Replicates repeat a time."""
    return len(set(cells)) > 1 and all(a <= b for a, b in pairwise(map(value_of, cells)))


def numbers_are_names(first: Row, rest: Sequence[Row], numeric: Sequence[int]) -> bool:
    """Whether a first row of numbers names its columns, as years and time points do.

    Two signs settle it. One leaves it to the user, since a wrong guess loses or invents a row.
    """
    if not rest:
        return False
    columns = [j for j in numeric if first.kinds[j] == "n"]
    labels = [j for j, kind in enumerate(first.kinds) if kind == "w" or (j, kind) == (0, " ")]

    def values(row: Row) -> list[float]:
        return [value_of(row.cells[j]) for j in columns]

    own = values(first)
    direction = -1 if own[-1:] < own[:1] else 1  # wavenumbers run downward
    unit = gcd(*map(int, own)) if all(x.is_integer() for x in own) else 0

    def is_series(row: Row) -> bool:
        """Even steps, or more rises than chance gives. Few whole numbers rise as times do."""
        numbers = values(row)[::direction]
        steps = [b - a for a, b in pairwise(numbers)]
        even = len(set(steps)) == 1 and (len(steps) > 1 or numbers == [0, 1])
        enough = 4 if all(x.is_integer() for x in numbers) else 6
        return all(step > 0 for step in steps) and (even or len(steps) >= enough)

    def is_as_round(row: Row) -> bool:
        """Profiles may rise as 0, 10, 30, 60 does, but seldom from zero and in tens."""
        numbers = values(row)
        return (own[0] != 0 or numbers[0] == 0) and not any(unit > 1 and x % unit for x in numbers)

    def is_unlike_its_column(j: int) -> bool:
        """The word gene above g1, g2, ... or above TP53, ACTB, ..."""
        is_text = j not in numeric
        return (
            is_text
            and len(rest) >= 20
            and _form(first.cells[j]) not in {_form(r.cells[j]) for r in rest}
        )

    def is_foreign(j: int) -> bool:
        """A whole number above fractions, or one far outside its column."""
        known = [value_of(row.cells[j]) for row in rest if row.kinds[j] == "n"]
        if len(known) < 10 or any(map(isnan, known)):
            return False
        low, high = min(known), max(known)
        fractions = sum(x.is_integer() for x in known) < len(known) / 10
        inside = 2 * low - high <= value_of(first.cells[j]) <= 2 * high - low
        return not inside or (fractions and first.cells[j].strip().isdigit())

    def is_name_of_labels(j: int) -> bool:
        cell = first.cells[j].strip()
        return bool(_NAME_OF_LABELS.fullmatch(cell)) and all(r.cells[j] != cell for r in rest)

    varies = len(set(own)) > 1
    like_it = (is_series(row) and is_as_round(row) for row in rest)
    signs = [
        any(first.kinds[j] == "w" for j in numeric),
        varies and all(map(is_foreign, columns)),
        varies and is_series(first) and sum(like_it) <= len(rest) / 20 - 0.5,
        any(map(is_name_of_labels, labels)),
        varies and any(map(is_unlike_its_column, labels)),
    ]
    if sum(signs) + (any(signs) and first.kinds[0] == " ") == 1:
        raise doubt(first)
    return any(signs)


def doubt(row: Row) -> ValueError:
    return ValueError(
        f"line {row.line} may be column names or a row of data; "
        "say which with --header or --no-header"
    )


def _form(cell: str) -> tuple[bool, ...]:
    return bool(cell.strip()), any(map(str.isdigit, cell)), cell.isupper(), cell.islower()


def value_of(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return float("nan")
