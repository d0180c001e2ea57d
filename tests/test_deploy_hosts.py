"""deploy/hosts, run on a scheduler, two workers and a client that each have their own network."""

import shutil
import sys
from types import SimpleNamespace

import pytest
from hosts import DEPLOY, Network, run, wait_until

pytestmark = pytest.mark.slow

SCRIPTS = DEPLOY / "hosts"

JOIN = """
import sys
from dfcm.deploy import connect

with connect(scheduler=sys.argv[1]) as client:
    client.wait_for_workers(2)
"""

FIT = """
import sys
import dask.array as da
import numpy as np
from dfcm import FuzzyCMeans
from dfcm.deploy import connect

X = da.random.default_rng(0).normal(size=(30_000, 3), chunks=(2_500, 3))
X += 4 * (da.arange(len(X), chunks=2_500) % 3)[:, None]

def fit():
    model = FuzzyCMeans(3, random_state=0).fit(X)
    return model.cluster_centers_, model.objective_, model.predict_proba(X).compute()

with connect(scheduler=sys.argv[1]) as client:
    on_hosts = fit()
    assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
np.testing.assert_equal(on_hosts, fit())
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosts")
    with Network({"DASK_TEMPORARY_DIRECTORY": str(folder)}) as network:
        keys = folder / "Ann's keys"
        run(SCRIPTS / "certificates.sh", keys)

        def keys_of(role):
            (folder / role).mkdir(exist_ok=True)
            for name in "ca.pem", f"{role}.pem":
                shutil.copy(keys / name, folder / role)
            return folder / role

        client, scheduler, *workers = (network.host() for _ in range(4))
        address = f"tls://{scheduler.address}:8786"
        scheduler.start(SCRIPTS / "scheduler.sh", keys_of("scheduler"), scheduler.address)
        for worker in workers:
            worker.start(SCRIPTS / "worker.sh", keys_of("worker"), address, "--nthreads", "1")
        wait_until(scheduler.exposed)
        python = SCRIPTS / "with-tls.sh", keys, sys.executable, "-c"
        client.run(*python, JOIN, address)
        yield SimpleNamespace(
            client=client, servers=[scheduler, *workers], address=address, keys=keys, python=python
        )


def test_a_fit_on_several_hosts_equals_the_fit_on_threads(cluster):
    assert cluster.client.run(*cluster.python, FIT, cluster.address).stderr == ""


def test_every_port_beyond_loopback_demands_the_clusters_certificate(cluster, tmp_path):
    run(SCRIPTS / "certificates.sh", tmp_path / "other")
    for server in cluster.servers:
        assert server.exposed()
        for address in server.exposed():
            assert cluster.client.admitted(address, cluster.keys / "client.pem")
            assert not cluster.client.admitted(address, tmp_path / "other" / "client.pem")
            assert not cluster.client.admitted(address)


def test_a_client_without_a_certificate_is_refused(cluster):
    plain = cluster.address.replace("tls://", "tcp://")
    result = cluster.client.run(sys.executable, "-c", JOIN, plain, check=False)
    assert f"cannot join the scheduler at {plain}" in result.stderr.splitlines()[-1]


def test_keys_are_private_and_never_overwritten(cluster):
    files = {file: file.read_bytes() for file in cluster.keys.iterdir()}
    assert {file.stem for file in files} == {"ca", "scheduler", "worker", "client"}
    assert b"PRIVATE KEY" not in files[cluster.keys / "ca.pem"]
    assert not any(path.stat().st_mode & 0o077 for path in [cluster.keys, *files])
    assert run(SCRIPTS / "certificates.sh", cluster.keys, check=False).returncode
    assert files == {file: file.read_bytes() for file in cluster.keys.iterdir()}
