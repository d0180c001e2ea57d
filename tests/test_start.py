"""Divide and conquer, and what it takes to reach the best optimum."""

import naive
import numpy as np
import pytest
from examples import B, blobs, finds_all
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from dfcm import FuzzyCMeans, divide_and_conquer
from dfcm.engine.sample import Partition
from dfcm.start import matching

pytestmark = pytest.mark.filterwarnings("error")
quick = settings(max_examples=50, deadline=None, derandomize=True, database=None)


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


def test_a_stray_match_stays_out_of_the_mean():
    centers = np.array([[0, 10, 20], [20, 0, 10], [-0.5, 1, 10.0]])[:, :, None]
    sizes = np.ones((3, 3))
    assert matching.match(centers, sizes, 0).centers[2] == 20
    assert matching.match(centers, sizes, None).centers[2] == pytest.approx(41 / 3)


@quick
@given(st.integers(1, 3000), st.integers(1, 7), st.none() | st.integers(1, 500), st.integers(0, 99))
def test_subsets_are_disjoint_and_ignore_chunks(n, count, size, seed):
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


def test_subsets_are_a_bounded_sample_unless_told_to_cover_every_row():
    X = np.tile(B, (500, 1))
    assert divide_and_conquer(B, 3).subset_sizes.sum() == 300
    assert divide_and_conquer(X, 3).subset_sizes.sum() < 2000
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


def test_a_small_cluster_keeps_its_centre_although_halving_a_large_one_would_pay():
    centers = np.array([[0, 0], [12, 0], [0, 12.0]])
    X = centers.repeat([20_000, 60, 2000], 0) + np.random.default_rng(0).normal(size=(22_060, 2))
    assert finds_all(FuzzyCMeans(3, random_state=0).fit(X), centers)


@pytest.mark.parametrize("together", [True, False])
def test_200_far_rows_in_2_million_get_a_centre(together):
    X, _, centers = blobs([500_000] * 4, 2)
    X[slice(7000, 7200) if together else slice(None, None, 10_000)] += 1000
    X[X[:, 0] > 500] = np.random.default_rng(0).normal(200, 1, (200, 2))
    for seed in range(3):
        assert finds_all(FuzzyCMeans(5, random_state=seed).fit(X), np.r_[centers, [[200, 200]]])


@pytest.mark.parametrize("name", ["a3", "d31", "s4", "unbalance"])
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
