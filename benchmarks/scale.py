"""Beyond one process: rows, chunks, workers and data larger than memory."""

import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import dask.array as da
import dask.dataframe as dd
import numpy as np
import psutil
from datasets import blobs
from distributed import wait
from harness import heading, row, run, seconds, workers
from speed import one_pass

from dfcm import FuzzyCMeans
from dfcm.engine import open_rows
from dfcm.models import Euclidean

CENTERS = np.random.default_rng(0).uniform(-10, 10, (32, 16))


def lazy_blobs(n, chunk, seed, c=8, deviation=1):
    rng = da.random.default_rng(seed)
    classes = rng.integers(0, c, size=(n, 1), chunks=(chunk, 1))
    noise = rng.standard_normal((n, 16), chunks=(chunk, 16))
    return da.map_blocks(lambda x, k: deviation * x + CENTERS[k[:, 0]], noise, classes, dtype=float)


def rows(seed):
    """Fits of 4 features and 8 clusters, on threads"""
    heading("Rows", "Seconds", "Passes", "Time per row / the first")
    X, first = blobs(10**8, 4, 8, seed)[0], None
    for n in 10**7, 3 * 10**7, 10**8:
        took, model = seconds(partial(FuzzyCMeans(8, random_state=seed).fit, X[:n]), 3)
        first = first or took / n
        row(f"{n:,}", took, model.n_iter_, took / n / first)


def chunks(seed):
    """A pass over tiny chunks on two workers, against a task for each chunk"""
    heading("Chunks", "dfcm, ms", "map_blocks, ms", "Ratio")
    model = Euclidean(CENTERS[:8], 2.0)
    with workers(2):
        for count in 2, 128, 1024:
            wait(X := lazy_blobs(100 * count, 100, seed).persist())
            with open_rows(X) as held:
                ours = one_pass(held, model.centers)
            each = X.map_blocks(
                lambda x: model.totals(x, None).sums.reshape(1, -1), chunks=(1, 256), meta=CENTERS
            )
            theirs = seconds(each.sum(axis=0).compute, 3)[0]
            row(count, ours * 1e3, theirs * 1e3, ours / theirs)


def speedup(seed):
    """Ten passes over 16,000,000 x 16 with 32 clusters"""
    heading("Workers", "Seconds", "Speed-up")
    first = None
    for n in 1, 2:
        with workers(n):
            wait(X := lazy_blobs(16 * 10**6, 250_000, seed, c=32).persist())
            fit = partial(FuzzyCMeans(32, init=CENTERS + 1, max_iter=10, tol=0).fit, X)
            fit()
            took = seconds(fit, 8)[0]
        first = first or took
        row(n, took, first / took)


def beyond_memory(seed):
    """dfcm fit, from file to results, on two workers of 800 MB"""
    heading("Format", "Data / workers' memory", "Seconds", "Workers restarted", "Client's peak, MB")
    for form in "zarr", "parquet":
        for times in 1, 4:
            with TemporaryDirectory() as folder:
                path, X = (
                    Path(folder, f"data.{form}"),
                    lazy_blobs(times * 12_500_000, 200_000, seed),
                )
                if form == "zarr":
                    X.to_zarr(path)
                else:
                    dd.from_dask_array(X, [f"x{j}" for j in range(16)]).to_parquet(
                        path, write_index=False
                    )
                with workers(2, memory_limit="800MB") as client:
                    before = set(client.nthreads())
                    words = [
                        "fit",
                        path,
                        "-c8",
                        "-o",
                        Path(folder, "out"),
                        "--scheduler",
                        client.scheduler.address,
                    ]
                    took, peak = seconds(partial(peak_of, words))
                    row(form, X.nbytes / 1.6e9, took, len(before - set(client.nthreads())), peak)


def overlapping(seed):
    """Overlapping clusters, 4,000,000 x 16, that two workers read from Zarr on each pass"""
    heading("tol", "Seconds", "Passes")
    with TemporaryDirectory() as folder:
        lazy_blobs(4_000_000, 125_000, seed, deviation=14).to_zarr(folder)
        with workers(2), patch("dfcm.engine.lazy.MEMORY_SHARE", 0):  # as if beyond their memory
            for tol in "auto", 1e-4:
                fit = FuzzyCMeans(12, tol=tol, random_state=seed).fit
                fit(da.from_zarr(folder)[:250_000])
                took, model = seconds(partial(fit, da.from_zarr(folder)))
                row(tol, took, model.n_iter_)


def peak_of(words):
    """Run the command line, and return its largest resident size in MB."""
    process, peak = (
        psutil.Popen([sys.executable, "-m", "dfcm", *words], stdout=subprocess.DEVNULL),
        0,
    )
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, words)
    return peak / 1e6


if __name__ == "__main__":
    run(__doc__, rows, chunks, speedup, overlapping, beyond_memory)
