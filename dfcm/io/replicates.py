"""Which columns are replicates of one another."""

from __future__ import annotations

import re
from collections.abc import Sequence
from string import ascii_lowercase
from typing import Any

from dfcm.encoding import Encoding
from dfcm.inspection.series import OF_TIME
from dfcm.io.features import find_columns
from dfcm.io.source import Source, distinct
from dfcm.text import listing

Groups = dict[str, list[int]]  # each mean's name, and its columns of the source

# "Rep 2" or "r2" anywhere in a name; or else its last number or letter, as in ctrl_2 and ctrl2.
_MARKED = re.compile(r"(?i)(?:[\W_]+|^|(?<=[0-9]))(?:replicate|repl?|r)[\W_]?[0-9]+(?![0-9a-z])")
_LAST = re.compile(r"(?i)(.*?(?=[\W_])|.*[a-z](?=[0-9]))[\W_]*([0-9]{1,2}|[a-z])")


def named_groups(words: Sequence[str], source: Source[Any]) -> Groups:
    """Groups that are typed as NAME=COLUMN,COLUMN or as COLUMN,COLUMN."""
    names, members, used = [], [], set[int]()
    for word in words:
        name, _, listed = word.partition("=") if "=" in word.split(",")[0] else ("", "", word)
        columns = find_columns([listed], source)
        if len(columns) < 2 and not name:
            raise ValueError(
                f"a group of --replicates lists its columns, as in ctrl=a,b,c; got {word!r}. "
                "With no groups, it finds them from the names"
            )
        if twice := used.intersection(columns):
            raise ValueError(f"{source.names[min(twice)]!r} is in two groups of --replicates")
        used.update(columns)
        names.append(name or source.names[columns[0]])
        members.append(columns)
    return dict(zip(distinct(names), members, strict=True))


def find_groups(columns: Sequence[int], source: Source[Any]) -> Groups:
    """Columns of one time, of one name, or of names that differ only in a replicate's number."""
    names = [source.header[j] if source.header else source.names[j] for j in columns]
    times = [f"{source.times[j]:g}" if j in source.times else source.names[j] for j in columns]
    for stems in (
        times,
        names,
        [_MARKED.sub("", name).strip(" _.-") for name in names],
        _stems(names),
    ):
        groups: Groups = {}
        for j, stem in zip(columns, stems, strict=True):
            groups.setdefault(stem, []).append(j)
        if 1 < len(groups) < len(columns) and "" not in groups:
            return {stem: own for stem, own in groups.items() if len(own) > 1}
    raise ValueError(
        "the names show no replicates, as ctrl_1, ctrl_2, heat_1, heat_2 would; "
        "list each group, as in --replicates ctrl=a,b,c heat=d,e,f"
    )


def replicate_notes(encoding: Encoding) -> list[str]:
    means = [
        f"{column.name} ({listing([encoding.inputs[k] for k in column.sources], 6)})"
        for column in encoding.columns
        if len(column.sources) > 1
    ]
    return [f"Replicates are averaged: {listing(means, 8)}."] if means else []


def _stems(names: Sequence[str]) -> list[str]:
    """The names without their last number, where that counts 1, 2, 3 and so is no time or dose."""
    matches = [_LAST.fullmatch(name) for name in names]
    stems = [match[1] if match else name for name, match in zip(names, matches, strict=True)]
    counted: dict[str, list[int]] = {}
    for stem, match in zip(stems, matches, strict=True):
        end = match[2].lower() if match else "0"  # R names the copies of x as x.1, x.2
        counted.setdefault(stem, []).append(
            int(end) if end.isdigit() else ascii_lowercase.find(end) + 1
        )

    most = max(map(len, counted.values()))  # a group may have lost a sample

    def counts_up(stem: str) -> bool:
        first = 0 if stem in names else 1
        return set(counted[stem]) <= set(range(first, first + most)) and not OF_TIME.search(stem)

    return [stem if counts_up(stem) else name for stem, name in zip(stems, names, strict=True)]
