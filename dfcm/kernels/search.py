"""Local search for good centres on rows in memory: k-means++, plain steps and swaps.

It is written once, against the three methods of a *space*. A search runs hundreds of sweeps of a
few microseconds each, so for `KernelSpace` its stages are compiled whole. For a model in NumPy
the same lines are interpreted, and only the loops over rows are compiled.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dfcm.arrays import Array
from dfcm.kernels.draws import uniform
from dfcm.kernels.euclidean import DenseEuclidean, move_centers, normalize_center
from dfcm.kernels.jit import by_class, call_at, helper, kernel, leaf, loop, with_first
from dfcm.kernels.sweep import FIT_NEAREST, FIT_SECOND, MEMBERSHIPS, SQUARES

_FEW_STEPS = 8  # with momentum, they go as far as twice as many
_TRIAL_STEPS = 10  # a swap that pays shows it within so many steps
_TRIALS = 3  # centres that one round tries to move
# A search makes so many swaps at most, and only a few once a step of each would exceed a budget.
_MOST_SWAPS, _SWAPS_BUDGET, _FEW_SWAPS = 200, 2**32, 3
# Places that a swap weighs: up to the first, or so many for each centre that it moves.
_CANDIDATES, _CANDIDATES_PER_MOVE = 128, 3
_MOST_SQUARES = 2**24  # in its table of candidates x rows
# A swap must gain this share of the objective, or of one cluster's part. Less is only more steps.
_LEAST_GAIN, _LEAST_GAIN_OF_A_CLUSTER = 1e-3, 0.05
# Where steps are dear it must also gain a share for each multiplication in one. The most that is
# asked is well below what a cluster of its own gains, so only a continuum is searched less.
_GAIN_OF_A_PRODUCT, _MOST_GAIN_OF_A_CLUSTER = 5e-10, 0.25
_PER_MEMBERSHIP = 16  # multiplications, that it costs about as much as
_CLUSTERS_PER_MOVE = 32  # among many clusters, a swap moves several centres at once
_NOISE_SHARE = 0.8  # of the mean squared distance, which is taken for a row's own noise
_LEAST_REACH, _BLIND_REACH = 0.1, 0.5  # of the way to a row; at 0 it would be its own centre again
_ORDINARY_ODDS = 1e-3  # keeps a draw possible where all rows fit equally well

_copy_row = by_class(DenseEuclidean.copy_row)


class KernelSpace(NamedTuple):
    """What the search asks of a model, for the Euclidean kernels. `at` is `sweep`'s address."""

    model: Any
    at: int

    def step(self, rows: Any, weights: Array, centers: Array) -> float:
        """Move `centers` one FCM step, and return the objective before it."""
        c, p = centers.shape
        sums, nothing = np.empty((2, c, p), np.float64), np.empty((0, 0), np.float64)
        labels, model = np.empty(0, np.int32), with_first(self.model, centers)
        objective: float = call_at(
            self.at, (rows, weights, model, sums, labels, nothing, nothing, np.intp(MEMBERSHIPS))
        )
        move_centers(centers, sums, model.cosine)
        return objective

    def measure(self, rows: Any, weights: Array, centers: Array, labels: Array, out: Array) -> None:
        """Fill `labels` and the three lines of fits; with no labels, the squared distances."""
        sums, model = np.empty((0, 0, 0), np.float64), with_first(self.model, centers)
        fits, table = (out, out[:0]) if len(labels) else (out[:0], out)
        call_at(self.at, (rows, weights, model, sums, labels, fits, table, np.intp(SQUARES)))

    def place(self, rows: Any, j: int, center: Array, reach: float, out: Array) -> None:
        """Put `out` a share `reach` of the way from `center` to row j."""
        _copy(center, out)
        _copy_row(self.model, rows, j, out)
        if self.model.cosine:
            normalize_center(out)
        for f in range(len(out) if reach < 1 else 0):
            out[f] = center[f] + reach * (out[f] - center[f])
        if self.model.cosine:
            normalize_center(out)


_step = by_class(KernelSpace.step, allocates=True)
_measure = by_class(KernelSpace.measure, allocates=True)
_place = by_class(KernelSpace.place)


class Search(NamedTuple):
    """The stages of a search."""

    seeding: bool = False  # begin with k-means++
    steps: int = 0  # then take so many FCM steps at most,
    tol: float = 0.0  # while each gains this share of the objective
    rounds: int = 0  # then swap, until so many rounds in a row have failed
    budget: float = math.inf  # multiplications, beyond which the steps stop at a few
    greedy: bool = True  # whether each seed is the best of several


def step_cost(n_values: int, n_rows: int, c: int) -> int:
    """What a step on so many stored values costs, in multiplications."""
    return c * (n_values + _PER_MEMBERSHIP * n_rows)


def search(
    rows: Any, weights: Array, space: Any, centers: Array, stages: Search, seed: int
) -> None:
    """Improve `centers` in place."""
    compiled, given = isinstance(space, KernelSpace), (rows, weights, space, centers)
    begin, swap = (_begin, _swap) if compiled else (_begin.interpreted, _swap.interpreted)
    c, stored = len(centers), rows if isinstance(rows, np.ndarray) else rows.data
    cost = step_cost(stored.size, len(weights), c)
    steps = int(min(stages.steps, max(_FEW_STEPS, stages.budget / cost)))
    tries = stages.seeding * (2 + int(math.log(c)) if stages.greedy else 1)
    objective, failed = begin(*given, tries, steps, stages.tol, seed), 0
    least = min(_LEAST_GAIN, _LEAST_GAIN_OF_A_CLUSTER / c)
    moves = 1 + min(c // _CLUSTERS_PER_MOVE, _MOST_SQUARES // (_CANDIDATES_PER_MOVE * len(weights)))
    most = min(2 * c + 4 * stages.rounds, _MOST_SWAPS, max(_FEW_SWAPS, _SWAPS_BUDGET // cost))
    for attempt in range(most):
        if failed >= stages.rounds:
            break
        margin = max(least, min(_GAIN_OF_A_PRODUCT * cost, _MOST_GAIN_OF_A_CLUSTER * moves / c))
        before = objective
        objective = swap(*given, objective, moves, margin, failed > 0, seed + attempt + 1)
        if objective < before:
            failed = 0
        elif moves > 1:
            moves = max(1, moves // 3)
        else:
            failed += 1


@kernel
def _begin(
    rows: Any,
    weights: Array,
    space: Any,
    centers: Array,
    k: int,
    steps: int,
    tol: float,
    seed: int,
) -> float:
    """k-means++ with k tries for each seed, if any, and then steps.

    Centres to be seeded hold the values to use at gaps.
    """
    n = len(weights)
    candidates, table = np.empty((k, centers.shape[1]), np.float64), np.empty((k, n), np.float64)
    nearest, odds, picks = np.empty(n, np.float64), np.empty(n, np.float64), np.empty(k, np.int32)
    for j in range(n):
        nearest[j] = space.model.noise if space.model.noise > 0 else math.inf
        odds[j] = weights[j]
    for i in range(len(centers) if k else 0):
        _draw(odds, picks, seed, i * k)
        for t in range(k):
            _place(space, rows, picks[t], centers[i], 1.0, candidates[t])
        _measure(space, rows, weights, candidates, picks[:0], table)
        best = _best_candidate(weights, nearest, table, picks, -1)
        _copy(candidates[best], centers[i])
        _admit(weights, table[best], nearest, odds)
    return _descend(rows, weights, space, centers, steps, tol, math.inf)


@helper
def _descend(
    rows: Any, weights: Array, space: Any, centers: Array, steps: int, tol: float, target: float
) -> float:
    """Take FCM steps while the objective falls by `tol`, and fast enough to reach `target`.

    Each step starts some way on in the direction of the last (Nesterov), unless that goes uphill.
    """
    ahead, objective, run = np.empty(centers.shape, np.float64), math.inf, 0
    _copy_all(centers, ahead)
    for step in range(steps):
        reached = _step(space, rows, weights, ahead)
        fall = objective - reached
        if run > 1 and not fall > 0:
            run = 0
            _copy_all(centers, ahead)
            continue
        objective, run = reached, run + 1
        _advance(centers, ahead, (run - 1) / (run + 2))
        if not fall > tol * objective or objective - fall * (steps - step) / 2 > target:
            break
    return objective


@leaf
def _advance(centers: Array, ahead: Array, momentum: float) -> None:
    """Move `centers` to `ahead`, and that on by a share of the same move."""
    for i in range(centers.shape[0]):
        for f in range(centers.shape[1]):
            move, centers[i, f] = ahead[i, f] - centers[i, f], ahead[i, f]
            ahead[i, f] += momentum * move


@kernel
def _swap(
    rows: Any,
    weights: Array,
    space: Any,
    centers: Array,
    objective: float,
    moves: int,
    margin: float,
    blindly: bool,
    seed: int,
) -> float:
    """Try to move centres that are little missed to where rows fit worst, or `blindly` anywhere.

    The move is kept if it gains a share `margin` of the objective.
    """
    n, (c, p) = len(weights), centers.shape
    labels, fits = np.empty(n, np.int32), np.empty((3, n), np.float64)
    _measure(space, rows, weights, centers, labels, fits)
    nearest, second, work = fits[FIT_NEAREST], fits[FIT_SECOND], fits[0]
    missed, odds = np.empty(c, np.float64), np.empty(n, np.float64)
    typical = _weigh(weights, labels, nearest, second, blindly, seed, missed, odds)
    if c == 1 or not typical > 0:
        return objective

    # With many features most of a row's distance is its own noise, and a centre put on it would
    # win no other row. So a candidate goes only as far toward it as its distance is unusual.
    k = max(min(c + 4, _CANDIDATES), _CANDIDATES_PER_MOVE * moves)
    picks, owners = np.empty(k, np.int32), np.empty(k, np.int32)
    candidates, table = np.empty((k, p), np.float64), np.empty((k, n), np.float64)
    _draw(odds, picks, seed, c)
    for t in range(k):
        j = picks[t]
        owners[t] = labels[j]
        reach = 1 - _NOISE_SHARE * typical / max(nearest[j], _NOISE_SHARE * typical)
        reach = max(_LEAST_REACH, reach)
        reach = _BLIND_REACH if blindly else reach if labels[j] >= 0 else 1.0
        _place(space, rows, j, centers[labels[j]], reach, candidates[t])
    _measure(space, rows, weights, candidates, picks[:0], table)

    trial = np.empty((c, p), np.float64)
    steps: Any = np.intp(_TRIAL_STEPS)  # for a literal, numba would compile `_descend` again
    for attempt in range(min(_TRIALS, c) if moves == 1 else 1):
        _copy(nearest, work)
        _copy_all(centers, trial)
        for _ in range(moves):
            moved = _least_missed(missed, centers, moves > 1)
            _remove(moved, labels, second, work)
            best = _best_candidate(weights, work, table, owners, moved)
            best = (seed + attempt * k // _TRIALS) % k if blindly else best
            _copy(candidates[best], trial[moved])
            _admit(weights, table[best], work, odds)
        target = objective * (1 - margin)
        reached = _descend(rows, weights, space, trial, steps, margin / 4, target)
        if reached < target:
            _copy_all(trial, centers)
            return reached
    return objective


@loop
def _weigh(
    weights: Array,
    labels: Array,
    nearest: Array,
    second: Array,
    blindly: bool,
    seed: int,
    missed: Array,
    odds: Array,
) -> float:
    """Find how much each centre would be `missed`, and each row's `odds` of drawing a candidate.

    Returns the rows' mean squared distance.
    """
    for i in range(len(missed)):
        missed[i] = uniform(seed, i) * blindly
    typical, total = 0.0, 0.0
    for j in range(len(weights)):
        typical += weights[j] * nearest[j]
        total += weights[j]
        if labels[j] >= 0 and not blindly:
            missed[labels[j]] += weights[j] * (second[j] - nearest[j])
    typical /= total
    for j in range(len(weights)):
        odds[j] = weights[j] * (
            1.0 if blindly else max(nearest[j] - typical, _ORDINARY_ODDS * nearest[j])
        )
    return typical


@loop
def _admit(weights: Array, squares: Array, nearest: Array, odds: Array) -> None:
    """Bring `nearest` and k-means++'s `odds` up to date with a new centre."""
    for j in range(len(weights)):
        nearest[j] = squares[j] if squares[j] < nearest[j] else nearest[j]
        odds[j] = weights[j] * nearest[j]


@leaf
def _least_missed(missed: Array, centers: Array, with_others: bool) -> int:
    """Strike the least missed centre off the list. Its nearest other must stay if others go too."""
    moved, partner, least = 0, 0, math.inf
    for i in range(len(missed)):
        moved = i if missed[i] < missed[moved] else moved
    for i in range(len(missed) if with_others else 0):
        square = 0.0
        for f in range(centers.shape[1]):
            square += (centers[i, f] - centers[moved, f]) * (centers[i, f] - centers[moved, f])
        if i != moved and square < least:
            partner, least = i, square
    missed[moved] = missed[partner if with_others else moved] = math.inf
    return moved


@loop
def _remove(i: int, labels: Array, second: Array, nearest: Array) -> None:
    """Bring each row's `nearest` squared distance up to date for centre i being gone."""
    for j in range(len(labels)):
        nearest[j] = second[j] if labels[j] == i else nearest[j]


@loop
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


@loop
def _draw(odds: Array, picks: Array, seed: int, first: int) -> None:
    """Pick rows in proportion to `odds`, one from each equal stretch of their running sum."""
    total = 0.0
    for j in range(len(odds)):
        total += odds[j]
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


@leaf
def _copy_all(source: Array, target: Array) -> None:
    for i in range(len(source)):
        for f in range(source.shape[1]):
            target[i, f] = source[i, f]
