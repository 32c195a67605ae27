"""Held-out error against the settings that were tuned."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from kernelwright.core.arrays import Array, Index
from kernelwright.core.errors import InputError, unknown_name
from kernelwright.core.report import Candidate, CvReport
from kernelwright.service.plots import canvas
from kernelwright.service.plots.canvas import CURVES, DASHES, INK, TEST, TRAINING, written
from kernelwright.service.plots.options import MAX_PANELS, CvOptions
from kernelwright.service.plots.tuned import Tuned, tuned_settings

_METRICS = {"mse": "Mean squared error", "log_loss": "Log-loss"}
_SCHEMES = {"loo": "Leave-one-out", "holdout": "Holdout table"}
_MOST_FOLDS = 30
_MOST_VALUES = 60


@dataclass(frozen=True)
class _Scores:
    """Candidates with a finite error."""

    candidates: list[Candidate]
    errors: Array
    chosen: int
    metric: str

    @classmethod
    def of(cls, candidates: list[Candidate], chosen: Candidate, report: CvReport) -> "_Scores":
        kept = [candidate for candidate in candidates if candidate.error is not None]
        return cls(kept, np.array([each.error for each in kept]), kept.index(chosen), _METRICS[report.metric])

    def folds(self, rows: Index) -> Array:
        count = len((self.candidates[self.chosen].fold_errors or [])[:_MOST_FOLDS])
        errors = ((self.candidates[row].fold_errors or [])[:count] for row in rows)
        return np.array([each + [None] * (count - len(each)) for each in errors], dtype=np.float64)

    def best_of_each(self, keys: Array, among: Index) -> Index:
        """The best candidate for each distinct key, in the keys' order."""
        ranked = among[np.argsort(self.errors[among], kind="stable")]
        return ranked[np.unique(keys[ranked], return_index=True)[1]]


def _placed(setting: Tuned) -> Array:
    """Where each value goes on its axis. A log axis has no zero, so a ridge of 0 sits left of the others."""
    values = setting.values
    return values if setting.levels or values.all() else np.where(values > 0, values, values[values > 0].min() / 100)


def _set_axis(axes: Axes, which: str, setting: Tuned, room: int) -> None:
    axis, placed = getattr(axes, f"{which}axis"), _placed(setting)
    if setting.levels:
        letters = max(6, 5 * room // (4 * len(setting.levels)))
        axis.set_ticks(
            range(len(setting.levels)),
            [written(level, letters) if "\n" not in level else level for level in setting.levels],
        )
        axes.set(**{f"{which}lim": (-0.5, len(setting.levels) - 0.5)})
    else:
        axes.set(**{f"{which}scale": "log"})
        canvas.plain_log_ticks(axis, placed.min(), placed.max())
        if not setting.values.all():
            ticks = [tick for tick in axis.get_majorticklocs() if 30 * placed.min() < tick <= placed.max()]
            axis.set_ticks([placed.min(), *ticks], ["0", *map(canvas.figure, ticks)])
    axis.set_label_text(written(setting.label, room))


def _mark_choice(axes: Axes, x: float, y: float) -> None:
    axes.plot(
        x,
        y,
        "*",
        color=TEST,
        markeredgecolor=INK,
        markeredgewidth=0.7,
        markersize=14,
        linestyle="",
        label="Chosen",
        zorder=5,
        clip_on=False,
    )


def _keys(setting: Tuned, most: int) -> Array:
    """The values, or where a search tried many that are close, equal steps of their logarithm."""
    if setting.levels or len(np.unique(setting.values)) <= most:
        return setting.values
    logs = np.log(_placed(setting))
    return np.asarray(np.round((logs - logs.min()) / np.ptp(logs) * (most - 1)))


def _profile(axes: Axes, scores: _Scores, setting: Tuned, tuned: dict[str, Tuned], room: int) -> None:
    """At each value, the best error that any values of the other settings gave."""
    placed, everyone = _placed(setting), np.arange(len(scores.errors))
    kernel = tuned.get("kernel") if not setting.levels else None
    others = [other.values for name, other in tuned.items() if other is not setting and name not in ("kernel", "gamma")]
    # A search that moves several settings at once tries each value once, so its errors form no curve.
    scattered = (
        not setting.levels and len(others) > 0 and setting.label != "gamma" and len(np.unique(placed)) > len(placed) / 2
    )
    keys = _keys(setting, 15 if scattered else _MOST_VALUES if others else 10 * _MOST_VALUES)
    own = everyone[kernel.values == kernel.values[scores.chosen]] if kernel else everyone
    best = scores.best_of_each(keys, own)
    x, errors, folds = placed[best], scores.errors[best], scores.folds(best)
    margins = np.array([scores.candidates[row].standard_error or 0.0 for row in best])
    if setting.levels or scattered:
        shown = everyone if scattered else best
        axes.plot(
            placed[shown],
            scores.errors[shown],
            "o",
            color=CURVES[0],
            markersize=3.5 if scattered else 6,
            alpha=0.6 if scattered else 1,
            markeredgewidth=0,
            label="All held-out rows",
            zorder=3,
        )
        marked = np.array([scores.chosen]) if scattered else best
        folds = scores.folds(marked)
        if folds.size:
            axes.plot(
                np.repeat(placed[marked], folds.shape[1]),
                folds.ravel(),
                "_",
                color=TRAINING,
                markersize=12,
                label="Each fold",
            )
        if setting.levels:
            axes.vlines(
                x,
                errors - margins,
                errors + margins,
                color=CURVES[0],
                alpha=0.17,
                linewidth=14,
                label="± one standard error",
            )
    else:
        if folds.size:
            lines = [np.column_stack([x, fold]) for fold in folds.T]
            axes.add_collection(LineCollection(lines, color=TRAINING, linewidth=0.7, alpha=0.55, label="Each fold"))
        axes.fill_between(
            x,
            errors - margins,
            errors + margins,
            color=CURVES[0],
            alpha=0.17,
            linewidth=0,
            label="± one standard error",
        )
        names = (
            sorted(kernel.levels, key=lambda name: name != scores.candidates[scores.chosen].settings.kernel)
            if kernel
            else ["All held-out rows"]
        )
        for order, name in enumerate(names):
            rows = scores.best_of_each(keys, everyone[kernel.values == kernel.levels.index(name)]) if kernel else best
            axes.plot(
                placed[rows],
                scores.errors[rows],
                color=CURVES[order],
                linestyle=DASHES[order],
                linewidth=1.8,
                marker="o",
                markersize=3 * (len(rows) < 40),
                label=name,
                zorder=3,
            )
    _mark_choice(axes, placed[scores.chosen], scores.errors[scores.chosen])
    _set_axis(axes, "x", setting, room)
    # Wild candidates run off the top, rather than flatten the valley.
    low, high = axes.get_ylim()
    ceiling = max(
        4 * scores.errors[scores.chosen],
        1.1 * np.quantile(errors, 0.5),
        1.1 * np.fmax.reduce(scores.folds(np.array([scores.chosen])), axis=None, initial=0),
    )
    if high > ceiling > 0:
        floor = np.fmin.reduce(np.append(folds, errors - margins))
        low, high = floor - (ceiling - floor) / 20, ceiling
    axes.set_ylim(max(low, -high / 50), high)
    if axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
        axes.set_ylabel(scores.metric)


def _edges(setting: Tuned, centres: Array) -> Array:
    if setting.levels:
        return np.arange(len(centres) + 1) - 0.5
    logs = np.log(centres)
    return np.asarray(np.exp(np.convolve(np.pad(logs, 1, "reflect", reflect_type="odd"), [0.5, 0.5], "valid")))


def _heat_map(figure: Figure, axes: Axes, scores: _Scores, across: Tuned, up: Tuned, room: int) -> None:
    """A cell for each pair of values; a dot for each candidate, where they form no grid."""
    x, y = _placed(across), _placed(up)
    (columns, column), (rows, row) = (np.unique(values, return_inverse=True) for values in (x, y))
    least = max(scores.errors.min(), 1e-300)
    norm = LogNorm(least, max(min(np.quantile(scores.errors, 0.9), 10 * least), 1.001 * least), clip=True)
    if len(columns) * len(rows) <= 2 * len(x):
        cells = np.full((len(rows), len(columns)), np.nan)
        np.fmin.at(cells, (row, column), np.maximum(scores.errors, least))
        shown = axes.pcolormesh(
            _edges(across, columns), _edges(up, rows), cells, norm=norm, cmap="viridis_r", rasterized=True
        )
        axes.grid(False)
    else:
        order = np.argsort(-scores.errors)[-5000:]
        shown = axes.scatter(
            x[order],
            y[order],
            c=np.maximum(scores.errors[order], least),
            s=30,
            linewidths=0,
            norm=norm,
            cmap="viridis_r",
            rasterized=len(order) > 500,
        )
    _mark_choice(axes, x[scores.chosen], y[scores.chosen])
    _set_axis(axes, "x", across, room)
    _set_axis(axes, "y", up, 30)
    bar = figure.colorbar(
        shown, ax=axes, fraction=0.09, pad=0.025, extend="max", label=scores.metric if room > 60 else ""
    )
    bar.outline.set_visible(False)
    canvas.plain_log_ticks(bar.long_axis, norm.vmin, norm.vmax)


def _notes(report: CvReport, chosen: Candidate, profiled: bool) -> list[str]:
    scheme = _SCHEMES.get(report.scheme, f"{report.summary.folds} folds ({report.scheme})")
    margin = f" ± {canvas.figure(chosen.standard_error)}" if chosen.standard_error else ""
    tried = f"{scheme}, {len(report.candidates):,} tried. Best {_METRICS[report.metric].lower()}: {chosen.error:.4g}{margin}."
    return [
        " · ".join(canvas.describe(chosen.settings)),
        tried + " Each curve takes the other settings at their best." * profiled,
    ]


def draw_cv(title: str, report: CvReport, options: CvOptions) -> Figure:
    chosen = report.candidates[report.chosen]
    alike = [candidate for candidate in report.candidates if candidate.settings.kind == chosen.settings.kind]
    scores = _Scores.of(alike, chosen, report)
    tuned = tuned_settings([candidate.settings for candidate in scores.candidates], report.features)
    for name in options.setting:
        if name not in tuned:
            raise unknown_name("The tuned setting", name, tuned)
    if len(set(options.setting)) < len(options.setting):
        raise InputError("setting: a heat map needs two different settings.")
    distinct = [setting for name, setting in tuned.items() if name != "gamma"]
    asked = [tuned[name] for name in options.setting]
    numeric = [setting for setting in distinct if not setting.levels]
    pair = asked if len(asked) == 2 else numeric if len(numeric) == 2 and not asked else []
    profiles = [(scores, setting) for setting in ([] if len(asked) == 2 else asked or distinct[: MAX_PANELS - 1])]
    if not asked and (report.comparison or not profiles):
        kinds = _Scores.of(report.comparison or [chosen], chosen, report)
        names = tuple(
            canvas.KINDS[each.settings.kind].replace(" ", "\n").replace("-", "-\n") for each in kinds.candidates
        )
        profiles.append((kinds, Tuned("", np.arange(float(len(names))), names)))

    count = len(profiles) + bool(pair)
    notes = _notes(report, chosen, len(distinct) > 1 and bool(profiles))
    figure, panels = canvas.panels(count, f"{title}: cross-validation", notes, 1 + ("kernel" in tuned))
    room = {1: 80, 2: 52, 4: 52}.get(count, 35)
    for axes, (part, setting) in zip(panels, profiles, strict=False):
        _profile(axes, part, setting, tuned, room)
    if pair:
        _heat_map(figure, panels[-1], scores, pair[0], pair[1], room)
    canvas.legend(figure)
    return figure
