"""The search for an `auto` span, and the scales that a span measures its distances in."""

from dataclasses import replace

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.data.rows import Rows
from kernelwright.core.local.binned import noise_floor
from kernelwright.core.local.smoother import Smoothing
from kernelwright.core.local.terms import terms_of
from kernelwright.core.local.validation import Validator
from kernelwright.core.selection.folds import Folds
from kernelwright.core.selection.scores import Candidates
from kernelwright.core.selection.search import Domain, Trials

_LABEL_SCALE = 0.5
"""Two labels lie as far apart as the values of an even 0/1 feature do: two standard deviations."""
_BINNED_POINTS, _BINS = 10_000, 2_000
"""From so many points, the search starts on so many bins."""
_FEWEST_BINS = 24
"""In a window. With fewer, bins no longer stand for their rows."""


def span_scales(rows: Rows, replicated: bool) -> Array:
    """As in loess: each feature's standard deviation without its lowest and highest tenth."""
    if len(rows.levels) == 1:  # Any scale gives the same fit.
        return rows.scales
    x = (rows.x - rows.low).repeat(rows.w.astype(np.intp) if replicated else 1, axis=0)
    trimmed = int(np.ceil(len(x) / 10))
    middle = np.sort(x, axis=0)[trimmed : len(x) - trimmed]
    whole = np.where(rows.high > rows.low, x.std(axis=0), 1)
    deviations = middle.std(axis=0, ddof=1) if len(middle) > 1 else whole
    return np.where(rows.levels, _LABEL_SCALE, np.where(deviations > 1e-9 * whole, deviations, whole))


def span_domain(rows: Rows, pattern: Smoothing) -> Domain:
    """From windows with a few more rows than terms, to windows with all the rows."""
    fewest = 2 * terms_of(rows.levels.count(0), pattern.degree).count + 1
    return Domain(np.ones(1), np.eye(1), np.log([min(fewest / len(rows), 0.5)]), np.zeros(1))


def scan_spans(validator: Validator, pattern: Smoothing, domain: Domain) -> tuple[Candidates, bool]:
    """With whether it ran in bins."""
    many = len(validator.design) >= _BINNED_POINTS and not pattern.replicated
    if many and validator.may_bin and (found := _in_bins(validator, pattern)):
        return found, True
    return _scanned(validator, pattern, domain).candidates(), False


def _scanned(validator: Validator, pattern: Smoothing, domain: Domain) -> Trials:
    trials = validator.trials(pattern, domain)
    trials.scan(0.4, 0.03)
    return trials


def _in_bins(validator: Validator, pattern: Smoothing) -> Candidates | None:
    """Hold out the means of ever shorter runs of rows. Their answer stands only if no finer detail is left."""
    rows, count = validator.folds.rows, _BINS
    floor = noise_floor(validator.design) * (1.01 + 3 / np.sqrt(len(validator.design)))
    while 4 * count <= len(rows):
        starts = np.arange(count) * len(rows) // count
        w = np.add.reduceat(rows.w, starts)
        x, y = (np.add.reduceat(rows.w * values, starts) / w for values in (rows.x[:, 0], rows.y))
        scatter = np.average((rows.y - y.repeat(np.diff(starts, append=len(rows)))) ** 2, weights=rows.w)
        bins = Rows(np.maximum.accumulate(x)[:, None], y, w, rows.levels)
        domain = Domain(np.ones(1), np.eye(1), np.log([_FEWEST_BINS / 2 / count]), np.zeros(1))
        trials = _scanned(Validator(Folds("loo", bins, np.arange(count)[None], count)), pattern, domain)
        if (span := domain.at(trials.best))[0] * count >= _FEWEST_BINS:
            exact, rough = validator.score(pattern.at(span)), trials.candidates()
            if exact.error <= floor or not validator.whole:
                return replace(rough, errors=rough.errors + scatter).anchored(exact)
        count *= 8
    return None
