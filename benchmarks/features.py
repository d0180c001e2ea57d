"""Every feature through NumPy, a LocalCluster and the command, at a usual size and ten times that.

Each time is over that of a plain `FuzzyCMeans` fit, at the same size and by the same interface.
"""

import subprocess
import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import dask
import dask.array as da
import numpy as np
import pandas as pd
import tifffile
from datasets import patches, photograph
from harness import heading, row, run, seconds, workers

import dfcm
from dfcm import FuzzyCMeans, metrics

C = 6
METHODS = {
    "pso": dfcm.PSOFuzzyCMeans,
    "gath-geva": dfcm.GathGeva,
    "km-fcm": dfcm.KMFCM,
    "possibilistic": dfcm.PossibilisticFCM,
    "medoids": dfcm.FuzzyCMedoids,
    "multi-prototype": dfcm.MultiPrototypeFCM,
}


def fitted(kind, c, X):
    model = kind(c, random_state=0).fit(X)
    return dask.compute(model.labels_)


def streamed(X):
    model = FuzzyCMeans(C, random_state=0)
    for start in range(0, len(X), len(X) // 10):
        model.partial_fit(X[start : start + len(X) // 10])


def segmented(image, **options):
    return dask.compute(dfcm.segment(image, FuzzyCMeans(C), channel_axis=-1, **options).labels)


def command(flags, path):
    words = [*flags.format(folder=path.parent).split(), str(path)]
    out = path.parent / ("plain" if flags == f"fit -c {C}" else words[0])
    subprocess.run(
        [sys.executable, "-m", "dfcm", *words, "-o", out], capture_output=True, check=True
    )


def compare(features, inputs, save):
    """`features` maps a name to a function of the input, and to the command's flags."""
    times = {}
    for size, X in inputs.items():
        for interface in "NumPy", "Dask", "command":
            cluster = workers(2) if interface == "Dask" else nullcontext()
            with cluster, TemporaryDirectory() as folder:
                given = X
                if interface == "Dask":
                    given = da.from_array(X, (len(X) // 4, *X.shape[1:])).persist()
                elif interface == "command":
                    given = save(X, Path(folder))
                for name, (function, flags) in features.items():
                    work = flags and partial(command, flags) if interface == "command" else function
                    if work and interface != "command" and "automatic" not in name:
                        work(given[: len(given) // 10])  # loads the kernels
                    found = work and seconds(partial(work, given), 0.3)[0]
                    times.setdefault(name, {})[f"{interface}, {size}"] = found
    (plain, first), *others = times.items()
    heading("", *first)
    row(f"{plain}, seconds", *first.values())
    for name, own in others:
        row(name, *(own[key] / first[key] if own[key] else "" for key in first))


def tables(seed):
    """Grey patches of 3 x 3 pixels, in 6 clusters"""
    X = np.random.default_rng(seed).permutation(patches(3, grey=True))[:500_000]
    model = FuzzyCMeans(C, random_state=0).fit(X[:5000])
    features = {"FuzzyCMeans": (partial(fitted, FuzzyCMeans, C), f"fit -c {C}")}
    for method, kind in METHODS.items():
        features[kind.__name__] = partial(fitted, kind, C), f"fit -c {C} --method {method}"
    for kind in FuzzyCMeans, *[*METHODS.values()][1:]:
        features[f"{kind.__name__}, automatic count"] = partial(fitted, kind, "auto"), None
    features |= {
        "init=fitted": (FuzzyCMeans(init=model).fit, "fit --init {folder}/plain"),
        "partial_fit in 10 batches": (streamed, None),
        "predict": (lambda X: dask.compute(model.predict_proba(X)), "predict {folder}/plain"),
        "evidence": (partial(dfcm.evidence, model), None),
        "describe": (partial(dfcm.describe, model), None),
        "stability": (partial(dfcm.stability, model), None),
        "overlap": (partial(metrics.overlap, model), None),
        "core_rows": (partial(metrics.core_rows, model), f"fit --core 0.5 -c {C}"),
    }

    def save(X, folder):
        pd.DataFrame(X).add_prefix("x").to_parquet(path := folder / "t.parquet")
        return path

    compare(features, {"50,000": X[:50_000], "500,000": X}, save)


def images(seed):
    """A noisy photograph of 3 bands, in 6 clusters"""
    clean = np.tile(photograph("flower").reshape(427, 640, 3), (10, 1, 1))
    image = np.random.default_rng(seed).normal(clean + 50.0, 8).astype(np.float32)
    features = {"segment": (segmented, f"fit -c {C}")}
    for name, value in ("spatial", True), ("bias_field", True), ("smooth", 1):
        flag = f"--{name.replace('_', '-')}" + " 1" * (name == "smooth")
        features[name] = partial(segmented, **{name: value}), f"fit {flag} -c {C}"

    def save(image, folder):
        tifffile.imwrite(path := folder / "i.tif", image, photometric="rgb")
        return path

    compare(features, {"0.27 MP": image[:427], "2.7 MP": image}, save)


if __name__ == "__main__":
    run(__doc__, tables, images)
