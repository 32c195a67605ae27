"""What each way to fit costs, and the ranks that the budgets allow."""

from kernelwright.core.cost import FLOP, Cost, eigh_cost, largest
from kernelwright.core.errors import BudgetError
from kernelwright.core.kernels import Kernel
from kernelwright.core.runtime import current

SAMPLE_PER_CENTRE = 10
"""Rows whose Gram matrix is near enough to the table's to precondition it."""
USUAL_PASSES = 5
"""Over the rows, by Nyström's conjugate gradients."""
_NYSTROM_SHARE = 0.7
"""Of the time budget: a search may have come before."""
_FEWEST_CENTRES = 50
"""A fit on fewer is not worth giving unasked."""


def dense_cost(kernel: Kernel, rows: int) -> Cost:
    """Cholesky in place."""
    return Cost(rows**2 * kernel.pair_seconds / 2 + rows**3 / 3 * FLOP, 8.0 * rows * (rows + kernel.width))


def factor_cost(kernel: Kernel, rows: int, rank: int) -> Cost:
    """Pivoted Cholesky, and the Gram matrix of its features."""
    seconds = rows * (rank * (2 * kernel.pair_seconds + 2.5 * rank * FLOP) + 1e-7)
    return Cost(seconds, 8.0 * rows * (rank + 2 * kernel.width + 6))


def pass_seconds(kernel: Kernel, rows: int, rank: int, gram: bool) -> float:
    """One pass over the rows, for the whole Gram matrix or for its product with a vector."""
    return rows * rank * (kernel.pair_seconds + gram * 3 * rank * FLOP)


def nystrom_cost(kernel: Kernel, rows: int, rank: int, spectral: bool) -> Cost:
    """`spectral` fits, by descent or with no ridge, need the whole Gram matrix and its eigenvectors."""
    seconds = pass_seconds(kernel, rows, rank, gram=True)
    if not spectral:
        seconds = min(seconds, USUAL_PASSES * pass_seconds(kernel, rows, rank, gram=False))
    sampled = factor_cost(kernel, min(rows, SAMPLE_PER_CENTRE * rank), rank)
    return sampled + Cost(seconds, 160.0 * rank**2) + eigh_cost(rank, 2 * spectral)


def most_centres(kernel: Kernel, rows: int, max_rank: int | None, spectral: bool) -> int:
    """Every row, if a fit at full rank is allowed and within the budget. Otherwise `max_rank` where the limits allow
    it, since it was asked for, or else what the budget does."""
    runtime = current()
    whole = factor_cost(kernel, rows, rows) + eigh_cost(rows, 2) if spectral else dense_cost(kernel, rows)
    if rows <= (max_rank or rows) and whole.affordable:
        return rows

    def fitting(seconds: float, most: int) -> int:
        return largest(lambda rank: nystrom_cost(kernel, rows, rank, spectral).within(seconds), min(most, rows))

    budget = min(_NYSTROM_SHARE * runtime.time_budget, runtime.time_limit)
    asked = max_rank if max_rank and max_rank < rows else _FEWEST_CENTRES
    rank = max(fitting(budget, max_rank or rows), fitting(runtime.time_limit / 2, asked))
    if rank < (fewest := min(_FEWEST_CENTRES, asked, rows)):
        smaller = f"set max_rank to {rank}, " if rank else ""
        raise BudgetError(
            f"A kernel fit on {rows:,} rows {nystrom_cost(kernel, rows, fewest, spectral).beside_limits()}: "
            f"{smaller}use fewer rows or features, or raise the limits."
        )
    return rank
