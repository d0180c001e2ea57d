"""The work that ellipsoids take on gaps and on wide rows, and that their shortcuts are exact."""

from pathlib import Path
from runpy import run_path

import numpy as np
import pytest
from examples import blobs, same_clusters
from numpy.testing import assert_allclose, assert_array_equal

import dfcm
from dfcm import KMFCM, GathGeva
from dfcm.kernels import blocks
from dfcm.models import HARD, Mahalanobis
from dfcm.models.covariances import Features, Shapes

pytestmark = pytest.mark.filterwarnings("ignore::dfcm.ClusteringWarning")


@pytest.fixture
def sweeps(monkeypatch):
    """The shape of the whiteners in each of KM-FCM's sweeps, and its m."""
    seen, sweep = [], blocks.sweep

    def counted(rows, weights, kernel, *args, **outputs):
        if hasattr(kernel, "volumes"):
            seen.append((*kernel.whiteners.shape, kernel.m))
        return sweep(rows, weights, kernel, *args, **outputs)

    monkeypatch.setattr(blocks, "sweep", counted)
    return seen


def model_with_gaps(c, p, m, diagonal, share):
    rng = np.random.default_rng(0)
    X, roots = rng.normal(size=(600, p)), rng.normal(size=(c, p, 2 * p))
    covariances = roots @ roots.mT / p * (np.eye(p) if diagonal else 1)
    held = covariances.sum(axis=1, keepdims=True) if diagonal else covariances
    features = Features(np.ones(p), np.zeros(p))
    shapes = Shapes.of(held, features)
    model = Mahalanobis(X[:c] / 2, m, features=features, shapes=shapes, shrinkage=0.1)
    X[:, 1:][rng.random((len(X), p - 1)) < share] = np.nan
    return model, covariances, X, rng.uniform(0.5, 2, len(X))


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("m", [HARD, 2.0])
@pytest.mark.parametrize(("c", "p", "share"), [(1, 2, 0.5), (11, 4, 0.3), (5, 14, 0.4), (9, 5, 0)])
def test_a_step_with_gaps_is_that_of_one_row_at_a_time(c, p, share, m, diagonal):
    model, covariances, X, weights = model_with_gaps(c, p, m, diagonal, share)
    u = np.empty((len(X), c))
    model.assign(X, None, memberships=u)
    sums = model.totals(X, weights).sums
    moments, stepped = model.filled_moments(sums), model.updated(sums)
    for i, (center, covariance) in enumerate(zip(model.centers, covariances, strict=True)):
        pull, filled = weights * u[:, i] ** m, X - center
        unknown, information, slope = np.zeros((p, p)), np.zeros((p, p)), np.zeros(p)
        for z, w in zip(filled, pull, strict=True):
            has, precision = ~np.isnan(z), np.zeros((p, p))
            precision[np.ix_(has, has)] = np.linalg.inv(covariance[np.ix_(has, has)])
            information += w * precision
            slope += w * precision @ np.nan_to_num(z)
            unknown += w * (covariance - covariance @ precision @ covariance)
            z[:] = covariance @ precision @ np.nan_to_num(z)
        scatter = np.cov(filled.T, aweights=pull, bias=True) + unknown / pull.sum()
        expected = scatter.diagonal()[None] if diagonal else scatter
        assert_allclose(moments.scatters[i], expected, atol=1e-6)
        if np.linalg.matrix_rank(information) == p:
            least_squares = center + np.linalg.solve(information, slope)
            assert_allclose(stepped.centers[i], least_squares, atol=1e-5)


@pytest.mark.parametrize("kind", [KMFCM, GathGeva])
@pytest.mark.parametrize("link", [0, 2])
@pytest.mark.parametrize("empty", [0.98, 0.995])
def test_a_nearly_empty_column_takes_few_more_passes(kind, link, empty):
    X, classes, _ = blobs([3000] * 4, 6, gap=14)
    rng = np.random.default_rng(0)
    X += link * rng.normal(size=(len(X), 1))
    X[rng.random(len(X)) < empty, -1] = np.nan
    model, without = (kind(4, random_state=0).fit(rows) for rows in (X, X[:, :-1]))
    assert model.n_iter_ <= 2 * without.n_iter_ + 5
    for k in range(4):
        own = X[classes == k]
        center = model.cluster_centers_[model.predict([np.nanmean(own, axis=0)])[0]]
        assert center[-1] == pytest.approx(np.nanmean(own[:, -1]), abs=0.3)


@pytest.mark.parametrize("kind", [KMFCM, GathGeva])
def test_columns_that_a_cluster_lacks_take_few_passes(kind):
    X, classes, _ = blobs([300] * 4, 8, gap=20)
    X[np.arange(8) // 2 == classes[:, None]] = np.nan
    model = kind(4, random_state=0).fit(X)
    assert same_clusters(model.labels_, classes)
    assert model.n_iter_ < 15


def test_a_few_values_do_not_make_many_clusters_look_better():
    X, _, _ = blobs([600] * 3, 2, gap=6)
    column = np.where(np.arange(1800) % 30, np.nan, np.random.default_rng(0).normal(size=1800))
    model = KMFCM(random_state=0).fit(np.c_[X, column])
    counts, scores = (model.merge_path_[key] for key in ("n_clusters", "hard_information"))
    assert model.n_clusters_ == counts[np.argmin(scores)] == 3


@pytest.mark.parametrize(("rows", "p"), [(400, 70), (20, 200)])
def test_wide_round_clusters_never_cost_the_square_of_the_features(rows, p, sweeps):
    X, classes, _ = blobs([rows] * 3, p, gap=30)
    model = KMFCM(3, random_state=0).fit(X)
    assert same_clusters(model.labels_, classes)
    assert {lines for _, lines, _, _ in sweeps} == {1}
    assert model.covariances_.shape == (3, p, p)


def test_wide_long_clusters_with_enough_rows_get_their_correlations():
    rng, classes = np.random.default_rng(0), np.arange(2000) % 4
    axes, centers = rng.normal(size=(2, 4, 100))[:, classes]
    X = 1.2 * centers + 2 * axes * rng.normal(size=(2000, 1)) + rng.normal(size=(2000, 100))
    assert same_clusters(KMFCM(4, random_state=0).fit_predict(X), classes)


@pytest.mark.parametrize("p", [3, 70])
def test_diagonal_covariances_are_stored_whole_and_predict_the_same(p, tmp_path):
    X = blobs([100] * 3, p, gap=30)[0]
    model = KMFCM(3, random_state=0).fit(X)
    model.save(tmp_path / "model.json")
    loaded = dfcm.load(tmp_path / "model.json")
    assert loaded._model.shapes.diagonal
    assert loaded._model.to_dict()["covariances"].shape == (3, p, p)
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_rows_move_at_few_of_the_counts_above_the_one_that_is_asked(sweeps):
    model = KMFCM(3, random_state=0).fit(blobs([500] * 3, 4)[0])
    assert model.merge_path_["n_clusters"] == list(range(38, 2, -1))
    assert len({c for c, *_ in sweeps}) < 12


def test_counts_that_promise_nothing_are_not_fitted():
    model = KMFCM(random_state=0).fit(blobs([200] * 5, 6)[0])
    assert model.n_clusters_ == 5
    assert sum(one is not None for one in model.merge_path_["resolved"]) <= 6


@pytest.mark.parametrize(("p", "c", "seed"), [(2, 9, 2139829749), (6, 11, 1483996920)])
def test_long_thin_clusters_that_would_merge_if_round_are_all_found(p, c, seed):
    generators = run_path(Path(__file__).parents[1] / "benchmarks" / "datasets.py")
    X, classes = generators["ellipsoids"](p, c, seed, length=(8, 20))
    model = KMFCM(random_state=11).fit(X)
    assert model.n_clusters_ == c
    assert same_clusters(model.labels_, classes)
