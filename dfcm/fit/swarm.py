"""Particle-swarm FCM (Wang 2018). A particle is a set of centres, and its fitness the objective."""

from functools import partial
from typing import NamedTuple

import numpy as np

from dfcm.arrays import Array
from dfcm.engine import Block, Rows
from dfcm.engine.block import is_sparse
from dfcm.engine.sample import Sample
from dfcm.fit.refine import piece_totals
from dfcm.models import Model

_ATTRACTION = 2.0  # the usual constant of particle swarms: on average a particle reaches its guide
_PATIENCE, _THRESHOLD = 10, 1e-3  # the search ends when so many iterations gain under this share
_FIRST_INERTIA, _LAST_INERTIA = 0.9, 0.4  # the usual schedule: explore first, and settle later
_SPEED_LIMIT = 0.15  # the paper's share of each feature's range


class Variant(NamedTuple):
    iterations: int
    ring: bool  # a third attraction, to the best of a growing neighbourhood
    stepping: bool  # centres follow from the memberships in each iteration
    fitted_to_data: bool  # the start and the speed limit follow each feature's range


VARIANTS = {"basic": Variant(500, False, False, False), "improved": Variant(100, True, True, True)}


class Result(NamedTuple):
    best: Model
    objectives: list[float]  # the swarm's best after each iteration
    converged: bool


def bounding_box(sample: Sample) -> tuple[Array, Array]:
    if is_sparse(sample.values):
        low, high = (np.ravel(f(axis=0).toarray()) for f in (sample.values.min, sample.values.max))
    else:
        low, high = np.fmin.reduce(sample.values), np.fmax.reduce(sample.values)
    return np.nan_to_num(low).astype(float), np.nan_to_num(high).astype(float)


def paper_start(
    variant: Variant, box: tuple[Array, Array], n: int, c: int, rng: np.random.Generator
) -> Array:
    low, high = box if variant.fitted_to_data else (0.0, 1.0)
    return rng.uniform(low, high, (n, c, len(box[0])))


def search(
    like: Model,
    positions: Array,
    variant: Variant,
    box: tuple[Array, Array],
    seed: int,
    rows: Rows,
) -> Result:
    """Search from `positions` (particles x clusters x features) until the best stops improving."""
    n, last, rng = len(positions), variant.iterations, np.random.default_rng(seed)
    positions = positions.copy()
    limit = speed_limit(variant, box)
    velocities = np.zeros_like(positions)
    own_best, own_fitness = positions.copy(), np.full(n, np.inf)
    history: list[float] = []
    for t in range(last):
        if variant.stepping:
            _, positions = score(rows, like, positions)
        fitness, _ = score(rows, like, positions)
        better = fitness < own_fitness
        own_best[better], own_fitness[better] = positions[better], fitness[better]
        history.append(float(own_fitness.min()))
        stalled = t >= _PATIENCE and history[-1] >= history[-1 - _PATIENCE] * (1 - _THRESHOLD)
        if stalled:
            break
        guides = [own_best, own_best[own_fitness.argmin()]]
        if variant.ring:
            guides.append(own_best[ring_best(own_fitness, ring_radius(n, t, last))])
        velocities *= inertia(t, last)
        for guide in guides:
            velocities += _ATTRACTION * rng.random(positions.shape) * (guide - positions)
        positions += np.clip(velocities, -limit, limit, out=velocities)
    return Result(like.with_centers(own_best[own_fitness.argmin()]), history, stalled)


def score(rows: Rows, like: Model, positions: Array) -> tuple[Array, Array]:
    """One pass gives each particle's fitness, and its centres one FCM step on."""
    models = [like.with_centers(position) for position in positions]
    totals = rows.sum(partial(_swarm_totals, models))
    stepped = [model.updated(own.sums).centers for model, own in zip(models, totals, strict=True)]
    return np.array([own.objective for own in totals]), np.array(stepped)


def speed_limit(variant: Variant, box: tuple[Array, Array]) -> Array | float:
    return _SPEED_LIMIT * (box[1] - box[0]) if variant.fitted_to_data else 1.0


def inertia(t: int, last: int) -> float:
    return _FIRST_INERTIA + (_LAST_INERTIA - _FIRST_INERTIA) * t / last


def ring_radius(n_particles: int, t: int, last: int) -> int:
    """Grows from the particle alone to the whole swarm."""
    return int((n_particles / 2 + 1) * t / last)


def ring_best(fitness: Array, radius: int) -> Array:
    """For each particle, the fittest within `radius` places on the ring."""
    each = np.arange(len(fitness))
    neighbors = (each[:, None] + np.arange(-radius, radius + 1)) % len(fitness)
    return neighbors[each, fitness[neighbors].argmin(axis=1)]  # type: ignore[no-any-return]


def _swarm_totals(models: list[Model], piece: Block) -> Array:
    return np.array([piece_totals(model, piece) for model in models], object)  # adds up by particle
