"""Medoids under SciPy's metrics, a function and a precomputed matrix."""

import json
import tracemalloc
from functools import partial

import dask.array as da
import naive
import numpy as np
import pytest
from examples import B, blobs, colours, same_clusters, y
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, load_iris, make_blobs
from sklearn.metrics import adjusted_rand_score

import dfcm
from dfcm import FuzzyCMedoids
from dfcm.kernels.medoids import swap_medoids
from dfcm.report import render

pytestmark = pytest.mark.filterwarnings("error")

IRIS = load_iris().data
FLAGS = ["dice", "hamming", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
NUMBERS = ["braycurtis", "canberra", "chebyshev", "cityblock", "correlation", "cosine", "euclidean"]
NUMBERS += ["jensenshannon", "mahalanobis", "minkowski", "seuclidean", "sqeuclidean"]


def dtw(a, b):
    a, b = (own[own == own].tolist() for own in (a, b))  # shorter series end in NaN
    line = [0.0] + [np.inf] * len(b)
    for x in a:
        above, line = line, [np.inf]
        for k, other in enumerate(b):
            line.append(abs(x - other) + min(above[k], above[k + 1], line[k]))
    return line[-1]


def series():
    """A peak, a trough or two peaks, anywhere in a series of any length."""
    rng, X, classes = np.random.default_rng(0), np.full((60, 14), np.nan), np.arange(60) % 3
    for row, k in zip(X, classes, strict=True):
        length = rng.integers(9, 14)
        row[:length] = rng.normal(0, 0.05, length)
        row[(at := rng.integers(1, length - 4)) : at + 3] += [[3, 0, 0], [-3, 0, 0], [3, 0, 3]][k]
    return X, classes


@pytest.mark.parametrize("metric", NUMBERS + FLAGS)
def test_each_of_scipys_metrics_gives_the_papers_fit(metric):
    rng = np.random.default_rng(0)
    X = 1.0 * (rng.random((150, 24)) < 0.2 + 0.6 * np.eye(3).repeat(8, 1)[y[::2]])
    X, weights = X if metric in FLAGS else np.unique(IRIS, axis=0), rng.uniform(1, 2, 150)
    weights = weights[: len(X)]
    fixed = {
        "seuclidean": {"V": X.var(0, ddof=1)},
        "mahalanobis": {"VI": np.linalg.inv(np.cov(X.T))},
    }
    distances = np.nan_to_num(cdist(X, X, metric, **fixed.get(metric, {})))
    model = FuzzyCMedoids(3, metric=metric, m=1.4, random_state=0).fit(X, sample_weight=weights)
    medoids = model.medoid_indices_
    objective, best = naive.medoid_step(distances, medoids, 1.4, weights)
    assert_array_equal(model.cluster_centers_, X[medoids])
    assert_array_equal(X[best], X[medoids])
    assert model.objective_ == pytest.approx(objective)
    assert_allclose(model.transform(X[:7]), distances[:7, medoids], atol=1e-7)
    assert_allclose(
        model.predict_proba(X), naive.memberships(distances[:, medoids], 1.4), atol=1e-9
    )


@pytest.mark.parametrize("seed", range(10))
def test_no_swap_is_left_that_lowers_the_cost(seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(80, 3)), rng.random(80)
    table, chosen = cdist(X[:50], X), np.zeros(2 + seed, np.intp)
    cost = swap_medoids(table, weights, chosen)
    assert cost == pytest.approx(table[chosen].min(axis=0) @ weights)
    assert cost == pytest.approx(naive.pam(table * weights, chosen))


@pytest.mark.parametrize(
    ("X", "c", "metric"),
    [
        (colours(2500), 8, "cityblock"),
        (load_digits().data, 10, "euclidean"),
        (make_blobs(2500, 10, centers=12, cluster_std=2, random_state=0)[0], 5, "cityblock"),
        (np.random.default_rng(0).normal(size=(2500, 40)), 6, "cosine"),
    ],
)
def test_the_hard_cost_is_within_a_hundredth_of_pams(X, c, metric):
    distances = cdist(X, X, metric)
    medoids = FuzzyCMedoids(c, metric=metric, random_state=0).fit(X).medoid_indices_
    assert distances[medoids].min(axis=0).sum() < 1.01 * naive.pam(distances, range(c))


def test_the_start_is_each_matched_groups_weighted_medoid():
    start = FuzzyCMedoids(3, n_subsets=7, random_state=0).fit(B).start_
    for center, own, counted in zip(
        start.centers, start.global_matrix, start.included, strict=True
    ):
        members, sizes = (k[np.arange(7), own] for k in (start.subset_centers, start.subset_sizes))
        assert_array_equal(center, members[(cdist(members, members) @ (sizes * counted)).argmin()])


def test_the_passes_choose_among_the_candidates_on_all_rows():
    X = colours(60_000)
    model = FuzzyCMedoids(12, metric="manhattan", random_state=0).fit(X)
    assert model.n_iter_ > 1
    first = FuzzyCMedoids(12, metric="manhattan", max_iter=1, random_state=0)
    with pytest.warns(UserWarning, match=r"Raise max_iter\.$"):
        assert model.objective_ <= first.fit(X).objective_
    assert_array_equal(model.cluster_centers_, X[model.medoid_indices_])
    u = model.predict_proba(X)
    assert model.objective_ == pytest.approx((u**model.m_ * model.transform(X)).sum())


def test_no_matrix_of_all_pairs_is_made():
    X, classes, _ = blobs([30_000, 9_000, 400], 3, gap=30)
    tracemalloc.start()
    model = FuzzyCMedoids(3, random_state=0).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(X) ** 2 * 8 / 100
    assert same_clusters(model.labels_, classes)


def test_a_function_gets_whole_rows_with_their_gaps(tmp_path):
    X, classes = series()
    model = FuzzyCMedoids("auto", metric=dtw, random_state=0)
    with pytest.warns(dfcm.ClusteringWarning, match="No row has a value in column 13"):
        assert same_clusters(model.fit_predict(X), classes)
    assert_array_equal(model.cluster_centers_, X[model.medoid_indices_])
    assert adjusted_rand_score(classes, FuzzyCMedoids(3).fit_predict(X[:, :9])) < 0.7
    assert dfcm.metrics.fuzzy_silhouette(model, X) > 0.8
    assert dfcm.evidence(model, X).verdict == "groups"
    assert "Dtw distance" in render(model, X, stabilities=())

    model.save(path := tmp_path / "model.json")
    assert json.loads(path.read_text())["parameters"]["metric"] == {"function": "dtw"}
    with pytest.raises(ValueError, match=r"fitted with the function 'dtw'.*metric=function"):
        dfcm.load(path)
    loaded = dfcm.load(path, metric=dtw)
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert loaded.metric is dtw

    FuzzyCMedoids(3).fit(B).save(path)
    with pytest.raises(ValueError, match="metric must be left out"):
        dfcm.load(path, metric=dtw)


def test_a_function_measures_no_pair_twice():
    pairs = []

    def distance(a, b):
        pairs.append(frozenset([a[0], b[0]]))
        return np.abs(a - b).sum()

    model = FuzzyCMedoids(3, metric=distance, random_state=0).fit(B)
    assert len(pairs) < 1.05 * len({*pairs})
    assert_array_equal(model.labels_, FuzzyCMedoids(3, metric="l1", random_state=0).fit_predict(B))


def test_keywords_reach_the_metric_and_the_file(tmp_path):
    given = {"p": 3, "w": np.array([1, 2.0])}
    model = FuzzyCMedoids(3, metric="minkowski", metric_params=given).fit(B)
    model.save(tmp_path / "model.json")
    expected = cdist(B, model.cluster_centers_, "minkowski", **given)
    assert_allclose(dfcm.load(tmp_path / "model.json").transform(B), expected)

    def weighted(a, b, w):
        return np.abs(a - b) @ w

    for model in (
        FuzzyCMedoids(2, metric=weighted, metric_params={"w": [1, 0]}),
        FuzzyCMedoids(2, metric=partial(weighted, w=[1, 0])),
    ):
        assert same_clusters(model.fit_predict(B[::5]), y[::5] == 1)


@pytest.mark.parametrize("form", [np.asarray, np.float32, partial(da.from_array, chunks=(70, -1))])
def test_a_precomputed_matrix_gives_what_its_metric_does(form, tmp_path):
    model = FuzzyCMedoids(3, metric="precomputed", random_state=0).fit(form(cdist(B, B)))
    direct = FuzzyCMedoids(3, random_state=0).fit(B)
    assert {*model.medoid_indices_} == {*direct.medoid_indices_}
    model.save(tmp_path / "model.json")
    new = dfcm.load(tmp_path / "model.json").transform(cdist(B[:5] + 1, B))
    assert_allclose(new, cdist(B[:5] + 1, B[model.medoid_indices_]))
    assert (dfcm.stability(model, cdist(B, B), n_resamples=2) > 0.95).all()


@pytest.mark.parametrize("p", [2, 10])
def test_a_matrix_of_noise_is_no_evidence(p):
    rng = np.random.default_rng(0)
    for X, verdict in (rng.normal(size=(300, p)), "none"), (B, "groups"):
        model = FuzzyCMedoids(3, metric="precomputed", random_state=0).fit(cdist(X, X))
        assert dfcm.evidence(model, cdist(X, X)).verdict == verdict


def test_a_metric_that_tells_no_rows_apart_is_named():
    with pytest.warns(dfcm.ClusteringWarning, match="only 1 distinct rows for 3 clusters"):
        FuzzyCMedoids(3, metric="jaccard").fit(IRIS)


def test_other_kinds_go_on_from_medoids(tmp_path):
    X = np.where(np.arange(600).reshape(300, 2) % 3 == 0, np.nan, B)
    X = np.c_[X, np.where(np.isnan(X).any(axis=1), 0, np.nan)]  # every row has a gap
    model = FuzzyCMedoids(3, metric="minkowski", metric_params={"p": np.inf}).fit(X)
    assert dfcm.FuzzyCMeans(init=model).fit(X).n_clusters_ == 3
    assert FuzzyCMedoids(init=model, metric="canberra").fit(X)._model.distance_name == "canberra"
    with pytest.raises(ValueError, match="finite numbers or text, and 'p' does not"):
        model.save(tmp_path / "model.json")


def test_rows_with_gaps_go_by_the_values_that_they_have():
    X = np.array([[10, 50], [5, 0], [0, 0]])[y] + 0.1 * B % 0.5
    X[np.arange(0, 300, 2), np.arange(150) % 2] = np.nan
    model = FuzzyCMedoids(3, metric="manhattan", random_state=0).fit(X)
    assert same_clusters(model.labels_[X[:, 0] == X[:, 0]], y[X[:, 0] == X[:, 0]])
    assert model.predict([[np.nan, np.nan]]) == -1


def test_the_automatic_m_and_count():
    assert FuzzyCMedoids(3, random_state=0).fit(B).m_ == 2
    X = make_blobs(2500, 10, centers=12, cluster_std=2, random_state=0)[0]
    model, fuzzy = (FuzzyCMedoids(5, m=m, random_state=0).fit(X) for m in ("auto", 3))
    assert model.m_ < 2
    assert len({*fuzzy.medoid_indices_}) == 5
    assert model.transform(X).min(axis=1).sum() < 0.99 * fuzzy.transform(X).min(axis=1).sum()
    X, classes, _ = blobs([60] * 7, 4)
    assert same_clusters(FuzzyCMedoids("auto", random_state=0).fit_predict(X), classes)


def test_given_centres_become_rows_and_keep_their_order():
    model = FuzzyCMedoids(3, init=[[0, 9], [9, 0], [1, 1]]).fit(B)
    assert y[model.medoid_indices_].tolist() == [2, 1, 0]
    model.cluster_centers_ = model.cluster_centers_[::-1]
    assert y[model.medoid_indices_].tolist() == [0, 1, 2]
    model.cluster_centers_ = model.cluster_centers_ + 1
    assert model.medoid_indices_ is None


@pytest.mark.parametrize(
    ("parameters", "X", "message"),
    [
        ({"metric": "manhatan"}, B, "one of SciPy's.*got 'manhatan'"),
        ({"metric": "mah"}, B, "one of SciPy's"),
        ({"metric": "pdist"}, B, "one of SciPy's"),
        ({"metric_params": 3}, B, "metric_params must be a dict"),
        ({"metric_params": {"q": 3}}, B, "metric_params does not suit"),
        (
            {"metric": "cosine"},
            np.r_[B, [[0, 0]]],
            r"got nan from the metric 'cosine', for the rows.*\[0. 0.\]",
        ),
        ({"metric": lambda a, b: a[0] - b[0]}, B, "not negative"),
        ({"metric": dtw, "checkpoint": "fit.npz"}, B, "holds no code"),
        ({"metric": "precomputed"}, B, r"square.*\(300, 2\)"),
        ({"metric": "precomputed"}, np.eye(9), "similarities"),
        ({"metric": "precomputed"}, np.triu(cdist(B, B)), "only a triangle"),
        ({"metric": "precomputed"}, np.eye(9) - 1, "Negative"),
        ({"metric": "precomputed"}, np.where(np.eye(9), 0, np.nan), "no NaN"),
    ],
)
def test_refusals(parameters, X, message):
    with pytest.raises(ValueError, match=message):
        FuzzyCMedoids(3, **parameters).fit(X)
