"""Data for the benchmarks: generated, shipped with scikit-learn, or found through DFCM_DATA."""

import gzip
import os
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.distance import cdist
from scipy.stats import special_ortho_group
from sklearn import datasets
from sklearn.decomposition import PCA

PHOTOGRAPHS = "china", "flower"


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


def pixels():
    """Both of scikit-learn's photographs, twice."""
    return np.vstack([photograph(name) for name in PHOTOGRAPHS * 2])


def patches(side, grey=False):
    """Every square of so many pixels a side in both photographs."""
    images = (datasets.load_sample_image(f"{name}.jpg") for name in PHOTOGRAPHS)
    images = [image.mean(axis=2, keepdims=True) if grey else image for image in images]
    squares = [sliding_window_view(image, (side, side), (0, 1)) for image in images]
    return np.vstack([own.reshape(-1, own[0, 0].size) for own in squares])


def fashion(components=None):
    """Fashion-MNIST (Xiao, Rasul and Vollgraf 2017), or its first principal components."""
    folder = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
    with gzip.open(folder / "train-images-idx3-ubyte.gz") as file:
        X = np.frombuffer(file.read(), np.uint8, offset=16).reshape(-1, 784)
    return PCA(components, random_state=0).fit_transform(X) if components else X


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
