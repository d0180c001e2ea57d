"""tol="auto": few passes over all rows, and a result that more of them would hardly change."""

import warnings

import dask
import dask.array as da
import naive
import numpy as np
import pytest
import scipy.sparse as sp
from examples import blobs, colours, finds_all
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits

import dfcm
from dfcm import KMFCM, FuzzyCMeans, GathGeva, PSOFuzzyCMeans
from dfcm.engine import open_rows
from dfcm.engine.sample import Sample
from dfcm.estimators import fcm
from dfcm.fit import sample_totals
from dfcm.fit.anchors import sample_size
from dfcm.kernels import blocks
from dfcm.models import Cosine, Euclidean
from dfcm.start.divide import subsets_for
from dfcm.start.pilot import draw_pilot

pytestmark = [
    pytest.mark.filterwarnings("ignore::dfcm.ClusteringWarning"),
    pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning"),
]
PIXELS = colours(120_000)
RNG = np.random.default_rng(0)
WITH_GAPS = np.where((RNG.random(PIXELS.shape) < 0.1) & [True, True, False], np.nan, PIXELS)
WEIGHTS = RNG.lognormal(size=len(PIXELS))


def left_to_gain(model, X, weights=None):
    """The share of its objective that 20 more of FCM's plain steps take off."""
    further = model._model
    for _ in range(20):
        further = further.updated(further.totals(X, weights).sums)
    return model.objective_ / further.totals(X, weights).objective - 1


def whole(X):
    return Sample(X, np.ones(len(X)), np.arange(len(X)))


@pytest.mark.parametrize(
    ("X", "settings", "weights"),
    [
        (PIXELS, {}, None),
        (PIXELS.astype("f4"), {}, None),
        (np.sort(PIXELS, axis=0), {}, None),
        (PIXELS, {}, WEIGHTS),
        (WITH_GAPS, {}, None),
        (sp.csr_array(PIXELS), {}, None),
        (PIXELS + 20, {"metric": "cosine"}, None),
        (PIXELS, {"noise": 60.0}, None),
        (PIXELS, {"init": "k-means++"}, None),
    ],
)
def test_few_passes_leave_little_to_gain(X, settings, weights):
    model = FuzzyCMeans(12, random_state=0, **settings).fit(X, sample_weight=weights)
    assert model.n_iter_ <= 4
    assert left_to_gain(model, X, weights) < 5e-4


def test_the_centres_are_well_within_their_sampling_error():
    model = FuzzyCMeans(8, random_state=0).fit(PIXELS)
    converged = FuzzyCMeans(8, m=model.m_, init=model.cluster_centers_, tol=1e-8)
    exact = converged.fit(PIXELS).cluster_centers_
    resample = PIXELS[np.random.default_rng(0).integers(len(PIXELS), size=len(PIXELS))]
    error = np.linalg.norm(converged.fit(resample).cluster_centers_ - exact)
    assert np.linalg.norm(model.cluster_centers_ - exact) < error / 3


def test_the_objective_and_the_labels_are_those_of_the_centres():
    model = FuzzyCMeans(12, random_state=0).fit(PIXELS)
    assert model.objective_ == pytest.approx(
        naive.step(PIXELS, model.cluster_centers_, model.m_)[0], rel=1e-11
    )
    squares = naive.squared_distances(PIXELS, model.cluster_centers_)
    assert_array_equal(model.labels_, squares.argmin(axis=1))
    assert (np.diff(model.objective_history_) <= 0).all()


def test_a_number_takes_only_passes_over_all_rows():
    model = FuzzyCMeans(12, max_iter=1, tol=0, random_state=0).fit(PIXELS)
    expected = naive.step(PIXELS, model.start_.centers, model.m_)[1]
    assert_allclose(np.sort(model.cluster_centers_, axis=0), np.sort(expected, axis=0))
    assert FuzzyCMeans(12, tol=1e-4, random_state=0).fit(PIXELS).n_iter_ > 8


@pytest.mark.parametrize("kind", [FuzzyCMeans, PSOFuzzyCMeans, KMFCM, GathGeva])
def test_small_data_converges_fully(kind):
    auto, full = (kind(5, tol=tol, random_state=0).fit(PIXELS[:3000]) for tol in ("auto", 1e-4))
    assert_array_equal(auto.cluster_centers_, full.cluster_centers_)


@pytest.mark.parametrize("kind", [KMFCM, GathGeva])
def test_ellipsoids_stop_sooner_on_many_rows_and_at_the_same_clusters(kind):
    X = blobs([8000] * 3, 2, gap=3)[0]
    auto, full = (kind(3, tol=tol, random_state=0).fit(X) for tol in ("auto", 1e-4))
    assert auto.n_iter_ < full.n_iter_
    assert (auto.labels_ == full.labels_).mean() > 0.99


def test_ellipsoids_take_most_steps_on_a_sample(monkeypatch):
    X = colours(200_000)
    sampled = GathGeva(12, random_state=0).fit(X)
    monkeypatch.setattr("dfcm.start.ellipsoids.sample_size", lambda *given: 0)
    plain = GathGeva(12, random_state=0).fit(X)
    assert sampled.n_iter_ < plain.n_iter_ / 2
    assert sampled.objective_ < 1.0001 * plain.objective_


def test_threads_change_no_bit_and_chunks_only_rounding():
    def centers(X, threads):
        with dask.config.set(num_workers=threads):
            return FuzzyCMeans(12, random_state=0).fit(X).cluster_centers_

    assert_array_equal(centers(PIXELS, 1), centers(PIXELS, 3))
    assert_allclose(centers(da.from_array(PIXELS, (17_000, -1)), 2), centers(PIXELS, 1), atol=1e-4)


def test_given_centres_keep_their_order_and_converged_ones_stay():
    best = FuzzyCMeans(12, tol=1e-7, random_state=0).fit(PIXELS).cluster_centers_[::-1]
    model = FuzzyCMeans(12, m=2, init=best, random_state=0).fit(PIXELS)
    assert model.n_iter_ == 1
    assert_allclose(model.cluster_centers_, best, atol=0.01)


def test_one_pass_from_given_centres_is_the_textbook_step_and_draws_no_sample(monkeypatch):
    start = FuzzyCMeans(12, tol=1e-3, random_state=0).fit(PIXELS).cluster_centers_
    monkeypatch.setattr(fcm, "subsets_for", None)
    with warnings.catch_warnings(action="ignore"):
        model = FuzzyCMeans(12, m=2, init=start, max_iter=1).fit(PIXELS)
    assert_allclose(model.cluster_centers_, naive.step(PIXELS, start, 2)[1])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_rows_that_lie_on_their_centres_take_one_pass(dtype):
    X = np.random.default_rng(0).integers(0, 3, (100_000, 2)).astype(dtype) / 7
    assert FuzzyCMeans(9, random_state=0).fit(X).n_iter_ == 1


def test_a_rare_cluster_keeps_its_centre_on_the_samples():
    X, _, centers = blobs([100_000, 100_000, 30], 4, gap=40)
    for seed in range(5):
        assert finds_all(FuzzyCMeans(3, random_state=seed).fit(X), centers)


def test_a_fit_that_ran_out_of_passes_goes_on_and_is_saved_with_its_tol(tmp_path):
    model = FuzzyCMeans(12, max_iter=1, checkpoint=tmp_path / "fit.npz", random_state=0)
    with pytest.warns(UserWarning, match="a tol such as 0.01"):
        model.fit(PIXELS).save(tmp_path / "model.json")
    assert dfcm.load(tmp_path / "model.json").tol == "auto"
    assert 1 < model.set_params(max_iter=300).fit(PIXELS).n_iter_ <= 5
    assert left_to_gain(model, PIXELS) < 5e-4


@pytest.mark.parametrize("n", [30_000, 100_000])  # too few for a sample, and enough
def test_a_fit_of_many_clusters_leaves_little_to_gain(n):
    X = np.random.default_rng(0).random((n, 2))
    model = FuzzyCMeans(120, m=1.5, random_state=0).fit(X)
    assert left_to_gain(model, X) < 5e-4


@pytest.mark.parametrize("size", [500, 5000, 20_000])
def test_the_first_drawn_rows_stand_for_all(size):
    rows, rng = open_rows(PIXELS, WEIGHTS), np.random.default_rng(0)
    pilot = draw_pilot(rows, Euclidean, 30, 30, rng)
    subsets = subsets_for(rows, pilot, Euclidean(PIXELS[:30], 2.0), 0, n_drawn=sample_size)
    sample = subsets.run_on_drawn(lambda drawn: drawn.first(size))
    assert sample.size == size
    assert_array_equal(sample.values, PIXELS[sample.numbers])
    assert_allclose(sample.weights @ sample.values, WEIGHTS @ PIXELS, rtol=5 / size**0.5)


@pytest.mark.parametrize("kind", [Euclidean, Cosine])
def test_a_correction_is_exact_at_its_anchor_and_has_its_sums_for_a_slope(kind):
    X = PIXELS[:5000] + 20
    anchor = kind(X[:1], 2.0).with_centers(X[:6] + 1)
    exact, own = anchor.totals(X, None), anchor.totals(X[:500], np.full(500, 10.0))
    correction = anchor.correction(exact, own, 0.05)
    assert_allclose((own + correction(anchor)).sums[0], exact.sums[0])
    assert (own + correction(anchor)).objective == pytest.approx(exact.objective)
    away, move = anchor.centers * 1.01, anchor.centers * 1e-4
    low, middle, high = (correction(anchor.replaced(centers=away + k * move)) for k in (-1, 0, 1))
    slope = -2 * anchor.radius**2 * (middle.sums[0] * move).sum()
    assert (high.objective - low.objective) / 2 == pytest.approx(slope, rel=1e-6)


@pytest.mark.parametrize(("m", "noise"), [(1.2, 0.0), (2.0, 0.0), (2.0, 0.001)])
def test_neighbours_give_nearly_the_totals_of_all_clusters(m, noise, monkeypatch):
    X, counts, sweep = np.random.default_rng(0).random((20_000, 2)), set(), blocks.sweep
    model = Euclidean(np.mgrid[0.025:1:0.05, 0.025:1:0.05].reshape(2, -1).T.copy(), m, noise)
    exact, totals_of = model.totals(X, None), sample_totals.near_totals(whole(X), model)

    def spy(rows, weights, kernel, **outputs):
        counts.add(len(kernel.centers))
        return sweep(rows, weights, kernel, **outputs)

    monkeypatch.setattr(blocks, "sweep", spy)
    near = totals_of(model)
    assert max(counts) < 100
    assert near.objective == pytest.approx(exact.objective, rel=0.01)
    assert_allclose(near.sums[1], exact.sums[1], rtol=0.03)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_products_do_not_cancel_in_tight_clusters_beside_wide_ones(dtype):
    rng = np.random.default_rng(0)
    centers = rng.uniform(500, 1000, (6, 40)) * rng.choice([-1, 1], (6, 40))
    centers[1] = centers[0] + 0.05
    X = (centers[:2].repeat(500, axis=0) + 0.02 * rng.normal(size=(1000, 40))).astype(dtype)
    model = Euclidean(centers.astype(dtype).astype(float), 2.0)
    expected = naive.step(X, model.centers, 2.0)[0]
    assert model.totals(X, None).objective == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("m", [1.5, 1.4, 1.25, 1.2, 1.1, 1.05, 1.001])
def test_whole_and_half_exponents_give_the_textbook_memberships(m):
    X = load_digits().data[:300]
    model, u = Euclidean(X[:7] + 0.5, m), np.empty((300, 7))
    model.assign(X, None, None, u)
    expected = naive.memberships(naive.squared_distances(X, model.centers), m)
    assert_allclose(u, expected, rtol=1e-9, atol=1e-200)


def test_hundreds_of_clusters_are_all_found():
    X, _, centers = blobs([40] * 400, 6)
    assert finds_all(FuzzyCMeans(400, random_state=0).fit(X), centers)
