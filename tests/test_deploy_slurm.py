"""deploy/hpc and `--cluster slurm`, on a real Slurm whose one node is a network namespace."""

import os
import signal
import socket
import sys
from pathlib import Path
from subprocess import PIPE
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
from hosts import DEPLOY, PATIENCE, Network, require, require_jobqueue, wait_until

pytestmark = pytest.mark.slow

SLURM_CONF = """
ClusterName=test
SlurmctldHost={node}(127.0.0.1)
NodeName={node} NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=test Nodes=ALL Default=YES
SlurmUser=root
AuthInfo=socket={folder}/munge.sock
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
StateSaveLocation={folder}
SlurmdSpoolDir={spool}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
"""

FROM_A_TERMINAL = "env", "--default-signal"  # pytest may have been started with signals ignored

HOLD = """
import time
from dfcm.deploy import connect

with connect(cluster="slurm", jobs=2) as client:
    client.wait_for_workers(2)
    time.sleep(0.5)  # dfcm looks for new workers five times a second
    print(client.run(lambda dask_worker: dask_worker.state.total_resources).popitem()[1])
    time.sleep(600)
"""

CANCEL_MID_FIT = """
import subprocess
import threading
import time
import dask.array as da
import numpy as np
from dfcm import FuzzyCMeans
from dfcm.deploy import connect

X = da.random.default_rng(0).normal(size=(30_000, 3), chunks=(2_500, 3))

def fit():
    return FuzzyCMeans(3, tol=0, max_iter=80, random_state=0).fit(X).cluster_centers_

def tasks_done():
    counts = client.run(lambda dask_worker: (dask_worker.name, dask_worker.state.executed_count))
    return dict(counts.values())

def cancel():
    while sum(tasks_done().values()) < 60:
        time.sleep(0.02)
    subprocess.run(["scancel", "--name", "dask-worker"], check=True)

with connect(cluster="slurm", jobs=2) as client:
    client.wait_for_workers(2)
    threading.Thread(target=cancel, daemon=True).start()
    disturbed = fit()
    done = tasks_done()
    assert done.keys() <= {"job2", "job3"} and any(done.values()), done
np.testing.assert_array_equal(disturbed, fit())
"""

ADAPTIVE = """
import time
import dask.array as da
import numpy as np
from dask_jobqueue import SLURMCluster
from distributed import Client
from dfcm import FuzzyCMeans

X = da.random.default_rng(0).normal(size=(30_000, 3), chunks=(2_500, 3))
expected = FuzzyCMeans(3, random_state=0).fit(X).cluster_centers_
options = {"dashboard_address": "127.0.0.1:0"}
with SLURMCluster(scheduler_options=options) as cluster, Client(cluster):
    cluster.adapt(minimum=0, maximum=2, interval="200ms")
    np.testing.assert_array_equal(FuzzyCMeans(3, random_state=0).fit(X).cluster_centers_, expected)
    while cluster.workers:
        time.sleep(0.1)
"""


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    require("munged", "slurmctld", "slurmd", "sbatch")
    require_jobqueue()
    folder = tmp_path_factory.mktemp("slurm")
    conf = folder / "slurm.conf"
    (folder / "munge.key").write_bytes(os.urandom(128))
    env = {
        "SLURM_CONF": str(conf),
        "DASK_CONFIG": str(DEPLOY / "hpc" / "jobqueue.yaml"),
        "DASK_JOBQUEUE__SLURM__CORES": "1",
        "DASK_JOBQUEUE__SLURM__MEMORY": "2GB",
        "DASK_JOBQUEUE__SLURM__INTERFACE": "eth0",
        "DASK_TEMPORARY_DIRECTORY": str(folder),
        "PYTHONUNBUFFERED": "1",
    }
    with TemporaryDirectory() as spool, Network(env) as network:
        os.chmod(spool, 0o755)  # unlike pytest's folders, so that any user's job can start
        name = socket.gethostname().partition(".")[0]
        conf.write_text(SLURM_CONF.format(node=name, folder=folder, spool=spool))
        node = network.host()
        files = {"socket": "sock", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        options = [f"--{option}={folder}/munge.{suffix}" for option, suffix in files.items()]
        node.start("munged", "--foreground", "--force", *options)
        wait_until((folder / "munge.sock").exists)
        node.start("slurmctld", "-D", "-c")
        wait_until(lambda: "UP" in node.run("scontrol", "ping", check=False).stdout)
        node.start("slurmd", "-D")
        wait_until(lambda: "idle" in node.run("sinfo").stdout)
        yield node


@pytest.fixture
def node(slurm, tmp_path, monkeypatch):
    """The node, with a new home and a table in it. No test may leave a job or a key behind."""
    home = tmp_path / "Ann's home"
    home.mkdir()
    monkeypatch.setitem(slurm.network.env, "HOME", str(home))
    monkeypatch.chdir(home)
    rows = np.random.default_rng(0).normal(size=(3_000, 2)) + 5 * (np.arange(3_000) % 3)[:, None]
    pd.DataFrame(rows, columns=["x", "y"]).to_csv("my table.csv", index=False)
    yield slurm
    left = queue(slurm, "--states=PENDING,RUNNING")
    slurm.run("scancel", "--partition=test")
    wait_until(lambda: not queue(slurm))
    assert not left
    assert not list(home.glob(".dfcm-*"))


def queue(node, *options):
    return node.run("squeue", "--noheader", "--format=%i", *options).stdout.split()


def fit(output):
    return "my table.csv", "-c", "3", "--seed", "0", "-o", output


def test_the_sbatch_example_fits_on_worker_jobs_as_threads_do(node):
    job = node.run("sbatch", "--parsable", DEPLOY / "hpc" / "fit.sbatch", *fit("slurm"), "--jobs=2")
    node.run("dfcm", "fit", *fit("threads"))
    wait_until(lambda: job.stdout.strip() not in queue(node))
    log = Path(f"slurm-{job.stdout.strip()}.out").read_text()
    assert job.stdout.strip() in queue(node, "--states=COMPLETED"), log
    assert len(list(Path("dask-logs").glob("*.err"))) == 2
    pd.testing.assert_frame_equal(*(pd.read_csv(f"{o}/centers.csv") for o in ("slurm", "threads")))


def test_an_error_in_the_fit_empties_the_queue(node):
    result = node.run("dfcm", "fit", *fit("out"), "--cluster=slurm", "-c", "5000", check=False)
    assert result.returncode
    assert "5000" in result.stderr.replace(",", "")
    assert len(list(Path("dask-logs").glob("*.err"))) >= 1


def test_ctrl_c_mid_fit_empties_the_queue(node):
    command = "dfcm", "fit", *fit("out"), "--cluster=slurm", "--tol=0", "--max-iter=1000000"
    process = node.start(*FROM_A_TERMINAL, *command, stderr=PIPE, process_group=0)
    wait_until(lambda: list(Path("out").rglob("*checkpoint*")))
    assert len(queue(node)) == 2
    os.killpg(process.pid, signal.SIGINT)
    messages = process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 130
    assert messages.endswith("dfcm: interrupted\n")
    assert "Traceback" not in messages


def test_a_closed_terminal_cancels_jobs_that_still_wait(node):
    site = {"DASK_JOBQUEUE__SLURM__JOB_EXTRA_DIRECTIVES": "['--hold']"}
    process = node.start(*FROM_A_TERMINAL, sys.executable, "-c", HOLD, env=site)
    wait_until(lambda: len(queue(node)) == 2)
    process.send_signal(signal.SIGHUP)
    process.wait(PATIENCE)
    assert not queue(node)


def test_the_cluster_is_authenticated_and_keeps_the_sites_options(node):
    site = {
        "DASK_JOBQUEUE__SLURM__SCHEDULER_OPTIONS": "{'port': 9786}",
        "DASK_JOBQUEUE__SLURM__JOB_SCRIPT_PROLOGUE": "['AMOUNT=7']",
        "DASK_JOBQUEUE__SLURM__WORKER_EXTRA_ARGS": "['--resources', 'site=$AMOUNT']",
    }
    process = node.start(sys.executable, "-c", HOLD, env=site, stdout=PIPE)
    assert process.stdout.readline() == "{'site': 7.0}\n"
    (key,) = Path.cwd().glob(".dfcm-*/key.pem")
    assert not key.parent.stat().st_mode & 0o077
    assert f"{node.address}:9786" in node.exposed()
    for address in node.exposed():
        assert node.admitted(address, key)
        assert not node.admitted(address)
    process.terminate()
    process.communicate(timeout=PATIENCE)


def test_jobs_that_end_before_connecting_are_an_error(node):
    site = {"DASK_JOBQUEUE__SLURM__PYTHON": "/no/such/python"}
    result = node.run(sys.executable, "-c", HOLD, env=site, check=False)
    assert "ended before connecting" in result.stderr.splitlines()[-1]


def test_jobs_cancelled_while_pending_are_an_error(node):
    site = {"DASK_JOBQUEUE__SLURM__JOB_EXTRA_DIRECTIVES": "['--hold']"}
    process = node.start(sys.executable, "-c", HOLD, env=site, stderr=PIPE)
    wait_until(lambda: len(queue(node)) == 2)
    node.run("scancel", *queue(node))
    messages = process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 1
    assert messages.endswith("was cancelled before it connected\n")


def test_a_job_that_cannot_start_says_why(node):
    site = {"DASK_JOBQUEUE__SLURM__JOB_EXTRA_DIRECTIVES": "['--hold']"}
    process = node.start("dfcm", "fit", *fit("out"), "--cluster=slurm", env=site, stderr=PIPE)
    assert "is waiting: JobHeld" in next(line for line in process.stderr if line.startswith("Job"))
    process.terminate()
    process.communicate(timeout=PATIENCE)


def test_jobs_under_another_uid_name_the_cause(node):
    with TemporaryDirectory() as public:
        os.chmod(public, 0o777)
        site = {
            "DASK_JOBQUEUE__SLURM__JOB_EXTRA_DIRECTIVES": f"['--uid=nobody', '--chdir={public}']",
            "DASK_JOBQUEUE__SLURM__LOG_DIRECTORY": public,
            "DASK_JOBQUEUE__SLURM__SHARED_TEMP_DIRECTORY": public,
            "DASK_JOBQUEUE__SLURM__PYTHON": "false",  # that user may not reach this Python
        }
        result = node.run(sys.executable, "-c", HOLD, env=site, check=False)
        assert "must run as uid 0, the only user who may read" in result.stderr.splitlines()[-1]
        assert f"dfcm: cannot read {public}" in next(Path(public).glob("*.err")).read_text()


def test_an_adaptive_cluster_submits_a_job_and_lets_it_go(node):
    node.run(sys.executable, "-c", ADAPTIVE)
    assert list(Path("dask-logs").glob("*.err"))


def test_a_job_that_vanishes_without_a_word_is_replaced(node):
    site = {
        "DASK_JOBQUEUE__SLURM__JOB_SCRIPT_PROLOGUE": "['trap - EXIT']",
        "DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT": "0s",
    }
    process = node.start(sys.executable, "-c", HOLD, env=site, stdout=PIPE)
    assert process.stdout.readline()
    first, second = queue(node)
    node.run("scancel", first)
    assert wait_until(lambda: set(queue(node)) - {first, second})
    process.terminate()
    process.communicate(timeout=PATIENCE)


def test_cancelling_every_worker_mid_fit_changes_no_bit(node):
    assert node.run(sys.executable, "-c", CANCEL_MID_FIT).returncode == 0
