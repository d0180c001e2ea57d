"""KM-FCM's count: the best one on the merge path whose fuzzy clusters can be told apart."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from dfcm.arrays import Array
from dfcm.engine import Block, open_rows
from dfcm.engine.sample import Sample
from dfcm.fit import local, merge_path
from dfcm.fit.refine import Progress, refine
from dfcm.models import HARD, Mahalanobis, Mixture, Model
from dfcm.models.covariances import Features, Moments
from dfcm.models.mixture import STRUCTURES
from dfcm.selection import fuzzifier, overlap, validity
from dfcm.selection.comparison import Solution, best_of, scored
from dfcm.selection.information import best_structure, structures

_FINALISTS = 4  # counts that resolve; after so many, only the best one's neighbours are fitted
_PATIENCE = 10  # counts that were fitted; after so many, only small ones, which resolve soonest
_SHRINKAGES = (0.1, 0.25, 0.5, 0.75, 1.0)
_SLIGHT, _MANY_ROWS = 0.002, 20  # a shrinkage for clusters with so many rows for each feature
_HARD_STEPS = 10  # after a merge, only the neighbours move
_FUZZY_STEPS = 10, 20, 70  # in stages, as most collapses show early
_TOLERANCE = 2e-3  # of a standard deviation; well within a sample's own error


class Request(NamedTuple):
    counts: Sequence[int]
    m: float | None
    kind: type[Mahalanobis]  # the fuzzy model's distance
    criterion: str
    features: Features


class Starts(NamedTuple):
    """The hard solutions of one count."""

    round: Solution[Model]  # the best under the plain distance, which m is chosen for
    models: dict[float, Mahalanobis]  # by their information score; the round one is first


class Candidate(NamedTuple):
    score: float
    resolved: bool
    model: Mahalanobis


def choose(
    request: Request, uniform: Sample, sample: Sample, cells: Model
) -> tuple[Mahalanobis, dict[str, list[Any]]]:
    """Walk down from the cells of standardised rows, and take the best count that resolves."""
    start = Mahalanobis.spheres(cells.centers, HARD, request.features, _SHRINKAGES[0])
    stops = {len(stop.moments.mass): stop for stop in _walk(sample, start, min(request.counts))}
    starts = cache(lambda c: _starts(sample, start, _hard(sample, start, stops[c].moments)))

    @cache
    def candidate(c: int, m: float) -> Candidate:
        candidates = (_candidate(sample, hard, m, request) for hard in starts(c).models.values())
        return min(candidates, key=lambda one: one.score)

    hard_scores = {c: _information(sample, start, stop.moments)[0] for c, stop in stops.items()}
    asked = [c for c in stops if c in request.counts]
    # A wrong merge spoils all smaller counts, so those are judged by their other starts too.
    for c in asked[asked.index(min(asked, key=hard_scores.__getitem__)) :]:
        hard_scores[c] = min(starts(c).models)
    # Fuzzy fits are dear, so the hard partitions' scores say which counts are worth one.
    queue, fitted = sorted(asked, key=lambda c: (hard_scores[c], c)), dict[int, Candidate]()
    best = queue[0]
    if queue[1:]:
        # At a low enough m any count resolves, so only separate clusters may lower it here.
        hard = starts(best).round
        m = _choose_m(sample, None, hard, request) if hard.score.separated else None
        fitted = _compare(queue, partial(candidate, m=m or request.m or fuzzifier.USUAL), request)
        best = min(fitted, key=lambda c: (fitted[c].score, c))
    chosen = candidate(best, m=_choose_m(sample, uniform, starts(best).round, request))
    fitted = fitted or {best: chosen}
    scores = {c: one.score for c, one in fitted.items() if one.score < math.inf}
    path: dict[str, list[Any]] = {
        "n_clusters": list(stops),
        "hard_information": list(hard_scores.values()),
        request.criterion: [scores.get(c, math.nan) for c in stops],
        "separation": [stop.cost for stop in stops.values()],
        "resolved": [fitted[c].resolved if c in fitted else None for c in stops],
        "merged": [stop.merged and list(stop.merged) for stop in stops.values()],
    }
    return chosen.model, path


def from_centers(request: Request, sample: Sample, given: Model) -> Mahalanobis:
    """Round clusters at the given centres, with the m and the shrinkage that suit them."""
    hard = scored(sample, local.search(sample, given, local.CONVERGED))
    start = Mahalanobis.spheres(given.centers, HARD, request.features, _SHRINKAGES[0])
    m = _choose_m(sample, sample, hard, request)
    return _candidate(sample, start, m, request).model.with_centers(given.centers)


def _compare(
    queue: list[int], candidate: Callable[[int], Candidate], request: Request
) -> dict[int, Candidate]:
    """Fit the most promising counts, until the best and its neighbours are among them."""
    fitted: dict[int, Candidate] = {}
    asked, paper = sorted(queue, reverse=True), request.criterion == "gd"
    while queue:
        c, *queue = queue
        fitted[c] = candidate(c)
        best = min(fitted, key=lambda c: (fitted[c].score, c))
        if not paper and sum(one.resolved for one in fitted.values()) >= _FINALISTS:
            queue = [c for c in asked if abs(c - best) == 1 and c not in fitted]
        elif not paper and len(fitted) >= _PATIENCE:
            queue = [c for c in queue if c <= max(_PATIENCE, asked[-1])]
    return fitted


def _information(sample: Sample, like: Mahalanobis, moments: Moments) -> tuple[float, Mixture]:
    names = structures(sample, like.features)
    one = Mixture.spheres(like.centers[:1], like.features, names[-1], row_weight=sample.row_weight)
    return best_structure(sample, one, names, moments)


def _label_information(sample: Sample, model: Mahalanobis) -> float:
    return _information(sample, model, model.hard_moments(*sample[:2]))[0]


def _walk(sample: Sample, start: Mahalanobis, fewest: int) -> Iterator[merge_path.Stop]:
    """The paper's walk: take hard steps, which cannot collapse, and merge the closest pair."""
    hard = partial(_hard, sample, start)

    def separations(moments: Moments) -> Array:
        model = hard(moments)
        return model.center_distances(model)

    def settle(moments: Moments) -> Moments:
        return _fit(sample, hard(moments), _HARD_STEPS).hard_moments(*sample[:2])

    return merge_path.walk_down(start.hard_moments(*sample[:2]), fewest, separations, settle)


def _hard(sample: Sample, like: Mahalanobis, moments: Moments) -> Mahalanobis:
    shrinkage = _shrinkages(sample, like, len(moments.mass))[0]
    return like.replaced(shrinkage=shrinkage).with_moments(moments)


def _fit(sample: Sample, model: Mahalanobis, steps: int) -> Mahalanobis:
    rows = open_rows(sample.values, sample.weights)
    return refine(rows, Progress(model), steps, _TOLERANCE).model


def _shrinkages(sample: Sample, like: Mahalanobis, c: int) -> tuple[float, ...]:
    """Those to try, in order. The more rows a cluster has for each feature, the less it needs."""
    rows = sample.size / c / max(1, like.features.n_used)
    if rows < 1:
        return _SHRINKAGES[-2:]
    return _SHRINKAGES if rows < _MANY_ROWS else (_SLIGHT, *_SHRINKAGES)


def _starts(sample: Sample, cells: Mahalanobis, stop: Mahalanobis) -> Starts:
    """The walk's solution and, as it cannot undo a merge, round ones."""
    merged = local.merged(sample, cells.plain, len(stop.centers))
    searches = (stop.plain, local.SWAPS), (stop.plain, local.CONVERGED), (merged, local.CONVERGED)
    found = [scored(sample, local.search(sample, *how)) for how in searches]
    best, models = best_of(found), dict[float, Mahalanobis]()
    for model in *(cells.with_centers(k.model.centers) for k in (best, found[0])), stop:
        # Starts with one score have the same labels, so they would give the same fit.
        models.setdefault(float(f"{_label_information(sample, model):.9g}"), model)
    return Starts(best, models)


def _choose_m(
    sample: Sample, uniform: Sample | None, hard: Solution[Model], request: Request
) -> float:
    return request.m or fuzzifier.choose_m(sample, uniform, hard) or fuzzifier.USUAL


def _softened(sample: Sample, hard: Mahalanobis, m: float) -> tuple[Mahalanobis, bool]:
    """The fuzzy model with the least shrinkage that keeps the clusters, and whether one does.

    If none does, the clusters stay round, as they were when m was chosen.
    """
    moments, solution = hard.hard_moments(*sample[:2]), scored(sample, hard)
    form, sharing = STRUCTURES[_information(sample, hard, moments)[1].structure]
    shrinkages = _shrinkages(sample, hard, len(hard.centers))
    # Shapes that are free for no reason let a small cluster reach into a large one.
    alike = form == "spherical" or (form == "diag" and sharing != "free")
    for shrinkage in shrinkages[-1:] if alike else shrinkages:
        fuzzy = hard.replaced(shrinkage=shrinkage, m=fuzzifier.on_trial(m)).with_moments(moments)
        for steps in _FUZZY_STEPS:
            if not (resolved := overlap.resolves(fuzzy := _fit(sample, fuzzy, steps))):
                break
        if resolved and fuzzifier.keeps_clusters(sample, solution, fuzzy):
            return _fit(sample, fuzzy.with_m(m), _FUZZY_STEPS[0]), True
    plain = local.search(sample, hard.plain.with_m(m), local.CONVERGED)
    return hard.replaced(shrinkage=None, m=m).with_centers(plain.centers), False


def _candidate(sample: Sample, hard: Mahalanobis, m: float, request: Request) -> Candidate:
    model, resolved = _softened(sample, request.kind(**vars(hard)), m)
    if request.criterion == "gd":  # the paper takes the smallest GD, resolved or not
        sums = validity.piece_sums(model, Block(*sample[:2]))
        return Candidate(validity.quietly(validity.Indices(model, sums).gd), resolved, model)
    return Candidate(_label_information(sample, model) if resolved else math.inf, resolved, model)
