"""How the command line gets a Dask cluster: join one, start one here, or submit worker jobs."""

from __future__ import annotations

import json
import logging
import re
import signal
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from dfcm.deploy.queues import SYSTEMS

if TYPE_CHECKING:
    from distributed import Client

CLUSTERS = ("local", *SYSTEMS)

# Dask serves unauthenticated HTTP even with its dashboard off, by default on every interface.
LOOPBACK = "127.0.0.1:0"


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

    Returns
    -------
    context manager
        It gives the `distributed.Client`.
    """
    if scheduler is not None:
        if cluster is not None:
            raise ValueError("give a scheduler to join or a cluster to start, not both")
        return _join(scheduler)
    if cluster not in CLUSTERS:
        raise ValueError(f"cluster must be one of {', '.join(CLUSTERS)}; got {cluster!r}")
    if jobs < 1:
        raise ValueError(f"jobs must be at least 1; got {jobs}")
    if cluster == "local":
        return _local(jobs)

    from dfcm.deploy.batch import batch_cluster

    return batch_cluster(cluster, jobs)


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
            f"cannot join the scheduler at {address}: {one_line(error)}"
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
            dashboard_address=LOOPBACK,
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


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__
