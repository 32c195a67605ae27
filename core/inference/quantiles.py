"""Quantiles of a new observation, from the held-out residuals' own distribution.

A residual is divided by a scale that changes with the features and the prediction. The quantiles of those ratios are
weighted by nearness in the prediction, so their skew can change too.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, stdtrit

from kernelwright.core.arrays import Array
from kernelwright.core.inference.noise import estimate_noise
from kernelwright.core.stored import stored

_NODES = np.linspace(0, 1, 13)
"""Ranks of the prediction at which a distribution is kept."""
_NEAR_ROWS = 250
"""In effect at each node: a dozen lie beyond each end of a 90% interval."""
_PRIOR_ROWS = 8.0
"""The weight of a Student distribution that is mixed in. It supplies the tails that few residuals cannot show."""


@stored("residuals")
@dataclass(frozen=True)
class Residuals:
    """Of the training rows, or a sample of many."""

    x: Array
    predicted: Array
    values: Array
    df: float


class Quantiles:
    def __init__(self, residuals: Residuals, levels: tuple[int, ...]) -> None:
        count, predicted, values = len(residuals.values), residuals.predicted, residuals.values
        categorical = [*(each > 0 for each in levels), False]
        # Fitted to |r|, which a heavy tail sways less than r².
        sizes, twins = np.sqrt(2 * np.abs(values)), max(count / residuals.df, 1)
        self._noise = estimate_noise(np.column_stack([residuals.x, predicted]), sizes, categorical, count, 3.0, twins)
        ratios = values / self.scales(residuals.x, predicted)
        edges = expit(np.linspace(-12, 12, 242))
        prior = stdtrit(max(residuals.df, 1), (edges[1:] + edges[:-1]) / 2) * np.sqrt(
            np.mean(ratios**2) * (1 + 2 / count)
        )
        self._predictions, order = np.sort(predicted), np.argsort(ratios := np.append(ratios, prior))
        self._ratios, width = ratios[order], max(_NEAR_ROWS / count / 3.5, 0.05)
        nearness = np.exp(-0.5 * ((self._ranks(predicted) - _NODES[:, None]) / width) ** 2)
        weights = np.hstack([nearness, np.tile(_PRIOR_ROWS * np.diff(edges), (len(_NODES), 1))])[:, order]
        self._shares = (weights.cumsum(axis=1) - weights / 2) / weights.sum(axis=1, keepdims=True)

    def _ranks(self, predicted: Array) -> Array:
        places = self._predictions.searchsorted(predicted) + self._predictions.searchsorted(predicted, "right")
        return places / (2 * len(self._predictions))

    def scales(self, x: Array, predicted: Array) -> Array:
        return np.maximum(self._noise.variance(np.column_stack([x, predicted])) / 2, 1e-150)

    def at(self, x: Array, predicted: Array, probabilities: Array, excess: Array, df: float = np.inf) -> Array:
        """Shape (probabilities, rows). `excess` is a variance that the residuals do not show, known to `df` degrees."""
        by_node = np.array([np.interp([0.5, *probabilities], shares, self._ratios) for shares in self._shares])
        ranks = self._ranks(predicted)
        offsets = np.array([np.interp(ranks, _NODES, each) for each in by_node.T]) * self.scales(x, predicted)
        student = stdtrit(df, probabilities)[:, None]
        return np.asarray(
            predicted + offsets[0] + np.sign(student) * np.hypot(offsets[1:] - offsets[0], student * np.sqrt(excess))
        )
