"""The models: a file for each distance or membership rule. `base.py` has the protocol."""

from dfcm.models.base import HARD, Model
from dfcm.models.euclidean import Cosine, Euclidean
from dfcm.models.mahalanobis import LogDeterminant, Mahalanobis
from dfcm.models.medoids import Medoids
from dfcm.models.mixture import Mixture
from dfcm.models.possibilistic import CosinePossibilistic, Possibilistic
from dfcm.models.prototypes import Prototypes

__all__ = [
    "HARD",
    "Cosine",
    "CosinePossibilistic",
    "Euclidean",
    "LogDeterminant",
    "Mahalanobis",
    "Medoids",
    "Mixture",
    "Model",
    "Possibilistic",
    "Prototypes",
]
