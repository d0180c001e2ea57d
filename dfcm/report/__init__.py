"""The report on a fit: one HTML file that works offline."""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any
from warnings import catch_warnings, filterwarnings

import jinja2
import matplotlib
import numpy as np
from matplotlib.colors import to_hex

import dfcm
from dfcm import metrics, plot
from dfcm.arrays import Array
from dfcm.plot.clusters import MOST_PANELS
from dfcm.plot.evidence import Evidence
from dfcm.plot.fitting import index_title
from dfcm.plot.style import Figure

if TYPE_CHECKING:
    from dfcm.estimators.base import FuzzyClusterer

_MOST_CELLS = 10_000  # clusters x features in the table of centres


def render(
    model: FuzzyClusterer,
    sample: Array,
    *,
    title: str,
    n_rows: int,
    notes: Sequence[str] = (),
    warnings: Sequence[str] = (),
    image: Array | None = None,
    original: Array | None = None,
) -> str:
    """The report as HTML.

    Parameters
    ----------
    model : a fitted or loaded estimator
    sample : array of shape (n, n_features)
        Raw rows: all of them, or a uniform sample. At most 6,000 are used.
    title : str
    n_rows : int
        The number of rows that `sample` stands for.
    notes : sequence of str
        What was used and what was left out.
    warnings : sequence of str
        Shown before the model's own.
    image, original : array, optional
        The labels of an image or volume, and its picture, as in `dfcm.plot.segmentation`.
    """
    seen = Evidence(model, sample)
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(svg=_svg, number=_number, percent=_percent, index_title=index_title)
    # Figures keep their text as text, so the browser finds the letters that Matplotlib lacks.
    settings = {"svg.fonttype": "none", "svg.hashsalt": "dfcm", "text.usetex": False}
    with matplotlib.rc_context(settings), catch_warnings():
        filterwarnings("ignore", "Glyph .* missing from")
        return pages.get_template("report.html").render(
            title=title,
            n_rows=n_rows,
            notes=notes,
            warnings=list(dict.fromkeys([*warnings, *model.warnings_])),
            image=image,
            original=original,
            model=model,
            method=type(model).__name__,
            seen=seen,
            clusters=_clusters(seen),
            indices=metrics.evaluate(model, seen.sample.values),
            better=metrics.BETTER,
            plot=plot,
            most_panels=MOST_PANELS,
            version=dfcm.__version__,
        )


def _clusters(seen: Evidence) -> list[dict[str, Any]]:
    """The lines of the table of centres."""
    sizes, (c, p) = seen.model.cluster_sizes_, seen.centers.shape
    levels = seen.profiles[1] / max(abs(seen.profiles[1]).max(), 0 if seen.own_units else 2, 1e-9)
    tints = matplotlib.colormaps["RdBu_r"](0.5 + 0.25 * levels)
    return [
        {
            "color": to_hex(color),
            "size": sizes[k],
            "share": sizes[k] / sizes.sum(),
            "center": zip(seen.centers[k], map(to_hex, tints[k]), strict=True),
            "mean": members.mean(axis=0).filled(np.nan) if len(members) else [np.nan] * p,
            "median": np.ma.median(members, axis=0).filled(np.nan)
            if len(members)
            else [np.nan] * p,
        }
        for k, color, members in zip(
            range(_MOST_CELLS // p), plot.cluster_colors(c), seen.members, strict=False
        )
    ]


def _svg(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()


def _number(value: float) -> str:
    if np.isnan(value):
        return "n/a"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"


def _percent(share: float) -> str:
    """Never rounded to none or to all."""
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"
