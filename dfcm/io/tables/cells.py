"""Cells of text as numbers: gaps, decimal marks, thousands separators and currency signs."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dfcm.arrays import Array
from dfcm.encoding.cells import gaps
from dfcm.io.source import Words

# A cell for each (column, mark that it reads with as a decimal, whether with that mark only).
Evidence = dict[tuple[int, str, bool], str]

_UNIT = "[$€£¥%]"
_SPACES = " '\u2019\u00a0\u202f"


def _number(decimal: str) -> str:
    group = f"[{',' if decimal == '.' else '.'}{_SPACES}]"
    grouped = f"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+(?:[{decimal}][0-9]*)?"
    plain = f"(?:[0-9]+(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    return f"^[-+\u2212]?(?:{_UNIT} ?-?)?(?:{plain}|{grouped})(?:[{_SPACES}]?{_UNIT})?$"


NUMBER = {decimal: _number(decimal) for decimal in ".,"}
ANY_NUMBER = re.compile("|".join(NUMBER.values()))


def to_numbers(
    cells: pa.Array, decimal: str, na: Sequence[str], seen: set[str]
) -> tuple[Array, Words | None]:
    """Parse a column. A cell that is a gap or a word gives NaN, and the words are counted.

    The words of `na` that occur are added to `seen`.
    """
    if decimal == ".":
        with suppress(pa.ArrowInvalid):
            _floats(cells[:32])  # a cast that fails is slow to say so
            return _floats(cells), None
    cells = pc.utf8_trim_whitespace(cells)
    folded = pc.utf8_lower(cells) if na else pc.ascii_lower(cells)
    seen.update(word for word in na if pc.any(pc.equal(folded, word.strip().lower())).as_py())
    cells = pc.if_else(pc.is_in(folded, pa.array(gaps(na))), None, cells)
    cells = _without_shared_unit(cells)
    is_number = pc.match_substring_regex(cells, NUMBER[decimal])
    numbers = pc.if_else(is_number, cells, None)
    try:
        if decimal == ",":
            numbers = pc.replace_substring(pc.replace_substring(numbers, ".", ""), ",", ".")
        values = _floats(numbers)
    except pa.ArrowInvalid:
        is_number = pc.and_(is_number, _has_usual_unit(numbers))
        numbers = pc.replace_substring(pc.if_else(is_number, numbers, None), "\u2212", "-")
        values = _floats(pc.replace_substring_regex(numbers, "[^-+.0-9eE]", ""))
        is_number = pc.if_else(pc.is_valid(cells), is_number.fill_null(False), None)
    if pc.all(is_number, min_count=0).as_py():
        return values, None
    return values, Words.among(cells, pc.invert(is_number).fill_null(False))


def _floats(cells: pa.Array) -> Array:
    return np.asarray(cells.cast(pa.float64()))


def _without_shared_unit(cells: pa.Array) -> pa.Array:
    """5.1 cm is a number where every cell is in cm."""
    first = cells.drop_null()[:1].to_pylist()
    match = first and re.fullmatch(r"[-+]?[0-9][0-9.,]*( [^\d\s]{1,8})", first[0])
    if match and pc.all(pc.ends_with(cells, match[1])).as_py():
        return pc.utf8_slice_codeunits(cells, 0, -len(match[1]))
    return cells


def _has_usual_unit(numbers: pa.Array) -> pa.Array:
    """5% among plain numbers, or €5 among dollars, is not on the column's scale."""
    units = pc.replace_substring_regex(numbers, f"[^{_UNIT[1:]}", "")
    counts = units.drop_null().value_counts()
    return pc.equal(units, counts.field("values")[np.argmax(counts.field("counts"))])


def decimal_evidence(columns: Iterable[pa.Array]) -> Evidence:
    found: Evidence = {}
    for j, column in enumerate(columns):
        marked = column.filter(pc.match_substring_regex(column, "[.,]"))
        cells = _without_shared_unit(pc.utf8_trim_whitespace(marked))
        reads = {mark: np.asarray(pc.match_substring_regex(cells, NUMBER[mark])) for mark in ".,"}
        if 2 * np.sum(reads["."] | reads[","]) < len(cells):
            continue
        for mark, other in ".,", ",.":
            has_mark = np.asarray(pc.match_substring(cells, mark))
            for is_proof, shows in (False, has_mark), (True, ~reads[other]):
                if len(rows := np.flatnonzero(reads[mark] & shows)):
                    found[j, mark, is_proof] = cells[rows[0]].as_py()
    return found


def choose_decimals(
    evidence: Evidence, n_columns: int, delimiter: str, number_cells: Collection[int]
) -> list[str]:
    """Each column's decimal mark: the one that it proves, else the one that the others prove.

    The columns of `number_cells` hold a workbook's own numbers, which have a point even where they
    look like 1.234. They say nothing of the text beside them.
    """
    order = ",." if delimiter == ";" else ".,"
    proven = [mark for mark in order if any(key[1:] == (mark, True) for key in evidence)]
    marks = []
    for j in range(n_columns):
        own = [mark for mark in order if (j, mark, True) in evidence]
        doubtful = evidence.get((j, ",", False)) or evidence.get((j, order[1], False))
        is_mixed = j in number_cells and "," in proven
        if doubtful and (is_mixed or (not own and len(proven) != 1)):
            raise ValueError(
                f"{doubtful!r} in column {j + 1} may have a decimal mark or a thousands separator; "
                "name the decimal mark with --decimal . or --decimal ,"
            )
        marks.append("." if j in number_cells else (*own, *proven, ".")[0])
    return marks
