"""Grouping chunks into a few tasks for each worker, since a task costs more than a small chunk."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Batch(NamedTuple):
    worker: str
    chunks: list[int]


def plan_batches(
    holders: Mapping[int, Sequence[str]],
    nbytes: Sequence[int],
    threads: Mapping[str, int],
    batch_bytes: int,
) -> list[Batch]:
    """Give each worker its share of the bytes, leaving chunks where they lie as far as possible.

    A newcomer is thus given chunks that lie elsewhere, which the caller moves to it.
    """
    share = sum(nbytes[k] for k in holders) / sum(threads.values())
    room = {worker: share * count for worker, count in threads.items()}
    given: dict[str, list[int]] = {worker: [] for worker in threads}
    homeless = []

    def give(k: int, worker: str) -> None:
        given[worker].append(k)
        room[worker] -= nbytes[k]

    for k in sorted(holders, key=lambda k: len(holders[k])):
        near = [worker for worker in holders[k] if room.get(worker, 0) > 0.49 * nbytes[k]]
        if near:
            give(k, max(near, key=room.__getitem__))
        else:
            homeless.append(k)
    for k in homeless:
        give(k, max(room, key=lambda worker: (room[worker], worker in holders[k])))

    batches = []
    for worker, chunks in given.items():
        rounds = -(-sum(nbytes[k] for k in chunks) // (batch_bytes * threads[worker]))
        count = min(len(chunks), rounds * threads[worker])
        batches += [Batch(worker, chunks[first::count]) for first in range(count)]
    return batches
