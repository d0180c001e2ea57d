"""The summary that ends a run, as a table or as JSON."""

from __future__ import annotations

import json
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dfcm.cli.terminal import say, table
from dfcm.cli.wording import fit_warnings
from dfcm.io import Dataset, Written
from dfcm.io.results import input_centers

_CLUSTERS_SHOWN = 20


def summarize(
    args: Namespace, data: Dataset, model: Any, written: Written, results: Sequence[str]
) -> None:
    fitted = args.command == "fit"
    notes = [*data.notes, *written.notes]
    warnings = fit_warnings(data, model) if fitted else data.warnings
    if args.json:
        summary = {
            "n_rows": data.n_rows,
            "n_unassigned": written.n_empty + written.n_noise,
            "features": data.features,
            "n_clusters": int(model.n_clusters_),
            "m": model.m_ and float(model.m_),
            "objective": float(model.objective_),
            "converged": bool(model.converged_),
            "n_iter": int(model.n_iter_),
            "cluster_sizes": written.sizes.tolist(),
            "notes": notes,
            "warnings": warnings,
            "files": [str(Path(args.out, name)) for name in results],
        }
        say(*notes, file=sys.stderr)
        print(json.dumps(summary))
    else:
        rows = f"{data.n_rows - written.n_empty:,} of " * bool(written.n_empty) + f"{data.n_rows:,}"
        headline = f"{rows} rows, {model.n_clusters_} clusters"
        headline += f", m = {model.m_:.3g}" if model.m_ else ""
        if fitted:
            ending = "converged" if model.converged_ else "not converged"
            headline += f", objective {model.objective_:.6g}, {ending} after {model.n_iter_} passes"
        say(*notes, "", headline, "", *_clusters(data, model, written), "")
        say(f"Written to {args.out}: {', '.join(results)}")
    say(*(f"Warning: {text}" for text in warnings), file=sys.stderr)


def _clusters(data: Dataset, model: Any, written: Written) -> list[str]:
    total = max(written.sizes.sum(), 1)
    centers = input_centers(model)[:_CLUSTERS_SHOWN]
    rows = [
        [str(k), f"{size:,}", f"{size / total:.1%}", *map(_number, center)]
        for k, (size, center) in enumerate(zip(written.sizes, centers, strict=False))
    ]
    lines = table(["cluster", "rows", "share", *data.features], rows)
    hidden = model.n_clusters_ - len(rows)
    return [*lines, f"  and {hidden:,} more"] if hidden else lines


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"
