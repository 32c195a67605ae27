"""What every family gives the penalised fit."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kernelwright.core.arrays import Array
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

    def error(self, y: Array, f: Array) -> Array:
        """What cross-validation averages."""
        return 2 * self.loss(y, f)


FAMILIES: dict[str, Family] = {}
