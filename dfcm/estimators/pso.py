"""Particle-swarm fuzzy c-means."""

import os
from functools import partial
from typing import Any

import numpy as np

from dfcm.docstrings import documented
from dfcm.engine import Rows
from dfcm.estimators import checks
from dfcm.estimators.checkpoint import State
from dfcm.estimators.fcm import FuzzyCMeans
from dfcm.fit import local, swarm
from dfcm.fit.refine import Progress
from dfcm.start import particles
from dfcm.start.divide import divide_and_conquer, subsets_for


@documented
class PSOFuzzyCMeans(FuzzyCMeans):
    """Fuzzy c-means whose start is searched by a particle swarm.

    A particle is a set of centres, and its fitness is FCM's objective. With the same seed the
    result is never worse than that of `FuzzyCMeans`, and it takes about three times as long.

    Parameters
    ----------
    $n_clusters
    variant : {"improved", "basic"}, default="improved"
        IFCM-PSO, or the FCM-PSO that its paper compares it with.
    n_particles : int, default=20
        The size of the swarm.
    swarm_iter : int or "auto", default="auto"
        The most iterations of the swarm. "auto" is the paper's 100, or 500 for "basic".
    search : {"subsets", "all"}, default="subsets"
        Score particles on the subsets' rows (all rows of small data), or on every row.
    refine : bool, default=True
        Run FCM on all rows from the best particle.
    $m
    init : str, centres or a fitted estimator, default="divide-and-conquer"
        What seeds the swarm: also "k-means++", "random", or "paper" for the variant's own uniform
        start. Given centres are the first particle, and the clusters keep their order.
    $subsets
    $metric
    $max_iter
    $tol
    $running

    Attributes
    ----------
    $centers
    swarm_history_ : list of float
        The swarm's best objective after each iteration.
    noise_ : float or None
        The distance of the noise cluster.
    $fitted

    References
    ----------
    Wang Yugang, improved fuzzy c-means based on particle swarm optimisation (IFCM-PSO), 2018.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dfcm import PSOFuzzyCMeans
    >>> X = load_iris().data
    >>> round(PSOFuzzyCMeans(3, random_state=0).fit(X).objective_, 2)
    60.51
    """

    _INITS = (*FuzzyCMeans._INITS, "paper")
    _REFIT_COST = 5.0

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
        tol: float | str = "auto",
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

    def _check_room(self, n_rows: int, n_features: int) -> None:
        super()._check_room(n_rows, n_features)
        # A count that is chosen is checked again, once it is known.
        self._check_swarm_room(min(self._plan().count_range(n_rows)[0], n_rows), n_features)

    def _check_swarm_room(self, c: int, n_features: int) -> None:
        n = int(self.n_particles)
        checks.room(f"{n:,} particles of {c:,} clusters", n * c * n_features)

    def _passes(self) -> int:
        return self.max_iter if self.refine else 0

    def _start(self, rows: Rows, rng: np.random.Generator) -> State:
        if isinstance(self.init, str):
            pilot = self._pilot(rows, rng)
            start = divide_and_conquer(rows, pilot, self._plan(rows), rng)
            state, subsets, like = self._state(pilot, start, []), start.subsets, start.model
            first = None if self.init == "paper" else self._initial(pilot, start, rng)
        else:
            state = self._given_start(rows, rng)
            first = like = state.runs.pop().model
            pilot, seed = state.pilot or self._pilot(rows, rng), local.new_seed(rng)
            subsets = subsets_for(rows, pilot, like, seed, self.n_subsets, self.subset_size)
        c, n = len(like.centers), int(self.n_particles)
        self._check_swarm_room(c, rows.n_features)
        variant = swarm.VARIANTS[self.variant]
        if not isinstance(self.swarm_iter, str):
            variant = variant._replace(iterations=self.swarm_iter)
        box = swarm.bounding_box(pilot.sample.without(state.outliers))
        if first is None:
            positions = swarm.paper_start(variant, box, n, c, rng)
        else:
            task = partial(particles.particles, first, state.matching, n, local.new_seed(rng))
            (positions,) = subsets.run(task)

        search = partial(swarm.search, like, positions, variant, box, local.new_seed(rng))
        if self.search == "all":
            found = search(rows.seen(excluded=state.outliers))
        else:
            (found,) = subsets.run(partial(particles.search_subsets, search, c))
        if first is None:
            models = [found.best]
        elif subsets.run(partial(particles.is_better, found.best, first))[0]:
            # The best on a sample need not be the best on all rows, so both are refined.
            best = particles.aligned(found.best, first)
            models = [first, best] if self.refine else [best]
        else:
            models = [first]
        state.runs.extend(
            Progress(k, converged=found.converged and not self.refine) for k in models
        )
        state.attributes["swarm_history_"] = found.objectives
        return state
