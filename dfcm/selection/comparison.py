"""Which of several solutions is better.

The objective decides, except where the data falls into separate clusters. There it can gain more
from halving a large cluster than from finding a small one, so a score that knows sizes decides.
"""

import math
from collections.abc import Sequence
from typing import Generic, NamedTuple

import numpy as np

from dfcm.engine.sample import Sample
from dfcm.kernels.clusters import MEAN, measure_margins
from dfcm.models.base import M

# A cluster stands apart if its rows' margins have a mean of this many standard deviations. Half a
# Gaussian scores 1.3, and half an interval 1.7. Gaussians 6 deviations apart score 3.
_APART = 2.0
FEWEST_ROWS = 4  # fewer say nothing of a cluster
MOSTLY = 0.75  # a few clusters of a continuum stand apart by chance, and a few true ones do not
# Each halving of a Gaussian gains 0.64 of its variance, and a cluster 6 deviations off has a margin
# of 36. A gain above this share of the margin comes from more than cutting up a round cloud.
_HALVING = 1 / 50
_ROUNDING = 1e-20  # of the allowance, which has the scale of the squared distances between clusters


class Score(NamedTuple):
    """How a solution does on a sample."""

    objective: float
    length: float  # of a row's description, in nats: its cluster, and its offset from the centre
    n_apart: int  # clusters that stand apart from the rest, and so are no slice of a larger one
    separated: bool  # whether most do
    allowance: float = math.inf  # the objective that it may cost to keep such clusters whole

    @property
    def exact(self) -> bool:
        """Whether every row lies on a centre."""
        return self.objective <= _ROUNDING * self.allowance


class Solution(NamedTuple, Generic[M]):
    model: M
    score: Score


def scored(sample: Sample, model: M) -> Solution[M]:
    (c, p), fits = model.centers.shape, model.fits(sample.values)
    if model.noise:  # a margin is to the next cluster, however near the noise is
        fits.lines[2] = model.replaced(noise=0.0).fits(sample.values).lines[2]
    if model.margin_power != 1:
        fits.lines[1:] = fits.lines[1:].clip(max=1e150) ** model.margin_power
    table = np.zeros((4, c))
    objective, squares = measure_margins(fits.labels, sample.weights, fits.lines, table)
    fewest, n_apart, entropy = min(FEWEST_ROWS, sample.size // c), 0, 0.0
    total = float(sample.weights.sum())
    for rows, weight, mean, square in table.T.tolist():
        n_apart += c > 1 and rows >= fewest and mean > _APART * max(square - mean**2, 0) ** 0.5
        entropy -= weight and weight / total * math.log(weight / total)
    length = p / 2 * math.log(squares / total or 1e-300) + entropy
    widest = max(float(table[MEAN].max() * fits.lines[2].max()), 0.0) if c > 1 else 0.0
    allowance = _HALVING * math.log2(c) * widest * total
    return Solution(model, Score(objective, length, n_apart, n_apart >= MOSTLY * c, allowance))


def best(scores: Sequence[Score]) -> int:
    """The place of the lowest objective, or of a separated solution with a shorter description.

    The latter may cost only a little more objective, measured by how far apart its clusters are.
    """
    lowest = min(range(len(scores)), key=lambda k: scores[k].objective)
    rivals = [
        k
        for k, score in enumerate(scores)
        if score.separated and score.objective - scores[lowest].objective <= score.allowance
    ]
    return min([lowest, *rivals], key=lambda k: scores[k].length)


def best_of(solutions: Sequence[Solution[M]]) -> Solution[M]:
    return solutions[best([solution.score for solution in solutions])]
