"""The model protocol: a new distance or membership rule needs nothing but its own class."""

import re
from dataclasses import dataclass
from pathlib import Path

import dask.array as da
import naive
import numpy as np
import pytest
import scipy.sparse as sp
from examples import B, blobs, finds_all, same_clusters, y
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax, xlogy

import dfcm
from dfcm import FuzzyCMeans, PSOFuzzyCMeans, metrics
from dfcm.models import Euclidean, Model
from dfcm.report import render

pytestmark = pytest.mark.filterwarnings("error")


class Plain(Model):
    name = "plain"


class Circular(Model):
    name = "circular"

    def squared_distances(self, rows):
        return np.nansum(2 - 2 * np.cos(rows[:, None] - self.centers), axis=2)

    def sums(self, rows, shares):
        return np.einsum("ji,jf->if", shares, np.nan_to_num(np.exp(1j * rows)))

    def updated(self, sums):
        return self.with_centers(np.angle(sums))


@dataclass(frozen=True, eq=False)
class Entropy(Model):
    """Memberships by maximum entropy, with a field of its own."""

    temperature: float = 3.0
    name = "entropy"

    def memberships(self, squares):
        return softmax(-squares / self.temperature, axis=1)

    def shares(self, u):
        return u

    def row_costs(self, squares, u):
        return (u * squares + self.temperature * xlogy(u, u)).sum(axis=1)


def angles():
    """Four clusters, of which three straddle the seam where pi meets minus pi."""
    classes = np.repeat(range(4), [900, 600, 300, 60])
    centers = np.pi * np.array([[1, 1], [1, 0], [0, 1], [0, 0]])
    X = centers[classes] + np.random.default_rng(0).normal(0, 0.25, (len(classes), 2))
    return np.angle(np.exp(1j * X)), classes


@pytest.mark.parametrize("noise", [0.0, 9.0])
@pytest.mark.parametrize("m", [1.0, 1.4, 2.0])
def test_the_fused_kernel_is_only_a_speed_up(m, noise):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(2500, 5)) * 2, rng.random(2500)
    X[rng.random(X.shape) < 0.2], X[7] = np.nan, np.nan
    results = []
    for kind in Plain, Euclidean:
        model, (u, d) = kind(np.eye(5)[:4] * 2, m, noise), np.empty((2, 2500, 4))
        totals, fits = model.totals(X, weights), model.fits(X)
        model.distances(X, d)
        results.append([model.updated(totals.sums).centers, totals.objective, fits.labels, u, d])
        results[-1] += [model.assign(X, weights, None, u), fits.lines[:, fits.labels >= 0]]
        results[-1] += [model.averaged(np.eye(5), weights[:5], np.array([0, 2]))]
    for plain, fused in zip(*results, strict=True):
        assert_allclose(plain, fused, 1e-9, 1e-12)


def test_the_interpreted_search_finds_what_the_compiled_one_does():
    X, _, centers = blobs([30, 60, 120, 240] * 3, 3)
    plain, fused = (
        FuzzyCMeans(12, metric=k, tol=1e-8, random_state=0).fit(X) for k in ("plain", "euclidean")
    )
    assert finds_all(plain, centers)
    assert_allclose(plain.start_.centers, fused.start_.centers, atol=1e-6)
    assert_allclose(plain.cluster_centers_, naive.fit(X, plain.cluster_centers_, 2), atol=1e-6)


@pytest.mark.parametrize("estimator", [FuzzyCMeans(4), PSOFuzzyCMeans(4, n_particles=5)])
def test_a_new_distance_decides_the_start_and_the_fit(estimator):
    X, classes = angles()
    model = estimator.set_params(metric="circular", random_state=0).fit(X)
    assert same_clusters(model.labels_, classes)
    assert (
        Circular(model.start_.centers, 2.0).center_distances(model._model).min(axis=0).max() < 0.05
    )
    assert model.start_.included.all()


def test_a_new_distance_on_dask_with_gaps_weights_and_a_checkpoint(tmp_path):
    X, classes = angles()
    X[5], weights = np.nan, 1.0 + np.arange(len(X)) % 3
    model = FuzzyCMeans(4, metric="circular", checkpoint=tmp_path / "fit.npz", random_state=0)
    labels = model.fit(da.from_array(X, (500, 2)), sample_weight=weights).labels_.compute()
    assert labels[5] == -1
    assert same_clusters(labels[6:], classes[6:])
    assert model.start_ is not None
    centers = model.cluster_centers_
    assert model.fit(da.from_array(X, (500, 2)), sample_weight=weights).start_ is None  # resumed
    assert_array_equal(model.cluster_centers_, centers)


def test_a_new_membership_rule_is_fitted_saved_and_reported(tmp_path):
    model = FuzzyCMeans(3, metric="entropy", tol=1e-9, random_state=0).fit(B)
    u = softmax(-naive.squared_distances(B, model.cluster_centers_) / 3, axis=1)
    assert same_clusters(model.labels_, y)
    assert_allclose(model.predict_proba(B), u)
    assert_allclose(model.cluster_centers_, u.T @ B / u.sum(axis=0)[:, None], atol=1e-7)
    assert metrics.partition_coefficient(model, B) == pytest.approx((u**2).sum() / 300)

    model.save(tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text()
    assert_array_equal(dfcm.load(tmp_path / "model.json").predict_proba(B), model.predict_proba(B))
    (tmp_path / "model.json").write_text(text.replace('"temperature": 3.0', '"temperature": 300'))
    assert dfcm.load(tmp_path / "model.json").predict_proba(B).max() < 0.5
    assert "Entropy distance" in render(model, B, title="B", n_rows=300)

    (tmp_path / "model.json").write_text(text.replace('"entropy"', '"unheard-of"'))
    with pytest.raises(ValueError, match="import the file that defines the distance 'unheard-of'"):
        dfcm.load(tmp_path / "model.json")


def test_bad_input_to_a_model_in_numpy():
    model = FuzzyCMeans(3, metric="plain", random_state=0).fit(B)
    with pytest.raises(ValueError, match="column 1 has inf"):
        model.predict([[0, np.inf]])
    with pytest.raises(TypeError, match="needs dense data"):
        model.predict(sp.csr_array(B))
    with pytest.raises(ValueError, match=r"metric must be 'euclidean' or 'cosine'.*got 'log-det"):
        FuzzyCMeans(3, metric="log-determinant").fit(B)


def test_shared_code_names_no_model():
    root = Path(dfcm.__file__).parent
    shared = ["fit/*.py", "plot/*.py", "report/*.py", "metrics.py", "selection/validity.py"]
    shared += [f"start/{name}.py" for name in ("divide", "subsets", "solve", "matching")]
    shared += [f"estimators/{name}.py" for name in ("base", "storage", "checkpoint", "fcm", "pso")]
    for path in {path for glob in shared for path in root.glob(glob)} - {
        root / "fit/merge_path.py"
    }:
        code = path.read_text()
        assert not re.search(r"import .*(Euclidean|Cosine|Mahalanobis)|\.cosine\b", code), path


class Oblong(Model):
    name = "oblong"
    is_round = False

    def squared_distances(self, rows):
        return np.nansum((rows[:, None] - self.centers) ** 2 * [1, 1e-4], axis=2)


def test_the_evidence_for_a_model_that_is_not_round_goes_by_its_own_distance():
    X = np.random.default_rng(0).normal(size=(900, 2)) * [1, 50]
    X[:, 0] += np.repeat([0, 10, 20], 300)
    found = dfcm.evidence(FuzzyCMeans(3, metric="oblong", random_state=0).fit(X), X)
    assert (found.verdict, found.n_apart) == ("groups", 3)
