"""How often the defaults are right. Public sets are used where DFCM_DATA names their folder."""

from functools import partial

import numpy as np
from datasets import blobs, centroid_index, class_means, labelled
from harness import PEERS, heading, row, run
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from dfcm import FuzzyCMeans, evidence


def ours(X, c, seed):
    return FuzzyCMeans(c, random_state=seed).fit(X).cluster_centers_


def successes(fit, sets, seed):
    """The share of runs that find every true cluster, with rows shuffled and sorted in turn."""
    found = []
    for k, (X, y) in enumerate(sets):
        order = np.argsort(y) if k % 2 else np.random.default_rng(k).permutation(len(y))
        true = class_means(X, y)
        found.append(centroid_index(fit(X[order], len(true), seed + k), true) == 0)
    return f"{sum(found)}/{len(found)}"


def optimum(seed):
    """Runs with centroid index 0"""
    heading("Data", "dfcm", *PEERS)
    for name, data in labelled("sipu").items():
        runs = 1 if len(data[1]) > 10_000 else 4  # the peers are slow
        theirs = (successes(peer, [data] * runs, seed) for peer in PEERS.values())
        row(name, successes(ours, [data] * 20, seed), *theirs)
    rng = np.random.default_rng(seed)
    for imbalance in 1, 5, 30:
        sets = []
        for k in range(100):
            c, p = rng.integers(2, 50), rng.choice([2, 3, 5, 10, 30, 100])
            n = max(int(10 ** rng.uniform(3, 4.7)), 10 * c * imbalance)
            sets.append(blobs(n, p, c, seed + k, gap=rng.choice([6, 8, 12]), imbalance=imbalance))
        small = [(X, y) for X, y in sets if X.size * y.max() < 1e6][:10]
        theirs = (successes(peer, small, seed) for peer in PEERS.values())
        row(f"Generated, sizes within 1:{imbalance}", successes(ours, sets, seed), *theirs)


def fuzzifier(seed):
    """Wide data: means of ten seeds"""
    heading("Data", "m", "Adjusted Rand index", "At m = 2", "KMeans")
    sets = {
        "Digits": load_digits(return_X_y=True),
        "256 features": blobs(20_000, 256, 30, seed, gap=12),
    }
    for name, (X, y) in sets.items():
        kinds = FuzzyCMeans, partial(FuzzyCMeans, m=2), KMeans
        runs = [
            [kind(y.max() + 1, random_state=seed + k).fit(X) for k in range(10)] for kind in kinds
        ]
        scores = (np.mean([adjusted_rand_score(y, e.labels_) for e in models]) for models in runs)
        row(name, np.median([model.m_ for model in runs[0]]), *scores)


def count(seed):
    """Sets whose true count is found"""
    heading("Data", "Right")
    rng = np.random.default_rng(seed)
    shapes = [
        (rng.integers(30, 300), rng.choice([1, 2, 3, 5, 10, 30]), c) for c in [*range(2, 31)] * 3
    ]
    generated = [blobs(n * c, p, c, seed + n, imbalance=4) for n, p, c in shapes]
    for name, sets in ("sipu", labelled("sipu").values()), ("Generated, 2 to 30 blobs", generated):
        found = [
            FuzzyCMeans("auto", random_state=seed).fit(X).n_clusters_ == y.max() + 1
            for X, y in sets
        ]
        row(name, f"{sum(found)}/{len(found)}")


def one_mode(seed):
    """Verdicts on data with one mode: 100 to 10,000 rows, 1 to 100 features, 2 to 12 clusters"""
    verdicts = "groups", "continuum", "none"
    heading("Data", *verdicts)
    rng = np.random.default_rng(seed)
    kinds = {
        "Uniform": rng.random,
        "Gaussian": rng.standard_normal,
        "Correlated": lambda shape: rng.normal(size=shape) @ rng.normal(size=shape[1:] * 2),
        "Log-normal": lambda shape: rng.lognormal(size=shape),
        "Counts": lambda shape: rng.poisson(3, shape),
    }
    for name, draw in kinds.items():
        found = []
        for k in range(100):
            X = draw((int(10 ** rng.uniform(2, 4)), rng.choice([1, 2, 3, 5, 10, 30, 100])))
            model = FuzzyCMeans(rng.integers(2, 13), random_state=seed + k).fit(X)
            found.append(evidence(model, X).verdict)
        row(name, *map(found.count, verdicts))


if __name__ == "__main__":
    run(__doc__, optimum, fuzzifier, count, one_mode)
