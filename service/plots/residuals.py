"""What the fit leaves unexplained."""

import numpy as np
from matplotlib.figure import Figure

from kernelwright.core.arrays import Array
from kernelwright.core.data.rows import sample
from kernelwright.core.fitting import PICTURED_ROWS
from kernelwright.core.model import Model, Sample
from kernelwright.service.plots import canvas, slices
from kernelwright.service.plots.canvas import CURVES, INK, written

_BINS = 10
_ROWS_PER_BIN = 10


def _binned(fitted: Array, observed: Array) -> tuple[Array, Array]:
    """The means of groups of rows with like fitted values."""
    groups = np.array_split(np.argsort(fitted), min(_BINS, len(fitted) // _ROWS_PER_BIN))
    return np.array([fitted[rows].mean() for rows in groups]), np.array([observed[rows].mean() for rows in groups])


def _held_out(model: Model) -> tuple[Array, Array] | None:
    """Predictions and targets. Counts are kept as totals with Pearson's residuals, and are not drawn so."""
    if len(model.target.classes or ()) == 2 and model.held_out:
        known = np.flatnonzero(~np.isnan(model.held_out.predicted))
        kept = known[sample(len(known), PICTURED_ROWS)]
        return (model.held_out.predicted[kept], model.held_out.y[kept]) if len(kept) else None
    if model.residuals is None or model.encoder.counts or not len(model.residuals.values):
        return None
    kept = sample(len(model.residuals.values), PICTURED_ROWS)
    return model.residuals.predicted[kept], model.residuals.predicted[kept] + model.residuals.values[kept]


def _fitted(model: Model, rows: Sample) -> tuple[Array, Array]:
    kept = sample(len(rows.y), canvas.affordable([model], len(rows.y), 100, times=2))
    return slices.answers(model, rows.x[kept]).predictions, rows.y[kept]


def draw_residuals(title: str, model: Model) -> Figure:
    held_out, model = _held_out(model), slices.drawn(model)
    pairs = [held_out or _fitted(model, model.training), *([_fitted(model, model.testing)] if model.testing else [])]
    drawn = [(fitted[np.isfinite(fitted)], observed[np.isfinite(fitted)]) for fitted, observed in pairs]

    notes, own = [" · ".join(canvas.describe(model.estimator))], "Held-out rows" if held_out else "Training rows"
    if not held_out:
        notes.append("The model has seen the training rows, so their residuals are smaller than those of new rows.")
    if unanswered := sum(int(np.isnan(fitted).sum()) for fitted, _ in pairs):
        notes.append(f"Rows that the model cannot answer are not drawn: {unanswered:,}.")
    figure, (left, right) = canvas.panels(2, f"{title}: residuals", notes)
    for test, (fitted, observed) in enumerate(drawn):
        canvas.points(left, fitted, observed - fitted, bool(test), None if test else own)
        canvas.points(right, fitted, observed, bool(test), None if test else own)
    if len(drawn[0][0]) >= 3 * _ROWS_PER_BIN:
        fitted, observed = _binned(*drawn[0])
        for axes, means in ((left, observed - fitted), (right, observed)):
            axes.plot(fitted, means, "o-", color=CURVES[0], markersize=4, label=f"Means of {own.lower()}, in groups")
    left.axhline(0, color=INK, linewidth=0.9, linestyle="--", label="Perfect fit")
    right.axline((model.mean, model.mean), slope=1, color=INK, linewidth=0.9, linestyle="--")
    classes = model.target.classes
    name = written(model.target.name, 30) if classes else slices.target_label(model, 30)
    predicted = f"probability of {written(classes[1], 24)}" if classes else name
    left.set(xlabel=f"Fitted {predicted}", ylabel="Observed − fitted")
    right.set(xlabel=f"Predicted {predicted}", ylabel=f"Observed {name}")
    canvas.legend(figure)
    return figure
