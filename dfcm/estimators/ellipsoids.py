"""What the estimators with a covariance for each cluster share."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from dfcm.engine import Rows
from dfcm.engine.block import is_sparse
from dfcm.engine.sample import Sample
from dfcm.estimators import checks, continuing
from dfcm.estimators.base import FuzzyClusterer
from dfcm.estimators.checkpoint import State
from dfcm.fit.refine import Progress
from dfcm.models import HARD, Euclidean, Model
from dfcm.models.covariances import Features
from dfcm.models.mahalanobis import Ellipsoidal
from dfcm.start import ellipsoids
from dfcm.start.divide import Plan
from dfcm.start.pilot import draw_pilot
from dfcm.start.solve import solve_cells


class EllipsoidClusterer(FuzzyClusterer):
    """Divide and conquer finds many cells, and a worker merges them down to the clusters."""

    @abstractmethod
    def _n_cells(self, n_rows: int) -> int:
        """How many clusters the merging starts from."""

    @abstractmethod
    def _chooser(
        self, counts: Sequence[int], features: Features
    ) -> ellipsoids.Chooser[Ellipsoidal]:
        """The worker's task."""

    @abstractmethod
    def _from_centers(self, features: Features, sample: Sample, given: Model) -> Ellipsoidal:
        """The model to refine, from standardised rows and the user's centres."""

    @abstractmethod
    def _tables(self, table: ellipsoids.Table | None) -> dict[str, ellipsoids.Table | None]:
        """The attributes that show the worker's table."""

    def _is_like(self, other: Any) -> bool:
        """Whether it is a fitted model of the kind that is asked for."""
        if not isinstance(other, type(self)):
            return False
        return all(getattr(self, name) == v for name, v in continuing.settled(other).items())

    def _counts(self) -> list[int] | None:
        asked = checks.counts(self.n_clusters)
        return [asked] if isinstance(asked, int) else asked

    def _check_room(self, n_rows: int, n_features: int) -> None:
        c, p = min(self._n_cells(n_rows), n_rows), n_features
        distances = checks.distances_between(c, self.n_subsets)
        checks.room(f"{c:,} covariances of {p:,} features", c * p * p, distances)

    def _start(self, rows: Rows, rng: np.random.Generator) -> State:
        counts = self._counts()
        most = max(ellipsoids.MOST_STARTING_CLUSTERS, *(counts or [0]))
        pilot = draw_pilot(rows, Euclidean, min(counts or [self._FEWEST]), most, rng)
        if is_sparse(pilot.sample.values):
            name = type(self).__name__
            raise TypeError(f"{name} needs dense data, as covariances are dense; got sparse rows.")
        features = ellipsoids.features_of(rows, pilot)
        spread = math.sqrt(max(1, features.n_used))
        if not isinstance(self.init, str):
            centers = checks.initial_centers(self.init, self.n_clusters, rows.n_features)
            if self._is_like(self.init):  # centres alone would lose clusters that cross
                given = self.init._model
            else:
                choose_given = partial(self._from_centers, features)
                given = ellipsoids.start_from(centers, pilot, features, choose_given)
            return State(
                [Progress(given)], spread, rows.view.excluded, pilot.findings, self._tables(None)
            )

        many = self._n_cells(pilot.n_informative)
        plan = Plan(many, HARD, 0.0, self.n_subsets, self.subset_size, solver=solve_cells)
        if self.tol == "auto" and self.max_iter > 1:
            plan = plan._replace(n_drawn=ellipsoids.sample_size)
        counts = counts or list(range(self._FEWEST, many + 1))
        choose = self._chooser(counts, features)
        start, model, table = ellipsoids.start_ellipsoids(
            rows, pilot, features, plan, counts[0], choose, self.init, rng
        )
        matching = start.matching if self.init == "divide-and-conquer" else None
        runs, outliers = [Progress[Model](model)], start.subsets.outliers
        return State(runs, spread, outliers, pilot.findings, self._tables(table), pilot, matching)
