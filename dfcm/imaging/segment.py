"""`segment`: images in NumPy, Dask and xarray, with results of the same kind."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from dfcm.arrays import Array
from dfcm.engine import is_lazy
from dfcm.imaging.field import Field
from dfcm.imaging.layout import Layout
from dfcm.imaging.segmenter import (
    Labelled,
    Options,
    Segmenter,
    apply_to_image,
    coded,
    fit_image,
    speckle,
)
from dfcm.imaging.slabs import Slab, Slabs, grid_of


class Segmentation(NamedTuple):
    """The results of `segment`. They are lazy for a lazy image, and keep its xarray labels.

    Attributes
    ----------
    labels : array of the image's shape, without its bands
        Clusters, or the codes of `training`; -1 outside the mask.
    memberships : array of that shape, and a last axis of clusters
        In float32; NaN outside the mask.
    model : estimator
        Fitted, and without `labels_`. Give it to `segment` to treat another image in the same way.
        Its `segmentation_` holds the options, and its `cluster_sizes_` come before `smooth`.
    bias_field : array of the labels' shape, or None
        The gain.
    corrected : array of the image's shape, or None
        The unfiltered image over the gain.
    """

    labels: Any
    memberships: Any
    model: Any
    bias_field: Any
    corrected: Any


def segment(
    image: Any,
    model: Any,
    *,
    channel_axis: int | str | None = None,
    mask: Any = None,
    spatial: bool = False,
    bias_field: bool = False,
    smooth: int = 0,
    training: Any = None,
    spacing: Sequence[float] | None = None,
) -> Segmentation:
    """Cluster the pixels of a 2-D or 3-D image.

    Parameters
    ----------
    image : NumPy array, Dask array or xarray DataArray
        NaN, masked cells and a DataArray's `_FillValue` are gaps.
    model : estimator
        A copy of it is fitted. One that is already fitted is applied as it is, with the options
        that it was fitted under; with `training` it is fitted again.
    channel_axis : int or str, optional
        The axis of the bands. A dimension named "band", "channel" or "variable" needs none.
        Without it, three axes are a volume.
    mask : array, optional
        True or not zero at the pixels to use. The others have no effect on their neighbours.
    spatial : bool, default=False
        First filter the noise, as strongly as it is measured to be, and keep the edges.
    bias_field : bool, default=False
        Estimate a smooth gain together with the centres, as MRI and uneven lighting need.
    smooth : int, default=0
        Average the memberships over the pixels within so many of each; 1 is a box of 3 x 3.
        Up to 100.
    training : array, optional
        A class's code, from 1 to 32,767, at a few pixels and zero elsewhere. The centres are the
        means of up to 255 classes, whatever the model's `n_clusters`.
    spacing : sequence of float, optional
        A voxel's size along each axis. By default a DataArray's coordinates tell, or else all
        are equal.

    Returns
    -------
    Segmentation
        With `labels`, `memberships`, `model`, `bias_field` and `corrected`.

    Examples
    --------
    >>> import numpy as np
    >>> from dfcm import FuzzyCMeans, segment
    >>> halves = np.arange(60) // 30 + np.random.default_rng(0).normal(0, 0.2, (60, 60))
    >>> segment(halves, FuzzyCMeans(2), spatial=True).labels[0, 27:33].tolist()
    [0, 0, 0, 1, 1, 1]
    """
    if not hasattr(model, "_fit_quietly"):
        raise TypeError(f"model must be a dfcm estimator; got {type(model).__name__}.")
    options, layout = Options(spatial, bias_field, smooth), Layout(image, channel_axis)
    values = layout.values
    if mask is not None:
        inside = np.nan_to_num(layout.on_grid(mask, "mask")) != 0
        if not is_lazy(inside) and not inside.any():
            raise ValueError("mask must be true at the pixels to use, and is so at none.")
        values = np.where(inside[..., None], values, values.dtype.type(np.nan))
    pixels = Slabs.of(values, layout.spacing(spacing))

    options, names = options.after(model), layout.band_names
    if model.__sklearn_is_fitted__() and training is None:
        known = getattr(model, "segmentation_", {}).get("bands") or getattr(
            model, "feature_names_in_", []
        )
        if names != list(known) and sorted(names) == sorted(known):
            raise ValueError(f"The bands must be in the fit's order, {list(known)}; got {names}.")
        found = apply_to_image(pixels, model, options)
    else:
        labelled = None
        if training is not None:
            codes = layout.on_grid(training, "training")[..., None]
            labelled = Labelled.of(Slabs.of(codes, pixels.spacing))
        model = clone(model)
        found = fit_image(pixels, model, options.after(model.init), labelled=labelled)
        model.segmentation_["bands"] = names
        if not found.options.uses_neighbors:
            model.findings_ += speckle(found.image, model)
        model._warn(model.findings_)

    labels, memberships = _results(found, is_lazy(values))
    gain = corrected = None
    if found.field:
        gain = _gain(found.field, pixels, is_lazy(values))
        corrected = layout.as_image(values / gain[..., None])
        gain = layout.as_map(gain, "bias_field")
    clusters = found.options.classes or range(model.n_clusters_)
    memberships = layout.as_map(memberships, "membership", clusters)
    return Segmentation(layout.as_map(labels, "cluster"), memberships, model, gain, corrected)


def _results(found: Segmenter, lazy: bool) -> tuple[Any, Any]:
    image, c = found.image, found.model.n_clusters_
    planes = partial(_planes, found.assign, found.options.classes)
    if lazy:  # one task gives both, so computing them together reads the image once
        both = image.lazy(planes, np.float32, (1 + c,), halo=found.reach[0])
        return both[..., 0].astype(np.int32), both[..., 1:]
    labels, memberships = np.empty(image.grid, np.int32), np.empty((*image.grid, c), np.float32)

    def fill(slab: Slab) -> None:
        own, at = found.assign(slab), slice(slab.first_pixel, slab.first_pixel + len(slab.rows))
        labels.reshape(-1)[at] = coded(own.labels, found.options.classes)
        memberships.reshape(-1, c)[at] = own.memberships

    image.map(fill, found.reach[0])
    return labels, memberships


def _planes(assign: Any, classes: tuple[int, ...], slab: Slab) -> Array:
    own = assign(slab)
    planes = np.hstack([coded(own.labels, classes)[:, None], own.memberships], dtype=np.float32)
    return planes.reshape(-1, *slab.values.shape[1:-1], planes.shape[1])


def _gain(field: Field, image: Slabs, lazy: bool) -> Any:
    if not lazy:
        return field.over(0, image.grid[0])
    from dfcm.engine.lazy import stacked, task

    tasks = [task("field", field.over, span.start, span.stop) for span in image.spans]
    return stacked(tasks, [grid_of(span, image.grid) for span in image.spans], np.float32)
