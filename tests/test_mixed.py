"""Tables with categories, dates and replicates."""

import datetime
import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import dfcm
from dfcm import io
from dfcm.encoding.dates import read_dates

pytestmark = pytest.mark.usefixtures("quick")

RNG, GROUPS = np.random.default_rng(0), np.repeat([0, 1], 100)
JOINED = pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(0, 90, 200) + 700 * GROUPS, "D")
TABLE = pd.DataFrame(
    {
        "id": np.arange(200) + 1,
        "spend": np.exp(RNG.normal(3 + 3 * GROUPS, 0.3)).round(2),
        "age": RNG.normal(30 + 20 * GROUPS, 3).round(1),
        "plan": np.where(RNG.random(200) < 0.2, "None", np.where(GROUPS, "pro", "free")),
        "region": RNG.choice([0, 7, 12], 200),
        "joined": JOINED,
    }
)
DAYS = (JOINED - pd.Timestamp("1970-01-01")).days.to_numpy()
FIT = "--columns spend age plan joined --categorical region --log spend -c 2"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("t.csv", index=False, date_format="%d/%m/%Y")


def by_hand(table):
    """The rows as they should be clustered."""
    numbers = [np.log1p(table.spend), table.age, (table.joined - JOINED[0]).dt.days]
    spend, age, joined = (((x - x.mean()) / x.std(ddof=0)).to_numpy()[:, None] for x in numbers)

    def category(cells):
        flags = pd.get_dummies(cells).to_numpy(float)
        return (flags - flags.mean(axis=0)) / np.sqrt(1 - (flags.mean(axis=0) ** 2).sum())

    return np.hstack([spend, age, category(table.plan), joined, category(table.region)])


@pytest.mark.parametrize("part_bytes", [500, 1 << 20])
@pytest.mark.parametrize("file", ["t.csv", "t.parquet", "t.xlsx"])
def test_a_category_weighs_as_one_standardised_feature(file, part_bytes):
    TABLE.astype({"plan": "category"}).to_parquet("t.parquet", row_group_size=30)
    TABLE.to_excel("t.xlsx", index=False)
    chosen = {"columns": ["spend", "age", "plan", "joined"], "categorical": ["region"]}
    data = io.read(file, **chosen, part_bytes=part_bytes)
    X = data.to_numpy(io.prepare(data, log=["spend"]))
    assert data.features[2:6] == ["plan=None", "plan=free", "plan=pro", "joined"]
    assert data.features[6:] == ["region=0", "region=7", "region=12"]
    assert_allclose(X, by_hand(TABLE), atol=1e-9)
    assert_allclose([X[:, 2:5].var(axis=0).sum(), X[:, 6:].var(axis=0).sum()], 1)


def test_centres_show_shares_and_dates_and_can_start_a_fit(run):
    first = run(f"fit t.csv {FIT} -o out")
    centers, u = pd.read_csv("out/centers.csv"), pd.read_csv("out/memberships.csv")
    weights = u.filter(like="membership_").to_numpy() ** first["m"]
    weights /= weights.sum(axis=0)
    assert_allclose(centers["plan=pro"], (TABLE.plan == "pro") @ weights, atol=1e-3)
    days = (pd.to_datetime(centers.joined) - pd.Timestamp("1970-01-01")) / pd.Timedelta("1D")
    assert_allclose(days, DAYS @ weights, atol=0.1)
    assert_array_equal(u.cluster, GROUPS)
    again = run(f"fit t.csv {FIT} --init out/centers.csv --max-iter 1 -o again")
    assert again["objective"] == pytest.approx(first["objective"], rel=1e-6)


def test_a_model_file_repeats_it_all_on_files_and_on_frames(run):
    run(f"fit t.csv {FIT} -o out")
    fitted = pd.read_csv("out/memberships.csv").filter(like="membership_")
    few = TABLE[TABLE.joined.dt.day <= 12][::-1].iloc[:9, ::-1]  # no row shows the order
    few.astype({"region": float}).to_csv("few.csv", index=False, date_format="%d/%m/%Y")
    few.to_parquet("few.parquet")
    assert not run("predict out few.csv -o a")["warnings"]
    assert not run("predict out few.parquet -o b")["warnings"]
    model, text = dfcm.load("out/model.json"), pd.read_csv("few.csv")
    for u in (
        pd.read_csv("a/memberships.csv").filter(like="membership_"),
        pd.read_parquet("b/memberships.parquet").filter(like="membership_"),
        model.predict_proba(few),
        model.predict_proba(text),
        model.predict_proba(dd.from_pandas(text, 3)).compute(),
    ):
        assert_allclose(u, fitted.loc[few.index], atol=1e-6)
    lines = dfcm.describe(model, TABLE.assign(vip=GROUPS == 1)).query("cluster == 1")
    assert lines.query("column == 'vip' and category == 'true'").value.item() == 1
    with pytest.raises(ValueError, match="'20200131' is no date"):
        model.predict(few.assign(joined=20200131))
    with pytest.raises(ValueError, match="lacks the column 'plan'"):
        model.predict(few.drop(columns="plan"))


def test_an_unseen_category_is_reported_and_is_a_gap(run):
    run(f"fit t.csv {FIT} -o out")
    TABLE.replace({"None": "=gold"}).to_csv("new.csv", index=False)
    TABLE.replace({"None": ""}).to_csv("gaps.csv", index=False)
    (warning,) = run("predict out new.csv -o a")["warnings"]
    assert f"did not see: '=gold'. Rows with one ({(TABLE.plan == 'None').sum()})" in warning
    assert not run("predict out gaps.csv -o b")["warnings"]
    a, b = (pd.read_csv(f"{out}/memberships.csv").membership_0 for out in "ab")
    assert_array_equal(a, b)
    with pytest.warns(dfcm.ClusteringWarning, match="'=gold'"):
        u = dfcm.load("out/model.json").predict_proba(pd.read_csv("new.csv"))
    assert_allclose(u[:, 0], a, atol=1e-6)


def test_codes_join_the_usual_features_and_na_matches_their_text():
    data = io.read("t.csv", categorical=["region"], na=["12", "1"])
    assert data.features == ["spend", "age", "region=0", "region=7"]
    assert_array_equal(np.isnan(data.to_numpy()[:, 2]), TABLE.region == 12)
    assert data.warnings == ["--na=1 matches no value of the features."]


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_a_table_of_words_alone(delimiter):
    TABLE[["plan"]].assign(paid=np.where(GROUPS, "yes ", "no")).to_csv(
        "w.csv", sep=delimiter, index=False
    )
    data = io.read("w.csv", columns=["paid", "plan"])
    assert data.features[:2] == ["paid=no", "paid=yes"]
    assert_array_equal(data.to_numpy()[:, 1], GROUPS)


def test_one_level_as_several_programs_write_it():
    texts = ["7.0", "07", " 7", "TRUE", "True", "\uff30hD", "PhD\0", "PhD", "2,1", "2.10"]
    pd.DataFrame({"x": range(20), "c": texts * 2}).to_csv("c.csv", index=False)
    assert io.read("c.csv", columns=["x"], categorical=["c"]).features[1:] == [
        "c=2,1",
        "c=2.10",
        "c=7",
        "c=PhD",
        "c=TRUE",
    ]


def test_spellings_that_differ_in_case_stay_apart_with_a_warning():
    TABLE.assign(gene=np.resize(["AA", "Aa", "aa"], 200)).to_csv("g.csv", index=False)
    data = io.read("g.csv", columns=["gene"])
    assert len(data.features) == 3
    assert "spelt nearly alike: 'AA', 'Aa', 'aa'" in data.warnings[0]


FORMS = ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%d.%m.%y", "%m/%d/%Y", "%d-%b-%Y", "%B %d, %Y"]
CLOCKS = ["T%H:%M:%S", " %H:%M:%S", " %I:%M:%S %p", " %H:%M:%S.000Z"]


@settings(derandomize=True, deadline=None)
@given(
    st.datetimes(datetime.datetime(1969, 1, 1), datetime.datetime(2068, 12, 31)),
    st.sampled_from(FORMS),
    st.sampled_from(CLOCKS),
)
def test_any_time_reads_back(time, form, clock):
    time = time.replace(microsecond=0)
    days = read_dates(pa.array([time.strftime(form + clock)])).days(not form.startswith("%m"))
    assert days[0] == pytest.approx(
        (time - datetime.datetime(1970, 1, 1)).total_seconds() / 86400, abs=1e-8
    )


def test_zones_impossible_days_and_the_gaps_of_databases():
    texts = ["1970-01-02 06:00+06:00", "1970-01-01T18:00-0600", "30/02/2020", "1.2.3", "9999-12-31"]
    readings = read_dates(pa.array(texts))
    assert_array_equal(readings.days(True), [1, 1, np.nan, np.nan, np.nan])
    assert readings.filled.tolist() == [True, True, True, True, False]


def test_day_and_month_are_asked_for_only_where_no_row_tells(refused):
    early = TABLE[TABLE.joined.dt.day <= 12]
    early.to_csv("early.csv", index=False, date_format="%m/%d/%Y")
    assert "--day-first or --month-first" in refused("fit early.csv --columns joined -o out")
    data = io.read("early.csv", columns=["joined"], day_first=False)
    assert_array_equal(data.to_numpy()[:, 0], DAYS[early.index])
    late = TABLE.iloc[np.argsort(JOINED.day)]
    late.to_csv("late.csv", index=False, date_format="%m/%d/%Y")
    data = io.read("late.csv", columns=["joined"], part_bytes=300)
    assert_array_equal(data.to_numpy()[:, 0], DAYS[late.index])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("t.csv --categorical id", "'id' has over 100 different values"),
        ("t.csv --columns age plan --log plan", "--log takes numbers"),
        ("t.csv --columns age --log spend", "'spend' is not"),
        ("t.csv --log salary", "there is no column 'salary'"),
        ("t.csv --columns age plan --scale rows", "'plan' is a category"),
        ("t.csv --columns joined --month-first", "among the month-first dates of column 'joined'"),
        ("slip.csv --columns joined", "line 3 of slip.csv has 'soon' among the dates"),
        ("t.csv --replicates", "the names show no replicates"),
        ("t.csv --replicates 3", "lists its columns"),
        ("t.csv --replicates a=age,spend b=age,region", "'age' is in two groups"),
        ("t.csv --columns age plan --replicates age,plan", "'plan' holds none"),
        ("x.npy --categorical 1", "--categorical is for tables"),
    ],
)
def test_bad_requests_get_one_line(flags, message, refused):
    np.save("x.npy", np.eye(3))
    TABLE.assign(joined=JOINED.astype(str).where(TABLE.id != 2, "soon")).to_csv(
        "slip.csv", index=False
    )
    assert message in refused(f"fit {flags} -o out")


def test_log_alone_takes_all_numbers_and_may_stand_before_the_file(run):
    run("fit --log t.csv --columns spend plan joined age -c 2 -o out")
    stored = json.loads(Path("out/model.json").read_text())["preprocessing"]
    assert stored["log"] == [True, False, False, False, False, True]


@pytest.mark.parametrize(
    ("header", "replicates", "features"),
    [
        ("g,A Rep 1,B Rep 1,A Rep 2,B Rep 2", True, ["A", "B"]),
        ("g,t0_r1,t10_r1,t0_r2,t10_r2", True, ["t0", "t10"]),
        ("g,ctrl1,heat1,ctrl2,heat2", True, ["ctrl", "heat"]),
        ("g,t_0_a,t_10_a,t_0_b,t_10_b", True, ["t_0", "t_10"]),
        ("g,T1_1,T2_2,T1_2,T2_1", True, ["T1", "T2"]),
        ("g,x,y,x.1,y.1", True, ["x", "y"]),
        ("g,x,y,x,y", True, ["x", "y"]),
        ("g,a,b,c,d", ["one=a,c", "3,5"], ["one", "b"]),
    ],
)
def test_replicates_are_averaged_around_their_gaps(header, replicates, features):
    Path("r.csv").write_text(f"{header}\np,1,2,3,6\nq,,1,5,2\nr,,7,,9\n")
    data = io.read("r.csv", replicates=replicates)
    assert data.features == features
    assert_array_equal(data.to_numpy(), [[2, 4], [5, 1.5], [np.nan, 8]])


def test_replicates_by_the_time_line_keep_their_times_and_predict(run):
    X = RNG.normal(size=(60, 6)) + np.outer(np.arange(60) % 2 * 8 - 4, [0, 0, 1, 1, 2, 2])
    lines = ["GENE\ta\tb\tc\td\te\tf", "TIME\t0\t0\t10\t10\t60\t60"]
    Path("m.txt").write_text(
        "\n".join(lines + ["\t".join(map(str, [f"g{k}", *x])) for k, x in enumerate(X)])
    )
    data = io.read("m.txt", replicates=True)
    assert data.times == [0, 10, 60]
    assert_allclose(data.to_numpy(), X.reshape(60, 3, 2).mean(axis=2))
    run("fit m.txt --replicates --scale rows -c 2 -o out")
    run("predict out m.txt -o new")
    assert Path("new/memberships.csv").read_text() == Path("out/memberships.csv").read_text()


@pytest.mark.parametrize(
    "header", ["a_0,a_10,a_20,b_0,b_10,b_20", "a_day1,a_day2,a_day3,b_t1,b_t2,b_t3"]
)
def test_times_in_names_are_no_replicates(header):
    Path("r.csv").write_text(f"g,{header}\np,1,2,3,6,1,1\nq,4,1,5,2,2,0\n")
    with pytest.raises(ValueError, match="show no replicates"):
        io.read("r.csv", replicates=True)


@pytest.mark.parametrize(
    "change", [{"sources": [9]}, {"levels": []}, {"levels": ["a"]}, {"kind": 1}]
)
def test_a_damaged_encoding_is_refused(change, run):
    run(f"fit t.csv {FIT} -o out")
    stored = json.loads(Path("out/model.json").read_text())
    stored["preprocessing"]["encoding"]["columns"][2] |= change
    Path("bad.json").write_text(json.dumps(stored))
    with pytest.raises(ValueError, match="corrupt"):
        dfcm.load("bad.json")


def test_a_group_of_replicates_may_lack_a_sample():
    Path("r.csv").write_text("g,a_1,a_2,a_3,b_1,b_3\np,1,2,3,6,1\nq,4,1,5,2,2\n")
    assert io.read("r.csv", replicates=True).features == ["a", "b"]


def test_two_digit_years_that_seem_to_come_first_are_refused():
    TABLE.to_csv("first.csv", index=False, date_format="%y-%m-%d")
    with pytest.raises(ValueError, match="may begin with the year"):
        io.read("first.csv", columns=["joined"], part_bytes=900)
    TABLE.to_csv("last.csv", index=False, date_format="%d-%m-%y")
    assert_array_equal(io.read("last.csv", columns=["joined"]).to_numpy()[:, 0], DAYS)


def test_a_column_that_begins_empty_is_still_a_category():
    TABLE.assign(plan=TABLE.plan.where(GROUPS == 1)).to_csv("late.csv", index=False)
    assert io.read("late.csv", columns=["plan"], part_bytes=900).features == [
        "plan=None",
        "plan=pro",
    ]


def test_a_level_that_looks_like_a_formula_is_found_in_the_results(run):
    TABLE.replace({"pro": "=1+1"}).to_csv("f.csv", index=False)
    run("fit f.csv --columns age plan -c 2 -o out")
    assert not run("predict out out/memberships.csv -o new")["warnings"]


def test_a_category_alone_is_no_evidence_of_groups(run):
    rng = np.random.default_rng(0)
    noise = pd.DataFrame({"x": rng.normal(size=900), "y": rng.normal(size=900)})
    noise.assign(sex=rng.choice(["f", "m"], 900)).to_csv("n.csv", index=False)
    run("fit n.csv --columns x y sex -c 4 -o out")
    assert dfcm.evidence(dfcm.load("out/model.json"), pd.read_csv("n.csv")).verdict == "none"
    run(f"fit t.csv {FIT} -o out")
    assert dfcm.evidence(dfcm.load("out/model.json"), TABLE).verdict == "groups"


def test_columns_that_are_not_chosen_describe_as_what_they_are(run):
    kids = np.where(GROUPS & (TABLE.id % 5 > 0), "3+", (TABLE.id % 3).astype(str))
    account = 10**13 + 10**12 * GROUPS + np.random.default_rng(0).integers(10**9, size=200)
    table = pa.table({"age": TABLE.age, "label": GROUPS * 4, "acct": account, "seq": TABLE.id * 2})
    table = table.append_column("kids", pa.array(kids, pa.string_view()))
    table = table.append_column("raw", pa.array([b"\xff"] * 200).dictionary_encode())
    pq.write_table(table, "o.parquet")
    summary = run("fit o.parquet --columns age -c 2 --core -o out")["summaries"][1]
    assert {*summary.lower().split("; ")} == {"label: 4 (100%)", "kids: 3+ (80%)", "high age"}


def test_a_category_that_multiplies_the_chosen_count_is_named(run):
    def named(flags):
        said = run(f"fit t.csv --columns spend age --log spend {flags} -o out")
        return said["n_clusters"], [w for w in said["warnings"] if "mixes the levels" in w]

    count, (warning,) = named("--categorical region")
    assert count == 2 * TABLE.region.nunique()
    assert "levels of region, so" in warning
    assert named("") == (2, [])
    assert named("--categorical region -c 6") == (6, [])
