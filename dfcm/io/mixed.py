"""Mixed tables: which of the chosen columns are categories or times, and what they hold."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dfcm.encoding import CATEGORY, NUMBER, TIME, Column, Encoding, categories
from dfcm.encoding.cells import has_texts
from dfcm.encoding.dates import Order, read_dates
from dfcm.engine.executor import current_executor
from dfcm.io.features import own_columns
from dfcm.io.source import Source
from dfcm.io.tables.table import Table
from dfcm.text import listing

_HEAD_ROWS = 2000
_MOST_TEXTS = 10 * categories.MOST_LEVELS  # are counted; gaps and spellings are texts too
_NAMES_FROM = 20  # levels; if so many nearly never repeat, they are names


def _kind_of(table: Table[Any], cells: pa.Array, column: int) -> str | None:
    """What a column holds, by its first filled cells; None if it has only gaps."""
    cells = cells.drop_null()
    if pa.types.is_string(cells.type):
        cells = cells.filter(pc.not_equal(cells, ""))
    cells = cells[:_HEAD_ROWS]
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return TIME
    values, words = table.to_values(cells, column, set())
    n_numbers = int((~np.isnan(values)).sum())
    if not words or not words.is_text(n_numbers):
        return NUMBER if n_numbers else None
    return TIME if read_dates(cells, table.options.na).are_dates else CATEGORY


def find_kinds(
    table: Source[Any], parts: Sequence[Any], chosen: Collection[int], categorical: Collection[int]
) -> dict[int, Column]:
    """The times and categories among the chosen columns, as yet without their levels."""
    if not isinstance(table, Table):
        if categorical:
            raise ValueError("--categorical is for tables")
        return {}
    own = own_columns(table)
    if lists := set(categorical) - own:
        raise ValueError(f"--categorical takes no list of numbers; got {table.names[min(lists)]!r}")
    kinds: dict[int, str] = {}
    for part in parts:  # nearly always, the first shows them all
        if columns := sorted(own & {*chosen, *categorical} - kinds.keys()):
            (found,) = current_executor().stream(partial(_kinds, table, columns), [part])
            kinds |= found | dict.fromkeys(categorical, CATEGORY)
    return {j: Column(table.names[j], kind) for j, kind in kinds.items() if kind != NUMBER}


def _kinds(table: Table[Any], columns: list[int], part: Any) -> dict[int, str]:
    kinds = {}
    for j, cells in zip(columns, table.cells(part, columns), strict=True):
        if not has_texts(cells):
            raise ValueError(f"{table.names[j]!r} holds {cells.type}, which cannot be a feature")
        if kind := _kind_of(table, cells, j):
            kinds[j] = kind
    return kinds


class MixedColumns:
    """Reads the times and categories once, to find their order and their levels.

    Attributes
    ----------
    typed : dict of int to Column
        By column of the table. Levels that were given, as a model's are, are kept.
    notes, warnings : list of str
    gap_words : set of str
        Those of `--na` that occur among the categories.
    """

    def __init__(
        self, table: Source[Any], parts: Sequence[Any], typed: Mapping[int, Column]
    ) -> None:
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self.gap_words: set[str] = set()
        self._options = table.options
        self.typed: dict[int, Column] = {}
        if not typed or not parts:
            return
        if not isinstance(table, Table):
            raise ValueError("the model has categories or times, which only a table can hold")
        found: dict[int, Any] = {}
        for own in current_executor().stream(partial(_contents, table, typed), parts):
            found = {j: _joined(found[j], own[j]) for j in own} if found else own
        self.typed = {
            j: (self._category if column.kind == CATEGORY else self._time)(column, found[j])
            for j, column in typed.items()
        }

    def _category(self, column: Column, counts: Counter[str]) -> Column:
        name, na = column.name, self._options.na
        keys = {categories.key(text).lower() for text in counts}
        self.gap_words |= {word for word in na if categories.key(word.strip()).lower() in keys}
        if column.levels:
            self.warnings += categories.unseen(name, column.levels, counts, na)
            return column
        levels = categories.levels_of(counts, na)
        missing = {text: n for text, n in counts.items() if categories.is_gap(text, na)}
        are_names = len(levels) > max(_NAMES_FROM, (counts.total() - sum(missing.values())) / 2)
        if are_names or not 0 < len(levels) <= categories.MOST_LEVELS:
            held = (
                f"over {categories.MOST_LEVELS}"
                if levels[categories.MOST_LEVELS :]
                else len(levels)
            )
            raise ValueError(
                f"{name!r} has {held} different values, and a category needs from 1 to "
                f"{categories.MOST_LEVELS} that repeat; group them, or leave out the column. "
                "Dates are read in forms such as 2012-09-04, 04/09/2012 and 4 Sep 2012"
            )
        words = [f"{text} ({n:,})" for text, n in missing.items() if text]
        gaps = f" Read as gaps: {listing(words, 5)}." if words else ""
        self.notes.append(f"{name} is a category: {listing([t[:40] for t in levels], 10)}.{gaps}")
        folded = {level: level.casefold().rstrip(".") for level in levels}
        spellings = Counter(folded.values())
        if alike := [repr(level[:40]) for level in levels if spellings[folded[level]] > 1]:
            self.warnings.append(
                f"Categories of {name} are spelt nearly alike: {listing(alike, 6)}. They are kept "
                "apart; if they are the same, spell them alike."
            )
        return column._replace(levels=levels)

    def _time(self, column: Column, order: Order) -> Column:
        asked = self._options.day_first
        day_first = order.proven(column.day_first) if asked is None else asked
        if day_first is None and order.doubtful:
            raise ValueError(
                f"{order.doubtful!r} in column {column.name!r} may have the day or the month "
                "first; say which with --day-first or --month-first"
            )
        if asked is None and column.day_first is None and order.suggests_year_first:
            raise ValueError(
                f"the dates of column {column.name!r} may begin with the year; write it with four "
                "digits, or say --day-first or --month-first"
            )
        if order.proven() is None and not order.doubtful:
            self.notes.append(f"{column.name} is a time.")
            return column
        first = "day" if day_first else "month"
        self.notes.append(f"{column.name} is a time, with the {first} first.")
        return column._replace(day_first=day_first)


def encoding_of(
    source: Source[Any], columns: Sequence[int], replicates: Mapping[str, Sequence[int]]
) -> Encoding:
    """That of these columns. The mean of some replicates stands where the first of them does."""
    if not source.typed and not replicates:
        return Encoding()
    place = {j: k for k, j in enumerate(columns)}
    made = {
        j: source.typed.get(j, Column(source.names[j]))._replace(sources=(place[j],))
        for j in columns
    }
    for name, group in replicates.items():
        if typed := [source.names[j] for j in group if j in source.typed]:
            raise ValueError(f"--replicates averages numbers, and {typed[0]!r} holds none")
        if sources := sorted(made.pop(j).sources[0] for j in group if j in place):
            made[columns[sources[0]]] = Column(name, sources=tuple(sources))
    inputs = tuple(source.names[j] for j in columns)
    return Encoding(inputs, tuple(made[j] for j in columns if j in made))


def _contents(table: Table[Any], typed: Mapping[int, Column], part: Any) -> dict[int, Any]:
    found: dict[int, Counter[str] | Order] = {}
    for (j, column), cells in zip(typed.items(), table.cells(part, list(typed)), strict=True):
        if column.kind == CATEGORY:
            found[j] = _joined(Counter(), categories.count_texts(cells))
        else:
            found[j] = Order.of(cells, read_dates(cells, table.options.na))
    return found


def _joined(above: Any, below: Any) -> Any:
    if isinstance(above, Order):
        return above.joined(below)
    return Counter(dict((above + below).most_common(_MOST_TEXTS)))
