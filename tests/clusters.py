"""Worker processes on loopback, and a fit to run on them."""

import signal
import time
from contextlib import contextmanager

import dask
import dask.array as da
import pytest
from distributed import Client, LocalCluster
from examples import blobs
from hosts import PATIENCE

from dfcm import FuzzyCMeans

VALUES = blobs([8000] * 5, 4, gap=4)[0]
X = da.from_array(VALUES, (5000, 4))
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}


def centers(data=X, kind=FuzzyCMeans, weights=None, **parameters):
    model = kind(5, random_state=0, **parameters)
    return model.fit(data, sample_weight=weights).cluster_centers_


def on_threads(*args, **parameters):
    with dask.config.set(scheduler="threads"):
        return centers(*args, **parameters)


@contextmanager
def local_cluster(n_workers, set_as_default=True, **options):
    with (
        LocalCluster(n_workers=n_workers, threads_per_worker=1, **LOOPBACK, **options) as cluster,
        Client(cluster, set_as_default=set_as_default) as client,
    ):
        yield client


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(autouse=True)
def time_limit():
    """In a module that imports this, a test that hangs fails."""
    before = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("gave up waiting"))
    signal.alarm(PATIENCE)
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, before)
