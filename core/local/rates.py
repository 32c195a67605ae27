"""What each method costs one thread, from fixed rates, so that every choice between them is the same under any load."""

from kernelwright.core.local.kernels import Compact
from kernelwright.core.local.smoother import Smoother

SETUP_SECONDS = 1.5e-4
"""What the fast methods take to start."""
CELL_SECONDS = 2e-6
"""What a Gaussian mean on a line takes for each bandwidth of it that holds a query."""


def seconds(smoother: Smoother, queries: int, *, quick: bool = False, derivatives: bool = False) -> float:
    """By the fast method, if no tile can be skipped and few answers are in doubt."""
    sites, terms = smoother.sites, smoother.terms
    if sites.on_line and sites.labels is None:
        return sum(line_seconds(smoother, queries))
    exponential = (2.4 if quick else 5.8) if smoother.gaussian or sites.categorical else 0.2
    pair = exponential + (0.06 if smoother.gaussian else 2.0) * len(sites.numeric) + 1.0 * len(sites.categorical)
    pair += 0.4 + 0.05 * terms.doubled.count + 0.7 * (sites.labels is not None)
    if derivatives:
        pair *= 1.4 if smoother.gaussian and terms.count == 1 and not sites.categorical else 2.6
    return 1e-9 * ((queries + 8) * len(sites) * pair + queries * terms.count**3 / 3)


def line_seconds(smoother: Smoother, queries: int) -> tuple[float, float]:
    """To gather the sites, and to answer the queries."""
    kernel, degree = smoother.kernel, smoother.terms.degree
    if not isinstance(kernel, Compact):
        return 30e-9 * len(smoother.sites), 40e-9 * (2 + degree) * queries
    order = kernel.inner * kernel.outer + 2 * degree + 1
    return 12e-9 * order * len(smoother.sites), (250 + 25 * order * (1 + 2 * degree)) * 1e-9 * queries


def careful_pair_seconds(smoother: Smoother) -> float:
    terms = smoother.terms.count
    return 1e-9 * (2 + 4 * smoother.gaussian + 1.5 * len(smoother.sites.x) + 1.5 * terms + terms**2 / 20)
