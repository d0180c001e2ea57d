import tracemalloc

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from examples import B
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics import calinski_harabasz_score

from dfcm import KMFCM, FuzzyCMeans, metrics


def by_the_formulas(model, X):
    u, v, labels = model.predict_proba(X), model.cluster_centers_, model.predict(X)
    (n, c), d, um = u.shape, cdist(X, v), u**model.m_
    J, gaps, mean = (um * d**2).sum(), pdist(v), X.mean(axis=0)
    own = d[range(n), labels]
    other = np.where(np.eye(c, dtype=bool)[labels], np.inf, d).min(axis=1)
    radii = np.array([own[labels == i].mean() for i in range(c)])
    spread = (radii[:, None] + radii) / (cdist(v, v) + np.diag([np.inf] * c))
    margin = np.diff(np.sort(u)[:, -2:]).ravel()
    return {
        "partition_coefficient": (u**2).sum() / n,
        "modified_partition_coefficient": 1 - c / (c - 1) * (1 - (u**2).sum() / n),
        "partition_entropy": -(u * np.log(u)).sum() / n,
        "xie_beni": J / (n * gaps.min() ** 2),
        "fukuyama_sugeno": J - (um * ((v - mean) ** 2).sum(axis=1)).sum(),
        "kwon": (J + ((v - mean) ** 2).sum() / c) / gaps.min() ** 2,
        "pbmf": (cdist(X, [mean]).sum() / (um * d).sum() * gaps.max() / c) ** 2,
        "davies_bouldin": spread.max(axis=1).mean(),
        "calinski_harabasz": calinski_harabasz_score(X, labels),
        "fuzzy_silhouette": np.average((other - own) / np.maximum(other, own), weights=margin),
        "gd": 0.6 * J / n + 0.4 / (gaps**2).mean(),
    }


@pytest.mark.parametrize("model", [FuzzyCMeans(4, m=1.7, random_state=0), KMFCM(random_state=0)])
def test_each_index_follows_its_formula(model):
    expected = by_the_formulas(model.fit(B), B)
    assert list(expected) == list(metrics.BETTER)
    for name, value in expected.items():
        assert getattr(metrics, name)(model, B) == pytest.approx(value, rel=1e-9)
    with_empty_row = da.from_array(np.r_[B, [[np.nan] * 2]], 70)
    assert metrics.evaluate(model, with_empty_row) == pytest.approx(expected, rel=1e-9)
    weights = np.arange(300) % 3
    repeated = by_the_formulas(model, B.repeat(weights, 0))
    assert metrics.evaluate(model, B, weights) == pytest.approx(repeated, rel=1e-9)


def test_sparse_rows_score_as_dense_ones():
    model = FuzzyCMeans(3, metric="cosine", random_state=0).fit(B + 3)
    assert metrics.evaluate(model, sp.csr_array(B)) == pytest.approx(metrics.evaluate(model, B))


def test_uniform_and_one_hot_memberships():
    corners = np.eye(4)
    model = FuzzyCMeans(4, init=corners).fit(corners)
    for X, coefficient, entropy in (corners, 1, 0), (np.zeros((5, 4)), 1 / 4, np.log(4)):
        assert metrics.partition_coefficient(model, X) == pytest.approx(coefficient)
        assert metrics.partition_entropy(model, X) == pytest.approx(entropy, abs=1e-12)


@pytest.mark.filterwarnings("ignore::dfcm.ClusteringWarning")
def test_memory_is_bounded():
    X = np.random.default_rng(0).random((400_000, 2))
    model = FuzzyCMeans(50, init=X[:50], max_iter=1, tol=0).fit(X)
    tracemalloc.start()
    metrics.evaluate(model, X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(X) * 50 * 8 / 2
