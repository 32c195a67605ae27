"""Which curves a picture of the fit has, and the rows to predict for them."""

import math
from dataclasses import dataclass

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.errors import InputError, quoted
from kernelwright.core.model import Model
from kernelwright.service.plots.canvas import affordable
from kernelwright.service.plots.options import MAX_CURVES, FitOptions
from kernelwright.service.plots.slices import position_of, span_of, typical_row

_FORECAST = 0.15
"""As a share of the training span."""
_MOST_LABELS = 100
"""Each label of a category gets a mark, up to so many, however slow the model is."""
_STEPS_PER_CYCLE, _MOST_STEPS = 6, 1_500
"""Fewer hide a season's shape, and more are finer than a panel's pixels."""


@dataclass(frozen=True)
class Line:
    """One curve of one panel."""

    position: int
    span: Array
    label: int | None = None
    """Its code in the category that has a curve for each label."""


def split_by(model: Model, ranked: list[int], options: FitOptions) -> int | None:
    """The category whose labels each get a curve."""
    fit = [at for at in ranked if 1 < len(model.features[at].levels) <= MAX_CURVES]
    if options.by is None:
        return next((at for at in fit if at != model.group), None)
    if options.by and position_of(model, options.by) not in fit:
        raise InputError(f"by: {quoted(options.by)} must be a category of 2 to {MAX_CURVES} labels.")
    return position_of(model, options.by) if options.by else None


def lines_of(model: Model, position: int, by: int | None, count: int) -> list[Line]:
    """A label's curve spans its own rows."""
    feature, x = model.features[position], model.training.x
    span = span_of(feature, max(count, min(len(feature.levels), _MOST_LABELS)))
    if feature.levels:
        return [Line(position, span)]
    lines, labels = [], [None] if by is None else [*range(len(model.features[by].levels))]
    for label in labels:
        own = span if label is None else x[(x[:, by] == label) & ~np.isnan(x[:, position]), position]
        low, high = (own.min(), own.max()) if len(np.unique(own)) > 1 else span[[0, -1]]
        if position == model.time:
            along = _in_time(model, low, span[-1] + _FORECAST * (span[-1] - span[0]), count, len(labels))
        else:
            along = np.linspace(low, high, count)
        lines.append(Line(position, along, label))
    return lines


def _in_time(model: Model, low: float, high: float, count: int, curves: int) -> Array:
    """Steps that follow the shortest season, or else keep to one phase of it: any others would draw false waves."""
    members = model.estimator.members or [model.estimator]
    terms = [term for member in members for term in member.terms or []]
    periods = [*filter(None, [each.period for each in members] + [each.period for each in terms])]
    if not periods:
        return np.linspace(low, high, count)
    period, most = min(periods), max(3 * affordable([model], _MOST_STEPS // 3, 100, curves), count)
    if (cycles := (high - low) / period) * _STEPS_PER_CYCLE <= most:
        return np.linspace(low, high, max(count, math.ceil(cycles * _STEPS_PER_CYCLE)))
    return np.arange(low, high, period * math.ceil(cycles / count), dtype=np.float64)


def queries_of(model: Model, lines: list[Line], by: int | None) -> tuple[Array, list[slice]]:
    """With each line's part of them."""
    ends = np.cumsum([0, *(len(line.span) for line in lines)])
    x, parts = np.tile(typical_row(model), (ends[-1], 1)), list(map(slice, ends, ends[1:]))
    for line, part in zip(lines, parts, strict=True):
        x[part, line.position] = line.span
        if line.label is not None:
            x[part, by] = line.label
    return x, parts
