import errno
import gzip
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from rasters import PLACE, save, scene

import dfcm
from dfcm.cli import main
from dfcm.cli.parser import METHODS, MODEL_FLAGS

CENTERS = np.array([[10, 1000], [10, 9000], [90, 5000]])
GROUPS = np.repeat([0, 1, 2], 40)
X = CENTERS[GROUPS] + np.random.default_rng(0).normal(size=(120, 2)) * [4, 400]
FRAME = pd.DataFrame({"id": [f"{i:04d}" for i in range(120)], "age": X[:, 0], "spend": X[:, 1]})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("t.csv", index=False)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_fit_writes_results_in_the_users_terms(capsys):
    assert main(["fit", "t.csv", "-c", "3", "-o", "out"]) == 0
    said = capsys.readouterr().out
    assert "Features (2): age, spend." in said
    assert "Left out (an identifier): id." in said

    rows = pd.read_csv("out/memberships.csv", dtype={"id": str})
    pd.testing.assert_frame_equal(rows[FRAME.columns], FRAME)
    centers = pd.read_csv("out/centers.csv", index_col="cluster")
    assert_allclose(centers.loc[rows["cluster"]], CENTERS[GROUPS], rtol=0.2)
    assert_array_equal(
        dfcm.load("out/model.json").predict(FRAME[["age", "spend"]]), rows["cluster"]
    )
    assert "an identifier" in Path("out/report.html").read_text(encoding="utf-8")
    assert not Path("out/.dfcm/checkpoint").exists()


@pytest.mark.parametrize(
    ("flags", "parameters"),
    [
        ("-c 2-5 -m 1.5 --noise 3 --subset-size all", {"noise": 3, "subset_size": None}),
        ("-c 3 --method pso --variant basic --n-particles 5", {"n_particles": 5}),
        ("--method gath-geva --covariance-type tied-diag", {"covariance_type": "tied-diag"}),
        ("--method km-fcm --init k-means++", {"init": "k-means++"}),
    ],
)
def test_flags_reach_each_estimator(quick, run, flags, parameters):
    summary = run(f"fit t.csv -o out {flags}")
    assert (summary["n_rows"], summary["cluster_sizes"]) == (120, [40, 40, 40])
    assert dfcm.load("out/model.json").get_params().items() >= parameters.items()


@pytest.mark.parametrize("name", METHODS.values())
def test_every_parameter_has_a_flag(name):
    set_otherwise = {"n_clusters", "random_state", "checkpoint", "verbose"}
    assert getattr(dfcm, name)().get_params().keys() <= MODEL_FLAGS.keys() | set_otherwise


def test_a_table_of_centres_is_a_start_and_keeps_its_order(quick, run):
    pd.DataFrame(CENTERS[::-1], columns=["age", "spend"]).to_csv("start.csv", index=False)
    run("fit t.csv -o out --init start.csv")
    assert_array_equal(pd.read_csv("out/memberships.csv")["cluster"], 2 - GROUPS)


def test_predict_matches_columns_by_name_and_repeats_the_preprocessing(quick, run, refused):
    run("fit t.csv -c 3 -o out --log")
    FRAME[["spend", "id", "age"]][7:8].assign(extra=5).to_csv("new.csv", index=False)
    run("predict out/model.json new.csv -o new")
    fitted, new = (pd.read_csv(f"{name}/memberships.csv") for name in ("out", "new"))
    assert_array_equal(new.loc[:, "cluster":], fitted.loc[7:7, "cluster":])
    FRAME[["id", "age"]].to_csv("new.csv")
    assert "no column 'spend'" in refused("predict out new.csv -o new")


def test_a_mistyped_row_is_named_by_its_line(quick, run):
    FRAME.assign(age=FRAME["age"].mask(FRAME.index == 50, 9000)).to_csv("t.csv", index=False)
    summary = run("fit t.csv -c 3 -o out")
    (warning,) = summary["warnings"]
    assert "--skip-rows 52. It is left out of the fit." in warning
    labels = pd.read_csv("out/memberships.csv")["cluster"].drop(50)
    assert len({*zip(labels, GROUPS[labels.index], strict=True)}) == labels.nunique() == 3


def test_stray_rows_that_share_a_column_are_named_once_by_their_lines(run):
    ages = FRAME["age"].mask(FRAME.index == 50, 9000).mask(FRAME.index == 70, -9000)
    FRAME.assign(age=ages).to_csv("t.csv", index=False)
    warnings = run("fit t.csv -c 3 -o out")["warnings"]
    for said in " ".join(warnings), Path("out/report.html").read_text(encoding="utf-8"):
        assert said.count("line 52 of t.csv") == said.count("line 72 of t.csv") == 1
        assert "counting from 0" not in said


def test_warnings_name_flags(quick, run):
    (warning,) = run("fit t.csv -c 5 -o out --max-iter 1 --tol 1e-12")["warnings"]
    assert "Raise --max-iter, or accept a looser result with a --tol above" in warning


def test_gaps_are_counted(quick, run):
    FRAME.assign(age=FRAME["age"].mask(FRAME.index < 7)).to_csv("t.csv", index=False)
    assert "Gaps: 7 of 240 values." in " ".join(run("fit t.csv -c 3 -o out")["notes"])


def test_a_feature_whose_squares_vanish_is_not_ignored(refused):
    FRAME.assign(age=FRAME["age"] * 1e-200).to_csv("t.csv", index=False)
    assert "'age' varies by only" in refused("fit t.csv -c 3 -o out")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit absent.csv -c 3", "No such file: absent.csv"),
        ("fit t.csv -c 1000000", "10,000"),
        ("fit t.csv -c 3 -m 1", "-m must be"),
        ("fit t.csv -c 500", "for -c 500"),
        ("fit t.csv -c 3 --variant basic", "--variant is no option of --method fcm"),
        ("fit t.csv -c 3 --mask t.csv", "--mask is for images"),
        ("predict t.csv t.csv", "t.csv"),
    ],
)
def test_a_refusal_is_one_line_and_leaves_nothing(refused, command, cause):
    assert cause in refused(f"{command} -o out")
    assert not Path("out").exists()


@pytest.mark.parametrize("name", ["t.csv.gz", "t.parquet", "t.xlsx", "t.npy", "t.png", "t.tif"])
@pytest.mark.parametrize("share", [0, 0.6])
def test_an_empty_or_truncated_file_is_refused(refused, name, share):
    picture = Image.fromarray(np.random.default_rng(0).integers(256, size=(40, 40), dtype=np.uint8))
    {
        "t.csv.gz": lambda name: Path(name).write_bytes(gzip.compress(FRAME.to_csv().encode())),
        "t.parquet": FRAME.to_parquet,
        "t.xlsx": FRAME.to_excel,
        "t.npy": lambda name: np.save(name, X),
    }.get(name, picture.save)(name)
    whole = Path(name).read_bytes()
    Path(name).write_bytes(whole[: int(share * len(whole))])
    assert name in refused(f"fit {name} -c 3 -o out")


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failed_run_leaves_earlier_results_whole(quick, run, monkeypatch, capsys, fault):
    run("fit t.csv -c 3 -o out")
    before = contents("out")

    def fail(*args, **kwargs):
        raise fault

    monkeypatch.setattr("dfcm.report.render", fail)
    assert main(["fit", "t.csv", "-c", "2", "-o", "out"]) != 0
    assert len(capsys.readouterr().err.splitlines()) == 1
    Path("out/.dfcm/checkpoint").unlink()
    assert contents("out") == before


def test_a_run_replaces_only_its_own_untouched_results(quick, run, refused):
    run("fit t.csv -c 3 -o out")
    assert "is an input" in refused("fit out/memberships.csv -c 2 -o out")

    shutil.copytree("out", "copy", copy_function=shutil.copy)
    FRAME.to_parquet("t.parquet")
    assert run("fit t.parquet -c 2 -o copy")["n_clusters"] == 2
    assert not Path("copy/memberships.csv").exists()

    Path("out/centers.csv").write_text("my own notes")
    before = contents("out")
    assert "centers.csv is not as dfcm wrote it" in refused("fit t.csv -c 2 -o out")
    assert contents("out") == before


@pytest.mark.parametrize("model", ["out", "other"])
def test_predict_leaves_a_fits_memberships(quick, run, refused, model):
    run("fit t.csv -c 3 -o out")
    run("fit t.csv -c 2 -o other")
    FRAME[:9].to_csv("new.csv")
    before = contents("out")
    assert "results of a fit" in refused(f"predict {model} new.csv -o out")
    assert contents("out") == before
    assert run(f"predict {model} new.csv -o new") == run(f"predict {model} new.csv -o new")


@pytest.mark.parametrize("names", [["-log10 p", "=x"], ["@a", "cluster"], ["0", "10"]])
def test_dfcm_reads_its_own_results(quick, run, names):
    FRAME.set_axis(["gene", *names], axis=1).assign(gene="g" + FRAME["id"]).to_csv(
        "t.csv", index=False
    )
    first = run("fit t.csv -c 3 -o out")
    assert first["features"] == names
    again = run("fit t.csv --init out/centers.csv -m 2 -o again")
    assert again["objective"] == pytest.approx(first["objective"], rel=1e-3)
    run("predict out out/memberships.csv -o new")
    fitted, new = (pd.read_csv(f"{name}/memberships.csv") for name in ("out", "new"))
    assert_array_equal(new.iloc[:, -5:], fitted.iloc[:, -5:])


def test_results_inside_the_input_folder_are_no_input(quick, run):
    Path("data").mkdir()
    shutil.copy("t.csv", "data")
    for out in "data/out", "data/out", "data", "data":
        assert run(f"fit data -c 3 -o {out}")["n_rows"] == 120


def test_flat_rows_are_in_no_cluster(run):
    shapes = np.array([[1, 2, 4, 9], [9, 4, 2, 1], [1, 9, 9, 1]])
    rows = np.random.default_rng(0).normal(shapes[GROUPS], 0.1)
    flat = [[0] * 4] * 50 + [[0.1] * 4] * 5 + [[np.nan, 3, np.nan, np.nan]] * 5
    pd.DataFrame([*rows, *flat], columns=[*"abcd"]).to_csv("t.csv", index=False)
    for command in "fit t.csv -c 3 --scale rows -o out", "predict out t.csv -o new":
        summary = run(command)
        assert (summary["cluster_sizes"], summary["n_unassigned"]) == ([40] * 3, 60)
        assert "(-1): 60; --keep-flat-rows" in summary["notes"][-1]
    assert run("fit t.csv -c 3 --scale rows --keep-flat-rows -o out")["n_unassigned"] == 0
    assert run("predict out t.csv -o new")["n_unassigned"] == 0


def test_a_well_log_needs_no_flag(quick, run):
    density = np.where(GROUPS == 0, -999.25, np.tile([2.2, 2.55], 60))
    log = {"DEPTH": 1000 + 0.1524 * np.arange(120), "GR": np.tile([35, 110], 60), "RHOB": density}
    pd.DataFrame(log).to_csv("t.csv", index=False, float_format="%.5f")
    run("fit t.csv -c 2 -o out")
    assert_allclose(sorted(pd.read_csv("out/centers.csv")["RHOB"]), [2.2, 2.55], atol=1e-3)
    assert run("fit t.csv -c 2 -o out --na=-999.25 --keep-fill-codes")["warnings"] == []
    assert "--na=-99 matches no value" in run("fit t.csv -c 2 -o out --na=-99")["warnings"][0]


def test_sidecars_come_and_go_with_their_image(quick, run):
    pole = rasterio.CRS.from_proj4(
        "+proj=ob_tran +o_proj=longlat +o_lat_p=39.25 +lon_0=18 +R=6371229"
    )
    save("pole.tif", scene(), place=PLACE | {"crs": pole})
    run("fit pole.tif -c 3 -o out")
    with rasterio.open("pole.tif") as given, rasterio.open("out/labels.tif") as result:
        assert result.crs == given.crs
        assert "ob_tran" in result.crs.to_wkt()
    shutil.copy("out/labels.tif", "out/labels.tif.ovr")
    shutil.copy("out/labels.tif", "out/labels.aux")
    run(f"fit {save('plain.tif', scene())} -c 2 -o out")
    assert not Path("out/labels.aux").exists()
    (legend,) = Path("out").glob("*.tif.*")
    assert "ob_tran" not in legend.read_text()
    shutil.copy("out/labels.tif", "out/labels.tif.ovr")
    run("fit t.csv -c 2 -o out")
    assert not list(Path("out").glob("*.tif*"))


def test_a_url_is_no_output_folder(refused):
    assert "memory://b/out is a URL" in refused("fit t.csv -c 3 -o memory://b/out")
    assert os.listdir() == ["t.csv"]


def test_a_file_system_without_locks(quick, run, monkeypatch):
    def flock(*args):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", flock)
    assert run("fit t.csv -c 3 -o out")["cluster_sizes"] == [40, 40, 40]


def test_names_cannot_steer_the_terminal(quick, capsys):
    FRAME.rename(columns={"age": "\x1b[2Jage"}).to_csv("t.csv", index=False)
    assert main(["fit", "t.csv", "-c", "3", "-o", "out"]) == 0
    assert "\x1b" not in "".join(capsys.readouterr())


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "dfcm", "--help"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "dfcm.cli" in imported
    assert not imported & {"dask", "matplotlib", "numba", "pandas", "pyarrow", "sklearn"}


@pytest.mark.slow
def test_the_demo_segments_a_photograph(quick, run):
    assert run("demo")["n_rows"] == 427 * 640
    with Image.open("dfcm-demo/labels.png") as labels:
        assert np.unique(labels).tolist() == list(range(6))
    with Image.open("dfcm-demo/segmentation.png") as picture:
        assert picture.width > picture.height


def test_a_raised_max_iter_goes_on(run, quick, caplog):
    run("fit t.csv -c 5 -o out --max-iter 2 --tol 1e-9")
    with caplog.at_level("INFO", "dfcm"):
        run("fit t.csv -c 5 -o out --max-iter 500 --tol 1e-9")
    assert "after pass 2" in caplog.text
    assert not Path("out/.dfcm/checkpoint").exists()


@pytest.mark.parametrize("flags", ["", "--log spend"])
def test_centres_from_logarithms_are_not_taken_for_means(flags, quick, capsys):
    assert main(f"fit t.csv -c 3 -o out {flags}".split()) == 0
    assert ("geometric means" in capsys.readouterr().out) == bool(flags)
