"""Timing, tables and the other packages."""

import argparse
import os
import time
import tracemalloc
import warnings

import numpy as np
from distributed import Client
from threadpoolctl import threadpool_info

from dfcm import FuzzyCMeans


def seconds(work, budget=1.0, most=15):
    """The median time of as many calls as fit in the budget, and the last result."""
    times = []
    while not times or (sum(times) < budget and len(times) < most):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def peak_megabytes(work):
    """The most memory that NumPy, SciPy and numba held during the call, beyond what they had."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def workers(n, **options):
    """A LocalCluster of n processes with one thread each."""
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    return Client(n_workers=n, threads_per_worker=1, **loopback, **options)


def heading(*columns):
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    shown = (f"{x:,.0f}" if isinstance(x, float) and abs(x) >= 100 else x for x in cells)
    print(
        "|",
        " | ".join(f"{x:.3g}" if isinstance(x, float) else str(x) for x in shown),
        "|",
        flush=True,
    )


def run(description, *sections):
    """Run the sections named on the command line, or all."""
    by_name = {section.__name__: section for section in sections}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", metavar="|".join(by_name))
    parser.add_argument("--seed", type=int, default=0, help="draws other data")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    FuzzyCMeans(2).fit(np.random.default_rng(0).normal(size=(10_000, 2)))  # loads the kernels
    for name in options.sections or by_name:
        print(f"\n## {by_name[name].__doc__}")
        by_name[name](options.seed)


def objective(X, centers, m=2.0):
    """FCM's objective at anyone's centres."""
    model = FuzzyCMeans(len(centers), m=m, init=centers, max_iter=1, tol=0).fit(X[:10_000])
    model.cluster_centers_[:] = centers
    return -model.score(X)


def scikit_fuzzy(X, c, seed):
    from skfuzzy import cmeans

    return cmeans(X.T, c, 2, error=0.005, maxiter=1000, seed=seed)[0]  # as in its own examples


def fuzzy_c_means(X, c, seed):
    from fcmeans import FCM

    model = FCM(n_clusters=c, random_state=seed)
    model.fit(X)
    return model.centers


def tribble_clustering(X, c, seed):
    from tribbleclustering import FuzzyCMeans

    return FuzzyCMeans(c, random_state=seed).fit(X).cluster_centers_


PEERS = {
    "scikit-fuzzy": scikit_fuzzy,
    "fuzzy-c-means": fuzzy_c_means,
    "tribble": tribble_clustering,
}


def faiss_k_means(X, c, seed):
    import faiss

    model = faiss.Kmeans(X.shape[1], c, seed=seed)
    model.train(X)
    model.assign(X)
    return model.centroids


def scikit_learn(X, c, seed):
    from sklearn.cluster import KMeans

    return KMeans(c, random_state=seed).fit(X).cluster_centers_


def intelex(X, c, seed):
    from sklearnex.cluster import KMeans

    return KMeans(c, random_state=seed).fit(X).cluster_centers_


def super_k_means(X, c, seed):
    from superkmeans import SuperKMeans

    model = SuperKMeans(c, X.shape[1], seed=seed)
    model.assign(X, centers := model.train(X))
    return centers


#: Each trains, labels every row, and returns its centres.
HARD_PEERS = {
    "faiss": faiss_k_means,
    "KMeans": scikit_learn,
    "intelex": intelex,
    "SuperKMeans": super_k_means,
}


def print_blas():
    """The kernel of each BLAS that is loaded. OPENBLAS_CORETYPE can hold them to an older one."""
    for library in threadpool_info():
        if library["user_api"] == "blas":
            owner = os.path.basename(os.path.dirname(library["filepath"]))
            facts = (library.get(key) for key in ("internal_api", "version", "architecture"))
            print(f"{owner}:", *facts, f"on {library['num_threads']} threads")
