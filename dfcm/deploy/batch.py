"""A scheduler in this process, with TLS, and its workers as jobs of a batch system."""

import asyncio
import logging
import os
import shlex
import signal
import socket
import sys
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask
from dask.utils import parse_bytes
from distributed import Client, Scheduler, Security, SpecCluster
from distributed.deploy.spec import ProcessInterface as Job

from dfcm.deploy import LOOPBACK
from dfcm.deploy.jobs import keep_jobs
from dfcm.deploy.queues import SYSTEMS
from dfcm.notes import logger

_NO_UNIT = 2**20  # bytes; no job is so small, so a lower number was meant in MB or GB


@contextmanager
def batch_cluster(system: str, jobs: int) -> Iterator[Client]:
    job_class, setting = _job_class(system), partial(_setting, system)
    _check_settings(system)
    # dask-jobqueue reads these, and their deprecated names, only if it is given none of its own.
    prologue = setting("job-script-prologue") or setting("env-extra") or []
    worker_arguments = setting("worker-extra-args") or setting("extra") or []

    security = Security.temporary()
    options = _scheduler_options(system) | {"protocol": "tls", "security": security}
    scheduler = {"cls": Scheduler, "options": options}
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
            # Python's own error for a key that it cannot read names no file.
            unreadable = f"dfcm: cannot read {key}: wrong user, or no shared file system"
            key_check = f"test -r {shlex.quote(str(key))} || echo {shlex.quote(unreadable)} >&2"
            return job_class(
                cluster.scheduler.contact_address or cluster.scheduler_address,
                name=token.name,
                protocol="tls",
                python=setting("python") or shlex.quote(sys.executable),
                job_script_prologue=[on_exit, *prologue, key_check],
                worker_extra_args=[
                    shlex.join([*tls, "--dashboard-address", LOOPBACK]),
                    *worker_arguments,
                ],
            )

        keep = partial(keep_jobs, cluster, SYSTEMS[system], jobs, new_job, Path(private))
        # The client comes first: interrupted while connecting, it would stay Dask's default.
        with Client(cluster) as client, _in_background(keep, cluster.loop):
            logger.info("Waiting for a %s worker job to start", system)
            client.wait_for_workers(1)
            yield client


def _job_class(system: str) -> Callable[..., Job]:
    try:
        # This import would make Ctrl-C exit with the status of success.
        with _handling(signal.SIGINT, signal.getsignal(signal.SIGINT)):
            module = import_module(f"dask_jobqueue.{system}")
    except ImportError as error:
        raise ImportError(
            f"{system} needs dfcm's hpc extra: run pip install dask-jobqueue"
        ) from error

    return getattr(module, SYSTEMS[system].job_class)  # type: ignore[no-any-return]


def _setting(system: str, name: str) -> Any:
    return dask.config.get(f"jobqueue.{system}.{name}", None)


def _check_settings(system: str) -> None:
    section, memory = f"jobqueue.{system}", _setting(system, "memory")
    if not (_setting(system, "cores") and memory):
        raise ValueError(
            f"set {section}.cores and .memory, the size of one worker job, "
            "in ~/.config/dask/jobqueue.yaml"
        )
    if parse_bytes(memory) < _NO_UNIT:
        raise ValueError(f"{section}.memory needs a unit, as in 16GB; got {memory!r}")
    if isinstance(walltime := _setting(system, "walltime"), int):
        logger.warning(
            "%s.walltime is the number %d. If it was typed like 1:00:00, put it in quotes.",
            section,
            walltime,
        )


def _scheduler_options(system: str) -> dict[str, Any]:
    """The site's own, with an address at which the workers' hosts can reach it."""
    options = {"dashboard_address": LOOPBACK, **(_setting(system, "scheduler-options") or {})}
    if not options.keys() & {"host", "interface"}:
        interface = _setting(system, "interface")
        options |= {"interface": interface} if interface else {"host": socket.gethostname()}
    return options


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
