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
    costs: Array,
    weights: Array,
    by_weight: float,
    by_cost: float,
    most: float,
    seed: int,
    first: int,
    picks: Array,
) -> int:
    """Pick each row with chance `weight * (by_weight + by_cost * cost)`, and about `most` at most.

    Returns their count, and leaves their places in `picks` and their chances in `costs`.
    """
    for j in range(len(weights)):
        costs[j] *= weights[j]
    expected = _capped_sum(costs, by_cost)
    while expected > most:
        by_cost *= min(0.5, most / expected)
        expected = _capped_sum(costs, by_cost)
    for j in range(len(costs)):  # apart from the next loop, so that it vectorises
        chance = by_weight * (weights[j] if len(weights) else 1.0) + by_cost * costs[j]
        costs[j] = min(1.0, chance) if uniform(seed, first + j) < chance else 0.0
    found = 0
    for j in range(len(costs)):
        if costs[j] > 0:
            picks[found], costs[found] = j, costs[j]
            found += 1
    return found


@reducing
def _capped_sum(values: Array, factor: float) -> float:
    total = 0.0
    for j in range(len(values)):
        total += values[j] * factor if values[j] * factor < 1 else 1.0
    return total
