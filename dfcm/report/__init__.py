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
from dfcm.findings import Terms
from dfcm.plot.clusters import needs_heat_map
from dfcm.plot.fitting import index_title
from dfcm.plot.sampled import Sampled
from dfcm.plot.style import Figure, percent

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
    findings: Sequence[str] | None = None,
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
    findings : sequence of str, optional
        The model's `findings_` in your own words. By default they name columns as the report does.
    """
    if findings is None:
        terms = Terms(getattr(model, "feature_names_in_", None))
        findings = [finding.sentence(terms) for finding in model.findings_]
    seen = Sampled(model, sample)
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(svg=_svg, number=_number, percent=percent, index_title=index_title)
    with matplotlib.rc_context(), catch_warnings():
        matplotlib.rcdefaults()  # a matplotlibrc may ask for dark figures, or for TeX
        # Text stays text, so that the browser finds the letters that Matplotlib lacks.
        matplotlib.rc("svg", fonttype="none", hashsalt="dfcm")
        filterwarnings("ignore", "Glyph .* missing from")
        return pages.get_template("report.html").render(
            title=title,
            n_rows=n_rows,
            notes=notes,
            warnings=list(dict.fromkeys([*warnings, *findings])),
            image=image,
            original=original,
            model=model,
            method=type(model).__name__,
            seen=seen,
            clusters=_clusters(seen),
            indices=metrics.evaluate(model, seen.sample.values),
            better=metrics.BETTER,
            plot=plot,
            heat_map=needs_heat_map(seen),
            version=dfcm.__version__,
        )


def _clusters(seen: Sampled) -> list[dict[str, Any]]:
    """The lines of the table of centres."""
    sizes, levels = seen.model.cluster_sizes_, seen.profiles[1]
    reach = max(abs(levels).max(), 1e-9 if seen.own_units else 2)  # slight differences stay pale
    tints = matplotlib.colormaps["RdBu_r"](0.5 + 0.25 * levels / reach)
    spreads = np.ma.masked_invalid(seen.raw).std(axis=0).filled(0)
    lines = []
    for k, color in enumerate(plot.cluster_colors(min(len(sizes), _MOST_CELLS // len(spreads)))):
        center = map(_number, seen.centers[k], spreads * (not seen.own_units))
        mean, median = (map(_number, values, spreads) for values in seen.summaries(k))
        lines.append(
            {"color": to_hex(color), "size": sizes[k], "share": sizes[k] / (sizes.sum() or 1)}
            | {"center": zip(center, map(to_hex, tints[k]), strict=True)}
            | {"mean": mean, "median": median}
        )
    return lines


def _svg(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()


def _number(value: float, spread: float = 0) -> str:
    """Four digits, and more where values of this spread would look alike, as latitudes do."""
    if not np.isfinite(value):
        return "n/a"
    digits = 4 + int(np.log10(np.clip(abs(value) / spread, 1, 1e8))) if spread else 4
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:,.{digits}g}"
