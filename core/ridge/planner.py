"""What each method costs, at fixed rates for one thread, and the ranks that the runtime's budgets allow."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

from kernelwright.core.errors import BudgetError
from kernelwright.core.ridge.expansion import pair_seconds
from kernelwright.core.ridge.space import Space
from kernelwright.core.runtime import current

FLOP_SECONDS = 2.2e-11
SAMPLE_PER_CENTRE = 10
USUAL_PASSES = 5
"""Over the rows, by Nyström's conjugate gradients."""
_USABLE_MEMORY = 0.75
_NYSTROM_SHARE = 0.7
"""Of the time budget: a search may have come before."""
_FEWEST_CENTRES = 50


@dataclass(frozen=True)
class Cost:
    seconds: float
    memory: float

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.seconds + other.seconds, self.memory + other.memory)

    def within(self, seconds: float) -> bool:
        return self.seconds <= seconds and self.memory <= _USABLE_MEMORY * current().memory

    @property
    def affordable(self) -> bool:
        return self.within(current().time_budget)


def eigh_cost(order: float, count: float = 1) -> Cost:
    return Cost(count * (1.4e-10 * order**3 + 6e-8 * order**2 + 5e-6), 40.0 * order**2)


def dense_cost(space: Space, rows: int) -> Cost:
    """Cholesky in place."""
    return Cost(rows**2 * pair_seconds(space) / 2 + rows**3 / 3 * FLOP_SECONDS, 8.0 * rows * (rows + space.width))


def factor_cost(space: Space, rows: int, rank: int) -> Cost:
    """Pivoted Cholesky, and the Gram matrix of its features."""
    seconds = rows * (rank * (2 * pair_seconds(space) + 2.5 * rank * FLOP_SECONDS) + 1e-7)
    return Cost(seconds, 8.0 * rows * (rank + 2 * space.width + 6))


def pass_seconds(space: Space, rows: int, rank: int, gram: bool) -> float:
    """One pass over the rows, for the whole Gram matrix or for its product with a vector."""
    return rows * rank * (pair_seconds(space) + gram * 3 * rank * FLOP_SECONDS)


def nystrom_cost(space: Space, rows: int, rank: int, spectral: bool) -> Cost:
    """`spectral` fits, by descent or with no ridge, need the whole Gram matrix and its eigenvectors."""
    seconds = pass_seconds(space, rows, rank, gram=True)
    if not spectral:
        seconds = min(seconds, USUAL_PASSES * pass_seconds(space, rows, rank, gram=False))
    sampled = factor_cost(space, min(rows, SAMPLE_PER_CENTRE * rank), rank)
    return sampled + Cost(seconds, 160.0 * rank**2) + eigh_cost(rank, 2 * spectral)


def largest(fits: Callable[[int], bool], most: int) -> int:
    """The highest rank up to `most` that fits, or 0."""
    return bisect_left(range(1, most + 1), True, key=lambda rank: not fits(rank))


def nystrom_rank(space: Space, rows: int, max_rank: int | None, spectral: bool) -> int:
    """`max_rank` where the limits allow it, since it was asked for; otherwise what the budget does."""
    runtime = current()

    def fitting(seconds: float, most: int) -> int:
        return largest(lambda rank: nystrom_cost(space, rows, rank, spectral).within(seconds), min(most, rows))

    budget = min(_NYSTROM_SHARE * runtime.time_budget, runtime.time_limit)
    asked = max_rank if max_rank and max_rank < rows else _FEWEST_CENTRES
    rank = max(fitting(budget, max_rank or rows), fitting(runtime.time_limit / 2, asked))
    if rank < min(_FEWEST_CENTRES, asked, rows):
        cost = nystrom_cost(space, rows, min(_FEWEST_CENTRES, asked, rows), spectral)
        smaller = f"set max_rank to {rank}, " if rank else ""
        raise BudgetError(
            f"Kernel ridge on {rows:,} rows needs limits of about {2 * cost.seconds:.2g} s and "
            f"{cost.memory / _USABLE_MEMORY / 2**20:,.1f} MB, and they are {runtime.time_limit:g} s and "
            f"{runtime.memory / 2**20:,.1f} MB: {smaller}use fewer rows or features, or raise the limits."
        )
    return rank
