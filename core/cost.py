"""The cost model: what work takes one thread at fixed rates, and how much of it the budgets allow.

No plan reads a clock, so a request gives the same model under any load.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

from kernelwright.core.runtime import current

FLOP = 2.2e-11
"""Seconds, within a large matrix product. The other rates are seconds for one value."""
READ = 4e-10
"""To pass over a matrix that is too large for the cache."""
ELEMENTWISE = 1e-9
EXPONENTIAL = 3e-9
SCORE = 1.5e-8
"""To tally a held-out prediction."""
_USABLE_MEMORY = 0.75
"""The rest is for the table and for temporaries."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    memory: float = 0.0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.seconds + other.seconds, self.memory + other.memory)

    def within(self, seconds: float) -> bool:
        return self.seconds <= seconds and self.memory <= _USABLE_MEMORY * current().memory

    @property
    def affordable(self) -> bool:
        return self.within(current().time_budget)

    def beside_limits(self) -> str:
        """For a refusal."""
        runtime = current()
        return (
            f"needs limits of about {2 * self.seconds:.2g} s and {self.memory / _USABLE_MEMORY / 2**20:,.1f} MB, "
            f"and they are {runtime.time_limit:g} s and {runtime.memory / 2**20:,.1f} MB"
        )


def eigh_cost(order: float, count: float = 1) -> Cost:
    return Cost(count * (6.4 * FLOP * order**3 + 60 * ELEMENTWISE * order**2 + 5e-6), 40.0 * order**2)


def largest(fits: Callable[[int], bool], most: int) -> int:
    """The highest size up to `most` that fits, or 0."""
    return bisect_left(range(1, most + 1), True, key=lambda size: not fits(size))
