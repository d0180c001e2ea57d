"""The automatic m, count and noise distance; embeddings and text."""

import tracemalloc
import warnings

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from examples import B, blobs, finds_all, same_clusters
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

from dfcm import ClusteringWarning, FuzzyCMeans, PSOFuzzyCMeans

pytestmark = pytest.mark.filterwarnings("error")
both = pytest.mark.parametrize("kind", [FuzzyCMeans, PSOFuzzyCMeans])


@pytest.fixture
def in_doubt():
    warnings.simplefilter("ignore", ClusteringWarning)


@pytest.mark.parametrize("X", [load_iris().data, load_wine().data, scale(load_wine().data)])
def test_m_stays_at_2_where_that_works(X):
    assert FuzzyCMeans(3, random_state=0).fit(X).m_ == 2


def test_digits():
    X, y = load_digits(return_X_y=True)
    model = FuzzyCMeans(10, random_state=0).fit(X)
    assert model.m_ < 2
    assert adjusted_rand_score(y, model.labels_) >= 0.6
    assert pdist(model.cluster_centers_).min() > 10


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_embeddings(metric):
    X, y, _ = blobs([150] * 20, 256, gap=12)
    model = FuzzyCMeans(20, metric=metric, random_state=0).fit(X.astype("f4"))
    assert adjusted_rand_score(y, model.labels_) > 0.99
    assert model.predict_proba(X).max(axis=1).mean() > 0.5


@both
def test_overlapping_classes_in_many_features_keep_distinct_centres(kind):
    rng = np.random.default_rng(0)
    latent = (rng.normal(size=(10, 30))[np.arange(4000) % 10] + rng.normal(size=(4000, 30))) / (
        np.arange(1, 31) ** 0.7
    )
    X = latent @ rng.normal(size=(30, 200)) + rng.normal(size=(4000, 200))
    model = kind(10, random_state=0).fit(X)
    assert model.m_ < 2
    assert pdist(model.cluster_centers_).min() > 0.4 * X.var(axis=0).sum() ** 0.5


@pytest.mark.parametrize("seed", range(8))
def test_centres_stay_distinct_where_a_far_row_held_one_in_the_trial(seed, in_doubt):
    rng = np.random.default_rng(seed)
    X = np.exp(rng.normal(size=(200, 30)) @ rng.normal(size=(30, 30)) / 30**0.5)
    for c in 2, 3:
        codes = {found.code for found in FuzzyCMeans(c, random_state=seed).fit(X).findings_}
        assert not codes & {"too_fuzzy", "close_start"}


@both
@pytest.mark.parametrize(
    ("X", "c"), [(load_digits().data, 10), (blobs([50_000, 150, 150, 150], 5, gap=12)[0], 4)]
)
def test_a_refit_from_the_centres_lowers_m_again(kind, X, c):
    first = FuzzyCMeans(c, random_state=0).fit(X)
    again = kind(c, init=first.cluster_centers_, random_state=1).fit(X)
    assert max(first.m_, again.m_) < 2
    assert (first.labels_ == again.labels_).mean() > 0.98


def test_m_is_not_lowered_to_hold_a_poor_start():
    """Two centres share a blob and one has two blobs, but at m = 2 they slide to their places."""
    centers = np.r_[[[0, 0], [8, 0], [14, 0]], 40 * np.c_[np.arange(9), np.ones(9)]]
    X = centers.repeat(100, axis=0) + np.random.default_rng(0).normal(size=(1200, 2))
    poor = np.r_[[[-1, 0], [1, 0], [11, 0]], centers[3:]]
    model = FuzzyCMeans(12, init=poor, random_state=0).fit(X)
    assert model.m_ == 2
    assert finds_all(model, centers)


@both
@pytest.mark.parametrize("seed", range(4))
def test_a_few_coded_rows_are_not_split_off_at_a_worse_objective(kind, seed):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(768, 8))
    X[:, :4] += 0.8 * rng.normal(size=(768, 1))
    X[:37, 7] = -6
    assert kind(2, random_state=seed).fit(scale(X)).cluster_sizes_.min() > 250


@pytest.mark.parametrize("seed", range(5))
def test_no_seed_gets_stuck_on_weak_topics(seed):
    rng, y = np.random.default_rng(0), np.arange(1000) % 5
    odds = rng.lognormal(0, 0.45, (5, 6000)) / np.arange(20, 6020)
    counts = sp.csr_array(rng.poisson(100 * (odds / odds.sum(axis=1, keepdims=True))[y]))
    X = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
    model = FuzzyCMeans(5, metric="cosine", random_state=seed).fit(X)
    assert adjusted_rand_score(y, model.labels_) >= 0.85


@both
def test_the_count_does_not_run_away_on_long_tight_clusters(kind):
    y = np.repeat(range(4), [500, 400, 250, 100])
    X = np.random.default_rng(0).normal(size=(len(y), 2)) * np.array([[5, 0.1], [0.1, 4]])[y % 2]
    X += np.array([[0, 0], [45, 10], [0, 45], [50, 60]])[y]
    assert same_clusters(kind("auto", random_state=0).fit(X).labels_, y)


@pytest.mark.parametrize("p", [1, 2, 10])
def test_a_continuum_is_not_cut_ever_finer(p, in_doubt):
    rng = np.random.default_rng(0)
    line = rng.random((2000, 1)) + rng.normal(0, 0.002, (2000, p))
    for X in line, rng.normal(size=(2000, p)):
        assert FuzzyCMeans("auto", random_state=0).fit(X).n_clusters_ <= 10


def test_many_overlapping_clusters_are_counted(in_doubt):
    X = 4.0 * np.indices((5, 5)).reshape(2, -1).T.repeat(150, axis=0)
    X += np.random.default_rng(0).normal(size=X.shape)
    assert FuzzyCMeans("auto", random_state=0).fit(X).n_clusters_ == 25


@pytest.mark.parametrize(
    ("X", "counts"), [(load_digits().data, range(8, 13)), (scale(load_wine().data), [3])]
)
def test_the_count_of_a_real_table_does_not_fall_to_2(X, counts, in_doubt):
    assert FuzzyCMeans("auto", random_state=0).fit(X).n_clusters_ in counts


@pytest.mark.parametrize("name", ["a3", "birch1", "d31", "s3", "s4", "unbalance"])
def test_the_count_of_benchmark_sets(data_dir, name, in_doubt):
    X, y = (np.load(data_dir / "sipu" / f"{name}.npz")[key] for key in "Xy")
    assert FuzzyCMeans("auto", random_state=0).fit(X).n_clusters_ == len(set(y))


@pytest.mark.parametrize(("c", "p"), [(2, 2), (3, 1), (7, 5), (17, 2), (30, 3), (12, 40)])
def test_automatic_count(c, p):
    X, _, centers = blobs([60] * c, p, seed=c)
    model = FuzzyCMeans("auto", random_state=0).fit(da.from_array(X, (100, p)))
    assert model.n_clusters_ == c
    assert finds_all(model, centers)
    assert c in model.count_scores_["n_clusters"]


def test_a_range_is_obeyed_and_doubt_is_said():
    with pytest.warns(ClusteringWarning, match="no clear number.*runners-up"):
        model = FuzzyCMeans(range(4, 8), random_state=0).fit(B)
    assert model.count_scores_["n_clusters"] == [4, 5, 6, 7]
    assert model.n_clusters_ in range(4, 8)


def test_a_typo_adds_no_cluster_to_the_count():
    with pytest.warns(ClusteringWarning, match="row 300 "):
        assert FuzzyCMeans("auto", random_state=0).fit(np.r_[B, [[500, 0]]]).n_clusters_ == 3


@pytest.mark.parametrize("p", [2, 50])
@pytest.mark.parametrize("n", [200, 5000])
@pytest.mark.parametrize(("c", "gap"), [(4, 10), (4, 40), ("auto", 10)])
def test_automatic_noise(p, n, c, gap):
    X, _, centers = blobs([n] * 4, p, gap=gap)
    rng = np.random.default_rng(0)
    ways = rng.normal(size=(n, p))
    ways *= np.geomspace(15, 1000, n)[:, None] / np.linalg.norm(ways, axis=1, keepdims=True)
    far = centers[rng.integers(4, size=n)] + ways
    far = rng.permutation(far[np.linalg.norm(far[:, None] - centers, axis=2).min(axis=1) >= 15])
    model = FuzzyCMeans(c, noise="auto", random_state=0).fit(np.r_[X, far[: n // 5]])
    assert (model.labels_[len(X) :] == -1).all()
    assert (model.labels_[: len(X)] == -1).mean() <= 0.01
    assert model.predict_proba(far).sum(axis=1).min() < 0.01
    for noise in None, "auto":
        clean = FuzzyCMeans(4, m=model.m_, noise=noise, random_state=0).fit(X)
        moves = model.cluster_centers_ - clean.cluster_centers_
        assert np.linalg.norm(moves, axis=1).max() < 0.1


@pytest.mark.parametrize("seed", range(8))
def test_outliers_add_no_clusters_to_the_count(seed):
    far = np.random.default_rng(0).normal(size=(40, 50)) * np.geomspace(3, 140, 40)[:, None]
    X = np.r_[blobs([200] * 4, 50)[0], far]
    assert FuzzyCMeans("auto", noise="auto", random_state=seed).fit(X).n_clusters_ == 4


def documents(n, p, topics):
    rng = np.random.default_rng(0)
    y = rng.integers(topics, size=n)
    words = np.c_[rng.integers(p, size=(n, 30)), y[:, None] * 300 + rng.integers(300, size=(n, 20))]
    return sp.csr_array((np.ones(words.size), words.ravel(), np.arange(n + 1) * 50), (n, p)), y


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_text_is_never_made_dense(metric):
    X, y = documents(20_000, 20_000, 5)
    tracemalloc.start()
    model = FuzzyCMeans(5, metric=metric, random_state=0).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert same_clusters(model.labels_, y)
    assert peak < 150e6


def test_dask_arrays_of_sparse_chunks():
    X, y = documents(1500, 2000, 3)
    lazy = da.from_array(sp.csr_matrix(X), (400, 2000), asarray=False)
    model, expected = (FuzzyCMeans(3, metric="cosine", random_state=0).fit(A) for A in (lazy, X))
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-9)
    assert same_clusters(model.labels_, y)
    assert model.predict_proba(lazy).compute().shape == (1500, 3)


@pytest.mark.parametrize("width", [0.25, 0.4])
def test_whole_numbers_are_no_noise(width):
    X, y, centers = blobs([100] * 3, 2)
    X = (centers.round()[y] + width * (X - centers[y])).round()
    assert same_clusters(FuzzyCMeans(3, noise="auto", random_state=0).fit(X).labels_, y)


def test_a_small_wide_cluster_is_no_noise():
    y = np.repeat(range(3), [5000, 5000, 300])
    X = np.random.default_rng(0).normal(size=(len(y), 2)) * np.array([1, 1, 6])[y, None]
    X += np.array([[0, 0], [12, 0], [0, 80]])[y]
    assert same_clusters(FuzzyCMeans(3, noise="auto", random_state=0).fit(X).labels_, y)


def test_a_count_from_few_rows():
    assert FuzzyCMeans("auto").fit(blobs([5, 5, 4], 2, gap=100)[0]).n_clusters_ == 3
    assert FuzzyCMeans("auto", random_state=0).fit(blobs([5] * 10, 2, gap=50)[0]).n_clusters_ == 10
    with pytest.warns(ClusteringWarning, match="only 5 distinct rows"):
        assert FuzzyCMeans("auto").fit(B[::60].repeat(100, axis=0)).n_clusters_ == 5


@pytest.mark.parametrize("seed", range(10))
def test_heavy_tails_and_few_rows_do_not_lower_m(seed):
    rng = np.random.default_rng(seed)
    for X in (
        rng.lognormal(size=(1000, 30)),
        rng.standard_t(3, (1000, 30)),
        rng.normal(size=(40, 30)),
    ):
        with pytest.warns(ClusteringWarning):
            assert FuzzyCMeans(4, random_state=0).fit(X).m_ == 2


@pytest.mark.parametrize("p", [6, 12])
def test_row_z_scores_of_noise_do_not_lower_m(p):
    X = scale(np.random.default_rng(0).normal(size=(2000, p)), axis=1)
    with pytest.warns(ClusteringWarning, match="no evidence"):
        assert FuzzyCMeans(8, random_state=0).fit(X).m_ == 2


def test_even_memberships_under_the_cosine_are_not_silent():
    with pytest.warns(ClusteringWarning, match="no evidence"):
        FuzzyCMeans(8, metric="cosine").fit(np.random.default_rng(0).normal(size=(2000, 30)))
    X, y = documents(4000, 5000, 8)
    model = FuzzyCMeans(8, metric="cosine", random_state=0).fit(X)
    assert same_clusters(model.labels_, y)
    assert model.predict_proba(X).max(axis=1).mean() > 0.5


def test_cosine_with_gaps_descends():
    rng = np.random.default_rng(0)
    X = np.eye(6)[np.arange(300) % 3] * 4 + rng.normal(size=(300, 6))
    X[rng.random(X.shape) < 0.3] = np.nan
    model = FuzzyCMeans(3, metric="cosine", init=rng.random((3, 6)), tol=1e-8).fit(X)
    assert (np.diff(model.objective_history_) < 1e-10).all()


def test_a_malformed_sparse_matrix_is_refused():
    with pytest.raises(ValueError, match="column indices below 2"):
        FuzzyCMeans(3).fit(B).predict(sp.csr_array((np.ones(2), [0, 10**9], [0, 1, 2]), (2, 2)))
