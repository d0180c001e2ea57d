"""One step, and the memberships, against the textbook."""

import json
from typing import NamedTuple

import dask.array as da
import naive
import numba
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.preprocessing import normalize

from dfcm import KMFCM, FuzzyCMeans, metrics
from dfcm.models.mahalanobis import Features, LogDeterminant, Mahalanobis, Shapes

pytestmark = pytest.mark.filterwarnings("ignore::dfcm.ClusteringWarning")
quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)

FORMS = {
    "rows": lambda X, rng: X,
    "columns": lambda X, rng: np.asfortranarray(X),
    "strided": lambda X, rng: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "frame": lambda X, rng: pd.DataFrame(X),
    "sparse": lambda X, rng: sp.csr_array(X),
    "dask": lambda X, rng: da.from_array(X, (chunks(len(X), rng), chunks(X.shape[1], rng))),
}


def chunks(n, rng):
    return tuple(np.diff([0, *np.sort(rng.integers(0, n + 1, rng.integers(4))), n]).tolist())


@quick
@given(
    n=st.integers(20, 1200),
    p=st.sampled_from([1, 2, 3, 7, 16, 33, 130]),
    c=st.integers(1, 13),
    m=st.sampled_from([2.0, 1.1, 1.5, 3.0]) | st.floats(1.2, 6),
    dtype=st.sampled_from(["f8", "f4", "u1", "i8"]),
    form=st.sampled_from(list(FORMS)),
    weighted=st.booleans(),
    gaps=st.booleans(),
    noise=st.sampled_from([None, 150.0]),
    seed=st.integers(0, 1000),
)
def test_one_step_is_the_textbook_step(n, p, c, m, dtype, form, weighted, gaps, noise, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 100, (n, p)).astype(dtype)
    if gaps and dtype[0] == "f":
        X[:, 1:][rng.random((n, p - 1)) < 0.1] = np.nan
    weights = rng.uniform(0.1, 3, n) if weighted else None
    start, w = rng.uniform(30, 70, (c, p)), 1.0 if weights is None else weights
    given_X = FORMS[form](X, rng)
    model = FuzzyCMeans(c, m=m, init=start, noise=noise, max_iter=1, tol=0)
    model.fit(given_X, sample_weight=weights)

    rtol, X, centers = 3e-4 if dtype == "f4" else 1e-9, X.astype(float), model.cluster_centers_
    variances = model._model.variances
    assert_allclose(centers, naive.step(X, start, m, w, noise, variances)[1], rtol)
    assert_allclose(model.objective_, naive.step(X, centers, m, w, noise, variances)[0], rtol)
    squares = naive.squared_distances(X, centers, variances)
    assert_allclose(model.predict_proba(given_X), naive.memberships(squares, m, noise), atol=rtol)
    assert_allclose(model.transform(given_X), np.sqrt(squares), atol=100 * rtol)


@quick
@given(st.integers(2, 12), st.integers(1, 6), st.floats(1.1, 3), st.integers(0, 1000))
def test_the_objective_never_rises_and_the_end_is_a_fixed_point(c, p, m, seed):
    X = np.random.default_rng(seed).normal(size=(400, p)) ** 3
    model = FuzzyCMeans(c, m=m, init=X[:c], tol=1e-7, max_iter=3000).fit(X)
    history = model.objective_history_
    assert len(history) == model.n_iter_
    assert (np.diff(history) <= 1e-12 * history[0]).all()
    assert_allclose(naive.step(X, model.cluster_centers_, m)[1], model.cluster_centers_, atol=1e-5)


def test_acceleration_beats_plain_steps():
    X = np.random.default_rng(0).random((3000, 2))
    model = FuzzyCMeans(7, init=X[:7], tol=1e-8).fit(X)
    plain = naive.fit(X, X[:7], 2, steps=model.n_iter_)
    assert np.abs(naive.step(X, plain, 2)[1] - plain).max() > 1e-5
    assert model.converged_


@pytest.mark.parametrize("form", ["rows", "sparse"])
def test_cosine_is_fcm_on_the_unit_sphere(form):
    rng = np.random.default_rng(0)
    X = rng.random((300, 9)) * (rng.random((300, 9)) < 0.7) * 10.0 ** rng.integers(-9, 9, (300, 1))
    start = normalize(rng.random((4, 9)))
    model = FuzzyCMeans(4, metric="cosine", init=start, max_iter=1, tol=0).fit(FORMS[form](X, rng))
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    assert_allclose(model.cluster_centers_, normalize(naive.step(unit, start, 2)[1]))
    assert_allclose(model.transform(FORMS[form](X, rng)), 1 - unit @ model.cluster_centers_.T)
    assert model.predict(FORMS[form](np.zeros((1, 9)), rng)) == [-1]


@quick
@given(
    st.integers(2, 6),
    st.integers(1, 7),
    st.floats(1.2, 3),
    st.sampled_from([0.002, 0.25, 1.0]),
    st.sampled_from([Mahalanobis, LogDeterminant]),
    st.integers(0, 1000),
)
def test_a_mahalanobis_step_is_the_textbook_step(p, c, m, shrinkage, kind, seed):
    rng = np.random.default_rng(seed)
    units, roots = 10.0 ** rng.integers(-3, 4, p), rng.normal(size=(c, p, 3 * p))
    X, weights = rng.normal(5, 4, (700, p)) * units, rng.uniform(0.1, 3, 700)
    centers, covariances = X[:c] + units, roots @ roots.mT * np.outer(units, units)
    features = Features(1 / units, np.zeros(p))
    shapes = Shapes.of(covariances, features)
    model = kind(centers, m, features=features, shapes=shapes, shrinkage=shrinkage)

    squares = naive.mahalanobis_squares(X, centers, covariances, 1 / units, kind is LogDeterminant)
    objective, centers, covariances = naive.mahalanobis_step(X, squares, m, weights, shrinkage)
    totals = model.totals(X, weights)
    stepped = model.updated(totals.sums)
    assert totals.objective == pytest.approx(objective, rel=1e-6)
    assert_allclose(stepped.centers / units, centers / units, atol=1e-5)
    assert_allclose(
        (stepped.shapes.covariances - covariances) / np.outer(units, units), 0, atol=1e-5
    )


def test_other_peoples_named_tuples_compile_as_before():
    class Quote(NamedTuple):
        open: float
        close: float
        unit: float
        add: float
        measure: float
        step: float

    FuzzyCMeans(2).fit([[0], [1], [9]])
    total = numba.njit(lambda q: q.open + q.close + q.unit + q.add + q.measure + q.step)
    assert total(Quote(1.0, 2.0, 3.0, 4.0, 5.0, 6.0)) == 21


def test_mahalanobis_scores_a_row_on_the_features_that_it_has():
    rng = np.random.default_rng(0)
    X = np.r_[rng.normal(size=(200, 4)) @ rng.normal(size=(4, 4)), rng.normal(9, 1, (200, 4))]
    model = KMFCM(2, random_state=0).fit(X)
    X[:, 1:][rng.random((400, 3)) < 0.3] = np.nan
    scales = model._model.scales
    for x, distances in zip(X[::10], model.transform(X[::10]), strict=True):
        has = ~np.isnan(x)
        for v, cov, d in zip(model.cluster_centers_, model.covariances_, distances, strict=True):
            square = (x - v)[has] @ np.linalg.solve(cov[has][:, has], (x - v)[has])
            volume = np.linalg.det(cov * np.outer(scales, scales)) ** (1 / 4)
            assert d**2 == pytest.approx(volume * (square + 4 - has.sum()), rel=1e-6)


@pytest.mark.parametrize("case", range(18))
def test_agreement_with_e1071(data_dir, case):
    case = json.loads((data_dir / "e1071.json").read_text())["cases"][case]
    X = pd.read_csv(data_dir / "uci" / f"{case['dataset']}.csv").dropna().iloc[:, :-1].to_numpy()
    w = 1 + np.arange(len(X)) % 5 if case["weighted"] else None
    model = FuzzyCMeans(case["c"], m=case["m"], init=case["start_centers"], max_iter=1, tol=0)
    model.fit(X, sample_weight=w)
    assert_allclose(model.cluster_centers_, case["centers_after_1_iteration"], 1e-9)
    model.set_params(max_iter=300, tol=1e-9).fit(X, sample_weight=w)
    assert_allclose(model.cluster_centers_, case["centers"], 1e-6)
    assert_allclose(model.objective_, case["objective"], 1e-6)
    assert_allclose(model.predict_proba(X[:5]), case["membership_first_5_rows"], atol=1e-6)

    found, theirs = metrics.evaluate(model, X), case["fclustIndex"]
    assert_allclose(found["partition_coefficient"], theirs["pc"], 1e-6)
    assert_allclose(found["partition_entropy"], theirs["pe"], 1e-6)
    if not case["weighted"]:
        textbook = case["textbook_numpy"]
        assert_allclose(found["xie_beni"], [theirs["xb"] * len(X), textbook["xie_beni_um"]], 1e-6)
        assert_allclose(found["fukuyama_sugeno"], textbook["fukuyama_sugeno_data_mean"], 1e-6)
