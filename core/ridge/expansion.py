"""A fitted function: f(x) = intercept + Σ coefficient·k(x, centre)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.linalg.tiles import kernel_sums, runs
from kernelwright.core.ridge.space import Space
from kernelwright.core.stored import stored

_BLOCK_VALUES = 2**23
"""Queries become points this many numbers at a time, since indicators can make them wide."""


def pair_seconds(space: Space) -> float:
    """Roughly what one kernel value costs one thread."""
    return (3e-9 if space.name == "gaussian" else 6e-9) + 5e-11 * space.width


@stored("expansion")
@dataclass(frozen=True)
class Expansion:
    space: Space
    centres: Array
    """Encoded rows."""
    coefficients: Array
    intercept: float

    @cached_property
    def points(self) -> Array:
        return self.space.points(self.centres)

    def predict(self, x: Array) -> Array:
        return self._in_blocks(self._sums, x) + self.intercept

    def slopes(self, x: Array) -> Array:
        slopes, numeric = np.full(x.shape, np.nan), self.space.numeric
        slopes[:, numeric] = self._in_blocks(self._gradients, x) / self.space.bandwidth[numeric]
        return slopes

    def seconds(self, rows: int) -> float:
        return rows * len(self.centres) * pair_seconds(self.space)

    def _sums(self, queries: Array) -> Array:
        return kernel_sums(self.space.kernel, queries, self.points, self.coefficients)

    def _gradients(self, queries: Array) -> Array:
        return self.space.kernel.gradients(queries, self.points, self.coefficients, len(self.space.numeric))

    def _in_blocks(self, function: Callable[[Array], Array], x: Array) -> Array:
        height = _BLOCK_VALUES // self.space.width
        if len(x) <= height:
            return function(self.space.points(x))
        return np.concatenate([function(self.space.points(x[run])) for run in runs(len(x), height)])
