"""Quasi-Newton steps (L-BFGS) in place of FCM's plain ones.

A plain step is minus the objective's gradient divided by twice each cluster's mass, so every pass
yields a gradient for free. Anderson mixing needs a third more passes, as it is drawn to saddles.
"""

import math
from typing import NamedTuple

import numpy as np

from dfcm.arrays import Array
from dfcm.models.base import Model, Totals

_MEMORY = 8  # pairs of moves and gradients that shape the step
_MOST_VALUES = 2**22  # shortens the memory where centres are huge, as for text
# The trust region, in plain steps. It doubles when it binds, and is quartered after a failure.
_FIRST_REACH, _LEAST_REACH = 50.0, 2.0
_STEPS_AHEAD = 20  # that may each gain as much as the first, before there is a history


class Step(NamedTuple):
    """A plain step, and what its pass has found."""

    model: Model
    totals: Totals
    centers: Array  # where it leads
    mass: Array  # the model's curvature

    def gain(self, centers: Array) -> float:
        """By how much the objective falls on the way to these centres, if its minimum is there."""
        pull, move = self.mass * (self.centers - self.model.centers), centers - self.model.centers
        return _dot(pull.ravel(), move.ravel())


class Proposal(NamedTuple):
    centers: Array | None = None  # to take in place of the plain step's
    last: bool = False  # whether too little is left to gain for another pass


class Accelerator:
    """It ends where both the last step and the next gain under a share `least` of the objective."""

    def __init__(self, size: int, least: float = 0.0) -> None:
        self._least, self._objective = least, math.inf
        self._memory = max(1, min(_MEMORY, _MOST_VALUES // size))
        self._last: tuple[Array, Array] | None = None
        self._pairs: list[tuple[Array, Array, float]] = []  # move, change of gradient, their dot
        self._reach = _FIRST_REACH
        self._length = self._stride = 1.0

    def retreat(self, step: Step) -> None:
        self._reach, self._stride = max(_LEAST_REACH, self._length / 4), 1.0

    def propose(self, step: Step) -> Proposal:
        centers = self._jump(step.model.centers, step.centers, step.mass)
        before, self._objective = self._objective, step.totals.objective
        if not self._least:
            return Proposal(centers)
        if centers is None:
            gain = _STEPS_AHEAD * step.gain(step.centers)
        else:
            gain = max(before - self._objective, step.gain(centers))
        return Proposal(last=True) if gain <= self._least * self._objective else Proposal(centers)

    def _jump(self, centers: Array, stepped: Array, mass: Array) -> Array | None:
        """Where to look in place of `stepped`; None until there is a history."""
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


def _dot(a: Array, b: Array) -> float:
    return float(np.einsum("i,i", a, b))  # BLAS would round differently with each number of threads
