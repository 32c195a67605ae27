"""Errors of differences, from which those of slopes come.

Rows 2i and 2i + 1 are a pair. The errors of `paired` rows have one more axis, before the last: it holds each row's own
mean squared error, and then that of its difference from its partner. Independent errors add in both.
"""

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.kernels import Kernel
from kernelwright.core.linalg.tiles import kernel_matrix, runs

_BLOCK_ROWS = 64
"""Kernels fill whole tiles, of which only the entries beside the diagonal are wanted."""


def partners(count: int) -> Index:
    return np.arange(count) ^ 1


def squares(biases: Array, paired: bool) -> Array:
    """The last axis runs over the rows."""
    return np.square(np.stack([biases, biases - biases[..., partners(biases.shape[-1])]], -2) if paired else biases)


def norms(parts: Array, paired: bool, variances: Array | None = None) -> Array:
    """Of errors that are sums of independent parts, shape (rows, parts). By default each has variance 1."""
    parts = np.array([parts, parts - parts[partners(len(parts))]]) if paired else parts
    return np.asarray(np.vecdot(parts, parts) if variances is None else np.square(parts) @ variances)


def correlated(variances: Array, covariances: Array) -> Array:
    return np.array([variances, np.maximum(variances + variances[partners(len(variances))] - 2 * covariances, 0)])


def priors(kernel: Kernel, points: Array, paired: bool) -> Array:
    """Of a function whose covariance is the kernel."""
    if not paired:
        return kernel.diagonal(points)
    blocks = (kernel_matrix(kernel, points[run][::2], points[run][1::2]) for run in runs(len(points), _BLOCK_ROWS))
    return correlated(kernel.diagonal(points), np.concatenate([each.diagonal() for each in blocks]).repeat(2))


def scaled(errors: Array, factors: Array, paired: bool) -> Array:
    """Of each row's error times its factor: E(ga − hb)² = gh·E(a − b)² + (g − h)(g·Ea² − h·Eb²)."""
    if not paired:
        return errors * factors**2
    other, own = partners(factors.shape[-1]), errors[..., 0, :] * factors
    apart = factors * factors[..., other] * errors[..., 1, :] + (factors - factors[..., other]) * (
        own - own[..., other]
    )
    return np.stack([own * factors, np.maximum(apart, 0)], -2)
