"""Gath-Geva: its step against a naive EM, and its choices on data whose answer is known."""

import dask.array as da
import numpy as np
import pytest
from examples import B, blobs, same_clusters, y
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.special import logsumexp
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from dfcm import KMFCM, ClusteringWarning, FuzzyCMeans, GathGeva, evidence, load
from dfcm.fit import merge_path
from dfcm.models.covariances import Features, Moments, Shapes
from dfcm.models.mixture import STRUCTURES, Mixture

pytestmark = pytest.mark.filterwarnings("error")


def drawn(sizes, centers, shapes, seed=0):
    """Gaussian clusters, each standard normal rows times its shape, and their classes."""
    rng, p = np.random.default_rng(seed), len(centers[0])
    shapes = [np.eye(p) * shape if np.ndim(shape) < 2 else shape for shape in shapes]
    parts = zip(sizes, centers, shapes, strict=True)
    X = np.vstack([rng.normal(size=(n, p)) @ shape + center for n, center, shape in parts])
    return X, np.repeat(np.arange(len(sizes)), sizes)


def log_joint(X, centers, covariances, priors, freedom):
    """ln(prior x density) of each row in each cluster, over the features that the row has."""
    table = np.empty((len(X), len(centers)))
    for (j, i), _ in np.ndenumerate(table):
        has = ~np.isnan(X[j])
        density = stats.multivariate_t(centers[i, has], covariances[i][has][:, has], freedom)
        table[j, i] = np.log(priors[i]) + density.logpdf(X[j, has])
    return table


@pytest.mark.parametrize("freedom", [5.0, np.inf])
@pytest.mark.parametrize("structure", ["diag", "full"])
@pytest.mark.parametrize("p", [1, 3, 6])
def test_a_step_is_the_textbook_em_step(p, structure, freedom):
    rng = np.random.default_rng(p)
    X, weights, units = rng.normal(size=(70, p)) * 2, rng.uniform(1, 3, 70), rng.uniform(1, 9, p)
    centers, priors, roots = X[:3] + 0.1, np.array([0.2, 0.3, 0.5]), rng.normal(size=(3, p, p))
    kept = np.eye(p) if structure == "diag" else 1
    covariances = (roots @ roots.mT + np.eye(p)) * kept
    held = covariances.sum(axis=1, keepdims=True) if structure == "diag" else covariances
    features = Features(1 / units, np.zeros(p))
    model = Mixture.spheres(centers, features, structure, freedom=freedom, row_weight=1e-12)
    model = model.replaced(shapes=Shapes.of(held, features), priors=priors)

    joint = log_joint(X, centers, covariances, priors, freedom)
    u = weights[:, None] * np.exp(joint - logsumexp(joint, axis=1, keepdims=True))
    totals = model.totals(X, weights)
    assert totals.objective == pytest.approx(-2 * weights @ logsumexp(joint, axis=1), rel=1e-6)
    stepped = model.updated(totals.sums)
    assert_allclose(stepped.priors, u.sum(axis=0) / weights.sum(), 1e-5)
    for i, covariance in enumerate(stepped.attributes()["covariances_"]):
        squares = ((X - centers[i]) @ np.linalg.inv(covariances[i]) * (X - centers[i])).sum(axis=1)
        pulls = u[:, i] * (1 if freedom == np.inf else (freedom + p) / (freedom + squares))
        offsets = X - (mean := pulls @ X / pulls.sum())
        assert_allclose(stepped.centers[i], mean, atol=1e-5)
        assert_allclose(covariance, (pulls * offsets.T) @ offsets / u[:, i].sum() * kept, atol=1e-5)


@pytest.mark.parametrize("structure", ["scaled-diag", "full"])
@pytest.mark.parametrize("heavy", [False, True])
def test_memberships_are_posteriors_over_the_features_that_a_row_has(structure, heavy):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3)) @ (TILTED if structure == "full" else np.diag([1, 2, 3]))
    X = (
        X / np.sqrt(rng.chisquare(4, (600, 1)) / 4 if heavy else 1)
        + 9 * (np.arange(600) % 2)[:, None]
    )
    model = GathGeva(2, covariance_type=structure, random_state=0).fit(X)
    X = X[:40] / 2 + 2
    X[:, 1:][rng.random((40, 2)) < 0.4] = np.nan
    fitted = model.cluster_centers_, model.covariances_, model.weights_, model.degrees_of_freedom_
    joint = log_joint(X, *fitted)
    assert_allclose(model.predict_proba(X), np.exp(joint.T - logsumexp(joint, 1)).T, atol=1e-5)
    assert model.score(X) == pytest.approx(2 * logsumexp(joint, 1).sum(), rel=1e-6)
    assert model.degrees_of_freedom_ == (5 if heavy else np.inf)


def test_it_reaches_gaussian_mixtures_optimum():
    X, _ = drawn([40_000, 20_000], [[0, 0], [4, 1]], [[[2, 1], [0, 1]], [[1, -0.5], [0, 0.4]]])
    model = GathGeva(2, tol=1e-7, random_state=0).fit(X)
    peer = GaussianMixture(2, tol=1e-9, means_init=model.cluster_centers_, random_state=0).fit(X)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=0.01)
    assert_allclose(model.covariances_, peer.covariances_, atol=0.02)


TILTED, ACROSS = np.array([[2, 1.8, 0], [0, 0.6, 1], [0, 0, 0.5]]), np.array([[1, -2, 0.5]] * 3)
SHAPES = {
    "tied-spherical": [1, 1, 1],
    "spherical": [0.5, 1, 2],
    "tied-diag": [[1, 3, 0.3]] * 3,
    "scaled-diag": np.outer([0.5, 1, 2], [1, 3, 0.3]),
    "diag": [[1, 3, 0.3], [3, 0.3, 1], [0.3, 1, 3]],
    "tied": [TILTED] * 3,
    "scaled": [TILTED * k for k in (0.5, 1, 2)],
    "full": [TILTED, TILTED.T, ACROSS + np.eye(3)],
}


@pytest.mark.parametrize("structure", STRUCTURES)
def test_it_finds_the_structure_and_the_count(structure, tmp_path):
    X, classes = drawn([900, 600, 300], 40 * np.eye(3), SHAPES[structure])
    model = GathGeva(random_state=0).fit(X)
    assert (model.covariance_type_, model.degrees_of_freedom_) == (structure, np.inf)
    assert same_clusters(model.labels_, classes)
    for k, covariance in enumerate(model.covariances_):
        expected = np.cov(X[model.labels_ == k].T)
        assert np.linalg.norm(covariance - expected) < 0.2 * np.linalg.norm(expected)
    assert_allclose(model.weights_, model.cluster_sizes_ / len(X), 1e-6)
    model.save(tmp_path / "model.json")
    assert_array_equal(load(tmp_path / "model.json").predict_proba(X), model.predict_proba(X))


def test_a_given_structure_is_kept_in_the_users_units():
    model = GathGeva(3, covariance_type="tied-spherical", random_state=0).fit(B * [1, 1.5])
    assert_allclose(model.covariances_, [model.covariances_[0, 0, 0] * np.eye(2)] * 3)
    with pytest.raises(ValueError, match=r"covariance_type must be 'auto' or .*got 'round'"):
        GathGeva(covariance_type="round").fit(B)


@pytest.mark.parametrize("seed", range(3))
def test_a_wide_cluster_keeps_its_edge_beside_small_tight_ones(seed):
    X, classes = drawn([2000, 100, 100], [[0, 0], [14, 0], [14, 4]], [4, 0.4, 0.4], seed)
    assert adjusted_rand_score(classes, GathGeva(random_state=seed).fit_predict(X)) > 0.97
    assert adjusted_rand_score(classes, FuzzyCMeans(3, m=2, random_state=0).fit(X).labels_) < 0.5


def test_clusters_that_differ_across_the_datas_long_axis():
    rng, classes = np.random.default_rng(0), np.arange(200) % 4
    size = rng.normal(size=(200, 1))  # as in measurements of animals, which all grow with age
    builds = np.c_[classes % 2, classes // 2] @ [[5, -5, 0, 0, 0], [0, 0, 5, -5, 0]]
    X = 40 * size + rng.normal(size=(200, 5)) + builds
    assert adjusted_rand_score(classes, GathGeva(4, random_state=0).fit_predict(X)) > 0.95


@pytest.mark.parametrize("kind", [GathGeva, KMFCM])
def test_clusters_that_cross(kind):
    X, classes = drawn([300, 300], [[0, 0], [0, 0]], [[9, 0.2], [0.2, 9]])
    assert adjusted_rand_score(classes, kind(2, random_state=0).fit_predict(X)) > 0.85


@pytest.mark.parametrize("kind", [GathGeva, KMFCM])
@pytest.mark.parametrize("angle", [0, 0.3, np.pi / 4])
def test_long_clusters_are_groups_at_any_angle(kind, angle):
    X, _ = drawn([300, 300], [[0, 0], [15, 4]], [[10, 0.5]] * 2)
    X = X @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    assert evidence(kind(2, random_state=0).fit(X), X).verdict == "groups"


def test_a_gap_that_few_wide_rows_leave_by_chance_is_no_evidence():
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(400, 60)) @ rng.normal(size=(60, 60))
        model = GathGeva(2, max_iter=20, tol=0, random_state=0).fit(X)
        assert evidence(model, X).verdict != "groups"


ONE_MODE = {
    "correlated": lambda rng: rng.normal(size=(800, 6)) @ rng.normal(size=(6, 6)),
    "uniform": lambda rng: rng.random((600, 2)),
    "heavy tails": lambda rng: rng.standard_t(3, (1000, 4)),
    "skewed": lambda rng: rng.exponential(size=(800, 2)),
    "counts": lambda rng: rng.poisson(2, (800, 4)),
}


@pytest.mark.parametrize("name", ONE_MODE)
def test_one_cluster_is_an_answer(name):
    X = ONE_MODE[name](np.random.default_rng(0))
    model = GathGeva(random_state=0).fit(X)
    assert (model.n_clusters_, model.m_) == (1, None)
    assert_array_equal(model.predict_proba(X), 1)


def test_two_clusters_with_a_shallow_valley_are_two():
    X, _ = drawn([1500, 1500], [[0, 0], [2.1, 2.1]], [1, 1])
    assert GathGeva(random_state=0).fit(X).n_clusters_ == 2


def test_a_tight_core_is_no_cluster_of_its_own():
    rng, classes = np.random.default_rng(0), np.arange(2000) % 2
    directions = rng.normal(size=(2000, 8))
    X = directions / np.linalg.norm(directions, axis=1)[:, None] * rng.normal(size=(2000, 1))
    labels = GathGeva(2, random_state=0).fit_predict(X + 0.32 * classes[:, None])
    assert adjusted_rand_score(classes, labels) > 0.6


def test_many_clusters_and_a_range():
    X, classes, _ = blobs([60] * 24, 3)
    assert same_clusters(GathGeva(random_state=0).fit_predict(X), classes)
    model = GathGeva([1, 3, 5], random_state=0).fit(B)
    assert (model.n_clusters_, model.count_scores_["n_clusters"]) == (3, [1, 3, 5])
    assert model.count_scores_["separate"] == [True, True, False]


def test_a_rare_cluster_counts_as_on_all_rows():
    X, classes, _ = blobs([150_000, 150_000, 40], 5, gap=25)
    assert same_clusters(GathGeva(random_state=0).fit_predict(da.from_array(X, 50_000)), classes)


def test_gaps_do_not_shrink_or_swell_the_covariances():
    X, classes = drawn([1500, 1500], [[0, 0, 0], [30, 30, 30]], [TILTED, TILTED.T])
    whole = GathGeva(random_state=0).fit(X)
    X[np.random.default_rng(1).random(X.shape) < 0.25] = np.nan
    model = GathGeva(random_state=0).fit(X)
    assert same_clusters(model.labels_[model.labels_ >= 0], classes[model.labels_ >= 0])
    assert_allclose(model.covariances_, whole.covariances_, 0.05, 0.1)


def test_gaps_do_not_disguise_the_structure():
    X, _, _ = blobs([300] * 4, 6, gap=60)
    X[np.random.default_rng(0).random(X.shape) < 0.3] = np.nan
    assert GathGeva(4, random_state=0).fit(X).covariance_type_ == "tied-spherical"


def test_wide_data_gets_diagonal_covariances():
    X, classes, _ = blobs([25] * 3, 300, gap=40)
    model = GathGeva(random_state=0).fit(X)
    assert same_clusters(model.labels_, classes)
    assert STRUCTURES[model.covariance_type_].form != "full"


def test_given_centres_keep_their_order():
    model = GathGeva(3, init=[[0, 7], [7, 0], [1, 1]]).fit(B)
    assert_array_equal(model.labels_, 2 - y)


@pytest.mark.parametrize("far", [1e3, 1e5, 1e7, 1e14])
def test_a_given_centre_far_from_few_rows(far):
    X = np.random.default_rng(0).normal(size=(8, 30))
    model = GathGeva(1, covariance_type="full", init=X[:1] + far).fit(X)
    assert np.abs(model.cluster_centers_).max() < np.abs(X).max()


def test_too_many_clusters_are_pointed_out():
    with pytest.warns(ClusteringWarning, match="6 clusters do not resolve: some overlap"):
        GathGeva(6, covariance_type="tied", max_iter=5, tol=0, random_state=0).fit(
            np.random.default_rng(0).normal(size=(5000, 2))
        )


def test_sparse_rows_are_refused():
    with pytest.raises((TypeError, ValueError), match=r"dense"):
        GathGeva().fit(sparse.csr_array(B))


@pytest.mark.parametrize("diagonal", [False, True])
def test_the_walk_merges_the_pair_that_costs_least_likelihood(diagonal):
    rng = np.random.default_rng(0)
    cells = [rng.normal(size=(3000, 2)) @ rng.normal(size=(2, 2)) + 3 * k for k in range(5)]
    scatters = np.array([np.cov(cell.T, bias=True) for cell in cells])
    moments = Moments(np.full(5, 3000.0), np.mean(cells, axis=1), scatters)

    def cost(rows):
        covariance = np.cov(rows.T, bias=True) * (np.eye(2) if diagonal else 1)
        return len(rows) * (np.log(np.linalg.det(covariance)) - 2 * np.log(len(rows)))

    def costs(moments):
        return merge_path.likelihood_costs(
            Features(np.ones(2), np.zeros(2)), diagonal, 1e-9, moments
        )

    for stop in list(merge_path.walk_down(moments, 1, costs))[:-1]:
        rises = {
            (i, k): cost(np.r_[a, b]) - cost(a) - cost(b)
            for k, b in enumerate(cells)
            for i, a in enumerate(cells[:k])
        }
        i, k = stop.merged
        assert (i, k) == min(rises, key=rises.get)
        assert stop.cost == pytest.approx(rises[i, k], rel=1e-4)
        cells[i] = np.r_[cells[i], cells.pop(k)]
