"""Independent tasks on the workers of a Dask cluster, and on its scheduler."""

from __future__ import annotations

import asyncio
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import cycle, zip_longest
from pathlib import Path
from typing import Any, TypeVar

from distributed import Client, Future

from dfcm.engine.executor import Executor, ahead
from dfcm.engine.faults import gather, ready_workers, translated_errors
from dfcm.engine.lazy import Call, new_key

T = TypeVar("T")


class ClusterExecutor(Executor):
    remote = True

    def __init__(self, client: Client) -> None:
        self.client = client
        self.workers: dict[str, Any] = {}

    @contextmanager
    def demand(self) -> Iterator[None]:
        """An adaptive cluster starts a worker only for a task, and keeps one only for a result."""
        future = self.keep(None)
        try:
            yield
        finally:
            future.release()

    def keep(self, value: Any, worker: str | None = None) -> Future[Any]:
        """A value, or a future's result, under a new key on `worker`.

        All such tasks bear one name. From the first, the scheduler learns that they are too short
        for another worker to steal.
        """
        return self.submit("keep", _same, value, worker=worker)

    def review_workers(self) -> dict[str, Any]:
        """Within `demand`: wait until there are workers, and check any that are new."""
        self.workers = ready_workers(self.client, known=self.workers)
        return self.workers

    def submit(
        self, name: str, function: Callable[..., Any], *futures: Any, worker: str | None = None
    ) -> Future[Any]:
        """A task under a key of its own, on `worker` while that lives."""
        place = {"workers": [worker], "allow_other_workers": True} if worker else {}
        return self.client.submit(Call(function), *futures, key=new_key(name), **place)

    def map(self, function: Callable[..., T], items: Sequence[Any], *held: Any) -> list[T]:
        # Left to itself, Dask would queue them all on the one worker that has `held`.
        threads = ([address] * worker["nthreads"] for address, worker in self.workers.items())
        places = cycle([address for turn in zip_longest(*threads) for address in turn if address])
        with translated_errors(self.client):
            tasks = (partial(_with_item, function, item) for item in items)
            futures = [self.submit("subset", task, *held, worker=next(places)) for task in tasks]
            return gather(self.client, futures)

    def stream(self, function: Callable[[Any], T], items: Sequence[Any]) -> Generator[T]:
        def count_threads() -> int:
            return sum(worker["nthreads"] for worker in self.review_workers().values())

        def submit(item: Any) -> Future[Any]:
            return self.submit("file", partial(_attempt, function, item))

        with translated_errors(self.client), self.demand():
            for future in ahead(submit, items, count_threads, deque()):
                (outcome,) = gather(self.client, [future])
                if isinstance(outcome, Exception):
                    raise outcome
                yield outcome

    def coordinate(self, function: Callable[[], T]) -> T:
        with translated_errors(self.client):
            try:
                return self.client.run_on_scheduler(_beside_the_loop, function)  # type: ignore[no-any-return]
            except ValueError as error:
                if "run_function" not in str(error):
                    raise
        return function()  # the site has blocked that handler

    def check_visible(self, paths: Iterable[Path]) -> None:
        # A site may forbid `run`; the tasks then say the same, later.
        with translated_errors(self.client), self.demand(), suppress(ValueError):
            self.review_workers()
            for worker, hidden in self.client.run(_missing, list(paths), on_error="ignore").items():
                if hidden:
                    raise _unseen(f"the worker {worker}", hidden[0])


def _same(value: T) -> T:
    return value


def _with_item(function: Callable[..., T], item: Any, *held: Any) -> T:
    return function(*held, item)


def _attempt(function: Callable[[Any], T], item: Any) -> T | Exception:
    """Bad input is for the user to hear of once, not a traceback for each worker's log."""
    try:
        return function(item)
    except FileNotFoundError as error:
        return _unseen("a worker", error.filename or error)
    except (ImportError, OSError, ValueError) as error:
        return error


def _missing(paths: list[Path]) -> list[Path]:
    return [path for path in paths if not os.access(path, os.R_OK)]


def _unseen(who: str, path: object) -> OSError:
    return OSError(
        f"{who} cannot see {path}; it must be on a file system that all workers share, "
        "and readable by their user"
    )


async def _beside_the_loop(function: Callable[[], T]) -> T:
    return await asyncio.to_thread(function)
