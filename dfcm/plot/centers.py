"""Each centre across the features, in the units that were clustered."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize

from dfcm.arrays import Array
from dfcm.docstrings import documented
from dfcm.estimators import checks
from dfcm.inspection.series import times_in
from dfcm.plot.sampled import Sampled
from dfcm.plot.style import (
    FAINT,
    FULL,
    INK,
    MUTED,
    Figure,
    label_axes,
    literal,
    panels,
    whole_numbers,
)

_MOST_PANELS, _MOST_FEATURES = 25, 80  # beyond, a heat map; a time course may have any length
_MOST_LINES, _FEW_LINES = 100, 50  # in one panel: of a time course, and of unordered columns
_MOST_POINTS = 100_000  # in all panels; more make a smaller file as pixels
# From pale to strong, so that a cluster's core stands out, and the dark centre against it.
_MEMBERSHIP = LinearSegmentedColormap.from_list(
    "membership", ["#eef1e6", "#c5e3c0", "#6cc0c9", "#6f7fd0", "#b0459f", "#e0304a"]
)


@documented
def profiles(
    model: Any,
    X: Any,
    *,
    times: Any = None,
    min_membership: float = 0.0,
    feature_names: Any = None,
    ax: Any = None,
) -> Figure:
    """Each centre across the features, over some of its rows. If too many, a heat map.

    Values are in the units that were clustered, and each row has the colour of its membership.

    Parameters
    ----------
    $model
    $rows
    times : sequence of numbers, optional
        Where each feature lies along the axis. By default they are taken from names such as
        "t0", "t10", "t30" or "30min", "1h", "2h", and other features are spaced evenly.
    min_membership : float, default=0
        Draw only the rows of each cluster's core.
    $feature_names
    $figure
    """
    checks.share("min_membership", min_membership)
    seen = Sampled.of(model, X, feature_names)
    times, unit = times_of(seen, times)
    if needs_heat_map(seen, times):
        return _heat_map(seen, ax)
    (c, p), is_course = seen.centers.shape, times is not None
    order = np.argsort(places := np.arange(p) if times is None else times, kind="stable")
    places, (rows, centers) = places[order], (own[:, order] for own in seen.profiles)

    columns = min(c, 2 if c == 4 else 3 if c in (5, 6, 9) or p > 12 >= c else 4 + (c > 20))
    more = 0.5 + (not is_course) * 0.05 * min(max(map(len, seen.names)), 22)
    fig, axes = panels(FULL, 1.9, c, columns, ax, more)
    limits, scale = _limits(rows[seen.labels >= 0], centers), Normalize(0, 1)
    for k, panel in enumerate(axes):
        own = np.flatnonzero((seen.labels == k) & (seen.top >= min_membership))
        own = own[:: 1 + len(own) // (_MOST_LINES if is_course else _FEW_LINES)]
        own = own[np.argsort(seen.top[own], kind="stable")]  # the core lies on top
        lines = [np.column_stack([places, row])[~np.isnan(row)] for row in rows[own]]
        members = LineCollection(lines, array=seen.top[own], cmap=_MEMBERSHIP, norm=scale)
        members.set(
            linewidth=0.7,
            alpha=0.8 if is_course else 0.5,
            rasterized=len(own) * p * c > _MOST_POINTS,
        )
        panel.add_collection(members, autolim=False)
        panel.axhline(0, color=FAINT, linewidth=0.8, zorder=0)
        panel.plot(places, centers[k], color=INK, lw=1.5, marker="o" if p <= 20 else "", ms=3)
        panel.set(xlim=places[[0, -1]] + np.ptp(places) * np.array([-0.03, 0.03]), ylim=limits)
        is_lowest = k + columns >= c or ax is not None
        label_axes(panel, unit * is_lowest, seen.units * (not k % columns), f"cluster {k}")
        if not is_course:
            _name_features(panel, seen.names * is_lowest, 72 // columns)
        panel.tick_params(labelbottom=is_lowest, labelleft=not k % columns or ax is not None)
    colors = ScalarMappable(scale, _MEMBERSHIP)
    _color_bar(axes, colors, "membership", shrink=min(1, 2.5 * columns / c))
    return fig


def times_of(seen: Sampled, given: Any) -> tuple[Array | None, str]:
    """The times of the features that are shown, if they have any, and the title of their axis."""
    p = seen.model.n_features_in_
    if given is None:
        found = times_in(seen.names) if len(seen.names) == p else None
        return found or (None, "")
    times = np.asarray(given, float)
    if times.shape != (p,) or not np.isfinite(times).all():
        raise ValueError(f"times needs a number for each of {p} features; got {given!r}.")
    return times[seen.features], "time"


def needs_heat_map(seen: Sampled, times: Array | None) -> bool:
    too_wide = times is None and len(seen.names) > _MOST_FEATURES
    return len(seen.centers) > _MOST_PANELS or len(seen.names) == 1 or too_wide


def _limits(rows: Array, centers: Array) -> tuple[float, float]:
    """They hold all centres, and all but a few values of the rows."""
    low, high = np.nanquantile(np.append(rows, centers), [0.002, 0.998])
    low, high = min(low, centers.min()), max(high, centers.max())
    margin = 0.08 * (high - low) or 1
    return low - margin, high + margin


def _heat_map(seen: Sampled, ax: Any) -> Figure:
    centers = seen.profiles[1]
    fig, (ax,) = panels(FULL, min(2.5 + 0.1 * len(centers), 9), ax=ax)
    reach = float(np.quantile(abs(centers), 0.99)) or 1
    colors, least = ("RdBu_r", -reach) if centers.min() < 0 else ("Reds", centers.min())
    _color_bar([ax], ax.imshow(centers, colors, aspect="auto", vmin=least, vmax=reach), seen.units)
    ax.yaxis.set_major_locator(whole_numbers(30))
    label_axes(ax, y="cluster")
    _name_features(ax, seen.names, 40)
    return fig


def _color_bar(axes: list[Axes], colors: ScalarMappable, label: str, shrink: float = 1) -> None:
    bar = axes[0].figure.colorbar(colors, ax=axes, aspect=30, shrink=shrink, pad=0.02)
    bar.outline.set_visible(False)
    bar.set_label(label, color=INK, size=9.5)
    bar.ax.tick_params(color=FAINT, labelcolor=MUTED, labelsize=9)


def _name_features(ax: Axes, names: list[str], most: int) -> None:
    at = range(0, len(names), max(1, -(-len(names) // most)))
    labels = [literal(names[j], 22) for j in at]
    ax.set_xticks(at, labels, rotation=60, ha="right", rotation_mode="anchor", size=8)
