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
from kernelwright.core.spec import Interval
from kernelwright.service.plots import canvas
from kernelwright.service.plots.canvas import BAND, CURVES, DASHES, INK, written
from kernelwright.service.plots.lines import lines_of, queries_of, split_by
from kernelwright.service.plots.options import MAX_CURVES, MAX_PANELS, FitOptions
from kernelwright.service.plots.slices import (
    answers,
    by_importance,
    drawn,
    held_note,
    position_of,
    samples,
    scattered,
    target_label,
)
from kernelwright.service.plots.surface import draw_surface
from kernelwright.service.plots.ticks import label_axis, label_inches

_BAND_SECONDS = 0.4
_STRIP = 0.035
"""The height of each class's strip of rows, above the probabilities."""
_CALENDAR = (-719_162, 2_932_896)
"""The days of the years 1 to 9999. Matplotlib refuses a margin beyond them."""


def _classes(model: Model) -> tuple[str, ...]:
    """Those that each get a curve."""
    return model.target.classes if model.target.classes and len(model.target.classes) > 2 else ()


def _equations(name: str, labels: tuple[str, ...]) -> list[str]:
    """A legend leaves out whatever starts with an underscore."""
    return [f"{written(name, 20).lstrip('_')} = {written(label, 24)}" for label in labels]


def _draw_rows(axes: Axes, model: Model, position: int, by: int | None) -> None:
    """In the colours of their labels' or classes' curves, if there are such."""
    for sample, test in samples(model):
        x, y = scattered(sample.x[:, position], model.features[position]), sample.y
        labels = np.full(len(x), -1.0) if by is None else np.nan_to_num(sample.x[:, by], nan=-1)
        if _classes(model):
            labels, y = y, 1 + _STRIP * (1 + y)
        canvas.points(axes, x[labels < 0], y[labels < 0], test, among=len(x))
        for label in np.unique(labels[labels >= 0]):
            own = labels == label
            canvas.points(axes, x[own], y[own], test, "_", CURVES[int(label)], len(x))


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
    axes: Axes,
    feature: Feature,
    span: Array,
    answer: Prediction,
    part: slice,
    order: int,
    name: str,
    band: str,
    split: bool,
) -> None:
    """Where the curves are `split` by label, a category's marks take no label's colour."""
    colour, curve = INK if split and feature.levels else CURVES[order], answer.predictions[part]
    if feature.levels:
        axes.plot(
            span + 0.08 * order, curve, "D", color=colour, markersize=5.5 if len(span) < 15 else 3, label=name, zorder=3
        )
    else:
        axes.plot(span, curve, color=colour, linestyle=DASHES[order], linewidth=2, label=name, zorder=3)
    if answer.lower is None or answer.upper is None or np.isnan(answer.lower[part]).all():
        return
    lower, upper = answer.lower[part], answer.upper[part]
    style = BAND | {"color": colour, "alpha": 0.12} if split else BAND
    if feature.levels:
        axes.bar(span, upper - lower, 0.6, lower, label=band, zorder=2, **style)
    else:
        axes.fill_between(span, lower, upper, label="_" if order else band, zorder=2, **style)


def _limits(model: Model, found: list[Prediction]) -> tuple[float, float]:
    """All the rows, and as much of the curves as would not flatten them."""
    targets = np.concatenate([sample.y for sample, _ in samples(model)])
    low, high = targets.min(), targets.max()
    spread = high - low or abs(high) or 1.0
    parts = [part for answer in found for part in (answer.predictions, answer.lower, answer.upper) if part is not None]
    shown = np.clip(np.concatenate([targets, *parts]), low - spread / 2, high + spread / 2)
    return np.nanmin(shown) - spread / 25, np.nanmax(shown) + spread / 25


def _interval(model: Model, options: FitOptions) -> tuple[Interval | None, list[str]]:
    """The band to draw, or the reason for none."""
    if options.interval == "none" or (model.target.classes and options.interval != "confidence"):
        return None, []
    if options.interval is None and model.interval_seconds() > _BAND_SECONDS:
        return None, ["This model's band is slow to work out: ask for it with interval=confidence."]
    return Interval(kind=options.interval or "confidence", level=options.level), []


def _notes(model: Model, ranked: list[int], positions: list[int], by: int | None, chosen: bool) -> list[str]:
    varied = [{at} if model.features[at].levels else {at, by} for at in positions]
    held = [at for at in ranked if not all(at in each for each in varied)]
    notes = [" · ".join(canvas.describe(model.estimator)), *held_note(model, held)]
    if not chosen and len(ranked) > MAX_PANELS:
        notes.append(f"Of {len(ranked)} features, these matter most: choose others with “feature”.")
    return notes


def _curves(models: Mapping[str, Model], options: FitOptions) -> Figure:
    (title, model), *others = models.items()
    for name, other in others:
        _require_comparable(model, name, other)
    ranked = by_importance(model)
    positions = [position_of(model, name) for name in dict.fromkeys(options.feature)] or ranked[:MAX_PANELS]
    by = split_by(model, ranked, options)
    if others or _classes(model) or all(model.features[at].levels for at in positions):
        by = None
    labels = [] if by is None else _equations(model.features[by].name, model.features[by].levels)
    interval, remarks = _interval(model, options)
    times = len(positions) * max(len(labels), 1) * (4 if interval else 1)
    count = canvas.affordable(list(models.values()), 400 if len(positions) == 1 else 120, 16, times)
    lines = [line for position in positions for line in lines_of(model, position, by, count)]
    x, parts = queries_of(model, lines, by)
    found = [answers(model, x, interval), *(answers(other, _recoded(x, model, other)) for _, other in others)]

    notes = _notes(model, ranked, positions, by, bool(options.feature)) + remarks
    names, band = _names(models), f"{100 * options.level:g}% {interval and interval.kind} band"
    room, limits = canvas.room(len(positions)), _limits(model, found)
    if classes := _classes(model):
        found = [Prediction(each, {}) for each in (found[0].probabilities or {}).values()]
        names = _equations(model.target.name, classes)
        limits = -_STRIP, 1 + _STRIP * (len(classes) + 1)
    entries = len(samples(model)) + len(names) + len(labels) + (interval is not None)
    columns = min(entries, max(1, 95 // (8 + max(map(len, [*names, *labels, "Training rows"])))))
    below = max(label_inches(model.features[at], room) for at in positions)
    figure, panels = canvas.panels(
        len(positions), f"{title}: {model.target.name}", notes, math.ceil(entries / columns), below
    )
    for line, part in zip(lines, parts, strict=True):
        axes, feature = panels[positions.index(line.position)], model.features[line.position]
        for order, (name, answer) in enumerate(zip(names, found, strict=True)):
            style = (order, name) if line.label is None else (line.label, labels[line.label])
            _draw_curve(axes, feature, line.span, answer, part, *style, band, bool(labels))
    for axes, position in zip(panels, positions, strict=True):
        feature = model.features[position]
        _draw_rows(axes, model, position, by)
        if position == model.time:
            end = max(line.span[-1] for line in lines if line.position == position)
            axes.axvspan(feature.high, end, color="0.5", alpha=0.08, linewidth=0)
        label_axis(axes.xaxis, feature, room)
        axes.set_ylim(limits)
        if feature.type == "date":
            axes.set_xlim(*np.clip(axes.get_xlim(), *_CALENDAR))
        if canvas.starts_row(axes):
            axes.set_ylabel("Probability" if classes else target_label(model, 44 if len(panels) < 4 else 30))
    canvas.legend(figure, columns)
    return figure


def draw_fit(models: Mapping[str, Model], options: FitOptions) -> Figure:
    """The first model is the subject, and the others are laid over it."""
    plain = len(models) == 1 and not options.surface and not options.by and options.interval != "confidence"
    models = {name: drawn(model, MAX_CURVES if plain else 2) for name, model in models.items()}
    if not options.surface:
        return _curves(models, options)
    if len(set(options.surface)) != 2 or options.feature or len(models) > 1:
        raise InputError("surface takes two features, as in surface=time&surface=wind, and no feature or compare.")
    return draw_surface(*next(iter(models.items())), options.surface)
