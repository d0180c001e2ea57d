"""A process that may use less memory than its host has."""

import subprocess
import sys

import pytest
from clusters import local_cluster
from clusters import time_limit as time_limit
from hosts import PATIENCE

from dfcm.engine.memory import fits_in_memory

pytestmark = pytest.mark.slow

LIMITED = """
import resource
import dask, dask.array as da, dask.dataframe as dd, numpy as np, psutil
from dfcm import KMFCM, FuzzyCMeans, PSOFuzzyCMeans, divide_and_conquer
from dfcm.engine.memory import fits_in_memory

FuzzyCMeans(2).fit(da.arange(9.0).reshape(-1, 1))
used = psutil.Process().memory_info().{field}
resource.setrlimit(resource.RLIMIT_{limit}, (used + 2**29,) * 2)
"""

BEYOND = """
X = da.random.default_rng(0).random((2**23, 16), chunks=(2**16, 16))  # 1 GB
with dask.config.set(num_workers=2):
    FuzzyCMeans(2, init=np.eye(2, 16), max_iter=1, tol=0).fit(X)
# getrusage would give the peak of the parent process, if that is higher.
print(1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) - used)
"""

REFUSED = """
assert fits_in_memory(3 * 2**27)
taken = np.ones(3 * 2**27, np.uint8)
assert not fits_in_memory(3 * 2**27)

def unread(n, p):
    return da.zeros((n, p), chunks=-1).map_blocks(lambda block: 1 / 0, meta=np.empty((0, 0)))

for call in (
    lambda: FuzzyCMeans(1000).fit(unread(10_000, 10_000)),
    lambda: FuzzyCMeans(10_000).fit(dd.from_dask_array(unread(20_000, 2))),
    lambda: divide_and_conquer(unread(10**6, 2), 500, n_subsets=64),
    lambda: PSOFuzzyCMeans(100, n_particles=10_000).fit(unread(10_000, 10)),
    lambda: KMFCM(3).fit(unread(10_000, 500)),
):
    try:
        call()
    except ValueError as error:
        print(error)
"""


def limited(code, limit):
    code = LIMITED.format(limit=limit, field={"RSS": "rss", "AS": "vms"}[limit]) + code
    return subprocess.check_output([sys.executable, "-c", code], text=True, timeout=PATIENCE)


def test_dask_input_beyond_the_limit_is_not_kept():
    assert int(limited(BEYOND, "RSS")) < 2**29


@pytest.mark.parametrize("limit", ["RSS", "AS"])
def test_a_model_beyond_the_limit_is_refused_in_one_line_before_a_row_is_read(limit):
    lines = limited(REFUSED, limit).splitlines()
    assert len(lines) == 5
    assert all("GB that this process has free" in line for line in lines)


def test_a_task_keeps_to_its_workers_limit():
    with local_cluster(1, memory_limit="1GB") as client:
        assert client.gather(client.map(fits_in_memory, [2**28, 10**9])) == [True, False]


def test_a_small_size_needs_no_import():
    code = "import sys; from dfcm.engine.memory import *; print(fits_in_memory(9), *sys.modules)"
    answer, *modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert answer == "True"
    assert "distributed" not in modules
