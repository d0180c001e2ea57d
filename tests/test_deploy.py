"""`connect`, as far as it needs neither root nor a batch system."""

import json
import os
import signal
import socket
import sys

import dask
import psutil
import pytest
from distributed import Client, LocalCluster, default_client
from hosts import require_jobqueue, run

from dfcm.deploy import CLUSTERS, connect

SUBMIT = {
    "htcondor": "condor_submit",
    "lsf": "bsub",
    "moab": "msub",
    "oar": "oarsub",
    "pbs": "qsub",
    "sge": "qsub",
    "slurm": "sbatch",
}


def failure(kind, **arguments):
    with pytest.raises(kind) as caught, connect(**arguments):
        pass
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_importing_loads_no_dask():
    modules = run(sys.executable, "-c", "import sys, dfcm.deploy; print(*sys.modules)").stdout
    assert "dask" not in modules.split()


def test_every_batch_system_of_dask_jobqueue_is_offered():
    jobqueue = require_jobqueue()
    kinds = [kind for name, kind in vars(jobqueue).items() if name.endswith("Cluster")]
    names = {kind.job_cls.config_name for kind in kinds if kind is not jobqueue.JobQueueCluster}
    assert set(CLUSTERS) == {"local", *names}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "must be one of local"),
        ({"cluster": "cloud"}, "got 'cloud'"),
        ({"cluster": "local", "jobs": 0}, "at least 1"),
        ({"cluster": "local", "scheduler": "127.0.0.1:1"}, "not both"),
        ({"scheduler": "missing.json"}, "'missing.json' is neither an address"),
        ({"scheduler": __file__}, "nor a readable scheduler file"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    assert message in failure(ValueError, **arguments)


def test_a_local_cluster_is_private_and_ends_with_its_block():
    with connect(cluster="local", jobs=2) as client:
        assert default_client() is client
        workers = [psutil.Process(pid) for pid in client.run(os.getpid).values()]
        assert len(workers) == 2
        assert client.scheduler.address.startswith("tls://")
        assert {
            connection.laddr.ip
            for process in [psutil.Process(), *workers]
            for connection in process.net_connections()
            if connection.status == psutil.CONN_LISTEN
        } == {"127.0.0.1"}
    assert not any(worker.is_running() for worker in workers)


def test_local_workers_leave_ctrl_c_to_the_client():
    with connect(cluster="local", jobs=1) as client:
        assert list(client.run(signal.getsignal, signal.SIGINT).values()) == [signal.SIG_IGN]


def test_a_scheduler_is_joined_by_address_or_file_and_left_running(tmp_path):
    file = tmp_path / "my scheduler.json"
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        address = cluster.scheduler_address
        file.write_text(json.dumps({"address": address}))
        for scheduler in address, address.removeprefix("tcp://"), str(file):
            with connect(scheduler=scheduler) as client:
                assert default_client() is client
                assert client.scheduler_info()["id"] == cluster.scheduler.id
        with Client(address) as client:
            assert client.status == "running"


def test_an_unreachable_scheduler_is_named():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert f"cannot join the scheduler at {address}" in failure(OSError, scheduler=address)
        assert "tls.ca-file" in failure(OSError, scheduler=f"tls://{address}")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "dask_jobqueue.slurm", None)
    assert "hpc extra" in failure(ImportError, cluster="slurm")


def test_a_missing_job_size_is_named():
    require_jobqueue()
    with dask.config.set({"jobqueue.slurm.cores": None}):
        assert "jobqueue.slurm.cores" in failure(ValueError, cluster="slurm")


@pytest.mark.filterwarnings("ignore:OAR Job memory")
@pytest.mark.parametrize("system", SUBMIT)
def test_a_refused_job_gives_the_batch_systems_reason(system, tmp_path, monkeypatch):
    require_jobqueue()
    command = tmp_path / SUBMIT[system]
    command.write_text("#!/bin/sh\necho no such queue >&2\nexit 1\n")
    command.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    site = {
        "cores": 1,
        "memory": "1GB",
        "disk": "1GB",
        "use-stdin": False,
        "shared-temp-directory": str(tmp_path),
        "scheduler-options": {"host": "127.0.0.1"},
    }
    with dask.config.set({f"jobqueue.{system}.{name}": value for name, value in site.items()}):
        assert "no such queue" in failure(RuntimeError, cluster=system)
    assert list(tmp_path.iterdir()) == [command]
    assert dask.config.get("scheduler", None) is None
