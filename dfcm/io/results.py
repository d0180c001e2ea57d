"""Writing each row's memberships, part by part, and the centres."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from dfcm.arrays import Array
from dfcm.atomic import replacing
from dfcm.engine.executor import current_executor
from dfcm.io.dataset import Chunk, Dataset
from dfcm.io.images import Raster
from dfcm.io.source import beside
from dfcm.io.spreadsheet import csv_line

_SAMPLE_ROWS = 5000
_SAMPLE_CELLS = 10_000_000


@dataclass(frozen=True)
class Written:
    """What was seen while writing, in bounded size.

    Attributes
    ----------
    sizes : ndarray of shape (n_clusters,)
        The rows labelled with each cluster.
    n_empty, n_noise : int
        The rows labelled -1: for want of any value, and as noise.
    sample : ndarray
        A uniform sample of the raw rows that have values.
    image, original : ndarray or None
        For an image, its labels and a picture of it.
    """

    sizes: Array
    n_empty: int
    n_noise: int
    sample: Array
    image: Array | None
    original: Array | None

    @property
    def notes(self) -> list[str]:
        counts = {
            "with no value (gaps, nodata or masked)": self.n_empty,
            "that are mostly noise": self.n_noise,
        }
        return [f"Rows {why}, in no cluster (-1): {n:,}." for why, n in counts.items() if n]


def write_memberships(data: Dataset, model: Any, folder: str | os.PathLike[str]) -> Written:
    """Write the memberships of `data` into `folder`, in its row order and its kind of format.

    The files are named in ``data.source.results``, and must not exist yet.
    """
    source, folder, n_clusters = data.source, Path(folder).absolute(), model.n_clusters_
    for name in source.results:
        if os.path.lexists(folder / name):
            raise FileExistsError(f"{folder / name} already exists")
    folder.mkdir(parents=True, exist_ok=True)
    size = min(_SAMPLE_ROWS, max(_SAMPLE_CELLS // len(data.features), 50))
    rate = size / data.moments.count.max()
    with TemporaryDirectory(prefix=".dfcm-", dir=folder, ignore_cleanup_errors=True) as name:
        drafts = Path(name)
        current_executor().check_visible([drafts])
        source.begin(drafts, n_clusters)
        seen = list(data.map(partial(_write_chunk, model, drafts, rate), "Writing"))
        source.finish({_piece(drafts, c): c.part for c in data.chunks}, drafts, n_clusters)
        for name in source.results:
            (drafts / name).rename(folder / name)

    sample = np.concatenate([part.sample for part in seen])
    if len(sample) > size:
        sample = sample[np.sort(np.random.default_rng(0).permutation(len(sample))[:size])]
    image, original = (
        source.picture([getattr(part, kind) for part in seen])
        if isinstance(source, Raster)
        else None
        for kind in ("image", "original")
    )
    n_empty, n_noise = sum(part.n_empty for part in seen), sum(part.n_noise for part in seen)
    return Written(
        np.sum([p.sizes for p in seen], axis=0), n_empty, n_noise, sample, image, original
    )


def _piece(folder: Path, chunk: Chunk) -> Path:
    return folder / f"part-{chunk.rows.start:015d}"


def _write_chunk(model: Any, folder: Path, rate: float, chunk: Chunk) -> Written:
    """A task that is run again, after its worker died, replaces the same piece with the same."""
    source, values = chunk.source, chunk.load()
    labels, memberships = model.assign(values)
    with replacing(_piece(folder, chunk)) as draft:
        source.write(chunk.part, labels.astype(np.int32), memberships, draft)

    empty = np.isnan(memberships[:, 0])
    drawn = np.random.default_rng(chunk.rows.start).random(len(values)) < rate
    sizes = np.bincount(labels + 1, minlength=memberships.shape[1] + 1)
    image = original = None
    if isinstance(source, Raster):
        image = source.thumbnail(chunk.part, labels)
        original = source.thumbnail(chunk.part, source.shown(values))
    n_empty = int(empty.sum())
    return Written(
        sizes[1:], n_empty, int(sizes[0]) - n_empty, values[drawn & ~empty], image, original
    )


def input_centers(model: Any) -> Array:
    """The centres in the input's units."""
    preprocessing = getattr(model, "preprocessing_", None)
    centers: Array = model.cluster_centers_
    return preprocessing.restore(centers) if preprocessing else centers


def write_centers(data: Dataset, model: Any, path: str | os.PathLike[str]) -> None:
    """Write a CSV file with a line for each cluster: its number, then its centre."""
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(csv_line(["cluster", *beside(data.features, ["cluster"])]))
        for cluster, center in enumerate(input_centers(model).tolist()):
            file.write(csv_line(map(repr, [cluster, *center])))
