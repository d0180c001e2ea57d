"""What is done to raw rows before they are clustered, in a form that a saved model can keep."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dfcm.encoding import Encoding

SCALES = ("standard", "none", "rows")


@dataclass(frozen=True)
class Preprocessing:
    """An optional logarithm, then a scaling. Gaps (NaN) stay gaps.

    Parameters
    ----------
    scale : {"none", "standard", "rows"}
        "standard" maps each column to ``(x - mean) / std``; "rows" maps each row to its z-scores.
    log : bool, or tuple of bool
        First take ``sign(x) * log(1 + |x|)``, which is defined for zeros and refunds too: of every
        feature, or of those that are marked.
    mean, std : tuple of float
        One value for each column, taken after the logarithm; only with "standard".
    keep_flat_rows : bool
        Under "rows", a row whose values are all equal has no z-scores, and becomes gaps. With
        this it becomes zeros.
    ranges : tuple of tuple of float
        The least raw value of each column in the fit, then the greatest; or empty. Reading new
        rows tells a fill code from a value by them.
    encoding : Encoding
        How a table's columns became the raw features, where some are not plain numbers. It comes
        before `apply`.
    entry : str
        What was read of an .h5ad file or a cube, such as "obsm/X_pca" or "variable/red/nir".
    """

    scale: str = "none"
    log: bool | tuple[bool, ...] = False
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    keep_flat_rows: bool = False
    ranges: tuple[tuple[float, ...], ...] = field(default=(), compare=False)
    encoding: Encoding = field(default_factory=Encoding)
    entry: str = ""

    def __post_init__(self) -> None:
        if self.scale not in SCALES:
            raise ValueError(f"scale must be one of {', '.join(SCALES)}; got {self.scale!r}")
        marks = self.log if isinstance(self.log, tuple) else [self.log]
        for name, value in ("keep_flat_rows", self.keep_flat_rows), *(("log", k) for k in marks):
            if not isinstance(value, bool):
                raise ValueError(f"{name} must be true or false; got {value!r}")
        if len(self.mean) != len(self.std) or bool(self.mean) != (self.scale == "standard"):
            raise ValueError("scale 'standard', and no other, needs a mean and a std per column")
        if not np.isfinite([self.mean, self.std]).all() or min(self.std, default=1) <= 0:
            raise ValueError("each mean must be finite, and each std finite and above 0")

    @property
    def changes_nothing(self) -> bool:
        return self.scale == "none" and not self.log

    def check_width(self, n_features: int) -> None:
        marks = self.log if isinstance(self.log, tuple) else ()
        for own in self.mean, marks, self.encoding.features:
            if len(own) not in (0, n_features):
                raise ValueError(f"expected {len(own)} features; got {n_features}")

    def apply(self, block: NDArray[Any]) -> NDArray[Any]:
        """Map raw rows to the space of the fit.

        Parameters
        ----------
        block : ndarray of shape (n_rows, n_features)
            It is not changed.

        Returns
        -------
        ndarray
            Of the same shape.
        """
        if self.changes_nothing:
            return block
        self.check_width(block.shape[1])
        x = np.array(block, dtype=np.float64, order="C")
        if self.log:
            np.copysign(np.log1p(np.abs(x)), x, out=x, where=self.log)
        if self.scale == "standard":
            x -= self.mean
            x /= self.std
        elif self.scale == "rows":
            x = _row_z_scores(x, flat=0 if self.keep_flat_rows else np.nan)
        return x.astype(np.float32) if block.dtype == np.float32 else x

    def restore(self, centers: NDArray[Any]) -> NDArray[np.float64]:
        """Map centres back to the input's units.

        Parameters
        ----------
        centers : ndarray of shape (n_clusters, n_features)
            Such as a model's `cluster_centers_`.

        Returns
        -------
        ndarray
            Of the same shape. Row z-scores have no way back, and stay as they are.
        """
        x = np.array(centers, dtype=np.float64)
        if self.scale == "standard":
            x = x * self.std + self.mean
        if self.log and self.scale != "rows":
            x = np.copysign(np.expm1(sizes := np.abs(x), out=sizes, where=self.log), x)
        return x

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values, as `from_dict` reads them."""
        lists = {
            "mean": list(self.mean),
            "std": list(self.std),
            "ranges": list(map(list, self.ranges)),
        }
        log = list(self.log) if isinstance(self.log, tuple) else self.log
        own = {"scale": self.scale, "log": log, "keep_flat_rows": self.keep_flat_rows}
        own |= {"entry": self.entry} if self.entry else {}
        return own | lists | ({"encoding": self.encoding.to_dict()} if self.encoding else {})

    @classmethod
    def from_dict(cls, d: Any) -> Preprocessing:
        """Read what `to_dict` gave; anything else is a ValueError."""
        try:
            mean, std = (tuple(map(float, d[key])) for key in ("mean", "std"))
            # A model without this key was fitted with its flat rows.
            keep_flat_rows = d.get("keep_flat_rows", d["scale"] == "rows")
            ranges = tuple(map(tuple, np.array(d.get("ranges", ()), float).tolist()))
            log = tuple(d["log"]) if isinstance(d["log"], list) else d["log"]
            encoding = Encoding.from_dict(d["encoding"]) if "encoding" in d else Encoding()
            entry = str(d.get("entry", ""))
            return cls(d["scale"], log, mean, std, keep_flat_rows, ranges, encoding, entry)
        except (KeyError, TypeError, OverflowError) as error:
            raise ValueError("preprocessing needs scale, log and the lists mean and std") from error


def _row_z_scores(x: NDArray[np.float64], flat: float) -> NDArray[np.float64]:
    count = np.maximum((~np.isnan(x)).sum(axis=1, keepdims=True), 1)
    x = x - np.fmin.reduce(x, axis=1, keepdims=True)  # exact zeros for a flat row
    x -= np.nansum(x, axis=1, keepdims=True) / count
    std = np.sqrt(np.nansum(x * x, axis=1, keepdims=True) / count)
    x /= np.where(std > 0, std, 1)
    x[std[:, 0] == 0] += flat
    return x
