"""Particle-swarm fuzzy c-means."""

import os
from typing import Any

import numpy as np

from dfcm.algorithms import local, swarm
from dfcm.algorithms.refine import Progress
from dfcm.engine import Block, MemoryRows, Rows
from dfcm.estimators import checks
from dfcm.estimators.checkpoint import State
from dfcm.estimators.fcm import FuzzyCMeans


class PSOFuzzyCMeans(FuzzyCMeans):
    """Fuzzy c-means whose start is searched by a particle swarm.

    Parameters
    ----------
    variant : {"improved", "basic"}, default="improved"
        IFCM-PSO, or the FCM-PSO that its paper compares it with.
    n_particles : int, default=20
    swarm_iter : int or "auto", default="auto"
        The most iterations of the swarm. "auto" is the paper's 100, or 500 for "basic".
    search : {"subsets", "all"}, default="subsets"
        Score particles on a bounded sample (all rows of small data), or on every row.
    refine : bool, default=True
        Run distributed FCM from the best particle.
    init : {"divide-and-conquer", "paper", "k-means++", "random"} or array
        What seeds the swarm. "paper" is the variant's own uniform start.

    The other parameters and the attributes are those of `FuzzyCMeans`.

    Attributes
    ----------
    swarm_history_ : list of float
        The swarm's best objective after each iteration.
    """

    _INITS = (*FuzzyCMeans._INITS, "paper")

    def __init__(
        self,
        n_clusters: Any = 8,
        *,
        variant: str = "improved",
        n_particles: int = 20,
        swarm_iter: int | str = "auto",
        search: str = "subsets",
        refine: bool = True,
        m: float | str = "auto",
        init: Any = "divide-and-conquer",
        n_subsets: int | str = "auto",
        subset_size: int | str | None = "auto",
        metric: str = "euclidean",
        noise: float | str | None = None,
        max_iter: int = 300,
        tol: float = 1e-4,
        checkpoint: str | os.PathLike[str] | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.variant = variant
        self.n_particles = n_particles
        self.swarm_iter = swarm_iter
        self.search = search
        self.refine = refine
        super().__init__(
            n_clusters,
            m=m,
            init=init,
            n_subsets=n_subsets,
            subset_size=subset_size,
            metric=metric,
            noise=noise,
            max_iter=max_iter,
            tol=tol,
            checkpoint=checkpoint,
            verbose=verbose,
            random_state=random_state,
        )

    def _check_parameters(self) -> None:
        super()._check_parameters()
        checks.option("variant", self.variant, swarm.VARIANTS)
        checks.integer("n_particles", self.n_particles, 1, 10_000)
        checks.integer("swarm_iter", self.swarm_iter, 1, words=["auto"])
        checks.option("search", self.search, ["subsets", "all"])
        checks.option("refine", self.refine, [True, False])

    def _passes(self) -> int:
        return self.max_iter if self.refine else 0

    def _start(self, rows: Rows, rng: np.random.Generator) -> State:
        if not isinstance(self.init, str):  # as for every estimator, an array is only refined
            return self._given_start(rows, rng)._replace(attributes={"swarm_history_": []})
        found, like, state = self._survey(rows, rng)
        c, n = len(like.centers), int(self.n_particles)
        checks.room(f"{n} particles of {c:,} clusters", n * like.centers.size)
        variant = swarm.VARIANTS[self.variant]
        if not isinstance(self.swarm_iter, str):
            variant = variant._replace(iterations=self.swarm_iter)
        box, runs = swarm.bounding_box(found.seen.core), []
        if self.init == "paper":
            positions = swarm.paper_start(variant, box, n, c, rng)
        else:
            start, matching = self._initial(found, like, rng)
            seeds = [start.centers, *(matching.subset_centers if matching else [])]
            blank = local.blank(like, c, found.seen.middle)
            while len(seeds) < n:
                seeds.append(local.seeded(found.seen.core, blank, local.new_seed(rng)).centers)
            positions = np.array(seeds[:n])
            # The best particle on a sample need not be best on all rows, so both are refined.
            runs = [Progress(start)] if self.refine else []
        sampled = MemoryRows([Block(*found.coreset[:2])], rows.n_features)
        searched = found.rows if self.search == "all" else sampled
        flight = swarm.fly(searched, like, positions, variant, box, rng)
        runs.append(Progress(flight.best, converged=flight.converged and not self.refine))
        state.attributes["swarm_history_"] = flight.objectives
        return state._replace(runs=runs)
