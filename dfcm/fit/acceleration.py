"""Quasi-Newton steps (L-BFGS) in place of FCM's plain ones.

A plain step is minus the objective's gradient divided by twice each cluster's mass, so every pass
yields a gradient for free. Anderson mixing needs a third more passes, as it is drawn to saddles.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dfcm.arrays import Array
from dfcm.models.base import Model, Totals

_MEMORY = 8  # pairs of moves and gradients that shape the step
_MOST_VALUES = 2**22  # shortens the memory where centres are huge, as for text
# The trust region, in plain steps. It doubles when it binds, and is quartered after a failure.
_FIRST_REACH, _LEAST_REACH = 50.0, 2.0
_STEPS_AHEAD = 20  # that may each gain as much as the first, before there is a history


class Proposal(NamedTuple):
    """Where to look in place of the plain step's centres."""

    centers: Array | None = None
    left: float = math.inf  # of the objective, to gain by going on
    checked: bool = False  # on a sample, so that a fit may end there


class Accelerator:
    def __init__(self, size: int) -> None:
        self._memory = max(1, min(_MEMORY, _MOST_VALUES // size))
        self._last: tuple[Array, Array] | None = None
        self._pairs: list[tuple[Array, Array, float]] = []  # move, change of gradient, their dot
        self._reach = _FIRST_REACH
        self._length = self._stride = 1.0
        self._objective = math.inf

    def retreat(self) -> None:
        """The last proposal raised the objective."""
        self._reach, self._stride = max(_LEAST_REACH, self._length / 4), 1.0

    def propose(self, model: Model, totals: Totals, stepped: Model) -> Proposal:
        """The gain that is left is taken for that of the last step or the next, if that is more."""
        centers = self._jump(model.centers, stepped.centers, model.curvature(totals.sums))
        gained, self._objective = self._objective - totals.objective, totals.objective
        if centers is None:
            return Proposal(None, _STEPS_AHEAD * gain(model, totals, stepped, stepped.centers))
        return Proposal(centers, max(gained, gain(model, totals, stepped, centers)))

    def _jump(self, centers: Array, stepped: Array, mass: Any) -> Array | None:
        """None until there is a history."""
        plain, mass = (stepped - centers).ravel(), np.where(mass > 0, mass, 1.0).ravel()
        point, gradient = centers.ravel(), -mass * plain
        last, self._last = self._last, (point, gradient)
        if last is None or not (plain_square := _dot(plain, plain)) > 0:
            return None
        move, change = point - last[0], gradient - last[1]
        curvature = _dot(move, change)
        if curvature > 1e-8 * _dot(move * mass, move) > 0:
            self._pairs = [*self._pairs, (move, change, curvature)][-self._memory :]
            self._stride = 1.0
        else:  # the objective curves downward, as it does beside a saddle
            self._stride *= 2
        jump = self._stride * self._newton_step(gradient, mass)
        self._length = (_dot(jump, jump) / plain_square) ** 0.5
        if self._length > self._reach:
            jump *= self._reach / self._length
            self._length, self._reach = self._reach, 2 * self._reach
        return centers + jump.reshape(centers.shape) if np.isfinite(self._length) else None

    def _newton_step(self, gradient: Array, mass: Array) -> Array:
        """The two-loop recursion, starting from the plain step's own scaling."""
        step, shares = -gradient, []
        for move, change, curvature in reversed(self._pairs):
            shares.append(_dot(move, step) / curvature)
            step -= shares[-1] * change
        step /= mass
        if self._pairs:
            _, change, curvature = self._pairs[-1]
            step *= curvature / _dot(change / mass, change)
        for (move, change, curvature), share in zip(self._pairs, reversed(shares), strict=True):
            step += (share - _dot(change, step) / curvature) * move
        return step


def gain(model: Model, totals: Totals, stepped: Model, centers: Array) -> float:
    """By how much the objective falls on the way to `centers`, if its minimum is there."""
    pull = model.curvature(totals.sums) * (stepped.centers - model.centers)
    return _dot(pull.ravel(), (centers - model.centers).ravel())


def _dot(a: Array, b: Array) -> float:
    return float(np.einsum("i,i", a, b))  # BLAS would round differently with each number of threads
