"""Adding up results in a fixed order, whichever thread finishes first."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from threading import Lock
from typing import Any, TypeVar

import dask.config
from dask.system import CPU_COUNT
from threadpoolctl import threadpool_limits

T = TypeVar("T")


def thread_count() -> int:
    """Dask's `num_workers` setting, or else the cores that this process may use."""
    return int(dask.config.get("num_workers", None) or CPU_COUNT)


@cache
def thread_pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, thread_name_prefix="dfcm")


if hasattr(os, "register_at_fork"):  # a forked child inherits the pool but not its threads
    os.register_at_fork(after_in_child=thread_pool.cache_clear)


def serial_blas() -> AbstractContextManager[object]:
    """Within this, BLAS has one thread. Otherwise its rounding would follow the machine's cores."""
    return threadpool_limits(1, "blas")  # type: ignore[no-any-return]


def add(total: Any, part: Any) -> Any:
    """Arrays and numbers add up, lists join, and None is nothing."""
    if total is None or part is None:
        return part if total is None else total
    total += part
    return total


def fold(function: Callable[[T], Any], items: Sequence[T], threaded: bool = True) -> Any:
    """`add` up the function's results in the items' order, holding few of them at a time."""
    helpers = min(thread_count(), len(items)) - 1 if threaded and len(items) > 1 else 0
    total, due = None, 0
    waiting = list(enumerate(items))[::-1]
    finished: dict[int, Any] = {}
    lock = Lock()

    def work() -> None:
        nonlocal total, due
        try:
            while True:
                with lock:
                    if not waiting:
                        return
                    position, item = waiting.pop()
                finished[position] = function(item)
                with lock:
                    while due in finished:
                        total, due = add(total, finished.pop(due)), due + 1
        finally:
            with lock:
                waiting.clear()  # after an error or Ctrl-C the other threads stop too

    # The caller works too, so a busy pool delays nothing and nested folds cannot deadlock.
    futures = [thread_pool(thread_count() - 1).submit(work) for _ in range(helpers)]
    work()
    for future in futures:
        if not future.cancel():
            future.result()
    return total
