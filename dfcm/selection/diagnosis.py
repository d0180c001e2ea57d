"""What is wrong with a finished fit. Nothing here changes it."""

import numpy as np

from dfcm.arrays import Array
from dfcm.engine.sample import Sample
from dfcm.findings import Finding
from dfcm.fit import local
from dfcm.models import Model
from dfcm.selection.comparison import scored
from dfcm.selection.fuzzifier import choose_m, least_own_share
from dfcm.selection.outliers import HANDFUL

_MERGED = 0.55  # well below what an automatic m demands, so that it never draws this finding
_TINY_SHARE = 1 / 12  # of the average; in a small table every cluster has a handful of rows


def about_outliers(rows: Array) -> list[Finding]:
    return [Finding("outliers", {"rows": rows.tolist()})] if len(rows) else []


def too_few_rows(sample: Sample, sizes: Array) -> list[Finding]:
    """With fewer distinct rows than clusters, some cluster is sure to be empty."""
    if sizes.all() or (distinct := sample.distinct().size) >= len(sizes):
        return []
    return [Finding("few_distinct_rows", {"distinct": distinct, "n_clusters": len(sizes)})]


def has_merged(sample: Sample, model: Model) -> bool:
    """Whether some centres lie on each other, so that they split their rows evenly."""
    return len(model.centers) > 1 and least_own_share(sample, model) < _MERGED


def why_merged(sample: Sample, like: Model, model: Model, seed: int) -> Finding:
    """The cause, from a uniform sample."""
    c = len(model.centers)
    hard = scored(sample, local.seeded(sample, like, c, local.SWAPS, seed))
    m = choose_m(sample, sample, hard, seed)
    if m is None:
        return Finding("no_evidence", {})
    if m >= model.m:
        return Finding("close_start", {})
    return Finding("too_fuzzy", {"m": model.m, "n_clusters": c, "working_m": m})


def tiny_clusters(sizes: Array, n_rows: int) -> list[int]:
    """Clusters that have too many rows to be outliers, and too few to trust."""
    rows = sizes / (sizes.sum() / n_rows or 1)
    tiny = (rows > 0) & (rows <= min(HANDFUL, _TINY_SHARE * rows.mean()))
    return np.flatnonzero(tiny).tolist()
