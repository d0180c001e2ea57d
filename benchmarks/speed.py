"""dfcm's speed and memory, as ratios to what is timed beside it in the same run."""

import os
import subprocess
import sys
from functools import partial
from tempfile import TemporaryDirectory

import dask.array as da
import dask.dataframe as dd
import files
import numpy as np
import pandas as pd
import scipy.sparse as sp
from datasets import blobs, ellipsoids, fashion, patches, photograph, pixels
from distributed import wait
from harness import (
    HARD_PEERS,
    PEERS,
    heading,
    objective,
    peak_megabytes,
    print_blas,
    row,
    run,
    seconds,
    workers,
)
from scipy.stats import gmean
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, load_iris, make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from dfcm import KMFCM, FuzzyCMeans, GathGeva, PSOFuzzyCMeans, metrics
from dfcm.engine import open_rows
from dfcm.engine.threads import thread_count
from dfcm.fit.refine import piece_totals
from dfcm.models import Euclidean


def clean(n, p, c, seed):
    return f"{n:,} x {p}, {c} blobs", make_blobs(n, p, centers=c, random_state=seed)[0], c


def overlapping(n, p, c, seed):
    return f"{n:,} x {p}, {c} overlapping", blobs(n, p, c, seed, gap=3)[0], c


def photo(name, c, copies=1):
    X = np.tile(photograph(name), (copies, 1)).astype(float)
    return f"{name}.jpg, {len(X):,} x 3, {c}", X, c


REAL = [
    ("Pixels", pixels, [8, 64]),
    ("4 x 4 patches", partial(patches, 4), [32]),
    ("Fashion-MNIST", fashion, [10, 100]),
    ("Its 50 components", partial(fashion, 50), [30]),
]
# No rule was tuned on these.
FURTHER = [
    ("8 x 8 grey patches", partial(patches, 8, grey=True), [16]),
    ("2 x 2 patches", partial(patches, 2), [5, 128]),
    ("Fashion's 200 components", partial(fashion, 200), [20]),
]


def workloads(sets):
    for name, load, counts in sets:
        X = np.ascontiguousarray(load(), np.float32)
        for c in counts:
            yield f"{name}, {len(X):,} x {X.shape[1]}, {c:,}", X, c


def against_k_means(sets, peers, seed):
    """Prints a table, and returns each peer's times over dfcm's."""
    warm = np.random.default_rng(0).random((30_000, 16), np.float32)
    FuzzyCMeans(4).fit(warm)
    for peer in peers.values():
        peer(warm, 4, seed)
    print_blas()
    heading("Data, clusters", "dfcm, ms", "m", "Passes", *(f"{name} / dfcm" for name in peers))
    ratios = []
    for name, X, c in workloads(sets):
        ours, model = seconds(partial(FuzzyCMeans(c, random_state=seed).fit, X), 3)
        ratios.append([seconds(partial(peer, X, c, seed))[0] / ours for peer in peers.values()])
        row(name, ours * 1e3, model.m_, model.n_iter_, *ratios[-1])
    return ratios


def real(seed):
    """Real data in float32: a whole fit with labels, all at their defaults"""
    ratios = against_k_means(REAL + FURTHER, HARD_PEERS, seed)
    row("Geometric mean", "", "", "", *gmean(ratios))


def many_clusters(seed):
    """Time as the count grows"""
    peers = {name: HARD_PEERS[name] for name in ("faiss", "SuperKMeans")}
    against_k_means([("4 x 4 patches", partial(patches, 4), [250, 1000])], peers, seed)


def closeness(seed):
    """What tol="auto" leaves, in % of the objective"""
    peers = {name: HARD_PEERS[name] for name in ("faiss", "KMeans")}
    heading("Data, clusters", "To 20 more passes", *(f"To FCM from {k}' centres" for k in peers))
    for name, X, c in workloads(REAL + FURTHER):
        model = FuzzyCMeans(c, random_state=seed).fit(X)
        fcm = partial(FuzzyCMeans, c, m=model.m_, random_state=seed)
        others = [fcm(init=model.cluster_centers_, max_iter=20, tol=0)]
        others += [fcm(init=peer(X, c, seed)) for peer in peers.values()]
        row(name, *(f"{100 * (model.objective_ / k.fit(X).objective_ - 1):.3f}" for k in others))


def peers(seed):
    """A whole fit at m = 2, against the FCM packages at their defaults"""
    heading("Data", "dfcm, ms", *(f"{name} / dfcm" for name in PEERS), "Objective / best peer's")
    shapes = [
        (100_000, 2, 3),
        (100_000, 32, 2),
        (100_000, 32, 5),
        (100_000, 8, 20),
        (200_000, 16, 10),
        (500_000, 4, 6),
    ]
    cases = [clean(*shape, seed) for shape in shapes]
    cases += [overlapping(100_000, 2, 12, seed), overlapping(150_000, 5, 5, seed)]
    ratios = []
    for name, X, c in [*cases, photo("china", 8), photo("flower", 4)]:
        ours, model = seconds(partial(FuzzyCMeans(c, random_state=seed).fit, X))
        if model.m_ != 2:
            ours, model = seconds(partial(FuzzyCMeans(c, m=2, random_state=seed).fit, X))
        theirs = [seconds(partial(peer, X, c, seed), 0.5) for peer in PEERS.values()]
        best = min(objective(X, centers) for _, centers in theirs)
        ratios.append(min(time for time, _ in theirs) / ours)
        row(name, ours * 1e3, *(t / ours for t, _ in theirs), f"{-model.score(X) / best:.6f}")
    print(
        f"\nAgainst the fastest peer: least {min(ratios):.0f}, geometric mean {gmean(ratios):.0f}"
    )


def k_means(seed):
    """A whole default fit, against scikit-learn's KMeans"""
    heading("Data", "dfcm, ms", "KMeans / dfcm", "m", "Passes")
    shapes = [(10**6, 1, 3), (10**6, 3, 8), (10**6, 16, 4), (2 * 10**6, 16, 10), (10**6, 64, 32)]
    shapes += [(10**6, 2, 256), (10**7, 4, 6), (100_000, 384, 50), (20_000, 768, 20)]
    cases = [partial(clean, *shape, seed) for shape in shapes]
    cases += [partial(overlapping, 10**6, 8, 12, seed), partial(photo, "china", 8, 4)]
    cases += [lambda: ("Digits", load_digits().data, 10), lambda: ("Iris", load_iris().data, 3)]
    for name, X, c in (case() for case in cases):
        ours, model = seconds(partial(FuzzyCMeans(c, random_state=seed).fit, X), most=50)
        theirs, _ = seconds(partial(KMeans(c, random_state=seed).fit, X), most=50)
        row(name, ours * 1e3, theirs / ours, model.m_, model.n_iter_)


def cliffs(seed):
    """Inputs whose cost could run away, each against a plainer one"""
    heading("Work", "Seconds", "Against", "Ratio")
    rng = np.random.default_rng(seed)

    def compare(name, work, other_name, other):
        other()
        took = seconds(work, 3)[0]
        row(name, took, other_name, took / seconds(other)[0])

    X = clean(20_000, 10, 300, seed)[1]
    one = partial(open_rows(X).sum, partial(piece_totals, Euclidean(X[:300], 2.0)))
    for m in 2, "auto":
        fit = partial(FuzzyCMeans(300, m=m, init=X[:300], max_iter=1).fit, X)
        compare(f"init=array, max_iter=1, m={m}; 20,000 x 10, 300", fit, "One pass", one)
    name, X, c = clean(30_000, 8, 3000, seed)
    ours, theirs = (partial(k(c, random_state=seed).fit, X) for k in (FuzzyCMeans, KMeans))
    compare(name, ours, "KMeans", theirs)

    def km(X, c="auto"):
        return partial(KMFCM(c, random_state=seed).fit, X)

    X = blobs(3000, 6, 4, seed)[0]
    for share in 0.1, 0.3:
        holed = np.where(rng.random(X.shape) < share, np.nan, X)
        compare(f"KMFCM, 3,000 x 6, {share:.0%} gaps", km(holed), "No gaps", km(X))
    rare = np.c_[X, np.where(rng.random(3000) < 0.995, np.nan, rng.normal(size=3000))]
    compare("KMFCM(4), a column 99.5% empty", km(rare, 4), "Without it", km(X, 4))
    for p in 100, 500:
        wide, narrow = (blobs(3000, k, 5, seed, gap=12)[0] for k in (p, 10))
        compare(f"KMFCM(5), 3,000 x {p}", km(wide, 5), "10 features", km(narrow, 5))


def one_pass(rows, centers, m=2.0):
    work = partial(rows.sum, partial(piece_totals, Euclidean(centers, m)))
    work()
    return seconds(work, 0.5)[0]


def passes(seed):
    """One pass: against a Lloyd iteration, and other passes against it"""
    heading("Data", "ms", "/ Lloyd", "m = 1.7", "m = 1.2", "5% gaps", "float32", "GB/s", "GFLOP/s")
    rng = np.random.default_rng(seed)
    for n, p, c in [
        (10**6, 3, 8),
        (10**6, 16, 10),
        (200_000, 2, 100),
        (200_000, 64, 32),
        (50_000, 384, 50),
        (20_000, 768, 256),
    ]:
        X = rng.random((n, p))
        V, gaps = X[:c].copy(), np.where(rng.random(X.shape) < 0.05, np.nan, X)
        few, many = (
            seconds(partial(KMeans(c, init=V, max_iter=k, tol=0).fit, X))[0] for k in (1, 11)
        )
        ours = one_pass(open_rows(X), V)
        others = [(X, 1.7), (X, 1.2), (gaps, 2.0), (X.astype("f4"), 2.0)]
        ratios = [one_pass(open_rows(A), V, m) / ours for A, m in others]
        rates = X.nbytes / ours / 1e9, 5 * n * p * c / ours / 1e9
        row(f"{n:,} x {p}, {c}", ours * 1e3, ours / ((many - few) / 10), *ratios, *rates)
    A, X = rng.random((2000, 2000)), rng.random(2**27)
    with open_rows(X.reshape(-1, 64)) as rows:
        read = X.nbytes / seconds(partial(rows.sum, lambda piece: piece.values.max()))[0]
    print(f"\nLimits: {16 / seconds(lambda: A @ A)[0]:.0f} GFLOP/s in BLAS, {read / 1e9:.0f} GB/s")


def predictions(seed):
    """Predictions"""
    from skfuzzy import cmeans_predict

    heading("Work", "dfcm, ms", "Theirs / dfcm")
    for name, X, c in clean(10**6, 3, 8, seed), clean(10**6, 16, 10, seed):
        model, other = FuzzyCMeans(c).fit(X), KMeans(c).fit(X)
        ours = seconds(partial(model.predict_proba, X))[0]
        theirs = seconds(partial(cmeans_predict, X.T, model.cluster_centers_, 2, 0, 1))[0]
        row(f"predict_proba against scikit-fuzzy, {name}", ours * 1e3, theirs / ours)
    for name, A in ("one row", X[:1]), ("a million rows", X):
        ours, theirs = (seconds(partial(e.predict, A), most=2000)[0] for e in (model, other))
        row(f"predict against KMeans, {name}", ours * 1e3, theirs / ours)


def first_fit(seed):
    """The first fit after installing, and the command line"""
    heading("Work", "Seconds", "/ import sklearn.cluster")
    baseline = files.seconds("-c", "import sklearn.cluster", repeat=3)
    code = "import dfcm, numpy; dfcm.FuzzyCMeans(3).fit(numpy.random.randn(100_000, 2))"
    with TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        for name in "First fit, with imports and compilation", "The same in a second process":
            took = seconds(
                partial(subprocess.run, [sys.executable, "-c", code], env=environment), 0
            )[0]
            row(name, took, took / baseline)


def cluster(seed):
    """A LocalCluster with one process for each core"""
    import dask_ml.cluster

    heading("Work", "dfcm, ms", "Ratio")
    X = clean(8 * 10**6, 16, 10, seed)[1]
    V = X[:10].copy()
    threads = one_pass(open_rows(X), V)
    with TemporaryDirectory() as folder, workers(thread_count()):
        da.from_array(X, (250_000, 16)).to_zarr(folder, compute=False).compute(scheduler="threads")
        wait(lazy := da.from_zarr(folder).persist())
        with open_rows(lazy) as rows:
            ours = one_pass(rows, V)
        row("One pass over 1 GB, against threads", ours * 1e3, ours / threads)
        wait(lazy := lazy[: 4 * 10**6].persist())
        ours = seconds(partial(FuzzyCMeans(10, random_state=seed).fit, lazy), 3)[0]
        theirs = seconds(partial(dask_ml.cluster.KMeans(10, random_state=seed).fit, lazy))[0]
        row("A fit of 4,000,000 x 16: dask-ml's KMeans against it", ours * 1e3, theirs / ours)


def swarm(seed):
    """The swarm on a million rows"""
    heading("Work", "Seconds", "Ratio")
    for name, X, c in clean(10**6, 3, 8, seed), overlapping(10**6, 16, 20, seed):
        plain, ours = (
            seconds(partial(k(c, random_state=seed).fit, X))[0]
            for k in (FuzzyCMeans, PSOFuzzyCMeans)
        )
        row(f"PSOFuzzyCMeans against FuzzyCMeans, {name}", ours, ours / plain)


def mixtures(seed):
    """1,000,000 x 10 rows against GaussianMixture: given 8 clusters, and by BIC from 2 to 12"""
    heading("Data", "Estimator", "Count", "Seconds", "Peer / dfcm", "Found", "ARI", "Peer's ARI")
    sets = {
        "Blobs": blobs(10**6, 10, 8, seed),
        "Ellipsoids": ellipsoids(10, 8, seed, n=10**6),
        "Overlapping": blobs(10**6, 10, 8, seed, gap=3.5, imbalance=4),
    }
    for name, (X, y) in sets.items():

        def peer(c, X=X):
            model = GaussianMixture(c, random_state=seed)
            return model.fit_predict(X), model

        def search(X=X):
            return min(map(peer, range(2, 13)), key=lambda found: found[1].bic(X))

        peers = {8: seconds(partial(peer, 8))}
        peers |= {"auto": seconds(search)} if name == "Ellipsoids" else {}
        for c, (theirs, (labels, _)) in peers.items():
            for kind in GathGeva, KMFCM:
                kind(2).fit(X[:500])
                ours, model = seconds(partial(kind(c, random_state=seed).fit, X), 3)
                scores = (adjusted_rand_score(y, own) for own in (model.labels_, labels))
                row(name, kind.__name__, c, ours, theirs / ours, model.n_clusters_, *scores)


def memory(seed):
    """A fit's peak extra memory, beyond its labels"""
    heading("Data", "MB")
    for n in 10**6, 10**7:
        name, X, c = clean(n, 8, 10, seed)
        mixed = pd.DataFrame(X).astype({0: "f4", 1: "i8"})
        for form, A in ("array", X), ("frame", pd.DataFrame(X)), ("frame of mixed types", mixed):
            row(f"{name}, {form}", peak_megabytes(partial(FuzzyCMeans(c).fit, A)) - 4 * n / 1e6)
    sets = [("Pixels", pixels, [256]), ("4 x 4 patches", partial(patches, 4), [256])]
    for name, X, c in workloads([*sets, ("Fashion-MNIST", fashion, [10, 100])]):
        row(name, peak_megabytes(partial(FuzzyCMeans(c, max_iter=2).fit, X)) - 4 * len(X) / 1e6)
    text = documents(100_000, 50_000, 20, seed)
    row(
        "100,000 x 50,000 at 0.1%, 20",
        peak_megabytes(partial(FuzzyCMeans(20, metric="cosine").fit, text)),
    )


def documents(n, p, topics, seed):
    rng = np.random.default_rng(seed)
    own = rng.integers(topics, size=(n, 1)) * 300 + rng.integers(300, size=(n, 20))
    words = np.c_[rng.integers(p, size=(n, 30)), own]
    X = sp.csr_array((np.ones(words.size), words.ravel(), np.arange(n + 1) * 50), (n, p))
    X.sum_duplicates()
    return X


def doors(seed):
    """Every interface, in milliseconds: 1,000,000 x 8 with 6 clusters unless said"""
    heading(
        "Input",
        "fit",
        "predict",
        "predict_proba",
        "transform",
        "metrics",
        "Fit's MB",
        "Objective / n",
    )
    X = clean(10**6, 8, 6, seed)[1]
    rng, frame = np.random.default_rng(seed), pd.DataFrame(X).add_prefix("x")
    fcm = partial(FuzzyCMeans, 6, random_state=seed)

    def measure(name, model, A, **given):
        def finished(method):
            result = method(A)
            return (
                wait(result.persist())
                if "LocalCluster" in name
                else result.persist()
                if hasattr(result, "persist")
                else result
            )

        fit = partial(model.fit, A, **given)
        fit()
        works = [
            fit,
            *(partial(finished, m) for m in (model.predict, model.predict_proba, model.transform)),
        ]
        times = [
            seconds(work, 0.3)[0] * 1e3 for work in [*works, partial(metrics.evaluate, model, A)]
        ]
        row(name, *times, peak_megabytes(fit), model.objective_ / model.cluster_sizes_.sum())

    measure("NumPy", fcm(), X)
    measure("float32", fcm(), X.astype("f4"))
    measure("uint8", fcm(), np.clip(X * 8 + 128, 0, 255).astype("u1"))
    measure("pandas", fcm(), frame)
    measure("m = 1.7", fcm(m=1.7), X)
    measure("m = 1.2", fcm(m=1.2), X)
    measure("5% gaps", fcm(), np.where(rng.random(X.shape) < 0.05, np.nan, X))
    measure("Weights", fcm(), X, sample_weight=rng.uniform(0.5, 1.5, len(X)))
    measure("Cosine", fcm(metric="cosine"), X)
    measure("Noise", fcm(noise="auto"), X)
    measure("Automatic count", FuzzyCMeans("auto", random_state=seed), X)
    measure("PSOFuzzyCMeans", PSOFuzzyCMeans(6, random_state=seed), X)
    measure("KMFCM", KMFCM(random_state=seed), X)
    measure("GathGeva", GathGeva(random_state=seed), X)
    measure(
        "Sparse, 100,000 x 50,000, 20",
        FuzzyCMeans(20, metric="cosine", random_state=seed),
        documents(100_000, 50_000, 20, seed),
    )
    lazy = {"Dask array": da.from_array(X, (125_000, 8)), "Dask frame": dd.from_pandas(frame, 8)}
    for name, A in lazy.items():
        measure(f"{name}, threads", fcm(), A)
    with workers(thread_count()):
        for name, A in lazy.items():
            wait(A := A.persist())
            measure(f"{name}, LocalCluster", fcm(), A)


if __name__ == "__main__":
    run(
        __doc__,
        real,
        many_clusters,
        closeness,
        peers,
        k_means,
        cliffs,
        passes,
        predictions,
        first_fit,
        cluster,
        swarm,
        mixtures,
        memory,
        doors,
    )
