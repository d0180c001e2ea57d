"""Divide and conquer, and what it takes to reach the best optimum."""

import warnings
from itertools import combinations

import naive
import numpy as np
import pytest
from examples import B, blobs, finds_all
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from dfcm import KMFCM, FuzzyCMeans, GathGeva, PSOFuzzyCMeans, divide_and_conquer
from dfcm.engine import open_rows
from dfcm.engine.sample import Partition
from dfcm.fit import merge_path
from dfcm.kernels.clusters import merge_cells
from dfcm.models import Euclidean
from dfcm.selection.comparison import Score, Solution, best
from dfcm.start import matching
from dfcm.start.pilot import draw_pilot
from dfcm.start.subsets import dimensions, draw_subsets

pytestmark = pytest.mark.filterwarnings("error")
quick = settings(max_examples=50, deadline=None, derandomize=True, database=None)
every_estimator = pytest.mark.parametrize("kind", [FuzzyCMeans, PSOFuzzyCMeans, KMFCM, GathGeva])


def test_the_papers_worked_example():
    first = np.array([[2, 5, 9], [6, 1, 8], [7, 4, 3.0]])
    second = np.array([[9, 8, 2], [7, 3, 6], [1, 5, 4.0]])
    local = {(0, 1): matching.local_matrix(first), (1, 2): matching.local_matrix(second)}
    assert (local[0, 1] + 1).tolist() == [[2, 2], [1, 1], [3, 3]]
    assert (local[1, 2] + 1).tolist() == [[3, 1], [1, 3], [2, 2]]
    groups = matching.global_matrix(local, n_subsets=3, c=3, hub=None) + 1
    assert groups.tolist() == [[1, 1, 3], [2, 2, 2], [3, 3, 1]]


@quick
@given(st.integers(1, 12), st.integers(0, 1000), st.sampled_from([3, 10**9]))
def test_local_matrix_strikes_out_the_smallest_entry(c, seed, values):
    distances = np.random.default_rng(seed).integers(values, size=(c, c)).astype(float)
    left, expected = distances.copy(), []
    for _ in range(c):
        i, k = divmod(left.argmin(), c)
        expected.append([i, k])
        left[i], left[:, k] = np.inf, np.inf
    assert matching.local_matrix(distances).tolist() == expected


def solutions(centers, objectives):
    return [
        Solution(Euclidean(np.array(own, float)[:, None], 2.0), Score(objective, 0, 0, False))
        for own, objective in zip(centers, objectives, strict=True)
    ]


def test_the_best_subset_is_the_hub_and_a_stray_match_stays_out_of_the_mean():
    centers, sizes = [[0, 10, 20], [20, 0, 10], [-0.5, 1, 10]], np.ones((3, 3))
    start = matching.match(solutions(centers, [1, 2, 3]), sizes, True)
    assert (start.hub, start.centers[2]) == (0, 20)
    assert matching.match(solutions(centers, [3, 2, 1]), sizes, True).centers.max() == 10
    chained = matching.match(solutions(centers, [1, 2, 3]), sizes, False)
    assert (chained.hub, chained.centers[2]) == (None, pytest.approx(41 / 3))


def test_only_a_separated_solution_beats_the_objective():
    lowest, shorter, longer = Score(1, 5, 0, False), Score(2, 4, 3, True), Score(2, 6, 3, True)
    assert best([shorter, lowest, longer]) == 0
    assert best([longer, lowest]) == 1
    assert best([shorter._replace(separated=False), lowest]) == 1
    assert best([shorter._replace(allowance=0.5), lowest]) == 1


@quick
@given(st.integers(2, 14), st.integers(1, 4), st.integers(0, 1000))
def test_cells_merge_by_the_least_rise_in_description_length(k, p, seed):
    rng = np.random.default_rng(seed)
    centers, shares, count = rng.normal(0, 2, (k, p)), rng.dirichlet(np.ones(k)), seed % k + 1

    def squares(groups):
        offsets = [centers[g] - np.average(centers[g], axis=0, weights=shares[g]) for g in groups]
        return sum(shares[g] @ (d**2).sum(axis=1) for g, d in zip(groups, offsets, strict=True))

    def length(groups):
        """In the variance so far: the cells' own, which is a half, and what merging has added."""
        sizes = np.array([shares[g].sum() for g in groups])
        return squares(groups) / (1 + 2 * squares(expected) / p) - sizes @ np.log(sizes)

    expected = [[i] for i in range(k)]
    while len(expected) > count:
        pairs = combinations(expected, 2)
        expected = min(
            ([g for g in expected if g not in (a, b)] + [a + b] for a, b in pairs), key=length
        )
    groups = np.empty(k, np.intp)
    merge_cells(cdist(centers, centers, "sqeuclidean"), shares.copy(), p, count, groups)
    assert {frozenset(np.flatnonzero(groups == g)) for g in groups} == set(map(frozenset, expected))


def drawn(X, c, weights=None, seed=0):
    """The pool behind a fit's subsets."""
    rows, rng = open_rows(X, weights), np.random.default_rng(seed)
    pilot = draw_pilot(rows, Euclidean, c, c, rng)
    shape = dimensions(pilot, c, c, "auto", "auto")
    return draw_subsets(rows, pilot, c, c, *shape, seed).run(lambda pool: pool)[0]


@pytest.mark.parametrize("size", [np.inf, 300])
def test_a_subset_stands_for_all_rows_and_sees_the_small_cluster(size):
    X, classes, _ = blobs([60_000, 30_000, 90], 3, gap=15)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    sizes = []
    for seed in range(15):
        pool = drawn(X, 3, weights, seed)
        for k in range(pool.n_subsets):
            subset = pool.subset(k, size)
            assert_array_equal(subset.values, X[subset.numbers])
            assert (
                classes[subset.numbers] == 2
            ).sum() >= subset.size / 100  # by chance, 1 in 1,000
            sizes.append(np.bincount(classes[subset.numbers], subset.weights) / pool.share)
    assert_allclose(np.mean(sizes, axis=0), np.bincount(classes, weights), 0.1)


def test_subsets_share_only_the_rows_that_fit_badly():
    pool = drawn(np.tile(B, (300, 1)), 3)
    numbers = np.concatenate([pool.subset(k).numbers for k in range(3)])
    assert sorted(numbers) == sorted(pool.rows.numbers) == sorted(set(numbers))
    pool = drawn(np.r_[np.tile(B, (300, 1)), np.tile([500, 500], (5, 1))], 4)
    assert all((pool.subset(k).numbers >= 90_000).sum() == 5 for k in range(3))


def test_subsets_grow_in_number_and_size_with_the_rows():
    X = np.tile(B.astype("f4"), (30_000, 1))
    starts = [divide_and_conquer(X[:n], 3, random_state=0) for n in (10**5, 10**6, len(X))]
    assert [len(start.subset_sizes) for start in starts] == [3, 4, 8]
    assert_allclose([s.subset_sizes.sum(axis=1).mean() for s in starts], [640, 1500, 4500], 0.1)


@quick
@given(st.integers(1, 3000), st.integers(1, 7), st.none() | st.integers(1, 500), st.integers(0, 99))
def test_the_papers_subsets_are_disjoint_and_ignore_chunks(n, count, size, seed):
    partition, cut = Partition.of(n, count, size, seed), seed * n // 99
    subsets = [partition.members(k, 0, n) for k in range(count)]
    for k, subset in enumerate(subsets):
        assert_array_equal(
            np.r_[partition.members(k, 0, cut), partition.members(k, cut, n)], subset
        )
    drawn = np.concatenate(subsets)
    assert len(set(drawn)) == len(drawn)
    if size is None or n <= count * size:
        assert sorted(drawn) == list(range(n))
    else:
        assert min(map(len, subsets)) >= size


def test_the_default_start_is_the_weighted_mean():
    X, _, _ = blobs([3000, 1000, 500, 2000], 3)
    start = divide_and_conquer(X, 4, random_state=1)
    assert list(start.distance_matrices) == list(start.local_matrices) == [(0, 1), (0, 2), (1, 2)]
    for center, group in zip(start.centers, start.global_matrix, strict=True):
        members, sizes = start.subset_centers[range(3), group], start.subset_sizes[range(3), group]
        assert_allclose(center, np.average(members, axis=0, weights=sizes))
    one_step = FuzzyCMeans(4, max_iter=1, tol=0, random_state=1).fit(X).cluster_centers_
    assert_allclose(np.sort(one_step, 0), np.sort(naive.step(X, start.centers, 2)[1], 0), 1e-12)


@pytest.mark.parametrize("kind", [FuzzyCMeans, PSOFuzzyCMeans])
@pytest.mark.parametrize("given", [{}, {"metric": "cosine"}, {"noise": "auto", "n_subsets": 5}])
@pytest.mark.parametrize("c", [4, range(2, 9)])
def test_the_function_returns_the_start_of_the_fit(kind, given, c):
    warnings.filterwarnings("ignore", "There is no clear number")
    X, _, _ = blobs([3000, 1000, 500, 2000], 3)
    alone = divide_and_conquer(X, c, random_state=2, **given)
    start = kind(c, random_state=2, **given).fit(X).start_
    assert_array_equal(start.centers, alone.centers)
    assert_array_equal(start.global_matrix, alone.global_matrix)


@pytest.mark.parametrize("kind", [KMFCM, GathGeva])
def test_the_walk_starts_from_the_weighted_means(monkeypatch, kind):
    X, seen, walk = blobs([2000] * 3, 2)[0] * [1, 1000], [], merge_path.walk_down
    means, order = matching.weighted_means, np.random.default_rng(0).permutation(64)
    monkeypatch.setattr(matching, "weighted_means", lambda *a: means(*a)[order])
    monkeypatch.setattr(merge_path, "walk_down", lambda *a: (seen.append(a[0]), walk(*a))[1])
    model = kind(random_state=0).fit(X)
    assert model.start_.global_matrix.shape == (64, 3)
    cells, walked = model.start_.centers * model._model.scales, seen[0].means
    # The walk has each cell's own rows of a sample, so their mean is near its centre.
    distances = cdist(walked - walked.mean(axis=0), cells - cells.mean(axis=0))
    assert_array_equal(distances.argmin(axis=1), range(64))


@every_estimator
@pytest.mark.parametrize("init", ["k-means++", B[::100]])
def test_another_init_has_no_start(kind, init):
    assert kind(3, init=init, random_state=0).fit(B).start_ is None


def test_nothing_overrules_the_weighted_means(monkeypatch):
    X, _, centers = blobs([200] * 20, 2)
    poor = X[:1000:50]
    monkeypatch.setattr(matching, "weighted_means", lambda *_: poor)
    model = FuzzyCMeans(20, m=2, random_state=0).fit(X)
    assert not finds_all(model, centers)
    assert model.objective_ == pytest.approx(FuzzyCMeans(20, init=poor).fit(X).objective_)


def test_subsets_are_a_bounded_sample_unless_told_to_cover_every_row():
    X = np.tile(B, (500, 1))
    assert divide_and_conquer(B, 3).subset_sizes.sum() == pytest.approx(300)
    assert divide_and_conquer(X, 3).subset_sizes.sum() == pytest.approx(3 * 640, rel=0.1)
    assert divide_and_conquer(X, 3, subset_size=None).subset_sizes.sum() == len(X)


def test_repeats_keep_the_best_start():
    X, _, _ = blobs([100] * 20, 2)
    paper = {"subset_init": "random", "matching": "paper", "m": 2}

    def objective(repeats, seed):
        start = divide_and_conquer(X, 20, n_repeats=repeats, random_state=seed, **paper)
        return naive.step(X, start.centers, 2)[0]

    gains = [objective(1, seed) - objective(8, seed) for seed in range(5)]
    assert min(gains) >= 0
    assert max(gains) > 0


@pytest.mark.parametrize("seed", range(25))
def test_all_clusters_are_found_in_rows_sorted_by_class(seed):
    rng = np.random.default_rng(seed)
    sizes = (60 * 10 ** rng.random(rng.integers(2, 40))).astype(int)
    X, _, centers = blobs(sizes, rng.choice([2, 3, 10, 40]), seed)
    assert finds_all(FuzzyCMeans(len(sizes), random_state=seed).fit(X), centers)


@every_estimator
@pytest.mark.parametrize(
    ("sizes", "centers"),
    [
        ([20_000, 60, 2000], [[0, 0], [12, 0], [0, 12]]),
        ([50_000, 150, 150, 150], 8.5 * np.eye(5)[:4]),
        ([770, 77, 77, 76], [[0, 0], [5, 0], [0, 5], [5, 5]]),
    ],
)
def test_a_small_cluster_keeps_its_centre_although_halving_a_large_one_would_pay(
    kind, sizes, centers
):
    X = np.repeat(centers, sizes, axis=0)
    X = X + np.random.default_rng(0).normal(size=X.shape)
    for seed in range(3):
        assert finds_all(kind(len(sizes), random_state=seed).fit(X), centers)


@pytest.mark.parametrize("kind", [FuzzyCMeans, PSOFuzzyCMeans])
@pytest.mark.parametrize(
    ("sizes", "centers", "agreement"),
    [
        ([20_000, 60, 2000], [[0, 0], [12, 0], [0, 12]], 1),
        ([50_000, 150, 150, 150], 8.5 * np.eye(5)[:4], 1),
        ([770, 77, 77, 76], [[0, 0], [5, 0], [0, 5], [5, 5]], 0.93),
    ],
)
def test_small_clusters_keep_their_rows_for_every_seed(kind, sizes, centers, agreement):
    y = np.repeat(range(len(sizes)), sizes)
    X = np.array(centers)[y] + np.random.default_rng(0).normal(size=(len(y), len(centers[0])))
    for seed in range(8):
        assert (
            adjusted_rand_score(y, kind(len(sizes), random_state=seed).fit(X).labels_) >= agreement
        )


@every_estimator
@pytest.mark.parametrize("far", [slice(7000, 7040), slice(None, None, 30_000)])
def test_40_far_rows_in_a_million_get_a_centre(kind, far):
    X, _, centers = blobs([300_000] * 4, 2)
    X[far] = np.random.default_rng(0).normal(200, 1, (40, 2))
    for seed in range(2):
        assert finds_all(kind(5, random_state=seed).fit(X), np.r_[centers, [[200, 200]]])


@pytest.mark.parametrize(
    "name", ["a1", "a2", "a3", "birch1", "d31", "s1", "s2", "s3", "s4", "unbalance"]
)
def test_benchmark_sets(data_dir, name):
    X, y = (np.load(data_dir / "sipu" / f"{name}.npz")[key] for key in "Xy")
    centers = np.array([X[y == k].mean(axis=0) for k in np.unique(y)])
    for seed in range(3):
        model = FuzzyCMeans(len(centers), random_state=seed).fit(X)
        assert finds_all(model, centers)
        assert model.m_ == 2


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_other_starts(init):
    expected = FuzzyCMeans(2, init=[[0, 0], [8, 0]]).fit(B[:200]).cluster_centers_
    found = FuzzyCMeans(2, init=init, random_state=0).fit(B[:200]).cluster_centers_
    assert_allclose(found, expected, atol=1e-3)
