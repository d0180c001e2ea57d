"""The report's words and tables on each cluster."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.colors import to_hex

from dfcm.arrays import Array
from dfcm.colors import cluster_colors
from dfcm.encoding import CATEGORY, Feature
from dfcm.inspection.description import Description
from dfcm.plot.sampled import Sampled

MOST_CLUSTERS = 50
_CLUSTERED, _OTHERS = 6, 4  # columns on a cluster's card
_MOST_LINES, _SIDE_BY_SIDE = 100, 8  # of a table: features, and the clusters that fit on a page
_FULL_EFFECT = 2  # standard deviations get the longest bar and the strongest tint


class Line(NamedTuple):
    feature: Feature
    overall: str
    cells: list[tuple[str, str]]  # each cluster's text and tint


class Table(NamedTuple):
    """Features down and clusters across, so that it grows downward only."""

    clusters: list[range]  # those of each block
    lines: list[Line]


def cards(described: Description, min_membership: float) -> list[dict[str, Any]]:
    sizes, found = described.model.cluster_sizes_, []
    codes = dict(enumerate(getattr(described.model, "segmentation_", {}).get("classes", ())))
    for k, color in enumerate(cluster_colors(min(len(sizes), MOST_CLUSTERS))):
        typical = described.typical(k)
        own = [j for j in described.telling(k) if described.clustered[j]][:_CLUSTERED]
        others = [j for j in described.telling(k, notable=True) if not described.clustered[j]]
        found.append(
            {"color": to_hex(color), "size": sizes[k], "share": sizes[k] / (sizes.sum() or 1)}
            | {"summary": described.summary(k), "neighbors": described.neighbors(k)}
            | {"core": described.core_share(k, min_membership), "code": codes.get(k)}
            | {"typical": [described.row_names[row] for row in typical]}
            | {"clustered": [_card_line(described, k, j, typical) for j in own]}
            | {"others": [_card_line(described, k, j, typical[:0]) for j in others[:_OTHERS]]}
        )
    return found


def _card_line(described: Description, cluster: int, j: int, rows: Array) -> dict[str, Any]:
    return {
        "feature": described.features[j],
        "reach": float(np.clip(described.effects[cluster, j] / _FULL_EFFECT, -1, 1)),
        "value": described.text(j, described.means[cluster, j]),
        "overall": described.text(j, described.overall[j]),
        "typical": [described.cell(row, j) for row in rows],
    }


def tables(described: Description, seen: Sampled) -> dict[str, Table]:
    """The means, medians and centres, of the features in which clusters differ most."""
    reach = np.nan_to_num(abs(described.effects)).max(axis=0)
    shown = np.sort(np.argsort(-reach, kind="stable")[:_MOST_LINES]).tolist()
    numbers = [j for j in shown if described.features[j].kind != CATEGORY]

    def table(features: Sequence[int], of: Callable[[int], Array], overall: bool) -> Table:
        lines = []
        for j in features:
            own, mean, spread = of(j), described.overall[j], described.spreads[j]
            effects = described.effects[:, j] if overall else (own - mean) / (spread or np.inf)
            lines.append(
                _line(described.features[j], own, spread, effects, mean if overall else None)
            )
        return Table(_blocks(len(described.means)), lines)

    return {
        "mean": table(shown, lambda j: described.means[:, j], overall=True),
        "median": table(numbers, described.medians, overall=False),
        "centre": _centers(seen),
    }


def _centers(seen: Sampled) -> Table:
    rows, centers = seen.profiles
    known = np.ma.masked_invalid(rows)
    mean, std = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
    effects = (centers - mean) / np.where(std > 0, std, np.inf)
    spreads = np.ma.masked_invalid(seen.raw).std(axis=0).filled(0) * (not seen.own_units)
    columns = zip(seen.described, seen.centers.T, spreads, effects.T, strict=True)
    return Table(_blocks(len(centers)), [_line(*column) for column in columns])


def _line(
    feature: Feature, values: Array, spread: float, effects: Array, overall: float | None = None
) -> Line:
    levels = np.nan_to_num(effects[:MOST_CLUSTERS] / _FULL_EFFECT).clip(-1, 1)
    tints = map(to_hex, matplotlib.colormaps["RdBu_r"](0.5 + 0.25 * levels))
    cells = list(zip((feature.text(value, spread) for value in values), tints, strict=False))
    return Line(feature, "" if overall is None else feature.text(overall, spread), cells)


def _blocks(n_clusters: int) -> list[range]:
    c = min(n_clusters, MOST_CLUSTERS)
    width = -(-c // -(-c // _SIDE_BY_SIDE))
    return [range(start, min(start + width, c)) for start in range(0, c, width)]
