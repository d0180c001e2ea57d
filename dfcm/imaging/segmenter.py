"""Fitting and applying a model to an image. `segment` and the command line both come here."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from dataclasses import asdict, dataclass, replace
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.base import clone

from dfcm.arrays import Array
from dfcm.engine import open_rows
from dfcm.engine.threads import serial_blas
from dfcm.estimators import checks
from dfcm.findings import Finding
from dfcm.fit import predict
from dfcm.imaging import spatial
from dfcm.imaging.field import SAMPLE, Field, Pixels, field_for, joint_field
from dfcm.imaging.slabs import Slab, Slabs
from dfcm.preprocessing import Preprocessing

if TYPE_CHECKING:
    from dfcm.estimators.base import FuzzyClusterer

MOST_SMOOTH, MOST_CODE, _MOST_CLASSES = 100, 2**15 - 1, 255

_TRAINING_ROUNDS = 3  # in which the classes' means and the field take turns
_TRIAL_PIXELS = 2**17  # on which the filter is tried, to see whether it would matter
_SPECKLE = 0.025  # of the labels; the filter changes fewer in photographs and clean scans


@dataclass(frozen=True)
class Options:
    """How an image is segmented. A model keeps them, as `segmentation_`, for other images."""

    spatial: bool = False
    bias_field: bool = False
    smooth: int = 0
    classes: tuple[int, ...] = ()  # each cluster's code in the training pixels

    def __post_init__(self) -> None:
        checks.option("spatial", self.spatial, [True, False])
        checks.option("bias_field", self.bias_field, [True, False])
        checks.integer("smooth", self.smooth, 0, MOST_SMOOTH)
        for code in self.classes:
            checks.integer("Each class code", code, 1, MOST_CODE)

    def __bool__(self) -> bool:
        return self != Options()

    @property
    def uses_neighbors(self) -> bool:
        return bool(self.spatial or self.smooth)

    def after(self, model: Any) -> Options:
        """With what an earlier model was segmented with, where these ask for nothing."""
        stored: Mapping[str, Any] = getattr(model, "segmentation_", {})
        own = {name: value or stored.get(name, value) for name, value in asdict(self).items()}
        own["classes"] = tuple(own["classes"])
        return Options(**own)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"classes": list(self.classes)}


class Labelled(NamedTuple):
    """Training pixels."""

    numbers: Array  # rising
    codes: Array

    @classmethod
    def of(cls, codes: Slabs) -> Labelled:
        """Zero, negative numbers and gaps mean no label."""
        numbers, found = map(np.concatenate, zip(*codes.map(_labelled_pixels), strict=True))
        if len(wrong := found[(found != np.rint(found)) | (found > MOST_CODE)]):
            raise ValueError(
                f"training must hold whole numbers up to {MOST_CODE}; got {wrong[0]:g}."
            )
        if not 1 < (c := len(np.unique(found))) <= _MOST_CLASSES:
            raise ValueError(
                f"training must label from 2 to {_MOST_CLASSES} classes, with codes from 1 and "
                f"zero elsewhere; got {c}."
            )
        return cls(numbers, found.astype(int))


class Assigned(NamedTuple):
    """Of a slab's own pixels, a line for each."""

    values: Array  # as the model saw them, before its preprocessing
    labels: Array  # clusters, and not yet codes
    memberships: Array


class Segmenter(NamedTuple):
    image: Slabs  # filtered and corrected
    model: FuzzyClusterer
    options: Options
    field: Field | None

    @property
    def reach(self) -> tuple[int, ...]:
        return spatial.radii(self.options.smooth, self.image.grid, self.image.spacing)

    @property
    def assign(self) -> Any:
        """A function from a slab with a halo of `reach[0]` to its `Assigned`."""
        model = self.model
        return partial(_assign, model._model, model._transform(), self.reach)


def coded(labels: Array, classes: tuple[int, ...]) -> Array:
    """Labels as the training pixels' codes, if there were any. -1 stays."""
    return np.array([*classes, -1], np.int32)[labels] if classes else labels


def fit_image(
    image: Slabs,
    model: FuzzyClusterer,
    options: Options,
    steps: Preprocessing | None = None,
    labelled: Labelled | None = None,
) -> Segmenter:
    """Fit the model, in place, on the pixels after the filter, the field and then `steps`."""
    if options.bias_field and (
        getattr(model, "metric", "") == "cosine" or (steps and steps.scale == "rows")
    ):
        raise ValueError("bias_field must be left out where only a pixel's direction is clustered.")
    _check_means(model, options, labelled)
    own, gain = steps or Preprocessing(), None
    ready = _filtered(image).stored() if options.spatial else image
    if labelled:
        options = replace(options, classes=tuple(np.unique(labelled.codes).tolist()))
        _train(model, ready, labelled, own)
    if options.bias_field:
        gain = _fitted_field(ready, model, own, labelled)
        ready = ready.then(gain.corrected).kept()
    rows = (ready if own.changes_nothing else ready.then(partial(_scaled, own))).kept().rows()
    if labelled:
        with open_rows(rows) as opened:
            model.objective_, model.cluster_sizes_, _ = predict.tally(opened, model._model, False)
    else:
        model._fit_quietly(rows, None)
    model.__dict__.pop("labels_", None)  # the segmentation has them, as an image
    model.preprocessing_ = steps or model.preprocessing_
    model.segmentation_ = options.to_dict()
    return Segmenter(ready, model, options, gain)


def apply_to_image(image: Slabs, model: FuzzyClusterer, options: Options) -> Segmenter:
    """The noise and the field are the image's own, and the centres stay."""
    if image.n_bands != model.n_features_in_:
        raise ValueError(f"The model has {model.n_features_in_} bands; got {image.n_bands}.")
    _check_means(model, options, None)
    ready, gain = _filtered(image) if options.spatial else image, None
    if options.bias_field:
        ready = ready.kept()
        pixels = _sample(ready)
        with serial_blas():
            gain = field_for(pixels, model._model, model._steps, model.cluster_sizes_)
        ready = ready.then(gain.corrected)
    return Segmenter(ready, model, options, gain)


def speckle(image: Slabs, model: FuzzyClusterer) -> list[Finding]:
    """Whether the filter would change many labels, tried on the image's middle lines."""
    lines = min(max(_TRIAL_PIXELS // prod(image.grid[1:]), 5), image.grid[0])
    span = slice(start := (image.grid[0] - lines) // 2, start + lines)
    (slab,) = image.map(copy, spans=[span])
    values = slab.values[slab.own]
    filtered = spatial.Filter.of(Slabs.of(values, image.spacing)).apply(values)
    before, after = (model.assign(own.reshape(-1, image.n_bands))[0] for own in (values, filtered))
    share = float((before != after).sum() / max((before >= 0).sum(), 1))
    return [Finding("speckle", {"share": round(share, 3)})] if share > _SPECKLE else []


def _check_means(model: FuzzyClusterer, options: Options, labelled: Labelled | None) -> None:
    if not model._HAS_MEANS and (labelled or options.bias_field):
        raise ValueError(
            f"{'training' if labelled else 'bias_field'} must be left out with "
            f"{type(model).__name__}, whose clusters do not follow from their means."
        )


def _filtered(image: Slabs) -> Slabs:
    return image.then(spatial.Filter.of(image).apply, spatial.HALO)


def _fitted_field(
    image: Slabs, model: FuzzyClusterer, steps: Preprocessing, labelled: Labelled | None
) -> Field:
    """With training pixels, the model is trained on the corrected image as well."""
    pixels = _sample(image)
    if not labelled:
        first = clone(model).set_params(checkpoint=None, verbose=False)
        first._fit_quietly(steps.apply(pixels.values), None)
        with serial_blas():
            return joint_field(pixels, first._model, first.preprocessing_ or steps, True)
    for _ in range(_TRAINING_ROUNDS):
        with serial_blas():
            gain = joint_field(pixels, model._model, steps, move_centers=False)
        _train(model, image.then(gain.corrected), labelled, steps)
    return gain


def _sample(image: Slabs) -> Pixels:
    """Enough pixels that have all bands, however small the mask is."""
    numbers, values = image.sample(_drawn_pixels, SAMPLE)
    if not len(numbers):
        raise ValueError("The image has no pixel with a value in every band.")
    return Pixels(image.grid, numbers, values.astype(float))


def _drawn_pixels(rate: float, slab: Slab) -> tuple[Array, Array]:
    values = slab.rows[places := slab.drawn(rate)]
    whole = np.isfinite(values).all(axis=1)
    return places[whole] + slab.first_pixel, values[whole]


def _labelled_pixels(slab: Slab) -> tuple[Array, Array]:
    places = np.flatnonzero(slab.rows[:, 0] > 0)
    return places + slab.first_pixel, slab.rows[places, 0]


def _pixels_at(numbers: Array, slab: Slab) -> Array:
    rows, first = slab.rows, slab.first_pixel
    return rows[numbers[slice(*numbers.searchsorted([first, first + len(rows)]))] - first]  # type: ignore[no-any-return]


def _train(model: FuzzyClusterer, image: Slabs, labelled: Labelled, steps: Preprocessing) -> None:
    """Put a centre at each class's mean. Refining it would lose the classes for other clusters."""
    lines = labelled.numbers // prod(image.grid[1:])
    spans = [s for s in image.spans if np.diff(lines.searchsorted([s.start, s.stop]))]
    rows = steps.apply(
        np.concatenate(image.map(partial(_pixels_at, labelled.numbers), spans=spans))
    )
    whole, means = np.isfinite(rows).all(axis=1), []
    for code in np.unique(labelled.codes):
        if not len(own := rows[whole & (labelled.codes == code)]):
            raise ValueError(f"Every training pixel of class {code} is masked, or lacks a band.")
        means.append(own.mean(axis=0, dtype=float))
    # One step on the labelled pixels gives the rest of a model: its m, variances or covariances.
    with model._changing(
        n_clusters=len(means), init=np.array(means), max_iter=1, tol=0, checkpoint=None
    ):
        model._fit_quietly(rows[whole], None)
    model.cluster_centers_, model.findings_, model.converged_ = means, [], True
    model.n_iter_, model.objective_history_ = 0, np.empty(0)


def _scaled(steps: Preprocessing, values: Array, start: int) -> Array:
    return steps.apply(values.reshape(-1, values.shape[-1])).reshape(values.shape)


def _assign(model: Any, transform: Any, reach: tuple[int, ...], slab: Slab) -> Assigned:
    values = slab.values if any(reach) else slab.values[slab.own]
    labels, u = predict.assigned(values.reshape(-1, values.shape[-1]), model, transform)
    if any(reach):
        u = spatial.smoothed(u.reshape(*values.shape[:-1], -1), reach)[slab.own]
        u = u.reshape(-1, u.shape[-1])
        # What the clusters leave of a pixel is the noise cluster's. An empty pixel has NaN.
        noise = 1 - u.sum(axis=1) if model.noise else 0
        labels = np.where(u.max(axis=1) > noise, u.argmax(axis=1), -1)
    return Assigned(slab.rows, labels.astype(np.int32, copy=False), u)
