"""From settings as they are written to the values that they stand for."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Literal

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.data.encoder import gap_name
from kernelwright.core.data.rows import Rows
from kernelwright.core.errors import InputError, listed, quoted, unknown_name
from kernelwright.core.selection.plug_in import plug_in
from kernelwright.core.spec import (
    Average,
    Bandwidth,
    BandwidthGrid,
    Estimator,
    Grid,
    LocalPolynomial,
    Member,
    Penalised,
    Range,
    Tunable,
    kernels,
)

Setting = Bandwidth | Literal["plug_in"]


def values(setting: Tunable) -> Array:
    """The distinct values of a setting, in the order given. `auto` is a single NaN."""
    match setting:
        case Grid(grid):
            return np.array(list(dict.fromkeys(grid)), dtype=np.float64)
        case Range(low, high, count):
            return np.geomspace(low, high, count if low < high else 1)
        case _:
            return np.array([np.nan if setting == "auto" else setting], dtype=np.float64)


def tunables(estimator: Member) -> dict[str, Setting]:
    """The numeric settings in force, with their defaults."""
    if not isinstance(estimator, Penalised):
        degree = estimator.degree if isinstance(estimator, LocalPolynomial) else 0
        if estimator.span is not None:
            return {"span": estimator.span, "degree": degree}
        return {"bandwidth": estimator.bandwidth, "degree": degree}
    found: dict[str, Setting] = {"degree": estimator.degree or 2, "period": estimator.period or 1}
    for usual, other in ("bandwidth", "gamma"), ("ridge", "ridge_per_row"):
        if usual == "bandwidth" and estimator.terms:
            continue
        name = usual if getattr(estimator, other) is None else other
        found[name] = "auto" if getattr(estimator, name) is None else getattr(estimator, name)
    return found | ({"descent.steps": estimator.descent.steps} if estimator.descent else {})


def _count(setting: Setting) -> int:
    match setting:
        case Grid(grid) | BandwidthGrid(grid):
            return len(grid)
        case Range():
            return setting.count
        case dict():
            return math.prod(map(_count, setting.values()))
        case _:
            return 1


def candidate_count(estimator: Member) -> int:
    """The size of the crossed grids, without building them. An `auto` counts as one."""
    return len(kernels(estimator)) * math.prod(map(_count, tunables(estimator).values()))


def tuned_count(estimator: Member, features: int) -> int:
    """How many numbers cross-validation chooses."""
    count = int(len(kernels(estimator)) > 1)
    for name, setting in tunables(estimator).items():
        if name == "bandwidth" and setting == "auto":
            count += features
        else:
            count += sum(
                each == "auto" or _count(each) > 1
                for each in (setting.values() if isinstance(setting, dict) else [setting])
            )
    return count


def needs_choosing(estimator: Estimator | None) -> bool:
    """By cross-validation."""
    if isinstance(estimator, Average):
        return any(member.weight is None or needs_choosing(member) for member in estimator.members)
    if getattr(estimator, "criterion", None):
        return False
    terms = getattr(estimator, "terms", None) or []
    return (
        not estimator
        or tuned_count(estimator, 1) > 0
        or any("auto" in (term.bandwidth, term.variance) for term in terms)
    )


def silverman(rows: Rows) -> Array:
    """1.06·s·n^(−1/5) for one feature, and (4/(p+2))^(1/(p+4))·n^(−1/(p+4))·s for p.

    A category, or a constant, has no standard deviation: it takes s = 1.
    """
    count, width = rows.x.shape
    deviations = (rows.x - rows.low).std(axis=0, ddof=min(1, count - 1))
    factor = 1.06 if width == 1 else (4 / (width + 2)) ** (1 / (width + 4))
    usable = (deviations > 0) & (np.array(rows.levels) == 0)
    return np.where(usable, deviations, 1.0) * float(factor * count ** (-1 / (width + 4)))


def bandwidths(estimator: Member, rows: Rows, names: list[str]) -> list[Array]:
    """Each bandwidth to try, with an entry for each feature and then each indicator of gaps. NaN marks `auto`."""
    if isinstance(estimator, Penalised) and estimator.terms:
        return []
    if not isinstance(estimator, Penalised) and estimator.span is not None:
        if estimator.bandwidth != "auto":
            raise InputError("span and bandwidth each set the size of the windows: give only one of them.")
        return []
    gaps = (
        [name for name in names if gap_name(name) in names[names.index(name) + 1 :]]
        if gap_name("") in "".join(names)
        else []
    )
    features, given = names[: len(names) - len(gaps)], estimator.gap_bandwidth or {}
    if isinstance(estimator, Penalised) and estimator.gamma is not None:
        return [np.full(len(names), (2 * gamma) ** -0.5) for gamma in values(estimator.gamma)]
    setting = tunables(estimator)["bandwidth"]
    if isinstance(setting, list) and len(setting) == len(names):  # As a refit gives it, with the indicators'.
        return [np.array(setting, dtype=np.float64)]
    own = list(bandwidth_values(setting, rows.only(np.arange(len(features))) if gaps else rows, features))
    indicators = [given.get(name, np.nan if np.isnan(own[0]).any() else 1.0) for name in gaps]
    return [np.append(bandwidth, indicators) for bandwidth in own]


def bandwidth_values(setting: Setting, rows: Rows, features: list[str]) -> Iterator[Array]:
    match setting:
        case "silverman":
            yield silverman(rows)
        case "plug_in":
            yield plug_in(rows)
        case BandwidthGrid(grid):
            for entry in grid:
                yield from bandwidth_values(dict(entry) if isinstance(entry, dict) else entry, rows, features)
        case list():
            if len(setting) != len(features):
                raise InputError(
                    f"bandwidth lists {len(setting)} values for {len(features)} feature(s), {listed(features)}: give "
                    'one number for all, one for each, or {"grid": [...]} to choose among values.'
                )
            yield np.array(setting, dtype=np.float64)
        case dict():
            if unknown := setting.keys() - set(features):
                if setting.keys() <= {"min", "max", "count"}:
                    raise InputError('bandwidth: a range has "min", "max" and a whole "count", such as 10.')
                raise unknown_name("bandwidth: the feature", min(unknown), features)
            for name in sorted(set(features) - setting.keys()):
                raise InputError(f'bandwidth has no entry for the feature {quoted(name)}: give a value or "auto".')
            yield from map(np.array, product(*(values(setting[name]) for name in features)))
        case _:
            yield from (np.full(len(features), value) for value in values(setting))
