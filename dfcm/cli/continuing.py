"""--init model.json: a fit that keeps an earlier model's columns and preprocessing."""

from __future__ import annotations

from argparse import Namespace
from copy import copy
from dataclasses import replace
from typing import Any

from dfcm.cli.parser import all_or_some
from dfcm.encoding import CATEGORY
from dfcm.io import Dataset
from dfcm.io.features import find_columns
from dfcm.io.scaling import in_words, log_marks
from dfcm.preprocessing import Preprocessing


def going_on(args: Namespace, data: Dataset, earlier: Any) -> Preprocessing:
    """The model's preprocessing. The flags of its own fit may be repeated, but not changed."""
    kept = earlier.preprocessing_ or replace(Preprocessing(), ranges=data.ranges)
    source, used = data.source, set(data.chunks.columns)
    categories = {j for j, column in source.typed.items() if column.kind == CATEGORY}
    inputs = data.chunks.columns
    means = {inputs[k] for own in kept.encoding.columns if own.sources[1:] for k in own.sources}
    named = set(find_columns(args.columns, source)) - set(find_columns(args.exclude, source))
    differs = {
        "--columns": args.columns and not named <= used <= named | categories | means,
        "--categorical": not set(find_columns(args.categorical, source)) <= categories,
        "--replicates": args.replicates is not None and not means,
        "--scale": args.scale not in (None, kept.scale),
        "--log": args.log is not None and log_marks(data, all_or_some(args.log)) != kept.log,
        "--keep-flat-rows": args.keep_flat_rows
        and kept.scale == "rows"
        and not kept.keep_flat_rows,
    }
    if flag := next(filter(differs.get, differs), None):
        raise ValueError(
            f"--init {args.init} keeps that model's features and preprocessing, and {flag} "
            "asks for others; leave out one of the two"
        )
    data.notes.append(in_words(kept.log, kept.scale, data))
    data.notes.append("The fit goes on from a model, whose scaling and cluster numbers it keeps.")
    return kept


def without_preprocessing(earlier: Any) -> Any:
    """The model for rows that reading has already preprocessed."""
    model = copy(earlier)
    model.preprocessing_ = None
    return model
