"""Waiting on a cluster, and saying what went wrong with it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import CancelledError, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from traceback import clear_frames
from typing import Any, cast

from distributed import Client, Future, KilledWorker, get_worker, worker_client

from dfcm import __version__
from dfcm.notes import logger

_POLL_SECONDS = 1.0
STALLED_POLLS = 30


class ClusterError(RuntimeError):
    """The cluster, not the data or the parameters, stopped the work."""


def _wait_for_workers(client: Client) -> dict[str, Any]:
    announced, scheduler = False, cast(Any, client.scheduler)
    while True:
        known = client.sync(scheduler.identity, n_workers=-1)["workers"].items()
        if staying := {at: worker for at, worker in known if "closing" not in worker["status"]}:
            return staying
        if not announced:
            logger.warning("The cluster has no workers yet; waiting for one to join.")
            announced = True
        time.sleep(0.1)


def ready_workers(client: Client, known: Collection[str] = ()) -> dict[str, Any]:
    """The cluster's workers, once it has any, each checked for this version of dfcm."""
    workers = _wait_for_workers(client)

    def installed() -> str | None:  # nested, so that it travels whole and needs no dfcm to run
        try:
            return str(__import__("dfcm").__version__)
        except ImportError:
            return None

    if new := [address for address in workers if address not in known]:
        try:
            versions = client.run(installed, workers=new, on_error="ignore")
        except ValueError:  # the site forbids it; each task checks the version too
            versions = {}
        for address, version in versions.items():
            if version != __version__:
                raise _wrong_version(f"Worker {address}", version, __version__)
    return workers


def check_version(wanted: str) -> None:
    if wanted != __version__:
        raise _wrong_version("A worker", __version__, wanted)


def _wrong_version(who: str, found: str | None, wanted: str) -> ClusterError:
    has = f"has dfcm version {found}" if found else "does not have dfcm installed"
    return ClusterError(f"{who} {has}. Install dfcm {wanted} on every worker and the scheduler.")


def gather(client: Client, futures: Sequence[Future[Any]]) -> list[Any]:
    """The futures' results. Whatever happens, the futures are freed and their tasks stop."""

    async def fetch() -> list[Any]:
        return await client.gather(futures, asynchronous=True)  # type: ignore[no-any-return]

    stalled = 0
    try:
        with _seceded():
            # distributed's own `wait` would ask for the default client, which this may not be.
            fetching = asyncio.run_coroutine_threadsafe(
                fetch(), cast(Any, client.loop).asyncio_loop
            )
            while not wait([fetching], _POLL_SECONDS).done:
                stalled = stalled + 1 if _is_stalled(_wait_for_workers(client).values()) else 0
                if stalled >= STALLED_POLLS:
                    raise ClusterError(
                        "Workers are paused at their memory limit, with nothing left to free. "
                        "Give each more memory, or use smaller chunks."
                    )
            return fetching.result()
    finally:
        for future in futures:
            future.release()


def _seceded() -> AbstractContextManager[object]:
    """A task that waits for other tasks gives up its worker's thread, which they may need."""
    try:
        get_worker()
    except ValueError:
        return nullcontext()
    return worker_client()


def _is_stalled(workers: Collection[dict[str, Any]]) -> bool:
    """Dask would wait for ever on a worker that cannot get below its pause threshold."""
    busy = any(worker["metrics"]["task_counts"].get("executing") for worker in workers)
    return not busy and any(worker["status"] == "paused" for worker in workers)


@contextmanager
def translated_errors(client: Client) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # A notebook keeps the last traceback, and with it every future in these frames.
        clear_frames(error.__traceback__)
        if not isinstance(error, Exception) or isinstance(error, ClusterError):
            raise
        if (cause := _cause(client, error)) is None:
            raise
        raise ClusterError(cause) from error


def _cause(client: Client, error: Exception) -> str | None:
    comm = client.scheduler_comm
    if client.status != "running" or comm is None or comm.closed():
        return "The connection to the Dask scheduler was lost."
    if isinstance(error, KilledWorker):
        return (
            "Workers kept dying on one task, most often for lack of memory. Give them more, or "
            "use smaller chunks."
        )
    if isinstance(error, CancelledError):
        return (
            "Part of the data was lost or cancelled, and Dask cannot compute it again: scattered "
            "data dies with its worker. Let the workers read it from files instead."
        )
    return None
