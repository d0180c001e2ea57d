"""An estimator's messages in the terms of the command line: flags, and the lines of a file."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dfcm.cli.parser import MODEL_FLAGS, flag
from dfcm.estimators.base import stray_notes
from dfcm.io import Dataset

_FLAGS = {name: flag(name) for name in MODEL_FLAGS} | {"n_clusters": "-c", "random_state": "--seed"}
# Most names are also words, so a parameter is known by its value or by the rule that follows it.
_PARAMETER = re.compile(
    rf"""(?<![\w/'"])({"|".join(_FLAGS)})(?:="?([\w.]+)"?|(?= must ))|\b(max_iter|tol)\b"""
)
_STRAYS_NAMED = 5


def with_flags(text: str) -> str:
    """``m="auto"`` becomes ``-m auto``."""
    return _PARAMETER.sub(lambda at: f"{_FLAGS[at[1] or at[3]]} {at[2] or ''}".rstrip(), text)


@contextmanager
def errors_with_flags() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(with_flags(str(error))) from error


def fit_warnings(data: Dataset, model: Any) -> list[str]:
    """The warnings of reading and of the fit, with each stray row once, by its place."""
    of_data, of_fit, unnamed = [*data.warnings], [*model.warnings_], []
    for place in map(data.locate, model.stray_rows_[:_STRAYS_NAMED]):
        for k, text in enumerate(of_data):
            if place in text:
                of_data[k] += " It is left out of the fit."
                break
        else:
            unnamed.append(place)
    if len(model.stray_rows_) > _STRAYS_NAMED:
        unnamed.append(f"{len(model.stray_rows_) - _STRAYS_NAMED:,} more")
    if unnamed:
        of_data.append(
            f"Left out of the fit: {', '.join(unnamed)}. A row so far from all others would take "
            "a centre for itself. Check for a typo."
        )
    for by_number in stray_notes(model.stray_rows_, more=False):
        of_fit = [text.removeprefix(by_number).strip() for text in of_fit]
    return [*of_data, *map(with_flags, filter(None, of_fit))]
