"""Choosing the number of clusters: a coarse scan, then a fine one around the best counts."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dfcm.algorithms import local, validity
from dfcm.algorithms.separation import stand_apart
from dfcm.arrays import Array
from dfcm.engine import Block, Rows
from dfcm.engine.sample import Sample
from dfcm.kernels import blocks
from dfcm.kernels.euclidean import Euclidean

MOST_COUNTS = 160
_COARSE_RATIO = 1.35
_HIGHER_IS_BETTER = {
    "calinski_harabasz": True,
    "fuzzy_silhouette": True,
    "davies_bouldin": False,
    "xie_beni": False,
    "standing_apart": True,
}
_INDICES = {
    "calinski_harabasz": "Calinski-Harabasz",
    "fuzzy_silhouette": "the silhouette",
    "davies_bouldin": "Davies-Bouldin",
    "xie_beni": "Xie-Beni",
}

Tried = dict[int, tuple[Euclidean, dict[str, float]]]  # each count's solution and scores


class Count(NamedTuple):
    model: Euclidean
    scores: dict[str, list[float]]  # a table, by column
    doubt: str | None


def largest_count(n_rows: int) -> int:
    return max(2, min(math.isqrt(n_rows), MOST_COUNTS))


def choose_count(
    rows: Rows,
    coreset: Sample,
    like: Euclidean,
    fill: Array,
    counts: Sequence[int] | None,
    n_rows: int,
    rng: np.random.Generator,
) -> Count:
    """The best count by Calinski-Harabasz, or a larger one whose clusters all stand apart.

    That index alone stops short among many features. All counts are solved hard, so none collapses.
    """
    distinct = coreset.distinct().size
    limit = _limit(coreset, distinct, n_rows)
    allowed = sorted(set(counts)) if counts else list(range(2, limit + 1))
    allowed = [c for c in allowed if c <= min(distinct, n_rows - 1)] or allowed[:1]
    # With one feature the index grows without end, as any interval can be halved.
    criterion = "calinski_harabasz" if rows.n_features > 1 else "fuzzy_silhouette"
    score = partial(
        _score, coreset, min(n_rows, max(coreset.size, 100)), like, fill, local.new_seed(rng)
    )
    found: Tried = {}
    top = allowed[-1] if counts else min(largest_count(n_rows), limit)
    wanted = allowed if counts and len(allowed) <= 32 else _coarse(allowed, top)
    while wanted:
        found.update(rows.sum_tasks(score, wanted[::-1]))
        ranked, fullest = _ranked(found, criterion), _ranked(found, "standing_apart")
        wanted = _finer(allowed, sorted(found), [*ranked[:3], *fullest[:2]])
    clear = [c for c in found if c >= ranked[0] and found[c][1]["standing_apart"] == c]
    best, tried = max(clear, default=ranked[0]), sorted(found)
    scores = {name: [found[c][1][name] for c in tried] for name in _HIGHER_IS_BETTER}
    doubt = None if clear and best < allowed[-1] else _doubt(found, criterion, best)
    if best == distinct:
        doubt = f"There are only {distinct} distinct rows, and each has become a cluster."
    return Count(found[best][0], {"n_clusters": [*tried], **scores}, doubt)


def _limit(coreset: Sample, distinct: int, n_rows: int) -> int:
    """The largest count to trust the indices at: all reward a cluster for each value."""
    if distinct <= min(12, n_rows / 3):
        return max(2, distinct)
    on_a_grid = distinct < min(n_rows, max(coreset.size, 100)) / 2
    rows = min((distinct + 2) / (5 if on_a_grid else 4), max(8, coreset.effective_size / 3))
    return int(max(2, min(rows, MOST_COUNTS)))


def _score(coreset: Sample, n: int, like: Euclidean, fill: Array, seed: int, c: int) -> list[Any]:
    model, _ = local.swapped(coreset, local.blank(like, c, fill), seed + (c << 32), seeding=True)
    indices = validity.Indices(model, validity.piece_sums(model, Block(*coreset[:2])))
    scores = {name: validity.quietly(getattr(indices, name)) for name in _INDICES}
    # The coreset's rows, not their weights, are the degrees of freedom.
    scores["calinski_harabasz"] = validity.quietly(partial(indices.calinski_harabasz, n))
    scores["standing_apart"] = int(stand_apart(coreset, model).sum())
    if model.noise and blocks.sizes(local.labels_of(coreset, model), None, c).min() < 4:
        scores = dict.fromkeys(scores, math.nan)  # every index would reward a centre on an outlier
    return [(c, (model, scores))]


def _coarse(allowed: list[int], top: int) -> list[int]:
    counts = allowed[:1]
    for c in allowed:
        if counts[-1] < c <= top and (c >= counts[-1] * _COARSE_RATIO or c == top or c <= 6):
            counts.append(c)
    return counts


def _finer(allowed: list[int], tried: list[int], leaders: list[int]) -> list[int]:
    """The middle of each untried stretch beside a leader; beyond the top only if the top leads."""
    wanted = set()
    for c in leaders:
        at = tried.index(c)
        beyond = math.ceil(c * _COARSE_RATIO**2) if c == leaders[0] else c
        below, above = tried[max(at - 1, 0)], tried[at + 1] if c != tried[-1] else beyond
        for low, high in (below, c), (c, above):
            between = [k for k in allowed if low < k < high]
            wanted.update(between[len(between) // 2 :][:1])
    return sorted(wanted)


def _ranked(found: Tried, index: str) -> list[int]:
    sign = -1 if _HIGHER_IS_BETTER[index] else 1
    values = {c: sign * scores[index] for c, (_, scores) in found.items()}
    return sorted(found, key=lambda c: (math.inf if math.isnan(values[c]) else values[c], c))


def _doubt(found: Tried, criterion: str, best: int) -> str | None:
    if len(found) < 2:
        return f"Only the count {best} could be tried, for want of distinct rows or other counts."
    runners_up = [c for c in _ranked(found, criterion) if c != best]
    others = {name: _ranked(found, name)[0] for name in _INDICES}
    agreeing = sum(c == best for c in others.values())
    weak = not found[best][1]["fuzzy_silhouette"] > 0.55
    at_end = best == max(found) or best == min(found) > 2
    if agreeing >= 3 and not at_end and not weak:
        return None
    reasons = [f"{_INDICES[name]} prefers {c}" for name, c in others.items() if c != best]
    reasons += ["it is at an end of the counts tried"] if at_end else []
    reasons += ["the clusters overlap much"] if weak else []
    return (
        f"There is no clear number of clusters. {best} was chosen "
        f"(runners-up: {', '.join(map(str, runners_up[:2]))}), but {'; '.join(reasons)}."
    )
