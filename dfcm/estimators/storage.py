"""Models as JSON. docs/reference.md describes the format."""

import json
import math
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

import dfcm
from dfcm.atomic import local_path, replacing
from dfcm.estimators import continuing
from dfcm.estimators.stream import Stream
from dfcm.findings import Finding
from dfcm.models.base import from_dict
from dfcm.models.dissimilarity import name_of, plain_options
from dfcm.preprocessing import Preprocessing

if TYPE_CHECKING:
    from dfcm.estimators.base import FuzzyClusterer

FORMAT, VERSION = "dfcm-model", 1

_ESTIMATORS: tuple[str, ...] = ("FuzzyCMeans", "PSOFuzzyCMeans", "KMFCM", "GathGeva")
_ESTIMATORS += ("PossibilisticFCM", "FuzzyCMedoids", "MultiPrototypeFCM")
_ARRAYS = {"objective_history": float, "cluster_sizes": float, "stray_rows": int}
_VALUES = "objective", "n_iter", "converged", "warnings", "count_scores"
_OPTIONAL = "swarm_history", "merge_path", "quantiles", "segmentation"


def parameters(estimator: "FuzzyClusterer") -> dict[str, Any]:
    """As JSON values. A path and a generator belong to one run, and a function is only named."""
    given = estimator.get_params() | continuing.inherited(estimator) | {"checkpoint": None}
    given["init"] = getattr(given["init"], "cluster_centers_", given["init"])
    if isinstance(given["random_state"], np.random.Generator | np.random.RandomState):
        given["random_state"] = None
    if callable(metric := given.get("metric")):
        given["metric"] = {"function": name_of(metric)}
    if options := given.get("metric_params"):
        given["metric_params"] = plain_options(options)
    return plain_values(given)


def plain_values(given: dict[str, Any]) -> dict[str, Any]:
    """With Python's numbers and lists in place of NumPy's."""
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
        "model": estimator._model.to_dict(),
        "fit": {name: getattr(estimator, f"{name}_") for name in known}
        | {"findings": [finding._asdict() for finding in estimator.findings_]}
        | ({"stream": estimator._stream.to_dict()} if estimator._stream else {}),
    }
    with replacing(path) as draft:
        text = json.dumps(_plain(document), indent=1, ensure_ascii=False, allow_nan=False)
        draft.write_text(text + "\n", encoding="utf-8")


def load(
    path: str | os.PathLike[str], *, metric: Callable[..., float] | None = None
) -> "FuzzyClusterer":
    """Read a model that `save` or the command line wrote. It predicts exactly as the saved one.

    Parameters
    ----------
    path : path
        A local file, of this release or an earlier one.
    metric : callable, optional
        The function that a `FuzzyCMedoids` was fitted with. A model file holds no code.

    Returns
    -------
    estimator
        Fitted, but without `labels_` and `start_`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dfcm import FuzzyCMeans, load
    >>> X = load_iris().data
    >>> FuzzyCMeans(3).fit(X).save("model.json")
    >>> load("model.json").predict(X[:3]).tolist()
    [0, 0, 0]
    """
    file = local_path(path)
    try:
        document = json.loads(file.read_text(encoding="utf-8"))
        if document["format"] != FORMAT or document["estimator"] not in _ESTIMATORS:
            raise ValueError("it is of another format")
        if not (refusal := _refusal(document, metric)):
            return _restore(document, metric)
    except (ValueError, KeyError, TypeError, IndexError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is not a dfcm model, or is corrupt: {cause}.") from error
    raise ValueError(f"{path} {refusal}")


def _refusal(document: dict[str, Any], metric: Any) -> str | None:
    """Why a file that is whole cannot be opened."""
    if (version := document["version"]) > VERSION:
        return f"has format version {version}, and this dfcm reads up to {VERSION}. Upgrade dfcm."
    if not isinstance(stored := dict(document["parameters"]).get("metric"), dict):
        return (
            None if metric is None else "was fitted with no function, so metric must be left out."
        )
    if callable(metric):
        return None
    return (
        f"was fitted with the function {stored['function']!r}, and a model file holds no code. "
        "Give that function: dfcm.load(path, metric=function)."
    )


def _restore(document: dict[str, Any], metric: Any) -> "FuzzyClusterer":
    if metric is not None:
        document["parameters"]["metric"] = document["model"]["metric"] = metric
    estimator: FuzzyClusterer = getattr(dfcm, document["estimator"])(**document["parameters"])
    model, fit, steps = from_dict(document["model"]), document["fit"], document["preprocessing"]
    estimator._adopt(model, None if steps is None else Preprocessing.from_dict(steps))
    estimator.n_features_in_ = model.centers.shape[1]
    if document["feature_names"] is not None:
        names = np.array(document["feature_names"], object)
        estimator.feature_names_in_ = names.reshape(estimator.n_features_in_)
    for name in (*_VALUES, *(name for name in _OPTIONAL if name in fit)):
        setattr(estimator, f"{name}_", fit[name])
    if "findings" in fit:  # or else `warnings_` has made one of each sentence
        estimator.findings_ = [Finding.from_dict(stored) for stored in fit["findings"]]
    for name, dtype in _ARRAYS.items():
        setattr(estimator, f"{name}_", np.array(fit[name], dtype))
    if estimator.cluster_sizes_.shape != (len(model.centers),):
        raise ValueError("cluster_sizes does not match the centres")
    try:
        estimator._steps.check_width(estimator.n_features_in_)
    except ValueError:
        raise ValueError("preprocessing does not match the centres") from None
    if "quantiles" in fit:
        estimator.quantiles_ = np.array(fit["quantiles"], float).reshape(4, len(model.centers.T))
    if "stream" in fit:
        estimator._stream = Stream.from_dict(fit["stream"], model)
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
