"""Data for the benchmarks: generated, shipped with scikit-learn, or found through DFCM_DATA."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.stats import special_ortho_group
from sklearn import datasets


def blobs(n, p, c, seed, *, gap=8.0, imbalance=1.0):
    """Round clusters of unit variance whose centres are at least `gap` apart."""
    rng = np.random.default_rng(seed)
    centers, width = [], gap * c ** (1 / p) / np.sqrt(p)
    while len(centers) < c:
        center = rng.uniform(-width, width, p)
        if not centers or cdist([center], centers).min() >= gap:
            centers.append(center)
        else:
            width *= 1.01
    shares = imbalance ** rng.random(c)
    y = rng.choice(c, n, p=shares / shares.sum())
    X = rng.standard_normal((n, p))
    X += np.array(centers)[y]
    return X, y


def ellipsoids(p, c, seed, *, n=None, gap=7.0, length=(3, 6)):
    """Elongated, rotated clusters of unequal size, `gap` apart in their own Mahalanobis sense."""
    rng = np.random.default_rng(seed)
    centers, shapes, width = [], [], 5.0
    while len(centers) < c:
        axes = np.r_[rng.uniform(*length), rng.uniform(0.7, 1.5, p - 1)]
        shape, center = special_ortho_group.rvs(p, random_state=rng) * axes, rng.normal(0, width, p)
        squares = [
            (center - v) @ np.linalg.solve((shape @ shape.T + s @ s.T) / 2, center - v)
            for v, s in zip(centers, shapes, strict=True)
        ]
        if min(squares, default=np.inf) >= gap**2:
            centers.append(center)
            shapes.append(shape)
        else:
            width *= 1.02
    sizes = rng.integers(60, 400, c)
    sizes = sizes if n is None else sizes * n // sizes.sum()
    parts = zip(sizes, shapes, centers, strict=True)
    X = np.vstack([rng.standard_normal((size, p)) @ shape.T + v for size, shape, v in parts])
    order = rng.permutation(len(X))
    return X[order], np.repeat(np.arange(c), sizes)[order]


def photograph(name):
    return datasets.load_sample_image(f"{name}.jpg").reshape(-1, 3)


def labelled(*folders):
    """The public sets in these folders of DFCM_DATA, as name: (X, y). None if it is unset."""
    sets = {}
    for folder in folders if "DFCM_DATA" in os.environ else []:
        for path in sorted(Path(os.environ["DFCM_DATA"], folder).iterdir()):
            if path.suffix == ".npz":
                X, y = np.load(path)["X"], np.load(path)["y"]
            else:
                table = pd.read_csv(path).dropna()
                X, y = table.drop(columns="label").to_numpy(), table["label"].to_numpy()
            sets[path.stem] = X.astype(float), np.unique(y, return_inverse=True)[1]
    return sets


def class_means(X, y):
    return np.array([X[y == k].mean(axis=0) for k in np.unique(y)])


def centroid_index(found, true):
    """How many true clusters have no centre, or the other way round, whichever is more."""
    distances = cdist(found, true)
    orphans = len(true) - len(set(distances.argmin(axis=1)))
    return max(orphans, len(found) - len(set(distances.argmin(axis=0))))


def misclassified(labels, y):
    """Rows outside the best one-to-one pairing of clusters and classes."""
    from scipy.optimize import linear_sum_assignment

    table = pd.crosstab(labels, y).to_numpy()
    return int(len(y) - table[linear_sum_assignment(-table)].sum())
