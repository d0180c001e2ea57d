"""Random draws that depend on a seed and a row's number alone, and so not on chunks or threads."""

import numpy as np

from dfcm.arrays import Array
from dfcm.kernels.jit import inlined, kernel, reducing


@inlined
def uniform(seed: int, number: int) -> float:
    """The `number`-th value of the SplitMix64 stream `seed`, in [0, 1)."""
    z = np.uint64(seed) + np.uint64(number + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@kernel
def fill_uniform(out: Array, seed: int, first: int) -> None:
    for j in range(len(out)):
        out[j] = uniform(seed, first + j)


def uniforms(seed: int, first: int, count: int) -> Array:
    """Values `first` to `first + count` of the stream `seed`."""
    out = np.empty(count)
    fill_uniform(out, seed, first)
    return out


@kernel
def pick_by_importance(
    chances: Array,
    weights: Array,
    by_weight: float,
    by_cost: float,
    typical: float,
    least: float,
    most: float,
    n_subsets: int,
    seed: int,
    first: int,
    picks: Array,
) -> int:
    """Find the rows that fall in some subset, and return how many there are.

    `chances` comes in with each row's cost. Its chance of each subset is then `weight *
    (by_weight + by_cost * max(0, cost - typical))`, or `least` if that is more. The costs add
    about `most` rows at most. The picked rows' chances, places and uniform draws are left at the
    front of `chances`, `picks[0]` and `picks[1]`.
    """
    for j in range(len(chances)):
        chances[j] = max(0.0, chances[j] - typical)
    for j in range(len(weights)):
        chances[j] *= weights[j]
    expected = _capped_sum(chances, by_cost)
    while expected > most:
        by_cost *= min(0.5, most / expected)
        expected = _capped_sum(chances, by_cost)
    for j in range(len(chances)):  # apart from the next loop, so that it vectorises
        chance = by_weight * (weights[j] if len(weights) else 1.0) + by_cost * chances[j]
        chance = max(least, chance)
        turns = uniform(seed, first + j) * n_subsets
        chances[j] = chance if turns - np.floor(turns) < chance * n_subsets else 0.0
    found = 0
    for j in range(len(chances)):
        if chances[j] > 0:
            chances[found], picks[0, found] = chances[j], j
            picks[1, found] = uniform(seed, first + j)
            found += 1
    return found


@kernel
def pick_from_pool(
    chances: Array,
    points: Array,
    weights: Array,
    n_subsets: int,
    subset: int,
    thinning: float,
    places: Array,
    out: Array,
) -> int:
    """Find the pooled rows of a subset, or with -1 of any, and return how many there are.

    Their chances are first multiplied by `thinning`. Their `places` and new weights, `out`, are
    left at the front. A row that is in several subsets shares its weight among them.
    """
    found = 0
    for j in range(len(chances)):
        before, turns = chances[j] * n_subsets, points[j] * n_subsets
        after, mark = before * thinning, int(turns)
        arcs = min(np.ceil(after - (turns - mark)), n_subsets)  # that cover the row's point
        behind = mark - subset + n_subsets * (mark < subset)
        if arcs > (0 if subset < 0 else behind):
            places[found] = j
            out[found] = weights[j] * min(1, before) / min(1, after) / (1 if subset < 0 else arcs)
            found += 1
    return found


@reducing
def _capped_sum(values: Array, factor: float) -> float:
    total = 0.0
    for j in range(len(values)):
        total += values[j] * factor if values[j] * factor < 1 else 1.0
    return total
