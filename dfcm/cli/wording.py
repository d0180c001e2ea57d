"""An estimator's messages in the terms of the command line: flags, and the lines of a file."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from dfcm.cli.parser import MODEL_FLAGS, flag
from dfcm.findings import Finding, Terms
from dfcm.io import Dataset

_FLAGS = {name: flag(name) for name in MODEL_FLAGS} | {"n_clusters": "-c", "random_state": "--seed"}
_FLAGS |= {name: flag(name) for name in ("bias_field", "smooth", "training")}
# Most names are also words, so an error's parameter is known by its value or the rule after it.
_PARAMETER = re.compile(rf"""(?<![\w/'"])({"|".join(_FLAGS)})(?:="?([\w.]+)"?|(?= must ))""")
_ROWS_NAMED, _MEDOIDS_NAMED = 5, 20


class CommandTerms(Terms):
    """Flags for settings, and a row's place in its file for its number."""

    def __init__(self, data: Dataset) -> None:
        super().__init__(data.features)
        self._data = data

    def parameter(self, name: str) -> str:
        return _FLAGS[name]

    def setting(self, name: str, value: float | str) -> str:
        return f"{_FLAGS[name]} {value if isinstance(value, str) else format(value, 'g')}"

    def switch(self, name: str) -> str:
        return flag(name)

    def rows(self, numbers: Sequence[int]) -> str:
        named = ", ".join(map(self._data.locate, numbers[:_ROWS_NAMED]))
        rest = numbers[_ROWS_NAMED:]
        return f"{named} and {len(rest):,} more" if rest else named


def fit_warnings(data: Dataset, model: Any) -> list[str]:
    """The warnings of reading and of the fit. An outlier that reading has named is named once."""
    sentences, terms = list(data.warnings), CommandTerms(data)
    for finding in model.findings_:
        if finding.code == "outliers":
            rows = finding.values["rows"]
            for row in data.warned_rows.keys() & rows:
                sentences[data.warned_rows[row]] += " It is left out of the fit."
            if not (rows := [row for row in rows if row not in data.warned_rows]):
                continue
            finding = Finding("outliers", {"rows": rows})
        sentences.append(finding.sentence(terms))
    return sentences


def medoid_notes(data: Dataset, model: Any) -> list[str]:
    rows = list(map(int, getattr(model, "medoid_indices_", ())))
    places = [f"{k} is {data.locate(row)}" for k, row in enumerate(rows[:_MEDOIDS_NAMED])]
    return [f"Each centre is a row of the data: {'; '.join(places)}."] if places else []


@contextmanager
def errors_with_flags() -> Iterator[None]:
    """In a refusal, ``m=0.5`` becomes ``-m 0.5``."""
    try:
        yield
    except ValueError as error:
        text = _PARAMETER.sub(lambda at: f"{_FLAGS[at[1]]} {at[2] or ''}".rstrip(), str(error))
        raise ValueError(text) from error
