"""Which columns are features: finding them by name, and the reasons to leave one out."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dfcm.arrays import Array
from dfcm.io.chunks import Chunks
from dfcm.io.source import Source, result_names

_IDENTIFIER = re.compile(
    r"(^|.* )(id|uid|uuid)|id .*|index|idx|row( ?(name|number|num|no)s?)?|unnamed 0|"
    r"(customer|client|user|patient|subject|sample|gene|order|invoice|product|item|record|row)"
    r"( ?(id|no|nr|number|code|key))+|"
)
# ENTREZID and custid, but not a word that merely ends so.
_ENDS_IN_ID = re.compile(
    r"(?!.*(acid|lipid|fluid|liquid|solid|humid|paid|valid|covid|(opi|r|en)oid|\b(a|b|m|gr)id)$).*id"
)
_LABELS = ("class", "cluster", "label", "target")
_MOST_LABELS = 100
_LEAST_ROWS = 5  # fewer show no pattern


def find_columns(wanted: Sequence[str | int], source: Source[Any]) -> list[int]:
    """Positions of columns given by name, in any case, or by their number from 1."""
    if not wanted:
        return []
    by_number = {str(j + 1): [j] for j in range(len(source.names))}
    lookup = by_number | _lookup(source.names, source.vectors)

    def find(name: str) -> Sequence[int]:
        if "," in name and not {name, _fold(name)} & lookup.keys():
            return [j for piece in name.split(",") for j in find(piece)]
        return _find(name, lookup, source.names)

    return list(dict.fromkeys(j for name in wanted for j in find(str(name))))


def find_features(known: Sequence[str], names: Sequence[str]) -> list[int]:
    """Positions of a model's features. In dfcm's own results, some have the prefix input_."""
    lookup = _lookup(names, {})
    moved = {name for name in names if name.startswith("input_")} - {*known}
    taken = {*result_names(len(names))} if moved else ()
    own = (f"input_{k}" if k in taken and f"input_{k}" in moved else k for k in known)
    return [j for name in own for j in _find(name, lookup, names)]


def _lookup(names: Sequence[str], vectors: Mapping[str, range]) -> dict[str, Sequence[int]]:
    exact: dict[str, Sequence[int]] = {**vectors, **{name: [j] for j, name in enumerate(names)}}
    return {_fold(name): columns for name, columns in reversed(exact.items())} | exact


def _find(name: str, lookup: Mapping[str, Sequence[int]], names: Sequence[str]) -> Sequence[int]:
    if columns := lookup.get(name) or lookup.get(_fold(name)):
        return columns
    raise ValueError(f"there is no column {name!r}; the columns are {listing(names)}")


def can_match(known: Sequence[str], names: Sequence[str], named: bool) -> bool:
    """Whether a model's features are to be found by name, which needs names on both sides."""
    if known and {*known} <= {*names}:
        return True
    return named and not all(re.fullmatch(r"(column|band)_\d+", name) for name in known)


def _fold(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip()


def _words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", re.sub("(?<=[a-z])(?=I[Dd])", " ", name)).lower().strip()


def ruled_out_by_name(source: Source[Any]) -> dict[int, str]:
    names, reasons = source.names, {}
    earlier = set(result_names(len(names))) if {*result_names(1)} <= {*names} else set()
    for j in _own_columns(source) if source.is_table else ():
        words = _words(names[j])
        if names[j] in earlier:
            reasons[j] = "an earlier result"
        elif _IDENTIFIER.fullmatch(words) and (words or names[j] == "#"):
            reasons[j] = "an identifier"
    return reasons


def _own_columns(source: Source[Any]) -> set[int]:
    """The columns that are not elements of a vector."""
    return {*range(len(source.names))}.difference(*source.vectors.values())


def ruled_out_by_values(source: Source[Any], chunks: Chunks, n_files: int) -> dict[int, str]:
    """The numeric columns that count or name the rows, judged by the first rows and the range."""
    head, moments, own, reasons = chunks.head(), chunks.moments, _own_columns(source), {}
    with np.errstate(all="ignore"):  # an infinity is reported later
        are_whole = (np.isnan(head) | (head == np.rint(head))).all(axis=0)
        steps = _constant_steps(head)
        spans = moments.high - moments.low
        # An hour or a grid's x comes round again, and a running number only in the next file.
        are_running = (spans / np.abs(steps) + 1) * n_files >= 0.9 * moments.count
    sizes = np.fmax(np.abs(moments.low), np.abs(moments.high))
    for k in np.flatnonzero((are_whole | are_running) & (moments.count >= _LEAST_ROWS)):
        j, numbers = chunks.columns[k], head[~np.isnan(head[:, k]), k]
        if j not in own or not len(numbers):
            continue
        words = _words(source.names[j])
        # A table with no header most often starts with an identifier, and ends with a label.
        at_end = not source.named and j in (0, len(source.names) - 1) and len(sizes) > 1
        is_sorted = at_end and (np.diff(numbers) >= 0).all() and 2 * spans[k] < moments.count[k]
        if are_running[k]:
            reasons[j] = "a running number"
        elif 0 < spans[k] < _MOST_LABELS and (words in _LABELS or is_sorted):
            reasons[j] = "a class label"
        elif _is_identifier(words, numbers) or (
            at_end and j == 0 and moments.low[k] > 1000 * np.fmax.reduce(sizes[1:])
        ):
            reasons[j] = "an identifier"
    return reasons


def _constant_steps(head: Array) -> Array:
    """Each column's step from row to row, or NaN. A few rows may be missing, and digits cut."""
    steps = np.diff(head, axis=0)
    if not len(steps):
        return np.full(head.shape[1], np.nan)
    usual = np.sort(steps, axis=0)[len(steps) // 2]
    share = (np.abs(steps - usual) < np.abs(usual) / 10).mean(axis=0)
    return np.where(share >= 0.9, usual, np.nan)


def _is_identifier(words: str, numbers: Array) -> bool:
    """Whole numbers that are distinct under a name such as CUSTID, or as long as a card's."""
    if _ENDS_IN_ID.fullmatch(words) and len(np.unique(numbers)) >= 0.95 * len(numbers):
        return True
    long = numbers[(np.abs(numbers) >= 1e11) & (np.abs(numbers) <= 2**64)]
    # An amount of that size is most often rounded.
    return bool(len(long) >= 0.95 * len(numbers) and np.mean(long % 1000 != 0) > 0.5)


def listing(names: Sequence[str], most: int = 20) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
