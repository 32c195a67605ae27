"""The fit over a pair of features."""

import math
from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from kernelwright.core.model import Model
from kernelwright.service.plots import canvas
from kernelwright.service.plots.slices import (
    answers,
    by_importance,
    held_note,
    position_of,
    samples,
    scattered,
    span_of,
    target_label,
    typical_row,
)
from kernelwright.service.plots.ticks import label_axis, label_inches


def draw_surface(title: str, model: Model, names: list[str]) -> Figure:
    across, up = positions = [position_of(model, name) for name in names]
    count = math.isqrt(canvas.affordable([model], 70**2, 12**2))
    features = [model.features[position] for position in positions]
    spans = [span_of(feature, count) for feature in features]
    x = np.tile(typical_row(model), (len(spans[1]), len(spans[0]), 1))
    x[..., across], x[..., up] = np.meshgrid(*spans)
    cells = x.reshape(-1, len(model.features))
    near = ~model.region(positions).far(model.encoder.filled(cells))
    surface = np.full(x.shape[:2], np.nan)
    surface.flat[np.flatnonzero(near)] = answers(model, cells[near]).predictions

    held = [at for at in by_importance(model) if at not in positions] if len(model.features) > 2 else []
    notes = [" · ".join(canvas.describe(model.estimator)), *held_note(model, held)]
    notes += [] if near.all() else ["Blank where there are no training rows."]
    margins = label_inches(features[0], 80), label_inches(features[1])
    figure, (axes,) = canvas.panels(1, f"{title}: {model.target.name}", notes, 1, *margins)
    low, high = np.nanquantile(np.append(surface, model.mean), [0, 1]) if not model.target.classes else (0, 1)
    low, high = np.clip([low, high], model.training.y.min(), model.training.y.max())
    flat = high - low <= 1e-9 * abs(high)
    margin = (abs(high) or 1) / 10 * flat
    colours: dict[str, Any] = {"cmap": "viridis", "norm": Normalize(low - margin, high + margin)}
    if flat or any(feature.levels for feature in features) or np.isnan(surface).all():
        axes.pcolormesh(*spans, surface, shading="nearest", rasterized=True, **colours)
    else:
        bands = axes.contourf(*spans, surface.clip(low, high), np.linspace(low, high, 21), **colours)
        bands.set_edgecolor("face")  # An SVG would show a seam between them.
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())  # Test rows may lie beyond the surface.
    for sample, test in samples(model):
        x_shown, y_shown = (scattered(sample.x[:, at], model.features[at]) for at in positions)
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
    label_axis(axes.xaxis, features[0], 80)
    label_axis(axes.yaxis, features[1], 44)
    axes.grid(False)
    canvas.colour_bar(axes, ScalarMappable(**colours), target_label(model, 44))
    canvas.legend(figure)
    return figure
