"""Fits on worker processes, and what happens when parts of the cluster fail."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from clusters import VALUES, X, centers, eventually, local_cluster, on_threads
from clusters import time_limit as time_limit
from distributed import Client, wait
from examples import colours
from numpy.testing import assert_array_equal

from dfcm import KMFCM, FuzzyCMeans, GathGeva, PSOFuzzyCMeans, metrics
from dfcm.engine import faults, lazy, open_rows
from dfcm.engine.faults import ClusterError
from dfcm.estimators import base
from dfcm.fit import local
from dfcm.start import solve

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Sending large graph")]


@pytest.fixture(scope="module")
def shared():
    with local_cluster(2) as client:
        yield client


@pytest.fixture
def client(shared):
    shared.wait_for_workers(2, timeout=30)
    return shared


def held(client):
    return client.run_on_scheduler(lambda dask_scheduler: set(dask_scheduler.tasks))


def after_each_pass(monkeypatch, action):
    refine = base.refine

    def spy(rows, run, max_iter, tolerance, on_pass, proposer):
        def then(progress):
            on_pass(progress)
            action(len(progress.objectives))

        return refine(rows, run, max_iter, tolerance, then, proposer)

    monkeypatch.setattr(base, "refine", spy)


def test_steps_on_a_workers_sample_give_the_bits_that_threads_give(client):
    lazy = da.from_array(colours(60_000), (7_000, -1))
    with dask.config.set(scheduler="threads"):
        expected = FuzzyCMeans(10, random_state=0).fit(lazy)
    model = FuzzyCMeans(10, random_state=0).fit(lazy)
    assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
    assert model.n_iter_ <= 4


@pytest.mark.parametrize("kind", [FuzzyCMeans, PSOFuzzyCMeans, KMFCM, GathGeva])
def test_a_cluster_gives_the_bits_that_threads_give(client, kind):
    assert_array_equal(centers(X, kind), on_threads(X, kind))


def test_frames_weights_and_subsets_of_every_row(client):
    frame = dd.from_pandas(pd.DataFrame(VALUES, columns=list("abcd")), 7).query("a > -3")
    for options in {"weights": frame["b"].abs()}, {"subset_size": None}:
        assert_array_equal(centers(frame, **options), on_threads(frame, **options))
    model = FuzzyCMeans(5, random_state=0).fit(frame)
    assert_array_equal(model.labels_.compute(), model.predict(frame.compute()))
    assert metrics.evaluate(model, frame) == pytest.approx(metrics.evaluate(model, frame.compute()))


@pytest.mark.parametrize("share", [0.4, 1e-9])
def test_data_is_read_once_if_it_fits_and_else_on_each_pass(client, monkeypatch, tmp_path, share):
    def read(block, block_id=None):
        with open(tmp_path / str(block_id[0]), "a") as log:
            log.write(".")
        return block

    monkeypatch.setattr(lazy, "MEMORY_SHARE", share)
    assert_array_equal(centers(X.map_blocks(read, meta=VALUES[:0])), on_threads())
    assert {path.read_text() == "." for path in tmp_path.iterdir()} == {share == 0.4}


def test_it_frees_its_own_and_nothing_of_the_callers(client):
    mine = (X + 0).persist()
    wait(mine)
    before = held(client)
    for k in range(50):
        centers((mine, X)[k % 2], max_iter=1, tol=0)
    with pytest.raises(ValueError, match="column 0 has inf") as kept_traceback:
        centers(da.concatenate([mine, da.full((1, 4), np.inf)]))
    eventually(lambda: held(client) <= before)
    assert kept_traceback.tb
    assert_array_equal(mine.compute(), VALUES)


def test_every_worker_has_a_share_of_the_subsets(client, monkeypatch, tmp_path):
    solve_hard = solve.solve_hard

    def noted(*args, **options):
        (tmp_path / str(os.getpid())).touch()
        return solve_hard(*args, **options)

    monkeypatch.setattr(solve, "solve_hard", noted)
    centers()
    assert {int(path.name) for path in tmp_path.iterdir()} == set(client.run(os.getpid).values())


def test_two_fits_at_once(client):
    with ThreadPoolExecutor(2) as pool:
        both = list(pool.map(lambda m: centers(m=m), [2.0, 1.5]))
    assert_array_equal(both, [on_threads(m=2.0), on_threads(m=1.5)])


def test_ctrl_c_stops_the_tasks(client, tmp_path, request):
    # A shell's background job ignores the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def slow(block, block_id=None):
        (tmp_path / str(block_id[0])).touch()
        time.sleep(0.3)
        return block

    def interrupt():
        eventually(lambda: any(tmp_path.iterdir()))
        os.kill(os.getpid(), signal.SIGINT)

    gc.collect()
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt) as kept_traceback:
        centers(da.from_array(VALUES, (200, 4)).map_blocks(slow, meta=VALUES[:0]))
    eventually(lambda: not held(client))
    assert kept_traceback.tb
    assert len(list(tmp_path.iterdir())) < 100


def test_a_file_that_workers_cannot_see(client, tmp_path):
    pd.DataFrame(VALUES, columns=list("abcd")).to_parquet(tmp_path / "only-here.parquet")
    frame = dd.read_parquet(tmp_path / "only-here.parquet")
    (tmp_path / "only-here.parquet").unlink()
    with pytest.raises(FileNotFoundError, match="only-here"):
        centers(frame)


def test_another_version_on_a_worker(client):
    def pretend(version):
        import dfcm

        dfcm.__version__, before = version, dfcm.__version__
        return before

    worker = [min(client.nthreads())]
    (version,) = client.run(pretend, "0.0.1", workers=worker).values()
    try:
        with pytest.raises(ClusterError, match=r"has dfcm version 0\.0\.1"):
            centers()
    finally:
        client.run(pretend, version, workers=worker)


def test_workers_paused_for_memory_give_an_error(client, monkeypatch):
    def pause_above(share, dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = share

    monkeypatch.setattr(faults, "STALLED_POLLS", 2)
    after_each_pass(monkeypatch, lambda n: client.run(pause_above, 1e-9))
    try:
        with pytest.raises(ClusterError, match="paused at their memory limit"):
            centers(tol=0)
    finally:
        client.run(pause_above, 0.8)


def kill_a_worker(client, victim=None):
    pids = client.run(os.getpid)
    os.kill(pids[victim or min(pids)], signal.SIGKILL)


def test_a_worker_killed_during_the_start(client, monkeypatch, tmp_path):
    solve_hard = solve.solve_hard

    def dying(*args, **options):
        try:
            (tmp_path / "killed").touch(exist_ok=False)
        except FileExistsError:
            return solve_hard(*args, **options)
        return os.kill(os.getpid(), signal.SIGKILL)

    expected = on_threads()
    monkeypatch.setattr(solve, "solve_hard", dying)
    assert_array_equal(centers(), expected)
    assert (tmp_path / "killed").exists()


def test_every_worker_killed_in_turn_during_refinement(client, monkeypatch):
    expected, victims = on_threads(tol=0, max_iter=5), list(client.nthreads())
    after_each_pass(
        monkeypatch, lambda n: n % 2 and victims and kill_a_worker(client, victims.pop())
    )
    assert_array_equal(centers(tol=0, max_iter=5), expected)
    assert not victims


def test_scattered_data_that_is_lost(client, monkeypatch):
    victim = min(client.nthreads())
    part = client.scatter(VALUES, workers=[victim], hash=False)
    after_each_pass(monkeypatch, lambda n: n == 1 and kill_a_worker(client, victim))
    with pytest.raises(ClusterError, match="scattered"):
        centers(da.from_delayed(part, VALUES.shape, float).persist(), tol=0)


def test_it_waits_for_workers_and_newcomers_take_their_share(caplog):
    with local_cluster(0) as client, ThreadPoolExecutor(1) as pool:
        opening = pool.submit(open_rows, X)
        eventually(lambda: "no workers yet" in caplog.text)
        client.cluster.scale(1)
        with opening.result() as rows:
            assert len(set(rows.each(lambda block: os.getpid()))) == 1
            client.cluster.scale(2)
            eventually(lambda: len(set(rows.each(lambda block: os.getpid()))) == 2)
            pids = rows.each(lambda block: os.getpid())
        assert pids.count(pids[0]) == 4

        client.run(lambda: sys.modules.update(dfcm=None))
        with pytest.raises(ClusterError, match="does not have dfcm installed"):
            centers()


@contextmanager
def separate_scheduler(folder, **environment):
    """A scheduler in a process of its own, and one worker."""
    common = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
    common += ["--scheduler-file", str(folder / "scheduler.json")]
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", f"distributed.cli.dask_{role}", *options, *common],
            env=os.environ | environment,
            stderr=subprocess.DEVNULL,
        )
        for role, options in [("scheduler", ["--port", "0"]), ("worker", ["--no-nanny"])]
    ]
    try:
        with Client(scheduler_file=folder / "scheduler.json") as client:
            client.wait_for_workers(1)
            yield client, *processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_where_each_step_runs_and_a_lost_scheduler(tmp_path, monkeypatch):
    def watch(module, name):
        import importlib

        module = importlib.import_module(module)
        function = getattr(module, name)

        def spy(*args, **options):
            with open(tmp_path / name, "a") as log:
                print(os.getpid(), threading.current_thread().name == "MainThread", file=log)
            return function(*args, **options)

        setattr(module, name, spy)

    matrices = ["best", "local_matrix", "global_matrix", "weighted_means"]
    with separate_scheduler(tmp_path) as (client, scheduler, worker):
        client.run(watch, "dfcm.fit.local", "sizes")
        searches, search = [], local.search
        monkeypatch.setattr(local, "search", lambda *a: (searches.append(a[2]), search(*a))[1])
        for name in matrices:
            client.run_on_scheduler(watch, "dfcm.start.matching", name)
        centers(m=2)
        assert (tmp_path / "sizes").read_text() == f"{worker.pid} False\n" * 3
        for kind in FuzzyCMeans, PSOFuzzyCMeans, KMFCM, GathGeva:
            kind("auto", random_state=0).fit(X)
        assert searches == [local.ROUGH._replace(seeding=True)] * 5  # the client's rough centres
        for name in matrices:  # in the scheduler's process, and off its event loop
            assert set((tmp_path / name).read_text().splitlines()) == {f"{scheduler.pid} False"}

        after_each_pass(monkeypatch, lambda n: scheduler.kill())
        with pytest.raises(ClusterError, match="scheduler was lost"):
            centers(tol=0)


def test_a_site_that_forbids_code_on_the_scheduler(tmp_path):
    blocked = {"DASK_DISTRIBUTED__SCHEDULER__BLOCKED_HANDLERS": "['run_function']"}
    with separate_scheduler(tmp_path, **blocked):
        assert_array_equal(centers(), on_threads())
