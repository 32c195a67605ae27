"""Rows at the same point. They may share their noise, so each would give the others away to cross-validation."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.rows import Rows

_HARMLESS = 0.03
"""A share of repeated rows too small to sway a search."""
_FEWEST_POINTS = 5
"""Fewer are the levels of a design, and each is needed to know the curve there."""

_MOST_LEVELS = 30
"""Of a designed experiment."""


def _hashed(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        values = (values ^ values >> np.uint64(shift)) * np.uint64(multiplier)
    return values


def _repeats(values: Array) -> bool:
    ordered = np.sort(values)
    return bool(np.count_nonzero(ordered[1:] == ordered[:-1]) >= _HARMLESS * len(values))


def replicated_points(rows: Rows) -> Index | None:
    """Each row's point, in order of appearance. None if replicates are too few to matter, or are the design."""
    if all(rows.levels) or not all(map(_repeats, rows.x.T)):
        return None
    keys = np.zeros(len(rows), dtype=np.uint64)
    for column in rows.x.T:
        keys = _hashed(keys ^ (column + 0.0).view(np.uint64))  # Adding 0.0 makes −0.0 the same as 0.0.
    _, firsts, points = np.unique(keys, return_index=True, return_inverse=True)
    if not _FEWEST_POINTS <= len(firsts) <= (1 - _HARMLESS) * len(rows):
        return None
    return np.argsort(np.argsort(firsts))[points]


def spaced_by_powers(rows: Rows) -> bool:
    """Whether some feature has a few replicated levels whose gaps no one bandwidth suits, as doses often do."""
    gaps = [np.diff(np.unique(x)) for x, levels in zip(rows.x[:10_000].T, rows.levels, strict=True) if not levels]
    return any(2 < len(each) < min(_MOST_LEVELS, len(rows) / 2) and each.max() > 3 * np.median(each) for each in gaps)


def merged(rows: Rows, points: Index) -> Rows:
    """Each point's weighted mean, with the sum of its weights. That leaves every least-squares fit as it was."""
    firsts, weights = np.unique(points, return_index=True)[1], np.bincount(points, rows.w).astype(np.float64)
    y = rows.y[firsts] + np.bincount(points, rows.w * (rows.y - rows.y[firsts][points])) / weights
    return replace(rows, x=rows.x[firsts], y=y, weights=weights, copies=rows.copies * len(rows) / len(firsts))


def shuffled(rows: Rows) -> Index:
    """An order that looks random, and is the same in any units and for any order of the rows and columns."""
    keys = np.zeros(len(rows), dtype=np.uint64)
    for column in rows.x.T:
        keys += _hashed(np.unique(column, return_inverse=True)[1].astype(np.uint64))
    return np.argsort(_hashed(keys) ^ _hashed(np.unique(rows.y, return_inverse=True)[1].astype(np.uint64)))
