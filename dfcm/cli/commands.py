"""fit, predict and demo: each joins reading, an estimator and writing."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import resources
from pathlib import Path
from typing import Any

import dask.config
import numpy as np

import dfcm
from dfcm import io
from dfcm.cli import images
from dfcm.cli.continuing import going_on, without_preprocessing
from dfcm.cli.outcome import Outcome
from dfcm.cli.parser import METHODS, MODEL_FLAGS, all_or_some, flag, parse
from dfcm.cli.summary import summarize
from dfcm.cli.wording import errors_with_flags, medoid_notes
from dfcm.deploy import connect
from dfcm.engine.memory import KEEP_SETTING, fits_in_memory
from dfcm.imaging.segmenter import Options, Segmenter
from dfcm.inspection import drift
from dfcm.inspection.stability import stability_by_count
from dfcm.io.files import Found, find_files
from dfcm.io.folder import OutputFolder, output_folder
from dfcm.io.results import read_centers, result_files
from dfcm.models.dissimilarity import PRECOMPUTED
from dfcm.preprocessing import Preprocessing

_FIT_RESULTS = ("centers.csv", "model.json", "report.html")
_OF_ANY_NUMBERS = {"euclidean", "sqeuclidean", "l2", "manhattan", "cityblock", "l1", "chebyshev"}
_OF_ANY_NUMBERS |= {"minkowski", "seuclidean", "mahalanobis", "cosine"}
_READING = (
    "exclude",
    "mask",
    "mask_values",
    "variable",
    "na",
    "header",
    "delimiter",
    "decimal",
    "encoding",
    "sheet",
    "day_first",
    "layer",
    "obsm",
    "pages",
    "keep_fill_codes",
    "keep_background",
)


def fit(args: Namespace, *, picture: str | None = None, **reading: Any) -> None:
    init_file, earlier = _init_of(args)
    model = _estimator(args, earlier)
    if not init_file:
        with errors_with_flags():
            model._check_parameters()  # before a long read, not after it
    own = [*_FIT_RESULTS, picture] if picture else list(_FIT_RESULTS)
    options = images.options_of(args, earlier)
    reading |= _features_of(args, earlier) | {"training": args.training}

    with _opened(args, own, [init_file, args.training], options, **reading) as (data, folder):
        preprocessing = _prepare(args, data, model, init_file, earlier)
        model.set_params(checkpoint=folder.checkpoint)
        found = _fit_model(args, data, model, options, preprocessing)
        outcome = _write_fit(args, data, model, found, earlier, folder.drafts)
        if picture:
            image, original = outcome.written.image, outcome.written.original
            dfcm.plot.segmentation(image, original).savefig(folder.drafts / picture)
        results = [*result_files(data, args.core), *own]
        folder.publish(results)
        if all(finding.code != "not_converged" for finding in model.findings_):
            folder.checkpoint.unlink(missing_ok=True)  # or else a higher --max-iter goes on from it
    summarize(args, outcome, results)


def predict(args: Namespace) -> None:
    model = dfcm.load(path := _model_file(args.model))
    options = images.options_of(args, model)
    with _opened(args, [], [path], options, model=model, columns=args.columns) as (data, folder):
        found = images.assign_pixels(data, model, options)
        written = io.write_memberships(data, model, folder.drafts, args.core, found)
        outcome = Outcome(data, model, written, drift.drifted(model, written.sample))
        folder.publish(result_files(data, args.core))
    summarize(args, outcome, result_files(data, args.core))


def demo(args: Namespace) -> None:
    photograph = resources.files("sklearn.datasets.images") / "china.jpg"
    print("Segmenting a photograph into 6 colours on two local workers", file=sys.stderr)
    print("The first run after installing also compiles, which takes a while", file=sys.stderr)
    words = ["fit", str(photograph), "-c6", "-m2", "--cluster=local", "--progress"]
    fit_args = parse([*words, f"--out={args.out}"])
    fit_args.json = args.json
    fit(fit_args, picture="segmentation.png", part_bytes=1 << 20)


def _init_of(args: Namespace) -> tuple[str, Any]:
    """The file that --init names, if it names one, and the model in it, if it holds one."""
    init = _model_file(args.init) if "init" in args else ""
    earlier = dfcm.load(init) if init.lower().endswith(".json") else None
    if earlier and args.clusters not in (None, "auto", earlier.n_clusters_):
        raise ValueError(f"-c must be left out, or be the {earlier.n_clusters_} of {args.init}")
    return init if "." in init else "", earlier


def _features_of(args: Namespace, earlier: Any) -> dict[str, Any]:
    """The arguments of `io.read` that choose a fit's features."""
    if earlier:
        is_named = hasattr(earlier, "feature_names_in_")  # or else --columns finds its features
        return {"model": earlier, "columns": () if is_named else args.columns}
    replicates = all_or_some(args.replicates)
    return {"columns": args.columns, "categorical": args.categorical, "replicates": replicates}


def _prepare(
    args: Namespace, data: io.Dataset, model: Any, init_file: str, earlier: Any
) -> Preprocessing:
    """The preprocessing. The model gets the start in `init_file`, in the space that this makes."""
    if earlier:
        model.set_params(init=without_preprocessing(earlier))
        return going_on(args, data, earlier)
    scale = args.scale or (None if _bears_scaling(model) else "none")
    preprocessing = io.prepare(data, scale, all_or_some(args.log), args.keep_flat_rows)
    if init_file:
        centers = read_centers(data, args.init, preprocessing)
        model.set_params(init=centers, n_clusters=args.clusters or len(centers))
    return preprocessing


def _fit_model(
    args: Namespace, data: io.Dataset, model: Any, options: Options, preprocessing: Preprocessing
) -> Segmenter | None:
    """Fit it in place. An image whose pixels are not fitted one by one gives a `Segmenter`."""
    found = None
    if options or args.training:
        found = images.fit_pixels(args, data, model, options, preprocessing)
    else:
        X = data.to_array(preprocessing)
        with errors_with_flags():  # the summary prints the warnings
            model._fit_quietly(X, None)
    model.set_params(checkpoint=None, verbose=False)
    model.preprocessing_ = preprocessing
    model.feature_names_in_ = np.array(data.features, dtype=object)
    images.look_for_speckle(data, model, found)
    data.notes += medoid_notes(data, model)
    return found


def _write_fit(
    args: Namespace,
    data: io.Dataset,
    model: Any,
    found: Segmenter | None,
    earlier: Any,
    folder: Path,
) -> Outcome:
    written = io.write_memberships(data, model, folder, args.core, found)
    if found and found.options.smooth:  # which changes some labels
        model.cluster_sizes_ = written.sizes.astype(float)
    io.write_centers(data, model, folder / "centers.csv")
    model.quantiles_ = drift.quantiles(written.sample)
    model.save(folder / "model.json")
    drifted = drift.drifted(earlier, written.sample) if earlier else {}
    stabilities = [] if args.training else stability_by_count(model, written.rows)
    outcome = Outcome(data, model, written, drifted, stabilities)
    _write_report(args, outcome, folder / "report.html")
    return outcome


def _estimator(args: Namespace, earlier: Any) -> Any:
    usual = next((m for m, name in METHODS.items() if name == type(earlier).__name__), "fcm")
    model = getattr(dfcm, METHODS[method := args.method or usual])(
        n_clusters="auto" if args.clusters is None else args.clusters,
        random_state=args.seed,
        verbose=args.progress,
    )
    given = {name: value for name, value in vars(args).items() if name in MODEL_FLAGS}
    if foreign := [name for name in given if name not in model.get_params()]:
        raise ValueError(f"{flag(foreign[0])} is no option of --method {method}")
    if given.get("metric") == PRECOMPUTED:
        raise ValueError("--metric precomputed is for Python; here, name a distance between rows")
    return model.set_params(**given)


def _bears_scaling(model: Any) -> bool:
    """A metric for flags, counts or profiles would mean nothing on standardised columns."""
    return getattr(model, "metric", "euclidean") in _OF_ANY_NUMBERS


def _model_file(name: str) -> str:
    """A fit's folder stands for its model."""
    inside = os.path.join(name, "model.json")
    return inside if os.path.isfile(inside) else name


@contextmanager
def _opened(
    args: Namespace, results: Sequence[str], inputs: Sequence[str], options: Options, **reading: Any
) -> Iterator[tuple[io.Dataset, OutputFolder]]:
    """The data, read where it will be computed on, and a folder that is safe to write to."""
    found = find_files(args.data)
    reading |= {name: getattr(args, name) for name in _READING}
    reading["skip_rows"] = tuple(line for span in args.skip_rows for line in span)
    paths = [*found.local, *map(Path, filter(None, [*inputs, args.mask]))]
    with output_folder(args.out, paths, fitting=args.command == "fit") as folder:
        folder.check(results)
        is_bounded = options or reading.get("training")
        kept = {KEEP_SETTING: images.KEEP_BYTES} if is_bounded else {}
        with _cluster(args, found), dask.config.set(kept):
            data = io.read(args.data, scratch=folder.drafts, verbose=args.progress, **reading)
            folder.check(result_files(data, args.core))
            yield data, folder


def _cluster(args: Namespace, found: Found) -> Any:
    cluster = args.cluster
    if not (cluster or args.scheduler):
        # Threads are faster. Beyond memory, workers that keep to a limit and are replaced when
        # they die are worth their cost.
        if args.jobs is None and fits_in_memory(found.size):
            return nullcontext()
        cluster = "local"
    # Compiled here first, the kernels reach workers through the cache, where they share a disk.
    rows = np.random.default_rng(0).normal(np.arange(5000)[:, None] % 2 * 10)
    dfcm.FuzzyCMeans(2, random_state=0).fit(rows)
    jobs = 2 if args.jobs is None else args.jobs
    return connect(scheduler=args.scheduler, cluster=cluster, jobs=jobs)


def _write_report(args: Namespace, outcome: Outcome, path: Path) -> None:
    from dfcm.report import render

    data, written = outcome.data, outcome.written
    page = render(
        outcome.model,
        written.sample,
        title=data.place.name,
        n_rows=data.n_rows - written.n_empty,
        notes=outcome.notes,
        findings=outcome.warnings(fitted=True),
        image=written.image,
        original=written.original,
        times=data.times,
        min_membership=args.core,
        description=outcome.description,
        stabilities=outcome.stabilities,
    )
    path.write_text(page, encoding="utf-8", errors="replace")
