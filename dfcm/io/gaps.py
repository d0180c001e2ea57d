"""Leaving out the values that are no measurements, where the file does not mark them."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from dfcm.arrays import Array
from dfcm.io.chunks import Blank, Chunk, Chunks
from dfcm.io.codes import Code, blank_in_columns, fill_codes_at_ends, is_far
from dfcm.io.features import listing
from dfcm.io.images.background import find_background
from dfcm.io.images.raster import Raster
from dfcm.io.source import Source


def leave_out_fill_codes(chunks: Chunks, source: Source[Any], known: Array | None) -> list[str]:
    """Make gaps of fill codes, and return the note that says so.

    A code is judged against the rest of its column. `known` holds rows that count among that
    rest, so that a few new rows are judged as the many of a fit were.
    """
    columns, before = chunks.columns, chunks.moments.count.sum()
    position = {j: k for k, j in enumerate(columns)}
    tried, found = set[tuple[int, Code]](), set[tuple[int, Code]]()
    # One code may hide another, so the new ends are looked at in turn.
    while True:
        ends = np.array([chunks.moments.low, chunks.moments.high], chunks.dtype)
        if not (suspects := fill_codes_at_ends(source, columns, ends) - tried):
            break
        tried |= suspects
        rest = chunks.moments_of(partial(_without, partial(blank_in_columns, suspects)))
        extremes = np.vstack([rest.low, rest.high, *([] if known is None else known)])
        low, high, deviation = (
            np.fmin.reduce(extremes),
            np.fmax.reduce(extremes),
            rest.variance**0.5,
        )
        fills = {
            (j, code)
            for j, code in suspects
            if is_far(
                code, ends[int(code.low > 0), k := position[j]], low[k], high[k], deviation[k]
            )
        }
        if fills:
            blanks = [partial(blank_in_columns, fills)] * len(chunks)
            chunks.blank(blanks, rest if fills == suspects else None)
            found |= fills
    if not found:
        return []
    codes = listing(sorted({code.text for _, code in found}))
    names = listing([source.names[j] for j in sorted({j for j, _ in found})], 5)
    return [
        f"Read as gaps (the fill code {codes}): {before - chunks.moments.count.sum():,} values of "
        f"{names}; --keep-fill-codes reads them as values."
    ]


def _without(blank: Blank, chunk: Chunk) -> Array:
    values = chunk.load().copy()
    blank(chunk.source, chunk.columns, values)
    return values


def leave_out_background(chunks: Chunks, source: Source[Any]) -> list[str]:
    """Make gaps of the zeros around an image, and return the note that says so."""
    if not isinstance(source, Raster) or source.low_end is None:
        return []
    zero = source.unpack(np.zeros((1, len(chunks.columns)), chunks.dtype), chunks.columns)
    if not ((chunks.moments.low <= zero) & (zero <= chunks.moments.high)).all():
        return []
    count, blanks = find_background(chunks, source)
    what = f"{count:,} pixels that are zero in every band and connected to the edge"
    if blanks:
        chunks.blank(blanks)
        return [f"Left out (background): {what}; --keep-background clusters them."]
    kept = f"Clustered, as the low end of the values: {what}; --na 0 makes a gap of every zero."
    return [kept] if count else []
