"""A local polynomial with every setting decided, and what can be asked of it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.spatial import KDTree

from kernelwright.core.arrays import Array, Index
from kernelwright.core.local.cell_sums import LineSums
from kernelwright.core.local.design import Design
from kernelwright.core.local.kernels import KERNELS, Form, Gaussian, Kernel
from kernelwright.core.local.terms import Terms, terms_of
from kernelwright.core.report import Kind, Settings

VALUE, PRECISION, EXTRA = 0, 1, slice(2, None)
"""The rows of a result, which has a column per query. The value is less `Design.offset`."""


@dataclass(frozen=True)
class Smoothing:
    kernel: str
    degree: int
    bandwidth: Array
    """With a span: the scales in which distances are measured."""
    span: float | None = None
    replicated: bool = False
    """Whether a span counts each row as often as its weight says, because replicates were merged into it."""
    damped: bool = False
    """Whether the settings were tuned, so that the fit is not bound to the textbook formula."""

    @property
    def undecided(self) -> bool:
        return bool(np.isnan(self.bandwidth if self.span is None else self.span).any())

    def at(self, point: Array) -> "Smoothing":
        """With what a search moves: the span, or else the bandwidths."""
        return replace(self, bandwidth=point) if self.span is None else replace(self, span=float(point[0]))

    def of(self, settings: Settings) -> "Smoothing":
        return self.at(np.array(settings.bandwidth or settings.span, ndmin=1))

    @property
    def settings(self) -> Settings:
        kind: Kind = "local_polynomial" if self.degree else "nadaraya_watson"
        return Settings(
            kind=kind,
            kernel=self.kernel,
            bandwidth=self.bandwidth.tolist() if self.span is None else None,
            span=self.span,
            damped=True if self.damped and (self.degree or self.span) else None,
            degree=self.degree or None,
        )


@dataclass(frozen=True)
class Queries:
    x: Array
    """Shape (features, queries)."""
    own: Index | None = None
    """The point of each query, if it is held out: that point is then left out of its fit, or else its fold is."""
    extra: Literal["slopes", "gradient", "variance"] | None = None
    """∂value/∂x or ∂value/∂log(bandwidth), a row per feature; or the value's variance."""
    noise: Array | None = None
    """For the variance: that of each point's y."""
    passes: float = 1
    """How many such evaluations the job asks of the same points, which decides whether a cluster is worth it."""

    def __len__(self) -> int:
        return int(self.x.shape[1])

    def take(self, index: Index | slice) -> "Queries":
        return replace(self, x=self.x[:, index], own=None if self.own is None else self.own[index])

    def blank(self) -> Array:
        return np.empty((2 + (0 if self.extra is None else 1 if self.extra == "variance" else len(self.x)), len(self)))


@dataclass(frozen=True)
class Smoother:
    design: Design
    smoothing: Smoothing

    @cached_property
    def kernel(self) -> Kernel:
        return KERNELS[self.smoothing.kernel]

    @cached_property
    def gaussian(self) -> bool:
        return isinstance(self.kernel, Gaussian)

    @property
    def span(self) -> float:
        assert self.smoothing.span is not None
        return self.smoothing.span

    @cached_property
    def counts(self) -> Index | None:
        """For a span: each point's rows, where some have several."""
        return self.design.w.round().astype(np.intp) if self.smoothing.replicated else self.design.counts

    @cached_property
    def terms(self) -> Terms:
        return terms_of(len(self.design.numeric), self.smoothing.degree)

    @cached_property
    def widths(self) -> Array:
        """The numeric features' bandwidths, as a column. A Gaussian's is kept wide enough that u² cannot overflow."""
        low, high = self.design.bounds
        return np.maximum(self.smoothing.bandwidth[self.design.numeric, None], (high - low) * 1e-140 * self.gaussian)

    @cached_property
    def stretch(self) -> Array:
        """Monomials are of u × this, so that a bandwidth far wider than the data cannot make them underflow."""
        low, high = self.design.bounds
        return self.widths / np.where(high > low, np.minimum(high - low, self.widths), self.widths)

    def points(self, x: Array) -> Array:
        """The numeric features of x, which has a row for each feature, in bandwidths: shape (points, numeric)."""
        with np.errstate(over="ignore"):
            return ((x[self.design.numeric] - self.design.bounds[0]) / self.widths).clip(-1e100, 1e100).T

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.points(self.design.x), balanced_tree=False)

    def line_sums(self, form: Form, values: Array, near: slice = slice(None)) -> LineSums:
        layout = float(self.widths[0, 0]), 2 * self.terms.degree + 1, self.design.spread
        with np.errstate(all="ignore"):
            return self.kernel.line_sums(form, self.design.x[0, near], values[:, near], *layout)

    @cached_property
    def cell_sums(self) -> LineSums:
        """A Gaussian's are small, and are kept for the next evaluation."""
        return self.line_sums("plain", self.design.values)
