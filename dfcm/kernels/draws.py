"""Random draws that depend on a seed and a row's number alone, and so not on chunks or threads."""

from typing import NamedTuple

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


class Importance(NamedTuple):
    """A row's chance is `weight * (by_weight + by_excess * max(0, cost - typical))`, or `least`."""

    by_weight: float
    by_excess: float
    typical: float
    least: float
    growth: float  # rows are picked with so many times their chance


@kernel
def pick_by_importance(
    costs: Array,
    weights: Array,
    rule: Importance,
    most: float,
    seed: int,
    first: int,
    picks: Array,
    keys: Array,
) -> int:
    """Pick each row with its chance, and about `most` at most for their excess.

    Returns their count. It leaves their places in `picks`, in `costs` their chances, which may
    exceed 1, and in `keys` the least growth at which each would be picked.
    """
    for j in range(len(costs)):
        costs[j] = max(0.0, costs[j] - rule.typical)
    for j in range(len(weights)):
        costs[j] *= weights[j]
    by_excess, expected = rule.by_excess, _capped_sum(costs, rule.by_excess)
    while expected > most:
        by_excess *= min(0.5, most / expected)
        expected = _capped_sum(costs, by_excess)
    for j in range(len(costs)):  # apart from the next loop, so that it vectorises
        chance = rule.by_weight * (weights[j] if len(weights) else 1.0) + by_excess * costs[j]
        chance = max(rule.least, chance)
        costs[j] = chance if uniform(seed, first + j) < rule.growth * chance else 0.0
    found = 0
    for j in range(len(costs)):
        if costs[j] > 0:
            picks[found], costs[found] = j, costs[j]
            keys[found] = uniform(seed, first + j) / costs[j]
            found += 1
    return found


@reducing
def _capped_sum(values: Array, factor: float) -> float:
    total = 0.0
    for j in range(len(values)):
        total += values[j] * factor if values[j] * factor < 1 else 1.0
    return total
