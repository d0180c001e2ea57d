"""Writing each row's memberships, part by part, and the centres."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dfcm.arrays import Array
from dfcm.atomic import local_path, replacing
from dfcm.encoding import TIME, iso_time
from dfcm.engine import Block
from dfcm.engine.executor import current_executor
from dfcm.fit.predict import of_chunk
from dfcm.imaging.field import Field
from dfcm.imaging.segmenter import Assigned, Segmenter, coded
from dfcm.inspection.columns import features_of
from dfcm.inspection.sample import Draws, Quota, Stratified
from dfcm.io.chunks import Chunk
from dfcm.io.cores import core_rows, write_cores
from dfcm.io.dataset import Dataset
from dfcm.io.errors import writing
from dfcm.io.folder import scratch_folder, with_sidecars
from dfcm.io.images.raster import Raster
from dfcm.io.others import cells_at
from dfcm.io.source import ReadOptions, beside, distinct
from dfcm.io.tables.spreadsheet import csv_line
from dfcm.preprocessing import Preprocessing

CORES = "cores.csv"


@dataclass(frozen=True)
class Written:
    """What was seen while writing, in bounded size.

    Attributes
    ----------
    sizes : ndarray of shape (n_clusters,)
        The rows labelled with each cluster.
    n_empty, n_noise : int
        The rows labelled -1: for want of any value, and as noise.
    n_flat : int
        Those of `n_empty` that have values, but no z-scores.
    rows : Stratified
        A sample of the raw rows that have values, with their other cells. `sample` is uniform.
    image, original : ndarray or None
        For an image, its labels and a picture of it.
    """

    sizes: Array
    n_empty: int
    n_noise: int
    rows: Stratified
    image: Array | None
    original: Array | None
    n_flat: int = 0

    @property
    def sample(self) -> Array:
        return self.rows.uniform  # type: ignore[no-any-return]

    @property
    def notes(self) -> list[str]:
        counts = {
            "with no value (gaps, nodata or masked)": (self.n_empty - self.n_flat, ""),
            "that are flat or have one value": (self.n_flat, "; --keep-flat-rows fits them too"),
            "that are mostly noise": (self.n_noise, ""),
        }
        return [
            f"Rows {why}, in no cluster (-1): {n:,}{undo}."
            for why, (n, undo) in counts.items()
            if n
        ]


def write_memberships(
    data: Dataset,
    model: Any,
    folder: str | os.PathLike[str],
    core: float | None = None,
    segmenter: Segmenter | None = None,
) -> Written:
    """Write the memberships of `data` into `folder`, in its row order and its kind of format.

    Parameters
    ----------
    data : Dataset
        From `read`.
    model : estimator
        Fitted, with the `preprocessing_` that its rows had.
    folder : path
        The files are named in ``data.source.results``, and must not exist there yet.
    core : float, optional
        Also list the rows with at least this membership, in cores.csv.
    segmenter : Segmenter, optional
        For the command line, where an image's pixels are not assigned one by one.

    Returns
    -------
    Written
        The clusters' sizes, and a sample of the rows.
    """
    source, folder, n_clusters = data.source, local_path(folder).absolute(), model.n_clusters_
    if model._model.has_typicalities:
        source.plan_typicality()
    results = with_sidecars(result_files(data, core))
    for name in results:
        if os.path.lexists(folder / name):
            raise FileExistsError(f"{folder / name} already exists")
    folder.mkdir(parents=True, exist_ok=True)
    quota = Quota.of(int(data.moments.count.max()), len(data.features), n_clusters)
    features = frozenset(source.names[j] for j in data.chunks.columns if source.is_table)
    with writing(folder / source.results[0]), scratch_folder(folder) as name:
        drafts = Path(name)
        current_executor().check_visible([drafts])
        source.begin(drafts, n_clusters)
        for begun in drafts.iterdir():
            shutil.copymode(drafts, begun)
        seen, cores, draws = [], [], Draws([], np.zeros(n_clusters + 1, int))
        write = partial(_write_chunk, model, drafts, quota, features, core)
        tasks = [partial(write, chunk, _Pixels.of(segmenter, chunk)) for chunk in data.chunks]
        for part, drawn, own_cores in data.chunks.stream(call, tasks, "Writing"):
            seen.append(part)
            cores.append(own_cores)
            draws += Draws.of(drawn)
        source.finish({_piece(drafts, c): c.part for c in data.chunks}, drafts, n_clusters)
        if core is not None:
            write_cores(cores, drafts / CORES)
        for name in results:
            if (drafts / name).exists():
                (drafts / name).rename(folder / name)

    image, original = (
        source.picture([getattr(part, kind) for part in seen])
        if isinstance(source, Raster)
        else None
        for kind in ("image", "original")
    )
    sizes = np.sum([part.sizes for part in seen], axis=0)
    n_empty, n_noise, n_flat = np.sum([(p.n_empty, p.n_noise, p.n_flat) for p in seen], 0).tolist()
    return Written(sizes, n_empty, n_noise, draws.joined(), image, original, n_flat)


def result_files(data: Dataset, core: float | None) -> list[str]:
    """The names of what `write_memberships` writes."""
    return list(data.source.results) if core is None else [*data.source.results, CORES]


def _piece(folder: Path, chunk: Chunk) -> Path:
    return folder / f"part-{chunk.rows.start:015d}"


class _Pixels(NamedTuple):
    """A part's share of a `Segmenter`."""

    assign: Callable[[], Assigned]
    classes: tuple[int, ...]
    field: Field | None

    @classmethod
    def of(cls, found: Segmenter | None, chunk: Chunk) -> _Pixels | None:
        if found is None:
            return None
        assign = found.image.task(found.assign, chunk.part, found.reach[0])
        return cls(assign, found.options.classes, found.field)


class _Seen(NamedTuple):
    """A part's share of `Written`."""

    sizes: Array
    n_empty: int
    n_noise: int
    n_flat: int
    image: Array | None
    original: Array | None


def _write_chunk(
    model: Any,
    folder: Path,
    quota: Quota,
    features: frozenset[str],
    core: float | None,
    chunk: Chunk,
    pixels: _Pixels | None,
) -> tuple[_Seen, Stratified, Any]:
    """A task that is run again, after its worker died, replaces the same piece with the same."""
    source, raw = chunk.source, chunk.load()
    values, labels, memberships = pixels.assign() if pixels else (raw, *model.assign(raw))
    codes, floats = coded(labels, pixels.classes if pixels else ()), memberships
    if pixels and pixels.field:
        gain = pixels.field.over(chunk.part.start, chunk.part.stop).reshape(-1, 1)
        floats = np.hstack([memberships, gain, raw / gain], dtype=np.float32)
    if source.has_typicality:
        table = of_chunk(model._model, model._transform(), "typicality", values)
        floats = np.column_stack([floats, table.max(axis=1)])
    try:
        with replacing(_piece(folder, chunk)) as draft:
            cells = source.write(chunk.part, codes.astype(np.int32), floats, draft) or {}
    except PermissionError as error:
        raise OSError(
            f"a worker may not write to {folder.parent}; if the workers run as another user, "
            "make the output folder writable for them first"
        ) from error

    empty = np.isnan(memberships[:, 0])
    start = chunk.rows.start
    drawn = Stratified.draw(quota, Block(values, None, start), labels, ~empty, model.n_clusters_)
    drawn = replace(drawn, cells=cells_at(cells, features, drawn.numbers - start))
    cores = None if core is None else core_rows(core, start, labels, memberships, cells, features)
    sizes = np.bincount(labels + 1, minlength=memberships.shape[1] + 1)
    image = original = None
    if isinstance(source, Raster):
        image = source.thumbnail(chunk.part, labels)
        original = source.shown(source.thumbnail(chunk.part, raw))
    n_empty, n_flat = int(empty.sum()), 0
    if model._steps.scale == "rows":
        n_flat = int((~np.isnan(values[empty]).all(axis=1)).sum())
    n_noise = int(sizes[0]) - n_empty
    return _Seen(sizes[1:], n_empty, n_noise, n_flat, image, original), drawn, cores


def input_centers(model: Any) -> Array:
    """The centres in the input's units."""
    return model._steps.restore(model.cluster_centers_)  # type: ignore[no-any-return]


def write_centers(data: Dataset, model: Any, path: str | os.PathLike[str]) -> None:
    """Write a CSV file with a line for each cluster: its number, then its centre.

    After a fit to training pixels, a last column has each cluster's code in the label image.

    Parameters
    ----------
    data : Dataset
        From `read`.
    model : estimator
        Fitted, with the `preprocessing_` that its rows had.
    path : path
        The centres are written in the units of the input.
    """
    codes = getattr(model, "segmentation_", {}).get("classes")
    columns = {"cluster": list(map(str, range(model.n_clusters_)))}
    names = beside(data.features, ["cluster"])
    for name, feature, values in zip(names, features_of(model), _exact(data, model).T, strict=True):
        columns[name] = list(map(iso_time if feature.kind == TIME else repr, values.tolist()))
    if codes:
        columns[distinct([*columns, "code"])[-1]] = list(map(str, codes))
    with writing(local_path(path)), replacing(path) as draft, draft.open("wb") as file:
        for cells in (list(columns), *zip(*columns.values(), strict=True)):
            file.write(csv_line(cells))


def _exact(data: Dataset, model: Any) -> Array:
    """The centres. Medoids are read again, since scaling there and back leaves 1e-17 for a 0."""
    centers, numbers = input_centers(model), getattr(model, "medoid_indices_", None)
    if numbers is None:
        return centers
    centers = centers.copy()
    for chunk in data.chunks:
        if len(own := np.flatnonzero([int(number) in chunk.rows for number in numbers])):
            rows = chunk.load()[numbers[own] - chunk.rows.start]
            is_same = np.isclose(rows, centers[own], 1e-5, 1e-5 * np.nanmax(np.abs(rows)))
            centers[own] = np.where(is_same, rows, centers[own])
    return centers


def read_centers(data: Dataset, path: str, preprocessing: Preprocessing) -> Array:
    """A table of centres with the features of `data`, in the space of the fit."""
    options, names = ReadOptions(keep_fill_codes=True), beside(data.features, ["cluster"])
    return Dataset(path, options, names).to_numpy(preprocessing)
