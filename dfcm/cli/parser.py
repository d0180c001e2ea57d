"""The commands and their flags."""

from __future__ import annotations

import re
import sys
from argparse import (
    SUPPRESS,
    ArgumentParser,
    ArgumentTypeError,
    BooleanOptionalAction,
    Namespace,
    RawDescriptionHelpFormatter,
)
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from dfcm import __version__
from dfcm.deploy import CLUSTERS
from dfcm.preprocessing import SCALES

METHODS = {
    "fcm": "FuzzyCMeans",
    "pso": "PSOFuzzyCMeans",
    "km-fcm": "KMFCM",
    "gath-geva": "GathGeva",
    "possibilistic": "PossibilisticFCM",
    "medoids": "FuzzyCMedoids",
    "multi-prototype": "MultiPrototypeFCM",
}
_DATA = "an array, tables, or images on one grid: as files, folders, globs or URLs"
_EXAMPLES = """

examples:
  dfcm fit customers.csv --log income spend -o segments
  dfcm fit genes.tsv -c 12 --scale rows --core -o profiles
  dfcm fit t1.nii.gz --mask brain.nii.gz -c 3 --spatial --bias-field -o tissues"""
_SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}


def _number_or(kind: Callable[[str], float], **words: object) -> Callable[[str], object]:
    def parse(text: str) -> object:
        try:
            return words[text] if text in words else kind(text)
        except ValueError:
            number = "a whole number" if kind is int else "a number"
            raise ArgumentTypeError(f"give {' or '.join([number, *words])}; got {text!r}") from None

    return parse


def _membership(text: str) -> float:
    value: Any = _number_or(float)(text)
    if not 0 <= value <= 1:
        raise ArgumentTypeError(f"give a membership from 0 to 1; got {text!r}")
    return float(value)


def _span(text: str) -> range:
    match = re.fullmatch(r"([0-9]+)(?:-([0-9]+))?", text)
    span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else None
    if not span or span.start < 1:
        raise ArgumentTypeError(f"give a number from 1 or a range such as 2-10; got {text!r}")
    return span


def _keywords(text: str) -> dict[str, object]:
    name, _, value = text.partition("=")
    return {name: _number_or(float)(value)}


def _count(text: str) -> object:
    return _span(text) if "-" in text[1:] else _number_or(int, auto="auto")(text)


Flags = dict[str, dict[str, Any]]

# Each flag sets the estimator's parameter of the same name, and only when it is given.
_COMMON: Flags = {
    "m": {"type": _number_or(float, auto="auto"), "help": "the fuzzifier: above 1, or auto"},
    "init": {"help": "a model.json to go on from, a table of centres, or k-means++"},
    "metric": {"help": "euclidean or cosine; medoids: any of SciPy's, such as manhattan"},
    "noise": {
        "type": _number_or(float, auto="auto"),
        "metavar": "DISTANCE",
        "help": "add a noise cluster at this distance after scaling, or auto",
    },
}
_EFFORT: Flags = {
    "n_subsets": {
        "type": _number_or(int, auto="auto"),
        "metavar": "N",
        "help": "random subsets that are clustered for the start",
    },
    "subset_size": {
        "type": _number_or(int, auto="auto", all=None),
        "metavar": "ROWS",
        "help": "rows in each subset; all covers every row",
    },
    "max_iter": {"type": int, "metavar": "N", "help": "most passes over the rows"},
    "tol": {
        "type": _number_or(float, auto="auto"),
        "help": "stop when no centre moves more than this share of the spread, or auto",
    },
}
_OF_ONE_METHOD: Flags = {
    "variant": {"help": "pso: improved or basic"},
    "n_particles": {"type": int, "metavar": "N", "help": "pso: size of the swarm"},
    "swarm_iter": {"type": int, "metavar": "N", "help": "pso: steps of the swarm"},
    "search": {"help": "pso: search on subsets or on all rows"},
    "refine": {"action": BooleanOptionalAction, "help": "pso: refine the swarm's best with FCM"},
    "distance": {"help": "km-fcm: gustafson-kessel or log-determinant"},
    "criterion": {"help": "km-fcm: information or gd, to choose the count"},
    "covariance_type": {
        "metavar": "TYPE",
        "help": "gath-geva: auto, spherical, diag, full, tied, scaled, tied-spherical, tied-diag "
        "or scaled-diag",
    },
    "typicality_weight": {
        "type": _number_or(float, auto="auto"),
        "metavar": "WEIGHT",
        "help": "possibilistic: how hard typicalities pull on the centres, or auto",
    },
    "metric_params": {
        "type": _keywords,
        "metavar": "NAME=N",
        "help": "medoids: for the metric, such as p=3 for minkowski",
    },
    "n_prototypes": {
        "type": _number_or(int, auto="auto"),
        "metavar": "N",
        "help": "multi-prototype: more follow thinner clusters",
    },
}
MODEL_FLAGS = _COMMON | _EFFORT | _OF_ONE_METHOD


def all_or_some(names: list[str] | None) -> bool | list[str]:
    """A flag that takes names: False without it, and True where it stands alone."""
    return names or names is not None


def flag(parameter: str) -> str:
    return "-m" if parameter == "m" else f"--{parameter.replace('_', '-')}"


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"dfcm: error: {message} (see {self.prog} --help)\n")


def parse(words: Sequence[str] | None) -> Namespace:
    args = (parser := build_parser()).parse_args(words)
    if args.command == "fit" and args.data is None:
        if not args.log:
            parser.error("the following arguments are required: DATA")
        args.data = [args.log.pop()]  # in `--log DATA`, the flag takes it for a name
    return args


def build_parser() -> ArgumentParser:
    parser = _Parser(prog="dfcm", description="Fuzzy c-means clustering of tables and images.")
    parser.add_argument("--version", action="version", version=f"dfcm {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str, usage: str, examples: str = "") -> ArgumentParser:
        return commands.add_parser(
            name,
            help=summary,
            description=summary + examples,
            usage=f"dfcm {name} {usage} [options]",
            formatter_class=RawDescriptionHelpFormatter,
        )

    summary = "Cluster a file; write memberships, a model and a report."
    fit = command("fit", summary, "DATA... -o DIR", _EXAMPLES)
    fit.add_argument("data", nargs="+", metavar="DATA", help=_DATA).required = False  # see `parse`
    _add_model(fit)
    predict = command("predict", "Give new rows their memberships.", "MODEL DATA... -o DIR")
    predict.add_argument("model", metavar="MODEL", help="model.json, or its folder")
    predict.add_argument("data", nargs="+", metavar="DATA", help=_DATA)
    for sub in fit, predict:
        _add_results(sub, None)
        _add_features(sub, fitting=sub is fit)
        _add_images(sub, fitting=sub is fit)
        _add_reading(sub)
        _add_cluster(sub)
    _add_flags(fit.add_argument_group("spend more or less effort"), _EFFORT)
    _add_flags(fit.add_argument_group("tune one --method"), _OF_ONE_METHOD)
    demo = command("demo", "Segment a photograph on a local cluster.", "[-o DIR]")
    _add_results(demo, "dfcm-demo")
    return parser


def _add_results(parser: ArgumentParser, demo_folder: str | None) -> None:
    add = parser.add_argument_group("get the results").add_argument
    where = (
        f"the folder for them (default: {demo_folder})" if demo_folder else "the folder for them"
    )
    add("-o", "--out", default=demo_folder, required=not demo_folder, metavar="DIR", help=where)
    add("--json", action="store_true", help="print the summary as one JSON object")
    parser.add_argument("--traceback", action="store_true", help="show where an error arose")
    if demo_folder:
        return
    add(
        "--core",
        nargs="?",
        const=0.5,
        type=_membership,
        metavar="MEMBERSHIP",
        help="list the rows with at least this membership in cores.csv (default: 0.5)",
    )
    add(
        "--progress",
        action=BooleanOptionalAction,
        default=sys.stderr.isatty(),
        help="show progress bars (default: on a terminal)",
    )


def _add_flags(group: Any, flags: Flags) -> None:
    for name, settings in flags.items():
        spellings = ["-m", "--m"] if name == "m" else [flag(name)]
        group.add_argument(*spellings, default=SUPPRESS, **settings)


def _add_model(parser: ArgumentParser) -> None:
    add = (group := parser.add_argument_group("choose the clusters")).add_argument
    add(
        *("-c", "--clusters"),
        type=_count,
        metavar="N",
        help="a number, a range to choose from such as 2-10, or auto (default)",
    )
    add(
        "--method",
        choices=METHODS,
        metavar="NAME",
        help="fcm (default); gath-geva: clusters of any size and spread; km-fcm: ellipsoids; "
        "possibilistic: with typicalities, for outliers; medoids: real rows as centres, under any "
        "metric; multi-prototype: any shape; pso: swarm search",
    )
    add("--seed", type=int, default=0, metavar="N", help="of the random start (default: 0)")
    _add_flags(group, _COMMON)


def _add_features(parser: ArgumentParser, *, fitting: bool) -> None:
    add = parser.add_argument_group("choose and scale the features").add_argument
    names: dict[str, Any] = _SEVERAL | {"metavar": "NAME"}
    add(
        "--columns",
        **names,
        help="use these columns, by name or by number from 1"
        + ("; text is a category, and dates are a time" if fitting else ""),
    )
    add("--exclude", **names, help="leave out these columns")
    if fitting:
        add(
            "--scale",
            choices=SCALES,
            help="default: standard for tables, else none; rows suits expression profiles",
        )
        add("--categorical", **names, help="columns of codes, to use as categories")
        optional: dict[str, Any] = {"nargs": "*", "action": "extend"}
        add(
            "--log",
            **optional,
            metavar="NAME",
            help="take log(1 + x) first, of these skewed amounts or of all",
        )
        add(
            "--replicates",
            **optional,
            metavar="GROUP",
            help="average replicates: found by their names, or listed as NAME=COLUMN,COLUMN",
        )
        add("--keep-flat-rows", action="store_true", help="with --scale rows, fit them as zeros")


def _add_images(parser: ArgumentParser, *, fitting: bool) -> None:
    title = "segment an image"
    if not fitting:
        title += " (the fit's filter, field and smoothing are repeated)"
    add = parser.add_argument_group(title).add_argument
    add("--mask", metavar="FILE", help="an image or a band that is zero at the pixels to leave out")
    add(
        "--mask-values",
        **_SEVERAL,
        metavar="N",
        type=float,
        help="keep the pixels where the mask has one of these values",
    )
    add("--spatial", action="store_true", help="filter out noise first, and keep the edges")
    add("--bias-field", action="store_true", help="estimate a smooth gain, and divide it out")
    add(
        "--smooth",
        type=int,
        default=0,
        metavar="PIXELS",
        help="average memberships this far around",
    )
    if fitting:
        add(
            "--training",
            metavar="FILE",
            help="an image with class codes at a few pixels, else zero",
        )


def _add_reading(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("read a file that dfcm misreads or asks about").add_argument
    add(
        "--skip-rows",
        **_SEVERAL,
        type=_span,
        metavar="LINE",
        help="drop these lines, numbered from 1 as in an editor: 2 is the line below the header",
    )
    add("--na", **_SEVERAL, metavar="WORD", help="further words or numbers that mean a gap")
    add("--header", action=BooleanOptionalAction, help="whether the first row names the columns")
    add("--delimiter", metavar="CHAR", help="one character, tab or whitespace")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    add("--encoding", default="utf-8", metavar="NAME", help="of a text file (default: utf-8)")
    add("--sheet", metavar="NAME", help="of a workbook (default: the first)")
    for first in "day", "month":
        add(
            f"--{first}-first",
            action="store_const",
            const=first == "day",
            dest="day_first",
            help=f"dates such as 04/09/2012 have the {first} first",
        )
    add("--variable", **_SEVERAL, metavar="NAME", help="of a NetCDF or Zarr cube that has several")
    add("--layer", metavar="NAME", help="of an .h5ad file, in place of X")
    add("--obsm", metavar="NAME", help="an embedding of an .h5ad file, such as X_pca")
    add("--pages", choices=("bands", "slices"), help="what the pages of a TIFF are")
    add("--keep-fill-codes", action="store_true", help="read -9999 and the like as values")
    add("--keep-background", action="store_true", help="cluster the zeros around a map or a scan")


def _add_cluster(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("compute on a cluster (default: on this machine)").add_argument
    add("--scheduler", metavar="ADDRESS", help="join a Dask cluster, by address or scheduler file")
    add("--cluster", choices=CLUSTERS, metavar="KIND", help=f"start one: {', '.join(CLUSTERS)}")
    add("--jobs", type=int, metavar="N", help="its worker processes or jobs (default: 2)")
