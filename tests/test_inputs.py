"""Forms of rows and weights beyond plain arrays, and the forms that results take."""

from decimal import Decimal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sklearn
from examples import B, counting, same_clusters, y
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from dfcm import KMFCM, FuzzyCMeans, GathGeva, PSOFuzzyCMeans, divide_and_conquer, metrics
from dfcm.engine import lazy
from dfcm.plot.sampled import Sampled

FRAME = pd.DataFrame(B, pd.Index(np.arange(300) * 7, name="key"), ["a", "b"])


@pytest.fixture(params=[FuzzyCMeans, PSOFuzzyCMeans, KMFCM, GathGeva])
def model(request):
    return request.param(3, random_state=0)


def not_computing():
    return dask.config.set(scheduler=lambda *args, **options: pytest.fail("it was computed"))


def labelled(data):
    """As an image is after `stack`: its rows have an index of two levels."""
    xr = pytest.importorskip("xarray")
    coordinates = {"y": np.arange(30) * 2.0, "x": np.arange(10) + 5, "band": ["red", "green"]}
    image = xr.DataArray(B.reshape(30, 10, 2), coordinates)
    return image.stack(pixel=["y", "x"]).T.copy(data=data)


@pytest.mark.parametrize("form", ["frame", "array", "labelled", "labelled, without an index"])
def test_pandas_output_of_dask_input_is_lazy_and_keeps_the_index(model, form):
    X, index = da.from_array(B, (70, 1)), pd.RangeIndex(300)
    if form == "frame":
        X, index = dd.from_pandas(FRAME, 4), FRAME.index
    elif form == "labelled":
        X, index = labelled(X), labelled(X).get_index("pixel")
    elif form != "array":
        X, index = labelled(X).drop_vars(["pixel", "y", "x"]), index.rename("pixel")
    distances = np.asarray(model.fit(X).transform(X))
    expected = pd.DataFrame(distances, index, model.get_feature_names_out())
    with not_computing(), sklearn.config_context(transform_output="pandas"):
        results = [model.transform(X)]
    results.append(make_pipeline(clone(model)).set_output(transform="pandas").fit_transform(X))
    for result in results:
        assert isinstance(result, dd.DataFrame)
        assert_frame_equal(result.compute(), expected, check_column_type=False)


def test_pandas_output_of_rows_in_memory(model):
    result = model.set_output(transform="pandas").fit_transform(FRAME)
    assert_array_equal(result.index, FRAME.index)
    assert_array_equal(result.columns, model.get_feature_names_out())


def test_a_dask_backed_data_array_stays_lazy_and_keeps_its_coordinates(model, monkeypatch):
    X, weights = labelled(da.from_array(B, (70, 2))), 1.0 + np.arange(300) % 3
    expected = clone(model).fit(B, sample_weight=weights)
    monkeypatch.setattr(type(X), "__array__", lambda *a, **k: pytest.fail("it was computed whole"))
    model.fit(X, sample_weight=X[:, 0].copy(data=da.from_array(weights, 100)))
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-9)
    assert model.score(X) == pytest.approx(expected.score(B))
    assert metrics.evaluate(model, X) == pytest.approx(metrics.evaluate(expected, B))
    assert_array_equal(Sampled(model, X).raw, B)
    assert divide_and_conquer(X, 3, random_state=0).centers.shape == (3, 2)
    with not_computing():
        results = model.labels_, model.predict(X), model.predict_proba(X), model.transform(X)
    values = expected.labels_, expected.labels_, expected.predict_proba(B), expected.transform(B)
    for result, value in zip(results, values, strict=True):
        assert result.get_index("pixel").equals(X.get_index("pixel"))
        assert_allclose(result.data.compute(), value, atol=1e-9)
    assert results[0].unstack().shape == (30, 10)


def test_a_data_array_beyond_memory_is_read_chunk_by_chunk(monkeypatch):
    monkeypatch.setattr(lazy, "MEMORY_SHARE", 1e-12)
    loads = []
    model = FuzzyCMeans(3, random_state=0).fit(labelled(counting(B, 100, loads)))
    assert loads.count(0) > model.n_iter_
    assert same_clusters(model.labels_, y)


def test_a_data_array_in_memory_gives_numpy():
    labels = FuzzyCMeans(3, random_state=0).fit(labelled(B)).predict(labelled(B))
    assert type(labels) is np.ndarray
    assert same_clusters(labels, y)


@pytest.mark.parametrize("weight", [3, np.float32(0.5), np.array(2.0), da.ones(4).sum()], ids=type)
@pytest.mark.parametrize("X", [B, da.from_array(B, 70), dd.from_pandas(FRAME, 3)], ids=type)
def test_one_weight_for_all_rows(model, X, weight):
    each = np.full(300, float(weight))
    expected = clone(model).fit(X, sample_weight=each)
    assert_allclose(model.fit(X, sample_weight=weight).cluster_centers_, expected.cluster_centers_)
    assert_array_equal(model.cluster_sizes_, 100 * float(weight))
    assert model.score(X, sample_weight=weight) == pytest.approx(float(weight) * model.score(X))
    assert metrics.kwon(model, X, weight) == pytest.approx(metrics.kwon(model, X, each))
    starts = (divide_and_conquer(X, 3, sample_weight=w, random_state=0) for w in (weight, each))
    assert_allclose(*(start.centers for start in starts))


@pytest.mark.parametrize("X", [B, da.from_array(B, 70)], ids=type)
@pytest.mark.parametrize(("weight", "message"), [(-1, "not negative"), (0, "weight above zero")])
def test_one_bad_weight(X, weight, message):
    with pytest.raises(ValueError, match=message):
        FuzzyCMeans(3).fit(X, sample_weight=weight)


@pytest.mark.filterwarnings("ignore:Dask currently has limited support")  # of the weights
@pytest.mark.parametrize("form", ["pandas", "dask", "parquet", "parquet as arrow"])
def test_decimal_columns(model, form, tmp_path):
    floats = FRAME.round(2).assign(c=1.0)
    floats.iloc[5, 0] = np.nan
    frame = floats.copy()
    for name, kind in ("a", pa.decimal128(9, 2)), ("b", pa.decimal256(40, 2)):
        cells = [None if np.isnan(x) else Decimal(f"{x:.2f}") for x in floats[name]]
        frame[name] = pd.array(cells, pd.ArrowDtype(kind))
    X, dtypes = frame if form == "pandas" else dd.from_pandas(frame, 3), frame.dtypes
    if "parquet" in form:  # as other programs write it, without pandas' own notes
        table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
        pq.write_table(table, tmp_path / "t.parquet")
        X = dd.read_parquet(tmp_path, **{"dtype_backend": "pyarrow"} if "arrow" in form else {})
    expected = clone(model).fit(floats)
    assert_allclose(model.fit(X).cluster_centers_, expected.cluster_centers_, atol=1e-9)
    assert_allclose(np.asarray(model.predict_proba(X)), expected.predict_proba(floats), atol=1e-9)
    assert frame.dtypes.equals(dtypes)
    weighted = model.score(X, sample_weight=X["a"].fillna(0).abs())
    assert weighted == pytest.approx(
        expected.score(floats, sample_weight=floats["a"].fillna(0).abs())
    )
