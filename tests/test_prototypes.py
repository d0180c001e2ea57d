"""Many prototypes, joined into clusters of any shape."""

import naive
import numpy as np
import pandas as pd
import pytest
from examples import B, blobs, same_clusters, y
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

import dfcm
from dfcm import FuzzyCMeans, MultiPrototypeFCM
from dfcm.kernels.clusters import join_evenly
from dfcm.selection.joining import normalized_cut

pytestmark = pytest.mark.filterwarnings("error")

RINGS, INNER = make_circles(1200, noise=0.05, factor=0.45, random_state=0)


def spirals(n, arms=2):
    rng, classes = np.random.default_rng(0), np.arange(n) % arms
    turn = np.sqrt(rng.uniform(0.03, 1, n))
    angles = 2 * np.pi * (2 * turn + classes / arms)
    X = 3 * turn[:, None] * np.c_[np.cos(angles), np.sin(angles)]
    return X + rng.normal(0, 0.05, (n, 2)), classes


def embedded(X, classes):
    rng = np.random.default_rng(0)
    return X @ np.linalg.qr(rng.normal(size=(20, 20)))[0][:2] + rng.normal(
        0, 0.03, (len(X), 20)
    ), classes


SHAPES = {
    "rings": (RINGS, INNER),
    "far from the origin": ((RINGS + 1e4).astype(np.float32), INNER),
    "few rows": make_moons(120, noise=0.04, random_state=0),
    "many rows": make_moons(40_000, noise=0.1, random_state=0),
    "uneven": make_moons((1200, 150), noise=0.07, random_state=0),
    "on a grid": (
        (make_moons(9000, noise=0.06, random_state=0)[0] * 12).round(),
        make_moons(9000, random_state=0)[1],
    ),
    "spirals": spirals(2000),
    "many features": embedded(RINGS, INNER),
}


@pytest.mark.parametrize("name", SHAPES)
def test_shapes_that_centres_cannot_follow(name):
    X, classes = SHAPES[name]
    model = MultiPrototypeFCM(2, random_state=0).fit(X[::3])
    model = MultiPrototypeFCM(2, random_state=0).fit(X) if len(X) < 3000 else model
    assert adjusted_rand_score(classes, model.predict(X)) > 0.97


def test_a_rare_far_cluster_is_not_lost():
    X, classes = make_moons(400_000, noise=0.06, random_state=0)
    X, classes = np.r_[X, B[:40] / 9 + 20], [*classes, *[2] * 40]
    model = MultiPrototypeFCM(3, random_state=0).fit(X)
    assert sorted(model.cluster_sizes_) == pytest.approx([40, 200_000, 200_000], abs=5)


def test_overlapping_clusters_are_cut_spectrally():
    X, classes, _ = blobs([700] * 3, 8, gap=3.5)
    best = adjusted_rand_score(classes, FuzzyCMeans(3).fit_predict(X))
    assert adjusted_rand_score(classes, MultiPrototypeFCM(3).fit_predict(X)) > best - 0.08


def test_a_membership_is_the_sum_of_the_prototypes():
    weights = 1.0 + np.arange(1200) % 3
    model = MultiPrototypeFCM(2, n_prototypes=80, random_state=0).fit(RINGS, sample_weight=weights)
    new, prototypes = np.random.default_rng(0).uniform(-2, 2, (500, 2)), model.prototypes_
    u = naive.memberships(naive.squared_distances(new, prototypes), model.m_)
    assert len(prototypes) == 80
    assert_allclose(model.predict_proba(new), u @ np.eye(2)[model.prototype_labels_])
    assert_array_equal(model.predict(new), model.predict_proba(new).argmax(axis=1))

    objective, stepped = naive.step(RINGS, prototypes, model.m_, weights)
    assert model.objective_ == pytest.approx(objective)
    again = MultiPrototypeFCM(init=model, max_iter=1, tol=0).fit(RINGS, sample_weight=weights)
    assert_allclose(again.prototypes_, stepped)
    assert_array_equal(again.prototype_labels_, model.prototype_labels_)


@pytest.mark.parametrize("seed", range(12))
def test_genies_rule(seed):
    rng = np.random.default_rng(seed)
    edges = rng.permutation(np.array([[k, rng.integers(k)] for k in range(1, 40)]))
    sizes, gini, c = np.sort(rng.lognormal(size=40)), rng.uniform(0.1, 0.9), 1 + seed
    join_evenly(edges, sizes.copy(), gini, groups := np.empty(40, np.intp), c)
    assert_array_equal(groups, naive.genie(edges, sizes, c, gini))


def test_the_normalised_cut():
    links = np.array([[4, 2, 1], [2, 0, 0], [1, 0, 3.0]])
    assert normalized_cut(links, np.array([0, 0, 1]), 2) == pytest.approx(1 / 9 + 1 / 4)
    assert normalized_cut(links, np.array([0, 0, 0]), 2) == np.inf


def test_m_follows_the_rows_own_dimension():
    rng = np.random.default_rng(0)
    found = [
        MultiPrototypeFCM(2).fit(rng.random((1500, d)) @ rng.random((d, 12))).m_ for d in (1, 2)
    ]
    assert found == [2, 1.5]
    assert MultiPrototypeFCM(2).fit(rng.random((1500, 12))).m_ < 1.2


def test_the_automatic_count():
    X, classes = np.r_[RINGS, B[:100] / 9 + 3], [*INNER, *[2] * 100]
    model = MultiPrototypeFCM("auto", random_state=0).fit(X)
    assert same_clusters(model.labels_, classes)
    assert model.count_scores_["n_clusters"] == [*range(2, 31)]
    with pytest.warns(dfcm.ClusteringWarning, match="each has become a cluster"):
        assert same_clusters(model.fit_predict(10.0 * y[:, None]), y)


def test_rings_are_groups_and_one_cloud_is_not():
    model = MultiPrototypeFCM(2, random_state=0).fit(RINGS)
    assert dfcm.evidence(model, RINGS).verdict == "groups"
    assert (dfcm.stability(model, RINGS, n_resamples=4) > 0.95).all()
    for X in (
        np.random.default_rng(0).random((1500, 2)),
        np.random.default_rng(0).normal(size=(400, 5)),
    ):
        assert dfcm.evidence(MultiPrototypeFCM(3, random_state=0).fit(X), X).verdict != "groups"


def test_an_outlier_is_not_typical_for_having_a_prototype():
    X = np.r_[B, [[0, 13.0]]]
    rows = dfcm.describe(MultiPrototypeFCM(3, random_state=0).fit(X), X)["typical_rows"]
    assert np.abs((X[[*set().union(*rows)]] + 4) % 8 - 4).max() < 0.7


def test_centres_only_renumber_the_clusters():
    model = MultiPrototypeFCM(3, random_state=0).fit(B)
    model.cluster_centers_ = model.cluster_centers_[[1, 2, 0]]
    assert_array_equal(model.predict(B), np.array([2, 0, 1])[model.labels_])
    assert same_clusters(model.labels_, y)
    with pytest.raises(ValueError, match="only be put in another order"):
        model.cluster_centers_ = model.cluster_centers_ + 1
    with pytest.raises(ValueError, match="centres say nothing"):
        MultiPrototypeFCM(3, init=B[:3]).fit(B)
    with pytest.raises(ValueError, match="n_prototypes must be an integer from 3"):
        MultiPrototypeFCM(3, n_prototypes=2).fit(B)


@pytest.mark.filterwarnings("ignore::dfcm.ClusteringWarning")
def test_the_labelled_sets(data_dir):
    sets = pd.read_csv(data_dir / "battery/peers.csv", index_col="name")
    for name, c in sets.k.items():
        X, classes = (np.load(data_dir / f"battery/{name}.npz")[key] for key in "Xy")
        labels = MultiPrototypeFCM(c, random_state=0).fit_predict(X)
        sets.loc[name, "ours"] = adjusted_rand_score(classes[classes >= 0], labels[classes >= 0])
    shapes = sets.query("kind == 'shape'")
    assert shapes.ours.mean() >= shapes.genie.mean()
    assert sets.ours.mean() > sets.spectral.mean()
