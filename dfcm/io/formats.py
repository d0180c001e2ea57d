"""From a path, folder or glob to its files and the reader for them."""

from __future__ import annotations

import errno
import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dfcm.io.images import GeoTiff, Nifti, Photograph, Raster
from dfcm.io.matrices import Matrix
from dfcm.io.parquet import ParquetTable
from dfcm.io.source import ReadOptions, Source
from dfcm.io.text import WORKBOOKS, TextTable

_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data")
_PARQUET = (".parquet", ".parq", ".pq")
_RASTERS: dict[str, type[Raster]] = {
    **dict.fromkeys((".png", ".jpg", ".jpeg"), Photograph),
    **dict.fromkeys((".tif", ".tiff"), GeoTiff),
    ".nii": Nifti,
}
_TEXT_ONLY = ("encoding", "delimiter", "header", "skip_rows", "sheet")


def find_files(data: str | os.PathLike[str]) -> list[Path]:
    """The files of an input, in natural order (part2 before part10). A Zarr store is one."""
    path = Path(data).absolute()
    if path.is_file() or _is_zarr(path):
        return [path]
    if path.is_dir():
        files = _tables_in(path)
        if not files:
            raise ValueError(f"{data} holds no text, workbook or Parquet table")
    elif path.exists():
        raise ValueError(f"{data} is a pipe or a device; save it as a file, which is read twice")
    else:
        matches = glob.glob(os.fspath(data), recursive=True)
        files = [Path(match).absolute() for match in matches if os.path.isfile(match)]
        if not files:
            raise FileNotFoundError(errno.ENOENT, "No such file", os.fspath(data))
    return sorted(files, key=_natural_order)


def size_on_disk(files: Sequence[Path]) -> int:
    return sum(f.stat().st_size for path in files for f in (path, *path.rglob("*")))


def open_source(files: list[Path], options: ReadOptions, scratch: Path) -> Source[Any]:
    first, suffixes = files[0], {_suffix(path) for path in files}
    source: Source[Any]
    if len(files) > 1 and suffixes & {*_RASTERS, ".npy"}:
        raise ValueError(f"images and arrays are read one at a time; got {len(files)} files")
    if first.is_dir() or suffixes == {".npy"}:
        source = Matrix(first, options)
    elif _suffix(first) in _RASTERS:
        source = _open_raster(first, options)
    elif suffixes <= {*_PARQUET}:
        source = ParquetTable(files, options, Path(os.path.commonpath([f.parent for f in files])))
    elif suffixes & {*_PARQUET}:
        raise ValueError("the files are partly Parquet and partly not; choose one kind by a glob")
    else:
        source = TextTable(files, options, scratch)

    for name in () if isinstance(source, TextTable) else _TEXT_ONLY:
        if getattr(options, name) not in (getattr(ReadOptions, name), []):
            raise ValueError(f"--{name.replace('_', '-')} is for text tables and workbooks")
    if options.mask is not None:
        if not isinstance(source, Raster):
            raise ValueError("--mask is for images")
        source.keep_within(_open_raster(Path(options.mask).absolute(), ReadOptions()))
    return source


def _open_raster(path: Path, options: ReadOptions) -> Raster:
    if _suffix(path) not in _RASTERS:
        raise ValueError(f"{path} is not a PNG, JPEG, TIFF or NIfTI image")
    return _RASTERS[_suffix(path)](path, options)


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _is_zarr(path: Path) -> bool:
    return any((path / name).exists() for name in ("zarr.json", ".zarray", ".zgroup"))


def _tables_in(folder: Path) -> list[Path]:
    """Subfolders count only when they are partitions, named like year=2024."""
    files = []
    for path in folder.iterdir():
        if path.name.startswith((".", "_", "~$")):
            continue
        if path.is_dir():
            files += _tables_in(path) if "=" in path.name else []
        elif _suffix(path) in (*_TEXT, *WORKBOOKS, *_PARQUET):
            files.append(path)
    return files


def _natural_order(path: Path) -> list[Any]:
    pieces = re.split("([0-9]+)", str(path))
    return [(int(piece), piece) if i % 2 else piece for i, piece in enumerate(pieces)]
