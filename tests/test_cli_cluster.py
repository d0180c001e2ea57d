"""Files read and written by worker processes, and runs that are killed."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import dask
import numpy as np
import pandas as pd
import pytest
import zarr
from clusters import time_limit  # noqa: F401
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from rasters import save, scene

from dfcm import FuzzyCMeans, io
from dfcm.cli import main

pytestmark = pytest.mark.slow

rng = np.random.default_rng(0)
X = rng.normal(size=(3000, 2)) + 4 * np.eye(3, 2)[rng.integers(3, size=3000)]


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("dfcm.report.render", lambda *args, **kwargs: "report")
    pd.DataFrame(X, columns=["x", "y"]).to_csv("t.csv")


@pytest.mark.parametrize("name", ["s.tif", "p.png", "t.parquet"])
def test_workers_read_what_threads_read(cluster, name):
    bands = scene(dtype="int16") * (np.arange(30) > 4)
    bands[:, 20, 20] = -9999
    save("s.tif", bands.astype("int16"))
    Image.fromarray((scene() // 12).astype(np.uint8).T).save("p.png")
    pd.DataFrame({"e": X.tolist(), "step": 2.5 * np.arange(3000)}).to_parquet("t.parquet")
    here = io.read(name, part_bytes=2000)
    with Client(cluster):
        there = io.read(name, part_bytes=2000)
        assert_array_equal(there.to_array().compute(), here.to_numpy())
    assert there.notes == here.notes


def test_a_cluster_gives_the_results_of_threads(cluster):
    fit = ["fit", "t.csv", "-c", "3", "-m", "2", "--tol", "1e-9", "-o"]
    assert main([*fit, "threads"]) == 0
    assert main([*fit, "workers", "--scheduler", cluster.scheduler_address]) == 0
    threads, workers = (pd.read_csv(f"{name}/memberships.csv") for name in ("threads", "workers"))
    assert_allclose(workers, threads, atol=2e-6)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a path that only this process can see")
def test_a_file_that_workers_cannot_see_is_named(cluster, capsys):
    with open("t.csv") as file:
        os.dup2(file.fileno(), 900)
    Path("mine.csv").symlink_to("/proc/self/fd/900")
    status = main(["fit", "mine.csv", "-c3", "-oout", "--scheduler", cluster.scheduler_address])
    os.close(900)
    assert status == 1
    assert "cannot see" in (said := capsys.readouterr().err)
    assert "mine.csv" in said


@pytest.mark.parametrize("name", ["t.csv", "t.zarr"])
def test_a_worker_killed_while_writing_loses_and_doubles_no_row(cluster, tmp_path, name):
    zarr.create_array("t.zarr", data=X, chunks=(500, 2))
    model = FuzzyCMeans(3, m=2, random_state=0).fit(X)
    with Client(cluster):
        data = io.read(name, part_bytes=8000)

        class DiesOnce(type(data.source)):
            def write(self, part, labels, memberships, piece):
                super().write(part, labels, memberships, piece)
                if part.start > 0 and not (tmp_path / "died").exists():
                    (tmp_path / "died").touch()
                    os.kill(os.getpid(), signal.SIGKILL)

        data.source.__class__ = DiesOnce
        io.write_memberships(data, model, "out")

    assert (tmp_path / "died").exists()
    if name == "t.csv":
        result = pd.read_csv("out/memberships.csv", index_col=0)
        assert_array_equal(result.index, range(len(X)))
        assert_array_equal(result["cluster"], model.labels_)
    else:
        assert_array_equal(zarr.load("out/labels.zarr"), model.labels_)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
@pytest.mark.parametrize("name", ["t.csv.gz", "t.zarr"])
def test_workers_under_another_uid_write_where_they_may(cluster, capsys, monkeypatch, name):
    def load_libraries(path):
        """The other user may not be able to read them."""
        with dask.config.set(scheduler="threads"), TemporaryDirectory() as out:
            data = io.read(path)
            io.write_memberships(data, FuzzyCMeans(3).fit(data.to_array()), out)

    with TemporaryDirectory() as shared, Client(cluster, set_as_default=False) as client:
        os.chmod(shared, 0o755)
        monkeypatch.chdir(shared)
        pd.DataFrame(X, columns=["x", "y"]).to_csv("t.csv.gz")
        zarr.create_array("t.zarr", data=X, chunks=(500, 2))
        fit = ["fit", name, "-c3", "--scheduler", cluster.scheduler_address, "-o"]
        client.wait_for_workers(2)
        client.run(load_libraries, Path(name).absolute())
        assert main([*fit, "own"]) == 0
        client.run(os.seteuid, 65534)
        try:
            assert main([*fit, "closed"]) == 1
            assert "run as another user" in capsys.readouterr().err
            os.mkdir("open")
            os.chmod("open", 0o777)
            assert main([*fit, "open"]) == 0
        finally:
            client.run(os.seteuid, 0)
        assert Path("open/centers.csv").read_text() == Path("own/centers.csv").read_text()


def test_a_killed_run_resumes_from_its_checkpoint(capsys):
    fit = ["fit", "t.csv", "-c", "3", "-m", "2", "--init", "random", "--json", "-o"]
    killed_after_three_saves = f"""
import os, pathlib, signal
from dfcm.cli import main
saves, replace = [], pathlib.Path.replace
def counted(draft, target):
    replace(draft, target)
    saves.extend([target] * (pathlib.Path(target).name == "checkpoint"))
    if len(saves) == 3:
        os.kill(os.getpid(), signal.SIGKILL)
pathlib.Path.replace = counted
main({[*fit, "out"]})
"""
    assert subprocess.run([sys.executable, "-c", killed_after_three_saves]).returncode == -9
    assert main([*fit, "out"]) == main([*fit, "undisturbed"]) == 0
    printed = capsys.readouterr()
    assert printed.err.count("Resuming") == printed.err.count("after pass 2") == 1
    resumed, undisturbed = map(json.loads, printed.out.splitlines())
    assert resumed["objective"] == pytest.approx(undisturbed["objective"])
    assert sorted(os.listdir("out/.dfcm")) == ["lock", "written.json"]
