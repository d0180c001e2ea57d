"""Which count: a coarse scan, then a fine one around the best counts."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from dfcm.engine import Block
from dfcm.engine.sample import FEW_ROWS, Sample
from dfcm.findings import Finding
from dfcm.models import Model
from dfcm.selection import criteria, noise, validity
from dfcm.selection.comparison import Score, Solution
from dfcm.selection.valleys import valley_density

MOST_COUNTS = 160  # the scan's time grows as the square of this
_COARSE_RATIO = 1.35  # the indices' peaks are wider than this
_ALL_OF = 32  # so many given counts are all tried
_FEW_VALUES, _REPEATS = 12, 3  # so many rows, each so often, may be codes with a cluster for each
_VALUES_PER_CLUSTER = 4  # otherwise; fewer have no spread to speak of, and a grid needs one more
_DEFAULT_COUNT = 8  # a few heavy rows limit the count, but not to below this
CLEAR_SILHOUETTE = 0.55  # Kaufman and Rousseeuw call a structure weak below about a half
# A continuum can be cut ever finer, so above this count rows must thin out between the centres:
# to this share of their density. A continuum gives about 1, and Gaussians 4 deviations apart 0.6.
_FREE_COUNT, _VALLEY = 10, 0.75
_OTHER_INDICES = "calinski_harabasz", "fuzzy_silhouette", "davies_bouldin", "xie_beni"
_INDEX = "adjusted_silhouette"


class Trial(NamedTuple):
    """How one count's hard solution does."""

    score: Score
    indices: dict[str, float]
    eligible: bool  # whether the count is low, or has valleys between its clusters


class Count(NamedTuple):
    chosen: int
    table: dict[str, list[float]]  # by column
    findings: list[Finding]

    @classmethod
    def ranked(cls, counts: list[int], table: dict[str, list[float]], overlapping: bool) -> "Count":
        """The first of counts that one index has ranked."""
        return cls(counts[0], table, _doubts(counts[0], counts, {}, overlapping))


def largest_count(n_rows: int) -> int:
    return max(2, min(math.isqrt(n_rows), MOST_COUNTS))


def trial(sample: Sample, n_rows: int, solution: Solution[Model]) -> Trial:
    """The indices of a solution, on a sample that stands for `n_rows` rows."""
    sums = validity.piece_sums(solution.model, Block(*sample[:2]))
    indices = validity.Indices(solution.model, sums)
    values = {name: validity.quietly(getattr(indices, name)) for name in _OTHER_INDICES}
    n = _rows_seen(sample, n_rows)  # the rows, and not their weights, are the degrees of freedom
    values["calinski_harabasz"] = validity.quietly(partial(indices.calinski_harabasz, n))
    values[_INDEX] = validity.quietly(indices.adjusted_silhouette)
    # As in the BIC, each coordinate and each cluster's size lengthens the description too.
    model, score = solution
    price = (model.centers.size + len(model.centers)) * math.log(n) / (2 * n)
    if model.noise and not noise.substantial(sums.sizes).all():
        values, price = dict.fromkeys(values, math.nan), math.inf  # it has a centre on the noise
    eligible = len(model.centers) <= _FREE_COUNT or score.separated
    eligible = eligible or valley_density(sample, model) < _VALLEY
    return Trial(score._replace(length=score.length + price), values, eligible)


def choose_count(
    try_counts: Callable[[list[int]], list[Trial]],
    pilot: Sample,
    n_rows: int,
    counts: Sequence[int] | None,
) -> Count:
    """The eligible count with the best index, or a separated one with a shorter description.

    That is the rule of `comparison.best`, with the index in the objective's place. Here all
    clusters must stand apart, as a count that is one too high spoils only two of them. All counts
    are solved hard, so that none collapses.
    """
    distinct = pilot.distinct().size
    limit = _limit(pilot, distinct, n_rows)
    allowed = list(counts or range(2, limit + 1))
    allowed = [c for c in allowed if c <= min(distinct, n_rows - 1)] or allowed[:1]
    top = len(allowed) if counts else bisect_right(allowed, largest_count(n_rows))
    every = 1 if counts and top <= _ALL_OF else _COARSE_RATIO
    places = {min(max(k, math.ceil(every**k) - 1), top - 1) for k in range(_ALL_OF)}
    found: dict[int, Trial] = {}
    while wanted := sorted({allowed[k] for k in places} - set(found), reverse=True):
        found.update(zip(wanted, try_counts(wanted), strict=True))
        by_index, tried = _ranked(found, _INDEX), sorted(found)
        ranked = sorted(by_index, key=lambda c: not found[c].eligible)
        # Bisect beside the leaders, and go on beyond the top while it leads.
        most_apart = sorted(tried, key=lambda c: -found[c].score.n_apart)
        leaders = {*ranked[:3], by_index[0], *most_apart[:2]}
        ends = [(a, b) for a, b in pairwise(tried) if leaders & {a, b}]
        ends += (
            [(ranked[0], math.ceil(ranked[0] * _COARSE_RATIO**2))] if ranked[0] == tried[-1] else []
        )
        places = {(allowed.index(a) + bisect_right(allowed, b)) // 2 for a, b in ends}
    clear = [c for c in tried if found[c].score.n_apart == c]
    chosen = min([ranked[0], *clear], key=lambda c: found[c].score.length)

    table: dict[str, list[float]] = {"n_clusters": list(tried)}
    table |= {name: [found[c].indices[name] for c in tried] for name in (_INDEX, *_OTHER_INDICES)}
    table["standing_apart"] = [found[c].score.n_apart for c in tried]
    if chosen == distinct:
        return Count(chosen, table, [Finding("each_row_a_cluster", {"distinct": distinct})])
    if chosen in clear and chosen < allowed[-1]:
        return Count(chosen, table, [])
    preferred = {name: c for name in _OTHER_INDICES if (c := _ranked(found, name)[0]) != chosen}
    overlapping = not found[chosen].indices["fuzzy_silhouette"] > CLEAR_SILHOUETTE
    return Count(chosen, table, _doubts(chosen, ranked, preferred, overlapping))


def _rows_seen(sample: Sample, n_rows: int) -> int:
    """A small sample has had its equal rows merged, so its size may understate it."""
    return min(n_rows, max(sample.size, FEW_ROWS))


def are_codes(distinct: int, n_rows: int) -> bool:
    """Whether so few values repeat so often that each may be a cluster."""
    return distinct <= min(_FEW_VALUES, n_rows / _REPEATS)


def _limit(sample: Sample, distinct: int, n_rows: int) -> int:
    """The largest count to trust the indices at: all reward a cluster for each value."""
    if are_codes(distinct, n_rows):
        return max(2, distinct)
    on_a_grid = distinct < _rows_seen(sample, n_rows) / 2
    by_values = (distinct + 2) / (_VALUES_PER_CLUSTER + on_a_grid)
    by_weight = max(_DEFAULT_COUNT, sample.effective_size / _REPEATS)
    return int(max(2, min(by_values, by_weight, MOST_COUNTS)))


def _ranked(found: dict[int, Trial], index: str) -> list[int]:
    values = {c: -criteria.sign(index) * one.indices[index] for c, one in found.items()}
    return sorted(found, key=lambda c: (math.inf if math.isnan(values[c]) else values[c], c))


def _doubts(
    chosen: int, ranked: list[int], preferred: dict[str, int], overlapping: bool
) -> list[Finding]:
    if len(ranked) < 2:
        return [Finding("one_count", {"n_clusters": chosen})]
    at_end = chosen == max(ranked) or chosen == min(ranked) > 2
    if len(preferred) <= 1 and not at_end and not overlapping:
        return []
    values = {"n_clusters": chosen, "runners_up": [c for c in ranked if c != chosen][:2]}
    reasons = {"preferred": preferred, "at_end": at_end, "overlapping": overlapping}
    return [Finding("unclear_count", values | reasons)]
