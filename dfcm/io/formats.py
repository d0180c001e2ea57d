"""Which reader an input's files get."""

from __future__ import annotations

import os
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from dfcm.io.arrays import StoredArray, is_cube, zarr_store
from dfcm.io.files import File
from dfcm.io.h5ad import AnnData
from dfcm.io.images.cube import Cube
from dfcm.io.images.gdal import find_driver
from dfcm.io.images.nifti import Nifti
from dfcm.io.images.photograph import Photograph
from dfcm.io.images.raster import Raster
from dfcm.io.images.scene import Scene
from dfcm.io.images.stack import Stack
from dfcm.io.images.tiff import Tiff
from dfcm.io.source import ReadOptions, Source
from dfcm.io.tables.parquet import ParquetTable
from dfcm.io.tables.table import Table
from dfcm.io.tables.text import TextTable
from dfcm.text import listing

_NETCDF = ".nc", ".nc4", ".cdf"
_RASTERS: dict[str, Callable[..., Raster]] = {
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".bmp"), Photograph),
    **dict.fromkeys((".tif", ".tiff"), Tiff),
    **dict.fromkeys(_NETCDF, partial(Cube, is_zarr=False)),
    ".nii": Nifti,
}
_ARRAYS = ".npy", ".h5ad"
_ONLY_FOR: list[tuple[tuple[str, ...], type, str]] = [
    (("encoding", "delimiter", "header", "skip_rows", "sheet"), TextTable, "text and workbooks"),
    (("mask",), Raster, "images"),
    (("pages",), Tiff, "TIFF files"),
    (("variable",), Cube, "NetCDF and Zarr cubes"),
    (("day_first",), Table, "tables"),
    (("layer", "obsm"), AnnData, ".h5ad files"),
]


def open_source(files: list[File], options: ReadOptions, scratch: Path) -> Source[Any]:
    if options.mask_values and options.mask is None:
        raise ValueError("--mask-values needs --mask, the file or band that has those values")
    beside = {str(File.at(own)) for own in (options.mask, options.training) if own is not None}
    files = [file for file in files if str(file) not in beside] or files  # a folder may hold them
    source = _open(files, options, scratch)
    readers = source.images if isinstance(source, Stack) else [source]
    for names, kind, words in _ONLY_FOR:
        if any(isinstance(own, kind) for own in readers):
            continue
        for name in names:
            if getattr(options, name) not in (getattr(ReadOptions, name), []):
                raise ValueError(f"--{name.replace('_', '-')} is for {words}")
    if options.mask is not None and isinstance(source, Raster):
        _add_mask(source, os.fspath(options.mask), scratch)
    return source


def with_entry(options: ReadOptions, entry: str, file: File) -> ReadOptions:
    """The options that read what a model was fitted on, unless they name something else."""
    kind, _, name = entry.partition("/")
    if not name or options.layer or options.obsm or options.variable:
        return options
    if kind == "variable":
        is_group = file.suffix in _NETCDF or (
            file.is_zarr() and (file / name.split("/")[0]).exists()
        )
        return replace(options, variable=name.split("/")) if is_group else options
    own: dict[str, Any] = {"obsm" if kind == "obsm" else "layer": name}
    return replace(options, **own) if file.suffix == ".h5ad" else options


def _add_mask(image: Raster, name: str, scratch: Path) -> None:
    if name in image.names and not os.path.exists(name):
        image.not_features[band := image.names.index(name)] = "the mask"
        image.keep_within(copy(image), [band])
        return
    if not File.at(name).exists():
        raise ValueError(f"the mask {name} is no file, nor one of the bands {listing(image.names)}")
    image.keep_within(open_beside(image, name, "the mask", scratch))


def open_beside(image: Raster, path: str, name: str, scratch: Path) -> Raster:
    """An image of codes on the same grid, such as a mask."""
    options = ReadOptions(pages="slices" if len(image.grid) == 3 else None)
    if not (reader := _raster_reader(File.at(path), options)):
        raise ValueError(f"{name}, {path}, is no image")
    image.check_grid(codes := reader(options, scratch, is_mask=True), name)
    return codes


def _raster_reader(file: File, options: ReadOptions) -> Callable[..., Raster] | None:
    """What opens an image, given the options and a scratch folder; None for anything else."""
    if file.suffix in _RASTERS:
        return partial(_RASTERS[file.suffix], _path(file))
    if file.is_zarr():
        return partial(Cube, zarr_store(file), is_zarr=True) if is_cube(file, options) else None
    found = (
        file.local
        and file.suffix not in _ARRAYS
        and not file.compression
        and find_driver(file.local)
    )
    return partial(Scene, found[0], driver=found[1]) if found else None


def _open(files: list[File], options: ReadOptions, scratch: Path) -> Source[Any]:
    first = files[0]
    if reader := _raster_reader(first, options):
        return _stacked(reader(options, scratch), files, options, scratch)
    for file in files:
        if len(files) > 1 and file.suffix in (*_RASTERS, *_ARRAYS, ".zarr"):
            raise ValueError(f"only tables, or only images, are read together; got {file.name}")
    if first.suffix == ".npy":
        return StoredArray(File.at(_path(first)), options)
    if first.suffix == ".h5ad":
        return AnnData(_path(first), options, scratch)
    if first.is_zarr():
        return StoredArray(first, options)
    parquet = {file.is_parquet() for file in files}
    if len(parquet) > 1:
        raise ValueError("the files are partly Parquet and partly not; choose one kind by a glob")
    return ParquetTable(files, options) if parquet.pop() else TextTable(files, options, scratch)


def _stacked(first: Raster, files: list[File], options: ReadOptions, scratch: Path) -> Raster:
    images = [first]
    for file in files[1:]:
        if not (reader := _raster_reader(file, options)):
            raise ValueError(f"only tables, or only images, are read together; got {file.name}")
        images.append(reader(options, scratch))
        first.check_grid(images[-1], file.name, files[0].name)
    return Stack(images, [file.path for file in files]) if files[1:] else first


def _path(file: File) -> Path:
    if file.local is None:
        raise ValueError(f"only tables and Zarr are read at a URL; download {file} first")
    return file.local
