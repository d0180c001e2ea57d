"""Fuzzy c-means clustering, from a laptop to a cluster.

Start with `FuzzyCMeans`, or for a table whose groups differ in size or spread with `GathGeva`. Both
follow scikit-learn's interface, and `predict_proba` gives the memberships. `describe`, `stability`
and `evidence` say what the clusters are and whether to believe them. `segment` takes an image.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dfcm import metrics, plot
    from dfcm.estimators.evidence import evidence
    from dfcm.estimators.fcm import FuzzyCMeans
    from dfcm.estimators.gath_geva import GathGeva
    from dfcm.estimators.kmfcm import KMFCM
    from dfcm.estimators.medoids import FuzzyCMedoids
    from dfcm.estimators.possibilistic import PossibilisticFCM
    from dfcm.estimators.prototypes import MultiPrototypeFCM
    from dfcm.estimators.pso import PSOFuzzyCMeans
    from dfcm.estimators.start import divide_and_conquer
    from dfcm.estimators.storage import load
    from dfcm.imaging.segment import segment
    from dfcm.inspection.description import describe
    from dfcm.inspection.stability import stability
    from dfcm.notes import ClusteringWarning

__version__ = "0.2.0"
__all__ = [
    "KMFCM",
    "ClusteringWarning",
    "FuzzyCMeans",
    "FuzzyCMedoids",
    "GathGeva",
    "MultiPrototypeFCM",
    "PSOFuzzyCMeans",
    "PossibilisticFCM",
    "describe",
    "divide_and_conquer",
    "evidence",
    "load",
    "metrics",
    "plot",
    "segment",
    "stability",
]

# Workers and the scheduler import this package too, so each name loads on first use.
_HOMES = {
    "ClusteringWarning": "notes",
    "FuzzyCMeans": "estimators.fcm",
    "FuzzyCMedoids": "estimators.medoids",
    "GathGeva": "estimators.gath_geva",
    "KMFCM": "estimators.kmfcm",
    "MultiPrototypeFCM": "estimators.prototypes",
    "PSOFuzzyCMeans": "estimators.pso",
    "PossibilisticFCM": "estimators.possibilistic",
    "describe": "inspection.description",
    "divide_and_conquer": "estimators.start",
    "evidence": "estimators.evidence",
    "load": "estimators.storage",
    "segment": "imaging.segment",
    "stability": "inspection.stability",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"dfcm.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"dfcm.{name}")
    raise AttributeError(f"module 'dfcm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
