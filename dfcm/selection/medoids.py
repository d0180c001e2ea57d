"""For medoids: which count, which m, and which candidates the passes over all rows compare."""

import numpy as np

from dfcm.arrays import Array
from dfcm.engine.sample import Sample
from dfcm.fit import local
from dfcm.models import Model
from dfcm.models.candidates import Candidates, search_medoids
from dfcm.models.medoids import Medoids
from dfcm.selection.count import CLEAR_SILHOUETTE, Count
from dfcm.selection.fuzzifier import LADDER, USUAL

_MOST_RISE = 0.002  # of the hard cost, that fuzziness may add by drawing the medoids together
_CANDIDATES = 3  # of each cluster; a sample ranks the others well enough
_MOST_STEPS = 30
_ROWS, _ROWS_PER_MEDOID, _MOST_BYTES = 8192, 20, 2**28


def sample_size(like: Sample, n_rows: int, c: int) -> int:
    """The rows among which c medoids are searched at last."""
    return min(max(_ROWS, _ROWS_PER_MEDOID * c), n_rows, int(_MOST_BYTES / like.row_bytes))


def silhouette(sample: Sample, like: Model, seed: int, c: int) -> float:
    """The mean of 1 - nearest / second nearest for c hard medoids, over all other rows."""
    _, nearest, second = local.seeded(sample, like, c, local.SWAPS, seed).fits(sample.values).lines
    # A medoid would score 1 for nothing, but its repeats are rows like any other.
    free = min(c * sample.weights.min(), sample.weights[nearest == 0].sum())
    scores = 1 - np.divide(nearest, second, out=np.ones(sample.size), where=second > 0)
    return float(
        ((sample.weights * scores).sum() - free) / max(sample.weights.sum() - free, 1e-300)
    )


def best_count(counts: list[int], silhouettes: list[float]) -> Count:
    ranked = [counts[k] for k in np.argsort(-np.array(silhouettes), kind="stable")]
    table: dict[str, list[float]] = {"n_clusters": list(counts), "medoid_silhouette": silhouettes}
    return Count.ranked(ranked, table, max(silhouettes) <= CLEAR_SILHOUETTE)


def softened(sample: Sample, start: Medoids, m: float | None, seed: int) -> Medoids:
    """The model to refine: fuzzy medoids of the sample, each with its closest rivals.

    With no m given, it is the largest at which they are about as good as the hard medoids.
    """
    hard = search_medoids(start.dissimilarity, start.centers, *sample[:2], local.SWAPS, seed)
    for trial in [m] if m else (USUAL, *LADDER):
        model = start.with_m(trial)
        ranks = _fuzzy_ranks(model, hard, sample.weights)
        fuzzy_cost, hard_cost = (
            (hard.table[own].min(axis=0) * sample.weights).sum()
            for own in (ranks[:, 0], hard.chosen)
        )
        if fuzzy_cost <= (1 + _MOST_RISE) * hard_cost:
            break
    places = hard.places[ranks]
    return model.among(sample.values[places].astype(np.float64), sample.numbers[places])


def _fuzzy_ranks(model: Medoids, candidates: Candidates, weights: Array) -> Array:
    """Each cluster's cheapest candidates once no step changes a medoid, as clusters x candidates.

    A candidate stands only for the cluster that it lies in, so no two medoids can be the same.
    """
    places, table, chosen = candidates
    for _ in range(_MOST_STEPS):
        owners = table[chosen][:, places].argmin(axis=0)
        owners[chosen] = np.arange(len(chosen))
        shares = model.shared(table[chosen].T, for_sums=True)[0].T * weights
        ranks = np.empty((len(chosen), _CANDIDATES), np.intp)
        for i, medoid in enumerate(chosen):
            own = np.r_[medoid, np.setdiff1d(np.flatnonzero(owners == i), medoid)]
            costs = np.einsum("kj,j->k", table[own], shares[i])
            ranks[i] = np.resize(own[costs.argsort(kind="stable")], _CANDIDATES)
        if (ranks[:, 0] == chosen).all():
            break
        chosen = ranks[:, 0]
    return ranks
