"""float32 rows give what the same rows give in float64, whatever their range."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from examples import B, blobs, same_clusters
from numpy.testing import assert_allclose
from scipy.special import softmax

from dfcm import KMFCM, FuzzyCMeans, GathGeva, PSOFuzzyCMeans
from dfcm.kernels import blocks

pytestmark = pytest.mark.filterwarnings("error")
kinds = pytest.mark.parametrize("kind", [FuzzyCMeans, PSOFuzzyCMeans, KMFCM, GathGeva])
LOWEST = np.finfo(np.float32).min


def fitted_as_in_float64(model, X, form=np.asarray):
    X = X.astype(np.float32)
    expected = model.fit(form(X.astype(float))).predict_proba(form(X.astype(float)))
    assert_allclose(model.fit(form(X)).predict_proba(form(X)), expected, atol=1e-3)
    return model


@kinds
@pytest.mark.parametrize("fill", [LOWEST, 9.97e36, -1e20, 1e9])
@pytest.mark.parametrize("columns", [slice(None), slice(1)])
def test_a_fifth_of_the_rows_at_a_fill_value(kind, fill, columns):
    X, classes, _ = blobs([200, 200, 200, 150], 3)
    X[classes == 3, columns] = fill
    assert same_clusters(fitted_as_in_float64(kind(4, random_state=0), X).labels_, classes)


@pytest.mark.parametrize("form", [pd.DataFrame, lambda X: da.from_array(X, (30_000, -1))])
def test_a_fill_value_hides_no_rare_cluster(form):
    X, classes, _ = blobs([40_000, 40_000, 20, 20_000], 3)
    X[classes == 2] += 200
    X[classes == 3] = LOWEST
    model = fitted_as_in_float64(FuzzyCMeans(4, random_state=0), X, form)
    assert same_clusters(model.labels_, classes)


@kinds
@pytest.mark.parametrize("apart", [50, 95, 200])
def test_softmax_rows(kind, apart):
    classes = np.arange(900) % 3
    logits = np.random.default_rng(0).normal(size=(900, 3)) + apart * np.eye(3)[classes]
    model = fitted_as_in_float64(kind(3, random_state=0), softmax(logits, axis=1))
    assert same_clusters(model.labels_, classes)


@kinds
@pytest.mark.parametrize("scale", [1, 1e-4, 1e-30])
def test_rows_far_beyond_the_centres(kind, scale):
    model = kind(3, random_state=0).fit(np.float32(B * scale))
    rows = np.float32([[LOWEST, 0], [1e20, 1e20], [scale, scale]])
    for method in model.transform, model.predict_proba, model.score:
        assert_allclose(method(rows), method(rows.astype(float)), 1e-4)


def test_a_huge_constant_column():
    fitted_as_in_float64(FuzzyCMeans(3, random_state=0), np.c_[B, np.full(300, 1.7e25)])


@pytest.mark.parametrize("scale", [1, 1e-20, 1e20])
def test_ordinary_rows_stay_in_float32(monkeypatch, scale):
    seen, native = set(), blocks._native

    def recording(rows, *others):
        seen.update([rows.dtype.name] * (len(rows) > 2000))
        return native(rows, *others)

    monkeypatch.setattr(blocks, "_native", recording)
    FuzzyCMeans(3, random_state=0).fit(np.float32(blobs([9000] * 3, 5)[0] * scale))
    assert seen == {"float32"}
