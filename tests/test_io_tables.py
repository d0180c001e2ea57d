"""Tables as people save them give the rows of the clean table, or a message with the cause."""

import contextlib
import gzip
import json
from io import BytesIO

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dfcm import FuzzyCMeans, io

X = np.random.default_rng(0).normal(50, 20, (40, 3)).round(2)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CLEAN.split("\n", 1)
LINES = BODY.splitlines()


@pytest.fixture
def read(tmp_path):
    def read(text, name="table.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return io.read(tmp_path / name, **options)

    return read


def each_line(change, header=HEADER):
    return "\n".join([header, *(change(i, line) for i, line in enumerate(LINES))])


SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned columns": FRAME.to_string(index=False),
    "some doubled tabs": each_line(lambda i, s: s.replace(",", "\t" * (1 + (i == 7))), "a\tb\tc"),
    "windows with a BOM": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "a title": "Survey, spring 2024\n\n" + CLEAN,
    "a padded title": "Survey,,\nRows:,40,\n,,\n" + CLEAN,
    "group names": "size,,mass\n" + CLEAN,
    "empty rows": each_line(lambda i, s: s + ["", "\n", "\n,,", "\n  "][i % 4]),
    "empty columns": each_line(lambda i, s: f",{s},,", ",a,b,c,,"),
    "a separator after each row": each_line(lambda i, s: s + ","),
    "spaces around cells": CLEAN.replace(",", " , "),
    "spaces around quotes": each_line(lambda i, s: f'{s}, "x, y" ', "a,b,c,note"),
    "write.csv": each_line(lambda i, s: f'"{7 * i}",{s}', '"","a","b","c"'),
    "write.table": each_line(lambda i, s: f'"{7 * i}" {s.replace(",", " ")}', '"a" "b" "c"'),
    "a running number": each_line(lambda i, s: f"{i + 1},{s}", "n,a,b,c"),
    "an id": each_line(lambda i, s: f"{s},{i * i}", "a,b,c,patientId"),
    "a code": each_line(lambda i, s: f"{s},{i * i:04d}", "a,b,c,branch"),
    "line breaks in cells": each_line(lambda i, s: f'{s},"one\n1,2,3,""two"""', "a,b,c,note"),
    "an inch mark": each_line(lambda i, s: s + (',5" disk' if i == 3 else ",x"), "a,b,c,note"),
    "a unit in each cell": each_line(lambda i, s: s + " cm"),
    "dollars": each_line(lambda i, s: "$" + s),
}


@pytest.mark.parametrize("part_bytes", [300, 1 << 20])
@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it_reads_as_the_clean_one(read, form, part_bytes):
    data = read(SAVED[form], part_bytes=part_bytes)
    assert data.features == ["a", "b", "c"]
    assert_array_equal(data.to_numpy(), X)


def test_without_a_header_the_first_row_is_kept_even_with_gaps(read):
    data = read("\ufeff?,NA,3.5\n" + BODY)
    assert_array_equal(data.to_numpy(), [[np.nan, np.nan, 3.5], *X])


def test_gzip_and_a_named_encoding(read):
    text = CLEAN.replace("a", "größe")
    assert read(gzip.compress(text.encode()), "t.csv.gz").features[0] == "größe"
    assert read(text.encode("utf-16"), encoding="utf-16").features[0] == "größe"
    with pytest.raises(ValueError, match=r"not utf-8.*--encoding"):
        read(text.encode("cp1252"))


def workbook(rows, corner=(1, 1)):
    book, content = openpyxl.Workbook(), BytesIO()
    sheet = book.create_sheet("data")
    for i, row in enumerate(rows):
        for j, cell in enumerate(row):
            sheet.cell(corner[0] + i, corner[1] + j, cell)
    book.save(content)
    return content.getvalue()


@pytest.mark.parametrize("corner", [(1, 1), (3, 2)])
def test_a_workbook_keeps_its_sheet_rows_as_lines(read, corner):
    data = read(workbook([["Title"], [], [*"abc"], *X.tolist()], corner), "t.xlsx", sheet="data")
    assert_array_equal(data.to_numpy(), X)
    assert data.locate(0) == f"line {corner[0] + 3} of t.xlsx"
    assert data.chunks.columns[0] == corner[1] - 1


def test_text_in_a_workbook_reads_as_it_would_in_csv(read):
    rows = [["n", "ratio", "income"], [3, 1.234, "3748,27"], [9, 5.678, "1.939,9"]]
    expected = [[3, 1.234, 3748.27], [9, 5.678, 1939.9]]
    for options in {}, {"decimal": ","}:
        assert (
            read(workbook(rows), "t.xlsx", sheet="data", **options).to_numpy().tolist() == expected
        )
    doubtful = workbook([["n", "income"], [3, "1,578"], [9, "2,100"]])
    with pytest.raises(ValueError, match=r"'1,578'.*--decimal"):
        read(doubtful, "t.xlsx", sheet="data")
    assert read(doubtful, "t.xlsx", sheet="data", decimal=",").to_numpy()[0, 1] == 1.578


def test_a_column_of_both_numbers_and_decimal_commas_needs_its_mark(read):
    mixed = workbook([["a", "b"], [3.5, "1,25"], ["8,890", "2,5"]])
    with pytest.raises(ValueError, match=r"'8,890'.*--decimal"):
        read(mixed, "t.xlsx", sheet="data")
    assert read(mixed, "t.xlsx", sheet="data", decimal=",").to_numpy()[:, 0].tolist() == [3.5, 8.89]


def test_a_workbooks_errors_are_gaps_and_are_carried(read, tmp_path):
    rows = [[*"abc"], ["#DIV/0!", 1, "#N/A"], [2, "#REF!", 3], *X.tolist()]
    data = read(workbook(rows), "t.xlsx", sheet="data")
    assert_array_equal(data.to_numpy()[:2], [[np.nan, 1, np.nan], [2, np.nan, 3]])
    io.write_memberships(data, FuzzyCMeans(2, init=X[:2]).fit(X), tmp_path / "out")
    lines = (tmp_path / "out/memberships.csv").read_text().splitlines()
    assert [line.split(",")[:3] for line in lines[1:3]] == [[*map(str, row)] for row in rows[1:3]]


@pytest.mark.parametrize(("delimiter", "last"), [(",", "0.5"), (";", "0,5")])
def test_a_decimal_after_many_whole_numbers(read, delimiter, last):
    rows = "".join(f"{i % 7}{delimiter}{i % 5}\n" for i in range(100_000))
    data = read(f"a{delimiter}b\n{rows}1{delimiter}{last}\n", part_bytes=1 << 17)
    assert data.to_numpy()[-1].tolist() == [1, 0.5]


def test_thousands_separators_are_read_when_proven_and_asked_about_when_not(read):
    assert read('a,b\n"1,200",3.5\n"12,000.5",4\n').to_numpy()[:, 0].tolist() == [1200, 12000.5]
    doubtful = "a;b\n1,200;3\n2,500;4\n"
    with pytest.raises(ValueError, match=r"'1,200'.*--decimal"):
        read(doubtful)
    assert read(doubtful, decimal=",").to_numpy()[0, 0] == 1.2
    assert read(doubtful, decimal=".").to_numpy()[0, 0] == 1200


def test_numbers_as_column_names(read):
    assert read(each_line(lambda i, s: f"g{i},{s}", "gene,0,10,20")).features == ["0", "10", "20"]
    assert read(pd.DataFrame(X[:, :2]).astype(int).to_csv()).features == ["0", "1"]
    with pytest.raises(ValueError, match="--header or --no-header"):
        read(each_line(lambda i, s: f"g{i},{s}", "t0,10,10,20"))
    doubtful = "1,2,3\n" + "".join(f"{i % 5},{i % 3},{i % 2}\n" for i in range(30))
    with pytest.raises(ValueError, match="--header or --no-header"):
        read(doubtful)
    assert (read(doubtful, header=True).n_rows, read(doubtful, header=False).n_rows) == (30, 31)


RISING = np.sort(np.random.default_rng(0).integers(1, 340, (60, 6)))
RISING[::3] = RISING[::3, ::-1]


@pytest.mark.parametrize("corner", ["gene", "Probe ID", "minutes", "", "Country", "g99"])
@pytest.mark.parametrize("labels", ["g{}", "ENSG{:05}", "Gene{}b"])
def test_times_above_profiles_like_them_are_never_a_row(read, corner, labels):
    times = ["0", "10", "30", "60", "120", "240"]
    frame = pd.DataFrame(RISING, map(labels.format, range(60)), times).rename_axis(corner)
    try:
        data = read(frame.to_csv(sep="\t"))
    except ValueError as error:
        assert "--header" in str(error)  # noqa: PT017
        data = read(frame.to_csv(sep="\t"), header=True)
    assert (data.features, data.n_rows) == (times, 60)
    assert read(frame.to_csv(sep="\t", header=False)).n_rows == 60


@pytest.mark.parametrize("label", ['"g{}"', '"{}"'])
def test_write_table_with_numbered_columns(read, label):
    text = each_line(lambda i, s: f"{label.format(i)} {s.replace(',', ' ')}", '"1" "2" "3"')
    assert read(text).features == ["1", "2", "3"]
    assert_array_equal(read(text).to_numpy(), X)


@pytest.mark.parametrize("header", ["metabolite 0 5 15", "tracking_id 6 0 0", "Spot 120 0 30"])
def test_a_few_numbers_in_any_order_above_counts_are_never_a_row(read, header):
    text = "\n".join([header, *(f"x{i} {a} {b} {c}" for i, (a, b, c) in enumerate(RISING[:, :3]))])
    with contextlib.suppress(ValueError):
        assert read(text).n_rows == 60
    assert read(text, header=True).n_rows == 60


def test_write_table_with_replicates_and_resampled_rows(read):
    names = [f"{i // 4}.1" if i % 4 == 3 else str(i) for i in range(40)]
    text = each_line(lambda i, s: f'"{names[i]}" {s.replace(",", " ")}', '"0" "0" "10"')
    assert_array_equal(read(text).to_numpy(), X)


def test_the_times_of_an_mfuzz_table_are_no_gene(read):
    text = each_line(lambda i, s: f"g{i},{s}", "GENE.ID,a,b,c\nTIME,0,10,20")
    assert_array_equal(read(text).to_numpy(), X)
    assert "--header" in " ".join(read(text).notes)
    assert read(text, header=True).n_rows == 41
    assert read(text, skip_rows=[2]).n_rows == 40


def test_a_stray_word_is_reported_with_its_line_and_each_flag_settles_it(read):
    text = each_line(lambda i, s: "\n1,oops,3" if i == 30 else s)
    with pytest.raises(ValueError, match=r"line 33 of table.csv has 'oops'.*'b'.*--skip-rows 33"):
        read(text, part_bytes=200)
    assert_array_equal(read(text, skip_rows=[33]).to_numpy(), np.delete(X, 30, axis=0))
    assert_array_equal(read(text, na=["oops"]).to_numpy()[30], [1, np.nan, 3])
    assert read(text, exclude=["b"]).features == ["a", "c"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows"),
        ("a,b\nx,y\nz,w\n", "no column of numbers"),
        (CLEAN + "1,2", "line 42 has 2 fields"),
        (CLEAN + "1,2,3,4\n", "line 42 has 4 fields"),
        (CLEAN + "1,inf,3\n", "line 42 .* inf for 'b'"),
        (CLEAN + "1,5%,3\n", "line 42 .* '5%'"),
        ("a,b,c\nkg,m,s\n" + BODY, "line 2 .* --skip-rows 2"),
        (each_line(lambda i, s: s + (',"x' if i == 3 else ",x"), "a,b,c,d"), "line 5 opens a"),
        (each_line(lambda i, s: s if i % 2 else "1,<LOD,3"), "line 2 .*'<LOD' .and 19 more"),
        ("a\n1,5\n2,25\n", "--delimiter"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_a_folder_or_glob_is_read_in_natural_order(tmp_path):
    FRAME[:25].to_csv(tmp_path / "part2.csv")
    FRAME[:0].to_csv(tmp_path / "part3.csv")
    FRAME[25:].to_csv(tmp_path / "part10.csv", sep=";")
    for data in tmp_path, tmp_path / "part*.csv":
        assert_array_equal(io.read(data).to_numpy(), X)
    FRAME[["b", "a"]].to_csv(tmp_path / "part11.csv")
    with pytest.raises(ValueError, match=r"part11\.csv does not have the columns"):
        io.read(tmp_path)


def test_columns_are_chosen_by_name_or_number(read):
    assert read(CLEAN, columns=["C", 1]).features == ["c", "a"]
    with pytest.raises(ValueError, match="no column 'd'; the columns are a, b, c"):
        read(CLEAN, columns=["d"])


def test_standardising_in_parts_equals_standardising_at_once(read):
    values = X + np.array([0, 1e9, 0])
    values[::7, 0] = np.nan
    data = read(pd.DataFrame(values, columns=[*"abc"]).to_csv(index=False), part_bytes=100)
    preprocessing = io.prepare(data)
    assert_allclose(preprocessing.mean, np.nanmean(values, axis=0))
    assert_allclose(preprocessing.std, np.nanstd(values, axis=0))
    assert data.warnings == []


def test_a_dominant_row_is_named_and_does_not_set_the_scale(read):
    data = read(CLEAN + "3e15,3e15,3e15\n", part_bytes=100)
    assert_allclose(io.prepare(data).std, X.std(axis=0))
    assert ["--skip-rows 42" in warning for warning in data.warnings] == [True]


def test_chance_and_rare_events_make_no_dominant_row(tmp_path):
    values = np.random.default_rng(0).normal(size=(30, 20_000))
    values[:, 0] = 5 * (np.arange(30) == 3)
    np.save(tmp_path / "wide.npy", values)
    assert io.read(tmp_path / "wide.npy").moments.dominant_rows() == {}


@pytest.mark.parametrize("header", ["a,b,c,Label", ""])
def test_a_numeric_class_label_is_left_out(read, header):
    data = read(each_line(lambda i, s: f"{s},{i // 15}", header))
    assert_array_equal(data.to_numpy(), X)
    assert "(a class label)" in data.notes[1]
    assert len(read(each_line(lambda i, s: f"{s},{i % 3}", "")).features) == 4


def test_identifiers_are_left_out_and_amounts_like_them_stay(read):
    rng = np.random.default_rng(0)

    def whole(low, high):
        return rng.integers(low, high, 40)

    identifiers = {
        **{name: whole(10**6, 10**7) for name in ("ENTREZID", "custid", "GEOID", "uniqueID2ID")},
        "card": whole(10**15, 10**16),
        "barcode": whole(10**11, 10**13),
        "DEPTH": (1000 + 0.1524 * np.arange(40)).round(2),
        "seconds": (np.arange(40) / 30).round(2),
        "parcel": [f"94{number}" for number in whole(10**17, 10**18)],
        "countdown": 500 - 5 * np.arange(40),
    }
    amounts = {
        **{name: whole(1, 10**6) for name in ("PAID", "LIPID", "uric acid", "opioid", "MaxBid")},
        "RAPID": whole(0, 4),
        "CANDID": rng.normal(size=40),
        "mass": 10 ** rng.uniform(20, 27, 40),
        "GDP": whole(10**3, 10**4) * 10**9,
        "hour": np.arange(40) % 20,
        "sorted": np.sort(rng.normal(size=40)),
    }
    text = pd.DataFrame(identifiers | amounts).to_csv(index=False)
    data = read(text, part_bytes=500)
    assert data.features == list(amounts)
    assert "--columns" in " ".join(data.notes)
    assert read(text, columns=["DEPTH", "card"]).features == ["DEPTH", "card"]


@pytest.mark.parametrize("first", [lambda i: 30 + i // 4, lambda i: 1000 * (150 + i * i % 97)])
def test_a_sorted_age_or_a_price_with_no_name_is_a_feature(read, first):
    assert len(read(each_line(lambda i, s: f"{first(i)},{s}", "")).features) == 4


def test_an_identifier_with_no_name_is_left_out(read):
    data = read(each_line(lambda i, s: f"{1_000_000 + i * i % 97},{s}", ""))
    assert_array_equal(data.to_numpy(), X)


def test_skew_and_unequal_variance_are_pointed_out_with_their_flags(read):
    rng = np.random.default_rng(0)
    text = pd.DataFrame({"age": rng.normal(40, 9, 999), "spend": rng.lognormal(5, 1, 999)}).to_csv()

    def advice(**how):
        io.prepare(data := read(text), **how)
        return " ".join(data.warnings)

    assert "skewed: spend" in advice()
    assert "--scale standard" in advice(scale="none")
    assert advice(log=True) == ""


def test_real_files_read_as_expected(data_dir):
    for name, expected in json.loads((data_dir / "wild/expected.json").read_text())[
        "files"
    ].items():
        # Nothing in a file marks a label that is unsorted and has a name of its own, or none.
        exclude = [
            column["index"] + 1
            for column in expected.get("other_columns", [])
            if column["parses_as_number"] and column["role"] == "label"
        ]
        rows = io.read(data_dir / "wild" / name, exclude=exclude).to_numpy()
        assert rows.shape == (expected["n_rows"], expected["n_features"]), name
        assert np.isnan(rows).sum() == expected["missing_cells"], name
        assert np.nansum(rows, dtype=float) == pytest.approx(expected["feature_nansum"]), name
