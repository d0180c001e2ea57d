"""The command line's speed, as ratios to baselines that are timed in the same run.

python benchmarks/files.py [--megabytes 1000] [--folder DIR]
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.csv
from sklearn.datasets import load_iris

N_FEATURES, N_CLUSTERS = 10, 8


def seconds(*words, repeat=1):
    times = []
    for _ in range(repeat):
        start = time.perf_counter()
        subprocess.run([sys.executable, *map(str, words)], check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return min(times)


def write_blobs(path, megabytes):
    rng = np.random.default_rng(0)
    centers = 4 * rng.normal(size=(N_CLUSTERS, N_FEATURES))
    with path.open("wb") as file:
        while file.tell() < megabytes * 1e6:
            rows = rng.choice(centers, 100_000) + rng.normal(size=(100_000, N_FEATURES))
            table = pa.table({f"x{j}": column for j, column in enumerate(rows.round(6).T)})
            pa.csv.write_csv(table, file, pa.csv.WriteOptions(include_header=not file.tell()))


def bare_pyarrow(data, result, copy):
    """The time to read the input, plus the time to write a table equal to the result."""
    start = time.perf_counter()
    pa.csv.read_csv(data)
    reading = time.perf_counter() - start
    table = pa.csv.read_csv(result)
    start = time.perf_counter()
    pa.csv.write_csv(table, copy)
    return reading + time.perf_counter() - start


def show(what, ours, baseline, name, target):
    print(
        f"{what:<22}{ours:7.2f} s   {name:<24}{baseline:7.2f} s   "
        f"ratio {ours / baseline:.2f} (target {target})"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--folder", help="for about six times that much scratch data")
    args = parser.parse_args()

    with TemporaryDirectory(dir=args.folder) as name:
        folder = Path(name)
        baseline = seconds("-c", "import sklearn.cluster", repeat=5), "import sklearn.cluster"
        show("dfcm --help", seconds("-m", "dfcm", "--help", repeat=5), *baseline, 0.5)

        load_iris(as_frame=True).data.to_csv(folder / "iris.csv", index=False)
        iris = seconds("-m", "dfcm", "fit", folder / "iris.csv", "-c3", "-o", folder, repeat=5)
        show("Iris, file to report", iris, *baseline, 3)

        data, out = folder / "blobs.csv", folder / "blobs"
        write_blobs(data, args.megabytes)
        ours = seconds("-m", "dfcm", "fit", data, "-c", N_CLUSTERS, "-o", out, repeat=2)
        bare = min(bare_pyarrow(data, out / "memberships.csv", folder / "copy") for _ in range(2))
        show(f"{args.megabytes} MB of CSV", ours, bare, "pyarrow, read and write", 1.2)


if __name__ == "__main__":
    main()
