"""What the clusters are, and how clear they are."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.ticker import AsinhLocator, PercentFormatter

from dfcm.arrays import Array
from dfcm.plot.sampled import Sampled
from dfcm.plot.style import (
    ACCENT,
    FAINT,
    FULL,
    HALF,
    INK,
    MUTED,
    Figure,
    cluster_colors,
    describe,
    literal,
    panels,
    percent,
    whole_numbers,
)

if TYPE_CHECKING:
    from dfcm.estimators.base import FuzzyClusterer

_FEW_CLUSTERS = 12
_MOST_PANELS = 20
_MOST_LINES = 80  # in one panel
_MOST_NUMBERED = 100


def sizes(model: FuzzyClusterer) -> Figure:
    """The number of rows in each cluster, over all rows of the fit."""
    c, counts = model.n_clusters_, model.cluster_sizes_
    fig, (ax,) = panels(HALF, 2.5)
    bars = ax.bar(range(c), counts, color=cluster_colors(c))
    if c <= _FEW_CLUSTERS:
        shares = [percent(share) for share in counts / (counts.sum() or 1)]
        ax.bar_label(bars, shares, color=INK, size=9, padding=2)
    ax.margins(y=0.12)
    ax.xaxis.set_major_locator(whole_numbers(_FEW_CLUSTERS + 2))
    ax.yaxis.set_major_locator(whole_numbers(5))
    ax.yaxis.set_major_formatter("{x:,.0f}")
    ax.set_xlim(-0.7, c - 0.3)
    describe(ax, "cluster", "rows")
    return fig


def projection(model: FuzzyClusterer, X: Any) -> Figure:
    """The rows in their cluster's colour, greyer as their membership falls, and the centres.

    Two features are drawn as they are, and more by their principal components. One feature gives
    a histogram, over the curves of its memberships.
    """
    seen = Sampled.of(model, X)
    if model.n_features_in_ == 1:
        return _histogram(seen)
    fig, (ax,) = panels(FULL, 5)
    if model.n_features_in_ == 2 and not seen.own_units:
        rows, centers = seen.raw, seen.centers
        if seen.preprocessing.log:
            _logarithmic(ax, "xy")
        describe(ax, *(literal(name, 50) for name in seen.names))
    else:
        rows, centers, shares = seen.plane
        describe(ax, *(f"component {k + 1} ({percent(shares[k])} of the variance)" for k in (0, 1)))

    area, noise = np.clip(9000 / len(rows), 7, 34), seen.labels < 0
    x, y = rows.T
    ax.scatter(x[~noise], y[~noise], area, _faded(seen)[~noise], lw=0, rasterized=len(x) > 500)
    if noise.any():
        ax.scatter(x[noise], y[noise], area, MUTED, marker="x", lw=0.7, label="in no cluster")
        ax.legend(loc="upper right", fontsize=9)
    _mark_centers(ax, centers)
    return fig


def _histogram(seen: Sampled) -> Figure:
    fig, (upper, lower) = panels(FULL, 2.4, 2, columns=1)
    lower.sharex(upper)
    if seen.preprocessing.log:
        _logarithmic(lower, "x")
    values, colors = seen.raw[:, 0], cluster_colors(len(seen.centers))
    warp = lower.xaxis.get_transform()
    bins = min(60, 2 * int(len(values) ** 0.5))
    edges = warp.inverted().transform(np.histogram_bin_edges(warp.transform(values), bins))
    edges[[0, -1]] = min(edges[0], values.min()), max(edges[-1], values.max())  # despite rounding
    below = np.zeros(bins)
    for k, color in [*enumerate(colors), (-1, FAINT)]:
        above = below + np.histogram(values[seen.labels == k], edges)[0] / len(values)
        upper.stairs(above, edges, baseline=below, fill=True, color=color, lw=0)
        below = above
    upper.yaxis.set_major_formatter(lambda share, _: percent(share))
    upper.tick_params(labelbottom=False)
    describe(upper, y="share of rows")

    grid = np.interp(np.linspace(0, bins, 500), range(bins + 1), edges)
    lower.set_prop_cycle(color=colors)
    lower.plot(grid, seen.model.assign(grid[:, None])[1])
    lower.set(ylim=(0, 1.25), yticks=[0, 0.5, 1])
    _mark_centers(lower, np.column_stack([seen.centers, np.full(len(colors), 1.13)]))
    describe(lower, literal(seen.names[0], 80), "membership")
    return fig


def _logarithmic(ax: Axes, which: str) -> None:
    """Space the input's units as the model sees them, with plain numbers at the ticks."""
    for name in which:
        ax.set(**{f"{name}scale": "asinh"})
        axis = ax.xaxis if name == "x" else ax.yaxis
        axis.set_major_locator(AsinhLocator(1, numticks=7, base=0))
        axis.set_major_formatter("{x:,.12g}")
    ax.minorticks_off()


def _faded(seen: Sampled) -> Array:
    """Full colour at a membership of 1, and grey at an even share."""
    c = len(seen.centers)
    strength = np.clip((c * seen.top - 1) / (c - 1), 0, 1) if c > 1 else seen.top
    strength = 0.15 + 0.85 * strength[:, None]
    return np.asarray(strength * cluster_colors(c)[seen.labels] + (1 - strength) * to_rgb(FAINT))


def _mark_centers(ax: Axes, centers: Array) -> None:
    c = len(centers)
    area = 230 if c <= _FEW_CLUSTERS else 150 if c <= _MOST_NUMBERED else 12
    ax.scatter(centers[:, 0], centers[:, 1], area, "white", ec=cluster_colors(c), lw=1.8)
    for k, (x, y) in enumerate(centers if c <= _MOST_NUMBERED else []):
        size = 9 if c <= _FEW_CLUSTERS else 7
        ax.text(x, y, str(k), color=INK, size=size, ha="center", va="center_baseline")


def profiles(model: FuzzyClusterer, X: Any) -> Figure:
    """Each centre across the features, over some of its rows. If too many, a heat map."""
    seen = Sampled.of(model, X)
    rows, centers = seen.profiles
    (c, p), units = centers.shape, seen.own_units or "standard deviations\nfrom the mean"
    if needs_heat_map(seen):
        fig, (ax,) = panels(FULL, min(2.5 + 0.1 * c, 9))
        reach = float(np.quantile(abs(centers), 0.99)) or 1
        cells = ax.imshow(centers, "RdBu_r", aspect="auto", vmin=-reach, vmax=reach)
        fig.colorbar(cells, label=units, aspect=40).outline.set_visible(False)
        ax.yaxis.set_major_locator(whole_numbers(30))
        describe(ax, y="cluster")
        _name_features(ax, seen.names, 40)
        return fig

    columns = min(c, 2 if c == 4 else 3 if c in (5, 6, 9) or p > 12 >= c else 4)
    fig, axes = panels(FULL, 1.9, c, columns)
    fig.set_figheight(fig.get_figheight() + 0.6 + 0.05 * min(max(map(len, seen.names)), 22))
    inside = np.nan_to_num(rows[seen.labels >= 0])
    low, high = np.quantile(np.append(inside, centers), [0.002, 0.998])
    low, high = min(low, centers.min()), max(high, centers.max())
    margin = 0.08 * (high - low) or 1
    for k, (ax, color) in enumerate(zip(axes, cluster_colors(c), strict=True)):
        own = np.flatnonzero(seen.labels == k)
        own = own[:: 1 + len(own) // _MOST_LINES]
        lines = np.stack(np.broadcast_arrays(np.arange(p), rows[own]), axis=-1)
        shades = np.column_stack([np.tile(color, (len(own), 1)), 0.05 + 0.3 * seen.top[own]])
        members = LineCollection(list(lines), colors=shades, linewidths=0.8, rasterized=p > 30)
        ax.add_collection(members, autolim=False)
        ax.axhline(0, color=FAINT, linewidth=0.8, zorder=0)
        ax.plot(centers[k], color=INK, linewidth=1.5, marker="o" if p <= 20 else "", markersize=3.5)
        ax.set(xlim=(-0.3, p - 0.7), ylim=(low - margin, high + margin))
        describe(ax, y="" if k % columns else units, title=f"cluster {k}")
        _name_features(ax, seen.names if k // columns == (c - 1) // columns else [], 48 // columns)
        if k % columns:
            ax.set_yticks([])
    return fig


def needs_heat_map(seen: Sampled) -> bool:
    return len(seen.centers) > _MOST_PANELS or not 1 < len(seen.names) <= 80


def _name_features(ax: Axes, names: list[str], most: int) -> None:
    at = range(0, len(names), max(1, -(-len(names) // most)))
    labels = [literal(names[j], 22) for j in at]
    ax.set_xticks(at, labels, rotation=45, ha="right", rotation_mode="anchor", size=8.5)


def ambiguity(model: FuzzyClusterer, X: Any) -> Figure:
    """A histogram of each row's top membership."""
    top = Sampled.of(model, X).top
    counts, edges = np.histogram(top.clip(0, 1), 25, (0, 1))
    fig, (ax,) = panels(HALF, 2.5)
    ax.stairs(counts / len(top), edges, fill=True, color=ACCENT)
    ax.axvline(1 / model.n_clusters_, color=MUTED, linestyle=":", linewidth=1)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlim(0, 1)
    describe(ax, "top membership (dotted: an even share)", "share of rows")
    return fig


def shuffled(model: FuzzyClusterer, X: Any) -> Figure:
    """The variance that k-means explains, beside the same with columns shuffled."""
    found = Sampled.of(model, X).evidence
    shares = found.explained_shuffled, found.explained
    fig, (ax,) = panels(HALF, 2.5)
    bars = ax.barh(["shuffled", "the data"], shares, 0.55, color=[FAINT, ACCENT])
    ax.bar_label(bars, fmt=percent, color=INK, size=9, padding=3)
    ax.set(xlim=(0, 1.1), ylim=(-0.6, 1.6), xticks=[0, 0.5, 1])
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    describe(ax, "variance that k-means explains in new rows")
    return fig
