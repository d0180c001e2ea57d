"""What the clusters are, and how clear they are."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.ticker import AsinhLocator, PercentFormatter

from dfcm import metrics
from dfcm.arrays import Array
from dfcm.colors import cluster_colors
from dfcm.docstrings import documented
from dfcm.encoding import TIME, Feature
from dfcm.estimators.pipelines import last_step
from dfcm.plot.sampled import Sampled
from dfcm.plot.style import (
    ACCENT,
    FAINT,
    FULL,
    HALF,
    INK,
    MUTED,
    Figure,
    label_axes,
    literal,
    panels,
    whole_numbers,
)
from dfcm.text import percent

_FEW_CLUSTERS = 12
_MOST_WRITTEN = 20  # clusters whose overlaps are still legible as numbers
_MOST_NUMBERED = 100


@documented
def sizes(model: Any, *, ax: Any = None) -> Figure:
    """The number of rows in each cluster, over all rows of the fit.

    Parameters
    ----------
    $model
    $figure
    """
    c = len(counts := last_step(model).cluster_sizes_)
    fig, (ax,) = panels(HALF, 2.5, ax=ax)
    bars = ax.bar(range(c), counts, color=cluster_colors(c))
    if c <= _FEW_CLUSTERS:
        shares = [percent(share) for share in counts / (counts.sum() or 1)]
        ax.bar_label(bars, shares, color=INK, size=9, padding=2)
    ax.margins(y=0.12)
    ax.xaxis.set_major_locator(whole_numbers(_FEW_CLUSTERS + 2))
    ax.yaxis.set_major_locator(whole_numbers(5))
    ax.yaxis.set_major_formatter("{x:,.0f}")
    ax.set_xlim(-0.7, c - 0.3)
    label_axes(ax, "cluster", "rows")
    return fig


@documented
def projection(
    model: Any, X: Any, *, coordinates: Any = None, feature_names: Any = None, ax: Any = None
) -> Figure:
    """The rows in their cluster's colour, greyer as their membership falls, and the centres.

    Two features are drawn as they are, and more by their principal components. One feature gives
    a histogram, over the curves of its memberships.

    Parameters
    ----------
    $model
    $rows
    coordinates : array or frame of shape (n_rows, 2), optional
        Where to draw the rows, as from UMAP. Each ring then lies at the median of its cluster.
    $feature_names
    $figure

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dfcm import FuzzyCMeans, plot
    >>> X = load_iris().data
    >>> plot.projection(FuzzyCMeans(3).fit(X), X).savefig("iris.png")
    """
    seen = Sampled.of(model, X, feature_names)
    p = seen.model.n_features_in_
    if p == 1 and coordinates is None:
        return _histogram(seen, ax)
    placed = None if coordinates is None else seen.at(coordinates)
    fig, (ax,) = panels(FULL, 5, ax=ax)
    if placed:
        rows, centers = placed
        label_axes(ax, *(literal(name, 50) for name in getattr(coordinates, "columns", ())))
    elif p == 2 and not seen.own_units:
        rows, centers = seen.raw, seen.centers
        _in_units(ax, "xy", seen)
        label_axes(ax, *(literal(name, 50) for name in seen.names))
    else:
        rows, centers, shares = seen.plane
        label_axes(
            ax, *(f"component {k + 1} ({percent(shares[k])} of the variance)" for k in (0, 1))
        )

    area, noise = np.clip(9000 / len(rows), 7, 34), seen.labels < 0
    x, y = rows.T
    ax.scatter(x[~noise], y[~noise], area, _faded(seen)[~noise], lw=0, rasterized=len(x) > 500)
    if noise.any():
        ax.scatter(x[noise], y[noise], area, MUTED, marker="x", lw=0.7, label="in no cluster")
        ax.legend(loc="upper right", fontsize=9)
    _mark_centers(ax, centers if seen.fitted.is_round else _on_rows(centers, rows, seen.labels))
    return fig


def _on_rows(centers: Array, rows: Array, labels: Array) -> Array:
    """Each centre's nearest row of its own cluster, since the middle of a ring is in no cluster."""
    placed = centers.copy()
    for k, center in enumerate(np.nan_to_num(centers)):
        if len(own := rows[(labels == k) & np.isfinite(rows).all(axis=1)]):
            placed[k] = own[np.square(own - center).sum(axis=1).argmin()]
    return placed


def _histogram(seen: Sampled, ax: Any) -> Figure:
    fig, (upper, lower) = panels(FULL, 2.4, 2, columns=1, ax=ax)
    lower.sharex(upper)
    _in_units(lower, "x", seen)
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
    label_axes(upper, y="share of rows")

    grid = np.interp(np.linspace(0, bins, 500), range(bins + 1), edges)
    lower.set_prop_cycle(color=colors)
    lower.plot(grid, seen.model.assign(grid[:, None])[1])
    lower.set(ylim=(0, 1.25), yticks=[0, 0.5, 1])
    _mark_centers(lower, np.column_stack([seen.centers, np.full(len(colors), 1.13)]))
    label_axes(lower, literal(seen.names[0], 80), "membership")
    return fig


def _in_units(ax: Axes, which: str, seen: Sampled) -> None:
    """Space each feature's units as the model sees them, with plain numbers or dates at ticks."""
    logs = np.broadcast_to(seen.preprocessing.log, len(which))
    for name, feature, log in zip(which, seen.described, logs, strict=True):
        axis = ax.xaxis if name == "x" else ax.yaxis
        if feature.kind == TIME:
            spread = float(np.nanstd(seen.raw[:, which.index(name)]))
            axis.set_major_formatter(partial(_date, feature, spread))
        elif log:
            ax.set(**{f"{name}scale": "asinh"})
            axis.set_major_locator(AsinhLocator(1, numticks=7, base=0))
            axis.set_major_formatter("{x:,.12g}")
    ax.minorticks_off()


def _date(feature: Feature, spread: float, days: float, place: int) -> str:
    return feature.text(days, spread)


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
        if np.isfinite(x):  # a cluster with no rows has no place among given coordinates
            ax.text(x, y, str(k), color=INK, size=size, ha="center", va="center_baseline")


@documented
def ambiguity(model: Any, X: Any, *, ax: Any = None) -> Figure:
    """A histogram of each row's top membership.

    Parameters
    ----------
    $model
    $rows
    $figure
    """
    fig, ax = _shares(Sampled.of(model, X).top, "top membership (dotted: an even share)", ax)
    ax.axvline(1 / last_step(model).n_clusters_, color=MUTED, linestyle=":", linewidth=1)
    return fig


@documented
def typicality(model: Any, X: Any, *, ax: Any = None) -> Figure:
    """A histogram of each row's top typicality under a `PossibilisticFCM`.

    Parameters
    ----------
    $model
    $rows
    $figure
    """
    if not last_step(model)._model.has_typicalities:
        raise ValueError("The model has no typicalities; a PossibilisticFCM has.")
    return _shares(Sampled.of(model, X).typicality, "top typicality", ax)[0]


def _shares(values: Array, label: str, ax: Any) -> tuple[Figure, Axes]:
    counts, edges = np.histogram(values.clip(0, 1), 25, (0, 1))
    fig, (ax,) = panels(HALF, 2.5, ax=ax)
    ax.stairs(counts / len(values), edges, fill=True, color=ACCENT)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlim(0, 1)
    label_axes(ax, label, "share of rows")
    return fig, ax


@documented
def overlap(model: Any, X: Any, *, ax: Any = None) -> Figure:
    """The share of each cluster's membership that its rows give to each other cluster.

    Parameters
    ----------
    $model
    $rows
    $figure
    """
    seen = Sampled.of(model, X)
    shares = metrics.overlap(seen.model, seen.sample.values)
    np.fill_diagonal(shares, np.nan)
    c, top = len(shares), float(np.nanmax(shares, initial=0.05))
    fig, (ax,) = panels(FULL, min(1.2 + 0.28 * c, 7), ax=ax)
    cells = ax.imshow(shares, "Blues", aspect="auto", vmin=0, vmax=top)
    ax.figure.colorbar(cells, ax=ax, format=PercentFormatter(1)).outline.set_visible(False)
    for i, k in np.argwhere(shares >= max(top / 4, 0.005)) if c <= _MOST_WRITTEN else ():
        color = "white" if shares[i, k] > 0.6 * top else INK
        ax.text(k, i, percent(shares[i, k]), color=color, size=9, ha="center", va="center_baseline")
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_locator(whole_numbers(_MOST_WRITTEN + 1))
    label_axes(ax, "shared with cluster", "membership of cluster")
    return fig


@documented
def shuffled(model: Any, X: Any, *, ax: Any = None) -> Figure:
    """The variance that k-means explains, beside the same with columns shuffled.

    Parameters
    ----------
    $model
    $rows
    $figure
    """
    found = Sampled.of(model, X).evidence
    shares = found.explained_shuffled, found.explained
    fig, (ax,) = panels(HALF, 2.5, ax=ax)
    bars = ax.barh(["shuffled", "the data"], shares, 0.55, color=[FAINT, ACCENT])
    ax.bar_label(bars, fmt=percent, color=INK, size=9, padding=3)
    ax.set(xlim=(0, 1.1), ylim=(-0.6, 1.6), xticks=[0, 0.5, 1])
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    label_axes(ax, "variance that k-means explains in new rows")
    return fig
