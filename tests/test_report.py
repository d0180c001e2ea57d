import base64
import html
import re
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris, make_blobs

from dfcm import KMFCM, FuzzyCMeans, GathGeva, PSOFuzzyCMeans, load, metrics
from dfcm.findings import Finding
from dfcm.preprocessing import Preprocessing
from dfcm.report import render

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "error::UserWarning", "ignore::dfcm.ClusteringWarning"
)
IRIS = load_iris().data
GAPPY = np.where(np.random.default_rng(0).random(IRIS.shape) < 0.15, np.nan, IRIS)


def report(model, X, **given):
    return render(model, np.asarray(X), **{"title": "data", "n_rows": len(X)} | given)


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def figures(page):
    encoded = re.findall(r'src="data:image/svg\+xml;base64,([^"]*)"', page)
    return [ElementTree.fromstring(base64.b64decode(text)) for text in encoded]


def table(page, kind):
    """Clusters x features, from the blocks of clusters that stand below one another."""
    blocks = re.findall(rf'<table class="grid {kind}".*?</thead>(.*?)</table>', page, re.DOTALL)
    lines = [
        [re.findall(r'<td style=".*?">(.*?)</td>', tr) for tr in b.split("</tr>")] for b in blocks
    ]
    cells = np.hstack([own[:-1] for own in lines]).T
    return np.char.replace(np.char.replace(cells, ",", ""), "n/a", "nan").astype(float)


CASES = {
    "gaps": (FuzzyCMeans(3), GAPPY, "gaps are filled"),
    "cosine": (FuzzyCMeans(3, metric="cosine"), IRIS, "rows scaled to length 1"),
    "noise": (FuzzyCMeans(3, noise=2.5), np.vstack([IRIS, [20] * 4]), "0.7% of the rows are in no"),
    "automatic count": (FuzzyCMeans(range(3, 5)), IRIS, "Why 3 clusters?"),
    "swarm alone": (PSOFuzzyCMeans(3, refine=False), IRIS, "no pass to refine"),
    "gath-geva": (GathGeva(), GAPPY, "mixture of Gaussian clusters"),
    "gath-geva, one cluster": (GathGeva(), IRIS[:50, 2:], "Why 1 cluster?"),
    "km-fcm": (KMFCM(3), GAPPY, "Gustafson-Kessel distance"),
    "cut short": (FuzzyCMeans(3, max_iter=1, tol=0), IRIS, "its limit of 1 pass over"),
    "one feature": (FuzzyCMeans(3), IRIS[:, 2:3], "With one feature, shuffling changes"),
    "one row": (FuzzyCMeans(1), IRIS[:1], "There is no evidence of clusters"),
    "equal rows": (FuzzyCMeans(2), np.ones((20, 3)), "There is no evidence of clusters"),
    "a vanishing feature": (FuzzyCMeans(3), IRIS * [1, 1, 1e-200, 1], "e-200"),
    "300 features": (FuzzyCMeans(3), make_blobs(60, 300, random_state=0)[0], "the 200 features"),
    "50 clusters": (
        FuzzyCMeans(50),
        make_blobs(1000, 8, centers=50, random_state=0)[0],
        "Each line of cells is a centre",
    ),
}


@pytest.mark.parametrize(("model", "X", "expected"), CASES.values(), ids=CASES)
@pytest.mark.slow
def test_every_kind_of_loaded_model_is_described(model, X, expected, tmp_path):
    model.set_params(random_state=0).fit(X).save(tmp_path / "model.json")
    page = report(load(tmp_path / "model.json"), X)
    assert expected in words(page)
    optional = X.shape[1] > 1, bool(model.count_scores_), model.n_clusters_ > 2
    assert len(figures(page)) == 5 + sum(optional)
    assert len(table(page, "centre")) == model.n_clusters_


@pytest.mark.parametrize(
    ("sizes", "shapes", "expected"),
    [
        ([300, 300], [1, 1], None),
        ([900, 90], [1, 1], "The largest cluster has 10 times the rows of the smallest."),
        ([300, 300], [1, 3], "The widest cluster is 3."),
        ([300, 300], [[0.5, 2], [0.5, 2]], "The longest cluster is 3."),
    ],
)
@pytest.mark.slow
def test_uneven_clusters_are_sent_to_gath_geva(sizes, shapes, expected):
    classes = np.repeat([0, 1], sizes)
    X = np.random.default_rng(0).normal(size=(len(classes), 2))
    X = X * np.reshape(shapes, (2, -1))[classes] + 30 * classes[:, None]
    page = words(report(FuzzyCMeans(2, random_state=0).fit(X), X))
    assert ("--method gath-geva" in page) == bool(expected)
    assert not expected or expected in page
    assert "--method gath-geva" not in report(GathGeva(2, random_state=0).fit(X), X)


def test_numbers_are_in_the_units_of_the_input():
    logs = np.log1p(GAPPY * 1000)
    steps = Preprocessing("standard", True, (*np.nanmean(logs, 0),), (*np.nanstd(logs, 0),))
    X = GAPPY * 1000
    model = FuzzyCMeans(3, random_state=0).fit(steps.apply(X))
    model.preprocessing_ = steps
    page, members = report(model, X), pd.DataFrame(X).groupby(model.labels_)
    assert_allclose(table(page, "centre"), steps.restore(model.cluster_centers_), rtol=1e-3)
    assert_allclose(table(page, "mean"), members.mean().loc[0:], rtol=1e-3)
    assert_allclose(table(page, "median"), members.median().loc[0:], rtol=1e-3)
    assert f"Xie-Beni {metrics.xie_beni(model, X):.4g} lower is better" in words(page)


def test_close_values_far_from_zero_stay_apart():
    latitudes = 51.5 + IRIS[:, 2:] / 1000
    model = FuzzyCMeans(3, random_state=0).fit(latitudes)
    assert_allclose(
        table(report(model, latitudes), "centre"), model.cluster_centers_, atol=1e-5, rtol=0
    )


def test_sizes_cover_all_rows_when_the_rest_is_of_a_sample():
    model = FuzzyCMeans(3, random_state=0).fit(IRIS)
    text = words(page := report(model, IRIS[:20], n_rows=150))
    assert "random sample of 20." in text
    assert np.isnan(table(page, "mean")[1:]).all()
    assert all(f"{size:.0f} rows, " in text for size in model.cluster_sizes_)


def test_text_stays_text_and_nothing_is_fetched():
    names = ["<script>alert(1)</script>", "$a$ {{ 7 * 7 }}", "温度", '"><img src=x>']
    model = FuzzyCMeans(3, random_state=0).fit(pd.DataFrame(IRIS, columns=names))
    model.findings_ = [Finding("text", {"text": "<u>the model's</u>"})]
    page = report(model, IRIS, title="</title><u>", notes=["<u>note"], warnings=["<u>warning"])
    for text in *names, "</title><u>", "<u>note", "<u>warning", "<u>the model's</u>":
        assert text in words(page)
    assert not re.search(r'<script|<u>|<link|url\(|href=|<img (?!src="data:)', page)
    assert {"温度", "$a$ {{ 7 * 7 }}"} <= {text for svg in figures(page) for text in svg.itertext()}


def test_a_volume_comes_first_in_three_slices():
    volume = np.random.default_rng(0).random((6, 7, 8))
    model = FuzzyCMeans(2, random_state=0).fit(X := volume.reshape(-1, 1))
    page = report(model, X, image=model.labels_.reshape(volume.shape), original=volume)
    assert "The segmented volume" in page
    assert len(figures(page)[0].findall(".//{*}image")) == 6


def test_matplotlib_settings_neither_change_the_report_nor_are_changed():
    model = FuzzyCMeans(3, random_state=0).fit(IRIS)
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        page = report(model, IRIS)
        assert matplotlib.rcParams["text.usetex"]
    assert page == report(model, IRIS)


def test_the_report_says_which_clusters_not_to_trust_and_tries_the_runners_up():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(600, 5)), rng.normal(20, size=(200, 5))])
    text = words(report(FuzzyCMeans(5, m=1.2, random_state=0).fit(X), X))
    assert re.search(r"Read this first .*Do not trust clusters? [0-3]", text)
    assert "Cluster 4 200 rows, 25% stable" in text
    text = words(report(FuzzyCMeans(range(2, 6), random_state=0).fit(X), X))
    assert re.search(r"2, chosen 12 1.00 0 1.00 1 1.00 \d, runner-up .* \d, runner-up", text)
    assert "Do not trust" not in text


def test_further_columns_and_row_names_stay_text():
    frame = pd.DataFrame(IRIS, [f"<u>{k}" for k in range(150)]).add_prefix("x")
    kinds = pd.Series(np.repeat(["<u>a", "<u>b", "<u>c"], 50), name="<u>kind")
    page = render(FuzzyCMeans(3, random_state=0).fit(frame), frame, extra=kinds)
    assert "<u>kind: <u>a (100%)" in words(page)
    assert "Most typical: <u>7" in words(page)
    assert "<u>" not in page


def test_a_table_of_25_columns_and_12_clusters_is_no_wider_than_8_clusters():
    X = make_blobs(600, 25, centers=12, random_state=0)[0]
    page = report(FuzzyCMeans(12, random_state=0).fit(X), X)
    assert table(page, "mean").shape == (12, 25)
    assert max(len(re.findall("<t[dh][ >]", line)) for line in page.split("</tr>")) <= 8
