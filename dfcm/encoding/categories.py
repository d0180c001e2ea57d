"""The levels of a category, and each cell's place among them."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from dfcm.arrays import Array
from dfcm.encoding.cells import distinct_texts, gaps, unescape
from dfcm.text import listing, natural_order

MOST_LEVELS = 100  # each is a feature of every row

_WHOLE = re.compile(r"\+?(-?)0*([0-9]+)(?:[.,]0{0,2})?")
_POINT_ZERO = re.compile(r"^(-?[0-9]+)[.,]00?$")
_DECIMAL = re.compile(r"(-?[0-9]+)[.,]([0-9]{1,2})")


def key(text: str) -> str:
    """What a level is known by. Programs write one code as 7, 07 or 7.0, and true as TRUE."""
    if whole := _WHOLE.fullmatch(text := unescape(text)):
        return whole[1] + whole[2]
    if decimal := _DECIMAL.fullmatch(text):
        return f"{decimal[1]}.{decimal[2]}"  # 2.10 may be a version, and no 2.1
    if text.lower() in ("true", "false"):
        return text.lower()
    return " ".join(unicodedata.normalize("NFKC", text).replace("\0", "").split())


def is_gap(text: str, na: Sequence[str]) -> bool:
    """Among words, None is an answer like any other."""
    missing = gaps(()) - {"none"} | {key(word.strip()).lower() for word in na}
    return key(text).lower() in missing


def count_texts(cells: pa.Array) -> Counter[str]:
    texts, places = distinct_texts(cells)
    counts = Counter[str]()
    for text, count in zip(texts.to_pylist(), np.bincount(places).tolist(), strict=True):
        counts[text] += count
    return counts


def levels_of(texts: Iterable[str], na: Sequence[str] = ()) -> tuple[str, ...]:
    """One spelling of each level, in natural order."""
    bare = (_POINT_ZERO.sub(r"\1", text) for text in texts if not is_gap(text, na))
    plainest_last = sorted(bare, key=lambda text: (len(text.encode()), text), reverse=True)
    return tuple(sorted({key(text): text for text in plainest_last}.values(), key=natural_order))


def places_in(levels: Sequence[str], cells: pa.Array) -> Array:
    """Each cell's level, or NaN for a gap and for a text that is no level."""
    texts, places = distinct_texts(cells)
    known = {key(level): k for k, level in enumerate(levels)}
    return np.array([known.get(key(text), np.nan) for text in texts.to_pylist()], float)[places]


def unseen(
    name: str, levels: Sequence[str], counts: Counter[str], na: Sequence[str] = ()
) -> list[str]:
    """The warning about texts that are no level, if there are any."""
    known = set(map(key, levels))
    new = {t: n for t, n in counts.most_common() if key(t) not in known and not is_gap(t, na)}
    if not new:
        return []
    return [
        f"{name} has a category that the fit did not see: {listing([repr(t[:40]) for t in new], 5)}"
        f". Rows with one ({sum(new.values()):,}) are compared on their other columns."
    ]
