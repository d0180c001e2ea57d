"""Compiled code on disk, when the disk or another process lets it down."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from hosts import PATIENCE

from dfcm.kernels.jit import kernel

pytestmark = pytest.mark.slow

SINGLE, DOUBLE = np.float32([1, 2]), np.float64([3, 4])


def last(values):
    return values[-1] + 0.5


def compiles(values):
    """Whether a new process would compile. Either way it gets the right answer."""
    function = kernel(last)
    assert function(values) == values[-1] + 0.5
    return not function._dispatcher.stats.cache_hits


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return lambda suffix="": sorted(path for path in tmp_path.rglob(f"*{suffix}") if path.is_file())


def flipped(data):
    at = data.index(b"\x7fELF") + 100 if b"\x7fELF" in data else len(data) // 2
    return data[:at] + bytes(byte ^ 0xFF for byte in data[at : at + 8]) + data[at + 8 :]


@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:40], lambda data: bytes(len(data)), flipped]
)
def test_a_damaged_file_is_written_again(files, suffix, damage):
    assert compiles(DOUBLE)
    (path,) = files(suffix)
    path.write_bytes(damage(path.read_bytes()))
    assert compiles(DOUBLE)
    assert not compiles(DOUBLE)


def test_a_full_disk(files):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in 0, 2000:  # for nothing, and for the index only
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            compiled = compiles(DOUBLE)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert compiled
    assert compiles(DOUBLE)
    assert not compiles(DOUBLE)


def in_another_process(values, folder, **environment):
    code = f"import numpy as np, {__name__} as t; print(t.compiles(np.{values.dtype}([1, 2])))"
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    environment |= {"NUMBA_CACHE_DIR": str(folder), "PYTHONPATH": path}
    command = sys.executable, "-c", code
    return b"True" in subprocess.check_output(
        command, env=os.environ | environment, timeout=PATIENCE
    )


@pytest.mark.parametrize(
    ("values", "environment"),
    [(SINGLE, {}), (DOUBLE, {"NUMBA_CPU_NAME": "generic"})],
    ids=["another signature", "another CPU"],
)
def test_two_writers_at_once(files, tmp_path, values, environment):
    """Each finds the cache empty. One is the last to write an index, the other to write code."""
    assert compiles(DOUBLE)
    first = {path: path.read_bytes() for path in files()}
    (code,) = files(".nbc")
    for path in first:
        path.unlink()
    assert in_another_process(values, tmp_path, **environment)
    (theirs,) = files(".nbc")
    their_code = theirs.read_bytes()
    for path, data in first.items():
        path.write_bytes(data)
    theirs.write_bytes(their_code)
    assert code.read_bytes() == first[code]
    assert not compiles(DOUBLE)
    assert not in_another_process(values, tmp_path, **environment)

    code.write_bytes(their_code)  # even under this name, their code is not loaded
    assert compiles(DOUBLE)
