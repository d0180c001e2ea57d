"""What a command prints."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TextIO


def say(*lines: str, file: TextIO | None = None) -> None:
    """Print lines that may hold a user's text, which must not steer the terminal."""
    file = file or sys.stdout
    for line in lines:
        text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)
        encoding = file.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=file, flush=True)


def table(header: Sequence[str], rows: Sequence[Sequence[str]], width: int = 100) -> list[str]:
    """Right-aligned columns, as many as fit."""
    lines = [""] * (len(rows) + 1)
    for column in zip(header, *rows, strict=True):
        cells = [cell if len(cell) <= 24 else f"{cell[:21]}..." for cell in column]
        size = max(map(len, cells)) + 2
        if len(lines[0]) + size > width - 5:
            return [f"{line}  ..." for line in lines]
        lines = [line + cell.rjust(size) for line, cell in zip(lines, cells, strict=True)]
    return lines
