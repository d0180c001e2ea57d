"""Distributed FCM: the one loop of passes over all rows."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from dfcm.algorithms.acceleration import Accelerator
from dfcm.algorithms.covariances import ellipsoids, step_ellipsoids
from dfcm.arrays import Array
from dfcm.engine import Block, Rows
from dfcm.kernels import blocks
from dfcm.kernels.blocks import Model
from dfcm.kernels.euclidean import MASS, Euclidean, step_centers
from dfcm.kernels.mahalanobis import Mahalanobis

M = TypeVar("M", Euclidean, Mahalanobis, Model)


class Progress(NamedTuple):
    """A refinement after some passes. It can be taken up again from here."""

    model: Model
    objectives: tuple[float, ...] = ()  # at the start of each pass
    converged: bool = False


def refine(
    rows: Rows,
    progress: Progress,
    max_iter: int,
    tolerance: float,
    on_pass: Callable[[Progress], None] | None = None,
) -> Progress:
    """Take FCM steps until no centre moves by more than `tolerance`, with safeguarded leaps."""
    trial, leaping = progress.model, False
    accelerator = Accelerator(trial.centers.size)
    while len(progress.objectives) < max_iter and not progress.converged:
        sums = rows.sum(partial(piece_sums, trial))
        objective, stepped = step(trial, sums)
        if leaping and objective > progress.objectives[-1] * (1 + 1e-14):
            accelerator.retreat()
            trial, leaping = progress.model, False
            progress = progress._replace(objectives=(*progress.objectives, progress.objectives[-1]))
        else:
            shift = largest_shift(trial, stepped.centers)
            leap = None
            # Shrunk covariances descend no objective, so nothing would safeguard their leaps.
            if isinstance(stepped, Euclidean) and shift >= tolerance / 20:
                mass = sums[:-1].reshape(2, -1)[MASS]
                leap = accelerator.leap(trial.centers, stepped.centers, mass)
            if leap is not None:  # where steps are slow, the leap tells how far there is to go
                shift = max(shift, largest_shift(trial, leap))
            progress = Progress(stepped, (*progress.objectives, objective), bool(shift < tolerance))
            trial, leaping = (stepped, False) if leap is None else (placed(stepped, leap), True)
        if on_pass is not None:
            on_pass(progress)
    return progress


def mean_row(rows: Rows, one: Euclidean) -> tuple[Array, Array]:
    """The step of a model of one cluster, and the weight behind each of its coordinates."""
    sums = rows.sum(partial(piece_sums, one))
    return step(one, sums)[1].centers[0], sums[:-1].reshape(2, -1)[MASS]


def piece_sums(model: Model, piece: Block) -> Array:
    return blocks.sums(piece.values, piece.weights, model)


def step(model: Model, sums: Array) -> tuple[float, Model]:
    """The model's objective, and the model one FCM step on."""
    objective, shaped = float(sums[-1]), sums[:-1].reshape(model.sums_shape())
    if not isinstance(model, Euclidean):
        return objective, step_ellipsoids(model, shaped)
    centers = model.centers.copy()
    step_centers(shaped, centers, model.cosine)
    return objective, Euclidean(centers, *model[1:])


def placed(model: M, centers: Array) -> M:
    """The model with other centres, which the cosine wants of length 1."""
    centers = np.array(centers, np.float64, order="C")
    if model.cosine:
        lengths = np.linalg.norm(centers, axis=1, keepdims=True)
        centers /= np.where(lengths > 0, lengths, 1)
    return model._replace(centers=centers)


def reordered(model: Model) -> Model:
    """The clusters in their canonical order: by the sum of the coordinates, so dark to bright.

    Slightly uneven weights settle ties, which rounding would otherwise decide.
    """
    weights = 1 + 0.01 * (np.arange(model.centers.shape[1]) * 0.6180339887 % 1)
    if isinstance(model, Euclidean):
        order = (model.centers * weights).sum(axis=1).argsort(kind="stable")
        return model._replace(centers=model.centers[order])
    order = (model.centers * model.scales * weights).sum(axis=1).argsort(kind="stable")
    return ellipsoids(model.centers[order], model.m, model.covariances[order], *model[3:7])


def largest_shift(model: Model, centers: Array) -> float:
    moves = centers - model.centers
    if not isinstance(model, Euclidean):
        moves *= model.scales
    return float((moves * moves).sum(axis=1).max() ** 0.5)
