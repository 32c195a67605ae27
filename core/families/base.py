"""What every family gives the penalised fit."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.data.rows import Rows
from kernelwright.core.report import Metric
from kernelwright.core.stored import stored


@dataclass(frozen=True)
class Family(ABC):
    """A loss of the linear predictor f, whose inverse link is the mean. A subclass with a `name` is offered."""

    name: ClassVar[str]
    metric: ClassVar[Metric]
    """What the mean of `error` is called."""
    support: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    """The least and the most that a target may be."""
    highest_curvature: ClassVar[float] = np.inf

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            FAMILIES[cls.name] = stored(f"{cls.name}_family")(cls)()

    @abstractmethod
    def loss(self, y: Array, f: Array) -> Array:
        """Half the unit deviance."""

    @abstractmethod
    def derivatives(self, y: Array, f: Array) -> tuple[Array, Array]:
        """The loss's gradient and curvature in f."""

    @abstractmethod
    def link(self, mean: Array) -> Array: ...

    @abstractmethod
    def mean(self, f: Array) -> Array: ...

    @abstractmethod
    def mean_slope(self, f: Array) -> Array:
        """∂mean/∂f."""

    def outputs(self, y: Array) -> Array:
        """The target with a last axis over the outputs."""
        return y[..., None]

    def curved(self, curvature: Array, change: Array) -> Array:
        """The gradient's change for a small change in f."""
        return curvature * change

    def refusal(self, y: Array) -> str | None:
        """What the target must be, if it is not."""
        return f"{self.support[0]:g} or more" if y.min() < self.support[0] else None

    def working(self, rows: Rows, f: Array | None = None) -> Rows:
        """The least squares that a Newton step from f solves: by default, from halfway between y and its mean."""
        f = self.link((rows.y + rows.mean) / 2).clip(-30, 300) if f is None else f
        curvature = np.maximum(self.derivatives(self.mean(f), f)[1], 1e-9 * self.mean_slope(f).max())
        return replace(rows, y=f - self.derivatives(rows.y, f)[0] / curvature, weights=rows.w * curvature)

    def error(self, y: Array, f: Array) -> Array:
        """What cross-validation averages."""
        return 2 * self.loss(y, f)


FAMILIES: dict[str, Family] = {}
