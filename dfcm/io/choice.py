"""The columns that a user or a model asks for, before any row is read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dfcm.io.features import can_match, find_columns, find_features, ruled_out_by_name
from dfcm.io.replicates import Groups, named_groups
from dfcm.io.source import Reason, Source

Names = Sequence[str | int]  # of columns, or their numbers from 1


@dataclass(frozen=True)
class Choice:
    """Columns by their positions in the source."""

    chosen: list[int]  # empty where dfcm is to find the features
    by_name: bool  # whether those are a model's, found by their names
    categorical: list[int]
    replicates: Groups
    added: list[int]  # the categorical ones and the replicates, which are read in any case
    left_out: dict[int, str]  # with the reasons
    candidates: list[int]  # the columns to read

    @classmethod
    def of(
        cls,
        source: Source[Any],
        known: Sequence[str],
        columns: Names,
        exclude: Names,
        categorical: Names,
        replicates: bool | Sequence[str],
    ) -> Choice:
        """`known` has the names of the columns that a model reads, if there is one."""
        by_name = not columns and can_match(known, source.names, source.named)
        chosen = find_features(known, source.names) if by_name else find_columns(columns, source)
        codes = find_columns(categorical, source)
        groups = {} if isinstance(replicates, bool) else named_groups(replicates, source)
        added = [*codes, *(j for group in groups.values() for j in group)]

        everything = range(len(source.names))
        left_out: dict[int, str]
        if chosen:
            left_out = dict.fromkeys(set(everything) - set(chosen), Reason.NOT_CHOSEN)
        else:
            left_out = source.not_features | ruled_out_by_name(source)
        left_out = {j: reason for j, reason in left_out.items() if j not in added}
        left_out |= dict.fromkeys(find_columns(exclude, source), Reason.EXCLUDED)
        wanted = dict.fromkeys([*(chosen or everything), *added])
        candidates = [j for j in wanted if j not in left_out]
        return cls(chosen, by_name, codes, groups, added, left_out, candidates)
