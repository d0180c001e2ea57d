"""A segmented image or volume."""

from typing import Any

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch

from dfcm.arrays import Array
from dfcm.colors import cluster_colors
from dfcm.docstrings import documented
from dfcm.plot.style import FULL, Figure, label_axes, panels

_MOST_IN_LEGEND = 24


@documented
def segmentation(
    labels: Any, original: Any = None, colors: Any = None, *, ax: Any = None
) -> Figure:
    """Each pixel in its cluster's colour. A volume is cut three ways, through its labelled part.

    Parameters
    ----------
    labels : array of int, of 2 or 3 dimensions
        Pixels labelled -1 stay blank. A volume's axes are x, y and z, as in NIfTI.
    original : array, optional
        A picture to show as well: grey, of the same shape, or RGB, with a last axis of 3.
    colors : sequence of Matplotlib colours, optional
        One for each cluster. The default is `cluster_colors`.
    $figure
    """
    labels = np.asarray(labels)
    if labels.ndim not in (2, 3) or labels.dtype.kind not in "iu":
        raise ValueError(
            f"labels must be integers in 2 or 3 dimensions; got {labels.dtype} of shape "
            f"{labels.shape}. Reshape them to the image's shape."
        )
    c = int(labels.max()) + 1
    palette = to_rgba_array(cluster_colors(c) if colors is None else colors)
    if len(palette) < c:
        raise ValueError(f"colors must have one colour for each of {c} clusters.")
    pictures = {} if original is None else {"Original": _shown(np.asarray(original), labels.shape)}
    pictures["Clusters"] = (255 * np.vstack([palette, [0, 0, 0, 0]])).round().astype("u1")[labels]
    if labels.ndim == 2 and np.ndim(original) == 3:
        pictures["Each cluster in its mean colour"] = _averaged(pictures["Original"], labels)
    if labels.ndim == 3:
        cuts = [int(np.median(at)) if len(at) else 0 for at in np.nonzero(labels >= 0)]
        pictures = {
            f"{name}, across {'xyz'[axis]}": volume.take(cut, axis).swapaxes(0, 1)[::-1]
            for name, volume in pictures.items()
            for axis, cut in enumerate(cuts)
        }

    columns = 3 if labels.ndim == 3 else len(pictures)
    tallest = max(picture.shape[0] / picture.shape[1] for picture in pictures.values())
    height = np.clip(FULL / columns * tallest, 1, 10 / labels.ndim) + 0.3
    has_legend = 0 < c <= _MOST_IN_LEGEND
    fig, axes = panels(FULL, height, len(pictures), columns, ax, 0.4 * has_legend)
    if ax is None:  # a picture that fills the height would push its title over the edge
        fig.set_layout_engine("constrained", h_pad=0.12)
    for panel, (title, picture) in zip(axes, pictures.items(), strict=True):
        panel.imshow(picture, interpolation="none")
        panel.set_axis_off()
        label_axes(panel, title=title)
    keys = [Patch(color=palette[k], label=str(k)) for k in range(c * has_legend)]
    style: dict[str, Any] = {"handles": keys, "frameon": False, "fontsize": 9}
    if keys and ax is None:
        fig.legend(loc="outside lower center", ncols=12, **style)
    elif keys:
        axes[-1].legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=4, **style)
    return fig


def _averaged(picture: Array, labels: Array) -> Array:
    groups = labels.ravel().astype(int) + 1
    sums = np.column_stack([np.bincount(groups, band) for band in picture.reshape(-1, 4).T])
    means = sums / np.maximum(np.bincount(groups), 1)[:, None]
    means[0] = 0
    return np.asarray(means.round().astype("u1")[groups].reshape(picture.shape))


def _shown(original: Array, shape: tuple[int, ...]) -> Array:
    """RGBA bytes. Anything but a photograph is stretched over its range, and gaps stay blank."""
    if original.shape not in (shape, (*shape, 3)):
        raise ValueError(
            f"original must have the shape {shape} or {(*shape, 3)}; got {original.shape}."
        )
    rgb = np.broadcast_to(original.reshape(*shape, -1), (*shape, 3))
    known = np.isfinite(rgb).all(axis=-1)
    if (original.dtype != np.uint8 or original.shape == shape) and known.any():
        low, high = np.percentile(rgb[known].astype(float), [0.5, 99.5])
        rgb = 255 * np.clip((rgb - low) / (high - low or 1), 0, 1)
    return np.concatenate([np.nan_to_num(rgb), 255 * known[..., None]], axis=-1).astype("u1")
