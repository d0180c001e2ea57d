"""Parquet as pandas, Spark and Hive write it is read whole, and its columns are carried."""

from datetime import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dfcm import FuzzyCMeans, io

X = np.random.default_rng(0).normal(size=(60, 2))
FRAME = pd.DataFrame(X, columns=["x", "y"])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t").mkdir()


def results(path="t"):
    data = io.read(path, part_bytes=300)
    assert_array_equal(data.to_numpy(), X)
    io.write_memberships(data, FuzzyCMeans(2, init=X[:2]).fit(X), "out")
    return pq.read_table("out/memberships.parquet")


@pytest.mark.parametrize(
    "times",
    [
        pa.array([datetime(2020, 1, 1)] * 58 + [datetime(1, 1, 1), datetime(9999, 12, 31)]),
        pa.array(range(10**18, 10**18 + 60), pa.timestamp("ns")),
        pa.array([{"to": [datetime(9999, 12, 31)]}] * 60),
    ],
)
def test_sparks_times_are_carried_unchanged(times):
    table = pa.table({"x": X[:, 0], "y": X[:, 1], "until": times})
    for k in 0, 1:
        pq.write_table(table[30 * k :][:30], f"t/{k}.parquet", use_deprecated_int96_timestamps=True)
    assert results()["until"].combine_chunks().equals(times)


def test_partitions_keep_their_values():
    partitions = {
        "year": [2024] * 60,
        "dose": [0.5] * 30 + [2.0] * 30,
        "zip": ["01234"] * 30 + ["99999"] * 30,
        "n": [7] * 30 + [None] * 30,
        "version": ["1.1"] * 30 + ["1.10"] * 30,
        "town": ["a/b c"] * 60,
    }
    pq.write_to_dataset(pa.table(dict(FRAME) | partitions), "t", list(partitions))
    assert results().select(list(partitions)).to_pydict() == partitions


@pytest.mark.parametrize("name", [None, "key"])
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_an_index_or_a_category_in_only_some_files(name, order):
    frame = FRAME.assign(kind=["a", "b"] * 30).rename_axis(name)
    halves = [frame[:30], frame[30:]]
    halves[order[0]] = (
        halves[order[0]]
        .astype({"kind": "category"})
        .set_axis(pd.Index(np.arange(30) ** 2, name=name))
    )
    for k, half in enumerate(halves):
        half.to_parquet(f"t/{k}.parquet")
    result = results().to_pandas()
    assert result.index.tolist() == [*halves[0].index, *halves[1].index]
    assert result["kind"].tolist() == frame["kind"].tolist()


def test_a_named_range_index_survives_division():
    FRAME.set_axis(pd.RangeIndex(100, 220, 2, name="key")).to_parquet(
        "t/0.parquet", row_group_size=9
    )
    assert results().to_pandas().index.tolist() == list(range(100, 220, 2))


def test_a_large_row_group_is_divided(monkeypatch):
    monkeypatch.setattr("dfcm.io.tables.parquet._GROUP_BYTES", 300)
    monkeypatch.setattr("dfcm.io.tables.parquet._BATCH_VALUES", 14)
    FRAME.to_parquet("t/0.parquet", row_group_size=45)
    assert len(io.read("t", part_bytes=300).chunks) > 3
    assert_array_equal(results()["x"], X[:, 0])


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float64()), pa.large_list(pa.float32()), pa.list_(pa.float64(), 2)]
)
def test_the_elements_of_a_list_column_are_features(kind):
    vectors = [*X.tolist(), None if not hasattr(kind, "list_size") else [None, None]]
    tags = [[1] * (i % 3) for i in range(61)]
    table = pa.table({"e": pa.array(vectors, kind), "tags": tags, "n": np.arange(61.0) ** 2})
    pq.write_table(table, "t/0.parquet", row_group_size=20)
    data = io.read("t", part_bytes=300)
    assert data.features == ["e_1", "e_2", "n"]
    assert_allclose(data.to_numpy()[:, :2], [*X, [np.nan] * 2], rtol=1e-6)
    assert io.read("t", columns=["e"]).features == ["e_1", "e_2"]
    assert io.read("t", exclude=["e"]).features == ["n"]
    io.write_memberships(data, FuzzyCMeans(2, init=np.eye(2, 3)).fit(data.to_numpy()), "out")
    assert pq.read_table("out/memberships.parquet")["e"].to_pylist() == table["e"].to_pylist()


def test_a_list_of_another_length_is_named():
    pq.write_table(pa.table({"e": [*X.tolist() * 20, [1.0]]}), "t/0.parquet")
    with pytest.raises(ValueError, match="row 1200 has 1 elements in 'e'"):
        io.read("t")


def test_tags_of_any_lengths_are_no_features():
    pq.write_table(pa.table({"x": X[:, 0].repeat(20), "t": [[1]] * 1199 + [[1, 2]]}), "t/0.parquet")
    assert io.read("t").features == ["x"]


def test_decimal_columns_are_numbers():
    pq.write_table(pa.table({"price": [Decimal("1.25"), None, Decimal("-3")]}), "t/0.parquet")
    assert_array_equal(io.read("t").to_numpy()[:, 0], [1.25, np.nan, -3])
