"""A model seen along one or two features, with the others held still."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axis import Axis, XAxis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from kernelwright.core.arrays import Array
from kernelwright.core.data.features import Feature
from kernelwright.core.errors import unknown_name
from kernelwright.core.model import Model, Sample
from kernelwright.core.transforms import LastOutput
from kernelwright.service.plots.canvas import written

_MOST_LEVELS = 8
"""Past this many, only some of a category's labels are written."""
_GOLDEN = 0.618034
"""Its multiples fill the unit interval evenly."""


def position_of(model: Model, name: str) -> int:
    names = [feature.name for feature in model.features]
    if name not in names:
        raise unknown_name("The feature", name, names)
    return names.index(name)


def typical_row(model: Model) -> Array:
    """Each number's median and each category's commonest label."""
    known = (
        column[~np.isnan(column)] if np.isfinite(column).any() else np.array([feature.low])
        for feature, column in zip(model.features, model.training.x.T, strict=True)
    )
    pairs = zip(model.features, known, strict=True)
    return np.array(
        [np.bincount(x.astype(np.intp)).argmax() if feature.levels else np.median(x) for feature, x in pairs],
        dtype=np.float64,
    )


def span_of(feature: Feature, count: int) -> Array:
    if feature.levels:
        return np.unique(np.linspace(0, len(feature.levels) - 1, count).round())
    margin = 0 if feature.high > feature.low else max(0.5, abs(feature.low) / 100)
    return np.linspace(feature.low - margin, feature.high + margin, count)


def label_axis(axis: Axis, feature: Feature, room: int) -> None:
    """`room` is about how many letters fit along the axis."""
    axis.set_label_text(written(feature.name, room))
    if feature.type == "date":  # Matplotlib's dates are days since 1970 too.
        locator = AutoDateLocator(minticks=2 if room < 60 else 4, maxticks=room // 7)  # type: ignore[no-untyped-call]
        axis.set_major_locator(locator)
        axis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    elif feature.levels:
        codes = range(0, len(feature.levels), math.ceil(len(feature.levels) / min(_MOST_LEVELS, room // 9)))
        # Along the axis, where the margin has no room for them across it.
        turned: dict[str, Any] = {} if isinstance(axis, XAxis) else {"rotation": 90, "va": "center"}
        axis.set_ticks(codes, [written(feature.levels[code], room // len(codes) - 1) for code in codes], **turned)


def target_label(model: Model, room: int) -> str:
    name, classes = model.target.name, model.target.classes
    return f"P({written(name, room - 15)} = {written(classes[-1], 12)})" if classes else written(name, room)


def drawn(model: Model) -> Model:
    """Of three or more classes, pictures show the last against the rest."""
    classes = model.target.classes
    if not classes or len(classes) == 2:
        return model
    training, testing = (
        each and replace(each, y=1.0 * (each.y == len(classes) - 1)) for each in (model.training, model.testing)
    )
    encoder = replace(model.encoder, target=replace(model.target, classes=("", classes[-1])))
    assert training is not None
    return replace(
        model,
        encoder=encoder,
        predictor=LastOutput(model.predictor),
        training=training,
        testing=testing,
        mean=float(training.y.mean()),
    )


def samples(model: Model) -> list[tuple[Sample, bool]]:
    return [(model.training, False), *([(model.testing, True)] if model.testing else [])]


def scattered(values: Array, feature: Feature) -> Array:
    """A category's rows are spread out around its code, and one that training never saw is left out."""
    if not feature.levels:
        return values
    return np.where(values < 0, np.nan, values + 0.44 * (np.arange(len(values)) * _GOLDEN % 1 - 0.5))


def held_note(model: Model, shown: int) -> list[str]:
    hold = "The other features are held at their medians, or their commonest labels."
    return [hold] if len(model.features) > shown else []
