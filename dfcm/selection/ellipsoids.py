"""KM-FCM's count: the best one on the merge path whose fuzzy clusters can be told apart."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from dfcm.engine import Block
from dfcm.engine.sample import Sample
from dfcm.fit import local, merge_path
from dfcm.models import Mahalanobis
from dfcm.selection import fuzzifier, validity
from dfcm.selection.comparison import Solution, best_of, scored
from dfcm.selection.information import information

_FINALISTS = 4  # counts that resolve; after so many, only the best one's neighbours are fitted
_PATIENCE = 10  # counts that were fitted; after so many, only small ones, which resolve soonest


class Request(NamedTuple):
    counts: Sequence[int]
    m: float | None
    kind: type[Mahalanobis]  # the fuzzy model's distance
    criterion: str


class Candidate(NamedTuple):
    score: float
    resolved: bool
    model: Mahalanobis


class Choice(NamedTuple):
    model: Mahalanobis
    path: dict[str, list[Any]]  # a table, by column


def choose(sample: Sample, start: Mahalanobis, request: Request) -> Choice:
    """Walk down from `start` on standardised rows, and take the best count that resolves."""
    counts, paper = request.counts, request.criterion == "gd"
    stops = {len(at.model.centers): at for at in merge_path.walk_down(sample, start, min(counts))}
    hard_scores = {c: information(sample, stop.model) for c, stop in stops.items()}
    round_clusters = cache(lambda c: _round_clusters(sample, start, stops[c].model))
    asked = [c for c in stops if c in counts]
    # A wrong merge spoils all smaller counts, so those are judged by their second solution too.
    for c in asked[asked.index(min(asked, key=hard_scores.__getitem__)) :]:
        hard_scores[c] = min(hard_scores[c], information(sample, round_clusters(c)[-1].model))
    # Fuzzy fits are dear, so the hard partitions' scores say which counts are worth one.
    queue = sorted(asked, key=lambda c: (hard_scores[c], c))
    m = request.m or _choose_m(sample, round_clusters(queue[0])[-1])
    fitted: dict[int, Candidate] = {}
    while queue:
        c = queue.pop(0)
        k_means, better = round_clusters(c)
        # An m that was lowered for separate clusters would flatter their rivals.
        rivals_m = (request.m or fuzzifier.USUAL) if better.score.separated else m
        starts = (k_means, rivals_m), (better._replace(model=stops[c].model), rivals_m), (better, m)
        # Starts with one score have the same labels, so they would give the same fit.
        distinct = {f"{information(sample, how[0].model):.9g}": how for how in starts}
        candidates = (_candidate(sample, *how, request) for how in distinct.values())
        fitted[c] = min(candidates, key=lambda candidate: candidate.score)
        best = min(fitted, key=lambda c: (fitted[c].score, c))
        if not paper and sum(candidate.resolved for candidate in fitted.values()) >= _FINALISTS:
            queue = [c for c in stops if abs(c - best) == 1 and c in counts and c not in fitted]
        elif not paper and len(fitted) >= _PATIENCE:
            queue = [c for c in queue if c <= max(_PATIENCE, min(counts))]
    scores = {c: candidate.score for c, candidate in fitted.items() if candidate.score < math.inf}
    path: dict[str, list[Any]] = {
        "n_clusters": list(stops),
        "hard_information": list(hard_scores.values()),
        request.criterion: [scores.get(c, math.nan) for c in stops],
        "separation": [stop.separation for stop in stops.values()],
        "resolved": [fitted[c].resolved if c in fitted else None for c in stops],
        "merged": [stop.merged and list(stop.merged) for stop in stops.values()],
    }
    return Choice(fitted[best].model, path)


def _round_clusters(
    sample: Sample, start: Mahalanobis, stop: Mahalanobis
) -> list[Solution[Mahalanobis]]:
    """Further solutions of the walk's count, as it cannot undo a merge: k-means, and the best."""
    merged = local.merged(sample, start.plain, len(stop.centers))
    searches = (stop.plain, local.SWAPS), (stop.plain, local.CONVERGED), (merged, local.CONVERGED)
    found = [scored(sample, local.search(sample, *how)) for how in searches]
    return [
        Solution(start.with_centers(k.model.centers), k.score) for k in (found[0], best_of(found))
    ]


def _choose_m(sample: Sample, hard: Solution[Mahalanobis]) -> float:
    """Any count resolves at a low enough m, so only separate clusters count as evidence here."""

    def soften(model: Mahalanobis) -> Mahalanobis:
        return _softened(sample, hard, model)[0]

    m = fuzzifier.choose_m(sample, None, hard, soften=soften) if hard.score.separated else None
    return m or fuzzifier.USUAL


def _softened(
    sample: Sample, hard: Solution[Mahalanobis], start: Mahalanobis
) -> tuple[Mahalanobis, bool]:
    """The fuzzy model with the least shrinkage that keeps the clusters, and whether one does."""
    for model in merge_path.softenings(sample, start):
        if merge_path.resolves(model) and (
            not hard.score.separated or fuzzifier.keeps_clusters(sample, hard, model)
        ):
            return model, True
    return model, False


def _candidate(
    sample: Sample, hard: Solution[Mahalanobis], m: float, request: Request
) -> Candidate:
    model, resolved = _softened(sample, hard, request.kind(**vars(hard.model)).with_m(m))
    if request.criterion == "gd":  # the paper takes the smallest GD, resolved or not
        sums = validity.piece_sums(model, Block(*sample[:2]))
        return Candidate(validity.quietly(validity.Indices(model, sums).gd), resolved, model)
    return Candidate(information(sample, model) if resolved else math.inf, resolved, model)
