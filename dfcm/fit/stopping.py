"""What `tol` means, and what "auto" comes to."""

import math
import os

from dfcm.fit.refine import Tolerance
from dfcm.models import Euclidean, Model

FULL = 1e-4  # of the spread: the tolerance of data that is small enough to converge fully
LARGE = 20_000  # rows
_KAPPA = float(os.environ.get("KAP", 0.25))
_MOST_GAIN = float(os.environ.get("CAP", 1e-4))


def by_gain(tol: float | str, kind: type[Model], n_rows: int) -> bool:
    return tol == "auto" and n_rows >= LARGE and issubclass(kind, Euclidean)


def tolerance(tol: float | str, model: Model, n_rows: int, spread: float) -> Tolerance:
    if not isinstance(tol, str):
        return Tolerance(tol * spread)
    if n_rows < LARGE:
        return Tolerance(FULL * spread)
    error = len(model.centers) / n_rows
    if by_gain(tol, type(model), n_rows):
        return Tolerance(0.0, min(_KAPPA * error, _MOST_GAIN))
    return Tolerance(max(FULL, 0.1 * math.sqrt(error)) * spread)
