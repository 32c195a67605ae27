"""What a model learned: each effect with its interval, and each feature's importance."""

import numpy as np
from matplotlib.figure import Figure

from kernelwright.core.model import Model
from kernelwright.core.report import Effect, Effects
from kernelwright.service.plots import canvas
from kernelwright.service.plots.canvas import CURVES, INK, TRAINING, written
from kernelwright.service.plots.options import MAX_CURVES
from kernelwright.service.plots.slices import position_of, target_label

_MOST_LINES, _MOST_LABELS = 30, 12
"""In all, and of one category, so that it leaves room for other features."""
_LINE_INCHES = 0.27


def _change(model: Model, effect: Effect) -> tuple[float, str]:
    """The units that a line stands for, and its name. Slopes in unlike units could not share an axis."""
    name, feature = written(effect.feature, 32), model.features[position := position_of(model, effect.feature)]
    if effect.level is not None:
        return 1.0, f"{name}: {written(effect.reference or '', 12)} → {written(effect.level, 12)}"
    values = np.unique(column := (column := model.training.x[:, position])[~np.isnan(column)])
    step = float(np.ptp(values) if len(values) == 2 else f"{column.std():.2g}" if len(values) > 2 else 1)
    return step, f"{name} + {canvas.figure(step)}{' days' * (feature.type == 'date')}"


def _lines(found: Effects) -> list[list[Effect]]:
    """Each has an item for each class. The most important features come first."""
    features: dict[str, dict[str | None, list[Effect]]] = {}
    for effect in found.items:
        features.setdefault(effect.feature, {}).setdefault(effect.level, []).append(effect)
    ranked = sorted(([*levels.values()] for levels in features.values()), key=lambda own: -_importance(own[0]))
    return [line for own in ranked for line in own[: _MOST_LABELS if len(ranked) > 1 else None]][:_MOST_LINES]


def _importance(line: list[Effect]) -> float:
    return sum(effect.importance or 0 for effect in line)


def draw_effects(title: str, model: Model, found: Effects, level: float) -> Figure:
    lines, classes = _lines(found), model.target.classes or ()
    shown = classes[:MAX_CURVES] if len(classes) > 2 else (None,)
    changes = [_change(model, line[0]) for line in lines]
    notes = [
        " · ".join(canvas.describe(model.estimator)),
        "Averaged over the training rows. A number's slope is multiplied by the step beside its name.",
    ]
    if (count := len(lines) * len(shown)) < len(found.items):
        notes.append(f"Of {len(found.items):,} effects, these {count} are drawn, from the most important features.")
    notes += [] if lines else ["This model has no feature with an effect."]
    height = max(len(lines) * _LINE_INCHES * (1 + len(shown) // 3 / 2), 1.2)
    beside = 0.068 * max((len(name) for _, name in changes), default=0) - 0.5
    figure, (left, right) = canvas.panels(
        2, f"{title}: effects", notes, 1 + (len(shown) - 1) // 4, beside=max(beside, 0), panel_height=height
    )
    for order, label in enumerate(shown):
        places = np.arange(len(lines)) + 0.7 * ((order + 0.5) / len(shown) - 0.5)
        values = np.array([[each.estimate, each.lower, each.upper] for each in (line[order] for line in lines)], float)
        estimate, lower, upper = values.reshape(-1, 3).T * [step for step, _ in changes]
        name = f"Effect, with its {100 * level:g}% interval" if label is None else f"P({written(label, 20)})"
        left.hlines(places, lower, upper, color=CURVES[order])
        left.plot(estimate, places, "o", color=CURVES[order], markersize=5.5 if label is None else 4, label=name)
    left.axvline(0, color=INK, linewidth=0.9, linestyle="--")
    firsts = [at for at, line in enumerate(lines) if not at or line[0].feature != lines[at - 1][0].feature]
    right.barh(firsts, [_importance(lines[at]) for at in firsts], 0.6, color=TRAINING)
    for axes, names in (left, [name for _, name in changes]), (right, []):
        axes.set_yticks(range(len(lines)), names, color=INK)
        axes.set_ylim(max(len(lines), 1) - 0.5, -0.5)
    left.set_xlabel(f"Change in {'probability' if len(classes) > 2 else target_label(model, 36)}")
    right.set_xlabel("Importance: rise in squared error without it")
    canvas.legend(figure, 4)
    return figure
