"""Writing CSV that a spreadsheet opens safely, a column at a time."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dfcm.arrays import Array
from dfcm.encoding.cells import FORMULA
from dfcm.io.source import beside
from dfcm.io.tables.cells import ANY_NUMBER

_BATCH_CELLS = 1 << 21
_HARMLESS = f"^-+$|{ANY_NUMBER.pattern}"
_THOUSANDTHS = np.array([b"%.3f" % (number / 1000) for number in range(1001)])
_REST = np.array([b"%03d," % number for number in range(1000)])


def escape(cells: pa.Array) -> pa.Array:
    """Quote cells that need it, and put ' before any that a spreadsheet would run as a formula."""
    text = _bytes(cells).to_pybytes()
    if any(sign in text for sign in b"=+-@\t\r") and _has_words(cells):
        signed = pc.match_substring_regex(cells, FORMULA)
        harmless = pc.match_substring_regex(pc.utf8_trim_whitespace(cells), _HARMLESS)
        cells = pc.if_else(pc.and_not(signed, harmless), _join("'", cells), cells)
    if any(sign in text for sign in b'",;\t\r\n'):
        quoted = _join('"', pc.replace_substring(cells, '"', '""'), '"')
        cells = pc.if_else(pc.match_substring_regex(cells, '[",;\t\r\n]'), quoted, cells)
    return cells


def _has_words(cells: pa.Array) -> bool:
    """A cast is several times faster than a pattern, and most columns are plain numbers."""
    try:
        cells[:32].cast(pa.float64())
        return not pc.all(pc.is_finite(cells.cast(pa.float64()))).as_py()
    except pa.ArrowInvalid:
        return True


def csv_line(cells: Iterable[str]) -> bytes:
    return ",".join(escape(pa.array(cells, pa.string())).to_pylist()).encode() + b"\n"


def csv_lines(columns: Sequence[pa.Array]) -> pa.Buffer:
    return _bytes(_join(pc.binary_join_element_wise(*map(escape, columns), ","), "\n"))


def write_results(columns: Sequence[pa.Array], labels: Array, shares: Array, piece: Path) -> None:
    step = max(_BATCH_CELLS // shares.shape[1], 1)
    with piece.open("wb") as file:
        for start in range(0, len(labels), step):
            rows = slice(start, start + step)
            file.write(csv_rows([c[rows] for c in columns], labels[rows], shares[rows]))


def join_results(
    names: Sequence[str], added: Sequence[str], pieces: Iterable[Path], path: Path
) -> None:
    """One file of the pieces that `write_results` wrote, below their header."""
    with path.open("wb") as target:
        target.write(csv_line([*beside(names, added), *added]))
        for piece in pieces:
            with piece.open("rb") as file:
                shutil.copyfileobj(file, target, 1 << 20)
            piece.unlink()


def csv_rows(columns: Sequence[pa.Array], labels: Array, shares: Array) -> pa.Buffer:
    """The lines of a table: its own cells, the cluster, and numbers from 0 to 1."""
    empty = np.isnan(shares[:, 0])
    tail = pc.if_else(empty, "," * (shares.shape[1] - 1) + "\n", _six_decimals(shares))
    clusters = pa.array(labels).cast(pa.string())
    return _bytes(pc.binary_join_element_wise(*map(escape, columns), clusters, tail, ","))


def _six_decimals(shares: Array) -> pa.Array:
    """Numbers in [0, 1] have a fixed width, so their digits are looked up instead of formatted."""
    millionths = np.rint(np.fmax(shares, 0, dtype=float, order="C") * 1e6).astype(np.int32)
    high, low = np.divmod(millionths, 1000)
    text = np.empty(shares.shape, [("high", _THOUSANDTHS.dtype), ("low", _REST.dtype)])
    text["high"], text["low"] = _THOUSANDTHS.take(high), _REST.take(low)
    text.view(np.uint8)[:, -1] = ord("\n")
    line = pa.binary(text[0].nbytes)
    return pa.Array.from_buffers(line, len(text), [None, pa.py_buffer(text)]).cast(pa.string())


def _join(*pieces: str | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, "")


def _bytes(cells: pa.Array) -> pa.Buffer:
    """The cells' text, end to end."""
    if not len(cells):
        return pa.py_buffer(b"")
    _, offsets, text = cells.buffers()
    start, stop = np.frombuffer(offsets, np.int32)[[cells.offset, cells.offset + len(cells)]]
    return text[start:stop]
