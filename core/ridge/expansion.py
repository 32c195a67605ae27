"""A fitted function: f(x) = intercept + Σ coefficient·k(x, centre)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.kernels import Kernel
from kernelwright.core.linalg.tiles import kernel_sums, runs
from kernelwright.core.stored import stored

_BLOCK_VALUES = 2**23
"""Queries become points this many numbers at a time, since indicators can make them wide."""


@stored("expansion")
@dataclass(frozen=True)
class Expansion:
    kernel: Kernel
    centres: Array
    """Encoded rows."""
    coefficients: Array
    """Shape (centres,), or (centres, outputs) with an intercept for each."""
    intercept: Any

    @cached_property
    def points(self) -> Array:
        return self.kernel.points(self.centres)

    def predict(self, x: Array) -> Array:
        kernel = self.kernel
        sums = self._in_blocks(lambda some: kernel_sums(kernel, kernel.points(some), self.points, self.coefficients), x)
        return np.asarray(sums + self.intercept)

    def slopes(self, x: Array) -> Array:
        return self._in_blocks(lambda some: self.kernel.slopes(some, self.points, self.coefficients), x)

    def seconds(self, rows: int) -> float:
        return rows * len(self.centres) * self.kernel.pair_seconds

    def _in_blocks(self, function: Callable[[Array], Array], x: Array) -> Array:
        height = _BLOCK_VALUES // self.kernel.width
        return function(x) if len(x) <= height else np.concatenate([function(x[run]) for run in runs(len(x), height)])
