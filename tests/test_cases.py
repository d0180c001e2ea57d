"""Inputs on which fuzzy clustering tends to go wrong, for every estimator."""

import copy
import tracemalloc
import warnings

import dask.array as da
import dask.dataframe as dd
import naive
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from examples import B, blobs, counting, finds_all, same_clusters, y
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from dfcm import KMFCM, ClusteringWarning, FuzzyCMeans, GathGeva, PSOFuzzyCMeans, load

pytestmark = pytest.mark.filterwarnings("error")
euclidean = pytest.mark.parametrize("kind", [FuzzyCMeans, PSOFuzzyCMeans])


WITH_M = [FuzzyCMeans, PSOFuzzyCMeans, KMFCM]
with_m = pytest.mark.parametrize("fit", WITH_M, indirect=True)


@pytest.fixture(params=[*WITH_M, GathGeva])
def fit(request):
    def fit(X, c=3, weights=None, **parameters):
        return request.param(c, **{"random_state": 0, **parameters}).fit(X, sample_weight=weights)

    return fit


def assert_clusters_of_b(model, rows=slice(300)):
    assert same_clusters(np.asarray(model.labels_)[rows], y[rows])
    assert pdist(model.cluster_centers_[:, :2]).min() > 7


def test_three_blobs(fit):
    model = fit(B)
    assert_clusters_of_b(model)
    usual = 0.952 if model.m_ else 1  # a mixture's memberships are probabilities
    assert model.predict_proba(B).max(axis=1).mean() == pytest.approx(usual, abs=0.003)
    assert model.score(B) == pytest.approx(-model.objective_, rel=1e-12)
    assert_array_equal(model.predict(B), model.labels_)
    assert_array_equal(model.cluster_sizes_, 100)


def test_centres_do_not_pile_up(fit):
    X, _, centers = blobs([40] * 25, 8)
    assert finds_all(fit(X, 25), centers)


def test_wide_data_keeps_its_clusters(fit):
    centers = 10 * np.eye(50)[:20]
    X = centers[np.arange(600) % 20] + np.random.default_rng(0).normal(size=(600, 50))
    model = fit(X, 20)
    assert finds_all(model, centers)
    assert model.predict_proba(X).max(axis=1).min() > 0.5


@euclidean
@pytest.mark.parametrize("given_start", [False, True])
def test_a_collapse_names_an_m_that_works(kind, given_start):
    centers = 10 * np.eye(50)[:20]
    X = centers[np.arange(600) % 20] + np.random.default_rng(0).normal(size=(600, 50))
    with pytest.warns(ClusteringWarning, match="m=2 is too fuzzy") as caught:
        model = kind(20, m=2, random_state=0, **{"init": centers} if given_start else {}).fit(X)
    assert model.m_ == 2
    advised = float(str(caught[0].message).split("m=")[2].split()[0])
    assert finds_all(kind(20, m=advised, random_state=0).fit(X), centers)


@pytest.mark.filterwarnings("ignore::dfcm.ClusteringWarning")
@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize(("scale", "m"), [(1, 1.001), (1000, 1.01), (1, 10)])
@with_m
def test_nothing_overflows(fit, scale, m, dtype):
    X = (B * scale).astype(dtype)
    model = fit(X, m=m)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1, 1e-6)
    assert same_clusters(model.labels_, y)


@pytest.mark.parametrize(
    "X", [B * 1e-8, B * 1e12, B + 1e9, (B * 1e-25).astype("f4"), (B * 1e25).astype("f4")]
)
def test_units_do_not_matter(fit, X):
    assert_allclose(fit(X).predict_proba(X), fit(B).predict_proba(B), atol=1e-4)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"c": 0}, "n_clusters must be an integer from 1.*got 0"),
        ({"c": 2.5}, "got 2.5"),
        ({"c": 10**6}, "to 10,000.*got 1000000"),
        ({"c": []}, "at least one count"),
        ({"init": np.zeros((2, 2))}, r"\(3, 2\); got \(2, 2\)"),
        ({"init": "best"}, "'k-means\\+\\+'.*got 'best'"),
        ({"tol": -1}, "at least 0 or 'auto'; got -1"),
        ({"n_subsets": 60, "c": 9}, "Each subset needs"),
        ({"weights": np.r_[-1, np.ones(299)]}, "not negative; got -1"),
        ({"weights": np.r_[np.nan, np.ones(299)]}, "finite.*got nan"),
        ({"weights": np.ones(7)}, r"each of 300 rows; got shape \(7,\)"),
        ({"weights": np.zeros(300)}, "weight above zero"),
    ],
)
def test_bad_parameters_give_the_rule_and_the_value(fit, bad, message):
    with pytest.raises(ValueError, match=message):
        fit(B, **bad)


@with_m
@pytest.mark.parametrize("m", [0.8, 1, np.nan])
def test_a_bad_m_gives_the_rule_and_the_value(fit, m):
    with pytest.raises(ValueError, match=f"m must be a number above 1.*got {m}"):
        fit(B, m=m)


def test_bad_data(fit):
    for scale in 1e-200, 1e200:
        with pytest.raises(ValueError, match="Rescale it"):
            fit(B * scale)
    with pytest.raises(ValueError, match=r"n_samples=2.*n_clusters=3"):
        fit(B[:2])
    with pytest.raises(ValueError, match="column 'name' is"):
        fit(pd.DataFrame({"x": B[:, 0], "name": "a"}))
    with pytest.raises(ValueError, match="n_samples=0"):
        fit(da.from_array(B)[da.zeros(300, dtype=bool)])


@pytest.mark.parametrize("repeats", [1, 400])
@pytest.mark.parametrize("lazy", [False, True])
def test_infinity_names_the_column(fit, repeats, lazy):
    frame = pd.DataFrame(np.tile(B, (repeats, 1)), columns=["age", "income"])
    model = fit(frame)
    frame.iloc[5, 1] = np.inf
    with pytest.raises(ValueError, match="column 'income' has inf"):
        fit(dd.from_pandas(frame, npartitions=3) if lazy else frame)
    with pytest.raises(ValueError, match="column 'income' has inf"):
        model.predict(frame)


@pytest.mark.parametrize("points", [[[0, 0], [1, 1.0]], [[3, 3], [3, 3.0]]])
def test_too_few_distinct_rows(fit, points):
    X = np.repeat(points, 50, axis=0)
    with pytest.warns(ClusteringWarning, match="distinct rows"):
        model = fit(X)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_a_row_on_a_centre(fit):
    model = fit(B)
    assert_allclose(model.predict_proba(model.cluster_centers_), np.eye(3), atol=1e-12)


@pytest.mark.parametrize(
    "form",
    [
        np.array,
        lambda X: np.ma.array(np.nan_to_num(X, nan=1e6), mask=np.isnan(X)),
        lambda X: pd.DataFrame(X).convert_dtypes(),
        lambda X: pd.DataFrame(X).astype(object).where(~np.isnan(X), pd.NA),
        lambda X: da.ma.masked_invalid(da.from_array(X, 70)),
    ],
)
def test_gaps(fit, form):
    X = B.copy()
    X[105, 1] = X[::20] = np.nan
    model = fit(form(X))
    assert_clusters_of_b(model, np.arange(300) % 20 > 0)
    assert_array_equal(np.asarray(model.labels_)[::20], -1)
    assert np.isnan(np.asarray(model.predict_proba(form(X)))[::20]).all()


@with_m
def test_many_gaps(fit):
    X, _, centers = blobs([300] * 4, 10)
    X[np.random.default_rng(0).random(X.shape) < 0.2] = np.nan
    model = fit(X, 4, m=2, tol=1e-8)
    assert finds_all(model, centers)
    variances = getattr(model._model, "variances", None)
    expected = naive.fit(X, model.cluster_centers_, 2, steps=30, variances=variances)
    assert_allclose(
        model.cluster_centers_, expected, atol=0.2 if isinstance(model, KMFCM) else 1e-6
    )


def test_mostly_empty_rows(fit):
    X = np.full((300_000, 2), np.nan)
    X[::1000] = B
    assert same_clusters(fit(X).labels_[::1000], y)


@pytest.mark.parametrize(("repeats", "typo"), [(1, 100), (1, 1e6), (1, -1e30), (500, 1e5)])
def test_one_typo_is_named_and_is_no_cluster(fit, repeats, typo):
    X = np.r_[np.tile(B, (repeats, 1)), [[typo, 0]]]
    with pytest.warns(ClusteringWarning, match=f"row {len(X) - 1} "):
        model = fit(X)
    assert_clusters_of_b(model)
    assert_allclose(model.cluster_centers_, fit(B).cluster_centers_, atol=0.02)


def test_a_large_typo_hides_no_smaller_one(fit):
    X = np.tile(B, (100, 1))
    X[[10, 20, 9000]] = [1e12, 0], [0, 1e4], [-1e5, 0]
    with pytest.warns(ClusteringWarning, match="rows 10, 20, 9000 "):
        assert_clusters_of_b(fit(X), slice(21, 300))


@with_m
def test_noise_is_not_dressed_up_as_clusters(fit):
    X = np.random.default_rng(0).normal(size=(2000, 30))
    with pytest.warns(ClusteringWarning, match="no evidence of clusters"):
        model = fit(X, 8)
    assert model.m_ == 2
    assert_allclose(model.predict_proba(X), 1 / 8, atol=0.02)


def test_integers_are_not_copied_to_floats():
    image = np.random.default_rng(0).integers(0, 256, (4_000_000, 3), np.uint8) // 100 * 100
    model = FuzzyCMeans(27, random_state=0)
    expected = model.fit(image.astype(float)).cluster_centers_
    tracemalloc.start()
    centers = model.fit(image).cluster_centers_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(centers, expected)
    assert peak < image.size * 8 / 2


def test_labels_are_the_same_for_any_seed(fit):
    assert len({fit(B, random_state=seed).labels_.tobytes() for seed in range(10)}) == 1


def test_no_side_effects(fit):
    X, state = B.copy(), np.random.get_state()[1].copy()  # noqa: NPY002
    model = fit(X)
    before, batch = copy.deepcopy(model), model.predict_proba(X)
    assert_array_equal(np.vstack([model.predict_proba(X[[j]]) for j in range(300)]), batch)
    assert_array_equal(model.cluster_centers_, before.cluster_centers_)
    assert_array_equal(X, B)
    assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


def test_weights_are_repeated_rows(fit):
    weights = np.arange(300) % 3
    # Repeated rows are more evidence than heavy ones, so a structure's choice may differ.
    # They also look like a very fine grid, whose step adds a little to a mixture's variances.
    given, atol = ({}, 1e-7) if fit(B).m_ else ({"covariance_type": "full"}, 1e-6)
    given["tol"] = 1e-9
    weighted, repeated = fit(B, weights=weights, **given), fit(B.repeat(weights, 0), **given)
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_, atol=atol)
    assert weighted.objective_ == pytest.approx(repeated.objective_, rel=atol)


def test_non_convergence_says_what_to_change(fit):
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model = fit(B, init=[[1, 1], [5, 2], [1, 4]], max_iter=1, tol=1e-9)
    assert not model.converged_


@pytest.mark.parametrize(
    "form",
    [
        lambda: (X := da.from_array(np.r_[B, B + 100], 70))[X[:, 0] < 50],
        lambda: da.from_array(B, (50, 1)),
        lambda: da.from_array(B, ((0, 100, 0, 200, 0), 2)),
        lambda: dd.from_pandas(pd.DataFrame(np.r_[B, B + 100], columns=["a", "b"]), 7).query(
            "a < 50"
        ),
    ],
)
@pytest.mark.parametrize("weights", [None, 1.0 + np.arange(300) % 3])
def test_awkward_dask_input(fit, form, weights):
    model, expected = fit(form(), weights=weights), fit(B, weights=weights)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-9)
    assert_array_equal(model.labels_.compute(), expected.labels_)
    assert_allclose(model.predict_proba(form()).compute(), expected.predict_proba(B), atol=1e-9)


def test_frames_keep_their_index(fit):
    frame = dd.from_pandas(pd.DataFrame(B, np.arange(300) * 7, ["a", "b"]), 4)
    model = fit(frame)
    for result in model.labels_, model.predict_proba(frame), model.transform(frame):
        assert_array_equal(result.compute().index, np.arange(300) * 7)


def test_each_block_is_loaded_once(fit):
    loads = []
    X = counting(B, 50, loads)
    fit(X, weights=abs(X[:, 0]))
    assert sorted(loads) == list(range(6))


def test_a_flag_column_does_not_take_over(fit):
    for share in 0.5, 0.05:
        flag = np.random.default_rng(0).random(300) < share
        assert same_clusters(fit(np.c_[B, flag]).labels_, y)


@pytest.mark.parametrize("kind", [FuzzyCMeans, KMFCM])
@pytest.mark.parametrize("seed", range(3))
def test_whole_numbers_add_no_clusters(kind, seed):
    X = blobs([700] * 3, 2, seed)[0].round()
    assert kind("auto", random_state=seed).fit(X).n_clusters_ == 3


@pytest.mark.filterwarnings("ignore::dfcm.ClusteringWarning")
def test_a_few_heavy_rows_add_no_clusters():
    X, weights = blobs([1000] * 3, 2)[0], np.random.default_rng(0).zipf(2.0, 3000)
    assert KMFCM(random_state=0).fit(X, sample_weight=weights).n_clusters_ <= 4


def test_an_empty_column_is_named_and_a_nearly_empty_one_is_not_lost(fit):
    with pytest.warns(ClusteringWarning, match="No row has a value in column 2 "):
        assert_clusters_of_b(fit(np.c_[B, np.full(300, np.nan)]))
    X = np.c_[np.tile(B, (200, 1)), np.full(60_000, np.nan)]
    X[[5, 105, 205], 2] = 1000
    assert_allclose(fit(X).cluster_centers_[:, 2], 1000)


def test_a_huge_constant_column(fit):
    assert_clusters_of_b(fit(np.c_[B, np.full(300, 1.7e18)]))
    assert same_clusters(fit(np.c_[B, np.full(300, 1.7e18)][::5]).labels_, y[::5])


def test_a_few_equal_far_rows_are_a_cluster_and_are_pointed_out(fit):
    with pytest.warns(ClusteringWarning, match="handful of rows make up cluster 3"):
        model = fit(np.r_[B, np.tile([100, 100], (5, 1))], 4)
    assert_array_equal(model.cluster_sizes_, [100, 100, 100, 5])


def test_a_typo_among_uneven_weights(fit):
    weights = np.random.default_rng(0).lognormal(size=301)
    weights[300] = 10 * np.median(weights)
    with pytest.warns(ClusteringWarning, match="row 300 "):
        assert_clusters_of_b(fit(np.r_[B, [[1000, 0]]], weights=weights))


@pytest.mark.parametrize("weight", [1e40, 1e-50])
def test_float32_at_the_ends_of_its_range(fit, weight):
    model = fit(B.astype("f4"), weights=np.full(300, weight))
    assert model.objective_ / weight == pytest.approx(fit(B).objective_, rel=1e-5)
    assert_allclose(model.predict_proba(np.float32([[9.97e36, 0]])).sum(), 1, 1e-6)


def test_a_failed_refit_leaves_the_model_whole(fit):
    model = fit(B)
    with pytest.raises(ValueError, match="inf"):
        model.fit(np.full((9, 5), np.inf))
    assert same_clusters(model.predict(B), y)


@pytest.mark.parametrize("repeats", [1, 300])
def test_typos_in_one_column_do_not_shield_each_other(fit, repeats):
    X = np.tile(B, (repeats, 1))
    X[[5, 150, 250], 0] = 1e4, 1.2e4, 1.4e4
    with pytest.warns(ClusteringWarning, match="rows 5, 150, 250 "):
        assert_clusters_of_b(fit(X), slice(6, 150))


def test_typos_in_a_tenth_of_a_small_table(fit):
    X = B[::10].copy()
    X[[1, 12, 25], [0, 1, 0]] = 999, 999, -999
    with pytest.warns(ClusteringWarning, match="rows 1, 12, 25 "):
        assert_array_equal(fit(X).cluster_sizes_, 9)


def test_rare_counts_and_a_small_scattered_cluster_are_no_typos(fit):
    warnings.simplefilter("ignore", ClusteringWarning)
    rng = np.random.default_rng(0)
    assert not len(fit(rng.poisson(0.05, (300, 5)), 4).stray_rows_)
    X = np.r_[blobs([2000] * 2, 20)[0], rng.normal(200, 15, (40, 20))]
    assert sorted(fit(X).cluster_sizes_) == [40, 2000, 2000]


def test_rows_without_a_direction_are_not_passed_over_in_silence():
    with pytest.warns(ClusteringWarning, match="only 1 distinct rows"):
        FuzzyCMeans(2, metric="cosine").fit(np.zeros((50, 4)))


def test_assigned_centres_are_used_and_saved(fit, tmp_path):
    model = fit(B)
    expected, shifted = model.predict_proba(B), model.cluster_centers_ + 5
    model.cluster_centers_ = shifted.tolist()
    model.save(tmp_path / "model.json")
    for each in model, load(tmp_path / "model.json"), copy.deepcopy(model):
        assert_array_equal(each.cluster_centers_, shifted)
        assert_allclose(each.predict_proba(B + 5), expected, atol=1e-9)


def test_centres_assigned_in_another_order_renumber_the_clusters(fit):
    model, order = fit(B), [2, 0, 1]
    expected = model.predict_proba(B)[:, order]
    model.cluster_centers_ = model.cluster_centers_[order]
    assert_allclose(model.predict_proba(B), expected, atol=1e-12)


def test_assigned_centres_are_directions_under_the_cosine():
    model = FuzzyCMeans(2, metric="cosine", random_state=0).fit(B[100:])
    model.cluster_centers_ = [[0, 7], [3, 0]]
    assert_allclose(model.transform([[0, 2]]), [[0, 1]], atol=1e-12)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("cluster_centers_", np.zeros((2, 2)), r"cluster_centers_ must have the shape.*\(3, 2\)"),
        ("cluster_centers_", np.full((3, 2), np.nan), "NaN"),
        ("m_", 1.5, "m_ follows from the fit"),
    ],
)
def test_an_assignment_that_cannot_be_used_fails(fit, name, value, message):
    model = fit(B)
    with pytest.raises((ValueError, AttributeError), match=message):
        setattr(model, name, value)
    assert_array_equal(model.predict(B), model.labels_)


@pytest.mark.parametrize("form", [np.array, sp.csr_array, lambda X: da.from_array(X, 500)])
@pytest.mark.parametrize("search", ["subsets", "all"])
def test_given_centres_seed_the_swarm(form, search):
    X, _, centers = blobs([200] * 6, 2, gap=20)
    X[1000:] += 200  # no step of FCM leads a second centre of this cluster away
    centers[5] += 200
    given = np.r_[centers[:4], centers[5:] - 0.5, centers[5:] + 0.5]
    model = PSOFuzzyCMeans(6, m=2, init=given, search=search, random_state=0).fit(form(X))
    assert len(model.swarm_history_) > 10
    assert finds_all(model, centers)
    assert_allclose(model.cluster_centers_[:4], centers[:4], atol=0.3)
    alone = model.set_params(n_particles=1, swarm_iter=1, refine=False).fit(form(X))
    assert_allclose(alone.cluster_centers_, naive.step(X, given, 2)[1], atol=1e-6)


HEAVY_TAILS = {
    "log-normal": lambda rng, n: rng.lognormal(size=(n, 3)),
    "wide log-normal": lambda rng, n: rng.lognormal(0, 2, (n, 2)),
    "Pareto": lambda rng, n: rng.pareto(2, (n, 3)),
    "rare flags": lambda rng, n: np.c_[blobs([n // 3] * 3, 4)[0], rng.random((n, 3)) < 0.01],
}


@pytest.mark.parametrize("name", HEAVY_TAILS)
def test_ordinary_rows_are_no_typos_and_hide_none(fit, name):
    warnings.simplefilter("ignore", ClusteringWarning)
    for seed, n in enumerate([300, 300, 1500]):
        X = HEAVY_TAILS[name](np.random.default_rng(seed), n)
        assert not len(fit(X, random_state=seed, max_iter=1, tol=0).stray_rows_)
    X[7, 0] = 1e6 * X[:, 0].max()
    assert fit(X, max_iter=1, tol=0).stray_rows_.tolist() == [7]


@pytest.mark.parametrize("share", [0.01, 0.05])
def test_a_typo_among_rare_counts(fit, share):
    warnings.simplefilter("ignore", ClusteringWarning)
    X = np.random.default_rng(0).poisson(share, (1000, 5))
    X[7, 0] = 10**6
    assert fit(X).stray_rows_.tolist() == [7]


def test_clusters_in_two_of_fifty_columns(fit):
    classes = np.arange(1000) % 4
    X = np.random.default_rng(0).normal(size=(1000, 50))
    X[:, :2] += 6 * np.c_[classes % 2, classes // 2]
    assert adjusted_rand_score(classes, fit(X, 4).labels_) > 0.97


@pytest.mark.parametrize("p", [2, 5])
def test_sixty_rows_beside_twenty_thousand(fit, p):
    X, classes, _ = blobs([20_000, 60, 2000], p, p, gap=12)
    assert same_clusters(fit(X).labels_, classes)


def test_round_blobs_in_twenty_features(fit):
    X, classes = make_blobs(5000, 20, centers=5, random_state=1)
    assert same_clusters(fit(X, 5).labels_, classes)


@pytest.mark.parametrize("fit", [KMFCM, GathGeva], indirect=True)
def test_a_long_flat_cluster_counts_as_one(fit):
    rng = np.random.default_rng(0)
    X = np.r_[rng.random((600, 2)) * [6, 1], rng.normal([[3, 12], [20, 0]] * 200, 0.4)]
    assert fit(X, "auto").n_clusters_ == 3


def test_a_small_far_cluster_hides_no_typo(fit):
    X = np.r_[np.tile(B, (10, 1)), B[:40] + 60, [[2000, 0]]]
    with pytest.warns(ClusteringWarning, match="row 3040 "):
        assert fit(X, 4).cluster_sizes_[-1] == 40


@pytest.mark.parametrize(("n", "weight"), [(20, 60), (100, 3), (100, 60)])
def test_a_far_row_of_a_whole_weight_is_so_many_rows(fit, n, weight):
    warnings.simplefilter("ignore", ClusteringWarning)
    X = np.r_[blobs([n] * 2, 2)[0], [[200, 200]]]
    weights = np.r_[np.random.default_rng(0).integers(2, 40, 2 * n), weight]
    weighted, repeated = fit(X, weights=weights), fit(X.repeat(weights, axis=0))
    assert weighted.cluster_sizes_[-1] == weight
    assert_array_equal(weighted.cluster_sizes_, repeated.cluster_sizes_)
    # KM-FCM takes repeated rows as evidence of shapes, and these pull on a tiny cluster's centre.
    compared = slice(2 if isinstance(weighted, KMFCM) else 3)
    assert_allclose(*(k.cluster_centers_[compared] for k in (weighted, repeated)), atol=0.05)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("n", [5, 248, 30_000])
def test_one_row_beside_many_equal_ones_is_a_cluster(fit, n, dtype):
    warnings.simplefilter("ignore", ClusteringWarning)
    X = np.random.default_rng(n).normal(size=(2, 8)).astype(dtype).repeat([n, 1], axis=0)
    assert sorted(fit(X, 2).cluster_sizes_) == [1, n]


@pytest.mark.parametrize(
    ("p", "distance", "seed"), [(2, 200, 1), (2, 35, 0), (5, 40, 0), (3, 1000, 2)]
)
def test_forty_far_rows_in_a_million_are_a_cluster(fit, p, distance, seed):
    warnings.simplefilter("ignore", ClusteringWarning)
    X = blobs([400_000] * 3, p, seed)[0]
    far = np.random.default_rng(seed).normal(size=(41, p))
    X = np.r_[X, far[1:] + distance * far[0] / np.linalg.norm(far[0])]
    labels = fit(X, 4, random_state=seed, max_iter=60).labels_
    assert_array_equal(np.flatnonzero(labels == labels[-1]), np.arange(40) + 1_200_000)
