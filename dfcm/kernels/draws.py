"""Random draws that depend on a seed and a row's number alone, and so not on chunks or threads."""

import numpy as np

from dfcm.arrays import Array
from dfcm.kernels.jit import kernel, leaf


@leaf
def uniform(seed: int, number: int) -> float:
    """The `number`-th value of the SplitMix64 stream `seed`, in [0, 1)."""
    z = np.uint64(seed) + np.uint64(number + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11)) / 2.0**53  # type: ignore[return-value]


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
    while True:
        expected = 0.0
        for j in range(len(costs)):
            weight = weights[j] if len(weights) else 1.0
            expected += min(1.0, weight * by_cost * costs[j])
        if not expected > most:
            break
        by_cost *= min(0.5, most / expected)
    found = 0
    for j in range(len(costs)):
        weight = weights[j] if len(weights) else 1.0
        chance = min(1.0, weight * (by_weight + by_cost * costs[j]))
        if weight > 0 and uniform(seed, first + j) < chance:
            picks[found], costs[found] = j, chance
            found += 1
    return found
