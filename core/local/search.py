"""The search for a smoother's `auto` bandwidths. One is scanned over its whole range, in bins where rows are many."""

from dataclasses import replace

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.data.rows import Rows
from kernelwright.core.local.binned import Bins, noise_floor
from kernelwright.core.local.kernels import KERNELS
from kernelwright.core.local.smoother import Smoothing
from kernelwright.core.local.validation import Validator
from kernelwright.core.selection.scores import Candidates
from kernelwright.core.selection.search import Domain, Trials

SCAN_PASSES = 35
"""About how many scores a scan takes."""
_BINNED_POINTS, _VERY_MANY_POINTS = 1_000, 20_000
"""Bins pay from the first. From the second every valley is broad, and even a compact kernel's error is smooth."""


def domain_of(rows: Rows, pattern: Smoothing) -> Domain:
    """Of the bandwidths that are NaN, from where each row sees only its nearest neighbours to where it sees all alike.

    A constant feature's bandwidth changes nothing, so it is not searched.
    """
    free = np.flatnonzero(np.isnan(pattern.bandwidth) & (rows.high > rows.low))
    bounds = np.tile([[0.15], [30.0]], len(free))
    for position, feature in enumerate(free):
        if not rows.levels[feature]:
            column, scale = rows.x[:, feature], rows.scales[feature]
            ordered = column if rows.x.shape[1] == 1 else np.sort(column)
            gaps = np.diff(ordered)
            gaps = gaps[gaps > 1e-12 * scale]
            gaps = np.sort(gaps[:: len(gaps) // 1000 + 1]) / scale
            bounds[:, position] = min(gaps[len(gaps) // 2] / 5, 0.2), min(10 * (ordered[-1] - ordered[0]) / scale, 1e4)
    scales = rows.scales / np.where(rows.levels, 1, KERNELS[pattern.kernel].deviation)
    centre = np.where(np.isnan(pattern.bandwidth), scales, pattern.bandwidth)
    return Domain(centre, np.eye(len(centre))[free], *np.log(bounds))


def scan(validator: Validator, pattern: Smoothing, domain: Domain) -> tuple[Candidates, bool]:
    """With whether it ran in bins."""
    design, gaussian = validator.design, pattern.kernel == "gaussian"
    many = len(design) >= (_BINNED_POINTS if gaussian else _VERY_MANY_POINTS)
    if many and validator.may_bin and (found := _in_bins(validator, pattern, domain)):
        return found, True
    spacing, tolerance = (0.9, 0.02) if len(design) >= _VERY_MANY_POINTS else (0.5 if gaussian else 0.15, 1e-3)
    trials = validator.trials(pattern, domain)
    trials.scan(max(spacing, float(domain.high[0] - domain.low[0]) / 100), tolerance)
    return trials.candidates(), False


def _in_bins(validator: Validator, pattern: Smoothing, domain: Domain) -> Candidates | None:
    """Search in ever finer bins. Their answer stands only if no finer detail is left and the exact error agrees."""
    design = validator.design
    floor = noise_floor(design) * (1.01 + 3 / np.sqrt(len(design)))
    for count in int(np.clip(2 ** int(np.log2(len(design) / 3)), 512, 4096)) * np.array([1, 8, 64]):
        finest = np.log(1.5 * (design.x[0, -1] - design.x[0, 0]) / count / design.rows.scales[0])
        if finest > domain.high[0] - 3 or count > 4 * len(design):
            continue
        trials = _binned_trials(Bins(design, int(count)), pattern, replace(domain, low=np.maximum(domain.low, finest)))
        trials.scan(0.45, 0.02)
        if trials.best[0] < finest + 0.6 or not trials.lowest <= floor:
            continue
        exact = validator.score(replace(pattern, bandwidth=domain.at(trials.best)))
        if abs(exact.error - trials.lowest) <= 0.005 * exact.error or not validator.whole:
            return trials.candidates().anchored(exact)
    return None


def _binned_trials(bins: Bins, pattern: Smoothing, domain: Domain) -> Trials:
    def score(bandwidths: list[Array], _: bool) -> list[Candidates]:
        errors = bins.errors(pattern.kernel, pattern.degree, np.concatenate(bandwidths))[:, None]
        return [
            Candidates(
                [replace(pattern, bandwidth=each).settings],
                error,
                error,
                np.empty((1, 0)),
                error[None],
                np.zeros(1, np.intp),
            )
            for each, error in zip(bandwidths, errors, strict=True)
        ]

    return Trials(domain, score)
