"""What a fit has found that bears on how far to believe it, and the sentences that say so."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from dfcm.text import plural

_LISTED = 20  # numbers in one sentence
_HANDFUL = 10  # outliers; more are better served by a noise cluster

_INDEX_NAMES = {
    "calinski_harabasz": "Calinski-Harabasz",
    "fuzzy_silhouette": "the silhouette",
    "davies_bouldin": "Davies-Bouldin",
    "xie_beni": "Xie-Beni",
}


class Terms:
    """How a sentence names settings, rows and columns. These are Python's; others subclass it."""

    def __init__(self, features: Sequence[str] | None = None) -> None:
        self.features = features

    def parameter(self, name: str) -> str:
        return name

    def setting(self, name: str, value: float | str) -> str:
        return f'{name}="{value}"' if isinstance(value, str) else f"{name}={value:g}"

    def switch(self, name: str) -> str:
        return f"{name}=True"

    def rows(self, numbers: Sequence[int]) -> str:
        return f"{plural('row', len(numbers))} {_listing(numbers)} (counting from 0)"

    def columns(self, numbers: Sequence[int]) -> str:
        if self.features is None:
            return f"column {_listing(numbers)} (counting from 0)"
        return f"column {_listing([repr(str(self.features[j])) for j in numbers])}"


class Finding(NamedTuple):
    """Something that bears on how far to believe a fit. docs/choosing.md lists them all.

    Attributes
    ----------
    code : str
        Such as "outliers". It stays the same when the wording changes.
    values : dict
        The figures behind it, such as the `rows`.
    """

    code: str
    values: dict[str, Any]

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Finding":
        """What `_asdict` gave. One that cannot be worded is an error now, and not in the report."""
        finding = cls(stored["code"], stored["values"])
        finding.sentence()
        return finding

    def sentence(self, terms: Terms | None = None) -> str:
        return _SENTENCES[self.code](terms or Terms(), **self.values)


def _listing(items: Iterable[object]) -> str:
    words = list(map(str, items))
    return ", ".join(words if len(words) <= _LISTED else [*words[:_LISTED], "..."])


def _empty_columns(terms: Terms, columns: list[int]) -> str:
    return f"No row has a value in {terms.columns(columns)}; the centres mean nothing there."


def _outliers(terms: Terms, rows: list[int]) -> str:
    advice = f" For many outliers, use {terms.setting('noise', 'auto')}."
    return (
        f"Left out of the fit: {terms.rows(rows)}. A row so far from all others could take a "
        f"centre for itself. Check for a typo.{advice if len(rows) > _HANDFUL else ''}"
    )


def _tiny_clusters(terms: Terms, clusters: list[int], noise: bool = False) -> str:
    advice = "" if noise else f" or use {terms.setting('noise', 'auto')}"
    return (
        f"Only a handful of rows make up cluster {_listing(clusters)}. If they are errors or "
        f"codes for a missing value, mend them{advice}."
    )


def _no_evidence(terms: Terms) -> str:
    return (
        "There is no evidence of clusters: rows do not thin out between the centres, and they "
        "cluster no better than a copy with shuffled columns. The labels only cut up one cloud."
    )


def _too_fuzzy(terms: Terms, m: float, n_clusters: int, working_m: float) -> str:
    return (
        f"Some centres have merged, because {terms.setting('m', m)} is too fuzzy for so many "
        f"features or clusters: memberships tend to 1/{n_clusters}. "
        f"{terms.setting('m', working_m)} keeps them apart."
    )


def _close_start(terms: Terms) -> str:
    return (
        "Some centres have merged, because they started too close. Try another "
        f"{terms.parameter('init')}."
    )


def _drawn_together(terms: Terms, typicality_weight: float) -> str:
    return (
        f"Some centres have merged: {terms.setting('typicality_weight', typicality_weight)} "
        "draws them all to the densest place. Take a lower one, or leave it out."
    )


def _few_distinct_rows(terms: Terms, distinct: int, n_clusters: int) -> str:
    return f"Found only {distinct} distinct rows for {n_clusters} clusters, so some are empty."


def _each_row_a_cluster(terms: Terms, distinct: int) -> str:
    return f"There are only {distinct} distinct rows, and each has become a cluster."


def _one_count(terms: Terms, n_clusters: int) -> str:
    return f"Only the count {n_clusters} could be tried, for want of distinct rows or other counts."


def _unclear_count(
    terms: Terms,
    n_clusters: int,
    runners_up: list[int],
    preferred: dict[str, int],
    at_end: bool,
    overlapping: bool,
) -> str:
    reasons = [f"{_INDEX_NAMES[index]} prefers {c}" for index, c in preferred.items()]
    if at_end:
        reasons.append("it is at an end of the counts tried")
    if overlapping:
        reasons.append("the clusters overlap much")
    return (
        f"There is no clear number of clusters. {n_clusters} was chosen "
        f"(runners-up: {_listing(runners_up)}), but {'; '.join(reasons)}. Fit a runner-up with "
        f"{terms.parameter('n_clusters')} too, and keep the count whose clusters you can use."
    )


def _no_count_resolves(terms: Terms, n_clusters: int) -> str:
    return (
        "No number of clusters resolves: at each count some overlap too much to tell apart, so "
        f"there is no evidence of clusters. {n_clusters} is only a fallback."
    )


def _unresolved(terms: Terms, n_clusters: int, m: float | None) -> str:
    at = f" at {terms.setting('m', m)}" if m else ""
    advice = f"; with many features, a lower {terms.parameter('m')} may work" if m else ""
    return (
        f"{n_clusters} clusters do not resolve{at}: some overlap too much to tell apart. There may "
        f"be fewer, too few distinct rows, or no evidence of clusters at all{advice}."
    )


def _not_converged(terms: Terms, max_iter: int, tol: float | str | None) -> str:
    looser = f"above {tol:g}" if isinstance(tol, int | float) else "such as 0.01"
    other = f", or accept a looser result with a {terms.parameter('tol')} {looser}"
    return (
        f"The centres were still moving after {terms.setting('max_iter', max_iter)} passes. Raise "
        f"{terms.parameter('max_iter')}{'' if tol is None else other}."
    )


def _speckle(terms: Terms, share: float) -> str:
    return (
        f"Neighbouring pixels disagree as noise would make them. {terms.switch('spatial')} filters "
        f"it out first, which would change about {share:.0%} of the labels."
    )


def _text(terms: Terms, text: str) -> str:
    return text


_SENTENCES: dict[str, Callable[..., str]] = {
    function.__name__[1:]: function
    for function in (
        _empty_columns,
        _outliers,
        _tiny_clusters,
        _no_evidence,
        _too_fuzzy,
        _close_start,
        _drawn_together,
        _few_distinct_rows,
        _each_row_a_cluster,
        _one_count,
        _unclear_count,
        _no_count_resolves,
        _unresolved,
        _not_converged,
        _speckle,
        _text,
    )
}
