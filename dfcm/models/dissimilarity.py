"""Any distance between two rows: one of SciPy's, a user's function, or a precomputed one."""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.spatial import distance

from dfcm.arrays import Array

Metric = str | Callable[..., float]

PRECOMPUTED = "precomputed"
_ALIASES = {"manhattan": "cityblock", "l1": "cityblock", "l2": "euclidean"}
ROUNDING = 1e-6  # of the largest distance, by which another may fall below 0
_SLIGHT_AXIS = 0.01  # of the widest one's variance; an embedding leaves out narrower axes
_REMEMBERED = 2**19  # pairs, which take about 100 MB: all those of a thousand rows


class Dissimilarity(NamedTuple):
    metric: "Metric | _Remembering"
    options: dict[str, Any]  # the metric's keywords
    middle: Array  # of each feature: the value that a medoid is taken to have at a gap

    @classmethod
    def of(cls, metric: Metric, options: Mapping[str, Any], rows: Array, middle: Array) -> Self:
        """SciPy would estimate some metrics' scales anew in each chunk, so a sample fixes them."""
        options = dict(options)
        if metric in ("seuclidean", "mahalanobis") and not options:
            rows = np.where(np.isnan(rows), middle, rows)
            spreads = rows.std(axis=0, ddof=len(rows) > 1)
            spreads = np.where(spreads > 0, spreads, 1)
            if metric == "seuclidean":
                options["V"] = spreads**2
            else:
                scores = (rows - rows.mean(axis=0)) / spreads
                inverse = np.linalg.pinv(scores.T @ scores / max(len(rows) - 1, 1), 1e-10, True)
                options["VI"] = inverse / np.outer(spreads, spreads)
        if callable(metric):
            return cls(_Remembering(metric, options), options, middle)
        try:
            (named := cls(metric, options, middle)).between(rows[:1], rows[:1])
        except TypeError as error:
            raise ValueError(
                f"metric_params does not suit {metric!r}; got {list(options)}."
            ) from error
        return named

    def forgetful(self) -> Self:
        is_wrapped = isinstance(self.metric, _Remembering)
        return self._replace(metric=self.metric.func) if is_wrapped else self  # type: ignore[union-attr]

    def between(self, rows: Array, medoids: Array) -> Array:
        """Medoids x rows."""
        if isinstance(self.metric, _Remembering):
            table = self.metric.between(rows, medoids)
        elif callable(self.metric):  # it gets gaps as they are, and knows what they mean
            table = distance.cdist(medoids, rows, self.metric, **self.options)
        elif self.metric == PRECOMPUTED:  # a row's own column is the one where it has its zero
            table = np.ascontiguousarray(rows[:, medoids.argmin(axis=1)].T, np.float64)
        else:
            table = self._named(rows, np.where(np.isnan(medoids), self.middle, medoids))
        if not 0 <= table.min(initial=0) <= table.max(initial=0) < np.inf:
            self._mend_rounding(table, rows, medoids)
        return table

    def _named(self, rows: Array, medoids: Array) -> Array:
        """At its gaps a row is taken to agree with each medoid, so that they add nothing."""
        name = _ALIASES.get(self.metric, self.metric)  # type: ignore[arg-type]
        table = distance.cdist(medoids, rows, name, **self.options)
        if (gaps := np.isnan(rows)).any():
            at = np.flatnonzero(gaps.any(axis=1))
            rows, gaps = rows[at], gaps[at]
            for line, medoid in zip(table, medoids, strict=True):
                line[at] = distance.cdist(
                    [medoid], np.where(gaps, medoid, rows), name, **self.options
                )
        return table  # type: ignore[no-any-return]

    def _mend_rounding(self, table: Array, rows: Array, medoids: Array) -> None:
        """Between equal rows, some metrics give 0 / 0 or the root of a tiny negative number."""
        i, j = np.nonzero(np.isnan(table))
        equal = np.isclose(medoids[i], rows[j], atol=0).all(axis=1)
        table[i[equal], j[equal]] = 0
        largest = table.max(initial=1, where=np.isfinite(table))
        if (wrong := ~np.isfinite(table) | (table < -ROUNDING * largest)).any():
            i, j = np.argwhere(wrong)[0]
            pair = (np.array2string(own, threshold=8, precision=4) for own in (rows[j], medoids[i]))
            cause = f" from the metric {self.name!r}, for the rows {' and '.join(pair)}"
            raise ValueError(
                f"Distances must be finite and not negative; got {table[i, j]:g}"
                f"{cause * (self.metric != PRECOMPUTED)}."
            )
        table.clip(0, out=table)

    @property
    def name(self) -> str:
        return name_of(self.metric)


class _Remembering:
    """A fit asks for most pairs of small data several times, and a function may be slow."""

    def __init__(self, func: Callable[..., float], options: dict[str, Any]) -> None:
        self.func, self._options = func, options
        self._of_pair = lru_cache(_REMEMBERED)(partial(_of_bytes, partial(func, **options)))

    def between(self, rows: Array, medoids: Array) -> Array:
        own, others = ([row.tobytes() for row in k.astype(np.float64)] for k in (medoids, rows))
        pairs = (self._of_pair(a, b) if a < b else self._of_pair(b, a) for a in own for b in others)
        return np.fromiter(pairs, np.float64).reshape(len(own), len(others))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.func, self._options)


def _of_bytes(function: Callable[..., float], a: bytes, b: bytes) -> float:
    return function(np.frombuffer(a).copy(), np.frombuffer(b).copy())


def embedding(landmarks: Array) -> Callable[[Array], Array]:
    """From some rows of a precomputed matrix, a map of any of its rows to points as far apart.

    This is classical multidimensional scaling of those rows, among which the others are placed.
    """
    columns = landmarks.argmin(axis=1)
    squares = np.square(landmarks[:, columns], dtype=np.float64)
    means = squares.mean(axis=0)
    sizes, axes = np.linalg.eigh((means[:, None] + means - squares - means.mean()) / 2)
    kept = sizes >= _SLIGHT_AXIS * sizes[-1]
    return partial(_placed, columns, means, axes[:, kept] / np.sqrt(4 * sizes[kept].clip(1e-300)))


def _placed(columns: Array, means: Array, axes: Array, rows: Array) -> Array:
    return np.einsum("jk,kf->jf", means - np.square(rows[:, columns], dtype=np.float64), axes)  # type: ignore[no-any-return]


def name_of(metric: Any) -> str:
    while hasattr(metric, "func"):  # as a partial has
        metric = metric.func
    return metric if isinstance(metric, str) else getattr(metric, "__name__", "function")


def plain_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """A metric's keywords as a file holds them."""
    arrays = {name: np.asarray(value) for name, value in options.items()}
    for name, array in arrays.items():
        is_number = array.dtype.kind in "biuf" and np.isfinite(array).all()
        if not (is_number or array.dtype.kind == "U" or options[name] is None):
            raise ValueError(
                f"To be saved, metric_params must hold finite numbers or text, and {name!r} does "
                "not. Bind it to a function instead, as functools.partial does."
            )
    return {name: array.tolist() for name, array in arrays.items()}


def is_known(name: str) -> bool:
    """Whether it is "precomputed", or the full name of one of SciPy's metrics."""
    if name == PRECOMPUTED or name in _ALIASES:
        return True
    try:
        with np.errstate(all="ignore"):
            distance.cdist([[1], [2]], [[4]], name)
    except ValueError:
        return False
    return hasattr(distance, name)
