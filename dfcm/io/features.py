"""Which columns are features: finding them by name, and the reasons to leave one out."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dfcm.arrays import Array
from dfcm.io.chunks import Chunks
from dfcm.io.source import Reason, Source, result_names
from dfcm.text import listing

_IDENTIFIER = re.compile(
    r"(^|.* )(id|uid|uuid)|id .*|index|idx|row( ?(name|number|num|no)s?)?|unnamed 0|"
    r"(customer|client|user|patient|subject|sample|gene|order|invoice|product|item|record|row)"
    r"( ?(id|no|nr|number|code|key))+|"
)
# ENTREZID and custid, but not a word that merely ends so.
_ENDS_IN_ID = re.compile(r"(?i).*id\W*")
_WORD_IN_ID = re.compile(
    r"((?i:acid|lipid|fluid|liquid|solid|humid|paid|valid|covid|hybrid|(?<![a-z])(a|b|m|gr)id)"
    r"|[AaBb]id|(?<![Gg]e)oid)\W*$"
)
_LABELS = ("class", "cluster", "label", "target")
_MOST_LABELS, _MOST_UNNAMED_LABELS = 100, 20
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
    moved = {name for name in names if name.startswith("input_")} - set(known)
    taken = set(result_names(len(names), True)) if moved else ()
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
    if known and set(known) <= set(names):
        return True
    return named and not all(re.fullmatch(r"(column|band)_\d+", name) for name in known)


def _fold(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip()


def _words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", re.sub("(?<=[a-z])(?=I[Dd])", " ", name)).lower().strip()


def ruled_out_by_name(source: Source[Any]) -> dict[int, str]:
    if not source.is_table:
        return {}
    names, reasons = source.names, dict[int, str]()
    earlier = set(result_names(len(names), True)) if set(result_names(1)) <= set(names) else set()
    for j in own_columns(source):
        words = _words(names[j])
        if names[j] in earlier:
            reasons[j] = Reason.RESULT
        elif _IDENTIFIER.fullmatch(words) and (words or names[j] == "#"):
            reasons[j] = Reason.IDENTIFIER
    return reasons


def own_columns(source: Source[Any]) -> set[int]:
    """The columns that are not elements of a vector."""
    return set(range(len(source.names))).difference(*source.vectors.values())


def ruled_out_by_values(source: Source[Any], chunks: Chunks, n_files: int) -> dict[int, str]:
    """The numeric columns that count or name the rows, judged by the first rows and the range."""
    head, moments, own = chunks.head(), chunks.moments, own_columns(source)
    reasons: dict[int, str] = {}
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
        name, low = source.names[j], moments.low[k]
        is_label = _is_label(name, spans[k])
        is_identifier = _is_identifier(name, numbers)
        # A table with no header most often starts with an identifier, and ends with a label.
        if not source.named and j in (0, len(source.names) - 1) and len(sizes) > 1:
            few = abs(low) <= 1 and spans[k] < min(_MOST_UNNAMED_LABELS, moments.count[k] / 2)
            is_label = few and (np.diff(numbers) >= 0).all()
            is_large = j == 0 and low > 1000 * np.fmax.reduce(sizes[1:])
            is_identifier |= is_large and not _are_round(numbers, 10)
        if are_running[k]:
            reasons[j] = Reason.RUNNING
        elif is_label and spans[k] > 0:
            reasons[j] = Reason.LABEL
        elif is_identifier:
            reasons[j] = Reason.IDENTIFIER
    return reasons


def ruled_out_in_sample(name: str, values: Array, rows: Array) -> str | None:
    """The same for a column that was not read whole, by its values in some rows."""
    values, rows = values[known := np.isfinite(values)], rows[known]
    if len(values) < _LEAST_ROWS:
        return None
    steps = np.diff(values) / np.diff(rows)
    if np.mean(np.isclose(steps, np.median(steps), rtol=0.05, atol=0) & (steps != 0)) >= 0.9:
        return Reason.RUNNING
    if (values != np.rint(values)).any():
        return None
    if _is_label(name, np.ptp(values)):
        return Reason.LABEL
    return Reason.IDENTIFIER if _is_identifier(name, values) else None


def _is_label(name: str, span: float) -> bool:
    return _words(name) in _LABELS and span < _MOST_LABELS


def _constant_steps(head: Array) -> Array:
    """Each column's step from row to row, or NaN. A few rows may be missing."""
    steps = np.sort(np.diff(head, axis=0), axis=0)
    if not len(steps):
        return np.full(head.shape[1], np.nan)
    # Rounding makes two steps of one, such as 0.1 and 0.2 of 0.1524. A few rows do so by chance.
    rank = len(steps) // (10 if len(steps) >= 20 else 2)
    short, long = steps[rank], steps[-1 - rank]
    off = np.fmin(np.abs(steps - short), np.abs(steps - long))
    is_steady = (off < np.abs(short) / 20).mean(axis=0) >= 0.9
    return np.where(is_steady & (long / short > 0.49) & (long / short < 2.01), short, np.nan)


def _is_identifier(name: str, numbers: Array) -> bool:
    """Whole numbers that are distinct under a name such as CUSTID, or as long as a card's."""
    is_named = _ENDS_IN_ID.fullmatch(name) and not _WORD_IN_ID.search(name)
    if is_named and len(np.unique(numbers)) >= 0.95 * len(numbers):
        return True
    sizes = np.abs(numbers)
    # Beyond 64 bits lie physical amounts too, but theirs are not all of one length.
    most = 1e30 if sizes.max() < 10 * sizes.min() else 2**64
    long = sizes[(sizes >= 1e11) & (sizes <= most)]
    return len(long) >= 0.95 * len(numbers) and not _are_round(long, 1000)


def _are_round(numbers: Array, unit: int) -> bool:
    """Large amounts most often are, and identifiers are not."""
    return bool(np.mean(numbers % unit == 0) >= 0.5)
