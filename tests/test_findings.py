"""Findings: their codes and values, and their words for Python, the command and the report."""

import json

import numpy as np
import pandas as pd
import pytest
from examples import B

import dfcm
from dfcm import KMFCM, FuzzyCMeans, io
from dfcm.cli.wording import CommandTerms
from dfcm.findings import Finding
from dfcm.report import render

pytestmark = pytest.mark.filterwarnings("ignore")
RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=(600, 30))
WIDE = 10 * np.eye(50)[np.arange(600) % 20] + RNG.normal(size=(600, 50))
FIVE = B[::60].repeat(100, axis=0)

CASES = {
    "outliers": (FuzzyCMeans(3), np.r_[B, [[900, 0]]], {"rows": [300]}),
    "empty_columns": (FuzzyCMeans(3), np.c_[B, np.full(300, np.nan)], {"columns": [2]}),
    "tiny_clusters": (FuzzyCMeans(4), np.r_[B, [[99, 99]] * 5], {"clusters": [3]}),
    "no_evidence": (FuzzyCMeans(4), NOISE, {}),
    "too_fuzzy": (FuzzyCMeans(20, m=2), WIDE, {"m": 2, "n_clusters": 20, "working_m": 1.3}),
    "close_start": (FuzzyCMeans(3, init=[[0, 0], [0, 0], [8, 0]]), B, {}),
    "few_distinct_rows": (FuzzyCMeans(6), FIVE, {"distinct": 5, "n_clusters": 6}),
    "each_row_a_cluster": (FuzzyCMeans("auto"), FIVE, {"distinct": 5}),
    "one_count": (FuzzyCMeans([3]), B, {"n_clusters": 3}),
    "unclear_count": (FuzzyCMeans(range(3, 6)), B[:200], {"at_end": True}),
    "unresolved": (KMFCM(4), NOISE, {"n_clusters": 4, "m": 2}),
    "no_count_resolves": (KMFCM(range(2, 4)), NOISE, {"n_clusters": 2}),
    "not_converged": (FuzzyCMeans(3, max_iter=1, tol=1e-12), B, {"max_iter": 1, "tol": 1e-12}),
}


@pytest.mark.parametrize("code", CASES)
def test_each_finding_has_its_values_and_survives_saving(code, tmp_path):
    model, X, values = CASES[code]
    with pytest.warns(UserWarning, match=".") as caught:
        model.set_params(random_state=0).fit(X)
    (finding,) = model.findings_
    assert finding.code == code
    assert {name: finding.values[name] for name in values} == values
    assert [str(warning.message) for warning in caught] == model.warnings_ == [finding.sentence()]
    model.save(tmp_path / "model.json")
    assert dfcm.load(tmp_path / "model.json").findings_ == [finding]


def test_the_command_words_them_with_flags_and_lines(tmp_path):
    pd.DataFrame(B, columns=["a", "b"]).to_csv(tmp_path / "t.csv", index=False)
    terms = CommandTerms(io.read(tmp_path / "t.csv"))
    fuzzy = Finding("too_fuzzy", {"m": 2.0, "n_clusters": 9, "working_m": 1.4})
    assert "because -m 2 is too fuzzy" in fuzzy.sentence(terms)
    assert "m=1.4 keeps them apart" in fuzzy.sentence()
    outliers = Finding("outliers", {"rows": [*range(12)]})
    assert "line 6 of t.csv and 7 more" in outliers.sentence(terms)
    assert "use --noise auto." in outliers.sentence(terms)
    assert 'use noise="auto".' in outliers.sentence()


def test_no_advice_names_a_noise_cluster_that_is_there():
    X = np.r_[B, [[99, 99]] * 5]
    assert 'noise="auto"' in FuzzyCMeans(4, random_state=0).fit(X).warnings_[0]
    (warning,) = FuzzyCMeans(4, noise=500, random_state=0).fit(X).warnings_
    assert "handful" in warning
    assert "noise" not in warning


def test_the_report_names_columns():
    frame = pd.DataFrame(B, columns=["a", "b"]).assign(lost=np.nan)
    model = FuzzyCMeans(3, random_state=0).fit(frame)
    assert "a value in column &#39;lost&#39;" in render(model, frame, title="t", n_rows=300)


def test_a_stored_finding_that_cannot_be_worded_is_refused(tmp_path):
    FuzzyCMeans(3, random_state=0).fit(B).save(tmp_path / "model.json")
    document = json.loads((tmp_path / "model.json").read_text())
    document["fit"]["findings"] = [{"code": "outliers", "values": {}}]
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match="corrupt"):
        dfcm.load(tmp_path / "model.json")
