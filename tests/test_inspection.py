"""Stability, descriptions, cores and overlap, of estimators and of Pipelines."""

import html
import re
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, get_task_stream
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris, load_wine, make_blobs
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from dfcm import (
    KMFCM,
    FuzzyCMeans,
    GathGeva,
    PSOFuzzyCMeans,
    describe,
    evidence,
    metrics,
    plot,
    stability,
)
from dfcm.inspection.sample import stratified
from dfcm.report import render

pytestmark = pytest.mark.filterwarnings("ignore::dfcm.ClusteringWarning", "error::RuntimeWarning")

RNG, IRIS = np.random.default_rng(0), load_iris(as_frame=True).data
GROUPS = RNG.permutation(np.repeat([0, 1, 2], 100))
PEOPLE = pd.DataFrame(
    {
        "age": RNG.normal(np.array([25, 45, 65])[GROUPS], 2),
        "income": RNG.normal(np.array([2e4, 9e4, 4e4])[GROUPS], 3e3),
        "town": np.where(RNG.random(300) < 0.9, np.array(["Ulm", "Rom", "Rom"])[GROUPS], "Oslo"),
        "height": RNG.normal(170, 9, 300),
        "pension": GROUPS == 2,
        "name": [f"person {k}" for k in range(300)],
    },
    [f"p{k}" for k in range(300)],
)
# One round cloud, which three centres must cut up, and a cluster far from it.
CLOUD = np.vstack([RNG.normal(size=(600, 6)), RNG.normal(20, size=(200, 6))])
RARE = np.vstack(
    [make_blobs(60_000, centers=[[0, 0], [9, 0]], random_state=0)[0], RNG.normal(90, size=(12, 2))]
)


def fitted(X, c=3, estimator=FuzzyCMeans, **settings):
    return estimator(c, random_state=0, **settings).fit(X)


def pipeline():
    steps = (StandardScaler(), ["age", "income"]), (OneHotEncoder(), ["town"])
    return make_pipeline(make_column_transformer(*steps), FuzzyCMeans(3, random_state=0))


@pytest.mark.parametrize("estimator", [FuzzyCMeans, PSOFuzzyCMeans, KMFCM, GathGeva])
def test_a_true_cluster_is_stable_and_cuts_of_a_cloud_are_not(estimator):
    model = fitted(CLOUD, 4, estimator)
    indices, is_whole = (
        stability(model, CLOUD, n_resamples=8),
        np.isin(model.cluster_sizes_, [200, 600]),
    )
    assert indices[is_whole].item() > 0.9
    assert indices[~is_whole].min() < 0.6


def test_stability_agrees_with_a_naive_loop():
    X = StandardScaler().fit_transform(load_wine().data)
    model, naive = fitted(X, 5), []
    for seed in range(80):
        resample = X[np.random.default_rng(seed).random(len(X)) < 0.5]
        other = FuzzyCMeans(5, m=model.m_, random_state=seed).fit(resample)
        distances = np.linalg.norm(model.cluster_centers_[:, None] - other.cluster_centers_, axis=2)
        naive.append(np.zeros(5))
        for _ in range(5):
            i, k = np.unravel_index(distances.argmin(), (5, 5))
            distances[i], distances[:, k] = np.inf, np.inf
            own, theirs = model.labels_ == i, other.predict(X) == k
            naive[-1][i] = (own & theirs).sum() / (own | theirs).sum()
    assert_allclose(stability(model, X, n_resamples=80), np.mean(naive, axis=0), atol=0.1)


def test_given_centres_do_not_make_a_cluster_stable():
    model = fitted(CLOUD, 4)
    again = FuzzyCMeans(4, m=model.m_, init=model.cluster_centers_).fit(CLOUD)
    assert_allclose(stability(again, CLOUD), stability(model, CLOUD), atol=0.02)


def test_a_rare_cluster_is_in_the_bounded_sample_for_any_chunks():
    model = fitted(RARE)
    sample = stratified(model, RARE)
    assert len(sample.labels) < 5500
    assert_array_equal(sample.numbers, stratified(model, da.from_array(RARE, 1700)).numbers)
    assert_allclose(np.bincount(sample.labels, sample.weights), model.cluster_sizes_)
    assert (stability(model, RARE, n_resamples=6) > 0.95).all()
    lines = describe(model, RARE).query("cluster == 2").sort_values("column")
    assert_allclose(lines.value, RARE[-12:].mean(axis=0))
    assert_allclose(lines.overall, RARE.mean(axis=0), atol=0.05)


@pytest.mark.slow
def test_refits_run_on_the_workers_and_give_the_same():
    model = fitted(CLOUD, 4)
    on_threads = stability(model, CLOUD, n_resamples=6)
    place = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, threads_per_worker=1, **place), get_task_stream() as stream:
        assert_array_equal(stability(model, CLOUD, n_resamples=6), on_threads)
        assert_array_equal(stability(model, da.from_array(CLOUD, 300), n_resamples=6), on_threads)
    assert sum(str(task["key"]).startswith("dfcm-file") for task in stream.data) == 12


@pytest.mark.parametrize("convert", [lambda x: x, lambda x: dd.from_pandas(x, 4, sort=False)])
def test_descriptions_are_those_of_a_groupby(convert):
    X, extra = PEOPLE[["age", "income"]] / [1, 1e3], PEOPLE.drop(columns=["age", "income"])
    X.iloc[::7, 0] = np.nan
    model = fitted(X)
    lines = describe(model, convert(X), convert(extra))
    table = pd.get_dummies(X.join(extra[["height", "town"]]), dtype=float)
    means, distances = table.groupby(model.labels_).mean(), model.transform(X)
    for k, own in lines.groupby("cluster"):
        assert own.effect.abs().round(9).is_monotonic_decreasing
        own = own.set_index(own.column + ("_" + own.category).fillna(""))
        assert_allclose(own.value[table.columns], means.loc[k])
        assert_allclose(own.overall[table.columns], table.mean())
        assert_allclose(
            own.effect[X.columns], ((means.loc[k] - X.mean()) / X.std(ddof=0))[X.columns]
        )
        assert {*own[own.clustered].column} == {"age", "income"}
        assert own.typical_rows.iloc[0] == X.index[distances[:, k].argsort()[:3]].tolist()
    assert "name" not in {*lines.column}
    young = lines.summary.iloc[0]
    assert re.search(r"town: Ulm \(\d\d%\)", young)
    assert re.search(r"(?i)low (age, income|income, age)", young)
    assert not lines.summary.str.contains("height").any()


def test_neighbours_are_the_clusters_that_rows_nearly_belong_to():
    model = fitted(IRIS)
    u = model.predict_proba(IRIS)[model.labels_ == 1]
    neighbors = describe(model, IRIS).groupby("cluster").neighbors.first()
    assert neighbors[0] == {}
    assert neighbors[1] == {
        2: pytest.approx(np.mean((u[:, 1] < 2 * u[:, 2]) & (u[:, 2] > u[:, 0])))
    }


def test_dates_lists_and_sparse_words_describe_clusters():
    X = PEOPLE[["age"]]
    model, born = fitted(X), pd.Timestamp("2020-01-01") - pd.to_timedelta(PEOPLE.age * 365, "D")
    for extra in born.rename("born"), {"born": born.dt.strftime("%d.%m.%Y").tolist()}:
        young = describe(model, X, extra).query("cluster == 0 and column == 'born'").iloc[0]
        assert young.text.startswith("199")
        assert "late born" in young.summary.lower()
    assert "extra: Ulm" in describe(model, X, PEOPLE.town.tolist()).summary[0]
    flags = pd.get_dummies(PEOPLE.town, dtype=float)
    words = flags.astype(pd.SparseDtype(float, 0))
    assert_allclose(describe(model, X, words).effect, describe(model, X, flags).effect)
    with pytest.raises(ValueError, match="extra needs a row for each of the 300 of X; got 299"):
        describe(model, X, flags[1:])


def test_sparse_rows_give_what_dense_ones_do():
    model, X = fitted(IRIS.to_numpy()), sparse.csr_array(IRIS.to_numpy())
    assert_allclose(describe(model, X).effect, describe(model, X.toarray()).effect)
    assert (stability(model, X, n_resamples=4) > 0.75).all()


def test_a_pipeline_is_described_in_the_units_of_its_input():
    model = pipeline().fit(PEOPLE)
    lines, labels = describe(model, PEOPLE), model.predict(PEOPLE)
    assert_allclose(lines.query("column == 'income'").value, PEOPLE.income.groupby(labels).mean())
    assert {*lines[lines.clustered].column} == {"age", "income", "town"}
    assert {*lines[~lines.clustered].column} == {"height", "pension"}

    features = model[:-1].transform(PEOPLE)
    assert metrics.evaluate(model, PEOPLE) == metrics.evaluate(model[-1], features)
    assert evidence(model, PEOPLE).verdict == "groups"
    assert_array_equal(stability(model, PEOPLE), stability(model[-1], features))
    ticks = plot.profiles(model, PEOPLE).axes[0].get_xticklabels()
    assert [tick.get_text() for tick in ticks[:3]] == ["age", "income", "town_Oslo"]
    assert len(plot.sizes(model).axes[0].patches) == 3
    assert f"{PEOPLE.income[labels == 0].mean():,.0f}" in render(model, PEOPLE)
    assert not hasattr(model[-1], "feature_names_in_")
    with pytest.raises(TypeError, match="ends in one; got ColumnTransformer"):
        describe(model[:1], PEOPLE)


def test_a_pipeline_of_texts_is_described_by_its_words():
    topics = ["goal match coach", "vote party law"]
    texts = [" ".join(RNG.choice(f"{topics[k % 2]} the".split(), 12)) for k in range(80)]
    model = make_pipeline(TfidfVectorizer(), FuzzyCMeans(2, metric="cosine", random_state=0))
    lines = describe(model.fit(texts), texts).query("effect > 0.5")
    assert {*lines.groupby("cluster").column.agg(frozenset)} == {
        frozenset(t.split()) for t in topics
    }


@pytest.mark.parametrize("index", [metrics.fuzzy_silhouette, metrics.xie_beni])
def test_a_search_scored_by_an_index_finds_the_count_and_ignores_y(index):
    search = GridSearchCV(pipeline(), {"fuzzycmeans__n_clusters": [2, 3, 12]}, scoring=index, cv=2)
    assert search.fit(PEOPLE).best_estimator_[-1].n_clusters_ == 3
    scores = [
        cross_val_score(pipeline(), PEOPLE, y, scoring=index, cv=KFold(2)) for y in (None, GROUPS)
    ]
    assert_array_equal(*scores)
    direct = index(pipeline().fit(PEOPLE[150:]), PEOPLE[:150])
    assert scores[0][0] == direct * (1 if index is metrics.fuzzy_silhouette else -1)


def test_overlap_and_cores_follow_their_formulas():
    X = IRIS.set_axis([f"r{k}" for k in range(150)])
    model = fitted(X)
    u = pd.DataFrame(model.predict_proba(X), X.index)
    for rows in X, dd.from_pandas(X, 4, sort=False):
        assert_allclose(metrics.overlap(model, rows), (u.T @ u).div((u.T @ u).sum(), axis=0))
        cores = metrics.core_rows(model, rows, 0.8)
        assert {*cores.index} == {*X.index[u.max(axis=1) >= 0.8]}
        assert_array_equal(cores.cluster, u.idxmax(axis=1)[cores.index])
        assert (cores.cluster - cores.membership).is_monotonic_increasing


def test_memberships_keep_the_index_under_pandas_output():
    model = fitted(X := PEOPLE[["age", "height"]])
    plain = model.predict_proba(X)
    assert isinstance(plain, np.ndarray)
    expected = pd.DataFrame(plain, X.index).add_prefix("membership_")
    pd.testing.assert_frame_equal(model.set_output(transform="pandas").predict_proba(X), expected)
    steps = make_pipeline(StandardScaler(), FuzzyCMeans(3)).set_output(transform="pandas")
    assert steps.fit(X).predict_proba(X).index.equals(X.index)


@pytest.mark.parametrize("file", ["p.csv", "p.parquet"])
def test_the_command_describes_by_columns_that_it_did_not_cluster(file, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = PEOPLE.assign(height=PEOPLE.height.where(np.arange(300) % 9 > 0, -9999))
    table = table.assign(mail=table.name.str.replace(" ", "@"), name="=" + table.name)
    table = table[["name", *table.columns.drop("name")]]
    table.to_csv("p.csv", index=False)
    table.to_parquet("p.parquet", index=False)
    said = run(f"fit {file} --columns age income -c 3 --core 0.99 -o out")
    assert "town: Ulm" in said["summaries"][0]
    assert min(said["stability"]) > 0.95
    page = html.unescape(Path("out/report.html").read_text())
    assert len(re.findall('class="name">=person', page)) == 9
    assert "person@" not in page
    assert re.search(rf">{table.height[table.height > 0].mean():.2f}<", page)

    rows = (pd.read_csv if "csv" in file else pd.read_parquet)(f"out/memberships{file[1:]}")
    cores = pd.read_csv("out/cores.csv")
    assert sorted(cores.row - 1) == np.flatnonzero(rows.top_membership >= 0.99).tolist()
    assert cores.name.tolist() == [f"'=person {row - 1}" for row in cores.row]
    assert_array_equal(cores.cluster, rows.cluster[cores.row - 1])
    assert (cores.cluster - cores.membership).is_monotonic_increasing


def test_columns_as_users_of_pandas_have_them():
    X = (IRIS / IRIS.std()).set_axis([10, 20, 30, 40], axis=1)
    bands = pd.cut(IRIS.iloc[:, 2], [0, 2, 9]).rename("band")
    month = pd.Series(pd.period_range("2020-01", periods=3, freq="M").repeat(50), name="month")
    extra = pd.concat([X[10], IRIS.iloc[:, 1].rename(20), bands, month], axis=1)
    lines = describe(fitted(X), X, extra).query("cluster == 0")
    assert {*lines.column} == {"10", "20", "30", "40", "20 (extra)", "band", "month"}
    assert lines.query("category == '(0, 2]'").value.item() == 1


def test_a_text_column_in_a_pipeline_is_described_by_its_words():
    frame = PEOPLE.assign(text=np.array(["young ", "busy ", "retired "])[GROUPS] + PEOPLE.name)
    steps = make_column_transformer(
        (TfidfVectorizer(min_df=5), "text"), (StandardScaler(), ["age"])
    )
    model = make_pipeline("passthrough", steps, FuzzyCMeans(3, random_state=0)).fit(frame)
    lines = describe(model, frame)
    assert {*lines[lines.clustered].column} == {"age", "young", "busy", "retired", "person"}
