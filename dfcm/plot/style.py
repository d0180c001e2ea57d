"""The look that all figures share: colours, axes, and labels that show text as it is."""

import io
from typing import Any, cast

import numpy as np
from matplotlib import figure
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

INK, MUTED, FAINT, ACCENT = "#1f2933", "#616e7c", "#cbd2d9", "#486581"
HALF, FULL = 4.8, 9.8  # widths in inches


class Figure(figure.Figure):
    """A figure that shows itself in a notebook, which otherwise takes pyplot."""

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format="png")
        return file.getvalue()


def panels(
    width: float, height: float, count: int = 1, columns: int = 5, ax: Any = None, more: float = 0
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` axes in rows, each row `height` inches high, with `more` for labels.

    `ax` is the caller's own: one Axes, which is divided if need be, or one for each panel.
    """
    columns = min(count, columns)
    rows = -(-count // columns)
    if ax is None:
        fig = Figure((width, height * rows + more), layout="constrained")
        grid = fig.add_gridspec(rows, columns)
        axes = [fig.add_subplot(grid[k]) for k in range(count)]
    else:
        axes = (
            _divided(ax, count, rows, columns)
            if isinstance(ax, Axes)
            else list(np.ravel(ax))[:count]
        )
        if len(axes) < count or not all(isinstance(own, Axes) for own in axes):
            raise ValueError(f"ax must be a Matplotlib Axes, or {count} of them.")
        fig = cast(Figure, axes[0].get_figure(root=True))
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[["left", "bottom"]].set_color(FAINT)
        ax.tick_params(color=FAINT, labelcolor=MUTED, labelsize=9)
        ax.locator_params(nbins=5)
    return fig, axes


def _divided(ax: Axes, count: int, rows: int, columns: int) -> list[Axes]:
    if count == 1:
        return [ax]
    if (place := ax.get_subplotspec()) is None:
        raise ValueError(f"ax must be a subplot, which can be divided, or {count} Axes.")
    ax.set_axis_off()
    grid = place.subgridspec(rows, columns)
    return [ax.figure.add_subplot(grid[k]) for k in range(count)]


def label_axes(ax: Axes, x: str = "", y: str = "", title: str = "") -> None:
    ax.set_xlabel(x, color=INK, size=9.5)
    ax.set_ylabel(y, color=INK, size=9.5)
    ax.set_title(title, color=INK, size=10, y=1)  # a given y spares a search for free room


def whole_numbers(most: int) -> MaxNLocator:
    return MaxNLocator(most, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])


def literal(text: object, width: int = 26) -> str:
    """A user's text as a label: one short line, in which `$` starts no formula."""
    line = "".join(char if char.isprintable() else " " for char in str(text))
    if len(line) > width:  # names often differ only at their ends
        line = f"{line[: width // 2]}…{line[width // 2 + 1 - width :]}"
    return line.replace("$", r"\$")
