"""Generated data with known clusters, and ways to compare with them."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.datasets import load_sample_image
from sklearn.metrics import adjusted_rand_score

y = np.repeat([0, 1, 2], 100)
B = np.array([[0, 0], [8, 0], [0, 8.0]])[y] + np.random.default_rng(0).normal(size=(300, 2))
B.flags.writeable = False


def blobs(sizes, p, seed=0, gap=10.0):
    """Rows sorted by class, their classes, and the true centres, at least `gap` apart."""
    rng = np.random.default_rng(seed)
    centers, width = rng.normal(size=(1, p)), gap / np.sqrt(p)
    while len(centers) < len(sizes):
        center = rng.normal(0, width, (1, p))
        if cdist(center, centers).min() >= gap:
            centers = np.r_[centers, center]
        else:
            width *= 1.02
    classes = np.repeat(np.arange(len(sizes)), sizes)
    return centers[classes] + rng.normal(size=(len(classes), p)), classes, centers


def colours(n):
    """So many of a photograph's pixels: a continuum, on which FCM takes many passes."""
    pixels = load_sample_image("china.jpg").reshape(-1, 3)
    return pixels[np.random.default_rng(0).permutation(len(pixels))[:n]].astype(float)


def finds_all(model, centers):
    distances = cdist(model.cluster_centers_, centers)
    return len(set(distances.argmin(0))) == len(set(distances.argmin(1))) == len(centers)


def same_clusters(labels, classes):
    return adjusted_rand_score(classes, np.asarray(labels)) == 1


def counting(array, chunk_rows, loads):
    """A Dask array that appends each block's position to `loads` when it is computed."""
    import dask.array as da

    def load(block, block_id=None):
        loads.append(block_id[0])
        return block

    return da.from_array(array, (chunk_rows, -1)).map_blocks(load, meta=array[:0])
