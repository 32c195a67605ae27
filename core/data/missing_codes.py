"""Numbers that stand for "no reading", such as −200 or 9999."""

import re

import numpy as np

from kernelwright.core.arrays import Array

_FEWEST_VALUES = 8
"""With fewer other values, a column has no range for a code to be far from."""


def found_codes(column: Array) -> tuple[float, ...]:
    """An end of the column that recurs, looks like a code, and lies far from all the other values.

    It looks like one if it is all nines, or negative. Zero, and a cap that the other values run up to, are data.
    """
    codes: list[float] = []
    for end in float(np.fmin.reduce(column)), float(np.fmax.reduce(column)):
        nines = bool(re.fullmatch(r"-?99+(\.9*0?)?", repr(end)))
        if (nines or end < 0) and np.count_nonzero(column == end) > 1:
            others = np.unique(column[(column != end) & ~np.isnan(column)])
            if len(others) >= _FEWEST_VALUES:
                gap = np.abs(others[[0, -1]] - end).min() / np.ptp(others)
                if gap > (0.5 if nines else 0.25 if end < 0 <= others[0] and end <= -9 else 3):
                    codes.append(end)
    return tuple(codes)
