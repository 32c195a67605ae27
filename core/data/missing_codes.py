"""Numbers that stand for "no reading", such as −200 or 9999."""

import re

import numpy as np

from kernelwright.core.arrays import Array

_FEWEST_VALUES = 8
"""With fewer other values, a column has no range for a code to be far from."""
_MOST_CODES = 3
"""At one end, as with 997, 998 and 999."""


def found_codes(column: Array) -> tuple[float, ...]:
    """The values at an end of the column that recur, and lie far from all the others.

    Zero, and a cap that the other values run up to, are data.
    """
    ends = np.fmin.reduce(column), np.fmax.reduce(column)
    if not any(np.count_nonzero(column == end) > 1 for end in ends):
        return ()
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    codes: list[float] = []
    for ordered, times in (values, counts), (values[::-1], counts[::-1]):
        for count in range(1, min(_MOST_CODES, len(values) - _FEWEST_VALUES) + 1):
            own, others = ordered[:count].tolist(), ordered[count:]
            if times[count - 1] < 2 or not own[-1]:
                break
            if abs(others[0] - own[-1]) > _least_gap(own[0], others.min()) * np.ptp(others):
                codes += own
                break
    return tuple(codes)


def is_nines(value: float) -> bool:
    return bool(re.fullmatch(r"-?99+(\.9*0?)?", repr(value)))


def _least_gap(value: float, lowest: float) -> float:
    """In ranges of the other values. It is small for what looks like a code: nines, or a negative among amounts."""
    if value <= -9 and lowest >= 0:
        return 0.25
    if is_nines(value):
        return 2.0 if 0 < value < 100 else 0.5  # 99 is also a common price.
    return 3.0 if value < 0 else 30.0
