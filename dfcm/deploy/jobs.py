"""Keeping worker jobs in a batch system's queue.

dask-jobqueue's own scaling only logs a refused job, and cannot tell a queued job from a dead one.
Here each job deletes a token file as it ends. One that is killed outright cannot, and is known by
its workers staying away. Of one that never ran, only the batch system knows.
"""

import asyncio
import itertools
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dask.config
from dask.utils import parse_timedelta
from distributed import SpecCluster

from dfcm.deploy import one_line
from dfcm.deploy.queues import BatchSystem
from dfcm.notes import logger

_ASKING_SECONDS = 1, 30  # between questions to the batch system: at first, and at most


class WorkerJob:
    def __init__(self, job: Any, token: Path, system: BatchSystem) -> None:
        self.job, self.token, self._system = job, token, system
        self.last_seen: float | None = None  # when one of its workers was last connected
        self._submitted = self._next_question = time.monotonic()
        self._listed = self._left = self._cancelled = False
        self._reason = ""  # the batch system's last, for its waiting or its end

    async def ask(self) -> None:
        """Ask the batch system about it, more and more rarely the longer it has waited."""
        if time.monotonic() < self._next_question:
            return
        status, reason = await self._system.status(self.job.job_id)
        if status == "listed" and reason not in ("", self._reason):
            logger.info("Job %s is waiting: %s", self.job.job_id, reason)
        self._reason = reason
        self._listed |= status == "listed"
        self._cancelled = status == "cancelled"
        # A job that was never listed may have gone to a server that the command does not ask.
        self._left = status in ("cancelled", "ended") or (status == "unknown" and self._listed)
        now, (least, most) = time.monotonic(), _ASKING_SECONDS
        self._next_question = now + min(least + (now - self._submitted) / 4, most)

    def has_ended(self, now: float, patience: float) -> bool:
        if not self.token.exists():
            return True
        return self._left if self.last_seen is None else now - self.last_seen > patience

    def why_it_never_connected(self) -> str:
        keys = (
            f"Workers must run as uid {os.getuid()}, the only user who may read their key, and "
            f"must see {self.token.parents[1]}"
        )
        if not self.token.exists():
            return f"they ended before connecting; their logs say why. {keys}"
        if self._cancelled:
            return f"job {self.job.job_id} was cancelled before it connected"
        reason = f" ({self._reason})" if self._reason else ""
        return (
            f"job {self.job.job_id} left the queue without connecting{reason}: it was cancelled "
            f"while pending, could not open its log-directory, or could not reach its key. {keys}"
        )


async def keep_jobs(
    cluster: SpecCluster,
    system: BatchSystem,
    count: int,
    new_job: Callable[[Path], Any],
    folder: Path,
    stop: threading.Event,
) -> None:
    """Keep `count` jobs in the queue until `stop` is set, then cancel them."""
    patience = parse_timedelta(dask.config.get("distributed.deploy.lost-worker-timeout"))
    tokens = (folder / f"job{number}" for number in itertools.count())
    jobs: list[WorkerJob] = []
    try:
        while not stop.is_set():
            now = time.monotonic()
            connected = {str(name).partition("-")[0] for name in cluster.observed}
            for job in list(jobs):
                if job.token.name in connected:
                    job.last_seen = now
                if job.has_ended(now, patience):
                    await job.job.close()
                    jobs.remove(job)
                    if job.last_seen is None:
                        count -= 1  # it never connected, and neither would its replacement
                    if count == 0:
                        raise RuntimeError(job.why_it_never_connected())
            if len(jobs) < count:
                (token := next(tokens)).touch()
                jobs.append(WorkerJob(await new_job(token), token, system))
                await jobs[-1].ask()
                continue
            waiting = [job for job in jobs if job.last_seen is None]
            if waiting and not connected:  # while one job may still start, the rest do not matter
                await waiting[0].ask()
            await asyncio.sleep(0.2)
    except (OSError, RuntimeError, ValueError) as error:
        # dask-jobqueue puts a refusal's reason last, after the whole command and its exit code.
        reason = one_line(error).partition(" stderr: ")[2] or one_line(error)
        raise RuntimeError(f"the worker jobs failed: {reason}") from error
    finally:
        await asyncio.gather(*(job.job.close() for job in jobs))
