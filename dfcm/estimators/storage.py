"""Models as JSON. docs/reference.md describes the format."""

import json
import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import dfcm
from dfcm.algorithms.covariances import ellipsoids
from dfcm.atomic import replacing
from dfcm.kernels.blocks import Model
from dfcm.kernels.euclidean import Euclidean
from dfcm.preprocessing import Preprocessing

if TYPE_CHECKING:
    from dfcm.estimators.base import FuzzyClusterer

FORMAT, VERSION = "dfcm-model", 1

_ESTIMATORS = "FuzzyCMeans", "PSOFuzzyCMeans", "KMFCM"
_ARRAYS = {"objective_history": float, "cluster_sizes": float, "stray_rows": int}
_VALUES = "objective", "n_iter", "converged", "warnings", "count_scores"
_OPTIONAL = "swarm_history", "merge_path"


def parameters(estimator: "FuzzyClusterer") -> dict[str, Any]:
    """As JSON values. A path and a generator belong to one run, and are left out."""
    given = estimator.get_params() | {"checkpoint": None}
    if isinstance(given["random_state"], np.random.Generator | np.random.RandomState):
        given["random_state"] = None
    return {name: np.asarray(value).tolist() for name, value in given.items()}


def save(estimator: "FuzzyClusterer", path: str | os.PathLike[str]) -> None:
    names, preprocessing = getattr(estimator, "feature_names_in_", None), estimator.preprocessing_
    known = (name for name in (*_VALUES, *_ARRAYS, *_OPTIONAL) if hasattr(estimator, f"{name}_"))
    document = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"dfcm {dfcm.__version__}",
        "estimator": next(c.__name__ for c in type(estimator).mro() if c.__name__ in _ESTIMATORS),
        "parameters": parameters(estimator),
        "feature_names": names,
        "preprocessing": preprocessing and preprocessing.to_dict(),
        "model": _describe(estimator._model),
        "fit": {name: getattr(estimator, f"{name}_") for name in known},
    }
    with replacing(path) as draft:
        text = json.dumps(_plain(document), indent=1, ensure_ascii=False, allow_nan=False)
        draft.write_text(text + "\n", encoding="utf-8")


def load(path: str | os.PathLike[str]) -> "FuzzyClusterer":
    """Read a model that `save` or the command line wrote. It predicts exactly as the saved one."""
    try:
        document = json.loads(Path(path).read_text(encoding="utf-8"))
        if document["format"] != FORMAT or document["estimator"] not in _ESTIMATORS:
            raise ValueError("it is of another format")
        if document["version"] <= VERSION:
            return _restore(document)
    except (ValueError, KeyError, TypeError, IndexError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is not a dfcm model, or is corrupt: {cause}.") from error
    raise ValueError(
        f"{path} has format version {document['version']}, which is newer than this dfcm's "
        f"{VERSION}. Upgrade dfcm."
    )


def _describe(model: Model) -> dict[str, Any]:
    shared = {"m": model.m, "centers": model.centers}
    if isinstance(model, Euclidean):
        metric = "cosine" if model.cosine else "euclidean"
        return {"distance": metric, "squared_noise_distance": model.noise, **shared}
    distance = "log-determinant" if model.log_determinant else "gustafson-kessel"
    shape = {"covariances": model.covariances, "scales": model.scales, "shrinkage": model.shrinkage}
    return {"distance": distance, **shared, **shape}


def _rebuild(stored: dict[str, Any]) -> Model:
    centers = _numbers(stored, "centers", None)
    if centers.ndim != 2 or not centers.size or not _numbers(stored, "m", ()) > 1:
        raise ValueError("it needs a table of centres and an m above 1")
    (c, p), m, distance = centers.shape, float(stored["m"]), stored["distance"]
    if distance in ("euclidean", "cosine"):
        noise = float(_numbers(stored, "squared_noise_distance", ()))
        return Euclidean(centers, m, noise, distance == "cosine")
    paper = {"gustafson-kessel": False, "log-determinant": True}[distance]
    shape = _numbers(stored, "covariances", (c, p, p)), _numbers(stored, "scales", (p,))
    return ellipsoids(centers, m, *shape, float(stored["shrinkage"]), paper)


def _numbers(stored: dict[str, Any], key: str, shape: tuple[int, ...] | None) -> Any:
    values = np.array(stored[key], np.float64)
    if not np.isfinite(values).all() or shape not in (None, values.shape):
        raise ValueError(f"{key} holds the wrong numbers")
    return values


def _restore(document: dict[str, Any]) -> "FuzzyClusterer":
    estimator: FuzzyClusterer = getattr(dfcm, document["estimator"])(**document["parameters"])
    model, fit, steps = _rebuild(document["model"]), document["fit"], document["preprocessing"]
    estimator._adopt(model, None if steps is None else Preprocessing.from_dict(steps))
    estimator.n_features_in_ = model.centers.shape[1]
    if document["feature_names"] is not None:
        names = np.array(document["feature_names"], object)
        estimator.feature_names_in_ = names.reshape(estimator.n_features_in_)
    for name in (*_VALUES, *(name for name in _OPTIONAL if name in fit)):
        setattr(estimator, f"{name}_", fit[name])
    for name, dtype in _ARRAYS.items():
        setattr(estimator, f"{name}_", np.array(fit[name], dtype))
    return estimator


def _plain(value: Any) -> Any:
    """JSON has no arrays of NumPy's, and no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
