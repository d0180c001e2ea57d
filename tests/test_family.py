"""What the possibilistic, medoid and many-prototype estimators share with the others."""

import json
from dataclasses import replace

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import tifffile
from distributed import Client
from examples import B, blobs, same_clusters, y
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone

import dfcm
from dfcm import FuzzyCMedoids, MultiPrototypeFCM, PossibilisticFCM
from dfcm.start import divide

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

METHODS = {"possibilistic": PossibilisticFCM, "medoids": FuzzyCMedoids}
METHODS["multi-prototype"] = MultiPrototypeFCM
FRAME = pd.DataFrame(B, columns=["a", "b"])
LARGE, CLASSES, _ = blobs([15_000, 6000, 400], 3, gap=12)


@pytest.fixture(params=METHODS)
def method(request):
    return request.param


@pytest.fixture
def model(method):
    return METHODS[method](3, random_state=0)


@pytest.fixture(scope="module")
def client():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, threads_per_worker=1, set_as_default=False, **loopback) as client:
        yield client


def test_frames_dask_and_workers_give_the_same_clusters(model, client):
    weights = 1.0 + np.arange(len(LARGE)) % 2
    model.fit(LARGE, sample_weight=weights)
    assert same_clusters(model.labels_, CLASSES)
    assert model.start_.subset_centers.shape[0] == 3
    assert_allclose(model.cluster_sizes_, np.bincount(model.labels_, weights))
    frame, lazy = pd.DataFrame(LARGE, columns=[*"abc"]), da.from_array(LARGE, (8000, 3))
    for X in frame, dd.from_pandas(frame, 3), lazy:
        other = clone(model).fit(X, sample_weight=weights)
        assert_array_equal(np.asarray(other.labels_), model.labels_)
        assert_allclose(other.cluster_centers_, model.cluster_centers_, atol=1e-6)
    with client.as_current():
        remote = clone(model).fit(lazy, sample_weight=weights)
        assert_array_equal(remote.predict_proba(lazy).compute(), other.predict_proba(LARGE))


def test_a_function_and_typicalities_on_workers(client):
    lazy = da.from_array(B, (100, 2))
    with client.as_current():
        model = FuzzyCMedoids(3, metric=lambda a, b: abs(a - b).max()).fit(lazy)
        assert same_clusters(model.labels_.compute(), y)
        model = PossibilisticFCM(3).fit(lazy)
        assert_array_equal(model.predict_typicality(lazy).compute(), model.predict_typicality(B))


def test_weights_decide_which_rows_count(model):
    X, weights = np.r_[B, B + 100], np.repeat([2.0, 0], 300)
    assert same_clusters(model.fit(X, sample_weight=weights).labels_[:300], y)
    assert model.cluster_sizes_.tolist() == [200] * 3


def test_the_matched_subsets_decide_the_result(model, monkeypatch):
    """Uniform rows have many optima, and the fit ends at the one that the matching hands over."""
    X, match = np.random.default_rng(0).random((6000, 4)), divide.match

    def points(seed):
        fitted = clone(model).set_params(n_clusters=12, random_state=seed).fit(X)
        return getattr(fitted, "prototypes_", fitted.cluster_centers_)

    own, other = points(0), points(1)
    monkeypatch.setattr(divide, "match", lambda *given: replace(match(*given), centers=other))
    led = points(0)
    assert cdist(led, other).min(axis=1).mean() < 0.5 * cdist(own, other).min(axis=1).mean()


def test_saved_resumed_and_continued(model, tmp_path):
    X = FRAME.mask(np.arange(600).reshape(300, 2) % 41 == 0)
    model.set_params(checkpoint=tmp_path / "fit.npz").fit(X).save(tmp_path / "model.json")
    loaded, resumed = dfcm.load(tmp_path / "model.json"), clone(model).fit(X)
    assert type(loaded) is type(model)
    assert resumed.start_ is None
    for other in loaded, resumed:
        assert_array_equal(other.predict_proba(X), model.predict_proba(X))
        for name, value in model._model.attributes().items():
            assert_array_equal(getattr(other, name), value)
    assert "rivals" not in (tmp_path / "model.json").read_text()

    loaded.cluster_centers_ = loaded.cluster_centers_[::-1]
    later = type(model)(init=loaded).fit(FRAME + 0.1)
    assert_array_equal(later.labels_, 2 - model.predict(FRAME))


@pytest.mark.parametrize("key", ["centers", "gammas", "middle", "numbers", "metric", "owners"])
def test_a_damaged_file_is_refused(key, tmp_path):
    kind = {"gammas": PossibilisticFCM, "owners": MultiPrototypeFCM}.get(key, FuzzyCMedoids)
    kind(3).fit(B).save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    document["model"][key] = document["model"][key][:-1]
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="corrupt"):
        dfcm.load(path)


@pytest.mark.parametrize("X", [np.ones((30, 2)), np.eye(2).repeat(200, axis=0)])
def test_fewer_distinct_rows_than_clusters(model, X):
    with pytest.warns(dfcm.ClusteringWarning, match="distinct rows for 3 clusters"):
        model.fit(X)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert len({*model.labels_}) == len(np.unique(X, axis=0))


def test_one_cluster_and_a_row_for_each(model):
    assert not clone(model).set_params(n_clusters=1).fit_predict(B).any()
    assert sorted(model.fit_predict(B[::100])) == [0, 1, 2]


def test_the_command(method, run, tmp_path):
    FRAME.assign(id=[f"r{k}" for k in range(300)]).to_csv(tmp_path / "b.csv", index=False)
    summary = run(f"fit {tmp_path}/b.csv --method {method} -o {tmp_path}/fit")
    assert (summary["n_clusters"], summary["warnings"]) == (3, [])
    assert min(summary["stability"]) > 0.95
    fitted = pd.read_csv(tmp_path / "fit/memberships.csv")
    assert same_clusters(fitted.cluster, y)
    page = (tmp_path / "fit/report.html").read_text()
    assert f"Fitted by {METHODS[method].__name__}" in page
    assert "Euclidean distance" in page
    assert ("How typical" in page) == ("typicality" in fitted) == (method == "possibilistic")
    assert ("Xie-Beni</th>" in page) == (method == "possibilistic")

    run(f"predict {tmp_path}/fit {tmp_path}/b.csv -o {tmp_path}/new")
    assert pd.read_csv(tmp_path / "new/memberships.csv").equals(fitted)
    if method == "medoids":
        rows = dfcm.load(tmp_path / "fit/model.json").medoid_indices_
        assert f"0 is line {rows[0] + 2} of b.csv" in page
        centers = pd.read_csv(tmp_path / "fit/centers.csv", float_precision="round_trip")
        assert_array_equal(centers[["a", "b"]], B[rows])


@pytest.mark.parametrize("suffix", ["csv", "parquet", "npy", "zarr", "tif"])
def test_the_command_writes_typicalities_in_each_format(suffix, run, quick, tmp_path):
    import zarr

    path, out = tmp_path / f"b.{suffix}", tmp_path / "out"
    write, read = {
        "csv": (FRAME.to_csv, lambda: pd.read_csv(out / "memberships.csv").typicality),
        "parquet": (
            FRAME.to_parquet,
            lambda: pd.read_parquet(out / "memberships.parquet").typicality,
        ),
        "npy": (lambda to: np.save(to, B), lambda: np.load(out / "typicality.npy")),
        "zarr": (lambda to: zarr.save(to, B), lambda: zarr.load(out / "typicality.zarr")),
        "tif": (
            lambda to: tifffile.imwrite(to, B.T.reshape(2, 20, 15)),
            lambda: tifffile.imread(out / "typicality.tif").ravel(),
        ),
    }[suffix]
    write(path)
    summary = run(f"fit {path} --method possibilistic -c 3 -o {out}")
    assert len(summary["features"]) == 2
    expected = dfcm.load(out / "model.json")
    del expected.feature_names_in_
    assert_allclose(read(), expected.predict_typicality(B).max(axis=1), atol=1e-6)
    if suffix == "csv":  # its own results are no features
        again = run(f"fit {out}/memberships.csv -c 3 -o {tmp_path}/again")
        assert again["features"] == ["a", "b"]


def test_flags_are_not_standardised_for_a_metric_of_flags(run, refused, quick, tmp_path):
    X = 1 * (np.random.default_rng(0).random((300, 30)) < 0.05 + 0.8 * np.eye(3).repeat(10, 1)[y])
    pd.DataFrame(X).add_prefix("item").to_csv(path := tmp_path / "flags.csv", index=False)
    run(f"fit {path} --method medoids --metric jaccard -c 3 -o {tmp_path}/out")
    assert same_clusters(pd.read_csv(tmp_path / "out/memberships.csv").cluster, y)
    run(f"fit {path} --method medoids --metric minkowski --metric-params p=3 -c 3 -o {tmp_path}/p")
    assert dfcm.load(tmp_path / "p/model.json").metric_params == {"p": 3}
    line = refused(f"fit {path} --method medoids --metric precomputed -o {tmp_path}/out")
    assert "is for Python" in line


def test_an_image(model):
    classes = np.arange(900).reshape(30, 30) // 300
    image = 10.0 * classes + np.random.default_rng(0).normal(size=(30, 30))
    assert_array_equal(dfcm.segment(image, model, spatial=True).labels, classes)
    for option in {"bias_field": True}, {"training": classes + 1}:
        if isinstance(model, PossibilisticFCM):
            assert_array_equal(
                dfcm.segment(image + 50, model, **option).labels, classes + ("training" in option)
            )
        else:
            with pytest.raises(ValueError, match="do not follow from their means"):
                dfcm.segment(image, model, **option)
