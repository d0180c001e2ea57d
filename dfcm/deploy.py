"""How the command line gets a Dask cluster: join one, start one here, or submit worker jobs."""

from __future__ import annotations

import asyncio
import itertools
import json
import logging
import os
import re
import shlex
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from dfcm.notes import logger

if TYPE_CHECKING:
    from distributed import Client, SpecCluster
    from distributed.deploy.spec import ProcessInterface as Job

_BATCH_SYSTEMS = ("HTCondor", "LSF", "Moab", "OAR", "PBS", "SGE", "SLURM")
_JOB_CLASSES = {name.lower(): f"{name}Job" for name in _BATCH_SYSTEMS}
CLUSTERS = ("local", *_JOB_CLASSES)

# Dask serves unauthenticated HTTP even with its dashboard off, by default on every interface.
_LOOPBACK = "127.0.0.1:0"


def connect(
    *, scheduler: str | None = None, cluster: str | None = None, jobs: int = 2
) -> AbstractContextManager[Client]:
    """Give a ``with`` block a default client, and stop at its end whatever was started for it.

    Parameters
    ----------
    scheduler : str, optional
        The address or scheduler file of a running cluster, joined with Dask's TLS settings.
    cluster : str, optional
        The kind of cluster to start instead, one of `CLUSTERS`. A batch system is set up in
        dask-jobqueue's configuration, and used from the main thread only.
    jobs : int, default=2
        The number of local worker processes, or of worker jobs to keep in the queue.
    """
    if scheduler is not None:
        if cluster is not None:
            raise ValueError("give a scheduler to join or a cluster to start, not both")
        return _join(scheduler)
    if cluster not in CLUSTERS:
        raise ValueError(f"cluster must be one of {', '.join(CLUSTERS)}; got {cluster!r}")
    if jobs < 1:
        raise ValueError(f"jobs must be at least 1; got {jobs}")
    return _local(jobs) if cluster == "local" else _batch(cluster, jobs)


@contextmanager
def _join(scheduler: str) -> Iterator[Client]:
    from distributed import Client, Security

    address = scheduler if re.fullmatch(r"\w+://.*|.*:\d+", scheduler) else _address_in(scheduler)
    try:
        certificate = Security().get_connection_args("client")["ssl_context"]
        if address.startswith("tls://") and not certificate:
            raise ValueError("set distributed.comm.tls.ca-file and .client.cert in Dask's settings")
        # Only this first try is impatient: a busy scheduler needs Dask's own long timeout.
        Client(address, timeout=5, set_as_default=False).close()
    except (OSError, RuntimeError, ValueError) as error:
        raise ConnectionError(
            f"cannot join the scheduler at {address}: {_one_line(error)}"
        ) from error
    with Client(address) as client:
        yield client


def _address_in(scheduler_file: str) -> str:
    try:
        return str(json.loads(Path(scheduler_file).read_bytes())["address"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ValueError(
            f"{scheduler_file!r} is neither an address (tls://HOST:PORT) "
            "nor a readable scheduler file"
        ) from error


@contextmanager
def _local(jobs: int) -> Iterator[Client]:
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=jobs,
            host="127.0.0.1",
            security=True,  # every user of a machine can reach its loopback
            dashboard_address=_LOOPBACK,
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster) as client,
    ):
        client.run(_ignore_ctrl_c)
        yield client


def _ignore_ctrl_c() -> None:
    """A terminal sends it to the workers too, and each would print a traceback."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def _batch(system: str, jobs: int) -> Iterator[Client]:
    import dask
    from distributed import Client, Scheduler, Security, SpecCluster

    try:
        # This import would make Ctrl-C exit with the status of success.
        with _handling(signal.SIGINT, signal.getsignal(signal.SIGINT)):
            module = import_module(f"dask_jobqueue.{system}")
    except ImportError as error:
        raise ImportError(
            f"{system} needs dfcm's hpc extra: run pip install dask-jobqueue"
        ) from error

    job_class: Callable[..., Job] = getattr(module, _JOB_CLASSES[system])

    def setting(name: str) -> Any:
        return dask.config.get(f"jobqueue.{system}.{name}", None)

    if not (setting("cores") and setting("memory")):
        raise ValueError(
            f"set jobqueue.{system}.cores and .memory, the size of one worker job, "
            "in ~/.config/dask/jobqueue.yaml"
        )

    security = Security.temporary()
    options = {"dashboard_address": _LOOPBACK, **(setting("scheduler-options") or {})}
    if not options.keys() & {"host", "interface"}:
        interface = setting("interface")
        options |= {"interface": interface} if interface else {"host": socket.gethostname()}
    scheduler = {"cls": Scheduler, "options": options | {"protocol": "tls", "security": security}}
    shared = Path(os.path.expandvars(setting("shared-temp-directory") or "~")).expanduser()

    with (
        TemporaryDirectory(prefix=".dfcm-", dir=shared.absolute()) as private,
        SpecCluster(scheduler=scheduler, security=security, silence_logs=logging.ERROR) as cluster,
    ):
        key = Path(private, "key.pem")
        key.write_text(security.tls_worker_cert + security.tls_worker_key)

        def new_job(token: Path) -> Job:
            # dask-jobqueue pastes these words into a shell script as they are.
            tls = "--tls-ca-file", str(key), "--tls-cert", str(key)
            on_exit = shlex.join(["trap", shlex.join(["rm", "-f", str(token)]), "EXIT"])
            return job_class(
                cluster.scheduler.contact_address or cluster.scheduler_address,
                name=token.name,
                protocol="tls",
                python=setting("python") or shlex.quote(sys.executable),
                job_script_prologue=[on_exit, *(setting("job-script-prologue") or [])],
                worker_extra_args=[
                    shlex.join([*tls, "--dashboard-address", _LOOPBACK]),
                    *(setting("worker-extra-args") or []),
                ],
            )

        keep_jobs = partial(_keep_jobs, cluster, jobs, new_job, Path(private))
        # The client comes first: interrupted while connecting, it would stay Dask's default.
        with Client(cluster) as client, _in_background(keep_jobs, cluster.loop):
            logger.info("Waiting for a %s worker job to start", system)
            client.wait_for_workers(1)
            yield client


async def _keep_jobs(
    cluster: SpecCluster,
    count: int,
    new_job: Callable[[Path], Job],
    folder: Path,
    stop: threading.Event,
) -> None:
    """Keep `count` jobs in the queue until `stop` is set, then cancel them.

    dask-jobqueue's own scaling only logs a refused job and cannot tell a queued job from a
    dead one. Here each job deletes a token file as it ends, which works on any batch system.
    One that is killed outright cannot, and is known by its workers staying away.
    """
    import dask

    patience = dask.utils.parse_timedelta(dask.config.get("distributed.deploy.lost-worker-timeout"))
    tokens = (folder / f"job{number}" for number in itertools.count())
    jobs: dict[Path, Job] = {}
    last_seen: dict[Path, float] = {}
    try:
        while not stop.is_set():
            now = time.monotonic()
            last_seen |= {folder / str(name).partition("-")[0]: now for name in cluster.observed}
            alive = {t for t in folder.iterdir() if now - last_seen.get(t, now) <= patience}
            for token in jobs.keys() - alive:
                await jobs.pop(token).close()
                if token not in last_seen:
                    count -= 1  # it never connected, and neither would its replacement
            if count == 0:
                raise RuntimeError("they ended before connecting; their logs say why")
            if len(jobs) < count:
                token = next(tokens)
                token.touch()
                jobs[token] = await new_job(token)
            else:
                await asyncio.sleep(0.2)
    except (OSError, RuntimeError, ValueError) as error:
        raise RuntimeError(f"the worker jobs failed: {_one_line(error)}") from error
    finally:
        await asyncio.gather(*(job.close() for job in jobs.values()))


@contextmanager
def _in_background(
    run: Callable[[threading.Event], Coroutine[None, None, None]], loop: Any
) -> Iterator[None]:
    """Run `run(stop)` beside the block. Its failure interrupts the block and is raised there."""
    stop, main_thread = threading.Event(), threading.get_ident()

    def interrupt(_: object) -> None:
        if not stop.is_set():
            signal.pthread_kill(main_thread, signal.SIGTERM)

    # A wall time or a closed terminal must empty the queue as Ctrl-C does, except under nohup.
    nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    with (
        _handling(signal.SIGTERM, signal.default_int_handler),
        _handling(signal.SIGHUP, signal.SIG_IGN if nohup else signal.default_int_handler),
    ):
        task = asyncio.run_coroutine_threadsafe(run(stop), loop.asyncio_loop)
        try:
            task.add_done_callback(interrupt)
            yield
        finally:
            stop.set()
            task.result()


@contextmanager
def _handling(number: signal.Signals, handler: Any) -> Iterator[None]:
    previous = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)


def _one_line(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__
