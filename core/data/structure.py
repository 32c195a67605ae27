"""The columns that act as a group or as time, where the request names none."""

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.data.features import Feature
from kernelwright.core.data.pilot import Pilot
from kernelwright.core.data.rows import Rows

_FEWEST_GROUPS = 10
"""Fewer labels are a treatment or a kind, of which no new one is expected."""
_CORRELATED = 0.2
"""Between rows of one group or neighbouring times. Less changes the error on new ones by under a tenth."""
_FEWEST_TIMES = 20
"""Fewer even steps are more often a scale or a design."""

_YEARS = 1_700, 2_100
"""Whole numbers between these that step evenly are seldom anything else."""


def found_roles(rows: Rows, features: tuple[Feature, ...], group: int | None) -> tuple[int | None, int | None]:
    """The positions of the group, unless it is given, and of the time. Gaps are as the encoder filled them."""
    dates = [at for at, feature in enumerate(features) if feature.type == "date"]
    rows = rows.take(slice(200_000))
    numbers = [at for at, feature in enumerate(features) if feature.type == "number" and feature.fill is None]
    labelled = [
        at for at, feature in enumerate(features) if feature.levels or (at in numbers and _is_whole(rows.x[:, at]))
    ]
    labelled = [at for at in labelled if _FEWEST_GROUPS <= len(np.unique(rows.x[:, at])) <= len(rows) / 2] * (
        group is None and len(features) > 1
    )
    even = [at for at in numbers if _is_even(rows.x[:, at])] * (not dates)
    if labelled or even or len(dates) > 1:
        pilot = Pilot.of(rows)
        shares = {at: _intraclass(rows.x[:, at], _own(rows, pilot, at), bool(features[at].levels)) for at in labelled}
        group = max((at for at in shares if shares[at] > _CORRELATED), key=shares.__getitem__, default=group)
        even = [at for at in even if at != group and _orders(rows, at, group, pilot.without([at]))]
        dates.sort(key=lambda at: -pilot.components[at].var())  # The one that explains most.
    return group, dates[0] if dates else max(even, key=lambda at: len(np.unique(rows.x[:, at])), default=None)


def _own(rows: Rows, pilot: Pilot, group: int) -> Array:
    """The residuals with all that is constant within a column's values, less what coarser labels explain.

    A trait such as weight can tell subjects apart as well as their ids do.
    """
    _, firsts, groups = np.unique(rows.x[:2_000, group], return_index=True, return_inverse=True)
    nested = np.flatnonzero((rows.x[:2_000] == rows.x[firsts[groups]]).all(axis=0)).tolist()
    residuals = pilot.without(nested)
    for at in nested:
        if len(np.unique(rows.x[firsts, at])) <= len(firsts) / 3:
            _, labels, sizes = np.unique(rows.x[:, at], return_inverse=True, return_counts=True)
            residuals -= (np.bincount(labels, residuals) / sizes)[labels]
    return residuals


def _is_whole(x: Array) -> bool:
    return bool((x[:100] % 1 == 0).all() and (x % 1 == 0).all())


def _is_even(x: Array) -> bool:
    """Whether most steps are the same: a series may have gaps."""
    steps = np.diff(np.unique(x))
    enough = len(steps) >= _FEWEST_TIMES - 1 or _is_annual(x)
    return enough and bool(np.mean(np.abs(steps / np.median(steps) - 1) < 0.02) > 0.7)


def _is_annual(x: Array) -> bool:
    """Whether each row is another year."""
    return _YEARS[0] <= x.min() <= x.max() <= _YEARS[1] and _is_whole(x) and len(np.unique(x)) == len(x) >= 8


def _intraclass(keys: Array, residuals: Array, is_text: bool) -> float:
    """The share of the residuals' variance that a label's rows have in common, if that is beyond chance.

    Of a number, only the part that its neighbours do not share counts, and it must be most of its effect.
    """
    _, groups, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    means = np.bincount(groups, residuals) / sizes
    within = float(np.sum((residuals - means[groups]) ** 2)) / (len(keys) - len(sizes))
    between, chance = float(means.var(ddof=1)), within * float(np.mean(1 / sizes))
    if not is_text:
        # Ids have groups of like sizes, and their means are as rough as they are spread.
        # Where the sizes differ, the small groups' noise would sway a mean.
        bends, unevenness = np.diff(means, 2) ** 2 / 6, sizes.std() / sizes.mean()
        if max(np.median(bends) / 0.455, bends.mean() * (unevenness < 0.1)) < 0.3 * between or unevenness > 0.6:
            return 0.0
    if between <= chance * (1 + 4 * (2 / len(sizes)) ** 0.5):
        return 0.0
    return (between - chance) / (between - chance + within)


def _orders(rows: Rows, time: int, group: int | None, residuals: Array) -> bool:
    """Whether each moment comes once, in each group, and neighbouring moments agree beyond chance."""
    groups, moments = np.zeros(len(rows)) if group is None else rows.x[:, group], rows.x[:, time]
    order = np.lexsort([moments, groups])
    if np.mean((np.diff(moments[order]) == 0) & (np.diff(groups[order]) == 0)) > 0.02:
        return False
    if _is_annual(moments):
        return True
    series = residuals[order] - residuals.mean()
    agreement = np.abs(np.fft.irfft(np.abs(np.fft.rfft(series, 2 * len(series))) ** 2)[1:13]).max()
    return bool(agreement > max(_CORRELATED, 4 / len(series) ** 0.5) * (series @ series))
