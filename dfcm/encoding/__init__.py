"""How a table's columns become features: categories, times and the means of replicates."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dfcm.text import number, percent

NUMBER, TIME, CATEGORY = KINDS = "number", "time", "category"


class Column(NamedTuple):
    """A number, a time in days since 1970, or a category with a 0/1 feature for each level."""

    name: str
    kind: str = NUMBER
    sources: tuple[int, ...] = ()  # its places among the inputs; replicates have several
    levels: tuple[str, ...] = ()
    day_first: bool | None = None  # of dates such as 04/09/2012; None if there were none


class Feature(NamedTuple):
    column: str
    kind: str = NUMBER
    level: str | None = None

    @property
    def name(self) -> str:
        return self.column if self.level is None else f"{self.column}={self.level}"

    def text(self, value: float, spread: float = 0) -> str:
        """A value for people to read. With a `spread`, values so far apart never look alike."""
        if self.kind == NUMBER or not np.isfinite(value):
            return number(value, spread)
        if self.kind == CATEGORY:
            return percent(min(max(round(value, 9), 0), 1))
        return iso_time(value, "m" if 0 < spread < 10 else "D").replace("T", " ")


@dataclass(frozen=True)
class Encoding:
    """The columns that are read, and what is made of them. An empty one changes nothing."""

    inputs: tuple[str, ...] = ()
    columns: tuple[Column, ...] = ()

    def __post_init__(self) -> None:
        sources = sorted(j for column in self.columns for j in column.sources)
        if sources != list(range(len(self.inputs))):
            raise ValueError("an encoding must use each of its inputs once")
        for name, kind, own, levels, _ in self.columns:
            several = len(own) > 1 and kind != NUMBER
            if kind not in KINDS or not own or several or bool(levels) != (kind == CATEGORY):
                raise ValueError(f"the column {name!r} is no number, time or category")

    def __bool__(self) -> bool:
        return bool(self.columns)

    @property
    def features(self) -> list[Feature]:
        return [
            Feature(column.name, column.kind, level)
            for column in self.columns
            for level in column.levels or [None]
        ]

    @property
    def typed(self) -> dict[int, Column]:
        """The times and categories, by their place among the inputs."""
        return {column.sources[0]: column for column in self.columns if column.kind != NUMBER}

    def apply(self, values: NDArray[Any]) -> NDArray[Any]:
        """Rows x inputs, with a category as its level's place, as rows x features."""
        if not self:
            return values
        out, at = np.empty((len(values), len(self.features)), values.dtype, "F"), 0
        for column in self.columns:
            own, width = values[:, column.sources], len(column.levels) or 1
            if column.levels:
                own = indicators(own[:, 0], width)
            elif len(column.sources) > 1:
                counts = (~np.isnan(own)).sum(axis=1, keepdims=True)
                own = np.nansum(own, axis=1, keepdims=True) / np.where(counts, counts, np.nan)
            out[:, at : at + width] = own
            at += width
        return out

    def to_dict(self) -> dict[str, Any]:
        columns = [
            column._asdict() | {"sources": list(column.sources), "levels": list(column.levels)}
            for column in self.columns
        ]
        return {"inputs": list(self.inputs), "columns": columns}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Encoding:
        def column(own: dict[str, Any]) -> Column:
            sources, levels = tuple(map(int, own["sources"])), tuple(map(str, own["levels"]))
            return Column(str(own["name"]), own["kind"], sources, levels, own["day_first"])

        return cls(tuple(map(str, stored["inputs"])), tuple(map(column, stored["columns"])))


def indicators(places: NDArray[Any], n_levels: int) -> NDArray[Any]:
    """A 0/1 column for each level. A gap is a gap in all of them."""
    table = (places == np.arange(n_levels)[:, None]).T.astype(places.dtype)
    table[np.isnan(places)] = np.nan
    return table  # type: ignore[no-any-return]


def iso_time(days: float, unit: Any = "s") -> str:
    """A time in days since 1970, to the nearest day ("D"), minute ("m") or second ("s")."""
    steps = np.timedelta64(1, "D") / np.timedelta64(1, unit)
    return str(np.datetime64(round(days * steps), unit))
