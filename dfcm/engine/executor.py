"""Where independent tasks run: on this process's threads, or on a Dask cluster."""

import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any, TypeVar

from dask.base import get_scheduler

from dfcm.engine.threads import fold, thread_count, thread_pool

T = TypeVar("T")

_AHEAD = 4  # tasks for each thread that a stream keeps under way


class Executor:
    """Runs tasks on threads. `ClusterExecutor` has the same methods, for workers."""

    remote = False

    def __init__(self, threaded: bool = True) -> None:
        self._threaded = threaded

    def map(self, function: Callable[..., T], items: Sequence[Any], *held: Any) -> list[T]:
        """`function(*held, item)` for each item. `held` comes from `Rows.hold`."""
        return fold(lambda item: [function(*held, item)], items, self._threaded) or []

    def stream(self, function: Callable[[Any], T], items: Sequence[Any]) -> Generator[T]:
        """`function(item)` for each item in order, without results piling up."""
        pool = thread_pool(thread_count())
        running: deque[Future[T]] = deque()
        try:
            for future in ahead(lambda x: pool.submit(function, x), items, thread_count, running):
                yield future.result()
        finally:  # the caller may be about to delete what running tasks write to
            wait([future for future in running if not future.cancel()])

    def coordinate(self, function: Callable[[], T]) -> T:
        """Run a step that belongs to no chunk: on the scheduler, where there is one."""
        return function()

    def check_visible(self, paths: Iterable[Path]) -> None:
        """Refuse at once any path that a task would fail to open later."""


def active_client() -> Any:
    """The distributed client on which Dask would compute now, or None."""
    if "distributed" not in sys.modules:  # no client can be open, and the import is slow
        return None
    client = getattr(get_scheduler(), "__self__", None)
    return client if hasattr(client, "run_on_scheduler") else None


def current_executor() -> Executor:
    """That of the active Dask client, or else threads."""
    if (client := active_client()) is None:
        return Executor()

    from dfcm.engine.cluster_executor import ClusterExecutor

    return ClusterExecutor(client)


def ahead(
    submit: Callable[[Any], T],
    items: Sequence[Any],
    count_threads: Callable[[], int],
    running: deque[T],
) -> Iterator[T]:
    """Yield each item's future, with only a few submitted beyond it. `running` holds those."""
    waiting = deque(items)
    while waiting or running:
        for _ in range(min(len(waiting), _AHEAD * count_threads() - len(running))):
            running.append(submit(waiting.popleft()))
        yield running[0]
        running.popleft()
