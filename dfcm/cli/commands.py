"""fit, predict and demo: each joins reading, an estimator and writing."""

from __future__ import annotations

import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

import dfcm
from dfcm import io
from dfcm.atomic import local_path
from dfcm.cli.parser import METHODS, MODEL_FLAGS, build_parser, flag
from dfcm.cli.summary import summarize
from dfcm.cli.wording import errors_with_flags, fit_warnings
from dfcm.deploy import connect
from dfcm.engine.memory import fits_in_memory
from dfcm.io.files import File, Found, find_files
from dfcm.io.folder import OutputFolder, output_folder
from dfcm.io.results import read_centers

_FIT_RESULTS = ("centers.csv", "model.json", "report.html")
_READING = (
    "columns",
    "exclude",
    "mask",
    "na",
    "header",
    "delimiter",
    "decimal",
    "encoding",
    "sheet",
    "pages",
    "keep_fill_codes",
    "keep_background",
)


def fit(args: Namespace, *, picture: str | None = None, **reading: Any) -> None:
    model = _estimator(args)
    start = [model.init] if isinstance(model.init, str) and "." in model.init else []
    if not start:
        with errors_with_flags():
            model._check_parameters()  # before a long read, not after it
    own = [*_FIT_RESULTS, *filter(None, [picture])]
    with _opened(args, own, start, **reading) as (data, folder):
        preprocessing = io.prepare(data, args.scale, args.log, args.keep_flat_rows)
        if start:
            centers = read_centers(data, model.init, preprocessing)
            model.set_params(init=centers, n_clusters=args.clusters or len(centers))
        X = data.to_array(preprocessing)
        with errors_with_flags(), warnings.catch_warnings():  # the summary prints them
            warnings.simplefilter("ignore", dfcm.ClusteringWarning)
            warnings.simplefilter("ignore", ConvergenceWarning)
            model.set_params(checkpoint=folder.checkpoint).fit(X)
        del X  # writing needs the room
        model.set_params(checkpoint=None, verbose=False)
        model.preprocessing_ = preprocessing
        model.feature_names_in_ = np.array(data.features, dtype=object)

        written = io.write_memberships(data, model, folder.drafts)
        io.write_centers(data, model, folder.drafts / "centers.csv")
        model.save(folder.drafts / "model.json")
        _write_report(args, data, model, written, folder.drafts / "report.html")
        if picture:
            dfcm.plot.segmentation(written.image, written.original).savefig(folder.drafts / picture)
        results = [*data.source.results, *own]
        folder.publish(results)
        if all(finding.code != "not_converged" for finding in model.findings_):
            folder.checkpoint.unlink(missing_ok=True)  # or else a higher --max-iter goes on from it
    summarize(args, data, model, written, results)


def predict(args: Namespace) -> None:
    path = local_path(args.model)
    path = path / "model.json" if path.is_dir() else path
    model = dfcm.load(path)
    with _opened(args, [], [path], model=model) as (data, folder):
        written = io.write_memberships(data, model, folder.drafts)
        folder.publish(data.source.results)
    summarize(args, data, model, written, data.source.results)


def demo(args: Namespace) -> None:
    photograph = resources.files("sklearn.datasets.images") / "china.jpg"
    print("Segmenting a photograph into 6 colours on two local workers", file=sys.stderr)
    print("The first run after installing also compiles, which takes a while", file=sys.stderr)
    words = ["fit", str(photograph), "-c6", "-m2", "--cluster=local", "--progress"]
    fit_args = build_parser().parse_args([*words, f"--out={args.out}", *["--json"] * args.json])
    fit(fit_args, picture="segmentation.png", part_bytes=1 << 20)


def _estimator(args: Namespace) -> Any:
    model = getattr(dfcm, METHODS[args.method])(
        n_clusters="auto" if args.clusters is None else args.clusters,
        random_state=args.seed,
        verbose=args.progress,
    )
    given = {name: value for name, value in vars(args).items() if name in MODEL_FLAGS}
    for name in given.keys() - model.get_params().keys():
        raise ValueError(f"{flag(name)} is no option of --method {args.method}")
    return model.set_params(**given)


@contextmanager
def _opened(
    args: Namespace, results: Sequence[str], inputs: Sequence[Path | str], **reading: Any
) -> Iterator[tuple[io.Dataset, OutputFolder]]:
    """The data, read where it will be computed on, and a folder that is safe to write to."""
    found = find_files(args.data)
    reading |= {name: getattr(args, name) for name in _READING}
    reading["skip_rows"] = tuple(line for span in args.skip_rows for line in span)
    paths = [*found.local, *map(Path, filter(None, [*inputs, args.mask]))]
    with output_folder(args.out, paths, fitting=args.command == "fit") as folder:
        folder.check(results)
        with _cluster(args, found):
            data = io.read(args.data, scratch=folder.drafts, verbose=args.progress, **reading)
            folder.check(data.source.results)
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


def _write_report(
    args: Namespace, data: io.Dataset, model: Any, written: io.Written, path: Path
) -> None:
    from dfcm.report import render

    page = render(
        model,
        written.sample,
        title=File.at(args.data).name,
        n_rows=data.n_rows - written.n_empty,
        notes=[*data.notes, *written.notes],
        findings=fit_warnings(data, model),
        image=written.image,
        original=written.original,
    )
    path.write_text(page, encoding="utf-8", errors="replace")
