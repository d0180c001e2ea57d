"""The file from which an interrupted fit goes on: a NumPy archive, with no pickle."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from dfcm.algorithms.refine import Progress
from dfcm.arrays import Array
from dfcm.atomic import replacing
from dfcm.engine import Rows
from dfcm.engine.block import digest
from dfcm.engine.sample import Sample
from dfcm.kernels.euclidean import Euclidean
from dfcm.kernels.mahalanobis import Mahalanobis
from dfcm.notes import logger

FORMAT, VERSION = "dfcm-checkpoint", 1
_MODELS: dict[str, Any] = {"euclidean": Euclidean, "mahalanobis": Mahalanobis}


class State(NamedTuple):
    """A fit from the end of its start onward."""

    runs: list[Progress]  # each is refined, and the best one kept
    spread: float  # the length that `tol` is a share of
    strays: Array
    notes: list[str]
    attributes: dict[str, Any]  # for the estimator, as JSON values
    sample: Sample | None = None  # not stored


class Checkpoint:
    def __init__(self, path: str | os.PathLike[str], settings: dict[str, Any], rows: Rows) -> None:
        self.path = Path(path)
        self._stored = self._read()
        described = json.dumps([settings, rows.sum(digest)], sort_keys=True)
        self.fingerprint = hashlib.sha256(described.encode()).hexdigest()

    def resume(self) -> State | None:
        """The stored state, if it is of these data and settings."""
        if self._stored is None:
            return None
        header, arrays = self._stored
        if header["fingerprint"] != self.fingerprint:
            logger.warning("%s is of other data or settings; starting afresh.", self.path)
            return None
        runs = []
        for k, run in enumerate(header["runs"]):
            own = {key[2:]: array for key, array in arrays.items() if key.startswith(f"{k}.")}
            model = _MODELS[run["model"]](**run["scalars"], **own)
            runs.append(Progress(model, tuple(run["objectives"]), run["converged"]))
        logger.info("Resuming from %s after pass %d.", self.path, len(runs[0].objectives))
        return State(
            runs, header["spread"], arrays["strays"], header["notes"], header["attributes"]
        )

    def save(self, state: State) -> None:
        arrays, runs = {"strays": state.strays}, []
        for k, (model, objectives, converged) in enumerate(state.runs):
            scalars = model._asdict()
            for name in [name for name, value in scalars.items() if isinstance(value, np.ndarray)]:
                arrays[f"{k}.{name}"] = scalars.pop(name)
            run = {"scalars": scalars, "objectives": objectives, "converged": converged}
            runs.append({"model": type(model).__name__.lower(), **run})
        header = {"format": FORMAT, "version": VERSION, "fingerprint": self.fingerprint}
        header |= {"runs": runs, "spread": state.spread}
        header |= {"notes": state.notes, "attributes": state.attributes}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(self.path) as draft, draft.open("wb") as file:
            np.savez(file, header=json.dumps(header), **arrays)  # type: ignore[arg-type]

    def _read(self) -> tuple[dict[str, Any], dict[str, Array]] | None:
        if not self.path.exists() or not self.path.stat().st_size:
            return None
        try:
            with self.path.open("rb") as file:
                arrays = dict(np.load(file, allow_pickle=False).items())
            header = json.loads(str(arrays.pop("header")))
            if (header["format"], header["version"]) == (FORMAT, VERSION):
                return header, arrays
        except (ValueError, KeyError, AttributeError, EOFError, BadZipFile, IsADirectoryError):
            pass
        raise ValueError(
            f"{self.path} is not a checkpoint that this dfcm can read, and is left as it is. "
            "Delete it or name another file."
        )
