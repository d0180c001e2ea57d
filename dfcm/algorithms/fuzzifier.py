"""Finding an m at which centres stay apart, and whether there are clusters to keep apart."""

import numpy as np
from scipy.spatial.distance import cdist

from dfcm.algorithms import local
from dfcm.algorithms.refine import step
from dfcm.arrays import Array, Matrix
from dfcm.engine.block import is_sparse
from dfcm.engine.sample import Sample
from dfcm.kernels import blocks
from dfcm.kernels.euclidean import Euclidean

LADDER = (
    2.0,
    1.7,
    1.5,
    1.4,
    1.3,
    1.2,
    1.15,
    1.1,
    1.07,
    1.05,
    1.03,
    1.02,
    1.01,
    1.005,
    1.002,
    1.001,
)

NO_EVIDENCE = (
    "There is no evidence of clusters: the data cluster no better than a copy with shuffled "
    "columns. Centres lie on each other, and memberships near 1/n_clusters say so truly."
)


def choose_m(sample: Sample, coreset: Sample, hard: Euclidean, seed: int) -> tuple[Euclidean, bool]:
    """The coreset's solution at the m to use, and whether there are clusters to speak of."""
    fuzzy, works = solve_at(coreset, hard, LADDER[0])
    if works or len(hard.centers) == 1:
        return fuzzy, True
    if not beats_shuffled(sample, hard, seed):
        return fuzzy, False
    return largest_working(coreset, hard, below=LADDER[0]), True


def largest_working(coreset: Sample, hard: Euclidean, below: float) -> Euclidean:
    """The solution at the largest m of the ladder that works, or else at its last."""
    for m in [m for m in LADDER if m < below] or LADDER[-1:]:
        fuzzy, works = solve_at(coreset, hard, m)
        if works:
            break
    return fuzzy


def solve_at(coreset: Sample, hard: Euclidean, m: float) -> tuple[Euclidean, bool]:
    """Soften a k-means solution. m works if each centre keeps half its distance to its neighbour."""
    fuzzy, _ = local.settled(coreset, hard._replace(m=m), tol=1e-5)
    kept = neighbor_distances(fuzzy.centers) >= 0.5 * neighbor_distances(hard.centers)
    return fuzzy, bool(kept.all())


def merge_notes(sample: Sample, model: Euclidean, seed: int) -> list[str]:
    """If the model's centres have merged: the cause, and what to do."""
    if not has_merged(sample, model):
        return []
    c, distinct = len(model.centers), sample.distinct().size
    if distinct < c:
        return [f"Found only {distinct} distinct rows for {c} clusters, so some centres coincide."]
    if not beats_shuffled(sample, model, seed):
        return [NO_EVIDENCE]
    blank = local.blank(model._replace(m=local.HARD), c, local.middle(sample))
    hard, _ = local.swapped(sample, blank, seed, seeding=True)
    if solve_at(sample, hard, model.m)[1]:
        return ["Some centres have merged, because they started too close. Try the default init."]
    return [
        f"Some centres have merged, because m={model.m:g} is too fuzzy for so many features or "
        f"clusters: memberships tend to 1/{c}. m={largest_working(sample, hard, model.m).m:g} "
        'keeps them apart, and m="auto" finds such a value.'
    ]


def has_merged(sample: Sample, model: Euclidean) -> bool:
    """Whether some centres lie much closer together than the means of their own rows do."""
    hard = model._replace(m=local.HARD)
    _, means = step(hard, blocks.sums(sample.values, sample.weights, hard))
    apart = neighbor_distances(model.centers)
    return bool((apart <= 0.25 * neighbor_distances(means.centers)).any()) and len(apart) > 1


def neighbor_distances(centers: Array) -> Array:
    distances = cdist(centers, centers)
    distances.flat[:: len(centers) + 1] = np.inf
    return distances.min(axis=1)  # type: ignore[no-any-return]


def beats_shuffled(sample: Sample, like: Euclidean, seed: int) -> bool:
    real, chance = explained_and_shuffled(sample, like, seed)
    return real > 1.1 * chance


def explained_and_shuffled(sample: Sample, like: Euclidean, seed: int) -> tuple[float, float]:
    """The share of the variance that k-means explains, in the sample and with columns shuffled."""
    copy = sample._replace(values=shuffled(sample.values, np.random.default_rng(seed)))
    hard, fill = like._replace(m=local.HARD), local.middle(sample)

    def explained(rows: Sample) -> float:
        _, whole = local.settled(rows, local.seeded(rows, local.blank(hard, 1, fill), seed))
        _, left = local.swapped(
            rows, local.blank(hard, len(hard.centers), fill), seed, seeding=True
        )
        return 1 - left / whole if whole > 0 else 0.0

    return explained(sample), explained(copy)


def shuffled(values: Matrix, rng: np.random.Generator) -> Matrix:
    """Each column in an order of its own."""
    if not is_sparse(values):
        return rng.permuted(values, axis=0)
    (n, p), cells = values.shape, values.tocoo(copy=True)
    cells.row = (rng.permutation(n)[cells.row] + rng.integers(n, size=p)[cells.col]) % n
    return cells.tocsr()
