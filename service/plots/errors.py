"""The panels that show held-out error: along one setting, among a few choices, and over a pair of settings."""

from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import Collection, LineCollection
from matplotlib.colors import LogNorm

from kernelwright.core.arrays import Array, Index
from kernelwright.service.plots import canvas
from kernelwright.service.plots.canvas import BAND, CURVES, DASHES, INK, TEST, TRAINING, written
from kernelwright.service.plots.tuned import Scores, Tuned

_ALL, _FOLD, _MARGIN = "All held-out rows", "Each fold", "± one standard error"
_MOST_DOTS = 3000
_MOST_CELLS = 50_000


def _set_axis(axes: Axes, which: Literal["x", "y"], setting: Tuned, room: int) -> None:
    axis, placed = getattr(axes, f"{which}axis"), setting.placed
    if setting.levels:
        letters = max(6, room // len(setting.levels)) if which == "x" else 7
        axis.set_ticks(range(len(setting.levels)), [written(level, letters) for level in setting.levels])
    else:
        axes.set(**{f"{which}scale": "log"})
        canvas.plain_log_ticks(axis, placed.min(), placed.max(), room)
        if not setting.values.all():
            ticks = [tick for tick in axis.get_majorticklocs() if 30 * placed.min() < tick <= placed.max()]
            axis.set_ticks([placed.min(), *ticks], ["0", *map(canvas.figure, ticks)])
    axis.set_label_text(written(setting.label, room))


def _mark_choice(axes: Axes, x: float, y: float) -> None:
    axes.plot(x, y, "*", color=TEST, mec=INK, mew=0.7, ms=14, label="Chosen", zorder=5, clip_on=False)


def _error_limits(scores: Scores, rows: Index, automatic: tuple[float, float]) -> tuple[float, float]:
    """Wild candidates run off the panel, rather than flatten the valley."""
    (low, high), errors = automatic, scores.errors[rows]
    own_folds = np.fmax.reduce(scores.folds(np.array([scores.chosen])), axis=None, initial=0)
    ceiling = max(4 * scores.errors[scores.chosen], 1.1 * np.quantile(errors, 0.25), 1.1 * own_folds)
    if high > ceiling > 0:
        floor = max(0, np.fmin.reduce(np.append(scores.folds(rows), errors - scores.margins(rows))))
        low, high = floor - (ceiling - floor) / 20, ceiling
    return max(low, -high / 50), high


def _finish(axes: Axes, scores: Scores, setting: Tuned, rows: Index, room: int) -> None:
    _mark_choice(axes, setting.placed[scores.chosen], scores.errors[scores.chosen])
    _set_axis(axes, "x", setting, room)
    axes.set_ylim(_error_limits(scores, rows, axes.get_ylim()))
    axes.set_ylabel(scores.metric)


def _line(scores: Scores, setting: Tuned, among: Index, held: list[Tuned]) -> Index:
    """The best candidate at each value, of those that share the `held` settings with the best of all."""
    best = among[scores.errors[among].argmin()]
    for other in held:
        among = among[other.values[among] == other.values[best]]
    rows = scores.best_of_each(setting.values, among)
    return rows[:: len(rows) // _MOST_DOTS + 1]


def curve(axes: Axes, scores: Scores, setting: Tuned, kernel: Tuned | None, held: list[Tuned], room: int) -> None:
    """A line for each kernel, and the chosen one's folds."""
    placed, groups = setting.placed, {_ALL: np.arange(len(scores.errors))}
    if kernel:
        codes = sorted(range(len(kernel.levels)), key=lambda code: code != kernel.values[scores.chosen])
        groups = {kernel.levels[code]: np.flatnonzero(kernel.values == code) for code in codes}
    lines = {name: _line(scores, setting, among, held) for name, among in groups.items()}
    best = next(iter(lines.values()))
    x, errors, margins, folds = placed[best], scores.errors[best], scores.margins(best), scores.folds(best)
    for (name, rows), colour, dashes in zip(lines.items(), CURVES, DASHES, strict=False):
        marker = "o" if len(rows) < 40 else ""
        axes.plot(placed[rows], scores.errors[rows], color=colour, ls=dashes, marker=marker, ms=3, label=name, zorder=3)
    if margins.any():
        axes.fill_between(x, errors - margins, errors + margins, label=_MARGIN, **BAND)
    if folds.size:
        each = [np.column_stack([x, fold]) for fold in folds.T]
        axes.add_collection(LineCollection(each, color=TRAINING, linewidth=0.7, alpha=0.55, label=_FOLD))
    _finish(axes, scores, setting, best, room)


def dots(axes: Axes, scores: Scores, setting: Tuned, room: int) -> None:
    """For a search that moved several settings at once, whose errors form no curve."""
    best = scores.best_of_each(setting.values)[:_MOST_DOTS]
    axes.plot(setting.placed[best], scores.errors[best], "o", color=CURVES[0], ms=4, mew=0, alpha=0.7, label=_ALL)
    if (folds := scores.folds(np.array([scores.chosen]))[0]).size:
        axes.plot(np.full(len(folds), setting.placed[scores.chosen]), folds, "_", color=TRAINING, ms=12, label=_FOLD)
    _finish(axes, scores, setting, best, room)


def ranking(axes: Axes, scores: Scores, setting: Tuned) -> None:
    """A row for each choice, the best on top, with its name written above it."""
    best = scores.best_of_each(setting.values)
    best = best[np.lexsort([best != scores.chosen, scores.errors[best]])]
    y, errors, margins, folds = -np.arange(len(best)), scores.errors[best], scores.margins(best), scores.folds(best)
    axes.plot(errors, y, "o", color=CURVES[0], ms=5, label=_ALL, zorder=3)
    if margins.any():
        axes.barh(y, 2 * margins, 0.24, errors - margins, label=_MARGIN, **BAND)
    if folds.size:
        axes.plot(folds.ravel(), np.repeat(y, folds.shape[1]), "|", color=TRAINING, ms=7, label=_FOLD)
    for height, row in zip(y, best, strict=True):
        name = f"{setting.levels[int(setting.values[row])]}: {scores.errors[row]:.4g}"
        axes.text(0.02, height + 0.24, name, transform=axes.get_yaxis_transform(), size=8.5)
    _mark_choice(axes, scores.errors[scores.chosen], -int((best == scores.chosen).argmax()))
    spare = max(0, 5 - len(y)) / 2
    axes.use_sticky_edges = False
    axes.set(xlabel=scores.metric, yticks=y, yticklabels=[], ylim=(y[-1] - 0.4 - spare, 0.7 + spare))
    axes.set_xlim(_error_limits(scores, best, axes.get_xlim()))


def _edges(setting: Tuned, centres: Array) -> Array:
    if setting.levels:
        return np.arange(-0.5, len(centres), dtype=np.float64)
    logs = np.log(centres)
    return np.asarray(np.exp(np.convolve(np.pad(logs, 1, "reflect", reflect_type="odd"), [0.5, 0.5], "valid")))


def _bridged(cells: Array, along: Array) -> Array:
    """Each row with the gaps between its cells interpolated: a search gives each bandwidth ridges of its own."""
    logs, tried = np.log(along), ~np.isnan(cells)
    rows = [np.interp(logs, logs[own], row[own], np.nan, np.nan) for row, own in zip(cells, tried, strict=True)]
    return np.array(rows)


def heat_map(axes: Axes, scores: Scores, across: Tuned, up: Tuned, room: int) -> None:
    """A cell for each pair of values; a dot for each candidate, where they form neither a grid nor rows."""
    x, y = across.placed, up.placed
    (columns, column), (rows, row) = (np.unique(values, return_inverse=True) for values in (x, y))
    errors = np.maximum(scores.errors, 1e-250)
    least = errors.min()
    most = max(min(np.quantile(errors, 0.9), 5 * least), 1.001 * least)
    colours: dict[str, Any] = {
        "norm": LogNorm(least, most, clip=True),
        "cmap": "viridis_r",
        "rasterized": len(errors) > 200,
    }
    pairs, size = len(np.unique(x + 1j * y)), len(columns) * len(rows)
    is_grid = size <= 1.1 * pairs
    if is_grid or (pairs >= 4 * min(len(columns), len(rows)) and size <= _MOST_CELLS):
        cells = np.full((len(rows), len(columns)), np.nan)
        np.fmin.at(cells, (row, column), errors)
        if not (is_grid or across.levels) and len(columns) > len(rows):
            cells = _bridged(cells, columns)
        elif not (is_grid or up.levels):
            cells = _bridged(cells.T, rows).T
        shown: Collection = axes.pcolormesh(_edges(across, columns), _edges(up, rows), cells, **colours)
        axes.grid(False)
    else:
        order = np.argsort(-errors)[-_MOST_DOTS:]
        shown = axes.scatter(x[order], y[order], c=errors[order], s=30, marker="s", linewidths=0, **colours)
    _mark_choice(axes, x[scores.chosen], y[scores.chosen])
    _set_axis(axes, "x", across, room)
    _set_axis(axes, "y", up, 36)
    canvas.plain_log_ticks(canvas.colour_bar(axes, shown, scores.metric, "max"), least, most, 50)
