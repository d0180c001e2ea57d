"""An image in slabs along its first axis, with steps that need a halo of neighbouring lines."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from operator import call
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dfcm.arrays import Array
from dfcm.engine.executor import Executor
from dfcm.engine.memory import can_keep
from dfcm.kernels.draws import uniforms

T = TypeVar("T")

_SLAB_VALUES = 2**17, 2**22  # enough work for a task, and little memory for its copies
_SLABS = 8  # for the threads, where the halo allows
_SURELY_SOME = 100  # pixels; an empty draw says little of how much more to take
_FEWEST_LINES = 8  # or a halo of 2 would be most of the work


class Slab(NamedTuple):
    """Whole lines of an image, with the bands last and NaN outside the mask."""

    values: Array
    start: int  # its first line in the image
    own: slice  # those of its lines that are no halo

    @property
    def rows(self) -> Array:
        """Its own pixels x bands."""
        return self.values[self.own].reshape(-1, self.values.shape[-1])

    @property
    def first_pixel(self) -> int:
        return int(self.start + self.own.start) * prod(self.values.shape[1:-1])

    def drawn(self, rate: float) -> Array:
        """The places in `rows` of a random sample, which only the pixels' numbers decide."""
        count = (self.own.stop - self.own.start) * prod(self.values.shape[1:-1])
        return np.flatnonzero(uniforms(1, self.first_pixel, count) < rate)


class Step(NamedTuple):
    function: Callable[[Array, int], Array]  # new values, from a slab's values and first line
    halo: int  # the lines on either side that a value depends on


@dataclass(frozen=True)
class Slabs:
    """`read` gives, for some lines, a Dask array of them or a function that loads them."""

    grid: tuple[int, ...]
    spacing: tuple[float, ...]
    n_bands: int
    dtype: Any
    spans: Sequence[slice]
    read: Callable[[slice], Any]
    executor: Executor | None  # None for a Dask array, whose tasks stay on its own graph
    whole: Array | None = None  # what is read, if it is in memory
    steps: tuple[Step, ...] = ()
    scratch: Path | None = None  # a folder that the executor's workers see

    @classmethod
    def of(cls, image: Any, spacing: Sequence[float]) -> Slabs:
        """Floats with the bands last. Its shape alone decides the slabs, and its chunks do not."""
        height, line = len(image), prod(image.shape[1:])
        size = min(max(image.size // _SLABS, _SLAB_VALUES[0]), _SLAB_VALUES[1])
        step = max(size // line, _FEWEST_LINES)
        spans = [slice(start, min(start + step, height)) for start in range(0, height, step)]
        shape = image.shape[:-1], tuple(spacing), image.shape[-1], image.dtype
        if not isinstance(image, np.ndarray):
            return cls(*shape, spans, image.__getitem__, None)
        return cls(
            *shape, spans, lambda lines: partial(np.asarray, image[lines]), Executor(), image
        )

    @property
    def n_pixels(self) -> int:
        return prod(self.grid)

    def then(self, function: Callable[[Array, int], Array], halo: int = 0) -> Slabs:
        """The image after a further step, which is taken whenever a slab is read."""
        return replace(self, steps=(*self.steps, Step(function, halo)))

    def task(self, function: Callable[[Slab], T], span: slice, halo: int = 0) -> Any:
        """The function of these lines: a call that is yet to be made, or a Dask task."""
        reach = halo + sum(step.halo for step in self.steps)
        lines = slice(max(span.start - reach, 0), min(span.stop + reach, self.grid[0]))
        own = slice(span.start - lines.start, span.stop - lines.start)
        work = partial(_after_steps, function, self.steps, lines.start, own)
        if self.executor:
            return partial(_loaded, work, self.read(lines))
        from dfcm.engine.lazy import task

        return task("slab", work, self.read(lines))

    def map(
        self, function: Callable[[Slab], T], halo: int = 0, spans: Sequence[slice] | None = None
    ) -> list[T]:
        tasks = [self.task(function, span, halo) for span in spans or self.spans]
        if self.executor:
            return list(self.executor.stream(call, tasks))
        from dask.base import compute

        return list(compute(*tasks))

    def sample(
        self, function: Callable[[float, Slab], Sequence[Array]], size: int, halo: int = 0
    ) -> list[Array]:
        """The arrays that a function draws at a rate, which rises if a mask leaves too few."""
        rate = size / self.n_pixels
        while True:
            parts = self.map(partial(function, rate), halo)
            drawn = list(map(np.concatenate, zip(*parts, strict=True)))
            if rate >= 1 or len(drawn[0]) >= size / 4:
                return drawn
            rate *= size / (len(drawn[0]) + _SURELY_SOME)

    def kept(self) -> Slabs:
        """With its steps taken once and for all, if it is on threads and memory allows."""
        size = self.n_pixels * self.n_bands * np.dtype(self.dtype).itemsize
        is_done = self.whole is not None and not self.steps
        if is_done or not self.executor or self.executor.remote or not can_keep(2 * size):
            return self
        image = np.empty((*self.grid, self.n_bands), self.dtype)
        self.map(partial(_copy_into, image))
        return replace(Slabs.of(image, self.spacing), spans=self.spans)

    def stored(self) -> Slabs:
        """`kept`, or else in files of its scratch folder: for steps that cost more than reading."""
        if (kept := self.kept()) is not self or self.scratch is None:
            return kept
        self.map(partial(_store, self.scratch, self.dtype))
        line = np.dtype((self.dtype, (*self.grid[1:], self.n_bands)))
        load = partial(_load_stored, self.scratch, line, self.spans)
        return replace(self, read=partial(partial, load), steps=())

    def rows(self) -> Any:
        """Pixels x bands, for a fit: in memory if the image is, and otherwise lazy."""
        if self.whole is not None and not self.steps:
            return self.whole.reshape(-1, self.n_bands)
        return self.lazy(_rows, self.dtype, (self.n_bands,), flat=True)

    def lazy(
        self,
        function: Callable[[Slab], Array],
        dtype: Any,
        tail: tuple[int, ...],
        flat: bool = False,
        halo: int = 0,
    ) -> Any:
        """A Dask array of a function that gives each own pixel a value of the shape `tail`."""
        from dfcm.engine.lazy import stacked, task

        tasks = [self.task(function, span, halo) for span in self.spans]
        if self.executor:
            tasks = [task("slab", work) for work in tasks]
        grids = [grid_of(span, self.grid) for span in self.spans]
        return stacked(
            tasks, [(prod(own), *tail) if flat else (*own, *tail) for own in grids], dtype
        )


def grid_of(lines: slice, grid: tuple[int, ...]) -> tuple[int, ...]:
    """The shape of these lines of an image."""
    return lines.stop - lines.start, *grid[1:]


def _after_steps(
    function: Callable[[Slab], T], steps: Sequence[Step], start: int, own: slice, values: Array
) -> T:
    for step in steps:
        values = step.function(values, start)
    return function(Slab(values, start, own))


def _loaded(work: Callable[[Array], T], load: Callable[[], Array]) -> T:
    return work(load())


def _rows(slab: Slab) -> Array:
    return np.ascontiguousarray(slab.rows)


def _store(folder: Path, dtype: Any, slab: Slab) -> None:
    values = np.ascontiguousarray(slab.values[slab.own], dtype)
    (folder / f"slab-{slab.start + slab.own.start}").write_bytes(values.data)


def _load_stored(folder: Path, line: Any, spans: Sequence[slice], lines: slice) -> Array:
    values = np.empty(lines.stop - lines.start, line)
    for span in spans:
        start, stop = max(span.start, lines.start), min(span.stop, lines.stop)
        if start < stop:
            with (folder / f"slab-{span.start}").open("rb") as file:
                file.seek((start - span.start) * line.itemsize)
                own = values[start - lines.start : stop - lines.start]
                if file.readinto(own.data) != own.nbytes:
                    raise OSError(f"{file.name} is cut short")
    return values


def _copy_into(image: Array, slab: Slab) -> None:
    image[slab.start + slab.own.start : slab.start + slab.own.stop] = slab.values[slab.own]
