"""Small files that describe huge inputs, each read by a process with capped memory and time."""

import gzip
import re
import resource
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import rasterio
import zarr
from PIL import Image
from rasters import PLACE, save, scene

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits"),
]
MEMORY = {resource.RLIMIT_AS: 3 << 30}

REFUSALS = """
import sys
from dfcm.cli import main
sys.exit(any([main(["fit", name, "-c2", "-oout"]) != 1 for name in sys.argv[1:]]))
"""
PEAK = """
import sys
from dfcm import FuzzyCMeans, io
def peak():
    return next(int(line.split()[1]) << 10 for line in open("/proc/self/status") if "VmHWM" in line)
model = FuzzyCMeans(4, init=[[0], [80], [160], [240]]).fit([[0], [80], [160], [240]])
model.assign(io.read("small.png").to_numpy())
before = peak()
print(*io.write_memberships(io.read("large.png", part_bytes=1 << 20), model, "out").sizes)
print(peak() - before)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Each thread takes address space of its own.
    for name in "DASK_NUM_WORKERS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS":
        monkeypatch.setenv(name, "2")


def python(*words, limits=MEMORY):
    def limit():
        for kind, value in limits.items():
            resource.setrlimit(kind, (value, value))

    command = [sys.executable, *words]
    return subprocess.run(command, preexec_fn=limit, capture_output=True, text=True, timeout=120)


def far_note(path):
    book = openpyxl.Workbook()
    book.active.append([1, 2])
    book.active["ALK100000"] = "note"
    book.save(path)


def far_cell_in_ods(path):
    space = "urn:oasis:names:tc:opendocument:xmlns"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(
            "content.xml",
            f'<t:table xmlns:t="{space}:table:1.0" xmlns:o="{space}:office:1.0">'
            '<t:table-row t:number-rows-repeated="99999"/><t:table-row>'
            '<t:table-cell t:number-columns-repeated="998"/><t:table-cell o:value-type="float"/>'
            "</t:table-row></t:table>",
        )


def zipped(*blocks):
    def write(path):
        with gzip.open(path, "wb", compresslevel=1) as file:
            file.writelines(blocks)

    return write


def sparse_tiff(path):
    tiles = {"tiled": True, "blockxsize": 8192, "blockysize": 8192, "sparse_ok": True}
    rasterio.open(path, "w", "GTiff", 10**6, 10**6, 1, dtype="uint8", **tiles, **PLACE).close()


def empty_zarr(shape, chunks):
    return lambda path: zarr.create_array(path, shape=shape, chunks=chunks, dtype="f4")


ONES = b"1," * (1 << 19)
BEYOND_LIMITS = {
    "note.xlsx": (far_note, "row 100,000 and column 999, and the limit is 10,000,000"),
    "far.ods": (far_cell_in_ods, "row 100,000 and column 999, and the limit is 10,000,000"),
    "line.csv.gz": (zipped(*[ONES] * 40), "limit of 32 MiB"),
    "later.csv.gz": (zipped(b"1,2\n" * 999_999, *[ONES] * 40), "limit of 32 MiB"),
    "wide.csv.gz": (zipped(*[ONES] * 4), "columns, and the limit is 1,000,000"),
    "wider-than-memory.csv.gz": (zipped(b"1," * 999_000), "more than is free"),
    "huge.png": (lambda path: Image.new("1", (18_000, 18_000)).save(path), "is 300,000,000"),
    "sparse.tif": (sparse_tiff, "limit is 100,000,000,000"),
    "long.zarr": (empty_zarr((10**13, 2), (10**6, 2)), "limit is 100,000,000,000"),
    "one-chunk.zarr": (empty_zarr((10**10, 2), (10**10, 2)), "more than is free"),
}


def test_each_limit_is_refused_in_one_line():
    for name, (write, _) in BEYOND_LIMITS.items():
        write(name)
    result = python("-c", REFUSALS, *BEYOND_LIMITS)
    assert result.returncode == 0, result.stderr
    lines = result.stderr.splitlines()
    for line, (name, (_, limit)) in zip(lines, BEYOND_LIMITS.items(), strict=True):
        assert name in line
        assert limit in line


def test_a_photographs_memberships_are_never_held_whole():
    stripes = np.repeat(np.arange(4, dtype=np.uint8) * 80, 1000)
    Image.fromarray(np.tile(stripes, (4000, 1))).save("large.png")
    Image.fromarray(stripes[None]).save("small.png")
    sizes, grown = python("-c", PEAK).stdout.splitlines()
    assert sizes.split() == ["4000000"] * 4
    assert int(grown) < 4 * 4 * 4000**2


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.parquet", "t.png", "t.tif"])
def test_a_file_that_may_not_grow_is_named(name):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(9000, 2)), columns=["x", "y"])
    bands = np.tile(scene(), (1, 6, 6)) + np.random.default_rng(0).integers(99, size=(3, 180, 180))
    {
        "t.parquet": frame.to_parquet,
        "t.png": Image.fromarray((bands[0] // 12).astype(np.uint8)).save,
        "t.tif": lambda name: save(name, bands.astype(np.uint16)),
    }.get(name, frame.to_csv)(name)
    limits = {resource.RLIMIT_FSIZE: 100_000}
    (line,) = python("-m", "dfcm", "fit", name, "-c2", "-oout", limits=limits).stderr.splitlines()
    assert line.startswith("dfcm: error: File too large: ")
    assert re.search(r"/out(/\w+\.\w+)?$", line)
