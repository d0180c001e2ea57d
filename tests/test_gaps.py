"""What missing values do to memberships and to m."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from examples import blobs, same_clusters
from numpy.testing import assert_allclose

from dfcm import KMFCM, FuzzyCMeans, GathGeva, PSOFuzzyCMeans

pytestmark = pytest.mark.filterwarnings("ignore::dfcm.ClusteringWarning")
FORMS = {
    "dense": np.array,
    "float32": np.float32,
    "sparse": sp.csr_array,
    "dask": lambda X: da.from_array(X, (400, -1)),
}


def only(X, columns):
    return np.where(np.isin(np.arange(X.shape[1]), columns), X, np.nan)


def confidence(model, X):
    return np.asarray(model.predict_proba(X)).max(axis=1)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("kind", [FuzzyCMeans, PSOFuzzyCMeans])
def test_fewer_values_give_less_confidence(kind, metric, form):
    X = blobs([300] * 3, 15, gap=5)[0]
    model = kind(3, m=1.5, metric=metric, random_state=0).fit(form(X))
    means = [confidence(model, form(only(X, range(k)))).mean() for k in (1, 4, 8, 12, 15)]
    assert (np.diff(means) > 0).all()
    for column in range(15):
        assert confidence(model, form(only(X, column))).max() < confidence(model, form(X)).max()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_one_known_column_of_a_real_table_gives_no_confidence(data_dir, metric):
    table = pd.read_csv(data_dir / "real" / "marketing_campaign.csv", sep=";", index_col=0)
    table = table.select_dtypes("number").loc[:, lambda columns: columns.nunique() > 2]
    X = ((table - table.mean()) / table.std()).dropna().to_numpy()
    model = FuzzyCMeans(3, metric=metric, random_state=0).fit(X)
    assert max(confidence(model, only(X, column)).max() for column in range(X.shape[1])) < 0.9


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("given_start", [False, True])
def test_a_missing_feature_adds_its_variance_within_clusters(form, given_start):
    rng, classes = np.random.default_rng(0), np.arange(1200) % 3
    X = rng.normal(size=(1200, 4)) * [1, 2, 3, 1] + 40 * np.eye(4)[classes] + [0, 0, 0, 1e3]
    X[:, 1][rng.random(1200) < 0.5], weights = 0, rng.integers(1, 9, 1200)
    X[:, 0] += 80 * classes
    X[:, 1] %= 7
    X[::9, 2] = np.nan
    start = {"init": X[1:4]} if given_start else {}
    model = FuzzyCMeans(3, random_state=0, **start).fit(form(X), sample_weight=weights)
    rows = pd.DataFrame(X.repeat(weights, axis=0))
    variances = (rows - rows.groupby(classes.repeat(weights)).transform("mean")).var(ddof=0)
    lacking_one = np.where(np.eye(4), np.nan, model.cluster_centers_[0])
    assert_allclose(np.asarray(model.transform(form(lacking_one)))[:, 0] ** 2, variances, 1e-3)


def test_gaps_under_the_cosine_are_the_same_dense_and_sparse():
    X = blobs([200] * 3, 8)[0]
    X[abs(X) < 1], X[np.random.default_rng(0).random(X.shape) < 0.2] = 0, np.nan
    model = FuzzyCMeans(3, m=2, metric="cosine", init=np.nan_to_num(X[::200]), tol=1e-9)
    dense, sparse = (model.fit(rows).transform(rows) for rows in (X, sp.csr_array(X)))
    assert_allclose(dense, sparse, atol=1e-7)


def test_a_typo_does_not_blur_the_rows_that_lack_its_column():
    X, classes, _ = blobs([100] * 3, 8)
    X[0, 0] = 1e6
    model = FuzzyCMeans(3, random_state=0).fit(X)
    assert confidence(model, only(X, range(1, 8))).mean() > 0.8
    assert same_clusters(model.predict(only(X, range(1, 8))), classes)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", [FuzzyCMeans, PSOFuzzyCMeans, KMFCM, GathGeva])
@pytest.mark.parametrize("seed", range(2))
def test_gaps_that_follow_a_cluster_leave_m_alone(kind, seed):
    classes = np.arange(400) % 4
    X = np.random.default_rng(seed).normal(size=(400, 8)) + 12 / 8**0.5 * classes[:, None]
    expected = kind(4, random_state=seed).fit(X).m_
    X[np.arange(8) // 2 == classes[:, None]] = np.nan
    model = kind(4, random_state=seed).fit(X)
    assert model.m_ == expected
    assert same_clusters(model.labels_, classes)
