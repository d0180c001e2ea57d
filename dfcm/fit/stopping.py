"""What `tol="auto"` comes to: stop once the centres are known far better than the rows tell them.

Moving each of c centres by its standard error raises the objective of n rows by a share c / n.
"""

import math

from dfcm.models import Model

FULL = 1e-4  # of the spread: the tolerance at which a fit has fully converged
EXACT = 1e-6  # and at which it ends by any rule; with rows on the centres, all gains are rounding
LARGE = 20_000  # rows; on fewer, passes cost too little to spare any
_MOST_GAIN = 1.5e-4  # of the objective; so much is worth a pass, however few rows a cluster has
_ROUNDING = 5e-7  # a smaller gain cannot be told from float32's rounding
_LIKE_STEPS = 10  # on a plateau, so many quasi-Newton steps gain about as much as the last did
_SHIFT_OF_THE_ERROR = 0.1  # of a centre, for a model that stops by its shifts


def by_gain(tol: float | str, kind: type[Model], n_rows: int) -> bool:
    """Whether the fit stops by what is left to gain, which a corrected sample foresees."""
    return tol == "auto" and n_rows >= LARGE and kind.correctable


def least_gain(error: float) -> float:
    """The share of the objective that is worth a pass, where sampling adds a share `error`."""
    return min(max(error, _ROUNDING), _MOST_GAIN)


def least_step_gain(error: float) -> float:
    """The same for one quasi-Newton step, which others like it would follow."""
    return least_gain(error) / _LIKE_STEPS


def least_shift(tol: float | str, model: Model, n_rows: int, spread: float) -> float:
    """The length that a centre must move by, for another pass to follow."""
    if not isinstance(tol, str):
        return tol * spread
    if by_gain(tol, type(model), n_rows):
        return EXACT * spread
    error = model.least_radius * math.sqrt(len(model.centers) / n_rows)
    return max(FULL * spread, _SHIFT_OF_THE_ERROR * error if n_rows >= LARGE else 0.0)
