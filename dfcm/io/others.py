"""The columns of a table that were not clustered: they describe the clusters, and name the rows."""

from __future__ import annotations

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dfcm.arrays import Array
from dfcm.encoding import Feature
from dfcm.encoding.cells import has_texts, taken
from dfcm.inspection.columns import Columns, of_cells
from dfcm.inspection.sample import Stratified
from dfcm.io.codes import blank, blank_fill_codes, named_codes
from dfcm.io.dataset import Dataset
from dfcm.io.features import ruled_out_by_name, ruled_out_in_sample
from dfcm.io.source import Cells, Reason
from dfcm.io.tables.cells import to_numbers
from dfcm.io.tables.schema import is_number

_MOST_COLUMNS, _MOST_LETTERS = 200, 200  # that are kept of a row
_NAME_LETTERS = 90
_STRAYS = 0.01  # of a column of numbers may be words; more, such as "3+", say something
# Only such columns are quoted. Any other text might be an address or a private remark.
_NAMING = Reason.ROW_NAMES, Reason.IDENTIFIER
_TITLE = re.compile(r"(?i)title|headline|subject|question|sentence|text")
_NO_DESCRIPTION = Reason.ROW_NAMES, Reason.IDENTIFIER, Reason.RUNNING, Reason.RESULT
_CODES = Reason.LABEL, Reason.CODE, Reason.PARTITION


def cells_at(cells: Cells, features: frozenset[str], rows: Array) -> Cells:
    """These rows of the other columns, in bounded size."""
    names = [name for name in cells if name not in features and has_texts(cells[name])]
    return {name: _short(taken(cells[name], rows)) for name in names[:_MOST_COLUMNS]}


def _short(cells: pa.Array) -> pa.Array:
    if is_number(cells.type) or pa.types.is_timestamp(cells.type):
        return cells
    texts = pc.utf8_slice_codeunits(cells.cast(pa.string()), 0, _MOST_LETTERS)
    return texts.dictionary_encode() if pa.types.is_dictionary(cells.type) else texts


class OtherColumns:
    """What the further cells of a sample hold.

    Attributes
    ----------
    columns : list of Columns
        Its numbers, times and categories.
    naming : list of str
        The column of row names or identifiers, and that of titles.
    """

    def __init__(self, data: Dataset, sample: Stratified) -> None:
        source, self._sample = data.source, sample
        ruled_out = source.not_features | ruled_out_by_name(source)
        reasons = data.left_out | {source.names[j]: why for j, why in ruled_out.items()}
        self.columns: list[Columns] = []
        names, titles = [], []
        for place, (name, cells) in enumerate(sample.cells.items()):
            reason = Reason.ROW_NAMES if name == source.key else reasons.get(name, "")
            values = None if reason in _CODES else _numbers(data, cells)
            if values is not None and reason not in _NO_DESCRIPTION:
                reason = ruled_out_in_sample(name, values, sample.numbers) or ""
            if reason in _NO_DESCRIPTION:
                own = []
            elif values is None or reason in _CODES:
                own = of_cells(
                    name, cells, na=source.options.na, day_first=source.options.day_first
                )
            else:
                own = [Columns([Feature(name)], values[:, None], clustered=False)]
            self.columns += own
            if not own and data.left_out.get(name) != Reason.EXCLUDED and _tells_apart(cells):
                is_first = place == 0 and name == (source.key or source.names[0])
                if is_first or reasons.get(name) in _NAMING:
                    names.append(name)
                if _TITLE.fullmatch(name):
                    titles.append(name)
        self.naming = list(dict.fromkeys(names[:1] + titles[:1]))

    @property
    def row_names(self) -> list[str]:
        """Each row by its number from 1, as in the results, unless a column names it."""
        columns = [self._sample.cells[name].to_pylist() for name in self.naming]
        names = []
        for number, *cells in zip(self._sample.numbers, *columns, strict=True):
            name = ": ".join(str(cell).strip() for cell in cells if cell not in (None, ""))
            names.append(name[:_NAME_LETTERS] or f"row {number + 1:,}")
        return names


def _numbers(data: Dataset, cells: pa.Array) -> Array | None:
    """The cells as numbers, with the gaps that a feature would have; None if they are none."""
    source, options = data.source, data.source.options
    if is_number(cells.type):
        column = np.array(cells.cast(pa.float64(), safe=False))[:, None]
    elif pa.types.is_string(cells.type):
        values, words = to_numbers(cells, source.decimal, options.na, set())
        if words and words.total > _STRAYS * len(cells):
            return None
        column = values[:, None].copy()
    else:
        return None
    blank(named_codes(options.na, source.decimal), source, [-1], column)
    if not options.keep_fill_codes:
        blank_fill_codes(source, column)
    return column[:, 0] if np.isfinite(column).any() else None


def _tells_apart(cells: pa.Array) -> bool:
    return bool(2 * pc.count_distinct(cells.cast(pa.string())).as_py() > len(cells))
