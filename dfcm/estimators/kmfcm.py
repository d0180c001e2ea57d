"""KM-FCM: Mahalanobis fuzzy c-means that finds the number of clusters."""

import math
import os
from functools import partial
from typing import Any

import numpy as np

from dfcm.algorithms import covariances, divide, local, merge
from dfcm.algorithms.closest_pair import closest_pair_means
from dfcm.algorithms.glance import glance
from dfcm.algorithms.refine import Progress
from dfcm.algorithms.standardize import feature_scales, standardize
from dfcm.algorithms.survey import Survey, survey
from dfcm.arrays import Array
from dfcm.engine import Rows
from dfcm.estimators import checks
from dfcm.estimators.base import FuzzyClusterer, stray_notes
from dfcm.estimators.checkpoint import State
from dfcm.kernels import blocks
from dfcm.kernels.blocks import Model
from dfcm.kernels.mahalanobis import Mahalanobis

MOST_STARTING_CLUSTERS = 64


class KMFCM(FuzzyClusterer):
    """Fuzzy c-means with a covariance for each cluster, merged down from many clusters.

    Parameters
    ----------
    n_clusters : "auto", int or a range of counts, default="auto"
        "auto" chooses from 2 to the square root of the number of rows, and 64 at most.
    m : float above 1 or "auto", default="auto"
        "auto" is 2, or lower where clusters that stand apart would merge at 2.
    init : {"divide-and-conquer", "k-means++", "closest-pair"} or array of centres
        "closest-pair" is the paper's start. From an array the fit goes straight to refinement.
    distance : {"gustafson-kessel", "log-determinant"}, default="gustafson-kessel"
        "log-determinant" is the paper's.
    criterion : {"information", "gd"}, default="information"
        What chooses the count. "gd" is the paper's index.

    The other parameters and the attributes are those of `FuzzyCMeans`.

    Attributes
    ----------
    covariances_ : ndarray of shape (n_clusters_, n_features, n_features)
        In the input's units.
    merge_path_ : dict of lists
        A table with a row for each count on the way down.
    """

    def __init__(
        self,
        n_clusters: Any = "auto",
        *,
        m: float | str = "auto",
        init: Any = "divide-and-conquer",
        distance: str = "gustafson-kessel",
        criterion: str = "information",
        n_subsets: int | str = "auto",
        subset_size: int | str | None = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        checkpoint: str | os.PathLike[str] | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.m = m
        self.init = init
        self.distance = distance
        self.criterion = criterion
        self.n_subsets = n_subsets
        self.subset_size = subset_size
        self.max_iter = max_iter
        self.tol = tol
        self.checkpoint = checkpoint
        self.verbose = verbose
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        checks.number("m", self.m, 1, above=True, words=["auto"])
        checks.option("distance", self.distance, ["gustafson-kessel", "log-determinant"])
        checks.option("criterion", self.criterion, ["information", "gd"])
        if isinstance(self.init, str):
            checks.option("init", self.init, ["divide-and-conquer", "k-means++", "closest-pair"])

    def _start(self, rows: Rows, rng: np.random.Generator) -> State:
        asked, p = checks.counts(self.n_clusters), rows.n_features
        counts = [asked] if isinstance(asked, int) else asked
        most = max(MOST_STARTING_CLUSTERS, *(counts or [0]))
        checks.room(f"Covariances of {p:,} features", min(most, rows.n_rows) * p * p)
        seen = glance(rows, most, False, rng, least=min(counts or [2]))
        blocks.require_dense(seen.sample.values)
        m = None if isinstance(self.m, str) else float(self.m)
        origin, scales = seen.middle, feature_scales(seen.sample, seen.middle)
        # At this variance a cluster on one value of a grid is exactly as likely as that value.
        floors = local.resolutions(seen.sample) ** 2 / (2 * math.pi)
        spread = math.sqrt(max(1, int(np.count_nonzero(scales))))
        paper = self.distance == "log-determinant"
        if not isinstance(self.init, str):
            centers = checks.initial_centers(self.init, self.n_clusters, p).copy()
            model = covariances.spheres(
                centers, m or 2.0, scales, merge.SHRINKAGES[0], paper, floors
            )
            empty = {"merge_path_": None}
            return State(
                [Progress(model)], spread, rows.view.excluded, seen.notes, empty, seen.sample
            )

        n = seen.sample.size if seen.n_usable < 100 else seen.n_usable
        many = min(math.isqrt(n), MOST_STARTING_CLUSTERS)
        many = max(many, min(2 * max(counts), n // 3), min(max(counts), n)) if counts else many
        counts = counts or list(range(2, max(many, 2) + 1))
        many = max(many, min(counts))
        standardized = rows.seen(transform=partial(standardize, origin, scales))
        found = survey(standardized, many, 0.0, False, rng)
        strays = found.rows.view.excluded
        centers = origin + self._initial(found, rng) / np.where(scales > 0, scales, np.inf)
        start = covariances.spheres(centers, local.HARD, scales, merge.SHRINKAGES[0], False, floors)
        sample = seen.sample.take(~np.isin(seen.sample.numbers, strays))
        choice = merge.choose(sample, start, counts, m, paper, self.criterion)

        notes = seen.notes + stray_notes(strays, found.more_strays)
        columns = "n_clusters", self.criterion, "hard_information"
        scores = {key: choice.path[key][::-1] for key in columns}
        attributes = {"merge_path_": choice.path, "count_scores_": scores if counts[1:] else None}
        return State([Progress(choice.model)], spread, strays, notes, attributes, sample)

    def _initial(self, found: Survey, rng: np.random.Generator) -> Array:
        """Many hard clusters of the standardised rows."""
        c = len(found.hard.centers)
        if self.init == "divide-and-conquer":
            plan = divide.Plan(self.n_subsets, self.subset_size)
            centers = divide.divide_and_conquer(found, local.HARD, plan, rng).centers
            start = found.hard._replace(centers=centers)
            return divide.rescued(found, start, found.hard, local.new_seed(rng)).centers
        if self.init == "k-means++":
            start = local.seeded(
                found.seen.core, local.blank(found.hard, c, found.seen.middle), local.new_seed(rng)
            )
        else:
            values = np.where(
                np.isnan(found.seen.core.values), found.seen.middle, found.seen.core.values
            )
            means = closest_pair_means(values, min(c, len(values)))
            start = found.hard._replace(centers=np.resize(means, (c, values.shape[1])))
        return local.settled(found.seen.core, start)[0].centers

    def _diagnose(self, rows: Rows, state: State, model: Model, seed: int) -> list[str]:
        assert isinstance(model, Mahalanobis)
        if covariances.separations(model).min() >= merge.RESOLVED:
            return []
        c, chosen = len(model.centers), state.attributes.get("count_scores_") is not None
        if chosen and not any(state.attributes["merge_path_"]["resolved"]):
            return [
                "No number of clusters resolves: at each count some overlap too much to tell "
                f"apart, so there is no evidence of clusters. {c} is only a fallback."
            ]
        return [
            f"{c} clusters do not resolve at m={model.m:g}: some overlap too much to tell apart. "
            "There may be fewer, too few distinct rows, or no evidence of clusters at all; with "
            'many features, m="auto" finds a lower m that works.'
        ]
