"""What each way to evaluate a smoother costs one thread."""

from kernelwright.core.cost import ELEMENTWISE, EXPONENTIAL
from kernelwright.core.local.kernels import Compact
from kernelwright.core.local.smoother import Smoother

SETUP_SECONDS = 1.5e-4
"""What the fast methods take to start."""


def seconds(smoother: Smoother, queries: int, *, derivatives: bool = False) -> float:
    """By the fast method, if no tile can be skipped and few answers are ill-conditioned."""
    design, terms = smoother.design, smoother.terms
    if design.on_line and design.labels is None:
        return sum(_line_seconds(smoother, queries))
    if smoother.smoothing.span is not None:
        inside = min(smoother.span, 1) * reference_pair_seconds(smoother) * (2 + derivatives)
        return queries * len(design) * (ELEMENTWISE * (12 + 3 * len(design.x)) + inside)
    exponential = EXPONENTIAL / ELEMENTWISE if smoother.gaussian or design.categorical else 0.2
    pair = exponential + (0.06 if smoother.gaussian else 2.0) * len(design.numeric) + 1.0 * len(design.categorical)
    pair += 0.4 + 0.05 * terms.doubled.count + 0.7 * (design.labels is not None)
    if derivatives:
        pair *= 1.4 if smoother.gaussian and terms.count == 1 and not design.categorical else 2.6
    return ELEMENTWISE * ((queries + 8) * len(design) * pair + queries * terms.count**3 / 3)


def _line_seconds(smoother: Smoother, queries: int) -> tuple[float, float]:
    """To gather the points, and to answer the queries."""
    kernel, degree = smoother.kernel, smoother.terms.degree
    if not isinstance(kernel, Compact):
        return 30 * ELEMENTWISE * len(smoother.design), 40 * ELEMENTWISE * (2 + degree) * queries
    order = kernel.inner * kernel.outer + 2 * degree + 1
    return 12 * ELEMENTWISE * order * len(smoother.design), (
        250 + 25 * order * (1 + 2 * degree)
    ) * ELEMENTWISE * queries


def reference_pair_seconds(smoother: Smoother) -> float:
    terms = smoother.terms.count
    return ELEMENTWISE * (2 + 4 * smoother.gaussian + 1.5 * len(smoother.design.x) + 1.5 * terms + terms**2 / 20)


def reference_seconds(smoother: Smoother, queries: int) -> float:
    solve = 2 * ELEMENTWISE * smoother.terms.count**3
    return queries * (len(smoother.design) * reference_pair_seconds(smoother) + solve)
