"""A model seen along one or two features, with the others held still."""

import math
from dataclasses import replace

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.data.features import Feature
from kernelwright.core.errors import unknown_name
from kernelwright.core.model import Model, Prediction, Sample
from kernelwright.core.spec import Interval
from kernelwright.core.transforms import LastOutput
from kernelwright.service.plots.canvas import affordable, written

_RANKING_ROWS = 200
"""Enough to order features whose effects differ by a tenth."""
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


def target_label(model: Model, room: int) -> str:
    name, classes, exposure = model.target.name, model.target.classes, model.encoder.exposure
    name += f" per {exposure.name}" if exposure else ""
    return f"P({written(name, room - 15)} = {written(classes[-1], 12)})" if classes else written(name, room)


def drawn(model: Model, most_classes: int = 2) -> Model:
    """Pictures show the first of several targets, and of too many classes the last against the rest."""
    model = replace(model, others=None) if model.others else model
    classes = model.target.classes
    if not classes or len(classes) <= most_classes:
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


def answers(model: Model, x: Array, interval: Interval | None = None) -> Prediction:
    """In the units of the model's sample: with an exposure, rates."""
    answer, names = model.predict_matrix(x, interval), [feature.name for feature in model.features]
    if not model.encoder.exposure or model.encoder.exposure.name not in names:
        return answer
    exposures = x[:, names.index(model.encoder.exposure.name)]
    exposures = np.where(exposures > 0, exposures, np.nan)
    lower, upper = (None if each is None else each / exposures for each in (answer.lower, answer.upper))
    return replace(answer, predictions=answer.predictions / exposures, lower=lower, upper=upper)


def by_importance(model: Model) -> list[int]:
    """The features, by how far predictions move when each is shuffled among the rows. A group comes last."""
    count = len(model.features)
    if count == 1:
        return [0]
    order = np.random.default_rng(0).permutation(len(model.training.y))
    rows = model.training.x[order[: affordable([model], _RANKING_ROWS, 20, count)]]
    x = np.tile(rows, (count + 1, 1, 1))
    for position in range(count):
        x[position, :, position] = np.roll(rows[:, position], 1)
    found = answers(model, x.reshape(-1, count))
    outputs = [*found.probabilities.values()] if found.probabilities else [found.predictions]
    predicted = np.reshape(outputs, (len(outputs), count + 1, -1))
    moves = np.square(np.nan_to_num(predicted[:, :-1] - predicted[:, -1:])).sum(axis=(0, 2))
    return sorted(range(count), key=lambda position: (position == model.group, -moves[position]))


def held_note(model: Model, held: list[int]) -> list[str]:
    row = typical_row(model)
    values = [f"{written(model.features[at].name, 24)} = {_value(model.features[at], row[at])}" for at in held]
    return [f"Held at the median or the commonest label: {', '.join(values)}."] if held else []


def _value(feature: Feature, value: float) -> str:
    if feature.levels:
        return written(feature.levels[int(value)], 24)
    if feature.type == "date":
        unit = "D" if feature.high - feature.low > 7 else "m"
        return str(np.datetime64(round(value * 86_400), "s").astype(f"datetime64[{unit}]")).replace("T", " ")
    # Three digits of the range, so that a year or a latitude keeps what tells it from the others.
    extra = math.log10(max(abs(value) / (feature.high - feature.low or abs(value) or 1), 1))
    return f"{value:.0f}" if 1000 <= abs(value) < 1e6 and extra < 3 else f"{value:.{3 + math.ceil(extra)}g}"
