"""Telling separate groups from a continuum and from nothing."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from examples import B, blobs
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris, load_wine
from sklearn.metrics import adjusted_rand_score

import dfcm
from dfcm import KMFCM, FuzzyCMeans, GathGeva, PSOFuzzyCMeans, evidence
from dfcm.engine.sample import Sample
from dfcm.kernels.clusters import span_centers
from dfcm.models import HARD, Euclidean
from dfcm.report import render
from dfcm.selection.valleys import valley_density

pytestmark = pytest.mark.filterwarnings("ignore::dfcm.ClusteringWarning")
every_estimator = pytest.mark.parametrize("kind", [FuzzyCMeans, PSOFuzzyCMeans, KMFCM, GathGeva])


def rotated(X):
    return X @ np.linalg.qr(np.random.default_rng(0).normal(size=(X.shape[1],) * 2))[0]


def correlated(rng, shape):
    return rng.normal(size=shape) + 1.5 * rng.normal(size=(shape[0], 1))


def judged(X, c, seed=0, **parameters):
    """The verdict, and whether the fit has warned of no evidence."""
    model = FuzzyCMeans(c, random_state=seed, **parameters).fit(X)
    return evidence(model, X).verdict, "no_evidence" in [found.code for found in model.findings_]


ONE_MODE = {
    "uniform": lambda rng, shape: rng.random(shape),
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "correlated": correlated,
    "log-normal": lambda rng, shape: rng.lognormal(size=shape),
    "scores": lambda rng, shape: rng.integers(1, 6, shape),
    "rounded": lambda rng, shape: (correlated(rng, shape) / 2).round(),
    "log counts": lambda rng, shape: np.log1p(rng.poisson(2, shape)),
    "flags": lambda rng, shape: (rng.random(shape) < 0.04) * 1.0,
}


@pytest.mark.parametrize("name", ONE_MODE)
def test_one_mode_is_seldom_taken_for_groups(name):
    rng, verdicts = np.random.default_rng(0), []
    for p in 1, 2, 3, 10, 60:
        for n, c in (100, 2), (100, 5), (600, 3), (600, 12), (3000, 2), (3000, 4), (3000, 7):
            verdicts.append(judged(ONE_MODE[name](rng, (n, p)), c)[0])
    assert verdicts.count("groups") <= 0.03 * len(verdicts)


@pytest.mark.parametrize("m", ["auto", 1.5])
@pytest.mark.parametrize("p", [2, 3])
@pytest.mark.parametrize("c", [2, 4, 9])
def test_uniform_data_in_few_features_gets_the_warning(p, c, m):
    assert judged(np.random.default_rng(c).random((2000, p)), c, m=m) == ("none", True)


@pytest.mark.parametrize("p", [2, 10, 50])
def test_one_correlated_gaussian_is_a_continuum(p):
    assert judged(correlated(np.random.default_rng(0), (2000, p)), 4) == ("continuum", False)


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_independent_rare_flags_do_not_lower_m(form):
    X = form((np.random.default_rng(0).random((2000, 20)) < 0.03) * 1.0)
    model = FuzzyCMeans(4, random_state=0).fit(X)
    assert (model.m_, evidence(model, X).verdict) == (2, "none")


def test_flags_that_go_together_are_groups():
    rng = np.random.default_rng(0)
    X = (np.arange(600)[:, None] % 3 == np.arange(30) % 3) ^ (rng.random((600, 30)) < 0.1)
    assert judged(X * 1.0, 3) == ("groups", False)


@pytest.mark.parametrize("kind", [FuzzyCMeans, PSOFuzzyCMeans])
@pytest.mark.parametrize("turn", [np.array, rotated])
@pytest.mark.parametrize(("gap", "agreement"), [(6, 0.98), (4, 0.85)])
def test_groups_along_the_axes_are_found_as_if_rotated(kind, turn, gap, agreement):
    X, y = np.random.default_rng(0).normal(size=(2000, 50)), np.arange(2000) % 4
    X[:, :2] += gap * np.c_[y % 2, y // 2]
    model = kind(4, random_state=0).fit(X := turn(X))
    assert evidence(model, X).verdict == "groups"
    assert not model.findings_
    assert adjusted_rand_score(y, model.labels_) > agreement


@pytest.mark.parametrize("c", [2, 3, 8])
def test_groups_in_one_band_show_even_where_each_has_several_centres(c):
    X = np.random.default_rng(0).normal([60, 110, 55, 40], 4, (400, 4)).round()
    X[200:, 3] += 160
    assert judged(X, c) == ("groups", False)


def test_many_overlapping_groups_on_a_grid_show_together():
    X = 4.0 * np.indices((6, 6)).reshape(2, -1).T.repeat(60, axis=0)
    assert judged(X + np.random.default_rng(0).normal(size=X.shape), 36) == ("groups", False)


def test_groups_too_rare_for_a_uniform_sample():
    assert judged(blobs([200_000, 60, 60], 3, gap=30)[0], 3) == ("groups", False)


def test_one_wide_feature_does_not_hide_how_the_others_vary_together():
    assert judged(load_wine().data, 3) == ("continuum", False)


def test_one_feature_gets_a_verdict_but_no_warning():
    assert judged(np.random.default_rng(0).normal(size=(500, 1)), 3) == ("none", False)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_rows_that_lack_the_telling_features_fill_no_valley(metric):
    rng = np.random.default_rng(0)
    X = np.eye(6)[np.arange(900) % 3] * 4 + rng.normal(size=(900, 6))
    X[rng.random(X.shape) < 0.3] = np.nan
    assert judged(X, 3, metric=metric) == ("groups", False)


def test_valleys_under_the_cosine_lie_between_the_means():
    X = blobs([300] * 4, 200, gap=6)[0]
    found = evidence(
        FuzzyCMeans(4, metric="cosine", random_state=0).fit(X - X.mean(0)), X - X.mean(0)
    )
    assert found.valley_density < 0.5
    assert found.p_value < 1e-6


def test_merged_centres_do_not_hide_groups():
    X = 10 * np.eye(50)[np.arange(600) % 20] + np.random.default_rng(0).normal(size=(600, 50))
    assert judged(X, 20, m=2) == ("groups", False)


@every_estimator
def test_any_estimator_in_any_units_and_after_loading(kind, tmp_path):
    X = B * [1, 1000 if kind in (KMFCM, GathGeva) else 1]
    kind(3, random_state=0).fit(X).save(tmp_path / "model.json")
    found = evidence(dfcm.load(tmp_path / "model.json"), X)
    assert (found.verdict, found.n_clusters, found.n_apart) == ("groups", 3, 3)


@pytest.mark.parametrize("kind", [FuzzyCMeans, GathGeva])
def test_a_model_of_one_cluster_is_judged_by_two(kind):
    noise = np.random.default_rng(0).normal(size=(500, 2))
    for X, verdict in (B[:200], "groups"), (noise, "none"):
        found = evidence(kind(1, random_state=0).fit(X), X)
        assert (found.verdict, found.n_clusters) == (verdict, 2)


@pytest.mark.parametrize(
    "form",
    [
        pd.DataFrame,
        sp.csr_array,
        lambda X: da.from_array(X, (40, 4)),
        lambda X: dd.from_pandas(pd.DataFrame(X), 3),
    ],
)
def test_every_kind_of_input_gives_the_same_valleys(form):
    X = blobs([200] * 3, 4, gap=4.5)[0]
    model = FuzzyCMeans(3, random_state=0).fit(X)
    found, expected = evidence(model, form(X)), evidence(model, X)
    assert found.verdict == "groups"
    assert found.valley_density == pytest.approx(expected.valley_density, abs=0.1)


def test_weights_can_make_groups():
    X = np.random.default_rng(0).random((3000, 1))
    model = FuzzyCMeans(2, random_state=0).fit(X)
    assert evidence(model, X, np.where(abs(X[:, 0] - 0.5) < 0.1, 0.2, 1)).verdict == "groups"
    assert evidence(model, X).verdict == "none"


@pytest.mark.parametrize(
    ("X", "sentence"),
    [
        (load_iris().data, "hold separate groups"),
        (correlated(np.random.default_rng(0), (500, 4)), "look like a continuum"),
        (np.random.default_rng(0).random((500, 4)), "<b>There is no evidence"),
    ],
)
def test_the_report_gives_the_verdict(X, sentence):
    assert sentence in render(FuzzyCMeans(3, random_state=0).fit(X), X, title="", n_rows=len(X))


def test_the_report_of_a_model_without_m():
    page = render(GathGeva(random_state=0).fit(B), B, title="", n_rows=len(B))
    assert "hold separate groups" in page
    assert "fuzzifier" not in page


@pytest.mark.parametrize("seed", range(5))
def test_neighbours_are_a_minimum_spanning_tree(seed):
    centers, parents = np.random.default_rng(seed).random((12, 2)), np.empty(12, np.intp)
    span_centers(distances := cdist(centers, centers), parents)
    assert distances[range(12), parents].sum() == pytest.approx(
        minimum_spanning_tree(distances).sum()
    )


def test_uniform_rows_have_no_waist_between_hexagonal_cells():
    across, up = np.indices((5, 6)).reshape(2, -1)
    centers = np.c_[across + up % 2 / 2, up * 0.75**0.5]
    X = np.random.default_rng(0).uniform(-1, 5.5, (100_000, 2))
    sample = Sample(X, np.ones(len(X)), np.arange(len(X)))
    assert valley_density(sample, Euclidean(centers, HARD)) >= 1
