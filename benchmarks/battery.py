"""The adjusted Rand index of each estimator's defaults on labelled sets, beside the peers'.

DFCM_DATA names the folder that holds `battery/`. Rows labelled -1 count in no score. mclust runs in
R, so its scores are those that are recorded with the sets.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from harness import heading, row, run
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.mixture import GaussianMixture

from dfcm import KMFCM, FuzzyCMeans, GathGeva

MOST = 12  # clusters, that the peers scan up to


def k_means(X, c, seed):
    if c != "auto":
        return KMeans(c, n_init=10, random_state=seed).fit_predict(X)
    found = (k_means(X, c, seed) for c in range(2, MOST + 1))
    return max(found, key=lambda labels: silhouette_score(X, labels))


def mixture(X, c, seed):
    X = X.astype(float)  # in float32 it fails on wide sets
    counts = range(1, MOST + 1) if c == "auto" else [c]
    models = (GaussianMixture(c, n_init=5, random_state=seed).fit(X) for c in counts)
    return min(models, key=lambda model: model.bic(X)).predict(X)


def ours(kind):
    return lambda X, c, seed: kind(c, random_state=seed).fit_predict(X)


METHODS = {kind.__name__: ours(kind) for kind in (FuzzyCMeans, KMFCM, GathGeva)}
METHODS |= {"KMeans": k_means, "GaussianMixture": mixture}


def scores(seed, automatic):
    folder = Path(os.environ["DFCM_DATA"], "battery")
    sets = pd.read_csv(folder / "peers.csv", index_col="name").query("kind != 'shape'")
    # A count is chosen only where the peers' scan can reach it.
    sets = sets.dropna(subset="auto_kmeans") if automatic else sets
    table = pd.DataFrame(columns=[*METHODS, "mclust"], dtype=float)
    heading("Set", "Kind", *table)
    for name, facts in sets.iterrows():
        X, y = (np.load(folder / f"{name}.npz")[key] for key in "Xy")
        labels = (fit(X, "auto" if automatic else facts.k, seed) for fit in METHODS.values())
        found = [adjusted_rand_score(y[y >= 0], own[y >= 0]) for own in labels]
        table.loc[name] = *found, facts.auto_mclust if automatic else facts.mclust
        row(name, facts.kind, *(f"{score:.3f}" for score in table.loc[name]))
    heading("Mean of", "Sets", *table)
    for kind, part in [*table.groupby(sets.kind), ("all", table)]:
        row(kind, len(part), *(f"{score:.3f}" for score in part.mean()))


def given(seed):
    """With the count given"""
    scores(seed, automatic=False)


def automatic(seed):
    """With the count chosen: KMeans' by the silhouette, and GaussianMixture's by the BIC"""
    scores(seed, automatic=True)


if __name__ == "__main__":
    run(__doc__, given, automatic)
