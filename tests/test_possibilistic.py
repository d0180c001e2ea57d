"""Typicalities, and centres that outliers do not move."""

import naive
import numpy as np
import pytest
from examples import B, blobs, colours, finds_all, same_clusters, y
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from sklearn.preprocessing import normalize, scale

from dfcm import ClusteringWarning, FuzzyCMeans, PossibilisticFCM
from dfcm.models import Possibilistic

pytestmark = pytest.mark.filterwarnings("error")


def scattered(p, c, n, width, seed):
    """Clusters, and the same with a tenth of outliers in a box so many times as wide."""
    clean, _, centers = blobs([n // c] * c, p, seed, gap=20)
    reach = width * np.abs(clean).max()
    outliers = np.random.default_rng(seed).uniform(-reach, reach, (len(clean) // 9, p))
    return np.r_[clean, outliers], np.arange(len(clean) + len(outliers)) >= len(clean), centers


@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-9), (np.float32, 2e-4)])
@pytest.mark.parametrize("m", [1.2, 2.0, 2.7])
@pytest.mark.parametrize("p", [1, 14])
def test_a_pass_is_the_papers(p, m, dtype, error):
    rng = np.random.default_rng(p)
    X, weights = rng.standard_t(3, (700, p)).astype(dtype) * 50 + 9, rng.random(700)
    centers, gammas = X[:5].astype(float), rng.uniform(1, 9, 5) * 1e3 * p
    model = Possibilistic(centers, m, gammas=gammas, b=0.7, ceiling=3e3 * p)
    totals, t = model.totals(X, weights), np.empty((700, 5))
    model.typicalities(X, t)
    objective, stepped, expected = naive.possibilistic_step(
        X.astype(float), centers, m, gammas, 0.7, 3e3 * p, weights
    )
    assert totals.objective == pytest.approx(objective, rel=error)
    assert model.assign(X, weights) == pytest.approx(objective, rel=error)
    assert_allclose(model.updated(totals.sums).centers, stepped, atol=100 * error)
    assert_allclose(t, expected, atol=error)


def test_without_outliers_the_fit_is_the_papers():
    model = PossibilisticFCM(3, typicality_weight=1, tol=1e-10, random_state=0).fit(B)
    fuzzy = FuzzyCMeans(3, random_state=0).fit(B)
    shares, gammas = fuzzy.predict_proba(B) ** 2, model.radii_**2
    assert_allclose(gammas, np.average(fuzzy.transform(B) ** 2, 0, shares), rtol=0.01)
    objective, centers, t = naive.possibilistic_step(B, model.cluster_centers_, 2, gammas, 1)
    assert model.objective_ == pytest.approx(objective)
    assert_allclose(model.cluster_centers_, centers, atol=1e-8)
    assert_allclose(model.predict_typicality(B), t)
    assert_allclose(model.predict_proba(B), naive.memberships(model.transform(B) ** 2, 2))
    assert (np.diff(model.objective_history_) <= 1e-9).all()


@pytest.mark.parametrize("width", [1.5, 3, 30])
@pytest.mark.parametrize(("c", "n"), [(3, 900), (8, 4000), (12, 24_000)])
@pytest.mark.parametrize("p", [2, 50])
def test_outliers_are_ranked_last_and_move_no_centre(p, c, n, width):
    X, is_outlier, centers = scattered(p, c, n, width, seed=c)
    model, clean = (PossibilisticFCM(c, random_state=0).fit(own) for own in (X, X[~is_outlier]))
    assert roc_auc_score(is_outlier, -model.predict_typicality(X).max(axis=1)) > 0.99
    assert cdist(model.cluster_centers_, clean.cluster_centers_).min(axis=0).max() < 1 / 3
    assert finds_all(model, centers)


@pytest.mark.parametrize(("p", "c"), [(2, 8), (2, 12), (50, 8)])
def test_the_noise_cluster_leaves_no_centre_to_scattered_rows(p, c):
    X, is_outlier, centers = scattered(p, c, 6000, 3, seed=1)
    model = FuzzyCMeans(c, noise="auto", random_state=0).fit(X)
    assert cdist(model.cluster_centers_, centers, "chebyshev").min(axis=0).max() < 1 / 3
    assert ((model.labels_ < 0) == is_outlier).mean() > 0.99


@pytest.mark.parametrize("n", [45, 60, 200])
@pytest.mark.parametrize("c", [1, 3])
def test_a_small_wide_cluster_is_no_noise(c, n):
    X = np.r_[np.tile(B[: 100 * c], (3 // c, 1)), np.random.default_rng(n).normal(80, 4, (n, 2))]
    classes = [*np.tile(y[: 100 * c], 3 // c), *[3] * n]
    for model in FuzzyCMeans(c + 1, noise="auto"), PossibilisticFCM(c + 1):
        assert same_clusters(model.fit_predict(X), classes)
    assert model.radii_[-1] == pytest.approx(4 * 2**0.5, rel=0.2)


def test_the_radii_are_those_of_the_clusters_and_not_of_the_start():
    model = PossibilisticFCM(3, random_state=0).fit(B)
    for init in model, B[::100], "k-means++":
        later = PossibilisticFCM(3, init=init, random_state=0).fit(B + 2.5)
        assert_allclose(np.sort(later.radii_), np.sort(model.radii_), rtol=0.02)


@pytest.mark.parametrize(
    ("X", "c"),
    [
        (load_iris().data, 3),
        (scale(load_wine().data), 3),
        (load_digits().data, 10),
        (colours(3000), 8),
    ],
)
def test_centres_stay_apart_where_clusters_overlap(X, c):
    model, fuzzy = (kind(c, random_state=0).fit(X) for kind in (PossibilisticFCM, FuzzyCMeans))
    assert pdist(model.cluster_centers_).min() > 0.85 * pdist(fuzzy.cluster_centers_).min()
    assert adjusted_rand_score(fuzzy.labels_, model.labels_) > 0.85
    assert 0.4 < np.median(model.predict_typicality(X).max(axis=1)) < 0.8


def test_a_weight_that_merges_the_centres_is_named():
    with pytest.warns(ClusteringWarning, match="typicality_weight=4 draws them"):
        PossibilisticFCM(3, typicality_weight=4, random_state=0).fit(scale(load_wine().data))
    assert PossibilisticFCM(3, random_state=0).fit(B).typicality_weight_ == 1


def test_each_cluster_has_its_own_scale_in_any_units():
    X = np.r_[B[:100], 600 + 5 * B[:100]]
    model, small = (PossibilisticFCM(2, random_state=0).fit(X * unit) for unit in (1, 1e-9))
    assert model.radii_[1] / model.radii_[0] == pytest.approx(5, rel=0.1)
    assert_allclose(small.predict_typicality(X * 1e-9), model.predict_typicality(X), atol=1e-4)
    on_the_radius = model.cluster_centers_ + model.radii_[:, None] * [1, 0]
    assert_allclose(model.predict_typicality(on_the_radius).diagonal(), 0.5)
    model.cluster_centers_ = model.cluster_centers_[::-1]
    assert_allclose(model.predict_typicality(on_the_radius[::-1]).diagonal(), 0.5)


def test_directions_gaps_and_equal_rows():
    X, classes = np.random.default_rng(0).normal(9 * np.eye(12)[y[30:270]]), y[30:270]
    model = PossibilisticFCM(3, metric="cosine", random_state=0).fit(X * np.arange(1, 241)[:, None])
    assert same_clusters(model.labels_, classes)
    distances = 1 - normalize(X) @ model.cluster_centers_.T
    assert_allclose(model.predict_typicality(X), 1 / (1 + distances / model.radii_))

    model = PossibilisticFCM(3, random_state=0).fit(B)
    gap, empty = model.predict_typicality([[8, np.nan], [np.nan, np.nan]])
    assert gap.max() > 0.5
    assert np.isnan(empty).all()
    model = PossibilisticFCM(3, random_state=0).fit(np.eye(3)[y])
    assert_allclose(model.predict_typicality(np.eye(3)).max(axis=1), 1)
    assert model.predict_typicality([[0.5, 0.5, 0]]).max() < 1e-6


def test_many_clusters_on_a_sample_and_a_stream():
    X, classes, _ = blobs([250] * 120, 2)
    assert same_clusters(PossibilisticFCM(120, random_state=0).fit_predict(X), classes)
    X, is_outlier, centers = scattered(2, 3, 30_000, 3, seed=0)
    model = PossibilisticFCM(3, random_state=0)
    for batch in np.array_split(np.random.default_rng(0).permutation(X), 10):
        model.partial_fit(batch)
    assert cdist(model.cluster_centers_, centers).min(axis=0).max() < 0.1
    assert roc_auc_score(is_outlier, -model.predict_typicality(X).max(axis=1)) > 0.99
