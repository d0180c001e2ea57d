import io
import subprocess
import sys
from xml.etree import ElementTree

import dask.array as da
import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_iris, make_blobs
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from dfcm import KMFCM, FuzzyCMeans, PSOFuzzyCMeans, divide_and_conquer, metrics, plot
from dfcm.plot.sampled import Sampled
from dfcm.preprocessing import Preprocessing

pytestmark = pytest.mark.filterwarnings("ignore::dfcm.ClusteringWarning")
IRIS = load_iris().data


def fitted(X, c=3, **parameters):
    return FuzzyCMeans(c, random_state=0, **parameters).fit(X)


def dots(figure):
    return np.asarray(figure.axes[0].collections[0].get_offsets())


def pictures(figure):
    return [np.asarray(ax.images[0].get_array()) for ax in figure.axes]


@pytest.mark.parametrize(
    "convert", [np.asarray, pd.DataFrame, sparse.csr_array, lambda X: da.from_array(X, (40, 4))]
)
def test_projection_is_the_principal_plane_of_any_input(convert):
    X = convert(IRIS)
    figure = plot.projection(fitted(X), X)
    assert_allclose(abs(dots(figure)), abs(PCA(2).fit_transform(IRIS)), atol=1e-8)
    assert "92%" in figure.axes[0].get_xlabel()


def test_projection_is_of_directions_under_the_cosine():
    figure = plot.projection(fitted(IRIS, metric="cosine"), IRIS)
    assert_allclose(abs(dots(figure)), abs(PCA(2).fit_transform(normalize(IRIS))), atol=1e-8)


def test_projection_ignores_units_as_kmfcm_does():
    plain, stretched = (
        dots(plot.projection(KMFCM(3, random_state=0).fit(X), X))
        for X in (IRIS, IRIS * [1, 1000, 1, 1])
    )
    assert_allclose(abs(plain), abs(stretched), atol=1e-6)


def test_rows_fade_as_their_membership_falls():
    model = fitted(IRIS)
    colors = plot.projection(model, IRIS).axes[0].collections[0].get_facecolors()[:, :3]
    own = model.labels_ == 1
    fading = abs(colors[own] - plot.cluster_colors(3)[1]).sum(axis=1)
    assert np.corrcoef(fading, model.predict_proba(IRIS)[own, 1])[0, 1] < -0.99


def test_noise_is_marked_apart():
    X = np.vstack([IRIS[:, :2], [[30, 30]]])
    noise = plot.projection(fitted(X, noise=3.0), X).axes[0].collections[1]
    assert_array_equal(noise.get_offsets(), [[30, 30]])


def test_the_sample_is_bounded_and_reaches_the_last_rows():
    X = np.random.default_rng(0).normal(size=(100_000, 2))
    X[-10_000:] += 50
    drawn = dots(plot.projection(fitted(X, 2), X))
    assert len(drawn) <= 6000
    assert (drawn[:, 0] > 25).mean() == pytest.approx(0.1, abs=0.01)


def test_one_feature_gives_a_histogram_of_all_rows():
    X = IRIS[:, 2:3]
    model = fitted(X)
    steps = [patch.get_data() for patch in plot.projection(model, X).axes[0].patches]
    counts = [150 * (step.values - step.baseline).sum() for step in steps]
    assert_allclose(counts, [*model.cluster_sizes_, 0], atol=1e-9)


def test_sizes_and_ambiguity_count_the_rows():
    model = fitted(IRIS)
    assert [bar.get_height() for bar in plot.sizes(model).axes[0].patches] == [
        *np.bincount(model.labels_)
    ]
    shares, edges, _ = plot.ambiguity(model, IRIS).axes[0].patches[0].get_data()
    assert_allclose(150 * shares, np.histogram(model.predict_proba(IRIS).max(axis=1), edges)[0])


def test_rows_of_many_separate_clusters_count_as_clear():
    X, _ = make_blobs(1000, 16, centers=50, random_state=0)
    seen = Sampled(fitted(X, 50, m=2.5), X)
    assert np.median(seen.top) < 0.5
    assert seen.clear_share > 0.95


@pytest.mark.parametrize("c", [3, 25, 26])
def test_profiles_are_the_centres_as_clustered(c):
    model = fitted(IRIS, c)
    axes = plot.profiles(model, IRIS).axes[:-1]
    drawn = axes[0].images[0].get_array() if c > 25 else [ax.lines[-1].get_ydata() for ax in axes]
    assert_array_equal(drawn, model.cluster_centers_)


@pytest.mark.parametrize("estimator", [FuzzyCMeans, KMFCM])
@pytest.mark.parametrize("scaled_by_hand", [True, False])
def test_row_z_scores_are_drawn_as_they_are_in_the_colours_of_their_memberships(
    estimator, scaled_by_hand
):
    scores = Preprocessing("rows").apply(IRIS)
    model, X = estimator(3, random_state=0).fit(scores), scores if scaled_by_hand else IRIS
    model.preprocessing_ = None if scaled_by_hand else Preprocessing("rows")
    labels, u = model.assign(X)
    axes = plot.profiles(model, X, times=[0, 30, 10, 120], min_membership=0.8).axes
    for k, ax in enumerate(axes[:3]):
        assert_array_equal(ax.lines[-1].get_xdata(), [0, 10, 30, 120])
        assert_array_equal(ax.lines[-1].get_ydata(), model.cluster_centers_[k, [0, 2, 1, 3]])
        core = np.flatnonzero((labels == k) & (u[:, k] >= 0.8))
        core = core[np.argsort(u[core, k], kind="stable")]
        (lines,) = ax.collections
        assert_allclose(lines.get_array(), u[core, k])
        assert_allclose(np.array(lines.get_segments())[..., 1], scores[core][:, [0, 2, 1, 3]])


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["cdc28_0", "cdc28_10", "cdc28_20", "cdc28_60"], [0, 10, 20, 60]),
        (["0", "30min", "2h", "1 d"], [0, 1 / 48, 1 / 12, 1]),
        (["day 1", "day 2", "day 7", "day 14"], [1, 2, 7, 14]),
        (["t0.5", "t1", "t2", "t4"], [0.5, 1, 2, 4]),
        (["band_2", "band_4", "band_5", "band_7"], [0, 1, 2, 3]),
        (["a0", "b10", "c20", "d60"], [0, 1, 2, 3]),
    ],
)
def test_times_are_found_in_names(names, expected):
    ax = plot.profiles(fitted(IRIS), IRIS, feature_names=names).axes[0]
    assert_allclose(ax.lines[-1].get_xdata(), expected)


def test_rows_lie_at_the_users_own_coordinates():
    X = np.vstack([[np.nan] * 4, IRIS])
    model, own = fitted(X), pd.DataFrame({"UMAP 1": np.arange(151.0), "UMAP 2": X[:, 0]})
    ax = plot.projection(model, X, coordinates=own).axes[0]
    assert_array_equal(ax.collections[0].get_offsets(), own[1:])
    assert_array_equal(ax.collections[-1].get_offsets(), own.groupby(model.labels_).median()[1:])
    assert ax.get_xlabel() == "UMAP 1"
    with pytest.raises(ValueError, match="a row for each of the 151 of X; got 150"):
        plot.projection(model, X, coordinates=own[1:])


@pytest.mark.parametrize("n_axes", [1, 9])
def test_every_figure_is_drawn_on_the_users_axes(n_axes):
    model, labels = fitted(IRIS, range(3, 5)), np.eye(4, dtype=int)
    with_rows = plot.projection, plot.profiles, plot.ambiguity, plot.shuffled, plot.overlap
    calls = [(draw, model, IRIS) for draw in with_rows]
    calls += [(draw, model) for draw in (plot.sizes, plot.convergence, plot.count_scores)]
    calls += [(plot.matching, model.start_), (plot.segmentation, labels, labels)]
    for draw, *arguments in calls:
        figure = Figure((9, 7))
        other, *own = figure.subplots(1, 1 + n_axes)
        assert draw(*arguments, ax=own if n_axes > 1 else own[0]) is figure
        assert any(ax.has_data() for ax in figure.axes)
        assert not other.has_data()
        assert (*figure.get_size_inches(),) == (9, 7)
    with pytest.raises(ValueError, match="or 3 of them"):
        plot.profiles(model, IRIS, ax=Figure().subplots(2))


def test_overlap_draws_the_metric_without_its_diagonal():
    model = fitted(IRIS)
    drawn = plot.overlap(model, IRIS).axes[0].images[0].get_array()
    assert_allclose(drawn.filled(0), metrics.overlap(model, IRIS) * (1 - np.eye(3)))


def test_of_many_features_those_that_tell_clusters_apart_are_shown():
    X = np.random.default_rng(0).normal(size=(100, 500))
    X[:50, -5:] += 10
    names = Sampled(fitted(X, 2), X).names
    assert len(names) == 200
    assert names[-5:] == [f"feature {j}" for j in range(495, 500)]


@pytest.mark.parametrize("scale", ["none", "rows"])
def test_clusters_beat_their_shuffled_copy_and_noise_does_not(scale):
    blobs, _ = make_blobs(1000, 4, centers=6, random_state=0)
    for X, expected in (blobs, True), (np.random.default_rng(0).normal(size=(1000, 4)), False):
        model = fitted(Preprocessing(scale).apply(X), 6)
        model.preprocessing_ = Preprocessing(scale)
        assert Sampled(model, X).evidence.beats_shuffled is expected


def test_convergence_shows_the_swarm_and_the_passes():
    model = PSOFuzzyCMeans(3, random_state=0).fit(IRIS)
    swarm, passes = (ax.lines[0].get_ydata() for ax in plot.convergence(model).axes)
    assert_array_equal(swarm, model.swarm_history_)
    assert_array_equal(passes, model.objective_history_)


@pytest.mark.parametrize("estimator", [FuzzyCMeans, KMFCM])
def test_count_scores_mark_the_choice_and_say_which_way_is_better(estimator):
    model = estimator("auto", random_state=0).fit(IRIS)
    _, *scores = model.count_scores_.values()
    for ax, values in zip(plot.count_scores(model).axes, scores, strict=True):
        assert_array_equal(ax.lines[0].get_ydata(), values)
        assert ax.lines[1].get_xdata()[0] == model.n_clusters_
        assert "is better" in ax.get_title()
    with pytest.raises(ValueError, match="n_clusters was given"):
        plot.count_scores(fitted(IRIS))


def test_matching_writes_the_three_matrices():
    result = divide_and_conquer(IRIS, 3, n_subsets=3, random_state=0)
    written = [
        [float(text.get_text().strip("()")) for text in ax.texts]
        for ax in plot.matching(result, (1, 2)).axes
    ]
    matrices = result.distance_matrices[1, 2], result.local_matrices[1, 2], result.global_matrix
    for cells, matrix in zip(written, matrices, strict=True):
        assert_allclose(cells, matrix.ravel(), rtol=5e-3)
    with pytest.raises(ValueError, match="below 3"):
        plot.matching(result, (0, 3))


def test_names_stay_text():
    names = ["$x$ or $\\bad{", "<b>&\x01", "_private", "a" * 200 + "z"]
    X, file = pd.DataFrame(IRIS, columns=names), io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        plot.profiles(fitted(X), X).savefig(file, format="svg")
    texts = set(ElementTree.fromstring(file.getvalue()).itertext())
    assert {"$x$ or $\\bad{", "<b>& ", "_private", "a" * 11 + "…" + "a" * 9 + "z"} <= texts


def test_segmentation_colours_each_pixel_and_leaves_the_rest_blank():
    labels = np.array([[0, 0], [1, -1]])
    photograph = np.array([[[10] * 3, [30] * 3], [[200] * 3, [90] * 3]], np.uint8)
    original, clusters, means = pictures(plot.segmentation(labels, photograph, ["red", "blue"]))
    assert_array_equal(original[..., :3], photograph)
    assert clusters.tolist() == [[[255, 0, 0, 255]] * 2, [[0, 0, 255, 255], [0, 0, 0, 0]]]
    assert means[..., 0].tolist() == [[20, 20], [200, 0]]


def test_a_volume_is_cut_through_its_labelled_part():
    labels = np.full((20, 30, 40), -1)
    labels[1:3, 2:5, 30:34] = 0
    cuts = pictures(plot.segmentation(labels))
    assert [cut.shape[:2] for cut in cuts] == [(40, 30), (40, 20), (30, 20)]
    assert [np.count_nonzero(cut[..., 3]) for cut in cuts] == [12, 8, 6]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([np.zeros(4, int)], "Reshape"),
        ([np.zeros((2, 2), int), np.zeros((3, 2))], "original must have the shape"),
        ([np.eye(2, dtype=int), None, ["red"]], "each of 2 clusters"),
    ],
)
def test_segmentation_refuses_what_does_not_fit(arguments, message):
    with pytest.raises(ValueError, match=message):
        plot.segmentation(*arguments)


def test_a_cluster_keeps_its_own_colour_among_any_number():
    colors = plot.cluster_colors(200)
    assert len(np.unique((255 * colors).round(), axis=0)) == 200
    assert_array_equal(colors[:30], plot.cluster_colors(30))


@pytest.mark.slow
def test_a_figure_shows_itself_without_pyplot():
    code = """import sys, dfcm
assert dfcm.plot.segmentation([[0, 1]])._repr_png_().startswith(b"\\x89PNG")
assert "matplotlib.pyplot" not in sys.modules"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
