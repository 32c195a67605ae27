"""The fitted curve among its rows."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kernelwright.core.arrays import Array
from kernelwright.core.data.features import Feature
from kernelwright.core.errors import InputError, listed, quoted
from kernelwright.core.model import Model, Prediction
from kernelwright.core.selection.results import bandwidths_by_name
from kernelwright.core.spec import Interval
from kernelwright.service.plots import canvas
from kernelwright.service.plots.canvas import BAND, CURVES, DASHES, written
from kernelwright.service.plots.options import MAX_PANELS, FitOptions
from kernelwright.service.plots.slices import (
    drawn,
    held_note,
    label_axis,
    position_of,
    samples,
    scattered,
    span_of,
    target_label,
    typical_row,
)
from kernelwright.service.plots.surface import draw_surface

_BAND_SECONDS = 0.4
_FORECAST = 0.15
"""As a share of the training span."""
_CALENDAR = (-719_162, 2_932_896)
"""The days of the years 1 to 9999. Matplotlib refuses a margin beyond them."""


def _influential(model: Model) -> list[int]:
    """In the model's order, the features that span the most bandwidths. Tuning widens those of useless ones."""
    x = model.training.x
    spreads = np.where(
        [bool(feature.levels) for feature in model.features],
        0.5,
        np.nan_to_num(np.ma.masked_invalid(x).std(axis=0).filled(0)),
    )
    widths = bandwidths_by_name(model.estimator, model.encoder)
    return sorted(
        np.argsort(-spreads / [widths.get(feature.name, np.inf) for feature in model.features], kind="stable")[
            :MAX_PANELS
        ].tolist()
    )


def _recoded(x: Array, model: Model, other: Model) -> Array:
    """Rows encoded for one model, as another takes them."""
    columns = []
    for feature in other.features:
        position = position_of(model, feature.name)
        column = x[:, position]
        if feature.levels:
            codes = {level: code for code, level in enumerate(feature.levels)}
            column = np.array([codes.get(model.features[position].levels[int(code)], -1.0) for code in column])
        columns.append(column)
    return np.column_stack(columns).astype(np.float64)


def _require_comparable(model: Model, name: str, other: Model) -> None:
    if other.target != model.target:
        raise InputError(f"compare: {name} does not predict {quoted(model.target.name)} as this model does.")
    own = {(feature.name, feature.type) for feature in model.features}
    if extra := [feature.name for feature in other.features if (feature.name, feature.type) not in own]:
        raise InputError(
            f"compare: {name} needs {listed(extra)}, which this model lacks. Plot that one, and compare this."
        )


def _names(models: Mapping[str, Model]) -> list[str]:
    """Each model by what sets it apart from the others."""
    if len(models) == 1:
        return ["Fit"]
    phrases = [canvas.describe(model.estimator) for model in models.values()]
    shared = set.intersection(*map(set, phrases))
    own = [", ".join(phrase for phrase in each if phrase not in shared) for each in phrases]
    return [
        written(f"{name.lstrip('_')}: {text}".removesuffix(": "), 90) for name, text in zip(models, own, strict=True)
    ]


def _draw_curve(
    axes: Axes, feature: Feature, span: Array, answer: Prediction, part: slice, order: int, name: str, band: str
) -> None:
    colour, curve = CURVES[order], answer.predictions[part]
    if feature.levels:
        axes.plot(
            span + 0.08 * order, curve, "D", color=colour, markersize=5.5 if len(span) < 15 else 3, label=name, zorder=3
        )
    else:
        axes.plot(span, curve, color=colour, linestyle=DASHES[order], linewidth=2, label=name, zorder=3)
    if answer.lower is None or answer.upper is None or np.isnan(answer.lower[part]).all():
        return
    lower, upper = answer.lower[part], answer.upper[part]
    if feature.levels:
        axes.bar(span, upper - lower, 0.6, lower, label=band, zorder=2, **BAND)
    else:
        axes.fill_between(span, lower, upper, label=band, zorder=2, **BAND)


def _limits(model: Model, answers: list[Prediction]) -> tuple[float, float]:
    """All the rows, and as much of the curves as would not flatten them."""
    targets = np.concatenate([sample.y for sample, _ in samples(model)])
    low, high = targets.min(), targets.max()
    spread = high - low or abs(high) or 1.0
    parts = [
        part for answer in answers for part in (answer.predictions, answer.lower, answer.upper) if part is not None
    ]
    shown = np.clip(np.concatenate([targets, *parts]), low - spread / 2, high + spread / 2)
    return np.nanmin(shown) - spread / 25, np.nanmax(shown) + spread / 25


def _interval(model: Model, options: FitOptions) -> tuple[Interval | None, list[str]]:
    """The band to draw, or the reason for none."""
    if options.interval == "none" or (model.target.classes and options.interval != "confidence"):
        return None, []
    if options.interval is None and model.interval_seconds() > _BAND_SECONDS:
        return None, ["This model's band is slow to work out: ask for it with interval=confidence."]
    return Interval(kind=options.interval or "confidence", level=options.level), []


def _curves(models: Mapping[str, Model], options: FitOptions) -> Figure:
    (title, model), *others = models.items()
    for name, other in others:
        _require_comparable(model, name, other)
    positions = [position_of(model, name) for name in options.feature] or _influential(model)
    interval, remarks = _interval(model, options)
    banded = interval is not None
    count = canvas.affordable(
        list(models.values()), 400 if len(positions) == 1 else 120, 16, len(positions) * (1 + 3 * banded)
    )
    spans = [span_of(model.features[position], count) for position in positions]
    if model.time in positions:  # A stretch of forecast.
        span = spans[positions.index(model.time)]
        spans[positions.index(model.time)] = span[0] + (span - span[0]) * (1 + _FORECAST)
    ends = np.cumsum([0, *map(len, spans)])
    parts = list(map(slice, ends, ends[1:]))
    x = np.tile(typical_row(model), (ends[-1], 1))
    for position, span, part in zip(positions, spans, parts, strict=True):
        x[part, position] = span
    answers = [
        model.predict_matrix(x, interval),
        *(other.predict_matrix(_recoded(x, model, other)) for _, other in others),
    ]

    notes = [" · ".join(canvas.describe(model.estimator)), *held_note(model, 1), *remarks]
    if not options.feature and len(model.features) > MAX_PANELS:
        notes.append(
            f"Of {len(model.features)} features, these span the most bandwidths: choose others with “feature”."
        )
    names, band = _names(models), f"{100 * options.level:g}% {interval and interval.kind} band"
    entries = len(samples(model)) + len(models) + banded
    columns = min(entries, max(1, 90 // (8 + max(map(len, [*names, "Training rows"])))))
    figure, panels = canvas.panels(len(positions), f"{title}: {model.target.name}", notes, math.ceil(entries / columns))
    room, limits = canvas.room(len(panels)), _limits(model, answers)
    for axes, position, span, part in zip(panels, positions, spans, parts, strict=True):
        feature = model.features[position]
        for sample, test in samples(model):
            canvas.points(axes, scattered(sample.x[:, position], feature), sample.y, test)
        for order, (name, answer) in enumerate(zip(names, answers, strict=True)):
            _draw_curve(axes, feature, span, answer, part, order, name, band)
        if position == model.time:
            axes.axvspan(feature.high, span[-1], color="0.5", alpha=0.08, linewidth=0)
        label_axis(axes.xaxis, feature, room)
        axes.set_ylim(limits)
        if feature.type == "date":
            axes.set_xlim(*np.clip(axes.get_xlim(), *_CALENDAR))
        if canvas.starts_row(axes):
            axes.set_ylabel(target_label(model, 44 if len(panels) < 4 else 30))
    canvas.legend(figure, columns)
    return figure


def draw_fit(models: Mapping[str, Model], options: FitOptions) -> Figure:
    """The first model is the subject, and the others are laid over it."""
    models = {name: drawn(model) for name, model in models.items()}
    if not options.surface:
        return _curves(models, options)
    if len(set(options.surface)) != 2 or options.feature or len(models) > 1:
        raise InputError("surface takes two features, as in surface=time&surface=wind, and no feature or compare.")
    return draw_surface(*next(iter(models.items())), options.surface)
