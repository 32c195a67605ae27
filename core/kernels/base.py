"""What every positive-definite kernel can do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.rows import Rows
from kernelwright.core.linalg.distances import Fill
from kernelwright.core.stored import stored


class Kernel(ABC):
    """k(x, x′), a frozen value. Encoded rows first become points, so that tiles of values are quick to fill."""

    normalised: ClassVar[bool] = False
    """Whether k(x, x) = 1 and k falls with distance. Such a kernel has infinite rank."""
    analytic: ClassVar[bool] = True
    """Whether its eigenvalues fall so fast that a few pivots may give all of K."""

    @property
    def reach(self) -> float:
        """Points further apart than this have a value under 1e-18."""
        return np.inf

    @property
    @abstractmethod
    def width(self) -> int:
        """The columns of a point."""

    @property
    @abstractmethod
    def pair_seconds(self) -> float:
        """Roughly what one value costs one thread."""

    @abstractmethod
    def points(self, x: Array) -> Array: ...

    @abstractmethod
    def between(self, queries: Array, sources: Array) -> Fill:
        """Prepare once for all the tiles between two sets of points."""

    @abstractmethod
    def diagonal(self, points: Array) -> Array: ...

    @abstractmethod
    def slopes(self, x: Array, sources: Array, coefficients: Array) -> Array:
        """∂/∂x of Σ coefficient·k(x, source), in the shape of x. A category's column is 0."""


@dataclass(frozen=True, kw_only=True)
class Scaled(Kernel):
    """A kernel with a bandwidth for each feature, in that feature's units. A subclass with a `name` is offered."""

    name: ClassVar[str]
    defaults: ClassVar[dict[str, float | None]] = {}
    """Its settings beside the bandwidth, each a field. None marks one that must be given."""

    homogeneous: ClassVar[bool] = False
    """Whether a common multiple of the bandwidths only rescales it, as the ridge can."""

    bandwidth: Array
    levels: tuple[int, ...]
    origin: Array

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            KERNELS[cls.name] = stored(cls.name)(cls)

    @classmethod
    def of(cls, rows: Rows, bandwidth: Array, **settings: float) -> Self:
        return cls(bandwidth=bandwidth, levels=rows.levels, origin=cls.origin_of(rows), **settings)

    @classmethod
    @abstractmethod
    def origin_of(cls, rows: Rows) -> Array:
        """What the kernel keeps of the training rows, to place its points."""

    def at(self, bandwidth: Array) -> Self:
        return replace(self, bandwidth=bandwidth)

    def settings(self) -> dict[str, Any]:
        """As they are reported."""
        own = {name: getattr(self, name) for name in self.defaults}
        return {"kernel": self.name, "bandwidth": self.bandwidth.tolist()} | own

    @cached_property
    def numeric(self) -> Index:
        return np.flatnonzero(np.array(self.levels) == 0)


KERNELS: dict[str, type[Scaled]] = {}


def indicators(codes: Array, levels: int) -> Array:
    """A column for labels that training never saw, then one for each level."""
    return np.equal(codes[:, None], np.arange(-1, levels)).astype(np.float64)
