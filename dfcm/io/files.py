"""The files behind a path, folder, glob or URL, on any file system that fsspec knows."""

from __future__ import annotations

import errno
import glob
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple
from urllib.parse import unquote
from zipfile import ZipFile

import fsspec
import pyarrow as pa
from fsspec.compression import compr
from fsspec.implementations.local import LocalFileSystem

from dfcm.atomic import without_secrets
from dfcm.text import natural_order

TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_PARQUET = (".parquet", ".parq", ".pq")
TABLES = (*TEXT, *WORKBOOKS, *_PARQUET)
SCENES = (".tif", ".tiff", ".jp2", ".nii")  # the images that a folder may hold as bands
_NULL = "__HIVE_DEFAULT_PARTITION__"
# Metadata as Spark and pandas mark it, a data set's or a Landsat scene's papers, and
# the results of earlier runs.
_NO_DATA = re.compile(
    r"(?i)_.*|(readme|licen[cs]e)(\..*)?|L[COTEM]\w+_(MTL|ANG|GCP|VER)\.txt"
    r"|memberships\.(\w+|nii\.gz)|(labels|bias_field|corrected)\.(tif|nii\.gz)|(centers|cores)\.csv"
)
# Their folders keep the files of deleted rows, and only their own logs say which are current.
_TABLE_FORMATS = {
    "a Delta Lake": "_delta_log",
    "a Hudi": ".hoodie",
    "an Iceberg": "metadata/*.metadata.json",
}


def _only_member(stream: IO[bytes]) -> IO[bytes]:
    archive = ZipFile(stream)
    names = [n for n in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", n)]
    if len(names) != 1:
        raise ValueError(f"it holds {len(names)} files; unzip it, and name the folder or one file")
    return archive.open(names[0])


_CODECS = {
    ".gz": compr["gzip"],
    ".bz2": compr["bz2"],
    ".xz": compr["xz"],
    ".zip": _only_member,
    ".zst": lambda stream: pa.CompressedInputStream(stream, "zstd"),
}


@dataclass(frozen=True)
class File:
    """A file or folder. `partition` holds what folders named like year=2024 say of its rows."""

    fs: Any
    path: str
    partition: tuple[tuple[str, str | None], ...] = ()

    @classmethod
    def at(cls, place: str | os.PathLike[str]) -> File:
        if "://" in os.fspath(place):
            return cls(*fsspec.url_to_fs(os.fspath(place)))
        return cls(LocalFileSystem(), Path(place).absolute().as_posix())

    def __str__(self) -> str:
        return self.path if self.local else without_secrets(self.fs.unstrip_protocol(self.path))

    def __truediv__(self, name: str) -> File:
        return replace(self, path=f"{self.path.rstrip('/')}/{name}")

    @property
    def parent(self) -> File:
        return File(self.fs, self.path.rstrip("/").rpartition("/")[0])

    @property
    def local(self) -> Path | None:
        return Path(self.path) if isinstance(self.fs, LocalFileSystem) else None

    @property
    def name(self) -> str:
        return PurePosixPath(str(self)).name

    @property
    def compression(self) -> str:
        last = PurePosixPath(self.name).suffix.lower()
        return last if last in _CODECS else ""

    @property
    def suffix(self) -> str:
        """In lower case, and without that of a compression."""
        return PurePosixPath(self.name.lower().removesuffix(self.compression)).suffix

    def exists(self) -> bool:
        return bool(self.fs.exists(self.path))

    @contextmanager
    def unpacked(self) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            stream = stack.enter_context(self.fs.open(self.path))
            if self.compression:
                stream = stack.enter_context(_CODECS[self.compression](stream))
            yield stream

    def is_parquet(self) -> bool:
        """Hive and Spark write Parquet under names with no suffix."""
        if self.suffix in TABLES:
            return self.suffix in _PARQUET
        return bool(self.fs.cat_file(self.path, start=0, end=4) == b"PAR1")

    def is_zarr(self) -> bool:
        if self.suffix in TABLES or ("?" in self.path and not self.local):
            return False  # a web server may answer for whatever follows such a name
        return any((self / name).exists() for name in ("zarr.json", ".zarray", ".zgroup"))


Places = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


class Found(NamedTuple):
    root: File
    files: list[File]
    passed_over: list[File]
    place: File  # what to call the whole

    def names(self, files: list[File]) -> list[str]:
        return [file.path[len(self.root.path) :].strip("/") for file in files]

    @property
    def local(self) -> list[Path]:
        return [file.local for file in self.files if file.local]

    @property
    def size(self) -> int:
        return sum(file.fs.du(file.path) or 0 for file in self.files)


def find_files(data: Places) -> Found:
    """Each place's files in turn, in natural order (part2 before part10). A Zarr store is one."""
    found = list(map(_files_at, [data] if isinstance(data, str | os.PathLike) else data))
    if len(found) == 1:
        return found[0]
    if not found:
        raise ValueError("no file is named")
    files = [file for own in found for file in own.files]
    for file, count in Counter(map(str, files)).most_common(1):
        if count > 1:
            raise ValueError(f"{file} is named twice")
    root = found[0].root
    while "/" in root.path and not all(file.path.startswith(f"{root.path}/") for file in files):
        root = root.parent
    return Found(root, files, [file for own in found for file in own.passed_over], root)


def _files_at(data: str | os.PathLike[str]) -> Found:
    root = place = File.at(data)
    kind = _kind(root)
    if kind == "file" or root.is_zarr():
        return Found(root.parent, [root], [], place)
    if kind == "other":
        raise ValueError(f"{data} is a pipe or a device; save it as a file, which is read twice")
    if kind == "directory":
        files, passed_over = _tables_among(list(_walk(root, set())))
        if not files:
            raise ValueError(f"{root} holds no text, workbook or Parquet table, and no bands")
    else:
        files, passed_over = _matches(root, os.fspath(data))
        if not files:
            if root.local:
                raise FileNotFoundError(errno.ENOENT, "No such file", os.fspath(data))
            raise FileNotFoundError(errno.ENOENT, "No such file, or no access", str(root))
        pattern = os.fspath(data).rstrip("/")
        while glob.has_magic(pattern):
            root, pattern = root.parent, pattern.rpartition("/")[0]
    files = sorted((_with_partition(file, root) for file in files), key=_natural_order)
    if files[0].is_parquet():
        _refuse_table_formats(files)
    return Found(root, files, sorted(passed_over, key=_natural_order), place)


def _kind(file: File) -> str | None:
    try:
        kind: str = file.fs.info(file.path)["type"]
    except (FileNotFoundError, NotADirectoryError):
        return None
    # A web server gives a folder's index as a file.
    is_index = kind == "file" and not file.local and (file.path.endswith("/") or not file.suffix)
    return (
        "directory" if file.suffix == ".zarr" or (is_index and file.fs.isdir(file.path)) else kind
    )


def _matches(pattern: File, typed: str) -> tuple[list[File], list[File]]:
    """The files that match, and the tables in the folders that do; and the other files in those."""
    if "://" in typed:
        places = [File(pattern.fs, path) for path in pattern.fs.glob(pattern.path)]
    else:  # fsspec would not follow links, and would take a [ in the current folder for a pattern
        places = [File.at(path) for path in glob.glob(typed, recursive=True)]
    files, inside, seen = [], list[File](), set[str]()
    for place in places:
        if _kind(place) == "directory":
            inside += [] if "**" in pattern.path else _walk(place, seen)
        elif place.suffix or not place.name.startswith("_"):
            files.append(place)
    tables, others = _tables_among(inside)
    return files + tables, others


def _walk(folder: File, seen: set[str]) -> Iterator[File]:
    """Everything below a folder that is not hidden. `seen` keeps a link from doubling a folder."""
    place = os.path.realpath(folder.path) if folder.local else folder.path.rstrip("/")
    if place in seen:
        return
    seen.add(place)
    entries = (File(folder.fs, path) for path in folder.fs.ls(folder.path, detail=False))
    for entry in sorted(entries, key=lambda entry: (os.path.islink(entry.path), entry.path)):
        is_below = entry.path.rstrip("/").startswith(f"{folder.path.rstrip('/')}/")
        if not is_below or entry.name.startswith((".", "~$")):
            continue
        if (kind := _kind(entry)) == "directory" and not _NO_DATA.fullmatch(entry.name):
            yield from _walk(entry, seen)
        elif kind != "other":  # looking into a pipe would wait for ever
            yield entry


def _tables_among(files: list[File]) -> tuple[list[File], list[File]]:
    """The tables or else the bands, and the other files."""
    data = [file for file in files if not _NO_DATA.fullmatch(file.name)]
    tables = [file for file in data if file.suffix in (*TEXT, *WORKBOOKS) or file.is_parquet()]
    tables = tables or [file for file in data if file.suffix in SCENES]
    tables = tables or [file for file in data if not file.suffix]
    chosen = {file.path for file in tables}
    return tables, [file for file in files if file.path not in chosen]


def _with_partition(file: File, root: File) -> File:
    folders = file.parent.path[len(root.path) :].split("/")
    pairs = (map(unquote, name.split("=", 1)) for name in folders if "=" in name)
    return replace(file, partition=tuple((key, None if v == _NULL else v) for key, v in pairs))


def _refuse_table_formats(files: list[File]) -> None:
    """Look for a log in each folder above the files' partitions."""
    folders = {replace(f.parent, path=re.sub("(/[^/]*=[^/]*)*$", "", f.parent.path)) for f in files}
    for folder in list(folders):
        while "/" in folder.path.rpartition("://")[2].strip("/"):
            folders.add(folder := folder.parent)
    for folder, (name, log) in product(folders, _TABLE_FORMATS.items()):
        with suppress(PermissionError):
            if folder.fs.glob((folder / log).path) if "*" in log else (folder / log).exists():
                raise ValueError(
                    f"{folder} is {name} table, whose files also hold deleted rows; "
                    "export its current rows as plain Parquet"
                )


def _natural_order(file: File) -> list[Any]:
    return natural_order(file.path)
