"""Gaussian means over very many pairs, in single precision, whose exponential is three times as fast without AVX-512.

Exponents are formed in double precision, so a weight e⁻ᵗ errs by at most (5 + t)·6e-8 of itself, with no common sign,
and moves a mean by that share of its row's part in it. A mean is trusted where t is small and the window's targets are
ordinary. It then errs by about 3e-8 of the target's standard deviation; the tests hold it to 4e-7.
"""

import numpy as np

from kernelwright.core.arrays import Array, Mask
from kernelwright.core.linalg.distances import exponentiate_singly
from kernelwright.core.linalg.tiles import TILE_PAIRS, tiles
from kernelwright.core.local.block import Block
from kernelwright.core.local.smoother import Queries, Smoother

PAIRS = 2 * TILE_PAIRS
"""In a tile of single-precision weights, where Python's share of the time would otherwise show."""
_LIGHTEST_WINDOW = 0.05
"""As a share of the heaviest point's weight."""
_ORDINARY = 3.0
"""In standard deviations of the target."""


class _Means(Block):
    @property
    def _reach(self) -> float:
        """All the rows together, at this distance, would move the lightest trusted mean by 1e-7 of a deviation."""
        design = self.design
        pull = design.weight / design.heaviest * (1 + _ORDINARY)  # Their mean |y| is at most a deviation.
        return float(np.sqrt(2 * np.log(pull / (_LIGHTEST_WINDOW * 1e-7))))

    def _summed(self) -> Array:
        design = self.design
        # Σ w|y| shows where outliers cancel. Without far outliers it can be saved.
        values = design.singles[: 3 if design.farthest > 2 * _ORDINARY * design.deviation else 2, self._near]
        parts, memory = [np.zeros((len(values), len(self.queries)))], np.empty(PAIRS, dtype=np.float32)
        for columns, tile in tiles(self._fill_exponents, slice(0, len(self.queries)), values.shape[1], PAIRS):
            weights = memory[: tile.size].reshape(tile.shape)
            exponentiate_singly(tile, weights)
            parts.append(np.matvec(weights, values[:, columns]))
        by_tile = np.array(parts)
        sums: Array = by_tile.sum(axis=0)
        # Each tile's sum errs by about 6e-8 of itself, independently of the others.
        rounding = np.linalg.norm(by_tile[:, -1], axis=0)
        self.trusted = (sums[0] > _LIGHTEST_WINDOW) & (np.abs(sums[-1]) < _ORDINARY * sums[0]) & (rounding < sums[0])
        sums[1] *= design.deviation
        return sums[:2] * design.heaviest


def single_means(smoother: Smoother, queries: Queries) -> tuple[Array, Mask]:
    """The answers, and which are ill-conditioned."""
    with np.errstate(all="ignore"):
        block = _Means(smoother, queries)
        return block.evaluate(), block.ill_conditioned() | ~block.trusted
