"""How a fit went: its start, its count and its passes."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dfcm.arrays import Array
from dfcm.colors import cluster_colors
from dfcm.docstrings import documented
from dfcm.estimators.pipelines import last_step
from dfcm.plot.style import (
    ACCENT,
    FULL,
    HALF,
    INK,
    MUTED,
    Figure,
    label_axes,
    panels,
    whole_numbers,
)
from dfcm.selection.criteria import BETTER
from dfcm.start.matching import Matching

_MOST_WRITTEN = 12  # rows or columns of a matrix whose cells are still legible

_TITLES = {
    "xie_beni": "Xie-Beni",
    "fukuyama_sugeno": "Fukuyama-Sugeno",
    "davies_bouldin": "Davies-Bouldin",
    "calinski_harabasz": "Calinski-Harabasz",
    "pbmf": "PBMF",
    "gd": "GD",
    "normalized_cut": "Normalised cut",
    "information": "Information criterion",
    "hard_information": "Information criterion of hard clusters",
    "separate": "Clusters are separate (1) or not (0)",
    "standing_apart": "Clusters standing apart",
}


def index_title(name: str) -> str:
    return _TITLES.get(name, name.replace("_", " ").capitalize())


@documented
def convergence(model: Any, *, ax: Any = None) -> Figure:
    """The objective after each pass over all rows, and after each iteration of any swarm.

    Parameters
    ----------
    $model
    $figure
    """
    model = last_step(model)
    histories: dict[str, Any] = {"pass over all rows": model.objective_history_}
    if len(swarm := getattr(model, "swarm_history_", [])):
        histories = {"swarm iteration": swarm} | (histories if model.n_iter_ else {})
    fig, axes = panels(HALF, 2.5, len(histories), ax=ax)
    for panel, (step, history) in zip(axes, histories.items(), strict=True):
        _curve(panel, np.arange(len(history)) + 1, history)
        panel.ticklabel_format(axis="y", useOffset=False)
        label_axes(panel, step, "objective" if panel is axes[0] else "")
    return fig


@documented
def count_scores(model: Any, *, ax: Any = None) -> Figure:
    """The scores of every count that was tried, with the chosen one dotted.

    Parameters
    ----------
    $model
    $figure
    """
    model = last_step(model)
    if not model.count_scores_:
        raise ValueError("The model has no count scores: n_clusters was given, not chosen.")
    scores = dict(model.count_scores_)
    counts = np.array(scores.pop("n_clusters"))
    fig, axes = panels(FULL, 2.5, len(scores), ax=ax)
    for panel, (name, values) in zip(axes, scores.items(), strict=True):
        _curve(panel, counts, values)
        panel.axvline(model.n_clusters_, color=MUTED, linestyle=":", linewidth=1)
        better = f"\n({BETTER[name]} is better)" if name in BETTER else ""
        label_axes(panel, "clusters", title=index_title(name) + better)
    return fig


def _curve(ax: Axes, steps: Array, values: Array) -> None:
    marker = "o" if len(steps) <= 50 else ""
    ax.plot(steps, np.array(values, float), color=ACCENT, marker=marker, markersize=3.5)
    ax.xaxis.set_major_locator(whole_numbers(5))


@documented
def matching(result: Matching, pair: tuple[int, int] = (0, 1), *, ax: Any = None) -> Figure:
    """The three matrices of `dfcm.divide_and_conquer`, coloured by the group they end in.

    In the global matrix, a cluster that does not count in its group's mean is pale and in brackets.

    Parameters
    ----------
    result : Matching
        From `dfcm.divide_and_conquer`, or a fit's `start_`.
    pair : tuple of int, default=(0, 1)
        The two subsets, in rising order, whose distance and local matrices are drawn.
    $figure
    """
    groups, (a, b) = result.global_matrix, pair
    if pair not in result.distance_matrices:
        raise ValueError(f"pair must be two rising subsets below {groups.shape[1]}; got {pair}.")
    distances, local = result.distance_matrices[pair], result.local_matrices[pair]
    colors = cluster_colors(len(groups))
    fig, (left, middle, right) = panels(FULL, 3.6, 3, ax=ax)
    if np.ndim(ax) == 0:  # or else the grid is the caller's
        left.get_gridspec().set_width_ratios([3, 1.1, 3])  # type: ignore[union-attr]

    def color_of(subset: int, clusters: Array) -> Array:
        return np.asarray(colors[groups[:, subset].argsort()[clusters]])

    cells = np.repeat(1 - 0.25 * distances[..., None] / (distances.max() or 1), 3, axis=2)
    cells[*local.T] = color_of(a, local[:, 0])
    _matrix(left, cells, np.char.mod("%.3g", distances))
    label_axes(left, f"cluster of subset {b}", f"cluster of subset {a}", "Distance matrix")

    cells = np.stack([color_of(a, local[:, 0]), color_of(b, local[:, 1])], axis=1)
    _matrix(middle, cells, local.astype(str))
    middle.set_xticks([0, 1], [str(a), str(b)])
    label_axes(middle, "subset", "match, closest first", "Local matrix")

    cells = np.where(result.included[..., None], colors[:, None], 0.75 + 0.25 * colors[:, None])
    _matrix(
        right, cells, np.where(result.included, groups.astype(str), np.char.mod("(%d)", groups))
    )
    label_axes(right, "subset", "group", "Global matrix")
    return fig


def _matrix(ax: Axes, cells: Array, texts: Array) -> None:
    legible = max(texts.shape) <= _MOST_WRITTEN
    ax.pcolormesh(*map(np.arange, texts.shape[::-1]), cells, ec="white", lw=1.5 * legible)
    for (i, j), text in np.ndenumerate(texts if legible else []):
        color = INK if cells[i, j].mean() > 0.56 else "white"
        size = min(9, 56 / texts.shape[1] + 1)
        ax.text(j, i, text, color=color, size=size, ha="center", va="center_baseline")
    ax.invert_yaxis()
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_locator(whole_numbers(_MOST_WRITTEN))
