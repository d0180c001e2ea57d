"""What every file format supplies: rows in parts, and a way to write each part's results."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from dfcm.arrays import Array
from dfcm.encoding import Column

Part = TypeVar("Part")
Cells = dict[str, Any]  # Arrow arrays, by the name of their column


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file, where the file itself does not say. Each is a flag of ``dfcm fit``.

    Parameters
    ----------
    encoding : str
        Of a text table.
    delimiter : str, optional
        One character, "tab" or "whitespace".
    decimal : {".", ","}, optional
        The decimal mark.
    header : bool, optional
        Whether a text table or sheet has a row of column names.
    skip_rows : sequence of int
        Lines to pass over in each text table or sheet, counted from 1.
    na : sequence of str or number
        Further words or numbers that stand for a gap.
    sheet : str, optional
        Of a workbook; by default the first.
    mask : path, optional
        An image on the same grid, or one of the input's bands, that is zero where pixels are to be
        left out.
    mask_values : sequence of numbers
        Keep only the pixels where the mask has one of these values.
    training : path, optional
        An image that is no band, although the input's folder or glob may hold it.
    variable : sequence of str
        Of a NetCDF or Zarr cube that has several.
    pages : {"bands", "slices"}, optional
        What the pages of a TIFF are; by default what its metadata says, or else bands.
    keep_fill_codes : bool
        Read conventional fill codes, such as -9999, as values.
    keep_background : bool
        Cluster the zeros around a map or a scan.
    day_first : bool, optional
        Whether 04/09/2012 is in September. By default the column's other dates tell.
    layer, obsm : str, optional
        Of an .h5ad file, the layer or the entry of `obsm` to read in place of X.
    part_bytes : int
        About how much one task reads.
    """

    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip_rows: Sequence[int] = ()
    na: Sequence[str] = ()
    sheet: str | None = None
    mask: str | Path | None = None
    part_bytes: int = 16 << 20
    pages: str | None = None
    keep_fill_codes: bool = False
    keep_background: bool = False
    day_first: bool | None = None
    layer: str | None = None
    obsm: str | None = None
    mask_values: Sequence[float] = ()
    training: str | Path | None = None
    variable: Sequence[str] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "na", tuple(map(str, self.na)))
        if isinstance(self.variable, str):
            object.__setattr__(self, "variable", (self.variable,))


class Reason(StrEnum):
    """Why a column is no feature."""

    EXCLUDED = "excluded"
    NOT_CHOSEN = "not among the features"
    TEXT = "text"
    EMPTY = "empty"
    ROW_NAMES = "row names"
    IDENTIFIER = "an identifier"
    RUNNING = "a running number"
    CODE = "a code with leading zeros"
    LABEL = "a class label"
    PARTITION = "a partition"
    RESULT = "an earlier result"


class Words(NamedTuple):
    """The cells of one column that are neither numbers nor gaps."""

    total: int
    row: int
    first: str

    @classmethod
    def among(cls, cells: Any, are_words: Any) -> Words | None:
        rows = np.flatnonzero(are_words)
        return cls(len(rows), int(rows[0]), cells[rows[0]].as_py()) if len(rows) else None

    def is_text(self, n_numbers: int) -> bool:
        """Whether they make a column of text, and are no strays among so many numbers."""
        return n_numbers <= max(self.total / 2, 1)


@dataclass(frozen=True)
class PartValues:
    """A part's rows as floats, with NaN for gaps and words. `words` is keyed by column."""

    values: Array
    words: Mapping[int, Words] = field(default_factory=dict)
    empty_rows: int = 0
    gap_words: frozenset[str] = frozenset()  # those of `ReadOptions.na` that were seen
    masked_rows: int = 0  # that had values


class Source(ABC, Generic[Part]):
    """An opened input. It travels to the workers with every part, so it holds no rows."""

    is_table = False
    named = False  # whether the column names are the file's own
    is_byte_map = False  # a georeferenced raster of one byte to a value
    decimal = "."
    names: list[str]
    entry = ""  # which of the file's matrices is read, where a model must remember that
    key: str | None = None  # the column that names the rows, where it is not among `names`
    header: Sequence[str] = ()  # the names as they are typed, where they may repeat
    results: tuple[str, ...]  # the files that `finish` leaves
    has_typicality = False  # whether `write` gets each row's top typicality, as a last column

    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self.notes: list[str] = []
        self.not_features: dict[int, str] = {}  # what the format itself rules out, and why
        self.vectors: dict[str, range] = {}  # a name for several columns at once
        self.packed: dict[int, tuple[float, float]] = {}  # the scale and offset of stored numbers
        self.typed: dict[int, Column] = {}  # the columns that are read as times or categories
        self.times: dict[int, float] = {}  # of the columns, where the file states them

    @abstractmethod
    def split(self) -> list[Part]:
        """Divide the rows, in order, into parts that can be read on their own."""

    @abstractmethod
    def read(self, part: Part, columns: Sequence[int]) -> PartValues:
        """Read these columns of a part."""

    @abstractmethod
    def locate(self, part: Part, row: int) -> str:
        """Say where the user finds a part's row."""

    def unpack(self, stored: Array, columns: Sequence[int]) -> Array:
        """Apply the file's scales and offsets, in place."""
        for k, column in enumerate(columns):
            if column in self.packed:
                stored[:, k] *= self.packed[column][0]
                stored[:, k] += self.packed[column][1]
        return stored

    def how_to_skip(self, part: Part, row: int) -> str | None:
        """The flag that drops a part's row, if there is one."""
        return None

    def plan_typicality(self) -> None:
        self.has_typicality = True

    def with_top(self, memberships: Array) -> Array:
        """What `write` gets, after a column with each row's top membership."""
        c = memberships.shape[1] - self.has_typicality
        return np.column_stack([memberships[:, :c].max(axis=1), memberships])

    def begin(self, folder: Path, n_clusters: int) -> None:
        """Create in `folder` what the parts write into."""

    @abstractmethod
    def write(self, part: Part, labels: Array, memberships: Array, piece: Path) -> Cells | None:
        """Write a part's results to the file `piece`, or beside it. Safe to repeat.

        Cells that it copies beside the results are returned, since they can describe the clusters.
        """

    @abstractmethod
    def finish(self, pieces: Mapping[Path, Part], folder: Path, n_clusters: int) -> None:
        """Join the pieces into `results` in `folder`."""


def numbered(stem: str, count: int) -> list[str]:
    return [f"{stem}_{number + 1}" for number in range(count)]


def distinct(names: Iterable[str]) -> list[str]:
    """Tell repeated names apart by a suffix."""
    seen: dict[str, None] = {}
    for name in names:
        unique, number = name, 1
        while unique in seen:
            number += 1
            unique = f"{name}_{number}"
        seen[unique] = None
    return list(seen)


def beside(names: Sequence[str], added: Sequence[str]) -> list[str]:
    """The input's column names, with a prefix on any that a result column takes."""
    taken = {*names, *added}

    def free(name: str) -> str:
        return free(f"input_{name}") if name in taken else name

    return [free(name) if name in added else name for name in names]


def result_names(n_clusters: int, has_typicality: bool = False) -> list[str]:
    names = ["cluster", "top_membership", *(f"membership_{k}" for k in range(n_clusters))]
    return [*names, "typicality"] if has_typicality else names


def float_copy(values: Array) -> Array:
    """Copy binary numbers to the smallest float type that holds them."""
    if values.dtype.kind not in "biuf":
        raise ValueError(f"it holds {values.dtype}, not real numbers")
    return np.array(values, "f4" if np.can_cast(values.dtype, "f4") else "f8", order="C")


def pick(values: Array, columns: Sequence[int]) -> Array:
    """These columns, with no copy when they are all of them."""
    return values if list(columns) == list(range(values.shape[1])) else values.take(columns, 1)
