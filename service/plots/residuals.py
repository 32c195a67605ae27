"""What the fit leaves unexplained."""

import numpy as np
from matplotlib.figure import Figure

from kernelwright.core.arrays import Array
from kernelwright.core.data.rows import sample
from kernelwright.core.model import Model
from kernelwright.service.plots import canvas, slices
from kernelwright.service.plots.canvas import CURVES, INK, written

_BINS = 10
_ROWS_PER_BIN = 10


def _binned(fitted: Array, observed: Array) -> tuple[Array, Array]:
    """The means of groups of rows with like fitted values."""
    groups = np.array_split(np.argsort(fitted), min(_BINS, len(fitted) // _ROWS_PER_BIN))
    return np.array([fitted[rows].mean() for rows in groups]), np.array([observed[rows].mean() for rows in groups])


def draw_residuals(title: str, model: Model) -> Figure:
    model, drawn, unanswered = slices.drawn(model), [], 0
    for rows in filter(None, (model.training, model.testing)):
        kept = sample(len(rows.y), canvas.affordable([model], len(rows.y), 100, times=2))
        fitted = model.predict_matrix(rows.x[kept]).predictions
        answered = np.isfinite(fitted)
        drawn.append((fitted[answered], rows.y[kept][answered]))
        unanswered += int((~answered).sum())

    notes = [" · ".join(canvas.describe(model.estimator))]
    if unanswered:
        notes.append(f"Rows that the model cannot answer are not drawn: {unanswered:,}.")
    figure, (left, right) = canvas.panels(2, f"{title}: residuals", notes)
    for test, (fitted, observed) in enumerate(drawn):
        canvas.points(left, fitted, observed - fitted, bool(test))
        canvas.points(right, fitted, observed, bool(test))
    if len(drawn[0][0]) >= 3 * _ROWS_PER_BIN:
        fitted, observed = _binned(*drawn[0])
        for axes, means in ((left, observed - fitted), (right, observed)):
            axes.plot(fitted, means, "o-", color=CURVES[0], markersize=4, label="Means of training rows, in groups")
    left.axhline(0, color=INK, linewidth=0.9, linestyle="--", label="Perfect fit")
    right.axline((model.mean, model.mean), slope=1, color=INK, linewidth=0.9, linestyle="--")
    name, classes = written(model.target.name, 30), model.target.classes
    predicted = f"probability of {written(classes[1], 24)}" if classes else name
    left.set(xlabel=f"Fitted {predicted}", ylabel="Observed − fitted")
    right.set(xlabel=f"Predicted {predicted}", ylabel=f"Observed {name}")
    canvas.legend(figure)
    return figure
