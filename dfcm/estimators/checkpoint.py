"""The file from which an interrupted fit goes on: a NumPy archive, with no pickle."""

import hashlib
import json
import os
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from dfcm.arrays import Array
from dfcm.atomic import local_path, replacing
from dfcm.engine import Rows
from dfcm.engine.block import digest
from dfcm.estimators import checks
from dfcm.findings import Finding
from dfcm.fit.refine import Progress
from dfcm.fit.stopping import FULL
from dfcm.models.base import from_dict
from dfcm.notes import logger
from dfcm.start.matching import Matching
from dfcm.start.pilot import Pilot
from dfcm.start.pool import Subsets

FORMAT, VERSION = "dfcm-checkpoint", 2
_UNREADABLE = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    EOFError,
    BadZipFile,
    IsADirectoryError,
)


class State(NamedTuple):
    """A fit from the end of its start onward."""

    runs: list[Progress[Any]]  # each is refined, and the best one kept
    spread: float  # the length that `tol` is a share of
    outliers: Array
    findings: list[Finding]
    attributes: dict[str, Any]  # for the estimator, as JSON values
    pilot: Pilot | None = None  # not stored
    matching: Matching | None = None  # not stored
    subsets: Subsets | None = None  # not stored


class Checkpoint:
    def __init__(
        self,
        path: str | os.PathLike[str],
        settings: dict[str, Any],
        limits: dict[str, Any],
        rows: Rows,
    ) -> None:
        self.path = local_path(path)
        self._stored = self._read()
        self._counts = checks.counts(settings["n_clusters"])
        self._shape = rows.n_rows, rows.n_features
        self._settings, self._digest = settings, rows.sum(digest)
        self._limits = limits  # `max_iter` and `tol`
        self._own_fingerprint = self._fingerprint(limits)

    def resume(self) -> State | None:
        """The stored state, if it is of these data and settings.

        `max_iter` and `tol` only say when to stop, so they may differ, unless the stored fit is
        already past `max_iter`.
        """
        if self._stored is None:
            return None
        fingerprint, limits, state = self._stored
        passes = max(len(run.objectives) for run in state.runs)
        # An older file does not state its limits, and its default `tol` was FULL. If it stopped at
        # `max_iter`, its passes tell.
        tol = FULL if self._limits["tol"] == "auto" else self._limits["tol"]
        guesses = [{"max_iter": k, "tol": tol} for k in (self._limits["max_iter"], passes)]
        possible = [limits] if limits else guesses
        if passes > self._limits["max_iter"] or fingerprint not in map(self._fingerprint, possible):
            logger.warning("%s is of other data or settings; starting afresh.", self.path)
            return None
        if not self._suits(state):
            raise self._refusal()
        logger.info("Resuming from %s after pass %d.", self.path, len(state.runs[0].objectives))
        for k, run in enumerate(state.runs):
            if run.objectives and limits and limits["tol"] != self._limits["tol"]:
                within = run.shift is not None and run.shift < tol * state.spread
                state.runs[k] = run._replace(converged=within)
        return state

    def save(self, state: State) -> None:
        arrays, runs = {"outliers": state.outliers}, []
        for k, run in enumerate(state.runs):
            # The model as a model file has it, but with its arrays in binary, which is faster.
            fields = run.model.to_dict()
            for name in [name for name, value in fields.items() if isinstance(value, np.ndarray)]:
                arrays[f"{k}.{name}"] = fields.pop(name)
            runs.append(run._asdict() | {"model": fields})
        header = {"format": FORMAT, "version": VERSION, "fingerprint": self._own_fingerprint}
        header |= {"runs": runs, "spread": state.spread, "attributes": state.attributes}
        header["limits"] = self._limits
        header["findings"] = [finding._asdict() for finding in state.findings]
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(self.path) as draft, draft.open("wb") as file:
            np.savez(file, header=json.dumps(header), **arrays)  # type: ignore[arg-type]

    def _fingerprint(self, limits: dict[str, Any]) -> str:
        described = json.dumps([self._settings | limits, self._digest], sort_keys=True)
        return hashlib.sha256(described.encode()).hexdigest()

    def _read(self) -> tuple[str, dict[str, Any], State] | None:
        if not self.path.exists() or not self.path.stat().st_size:
            return None
        try:
            with self.path.open("rb") as file:
                arrays = dict(np.load(file, allow_pickle=False).items())
            header = json.loads(str(arrays.pop("header")))
            if (header["format"], header["version"]) == (FORMAT, 1):
                _from_version_1(header, arrays)
            if (header["format"], header["version"]) == (FORMAT, VERSION):
                return header["fingerprint"], dict(header.get("limits", {})), _state(header, arrays)
        except _UNREADABLE:
            pass
        raise self._refusal()

    def _suits(self, state: State) -> bool:
        """Whether its arrays have the shapes of this fit. The fingerprint does not cover them."""
        (n, p), outliers = self._shape, state.outliers
        (c, width), *others = {run.model.centers.shape for run in state.runs}
        counted = self._counts is None or c in np.atleast_1d(self._counts)
        return bool(
            not others and counted and width == p and ((outliers >= 0) & (outliers < n)).all()
        )

    def _refusal(self) -> ValueError:
        return ValueError(
            f"{self.path} is not a checkpoint that this dfcm can read, and is left as it is. "
            "Delete it or name another file."
        )


def _state(header: dict[str, Any], arrays: dict[str, Array]) -> State:
    runs = []
    for k, run in enumerate(header["runs"]):
        own = {key[2:]: array for key, array in arrays.items() if key.startswith(f"{k}.")}
        objectives = tuple(map(float, run["objectives"]))
        shift = None if run.get("shift") is None else float(run["shift"])
        runs.append(Progress(from_dict(run["model"] | own), objectives, run["converged"], shift))
    outliers, spread = arrays["outliers"], float(header["spread"])
    if not runs or outliers.ndim != 1 or outliers.dtype.kind != "i" or not spread > 0:
        raise ValueError("it is damaged")
    findings = [Finding.from_dict(stored) for stored in header["findings"]]
    return State(runs, spread, outliers, findings, dict(header["attributes"]))


def _from_version_1(header: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Version 1 kept flags in place of a model's name, and sentences in place of findings."""
    for run in header["runs"]:
        fields = run.pop("scalars")
        if run["model"] == "euclidean":
            name = "cosine" if fields["cosine"] else "euclidean"
        else:
            name = "log-determinant" if fields["log_determinant"] else "gustafson-kessel"
        run["model"] = fields | {"distance": name, "squared_noise_distance": fields["noise"]}
    arrays["outliers"] = arrays.pop("strays")
    header["findings"] = [
        {"code": "no_evidence", "values": {}}
        if text.startswith("There is no evidence")
        else {"code": "text", "values": {"text": text}}
        for text in header.pop("notes")
        if not text.startswith("Left out of the fit")  # that follows from the outliers
    ]
    header["version"] = 2
