"""The particle swarm and KM-FCM."""

import warnings

import naive
import numpy as np
import pandas as pd
import pytest
from examples import B, blobs, same_clusters, y
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linear_sum_assignment
from sklearn.datasets import load_iris, load_wine

from dfcm import KMFCM, ClusteringWarning, FuzzyCMeans, PSOFuzzyCMeans
from dfcm.engine import open_rows
from dfcm.fit import swarm
from dfcm.models import Euclidean
from dfcm.start.closest_pair import closest_pair_means

pytestmark = pytest.mark.filterwarnings("error")


def errors(labels, classes):
    table = pd.crosstab(labels, classes).to_numpy()
    return len(labels) - table[linear_sum_assignment(-table)].sum()


def test_the_ring_grows_from_the_particle_to_the_swarm():
    fitness = np.array([3, 1, 4, 5, 0, 2.0])
    first, last = (swarm.ring_radius(6, t, 100) for t in (0, 99))
    assert swarm.ring_best(fitness, first).tolist() == [0, 1, 2, 3, 4, 5]
    assert swarm.ring_best(fitness, 1).tolist() == [1, 1, 1, 4, 4, 4]
    assert swarm.ring_best(fitness, last).tolist() == [4] * 6


@pytest.mark.parametrize("variant", ["improved", "basic"])
@pytest.mark.parametrize("seed", range(4))
def test_the_swarm_is_never_worse_than_fcm(variant, seed):
    warnings.filterwarnings("ignore", "There is no evidence")
    X = np.random.default_rng(seed).random((5000, 2)) ** 2
    found = PSOFuzzyCMeans(9, variant=variant, random_state=seed).fit(X).objective_
    assert found <= FuzzyCMeans(9, random_state=seed).fit(X).objective_


@pytest.mark.parametrize("name", ["improved", "basic"])
def test_the_swarm_moves_as_in_the_paper(name):
    X = np.random.default_rng(0).random((400, 2)) ** 2 * [3, 1]
    positions = np.random.default_rng(1).random((7, 6, 2))
    variant, box = swarm.VARIANTS[name]._replace(iterations=9), (X.min(axis=0), X.max(axis=0))
    found = swarm.search(Euclidean(positions[0], 2.0), positions, variant, box, 5, open_rows(X))
    limit = 0.15 * np.ptp(X, axis=0) if name == "improved" else 1
    expected = naive.swarm(X, positions, 9, name == "improved", limit, np.random.default_rng(5))
    assert_allclose(found.objectives, expected, 1e-9)


def test_the_basic_swarm_improves_on_its_start():
    paper = {"variant": "basic", "init": "paper", "refine": False, "m": 2, "random_state": 0}
    history = PSOFuzzyCMeans(3, **paper).fit(B).swarm_history_
    assert history[-1] < 0.2 * history[0]


def test_particles_are_the_subsets_solutions_in_one_order(monkeypatch):
    X, _, _ = blobs([400] * 8, 2)
    seen, search = [], swarm.search
    monkeypatch.setattr(swarm, "search", lambda *a: (seen.append(a[1]), search(*a))[1])
    start = PSOFuzzyCMeans(8, n_subsets=5, random_state=0).fit(X).start_
    (positions,) = seen
    assert_array_equal(positions[0], start.centers)
    for k in range(5):
        assert_array_equal(positions[1 + k], start.subset_centers[k][start.global_matrix[:, k]])
    assert len(positions) == 20
    assert np.median(np.linalg.norm(positions - start.centers, axis=2)) < 1


@pytest.mark.parametrize(("variant", "within"), [("improved", 1.1), ("basic", 4)])
def test_the_swarm_as_published(variant, within):
    X = load_iris().data
    paper = {"init": "paper", "refine": False, "search": "all", "random_state": 0}
    model = PSOFuzzyCMeans(3, variant=variant, **paper).fit(X)
    assert model.n_iter_ == 0
    assert (np.diff(model.swarm_history_) <= 0).all()
    assert model.objective_ == pytest.approx(model.swarm_history_[-1])
    assert 1 <= model.objective_ / FuzzyCMeans(3, tol=1e-9).fit(X).objective_ < within


@pytest.mark.parametrize(("load", "most"), [(load_iris, 7), (load_wine, 20)])
@pytest.mark.parametrize("seed", range(3))
def test_kmfcm_on_iris_and_wine(load, most, seed):
    X, classes = load(return_X_y=True)
    model = KMFCM(random_state=seed).fit(X)
    assert model.n_clusters_ == 3
    assert errors(model.labels_, classes) <= most


def test_kmfcm_says_that_two_is_a_fallback_on_pima(data_dir):
    table = pd.read_csv(data_dir / "uci" / "pima.csv")
    with pytest.warns(ClusteringWarning, match="2 is only a fallback"):
        model = KMFCM(random_state=0).fit(table.drop(columns="label"))
    assert errors(model.labels_, table["label"]) <= 233


def test_kmfcm_finds_parallel_cigars_in_any_units():
    rng = np.random.default_rng(0)
    classes = np.repeat(range(4), [100, 200, 300, 400])
    X = (rng.normal(size=(1000, 2)) * [10, 0.5] + np.c_[0 * classes, 7 * classes]) @ [
        [1, 1],
        [-1, 1],
    ]
    model, units = KMFCM(tol=1e-9, random_state=0).fit(X), np.array([1e-6, 1e9])
    assert same_clusters(model.labels_, classes)
    assert model.merge_path_["n_clusters"] == list(range(31, 1, -1))
    for label, covariance in enumerate(model.covariances_):
        assert_allclose(covariance, np.cov(X[model.labels_ == label].T), rtol=0.25)
    scaled = KMFCM(tol=1e-9, random_state=0).fit(X * units)
    assert_array_equal(scaled.labels_, model.labels_)
    assert_allclose(scaled.cluster_centers_, model.cluster_centers_ * units, 1e-6)
    assert_allclose(scaled.covariances_, model.covariances_ * np.outer(units, units), 1e-6)


@pytest.mark.parametrize("extra", [np.full(300, 0.1), B[:, 0], B @ [2, -1] + 5])
@pytest.mark.parametrize("c", [3, "auto"])
def test_kmfcm_with_a_column_that_adds_nothing(extra, c):
    model = KMFCM(c, random_state=0).fit(np.c_[B, extra])
    assert same_clusters(model.labels_, y)
    assert model.predict_proba(np.c_[B, extra]).max(axis=1).mean() > 0.9


def test_kmfcm_with_fewer_rows_than_features():
    X, classes, _ = blobs([20] * 3, 80, gap=25)
    assert same_clusters(KMFCM(random_state=0).fit(X).labels_, classes)


def test_kmfcm_obeys_a_range():
    X, _, _ = blobs([100] * 8, 2)
    assert KMFCM(range(2, 6), random_state=0).fit(X).n_clusters_ in range(2, 6)


def test_kmfcm_refuses_covariances_that_cannot_fit():
    with pytest.raises(ValueError, match=r"100,000 features would need.*the limit"):
        KMFCM().fit(np.zeros((10, 100_000)))


@pytest.mark.parametrize(
    "option", [{"init": "closest-pair"}, {"init": "k-means++"}, {"distance": "log-determinant"}]
)
def test_kmfcm_options(option):
    assert same_clusters(KMFCM(3, random_state=0, **option).fit(B).labels_, y)


def test_gd_chooses_its_smallest_whether_or_not_it_resolves():
    warnings.filterwarnings("ignore", category=ClusteringWarning)
    resolved = set()
    for seed in range(8):
        model = KMFCM(criterion="gd", random_state=seed).fit(B)
        at = np.argmin(model.merge_path_["gd"])
        assert model.n_clusters_ == model.merge_path_["n_clusters"][at]
        resolved.add(model.merge_path_["resolved"][at])
    assert resolved == {True, False}


def test_closest_pair_groups():
    values = np.array([0, 2, 5, 20, 20.5, 23, 50, 53, 59])[:, None]
    assert_allclose(closest_pair_means(values, 3).ravel(), [63.5 / 3, 7 / 3, 54])


def test_closest_pair_with_too_few_distinct_rows():
    with pytest.warns(ClusteringWarning, match="distinct rows"):
        KMFCM(4, init="closest-pair").fit(B[::100].repeat(20, axis=0))
