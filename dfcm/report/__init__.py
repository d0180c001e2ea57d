"""The report on a fit: one HTML file that works offline."""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence
from typing import Any
from warnings import catch_warnings, filterwarnings

import jinja2
import matplotlib

import dfcm
from dfcm import metrics, plot
from dfcm.arrays import Array
from dfcm.docstrings import documented
from dfcm.estimators.pipelines import unwrapped
from dfcm.findings import Terms
from dfcm.inspection.description import Description
from dfcm.inspection.stability import STABLE, TRUSTED, Stability, stability_by_count
from dfcm.plot.centers import needs_heat_map, times_of
from dfcm.plot.fitting import index_title
from dfcm.plot.sampled import Sampled
from dfcm.plot.style import Figure
from dfcm.report import clusters
from dfcm.text import number, percent

__all__ = ["render"]

_CORE = 0.5  # the membership from which a row is more one cluster's than all others'
_ATYPICAL = 0.1  # at m = 2, the typicality at three times a cluster's radius
_OF_ANY_SHAPE = (
    "partition_coefficient",
    "modified_partition_coefficient",
    "partition_entropy",
    "fuzzy_silhouette",
)
_OVERLAPS = range(3, 101)  # counts whose overlap makes a picture


@documented
def render(
    model: Any,
    sample: Any,
    *,
    title: str = "Clusters",
    n_rows: int | None = None,
    notes: Sequence[str] = (),
    warnings: Sequence[str] = (),
    image: Array | None = None,
    original: Array | None = None,
    findings: Sequence[str] | None = None,
    extra: Any = None,
    times: Any = None,
    min_membership: float | None = None,
    description: Description | None = None,
    stabilities: Sequence[Stability] | None = None,
) -> str:
    """The report on a fit, as the command line writes it.

    Parameters
    ----------
    $model
    sample : array, frame, sparse matrix, or Dask array or frame
        Raw rows: all of them, or a uniform sample. A few thousand are used.
    title : str, default="Clusters"
        The heading of the page.
    n_rows : int, optional
        The number of rows that `sample` stands for, if not its own.
    notes : sequence of str
        What was used and what was left out.
    warnings : sequence of str
        Shown before the model's own.
    image, original : array, optional
        The labels of an image or volume, and its picture, as in `dfcm.plot.segmentation`.
    findings : sequence of str, optional
        The model's `findings_` in your own words. By default they name columns as the report does.
    extra : frame, series or array, optional
        Further columns of the same rows, as in `dfcm.describe`.
    times : sequence of numbers, optional
        Where each feature lies in a time course, as in `dfcm.plot.profiles`.
    min_membership : float, optional
        The membership from which a row is in its cluster's core.
    description : Description, optional
        For the command line, which has already made it.
    stabilities : sequence, optional
        Likewise. With ``stabilities=()`` nothing is refitted.

    Returns
    -------
    str
        One page of HTML, which works offline.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dfcm import FuzzyCMeans
    >>> X = load_iris().data
    >>> from pathlib import Path
    >>> from dfcm.report import render
    >>> page = render(FuzzyCMeans(3).fit(X), X, title="Iris")
    >>> size = Path("iris.html").write_text(page, encoding="utf-8")
    """
    given, in_pipeline = model, hasattr(model, "steps")
    model, X = unwrapped(given, sample)
    seen = Sampled(model, X)
    description = description or Description.of(given, sample, extra, model, X)
    if stabilities is None:
        stabilities = stability_by_count(model, description.sample)
    if findings is None:
        terms = Terms(getattr(model, "feature_names_in_", None))
        findings = [finding.sentence(terms) for finding in model.findings_]
    advice = stabilities[0].advice if stabilities else []
    course = times_of(seen, times)[0]
    least = _CORE if min_membership is None else min_membership
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(svg=_svg, number=number, percent=percent, index_title=index_title)
    pages.globals.update(zip=zip)
    with matplotlib.rc_context(), catch_warnings():
        matplotlib.rcdefaults()  # a matplotlibrc may ask for dark figures, or for TeX
        # Text stays text, so that the browser finds the letters that Matplotlib lacks.
        matplotlib.rc("svg", fonttype="none", hashsalt="dfcm")
        filterwarnings("ignore", "Glyph .* missing from")
        return pages.get_template("report.html").render(
            title=title,
            n_rows=seen.n_rows if n_rows is None else n_rows,
            notes=notes,
            warnings=list(dict.fromkeys([*warnings, *findings, *advice])),
            image=image,
            original=original,
            model=model,
            method=type(model).__name__,
            seen=seen,
            described=description,
            in_pipeline=in_pipeline,
            clusters=clusters.cards(description, least),
            tables=clusters.tables(description, seen),
            stabilities=stabilities,
            thresholds=(STABLE, TRUSTED),
            least=least,
            profile={"times": times, "min_membership": min_membership or 0},
            has_overlap=model.n_clusters_ in _OVERLAPS,
            indices={
                name: value
                for name, value in metrics.evaluate(model, seen.sample.values).items()
                if seen.fitted.is_round or name in _OF_ANY_SHAPE
            },
            atypical=_ATYPICAL,
            better=metrics.BETTER,
            plot=plot,
            heat_map=needs_heat_map(seen, course),
            is_course=course is not None,
            version=dfcm.__version__,
        )


def _svg(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
