"""Preconditioned conjugate gradients, for a positive-definite matrix that is known only by its products."""

from collections.abc import Callable, Iterator

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.runtime import checkpoint

Operator = Callable[[Array], Array]


def iterates(product: Operator, precondition: Operator, residual: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Solves Ax = residual from x = 0, for each row of it. Yields x, what is left of the residual r, and rᵀM⁻¹r."""
    solution, direction = np.zeros_like(residual), precondition(residual)
    energy = np.vecdot(residual, direction)
    while True:
        yield solution, residual, energy
        checkpoint()
        image = product(direction)
        length = _ratio(energy, np.vecdot(direction, image))
        solution, residual = solution + length * direction, residual - length * image
        preconditioned, before = precondition(residual), energy
        energy = np.vecdot(residual, preconditioned)
        direction = preconditioned + _ratio(energy, before) * direction


def _ratio(above: Array, below: Array) -> Array:
    """0 for a system that is already solved."""
    return np.asarray(above / np.where(below > 0, below, np.inf))[..., None]
