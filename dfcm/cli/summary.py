"""The summary that ends a run, as a table or as JSON."""

from __future__ import annotations

import json
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dfcm.cli.outcome import Outcome
from dfcm.cli.terminal import say, table
from dfcm.encoding import Feature
from dfcm.inspection.columns import features_of
from dfcm.io.results import input_centers
from dfcm.text import plural

_CLUSTERS_SHOWN = 20
_GEOMETRIC = (
    "These are the centres. In a column of logarithms they are like geometric means, and lie below "
    "the plain means that the report and predict give."
)


def summarize(args: Namespace, outcome: Outcome, results: Sequence[str]) -> None:
    warnings = outcome.warnings(fitted=args.command == "fit")
    if args.json:
        files = [str(Path(args.out, name)) for name in results]
        say(*outcome.notes, file=sys.stderr)
        print(json.dumps(_figures(outcome) | {"warnings": warnings, "files": files}))
    else:
        say(*_lines(args, outcome), f"Written to {args.out}: {', '.join(results)}")
    say(*(f"Warning: {text}" for text in warnings), file=sys.stderr)


def _figures(outcome: Outcome) -> dict[str, Any]:
    model, written = outcome.model, outcome.written
    return {
        "n_rows": outcome.data.n_rows,
        "n_unassigned": written.n_empty + written.n_noise,
        "features": outcome.data.features,
        "n_clusters": int(model.n_clusters_),
        "m": model.m_ and float(model.m_),
        "objective": float(model.objective_),
        "converged": bool(model.converged_),
        "n_iter": int(model.n_iter_),
        "cluster_sizes": written.sizes.tolist(),
        "summaries": list(map(outcome.description.summary, range(model.n_clusters_))),
        "stability": outcome.stabilities[0].indices.tolist() if outcome.stabilities else None,
        "drifted": list(outcome.drifted),
        "notes": outcome.notes,
    }


def _lines(args: Namespace, outcome: Outcome) -> list[str]:
    model, fitted = outcome.model, args.command == "fit"
    lines = [*outcome.notes, "", _headline(args, outcome), "", *_clusters(outcome, fitted), ""]
    if fitted and model.preprocessing_.log and model.preprocessing_.scale != "rows":
        lines += [_GEOMETRIC, ""]
    shown = range(min(model.n_clusters_, _CLUSTERS_SHOWN))
    lines += [*(f"  {k}: {outcome.description.summary(k)}" for k in shown), ""]
    return lines + outcome.stabilities[0].advice if outcome.stabilities else lines


def _headline(args: Namespace, outcome: Outcome) -> str:
    model, n_rows, n_empty = outcome.model, outcome.data.n_rows, outcome.written.n_empty
    rows = f"{n_rows - n_empty:,} of {n_rows:,}" if n_empty else f"{n_rows:,}"
    start = f"{rows} rows, {model.n_clusters_} clusters"
    if model.m_:
        start += f", m = {model.m_:.3g}"
    if args.command != "fit":
        return f"{start}; the means of the new rows"
    if args.training:
        return f"{start}, at the means of the training pixels"
    ending = "converged" if model.converged_ else "not converged"
    passes = f"{model.n_iter_} {plural('pass', model.n_iter_, 'es')}"
    return f"{start}, objective {model.objective_:.6g}, {ending} after {passes}"


def _clusters(outcome: Outcome, fitted: bool) -> list[str]:
    """A fit's centres, or else the means of the new rows."""
    model, sizes, described = outcome.model, outcome.written.sizes, outcome.description
    columns = {"rows": [f"{size:,}" for size in sizes], "share": _shares(sizes)}
    if outcome.stabilities:
        columns["stability"] = [f"{index:.2f}" for index in outcome.stabilities[0].indices]
    if not fitted:
        columns["in the fit"] = _shares(model.cluster_sizes_)
    features, values = features_of(model), input_centers(model) if fitted else described.means
    rows = [
        [str(k), *(own[k] for own in columns.values()), *map(Feature.text, features, line)]
        for k, line in enumerate(values[:_CLUSTERS_SHOWN])
    ]
    lines = table(["cluster", *columns, *outcome.data.features], rows)
    hidden = model.n_clusters_ - len(rows)
    return [*lines, f"  and {hidden:,} more"] if hidden else lines


def _shares(sizes: Any) -> list[str]:
    return [f"{share:.1%}" for share in sizes / (sizes.sum() or 1)]
