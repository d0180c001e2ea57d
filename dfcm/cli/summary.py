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

_CLUSTERS_SHOWN = 20
_GEOMETRIC = (
    "These are the centres. In a column of logarithms they are like geometric means, and lie below "
    "the plain means that the report and predict give."
)


def summarize(args: Namespace, outcome: Outcome, results: Sequence[str]) -> None:
    data, model, written, described = (
        outcome.data,
        outcome.model,
        outcome.written,
        outcome.description,
    )
    fitted, stability = args.command == "fit", next(iter(outcome.stabilities), None)
    warnings = outcome.warnings(fitted)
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
            "summaries": list(map(described.summary, range(model.n_clusters_))),
            "stability": stability and stability.indices.tolist(),
            "drifted": list(outcome.drifted),
            "notes": outcome.notes,
            "warnings": warnings,
            "files": [str(Path(args.out, name)) for name in results],
        }
        say(*outcome.notes, file=sys.stderr)
        print(json.dumps(summary))
    else:
        rows = f"{data.n_rows - written.n_empty:,} of " * bool(written.n_empty) + f"{data.n_rows:,}"
        headline = f"{rows} rows, {model.n_clusters_} clusters"
        headline += f", m = {model.m_:.3g}" if model.m_ else ""
        if fitted and args.training:
            headline += ", at the means of the training pixels"
        elif fitted:
            ending = "converged" if model.converged_ else "not converged"
            passes = f"{model.n_iter_} pass{'es' * (model.n_iter_ != 1)}"
            headline += f", objective {model.objective_:.6g}, {ending} after {passes}"
        else:
            headline += "; the means of the new rows"
        logs = fitted and model.preprocessing_.log and model.preprocessing_.scale != "rows"
        say(*outcome.notes, "", headline, "", *_clusters(outcome, fitted), "")
        say(*([_GEOMETRIC, ""] if logs else ()))
        shown = range(min(model.n_clusters_, _CLUSTERS_SHOWN))
        say(*(f"  {k}: {described.summary(k)}" for k in shown), "")
        say(*(stability.advice if stability else ()))
        say(f"Written to {args.out}: {', '.join(results)}")
    say(*(f"Warning: {text}" for text in warnings), file=sys.stderr)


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
