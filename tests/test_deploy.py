"""`connect`, as far as it needs neither root nor a batch system."""

import json
import os
import re
import signal
import socket
import sys

import dask
import psutil
import pytest
from clusters import time_limit as time_limit
from distributed import Client, LocalCluster, default_client
from hosts import require_jobqueue, run

from dfcm.deploy import CLUSTERS, connect

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:OAR Job memory")]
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


@pytest.fixture
def site(system, tmp_path, monkeypatch):
    """Makes stand-ins for a batch system's commands, and sets dask-jobqueue's settings for it."""
    require_jobqueue()
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)

    def command(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n")
        (tmp_path / name).chmod(0o755)

    settings = {
        "cores": 1,
        "memory": "1GB",
        "disk": "1GB",
        "use-stdin": False,
        "shared-temp-directory": str(tmp_path),
        "scheduler-options": {"host": "127.0.0.1"},
    }
    with configured(system, settings):
        yield command
    assert not list(tmp_path.glob(".dfcm-*"))
    assert dask.config.get("scheduler", None) is None


def configured(system, settings):
    return dask.config.set({f"jobqueue.{system}.{name}": value for name, value in settings.items()})


@pytest.mark.parametrize("system", SUBMIT)
def test_a_refused_job_gives_the_batch_systems_reason(system, site, tmp_path):
    site(SUBMIT[system], "echo no such queue >&2; exit 1")
    assert "no such queue" in failure(RuntimeError, cluster=system)
    assert list(tmp_path.iterdir()) == [tmp_path / SUBMIT[system]]


@pytest.mark.filterwarnings("ignore:.* has been renamed to:FutureWarning")
@pytest.mark.parametrize("system", ["slurm", "pbs", "htcondor"])
def test_deprecated_settings_are_kept(system, site, tmp_path):
    site(SUBMIT[system], 'for script; do :; done; cp "$script" job.sh; exit 1')
    old = {"env-extra": ["module load site"], "extra": ["--lifetime", "1h"], "project": "ours"}
    if system != "htcondor":
        old |= {"job-extra": ["--site-flag"], "header-skip": ["dask-worker"]}
    with configured(system, old):
        failure(RuntimeError, cluster=system)
    script = (tmp_path / "job.sh").read_text()
    assert re.search("trap .*module load site.* --tls-cert .* --lifetime 1h", script, re.DOTALL)
    if system != "htcondor":
        assert "--site-flag" in script
        assert "-A ours" in script
        assert "dask-worker" not in script


# Each system's commands to cancel and to ask, and its answers before and after a cancellation.
ANSWERS = {
    "htcondor": ("condor_rm", "condor_q", "echo 1", "true"),
    "lsf": ("bkill", "bjobs", "echo '7 ann PEND normal'", "echo '7 ann EXIT normal'"),
    "moab": ("canceljob", "checkjob", "echo State: Idle", "echo State: Removed"),
    "oar": ("oardel", "oarstat", "echo 7: Waiting", "echo 7: Error"),
    "pbs": ("qdel", "qstat", "echo job_state = Q", "echo qstat: Unknown Job Id 7 >&2; exit 153"),
    "sge": ("qdel", "qstat", "echo job_number: 7", "echo Following jobs do not exist; exit 1"),
    "slurm": ("scancel", "squeue", "echo PENDING", "echo CANCELLED"),
}


def answering(site, system, *answers):
    """The system accepts a job, and then gives these answers about it, one for each question."""
    cancel, ask = ANSWERS[system][:2]
    site(SUBMIT[system], "echo OAR_JOB_ID=7 submitted to cluster 7")
    site(cancel, "true")
    cases = "".join(f"{k + 1}) {answer};; " for k, answer in enumerate(answers))
    site(ask, f"echo >> asked; case $(wc -l < asked) in {cases} esac")


@pytest.mark.parametrize("system", SUBMIT)
def test_a_job_cancelled_while_pending_is_an_error(system, site, monkeypatch):
    monkeypatch.setattr("dfcm.deploy.jobs._ASKING_SECONDS", (0, 0))
    answering(site, system, *ANSWERS[system][2:])
    assert re.search("job 7.* was cancelled", failure(RuntimeError, cluster=system, jobs=1))


@pytest.mark.parametrize("system", ["slurm"])
def test_a_job_is_not_given_up_for_lack_of_an_answer(system, site, monkeypatch, tmp_path):
    monkeypatch.setattr("dfcm.deploy.jobs._ASKING_SECONDS", (0, 0))
    unknown, down = "echo Invalid job id specified; exit 1", "echo Unable to contact; exit 1"
    answering(site, system, unknown, "echo PENDING", down, "exit 1", "echo PENDING", unknown)
    assert "left the queue" in failure(RuntimeError, cluster=system, jobs=1)
    assert (tmp_path / "asked").read_text() == "\n" * 6


@pytest.mark.parametrize("system", ["slurm"])
def test_slurms_reasons_are_passed_on(system, site, monkeypatch, caplog):
    monkeypatch.setattr("dfcm.deploy.jobs._ASKING_SECONDS", (0, 0))
    states = "PENDING:None", *["PENDING:PartitionConfig"] * 2, "FAILED:JobLaunchFailure"
    answering(site, system, *(f"echo {state}" for state in states))
    with caplog.at_level("INFO", "dfcm"):
        assert "(JobLaunchFailure)" in failure(RuntimeError, cluster=system, jobs=1)
    assert [m for m in caplog.messages if "is waiting" in m] == [
        "Job 7 is waiting: PartitionConfig"
    ]


@pytest.mark.parametrize("system", ["slurm"])
def test_settings_that_were_mistyped_are_named(system, site, caplog):
    site("sbatch", "echo sbatch: error: invalid partition >&2; exit 1")
    with dask.config.set({"jobqueue.slurm.memory": 2}):
        assert "jobqueue.slurm.memory needs a unit" in failure(ValueError, cluster=system)
    with dask.config.set({"jobqueue.slurm.walltime": 3600}):
        said = failure(RuntimeError, cluster=system)
    assert said == "the worker jobs failed: sbatch: error: invalid partition"
    assert "walltime is the number 3600" in caplog.text
