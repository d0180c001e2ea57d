"""Where independent tasks run: on this process's threads, or on a Dask cluster."""

import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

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


def current_executor() -> Executor:
    """That of the active Dask client, or else threads."""
    client = None
    with suppress(KeyError, ValueError):  # no client can be open if its module is not loaded
        client = sys.modules["distributed"].default_client()
    if client is None:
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
