"""Gath-Geva's choices: the start, the covariance structure, the tails and the count."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dfcm.arrays import Array
from dfcm.engine.sample import Sample
from dfcm.fit import local, merge_path
from dfcm.models import Model
from dfcm.models.covariances import Features, Moments, Shapes
from dfcm.models.mixture import GAUSSIAN, Mixture
from dfcm.selection import outliers, overlap
from dfcm.selection.information import best_structure, information, structures
from dfcm.selection.round_starts import k_means, k_means_in_units

_STEPS, _TOLERANCE = 25, 3e-4  # EM stops when a step gains less than this much for each row
_FEWEST_ROWS = 3  # of a cluster; fewer fit any density perfectly
_PATIENCE = 4  # counts past the one with the best score; and half as many again as it has


class Candidate(NamedTuple):
    unresolved: bool
    score: float
    separate: bool
    model: Mixture


def choose(
    counts: Sequence[int],
    structure: str | None,
    features: Features,
    uniform: Sample,
    sample: Sample,
    cells: Model,
) -> tuple[Mixture, dict[str, list[Any]]]:
    """The best mixture with one of these counts, and a table of the best at each that was tried.

    The samples are standardised, and `cells` are many round clusters of them. `features` are those
    of the user's rows.
    """
    names, like = _options(structure, features, sample, cells)
    counts = [c for c in counts if c <= len(cells.centers)]
    starts = _starts(sample, like, cells, features.spreads, counts[0])
    found: dict[int, Candidate] = {}
    for c in counts:
        models = (best_structure(sample, like, names, start)[1] for start in starts(c))
        found[c] = min((_fitted(sample, model) for model in models), key=lambda one: one[:2])
        leader = min(found, key=lambda c: found[c].score)
        if len(found) - counts.index(leader) > _PATIENCE + leader // 2:
            break
    best = min(found.values(), key=lambda one: (not one.separate, one.score))
    table: dict[str, list[Any]] = {
        "n_clusters": list(found),
        "information": [one.score for one in found.values()],
        "separate": [one.separate for one in found.values()],
    }
    return _with_best_tails(sample, best).replaced(row_weight=outliers.row_weight(uniform)), table


def from_centers(
    structure: str | None, features: Features, sample: Sample, given: Model
) -> Mixture:
    """The best mixture that starts from the rows nearest to each of the given centres."""
    names, like = _options(structure, features, sample, given)
    _, model = best_structure(sample, like, names, _nearest_moments(sample, like))
    model = _with_best_tails(sample, _fitted(sample, model))
    return model.replaced(row_weight=outliers.row_weight(sample))


def are_separate(sample: Sample, mixture: Mixture) -> bool:
    """Whether the clusters of a hard partition's mixture are separate, once it is fitted."""
    return _fitted(sample, mixture).separate


def _options(
    structure: str | None, features: Features, sample: Sample, round_clusters: Model
) -> tuple[list[str], Mixture]:
    """The structures to choose from, and a model of standardised rows that can hold any of them."""
    names = [structure] if structure else structures(sample, features)
    fields = {"row_weight": sample.row_weight, "sphere": features.scales**2}
    return names, Mixture.spheres(round_clusters.centers, features.unitless, names[-1], **fields)


def _with_best_tails(sample: Sample, heavy: Candidate) -> Mixture:
    """Heavy tails make the safer search, and clusters that have none are then given none."""
    light = _fitted(sample, heavy.model.replaced(freedom=GAUSSIAN))
    return min(heavy, light, key=lambda one: one[:2]).model


def _starts(
    sample: Sample, like: Mixture, cells: Model, spreads: Array, fewest: int
) -> Callable[[int], list[Moments]]:
    """Partitions for any count: k-means, and a walk down for each form of covariance.

    Cells of whitened rows are thin where the data is, so they do not cut across long clusters.
    """
    moments = _nearest_moments(sample, like)
    walks = [(moments, True)]
    if not like.shapes.diagonal:
        walks.append((_whitened_cells(sample, like, cells, moments), False))
    stops = []
    for start, diagonal in walks:
        costs = partial(merge_path.likelihood_costs, like.features, diagonal, like.row_weight)
        path = merge_path.walk_down(start, fewest, costs)
        stops.append({len(stop.moments.mass): stop.moments for stop in path})

    def starts(c: int) -> list[Moments]:
        rounds = k_means(sample, cells, c), k_means_in_units(sample, cells, c, spreads)
        found = [_nearest_moments(sample, like.with_centers(k.centers)) for k in rounds]
        found += [walk[c] for walk in stops]
        # Starts often agree, and then their means are the same but for order and rounding.
        keys = (np.sort(np.abs(one.means).sum(axis=1)).round(9).tobytes() for one in found)
        return list(dict(zip(keys, found, strict=True)).values())

    return starts


def _whitened_cells(sample: Sample, like: Mixture, cells: Model, moments: Moments) -> Moments:
    covariance = like.features.widened(moments.total)
    whiten = partial(like.features.whitened, covariance=covariance)
    rows = sample._replace(values=np.asfortranarray(whiten(np.nan_to_num(sample.values))))
    cells = local.search(rows, cells.with_centers(whiten(cells.centers)), local.CONVERGED)
    model = like.with_centers(cells.centers @ whiten(covariance).T)
    shapes = Shapes.of(np.tile(covariance, (len(cells.centers), 1, 1)), like.features)
    return _nearest_moments(sample, model.replaced(shapes=shapes))


def _nearest_moments(sample: Sample, tied: Mixture) -> Moments:
    """The moments of the rows nearest to each centre, under the one shape that they all have."""
    if np.isnan(sample.values).any():  # a gap is taken to vary as the shape does, so size it first
        nearest = tied.squared_distances(sample.values).min(axis=1)
        seen = ~np.isnan(sample.values) @ (tied.scales > 0).astype(float)
        variance = (sample.weights @ nearest) / max(sample.weights @ seen, 1e-300)
        tied = tied.replaced(shapes=Shapes.of(variance * tied.shapes.covariances, tied.features))
    return tied.replaced(freedom=GAUSSIAN).hard_moments(sample.values, sample.weights)


def _fitted(sample: Sample, model: Mixture) -> Candidate:
    last, least_gain = np.inf, _TOLERANCE * sample.weights.sum()
    for _ in range(_STEPS):
        totals = model.totals(sample.values, sample.weights)
        if last - totals.objective < least_gain:
            break
        model, last = model.updated(totals.sums), totals.objective
    c = len(model.centers)
    labels, u = np.empty(sample.size, np.int32), np.empty((sample.size, c))
    deviance = model.assign(sample.values, sample.weights, labels, u)
    rows = np.bincount(labels, minlength=c).min()
    resolved = c == 1 or (rows >= _FEWEST_ROWS and overlap.resolves(model))
    separate = bool(resolved and overlap.are_separate(sample, model, u))
    return Candidate(not resolved, information(sample, model, deviance, u), separate, model)
