"""Sparse rows give what the same rows give when dense, whatever their offsets."""

import dask.array as da
import naive
import numpy as np
import pytest
import scipy.sparse as sp
from examples import B, same_clusters, y
from numpy.testing import assert_allclose

from dfcm import FuzzyCMeans, PSOFuzzyCMeans, metrics

rng = np.random.default_rng(0)
WORDS = rng.random((300, 37)) * (rng.random((300, 37)) < 0.1)
TIMES = 1.7e9 + rng.normal(size=300)
OFFSET = {
    "timestamps": np.c_[WORDS, TIMES, B],
    "timestamps with gaps": np.c_[WORDS, np.where(np.arange(300) % 7, TIMES, np.nan), B],
    "timestamps in two clusters only": np.c_[B, WORDS, TIMES * (y > 0)],
    "every column": B + 1e9,
    "huge constants": np.c_[np.full(300, 1.7e18), B, WORDS, np.full(300, -1.234e17)],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [FuzzyCMeans, PSOFuzzyCMeans])
@pytest.mark.parametrize("name", OFFSET)
def test_offsets_do_not_matter(kind, name):
    dense, sparse = OFFSET[name], sp.csr_array(OFFSET[name])
    expected, model = (kind(3, m=2, random_state=0).fit(X) for X in (dense, sparse))
    assert same_clusters(model.labels_, y)
    assert model.objective_ == pytest.approx(expected.objective_, rel=1e-4)
    assert_allclose(expected.transform(sparse), expected.transform(dense), rtol=1e-8)
    assert metrics.xie_beni(model, sparse) == pytest.approx(metrics.xie_beni(model, dense))


def test_sparse_chunks_with_timestamps():
    X = da.from_array(OFFSET["timestamps"], (70, -1)).map_blocks(sp.csr_matrix)
    assert same_clusters(FuzzyCMeans(3, random_state=0).fit(X).labels_, y)


def test_timestamps_under_the_cosine():
    dense = OFFSET["timestamps"]
    model = FuzzyCMeans(3, metric="cosine", random_state=0).fit(sp.csr_array(dense))
    assert same_clusters(model.labels_, y)
    assert_allclose(model.transform(sp.csr_array(dense)), model.transform(dense), rtol=1e-6)


@pytest.mark.filterwarnings("ignore::dfcm.ClusteringWarning")
@pytest.mark.parametrize("p", [1, 2, 3, 8, 21])
def test_a_step_with_an_offset_is_the_textbook_step(p):
    rng = np.random.default_rng(p)
    X, start = rng.random((600, p)) * (rng.random((600, p)) < 0.4), rng.random((5, p))
    offset = 1e7 * (np.arange(p) == p // 2)
    X, start = X + offset, start + offset
    model = FuzzyCMeans(5, m=2, init=start, max_iter=1, tol=0).fit(sp.csr_array(X))
    expected = naive.step(X - offset, start - offset, 2)[1]
    assert_allclose(model.cluster_centers_ - offset, expected, atol=1e-8)
