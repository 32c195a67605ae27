"""The fitted curve among its rows."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from kernelwright.core.arrays import Array
from kernelwright.core.errors import InputError, listed, quoted, unknown_name
from kernelwright.core.features import Feature
from kernelwright.core.model import Model, Prediction, Sample
from kernelwright.core.spec import Interval
from kernelwright.service.plots import canvas
from kernelwright.service.plots.canvas import BAND, CURVES, DASHES, written
from kernelwright.service.plots.options import MAX_PANELS, FitOptions

_MOST_LEVELS = 8
"""Past this many, only some of a category's labels are written."""
_GOLDEN = 0.618034
"""Its multiples fill the unit interval evenly."""


def _position(model: Model, name: str) -> int:
    names = [feature.name for feature in model.features]
    if name not in names:
        raise unknown_name("The feature", name, names)
    return names.index(name)


def _influential(model: Model) -> list[int]:
    """In the model's order, the features that span the most bandwidths. Tuning widens those of useless ones."""
    x = model.training.x
    spreads = np.where([bool(feature.levels) for feature in model.features], 0.5, x.std(axis=0))
    return sorted(np.argsort(-spreads / model.estimator.bandwidth, kind="stable")[:MAX_PANELS].tolist())


def _typical_row(model: Model) -> Array:
    """Each number's median and each category's commonest label."""
    return np.array(
        [
            np.bincount(column.astype(np.intp)).argmax() if feature.levels else np.median(column)
            for feature, column in zip(model.features, model.training.x.T, strict=True)
        ],
        dtype=np.float64,
    )


def _span(feature: Feature, count: int) -> Array:
    if feature.levels:
        return np.unique(np.linspace(0, len(feature.levels) - 1, count).round())
    margin = 0 if feature.high > feature.low else max(0.5, abs(feature.low) / 100)
    return np.linspace(feature.low - margin, feature.high + margin, count)


def _recoded(x: Array, model: Model, other: Model) -> Array:
    """Rows encoded for one model, as another takes them."""
    columns = []
    for feature in other.features:
        position = _position(model, feature.name)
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


def _label(axis: Axis, feature: Feature, room: int) -> None:
    """`room` is about how many letters fit along the axis."""
    axis.set_label_text(written(feature.name, room))
    if feature.type == "date":  # Matplotlib's dates are days since 1970 too.
        locator = AutoDateLocator(minticks=2 if room < 60 else 4, maxticks=room // 7)  # type: ignore[no-untyped-call]
        axis.set_major_locator(locator)
        axis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    elif feature.levels:
        codes = range(0, len(feature.levels), math.ceil(len(feature.levels) / min(_MOST_LEVELS, room // 9)))
        letters = room // len(codes) - 1 if isinstance(axis, XAxis) else 7
        axis.set_ticks(codes, [written(feature.levels[code], letters) for code in codes])


def _target_label(model: Model, room: int) -> str:
    name, classes = model.target.name, model.target.classes
    return f"P({written(name, room - 15)} = {written(classes[1], 12)})" if classes else written(name, room)


def _samples(model: Model) -> list[tuple[Sample, bool]]:
    return [(model.training, False), *([(model.testing, True)] if model.testing else [])]


def _scattered(values: Array, feature: Feature) -> Array:
    """A category's rows are spread out around its code, and one that training never saw is left out."""
    if not feature.levels:
        return values
    return np.where(values < 0, np.nan, values + 0.44 * (np.arange(len(values)) * _GOLDEN % 1 - 0.5))


def _held(model: Model, shown: int) -> list[str]:
    hold = "The other features are held at their medians, or their commonest labels."
    return [hold] if len(model.features) > shown else []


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
    targets = np.concatenate([sample.y for sample, _ in _samples(model)])
    low, high = targets.min(), targets.max()
    spread = high - low or abs(high) or 1.0
    parts = [
        part for answer in answers for part in (answer.predictions, answer.lower, answer.upper) if part is not None
    ]
    drawn = np.clip(np.concatenate([targets, *parts]), low - spread / 4, high + spread / 4)
    return np.nanmin(drawn) - spread / 25, np.nanmax(drawn) + spread / 25


def _curves(models: Mapping[str, Model], options: FitOptions) -> Figure:
    (title, model), *others = models.items()
    for name, other in others:
        _require_comparable(model, name, other)
    positions = [_position(model, name) for name in options.feature] or _influential(model)
    banded = options.interval != "none" and model.target.classes is None
    count = canvas.affordable(
        list(models.values()), 400 if len(positions) == 1 else 120, 25, len(positions) * (1 + 3 * banded)
    )
    spans = [_span(model.features[position], count) for position in positions]
    ends = np.cumsum([0, *map(len, spans)])
    parts = list(map(slice, ends, ends[1:]))
    x = np.tile(_typical_row(model), (ends[-1], 1))
    for position, span, part in zip(positions, spans, parts, strict=True):
        x[part, position] = span
    interval = Interval(kind=options.interval, level=options.level) if options.interval != "none" and banded else None
    answers = [
        model.predict_matrix(x, interval),
        *(other.predict_matrix(_recoded(x, model, other)) for _, other in others),
    ]

    notes = [" · ".join(canvas.describe(model.estimator)), *_held(model, 1)]
    if not options.feature and len(model.features) > MAX_PANELS:
        notes.append(
            f"Of {len(model.features)} features, these span the most bandwidths: choose others with “feature”."
        )
    names, band = _names(models), f"{100 * options.level:g}% {options.interval} band"
    entries = len(_samples(model)) + len(models) + banded
    columns = min(entries, max(1, 90 // (8 + max(map(len, [*names, "Training rows"])))))
    figure, panels = canvas.panels(len(positions), f"{title}: {model.target.name}", notes, math.ceil(entries / columns))
    room, limits = canvas.room(len(panels)), _limits(model, answers)
    for axes, position, span, part in zip(panels, positions, spans, parts, strict=True):
        feature = model.features[position]
        for sample, test in _samples(model):
            canvas.points(axes, _scattered(sample.x[:, position], feature), sample.y, test)
        for order, (name, answer) in enumerate(zip(names, answers, strict=True)):
            _draw_curve(axes, feature, span, answer, part, order, name, band)
        _label(axes.xaxis, feature, room)
        axes.set_ylim(limits)
        if canvas.starts_row(axes):
            axes.set_ylabel(_target_label(model, 44 if len(panels) < 4 else 30))
    canvas.legend(figure, columns)
    return figure


def _surface(title: str, model: Model, names: list[str]) -> Figure:
    across, up = positions = [_position(model, name) for name in names]
    count = math.isqrt(canvas.affordable([model], 70**2, 12**2))
    features = [model.features[position] for position in positions]
    spans = [_span(feature, count) for feature in features]
    x = np.tile(_typical_row(model), (len(spans[1]), len(spans[0]), 1))
    x[..., across], x[..., up] = np.meshgrid(*spans)
    surface = model.predict_matrix(x.reshape(-1, len(model.features))).predictions.reshape(x.shape[:2])

    notes = [" · ".join(canvas.describe(model.estimator)), *_held(model, 2)]
    figure, (axes,) = canvas.panels(1, f"{title}: {model.target.name}", notes)
    low, high = np.nanquantile(np.append(surface, model.mean), [0, 1]) if not model.target.classes else (0, 1)
    low, high = np.clip([low, high], model.training.y.min(), model.training.y.max())
    flat = high - low <= 1e-9 * abs(high)
    margin = (abs(high) or 1) / 10 * flat
    colours: dict[str, Any] = {"cmap": "viridis", "norm": Normalize(low - margin, high + margin)}
    if flat or any(feature.levels for feature in features) or np.isnan(surface).all():
        axes.pcolormesh(*spans, surface, shading="nearest", rasterized=True, **colours)
    else:
        axes.contourf(*spans, surface.clip(low, high), np.linspace(low, high, 21), **colours)
    for sample, test in _samples(model):
        x_shown, y_shown = (_scattered(sample.x[:, at], model.features[at]) for at in positions)
        axes.scatter(
            x_shown,
            y_shown,
            c=sample.y,
            s=22 if len(sample.y) < 500 else 7,
            marker="^" if test else "o",
            edgecolors="white",
            linewidths=0.5 if len(sample.y) < 500 else 0.25,
            label=f"{'Test' if test else 'Training'} rows, coloured by their own value",
            rasterized=len(sample.y) > 500,
            zorder=3,
            **colours,
        )
    _label(axes.xaxis, features[0], 80)
    _label(axes.yaxis, features[1], 44)
    axes.grid(False)
    canvas.colour_bar(axes, ScalarMappable(**colours), _target_label(model, 44))
    canvas.legend(figure)
    return figure


def draw_fit(models: Mapping[str, Model], options: FitOptions) -> Figure:
    """The first model is the subject, and the others are laid over it."""
    if not options.surface:
        return _curves(models, options)
    if len(set(options.surface)) != 2 or options.feature or len(models) > 1:
        raise InputError("surface takes two features, as in surface=time&surface=wind, and no feature or compare.")
    return _surface(*next(iter(models.items())), options.surface)
