"""PossibilisticFCM, FuzzyCMedoids and MultiPrototypeFCM, beside FuzzyCMeans and their peers."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from datasets import blobs, patches, pixels
from harness import heading, row, run, seconds
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.cluster import SpectralClustering
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from dfcm import FuzzyCMeans, FuzzyCMedoids, MultiPrototypeFCM, PossibilisticFCM


def some(X, n, seed):
    return X[np.random.default_rng(seed).choice(len(X), n, replace=False)].astype(float)


def timed(model, X):
    model.fit(X[:3000])  # loads the kernels
    return seconds(lambda: model.fit(X))[0]


def over_fcm(model, X):
    return timed(model, X) / timed(FuzzyCMeans(model.n_clusters, random_state=0), X)


def outliers(seed):
    """PossibilisticFCM with a tenth of outliers, in a box twice as wide as the clusters"""
    heading("Rows", "Features", "Clusters", "AUC", "Largest move", "FCM's", "Time over FCM's")
    for n, p, c in (2000, 2, 4), (10**6, 2, 10), (2000, 50, 4), (10**6, 50, 10):
        X, is_outlier = blobs(n, p, c, seed, gap=20)[0], np.arange(n) < n // 10
        reach = 2 * np.abs(X).max()
        X[is_outlier] = np.random.default_rng(seed).uniform(-reach, reach, (n // 10, p))
        moves = []
        for kind in FuzzyCMeans, PossibilisticFCM:
            clean, model = (kind(c, random_state=seed).fit(own) for own in (X[~is_outlier], X))
            moves.append(cdist(model.cluster_centers_, clean.cluster_centers_).min(axis=0).max())
        auc = roc_auc_score(is_outlier, -model.predict_typicality(X).max(axis=1))
        row(f"{n:,}", p, c, f"{auc:.3f}", *moves[::-1], over_fcm(model, X))
    heading("Data", "Clusters", "Time over FCM's")
    for name, X, c in real():
        row(name, c, over_fcm(PossibilisticFCM(c, random_state=seed), X))


def real():
    yield "1.1 million pixels x 3", pixels().astype(np.float32), 8
    yield "540,000 patches x 48", patches(4).astype(np.float32), 16


def medoids(seed):
    """FuzzyCMedoids: its hard cost on 5,000 rows, and its time under the Manhattan distance"""
    from kmedoids import fasterpam

    heading("Data", "Metric", "Clusters", "Cost over FasterPAM's", "FasterPAM's time over ours")
    cases = {"pixels": (pixels(), "cityblock"), "patches": (patches(4), "euclidean")}
    cases["overlapping blobs"] = blobs(5000, 20, 15, seed, gap=4)[0], "correlation"
    for name, (X, metric) in cases.items():
        for c in 4, 10, 40:
            X, model = some(X, 5000, seed), FuzzyCMedoids(c, metric=metric, random_state=seed)
            theirs, found = seconds(
                lambda X=X, metric=metric, c=c: fasterpam(
                    squareform(pdist(X, metric)), c, random_state=seed
                )
            )
            ours, cost = timed(model, X), model.transform(X).min(axis=1).sum()
            row(name, metric, c, f"{cost / found.loss - 1:+.2%}", theirs / ours)
    heading("Data", "Clusters", "Time over FCM's")
    generated = (("1 million x " + str(p), blobs(10**6, p, 8, seed)[0], 8) for p in (2, 10, 50))
    for name, X, c in *real(), *generated:
        row(name, c, over_fcm(FuzzyCMedoids(c, metric="manhattan", random_state=seed), X))


def shapes(seed):
    """MultiPrototypeFCM's adjusted Rand index, beside those that are recorded with the sets"""
    folder = Path(os.environ["DFCM_DATA"], "battery")
    sets = pd.read_csv(folder / "peers.csv", index_col="name")
    for name, c in sets.k.items():
        X, y = (np.load(folder / f"{name}.npz")[key] for key in "Xy")
        for column, count in ("given", c), ("auto", "auto"):
            labels = MultiPrototypeFCM(count, random_state=seed).fit_predict(X)
            sets.loc[name, column] = adjusted_rand_score(y[y >= 0], labels[y >= 0])
    heading("Mean of", "Sets", "Count given", "Genie", "Spectral", "Count chosen")
    for kind, part in [*sets.groupby("kind"), ("all", sets)]:
        means = part[["given", "genie", "spectral", "auto"]].mean()
        row(kind, len(part), *(f"{score:.3f}" for score in means))


def spectral(seed):
    """MultiPrototypeFCM's time beside SpectralClustering's with 10 neighbours, on 50,000 rows"""
    heading("Data", "Clusters", "Spectral's time over ours")
    for name, X, c in (
        ("moons x 2", make_moons(50_000, noise=0.1, random_state=seed)[0], 2),
        ("pixels x 3", some(pixels(), 50_000, seed), 8),
        ("blobs x 5", blobs(50_000, 5, 5, seed, gap=6)[0], 5),
    ):
        peer = SpectralClustering(c, affinity="nearest_neighbors", random_state=seed)
        theirs = seconds(lambda peer=peer, X=X: peer.fit(X))[0]
        row(name, c, theirs / timed(MultiPrototypeFCM(c, random_state=seed), X))
    heading("Rows of moons", "Time for a row, over that at 50,000", "Adjusted Rand index")
    first = None
    for n in 50_000, 10**6, 10**7:
        (X, y), model = make_moons(n, noise=0.1, random_state=seed), MultiPrototypeFCM(2)
        each = timed(model.set_params(random_state=seed), X) / n
        row(f"{n:,}", each / (first := first or each), adjusted_rand_score(y, model.labels_))


if __name__ == "__main__":
    run(__doc__, outliers, medoids, shapes, spectral)
