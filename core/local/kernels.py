"""The smoothing kernels, each scaled to K(0) = 1, since a constant factor cancels from every fit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.polynomial import Polynomial

from kernelwright.core.arrays import Array
from kernelwright.core.linalg.distances import LOWEST_EXPONENT
from kernelwright.core.local.cell_sums import CellSums, LineSums
from kernelwright.core.local.running_sums import RunningSums

Form = Literal["plain", "derivative", "squared"]
"""K, K′ or K²."""

_GAUSSIAN_FORMS: dict[Form, Callable[[Array], Array]] = {
    "plain": lambda u: np.exp(-u * u / 2),
    "derivative": lambda u: -u * np.exp(-u * u / 2),
    "squared": lambda u: np.exp(-u * u),
}


@dataclass(frozen=True)
class Gaussian:
    """exp(−u²/2)."""

    deviation, canonical, continuous = 1.0, 1.0, True
    reach = 12.0
    """Weights under exp(−reach²/2), or 5e-32, of a window's largest count as 0."""

    def weights(self, u: Array) -> Array:
        return np.exp(np.maximum(-u * u / 2, LOWEST_EXPONENT))

    def log_slope(self, u: Array) -> Array:
        return -u

    def line_sums(self, form: Form, x: Array, values: Array, bandwidth: float, powers: int, spread: float) -> LineSums:
        return CellSums(_GAUSSIAN_FORMS[form], x, values, bandwidth, powers, spread)


@dataclass(frozen=True)
class Compact:
    """(1 − |u|^inner)^outer on |u| ≤ 1."""

    inner: int
    outer: int
    reach = 1.0

    @property
    def continuous(self) -> bool:
        return self.outer > 0

    @cached_property
    def polynomial(self) -> Polynomial:
        return Polynomial([1.0] + [0.0] * (self.inner - 1) + [-1.0]) ** self.outer

    @cached_property
    def deviation(self) -> float:
        """Of the kernel as a density. Kernels smooth about equally where bandwidth × deviation is equal."""
        second, zeroth = (self.polynomial * Polynomial([0, 0, 1])).integ()(1), self.polynomial.integ()(1)
        return float(np.sqrt(second / zeroth))

    @cached_property
    def canonical(self) -> float:
        """Its best bandwidth over the Gaussian's. That goes as (∫K² / variance²)^(1/5), for K as a density."""
        roughness = (self.polynomial**2).integ()(1) / (2 * self.polynomial.integ()(1) ** 2)
        return float((2 * np.sqrt(np.pi) * roughness / self.deviation**4) ** 0.2)

    def weights(self, u: Array) -> Array:
        if not self.outer:
            return (np.abs(u) <= 1).astype(np.float64)
        base = self._base(u)
        return _power(base.clip(0.0, 1.0, out=base), self.outer)

    def log_slope(self, u: Array) -> Array:
        """K′/K where K > 0, and finite elsewhere."""
        u = u.clip(-1.0, 1.0)
        rise = np.sign(u) if self.inner == 1 else u if self.inner == 2 else u * _power(np.abs(u), self.inner - 2)
        base = self._base(u).clip(1e-17, 1.0)
        base *= -1 / max(self.inner * self.outer, 1e-300)
        np.divide(rise, base, out=base)
        return base

    def _base(self, u: Array) -> Array:
        power = np.square(u) if self.inner == 2 else _power(np.abs(u), self.inner)
        return np.subtract(1.0, power, out=power)

    def line_sums(self, form: Form, x: Array, values: Array, bandwidth: float, powers: int, spread: float) -> LineSums:
        polynomial = self.polynomial.deriv() if form == "derivative" else self.polynomial ** (1 + (form == "squared"))
        coefficients = np.asarray(polynomial.coef, dtype=np.float64)
        return RunningSums(coefficients, -1 if form == "derivative" else 1, x, values, bandwidth, powers)


def _power(base: Array, exponent: int) -> Array:
    """By multiplication, which is several times faster than `**`."""
    return base if exponent == 1 else base * _power(base, exponent - 1)


Kernel = Gaussian | Compact
KERNELS: dict[str, Kernel] = {
    "gaussian": Gaussian(),
    "epanechnikov": Compact(2, 1),
    "tricube": Compact(3, 3),
    "biweight": Compact(2, 2),
    "triangular": Compact(1, 1),
    "uniform": Compact(1, 0),
}
