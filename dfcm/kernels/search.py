"""The search for a good optimum on rows in memory: seeding, plain steps and swaps.

These run hundreds of sweeps of a few microseconds each, so they are compiled too. Each changes
`model.centers` in place, and reaches `sweep` through its address, `at`.
"""

import math
from typing import Any

import numpy as np

from dfcm.arrays import Array
from dfcm.kernels.draws import uniform
from dfcm.kernels.euclidean import Euclidean, move_centers, normalize_center
from dfcm.kernels.jit import call_at, expose_method, helper, kernel, leaf, reducing, with_first
from dfcm.kernels.sweep import FIT_NEAREST, FIT_SECOND, MEMBERSHIPS, SQUARES

expose_method(Euclidean.copy_row)

_TRIAL_STEPS = 10
_FAILURES = 3
_MOST_SWAPS = 200


@kernel
def search(
    rows: Any,
    weights: Array,
    model: Any,
    at: int,
    seeding: bool,
    steps: int,
    tol: float,
    rounds: int,
    fixed: Array,
    seed: int,
) -> float:
    """Run the stages asked for, and return the objective before the last step."""
    if seeding:
        _seed(rows, weights, model, at, seed)
    objective = _settle(rows, weights, model, at, steps, tol, math.inf)
    failed = 0
    for attempt in range(min(2 * len(model.centers), _MOST_SWAPS) + 4 * rounds):
        if failed >= rounds:
            break
        before = objective
        objective = _swap(
            rows, weights, model, at, objective, fixed, failed > 0, seed + attempt + 1
        )
        failed = 0 if objective < before else failed + 1
    return objective


@helper
def _seed(rows: Any, weights: Array, model: Any, at: int, seed: int) -> None:
    """Greedy k-means++. The centres come in holding the values to use at gaps."""
    centers, n = model.centers, len(weights)
    k = 2 + int(math.log(len(centers)))
    trial = with_first(model, np.empty((k, centers.shape[1]), np.float64))
    table, lines = np.empty((k, n), np.float64), np.empty((2, n), np.float64)
    nearest, odds, picks = lines[0], lines[1], np.empty(k, np.int32)
    for j in range(n):
        nearest[j] = model.noise if model.noise > 0 else math.inf
        odds[j] = weights[j]
    for i in range(len(centers)):
        _draw(odds, picks, seed, i * k)
        for t in range(k):
            _place(rows, picks[t], model, centers[i], 1.0, trial.centers[t])
        _measure(rows, weights, trial, at, table)
        best = _best_candidate(weights, nearest, table, picks, -1)
        _copy(trial.centers[best], centers[i])
        for j in range(n):
            nearest[j] = min(nearest[j], table[best, j])
            odds[j] = weights[j] * nearest[j]


@helper
def _settle(
    rows: Any, weights: Array, model: Any, at: int, steps: int, tol: float, target: float
) -> float:
    """Take FCM steps while the objective falls by `tol`, and fast enough to reach `target`."""
    c, p = model.centers.shape
    sums = np.empty((2, c, p), np.float64)
    no_labels, nothing = np.empty(0, np.int32), np.empty((0, 0), np.float64)
    objective = math.inf
    for step in range(steps):
        before = objective
        outputs = sums, no_labels, nothing, nothing, np.intp(MEMBERSHIPS)
        objective = call_at(at, (rows, weights, model) + outputs)  # noqa: RUF005
        move_centers(model.centers, sums, model.cosine)
        fall = before - objective
        if not fall > tol * objective or objective - fall * (steps - step) / 2 > target:
            break
    return objective


@helper
def _swap(
    rows: Any,
    weights: Array,
    model: Any,
    at: int,
    objective: float,
    fixed: Array,
    blindly: bool,
    seed: int,
) -> float:
    """Try to move a centre that is little missed to where rows fit worst, or `blindly` anywhere."""
    centers, n = model.centers, len(weights)
    c, p = centers.shape
    labels, fits = np.empty(n, np.int32), np.empty((3, n), np.float64)
    k = min(c + 4, 128)
    table = np.empty((k, n), np.float64)
    outputs = np.empty((0, 0, 0), np.float64), labels, fits, table[:0], np.intp(MEMBERSHIPS)
    call_at(at, (rows, weights, model) + outputs)  # noqa: RUF005
    nearest, second, work = fits[FIT_NEAREST], fits[FIT_SECOND], fits[0]

    missed, typical, total = np.empty(c, np.float64), 0.0, 0.0
    for i in range(c):
        missed[i] = math.inf if fixed[i] else uniform(seed, k + i) * blindly
    for j in range(n):
        typical += weights[j] * nearest[j]
        total += weights[j]
        if labels[j] >= 0 and not blindly:
            missed[labels[j]] += weights[j] * (second[j] - nearest[j])
    typical /= total
    if c == 1 or not typical > 0:
        return objective

    # With many features most of a row's distance is its own noise, and a centre put on it would
    # win no other row. So a candidate goes only as far toward it as its distance is unusual.
    for j in range(n):
        work[j] = weights[j] * (1.0 if blindly else max(nearest[j] - typical, 1e-3 * nearest[j]))
    picks = np.empty(k, np.int32)
    _draw(work, picks, seed, 0)
    candidates = with_first(model, np.empty((k, p), np.float64))
    for t in range(k):
        j = picks[t]
        picks[t] = labels[j]
        reach = max(0.1, 1 - 0.8 * typical / nearest[j]) if labels[j] >= 0 else 1.0
        reach = 0.5 if blindly else reach
        _place(rows, j, model, centers[labels[j]], reach, candidates.centers[t])
    _measure(rows, weights, candidates, at, table)

    margin = min(1e-3, 0.05 / c)
    trial = with_first(model, np.empty((c, p), np.float64))
    for attempt in range(_FAILURES):
        moved = 0
        for i in range(c):
            moved = i if missed[i] < missed[moved] else moved
            _copy(centers[i], trial.centers[i])
        if missed[moved] == math.inf:
            break
        missed[moved] = math.inf
        for j in range(n):
            work[j] = second[j] if labels[j] == moved else nearest[j]
        best = _best_candidate(weights, work, table, picks, moved)
        best = int(k * uniform(seed, k + c + attempt)) if blindly else best
        _copy(candidates.centers[best], trial.centers[moved])
        target = objective * (1 - margin)
        reached = _settle(rows, weights, trial, at, _TRIAL_STEPS, margin / 4, target)
        if reached < target:
            for i in range(c):
                _copy(trial.centers[i], centers[i])
            return reached
    return objective


@helper
def _measure(rows: Any, weights: Array, model: Any, at: int, table: Array) -> None:
    outputs = np.empty((0, 0, 0), np.float64), np.empty(0, np.int32), table[:0], table
    call_at(at, (rows, weights, model) + outputs + (np.intp(SQUARES),))  # noqa: RUF005


@leaf
def _place(rows: Any, j: int, model: Any, center: Array, reach: float, out: Array) -> None:
    """Put `out` a share `reach` of the way from `center` to row j."""
    _copy(center, out)
    model.copy_row(rows, j, out)
    if model.cosine:
        normalize_center(out)
    for f in range(len(out) if reach < 1 else 0):
        out[f] = center[f] + reach * (out[f] - center[f])
    if model.cosine:
        normalize_center(out)


@reducing
def _best_candidate(
    weights: Array, nearest: Array, table: Array, owners: Array, barred: int
) -> int:
    """The candidate that leaves the least squared distance, among those not owned by `barred`."""
    best, least = 0, math.inf
    for t in range(len(table)):
        left = 0.0
        for j in range(len(weights)):
            left += weights[j] * (table[t, j] if table[t, j] < nearest[j] else nearest[j])
        if left < least and owners[t] != barred:
            best, least = t, left
    return best


@leaf
def _draw(odds: Array, picks: Array, seed: int, first: int) -> None:
    """Pick rows in proportion to `odds`, one from each equal stretch of their running sum."""
    total = 0.0
    for value in odds:
        total += value
    j, reached = 0, odds[0]
    for t in range(len(picks)):
        goal = (t + uniform(seed, first + t)) / len(picks) * total
        while reached < goal and j < len(odds) - 1:
            j += 1
            reached += odds[j]
        picks[t] = j


@leaf
def _copy(source: Array, target: Array) -> None:
    for f in range(len(source)):
        target[f] = source[f]
