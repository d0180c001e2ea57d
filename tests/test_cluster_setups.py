"""Clusters that are not a fixed set of workers behind a default client."""

import os
import time

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from clusters import VALUES, X, centers, eventually, local_cluster
from clusters import time_limit as time_limit
from distributed import wait
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV

from dfcm import KMFCM, FuzzyCMeans, GathGeva, PSOFuzzyCMeans, divide_and_conquer, io, metrics
from dfcm.engine import lazy, open_rows
from dfcm.engine.executor import current_executor
from dfcm.plot.sampled import Sampled

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Sending large graph")]
KINDS = FuzzyCMeans, PSOFuzzyCMeans, KMFCM, GathGeva


def everything(data):
    """A result of each function that takes rows."""
    models = [kind(5, random_state=0).fit(data) for kind in KINDS]
    return [
        *(model.cluster_centers_ for model in models),
        np.asarray(models[0].predict(data)),
        models[0].score(data, sample_weight=np.arange(len(VALUES)) % 3),
        metrics.xie_beni(models[0], data),
        divide_and_conquer(data, 5, random_state=0).centers,
        Sampled(models[0], data).raw,
    ]


@pytest.fixture(scope="module")
def expected():
    with dask.config.set(scheduler="threads"):
        return everything(X)


@pytest.fixture
def table(tmp_path):
    pd.DataFrame(VALUES[::100], columns=list("abcd")).to_parquet(tmp_path / "table.parquet")
    return tmp_path / "table.parquet"


def pid(_):
    return os.getpid()


class TestOneWorkerThread:
    @pytest.fixture(scope="class")
    @staticmethod
    def client():
        with local_cluster(1, set_as_default=False) as client:
            yield client

    def test_a_client_set_only_in_the_configuration(self, client, expected, table):
        assert not current_executor().remote
        with dask.config.set(scheduler=client):
            np.testing.assert_equal(everything(X), expected)
            assert [*current_executor().stream(pid, [0])] == [*client.run(os.getpid).values()]
            assert_array_equal(io.read(table).to_array(), VALUES[::100])

    @pytest.mark.parametrize("form", ["graph", "persisted", "frame"])
    def test_fits_inside_a_task(self, client, expected, form):
        data = client.persist(X) if form == "persisted" else X
        if form == "frame":
            data = dd.from_dask_array(X, columns=list("abcd"))
        np.testing.assert_equal(client.submit(lambda: everything(data)).result(), expected)

    def test_a_file_is_read_inside_a_task(self, client, table):
        read = client.submit(lambda: np.asarray(io.read(table).to_array()))
        assert_array_equal(read.result(), VALUES[::100])


def test_a_grid_search_under_joblibs_dask_backend():
    def scores(**options):
        model, grid = FuzzyCMeans(m=2, random_state=0), {"n_clusters": [3, 5]}
        search = GridSearchCV(model, grid, cv=2, error_score="raise", **options)
        return search.fit(X).cv_results_["mean_test_score"]

    expected = scores()
    with local_cluster(2), joblib.parallel_config("dask"):  # on one thread, joblib sends nothing
        assert_array_equal(scores(n_jobs=4), expected)


class TestAdaptive:
    @pytest.fixture(scope="class")
    @staticmethod
    def adaptive():
        with local_cluster(0) as client:
            client.cluster.adapt(minimum=0, maximum=2, interval="50ms", wait_count=5)
            yield client

    @pytest.fixture
    def client(self, adaptive):
        """It begins with no worker, which also shows that the last test let go of its own."""
        eventually(lambda: not adaptive.nthreads() and not adaptive.cluster.workers)
        return adaptive

    def test_it_scales_up_and_fits(self, client, expected):
        assert_array_equal(centers(), expected[0])

    def test_it_scales_up_for_files(self, client, tmp_path):
        with pytest.raises(OSError, match="cannot see"):
            current_executor().check_visible([tmp_path / "missing"])
        eventually(lambda: not client.nthreads() and not client.cluster.workers)
        assert os.getpid() not in current_executor().stream(pid, range(3))

    def test_a_worker_stays_between_passes_though_it_holds_no_chunk(self, client, monkeypatch):
        monkeypatch.setattr(lazy, "MEMORY_SHARE", 1e-9)
        with open_rows(X) as rows:
            before = set(client.nthreads())
            time.sleep(1)  # four times as long as an idle worker is kept
            assert before & set(client.nthreads())
            assert rows.sum(lambda block: len(block.values)) == len(VALUES)

    def test_the_fit_outlives_the_retirement_of_every_worker(self, client):
        with open_rows(X) as rows:
            client.sync(client.cluster.scale_down, list(client.cluster.workers))
            time.sleep(0.5)  # the next pass looks at the workers again
            assert rows.sum(lambda block: len(block.values)) == len(VALUES)


def test_a_worker_that_joins_fetches_its_chunks_once():
    def fetched(dask_worker):
        keys = (key for entry in dask_worker.transfer_incoming_log for key in entry["keys"].items())
        return sum(nbytes > VALUES.nbytes / 10 for _, nbytes in keys)

    with local_cluster(1) as client:
        mine = da.from_array(VALUES + 0, (5000, 4)).persist()
        wait(mine)
        with open_rows(X) as loaded, open_rows(mine) as persisted:
            (first,) = client.nthreads()
            client.cluster.scale(2)
            client.wait_for_workers(2)
            (newcomer,) = set(client.nthreads()) - {first}
            # Dask drops a spare copy from the worker that uses the most memory.
            wait(ballast := client.submit(np.ones, 2**25, workers=[newcomer]))
            for _ in range(3):
                time.sleep(0.6)  # a heartbeat, and a new look at the workers
                for rows in loaded, persisted:
                    pids = rows.each(pid)
                    assert pids.count(pids[0]) == 4
                client.amm.run_once()
            assert client.run(fetched) == {first: 0, newcomer: 8}
            ballast.release()
        assert_array_equal(mine.compute(), VALUES)
