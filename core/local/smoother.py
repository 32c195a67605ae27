"""A local polynomial with every setting decided, and what can be asked of it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.spatial import KDTree

from kernelwright.core.arrays import Array, Index
from kernelwright.core.local.cell_sums import LineSums
from kernelwright.core.local.kernels import KERNELS, Form, Gaussian, Kernel
from kernelwright.core.local.sites import Sites
from kernelwright.core.local.terms import Terms, terms_of

VALUE, PRECISION, EXTRA = 0, 1, slice(2, None)
"""The rows of an answer, which has a column per query. The value is less `Sites.offset`; see `Solution.precision`."""


@dataclass(frozen=True)
class Smoothing:
    kernel: str
    degree: int
    bandwidth: Array


@dataclass(frozen=True)
class Question:
    x: Array
    """Shape (features, queries)."""
    own: Index | None = None
    """The site of each query, if it is held out: that site is then left out of its fit, or else its fold is."""
    extra: Literal["slopes", "gradient", "variance"] | None = None
    """∂value/∂x or ∂value/∂log(bandwidth), a row per feature; or the value's variance."""
    noise: Array | None = None
    """For the variance: that of each site's y."""
    passes: float = 1
    """How many such questions the job asks of the same sites, which decides whether a cluster is worth it."""
    quick: bool = False
    """Whether tiles may round their weights to single precision: the same least squares, with weights off by 1e-7."""

    def __len__(self) -> int:
        return int(self.x.shape[1])

    def take(self, index: Index | slice) -> "Question":
        return replace(self, x=self.x[:, index], own=None if self.own is None else self.own[index])

    def blank(self) -> Array:
        return np.empty((2 + (0 if self.extra is None else 1 if self.extra == "variance" else len(self.x)), len(self)))


@dataclass(frozen=True)
class Smoother:
    sites: Sites
    smoothing: Smoothing

    @cached_property
    def kernel(self) -> Kernel:
        return KERNELS[self.smoothing.kernel]

    @cached_property
    def gaussian(self) -> bool:
        return isinstance(self.kernel, Gaussian)

    @cached_property
    def terms(self) -> Terms:
        return terms_of(len(self.sites.numeric), self.smoothing.degree)

    @cached_property
    def widths(self) -> Array:
        """The numeric features' bandwidths, as a column. A Gaussian's is kept wide enough that u² cannot overflow."""
        low, high = self.sites.bounds
        return np.maximum(self.smoothing.bandwidth[self.sites.numeric, None], (high - low) * 1e-140 * self.gaussian)

    @cached_property
    def stretch(self) -> Array:
        """Monomials are of u × this, so that a bandwidth far wider than the data cannot make them underflow."""
        low, high = self.sites.bounds
        return self.widths / np.where(high > low, np.minimum(high - low, self.widths), self.widths)

    def points(self, x: Array) -> Array:
        """The numeric features of x, which has a row for each feature, in bandwidths: shape (points, numeric)."""
        with np.errstate(over="ignore"):
            return ((x[self.sites.numeric] - self.sites.bounds[0]) / self.widths).clip(-1e100, 1e100).T

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.points(self.sites.x), balanced_tree=False)

    def line_sums(self, form: Form, values: Array, near: slice = slice(None)) -> LineSums:
        layout = float(self.widths[0, 0]), 2 * self.terms.degree + 1, self.sites.spread
        with np.errstate(all="ignore"):
            return self.kernel.line_sums(form, self.sites.x[0, near], values[:, near], *layout)

    @cached_property
    def cell_sums(self) -> LineSums:
        """A Gaussian's are small, and are kept for the next question."""
        return self.line_sums("plain", self.sites.values)
