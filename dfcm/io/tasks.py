"""Running a function over the parts of a file: on the active cluster, or else on threads."""

from __future__ import annotations

import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from tqdm import tqdm

from dfcm.engine.threads import thread_count

T = TypeVar("T")


def active_client() -> Any:
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


def run(
    function: Callable[[Any], T], parts: Sequence[Any], label: str | None = None
) -> Iterator[T]:
    """Yield `function(part)` for each part in order, under a progress bar if there is a label."""
    client = active_client()
    results = _on_cluster(client, function, parts) if client else _on_threads(function, parts)
    with closing(results):
        yield from tqdm(results, label, len(parts), leave=False, delay=0.5, disable=not label)


def check_visible(paths: Iterable[Path]) -> None:
    """Refuse at once what would fail on a worker later."""
    if not (client := active_client()):
        return
    from dfcm.engine.faults import ready_workers, translated_errors

    # A site may forbid `run`; the tasks then say the same, later.
    with translated_errors(client), suppress(ValueError):
        ready_workers(client)
        for worker, hidden in client.run(_missing, list(paths), on_error="ignore").items():
            if hidden:
                raise _unseen(f"the worker {worker}", hidden[0])


def _missing(paths: list[Path]) -> list[Path]:
    return [path for path in paths if not os.access(path, os.R_OK)]


def _unseen(who: str, path: object) -> OSError:
    return OSError(f"{who} cannot see {path}; it must be on a file system that all workers share")


def _on_threads(function: Callable[[Any], T], parts: Sequence[Any]) -> Generator[T]:
    pool = ThreadPoolExecutor(thread_count())
    try:
        for future in _ahead(lambda part: pool.submit(function, part), parts, thread_count):
            yield future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _on_cluster(client: Any, function: Callable[[Any], T], parts: Sequence[Any]) -> Generator[T]:
    from dfcm.engine.faults import gather, ready_workers, translated_errors
    from dfcm.engine.lazy import Call, new_key

    workers: dict[str, Any] = {}

    def count_threads() -> int:
        nonlocal workers
        workers = ready_workers(client, known=workers)
        return sum(worker["nthreads"] for worker in workers.values())

    def submit(part: Any) -> Any:
        return client.submit(Call(partial(_attempt, function, part)), key=new_key("file"))

    with translated_errors(client):
        for future in _ahead(submit, parts, count_threads):
            (outcome,) = gather(client, [future])
            if isinstance(outcome, Exception):
                raise outcome
            yield outcome


def _ahead(
    submit: Callable[[Any], Any], parts: Sequence[Any], count_threads: Callable[[], int]
) -> Iterator[Any]:
    """Yield each part's future, with only a few submitted beyond it, so results never pile up."""
    waiting, running = deque(parts), deque[Any]()
    while waiting or running:
        for _ in range(min(len(waiting), 4 * count_threads() - len(running))):
            running.append(submit(waiting.popleft()))
        yield running.popleft()


def _attempt(function: Callable[[Any], T], part: Any) -> T | Exception:
    """Bad input is for the user to hear of once, not a traceback for each worker's log."""
    try:
        return function(part)
    except FileNotFoundError as error:
        return _unseen("a worker", error.filename or error)
    except (ImportError, OSError, ValueError) as error:
        return error
