"""Draw docs/picture.png, the README's picture, from generated data."""

import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from dfcm import KMFCM, FuzzyCMeans, plot

rng = np.random.default_rng(1)


def blobs(centers, spread, size):
    return np.concatenate([rng.normal(center, spread, (size, 2)) for center in centers])


def stripe(center, degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return center + rng.normal(0, [1.1, 0.17], (400, 2)) @ [[cos, sin], [-sin, cos]]


turns = np.arange(40) + 0.5
sunflower = 0.72 * turns**0.5 * np.exp(2.39996j * turns)
places = ([-3, 0.3], 75), ([0.8, 3], -10), ([0.6, 0.3], 25), ([1.2, -1.3], 25), ([0, -3.6], -5)
scenes = {
    "Rows can belong to several clusters": (
        FuzzyCMeans(4, m=2, random_state=0),
        blobs([[-2.2, -1.6], [-1.4, 2.2], [1.6, -2.1], [2.2, 1.5]], 0.95, 450),
    ),
    "Many clusters, each with its centre": (
        FuzzyCMeans(40, m=2, random_state=0),
        blobs(np.column_stack([sunflower.real, sunflower.imag]), 0.16, 50),
    ),
    "KM-FCM finds shapes and their number": (
        KMFCM(random_state=0),
        np.concatenate([stripe(*place) for place in places]),
    ),
}

figure = Figure((12, 4.4), layout="constrained")
grid = np.dstack(np.meshgrid(*[np.linspace(-5, 5, 400)] * 2)).reshape(-1, 2)
for ax, (title, (model, X)) in zip(figure.subplots(1, 3), scenes.items(), strict=True):
    colors = plot.cluster_colors(model.fit(X).n_clusters_)
    field = model.predict_proba(grid)
    # The background's steps are contours of the top membership.
    strength = np.floor(6 * field.max(axis=1, keepdims=True)) / 6
    tint = 1 - 0.45 * strength * (1 - colors[field.argmax(axis=1)])
    ax.imshow(tint.reshape(400, 400, 3), extent=(-5, 5, -5, 5), origin="lower")
    ax.scatter(*X.T, s=7, c=(model.predict_proba(X) @ colors).clip(0, 1), lw=0)
    ax.scatter(*model.cluster_centers_.T, s=28, c="white", ec="#1f2933")
    ax.set(title=title, xlim=(-5, 5), ylim=(-5, 5))
    ax.set_axis_off()

figure.savefig(file := io.BytesIO(), dpi=120)
picture = Image.open(file).convert("RGB").quantize(256, Image.Quantize.FASTOCTREE)
picture.save(Path(__file__).parents[1] / "docs" / "picture.png", optimize=True)
