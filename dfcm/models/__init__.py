"""The models: a file for each distance or membership rule. `base.py` has the protocol."""

from dfcm.models.base import HARD, Model
from dfcm.models.euclidean import Cosine, Euclidean
from dfcm.models.mahalanobis import LogDeterminant, Mahalanobis
from dfcm.models.mixture import Mixture

__all__ = ["HARD", "Cosine", "Euclidean", "LogDeterminant", "Mahalanobis", "Mixture", "Model"]
