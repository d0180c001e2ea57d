"""Saved models and checkpoints."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import dask.array as da
import naive
import numpy as np
import pandas as pd
import pytest
from examples import B, same_clusters, y
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import dfcm
from dfcm import KMFCM, FuzzyCMeans, GathGeva, PSOFuzzyCMeans
from dfcm.estimators import base

STORED = Path(__file__).parent / "stored"
KINDS = [FuzzyCMeans, PSOFuzzyCMeans, KMFCM, GathGeva]
RELEASED = KINDS[:3]  # in 0.1
FRAME = pd.DataFrame(B, columns=["größe", "x"])
CLOSE = B - np.array([[0, 0], [4, 0], [0, 4]])[y]  # so that every method takes several passes
EXACT = {"tol": 1e-9, "random_state": 0}
STORED_FITS = {
    "cosine-noise": (FuzzyCMeans(3, metric="cosine", noise=0.3, **EXACT), (B + 1).round(3)),
    "typo-count": (FuzzyCMeans(range(4, 6), **EXACT), np.r_[B, [[1e4, 0]]].round(3)),
    "log-determinant": (KMFCM(3, distance="log-determinant", **EXACT), B.round(3)),
}


@pytest.mark.parametrize(
    "model",
    [
        FuzzyCMeans(range(2, 5), noise="auto", random_state=np.random.RandomState(0)),
        FuzzyCMeans(np.int64(2), metric="cosine", m=1.3, init=np.eye(2)),
        PSOFuzzyCMeans(3),
        KMFCM(),
        GathGeva(),
        GathGeva(2, covariance_type="full"),
        KMFCM(3, distance="log-determinant"),
    ],
)
def test_a_loaded_model_is_the_saved_one(model, tmp_path):
    model.fit(FRAME).save(tmp_path / "model.json")
    loaded = dfcm.load(tmp_path / "model.json")
    assert type(loaded) is type(model)
    assert_array_equal(loaded.predict_proba(FRAME), model.predict_proba(FRAME))
    fitted = {name for name in vars(model) if name.endswith("_")} - {"labels_"}
    assert fitted <= set(vars(loaded))
    loaded.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == (tmp_path / "model.json").read_text()


@pytest.mark.parametrize("kind", RELEASED)
def test_version_1_models_open(kind):
    model = dfcm.load(STORED / f"{kind.__name__}-1.json")
    expected = json.loads((STORED / "memberships-1.json").read_text())[kind.__name__]
    assert_allclose(model.predict_proba(FRAME[::100]), expected, 1e-9)
    assert same_clusters(model.predict(FRAME), y)


@pytest.mark.parametrize("name", json.loads((STORED / "memberships-0.2.json").read_text()))
def test_the_estimators_of_0_2_open_and_resume(name, tmp_path, passes):
    expected = json.loads((STORED / "memberships-0.2.json").read_text())[name]
    model = dfcm.load(STORED / f"{name}-1.json")
    assert_allclose(model.predict_proba(CLOSE[::100]), expected["memberships"], 1e-9, 1e-15)
    shutil.copy(STORED / f"{name}-2.npz", tmp_path / "fit.npz")
    resumed = clone(model).set_params(checkpoint=tmp_path / "fit.npz").fit(CLOSE.round(3))
    assert (passes, resumed.start_) == ([1], None)
    assert resumed.objective_ == pytest.approx(expected["objective"], rel=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:200], "corrupt"),
        (lambda text: "[]", "not a dfcm model"),
        (lambda text: text.replace('"version": 1', '"version": 99'), "version 99.*Upgrade"),
        (lambda text: text.replace('"KMFCM"', '"load"'), "another format"),
        (lambda text: text.replace('"scales": [', '"scales": [1,'), "scales"),
        (lambda text: text.replace('"centers"', '"c"'), "lacks 'centers'"),
    ],
)
def test_a_bad_model_file(tmp_path, change, message):
    (tmp_path / "model.json").write_text(change((STORED / "KMFCM-1.json").read_text()))
    with pytest.raises(ValueError, match=message):
        dfcm.load(tmp_path / "model.json")


KILLED = """
import os, signal, sys, numpy as np, dfcm
from dfcm.estimators.checkpoint import Checkpoint

def save(self, state, save=Checkpoint.save):
    save(self, state)
    if len(state.runs[0].objectives) == 2:
        os.kill(os.getpid(), signal.SIGKILL)

Checkpoint.save = save
getattr(dfcm, sys.argv[1])(3, tol=1e-9, checkpoint="fit.npz", random_state=0).fit(np.load("B.npy"))
"""


@pytest.fixture
def passes(monkeypatch):
    """The number of passes behind each refinement when it begins."""
    behind, refine = [], base.refine
    monkeypatch.setattr(
        base, "refine", lambda *a: (behind.append(len(a[1].objectives)), refine(*a))
    )
    return behind


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_a_killed_fit_goes_on_from_its_last_pass(kind, tmp_path, passes):
    np.save(tmp_path / "B.npy", B)
    assert (
        subprocess.run([sys.executable, "-c", KILLED, kind.__name__], cwd=tmp_path).returncode < 0
    )
    resumed = kind(3, tol=1e-9, checkpoint=tmp_path / "fit.npz", random_state=0).fit(B)
    assert passes[0] == 2
    expected = kind(3, tol=1e-9, random_state=0).fit(B)
    assert_allclose(resumed.cluster_centers_, expected.cluster_centers_, atol=1e-7)


@pytest.mark.parametrize("kind", RELEASED)
def test_version_1_checkpoints_resume(kind, tmp_path, passes):
    shutil.copy(STORED / f"{kind.__name__}-1.npz", tmp_path / "fit.npz")
    model = kind(3, tol=1e-9, checkpoint=tmp_path / "fit.npz", random_state=0).fit(B.round(3))
    assert passes[0] == 2
    assert same_clusters(model.labels_, y)


@pytest.mark.filterwarnings("ignore::dfcm.ClusteringWarning")
@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", STORED_FITS)
def test_stored_checkpoints_keep_their_distance_and_their_findings(name, version, tmp_path, passes):
    (model, X), path = STORED_FITS[name], tmp_path / "fit.npz"
    shutil.copy(STORED / f"{name}-{version}.npz", path)
    model = clone(model).set_params(checkpoint=path).fit(X)
    expected = json.loads((STORED / "resumed.json").read_text())[f"{name}-{version}"]
    assert passes[0] == 2
    assert_allclose(model.cluster_centers_, expected["centers"], atol=1e-6)
    assert model.objective_ == pytest.approx(expected["objective"], rel=1e-7)
    assert model.stray_rows_.tolist() == expected["stray_rows"]
    assert len(model.findings_) == expected["n_warnings"]
    assert json.loads(str(np.load(path)["header"]))["version"] == 2


def test_a_version_1_model_keeps_its_sentences(tmp_path):
    document = json.loads((STORED / "FuzzyCMeans-1.json").read_text())
    document["fit"]["warnings"] = ["As it was {said}."]
    (tmp_path / "model.json").write_text(json.dumps(document))
    model = dfcm.load(tmp_path / "model.json")
    assert (model.warnings_, model.findings_[0].code) == (["As it was {said}."], "text")
    assert model.start_ is None


DAMAGE = {
    "narrow centres": ("centers", lambda a: a[:, :1]),
    "wide centres": ("centers", lambda a: np.c_[a, a]),
    "few centres": ("centers", lambda a: a[:2]),
    "flat centres": ("centers", np.ravel),
    "few covariances": ("covariances", lambda a: a[:1]),
    "small covariances": ("covariances", lambda a: a[:, :1, :1]),
    "negative covariances": ("covariances", np.negative),
    "few scales": ("scales", lambda a: a[:1]),
    "outliers beyond the rows": ("outliers", lambda a: np.array([301])),
    "negative outliers": ("outliers", lambda a: np.array([-1])),
    "fractional outliers": ("outliers", lambda a: np.array([0.5])),
    "a table of outliers": ("outliers", lambda a: np.array([[1, 2]])),
}


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("name", "damage"),
    [("log-determinant", damage) for damage in DAMAGE]
    + [("typo-count", damage) for damage in DAMAGE if "centres" in damage],
)
def test_a_checkpoint_with_wrong_shapes_is_refused(tmp_path, name, version, damage):
    (model, X), (field, change) = STORED_FITS[name], DAMAGE[damage]
    arrays = dict(np.load(STORED / f"{name}-{version}.npz"))
    (key,) = (key for key in arrays if key.replace("strays", "outliers").endswith(field))
    np.savez(path := tmp_path / "fit.npz", **arrays | {key: change(arrays[key])})
    before = path.read_bytes()
    with pytest.raises(ValueError, match=r"fit\.npz is not a checkpoint"):
        clone(model).set_params(checkpoint=path).fit(X)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("kind", "part", "change"),
    [
        (FuzzyCMeans, "model", {"centers": [[0, 0], [1, 1]]}),
        (FuzzyCMeans, "model", {"centers": [[0], [1], [2]]}),
        (FuzzyCMeans, "model", {"centers": [[0, 0], [1], [2, 2]]}),
        (FuzzyCMeans, "model", {"squared_noise_distance": -1}),
        (FuzzyCMeans, "model", {"variances": [1]}),
        (FuzzyCMeans, "model", {"variances": [1, -1]}),
        (FuzzyCMeans, "model", {"variances": 1}),
        (
            FuzzyCMeans,
            "preprocessing",
            {"scale": "standard", "log": False, "mean": [0], "std": [1]},
        ),
        (KMFCM, "model", {"covariances": [[[1, 0], [0, 1]]]}),
        (KMFCM, "model", {"covariances": [[[1]]] * 3}),
    ],
)
def test_a_model_file_with_wrong_shapes_is_refused(tmp_path, kind, part, change):
    document = json.loads((STORED / f"{kind.__name__}-1.json").read_text())
    document[part] = (document[part] or {}) | change
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match="corrupt"):
        dfcm.load(tmp_path / "model.json")


@pytest.mark.parametrize("url", ["memory://b/ck", Path("memory://b/ck"), "simplecache::memory://b"])
def test_a_url_is_refused_and_makes_no_folder(tmp_path, monkeypatch, url):
    monkeypatch.chdir(tmp_path)
    calls = [lambda kind=kind: kind(3, checkpoint=url).fit(B) for kind in KINDS]
    for call in *calls, lambda: FuzzyCMeans(3).fit(B).save(url), lambda: dfcm.load(url):
        with pytest.raises(ValueError, match=f"^{url} is a URL"):
            call()
    assert not any(tmp_path.iterdir())


def test_a_tilde_is_the_home_folder_and_a_colon_makes_no_url(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    FuzzyCMeans(3, checkpoint="~/fit.npz").fit(B).save("run-12:30.json")
    assert {path.name for path in tmp_path.rglob("*")} == {"home", "fit.npz", "run-12:30.json"}


def test_a_checkpoint_of_other_data_or_settings_is_not_used(tmp_path, passes):
    model, changed = FuzzyCMeans(3, checkpoint=tmp_path / "fit.npz"), B.copy()
    changed[123, 1] += 1e-9
    model.fit(B).fit(changed).fit(changed, sample_weight=np.arange(300))
    model.fit(B).set_params(m=1.5).fit(B).set_params(random_state=1).fit(B)
    assert passes == [0] * 6
    model.fit(B)
    assert passes[-1] > 0


def test_another_file_is_not_overwritten(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ValueError, match="not a checkpoint"):
        FuzzyCMeans(3, checkpoint=tmp_path / "notes.txt").fit(B)
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.slow
def test_a_read_only_install_and_home(tmp_path):
    # Files in place of the cache folders bar even root from writing there.
    copy = tmp_path / "dfcm"
    shutil.copytree(Path(dfcm.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    for path in tmp_path / "home", copy / "kernels" / "__pycache__":
        path.touch()
    code = "import dfcm; print(dfcm.__file__, dfcm.FuzzyCMeans(2).fit([[0], [1], [9]]).labels_)"
    bare = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    environment = bare | {"HOME": str(tmp_path / "home")}
    said = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment)
    assert said.decode() == f"{copy / '__init__.py'} [0 0 1]\n"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("lazy", [False, True])
def test_a_raised_max_iter_goes_on(kind, lazy, tmp_path, passes):
    X = da.from_array(CLOSE, 70) if lazy else CLOSE
    model = kind(3, max_iter=2, checkpoint=tmp_path / "fit.npz", **EXACT).fit(X)
    assert not model.converged_
    passes.clear()
    model.set_params(max_iter=3).fit(X).set_params(max_iter=300).fit(X)
    assert (passes[0], passes[-1], model.converged_) == (2, 3, True)
    expected = kind(3, **EXACT).fit(CLOSE)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-7)
    assert model.set_params(max_iter=1).fit(X).n_iter_ == 1  # the stored fit is past that


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_another_tol_goes_on_and_decides_convergence(kind, tmp_path, passes):
    model = kind(3, max_iter=2, checkpoint=tmp_path / "fit.npz", **EXACT).fit(CLOSE)
    passes.clear()
    assert model.set_params(tol=0.1).fit(CLOSE).converged_
    assert model.n_iter_ == 2
    assert model.set_params(tol=1e-9, max_iter=300).fit(CLOSE).n_iter_ > 2
    assert set(passes) == {2}


def test_a_version_1_checkpoint_at_its_default_tol_resumes_at_todays(tmp_path, passes):
    shutil.copy(STORED / "default-tol-1.npz", path := tmp_path / "fit.npz")
    assert FuzzyCMeans(3, checkpoint=path, random_state=0).fit(B.round(3)).converged_
    assert passes[0] > 0


def test_a_version_1_checkpoint_that_ran_out_of_passes_goes_on(tmp_path, passes):
    shutil.copy(STORED / "out-of-passes-1.npz", path := tmp_path / "fit.npz")
    assert FuzzyCMeans(3, max_iter=50, checkpoint=path, **EXACT).fit(B.round(3)).converged_
    assert passes == [2]


@pytest.mark.parametrize("kind", [FuzzyCMeans, PSOFuzzyCMeans])
def test_a_version_1_model_keeps_its_partial_distances_and_a_new_one_its_variances(kind, tmp_path):
    rows = FRAME.mask(np.arange(600).reshape(300, 2) % 3 == 0)
    dfcm.load(STORED / f"{kind.__name__}-1.json").save(tmp_path / "old.json")
    old = dfcm.load(tmp_path / "old.json")
    squares = naive.squared_distances(
        old.preprocessing_.apply(rows.to_numpy()), old.cluster_centers_
    )
    assert_allclose(old.predict_proba(rows), naive.memberships(squares, old.m_), atol=1e-12)
    (new := kind(3, random_state=0).fit(FRAME)).save(tmp_path / "new.json")
    assert_array_equal(dfcm.load(tmp_path / "new.json").transform(rows), new.transform(rows))


def test_a_version_1_kmfcm_keeps_its_partial_distances(tmp_path):
    dfcm.load(STORED / "KMFCM-1.json").save(tmp_path / "old.json")
    old = dfcm.load(tmp_path / "old.json")
    variances, scales = old.covariances_[:, 0, 0], old._model.scales
    volumes = np.sqrt(np.linalg.det(old.covariances_ * np.outer(scales, scales)))
    squares = (old.preprocessing_.apply(B)[:, :1] - old.cluster_centers_[:, 0]) ** 2 / variances
    assert_allclose(old.transform(FRAME.assign(x=np.nan)) ** 2, 2 * volumes * squares, 1e-6)
