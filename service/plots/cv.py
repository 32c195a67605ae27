"""Held-out error against the settings that were tuned."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kernelwright.core.errors import InputError, unknown_name
from kernelwright.core.report import CvReport
from kernelwright.service.plots import canvas, errors
from kernelwright.service.plots.options import MAX_PANELS, CvOptions
from kernelwright.service.plots.tuned import METRICS, Scores, Tuned, choice, tuned_settings

_SCHEMES = {"loo": "Leave-one-out", "holdout": "Holdout table"}
Panel = Callable[[Axes, int], None]
"""Draws on the axes, given about how many letters fit along them."""


def _panel(scores: Scores, setting: Tuned, tuned: dict[str, Tuned]) -> Panel:
    if setting.levels:
        return lambda axes, _: errors.ranking(axes, scores, setting)
    widths = [other for name, other in tuned.items() if name.startswith("bandwidth") and other is not setting]
    # A search gives each bandwidth ridges of its own, so the best at each ridge would jump between bandwidths.
    held = widths if setting.label in ("ridge", "steps") else []
    if held and 3 * len(np.unique(held[0].values)) > len(setting.values):  # Too few at any one for a curve.
        return lambda axes, room: errors.dots(axes, scores, setting, room)
    if setting.label.startswith("bandwidth") and widths:
        pairs = np.unique(setting.values + 1j * widths[0].values)
        if 2 * len(np.unique(setting.values)) > len(pairs):
            return lambda axes, room: errors.dots(axes, scores, setting, room)
    return lambda axes, room: errors.curve(axes, scores, setting, tuned.get("kernel"), held, room)


def _kinds(report: CvReport) -> Panel:
    scores = Scores.of(report.comparison or [report.candidates[report.chosen]], report)
    kinds = choice("", [", ".join(canvas.describe(each.settings)[:2]) for each in scores.candidates])
    return lambda axes, _: errors.ranking(axes, scores, kinds)


def _notes(report: CvReport, several: bool) -> list[str]:
    chosen = report.candidates[report.chosen]
    scheme = _SCHEMES.get(report.scheme, f"{report.summary.folds} folds ({report.scheme})")
    margin = f" ± {canvas.figure(chosen.standard_error)}" if chosen.standard_error else ""
    best = f"Best {METRICS[report.metric].lower()}: {chosen.error:.4g}{margin}."
    others = " Other settings are at their best." * several
    return [" · ".join(canvas.describe(chosen.settings)), f"{scheme}, {len(report.candidates):,} tried. {best}{others}"]


def draw_cv(title: str, report: CvReport, options: CvOptions) -> Figure:
    scores = Scores.of(report.candidates, report)
    tuned = tuned_settings([candidate.settings for candidate in scores.candidates], report.features)
    for name in options.setting:
        if name not in tuned:
            known = unknown_name("The tuned setting", name, tuned)
            raise known if tuned else InputError("setting: this fit tuned nothing. Leave it out.")
    if len(set(options.setting)) < len(options.setting):
        raise InputError("setting: a heat map needs two different settings.")
    distinct = {name: setting for name, setting in tuned.items() if name != "gamma"}
    shown = [tuned[name] for name in options.setting] or list(distinct.values())
    panels = [_panel(scores, setting, distinct) for setting in shown] if len(options.setting) < 2 else []
    if not options.setting and (report.comparison or not panels):
        panels.insert(0, _kinds(report))
    pair = shown if options.setting else [setting for setting in shown if not setting.levels]
    if len(pair) == 2:
        panels.append(lambda axes, room: errors.heat_map(axes, scores, pair[0], pair[1], room))

    notes = _notes(report, len(distinct) > max(1, len(options.setting)))
    if len(panels) > MAX_PANELS:
        notes.append(f"These are {MAX_PANELS} panels of {len(panels)}: choose another with “setting”.")
    figure, grid = canvas.panels(
        min(len(panels), MAX_PANELS), f"{title}: cross-validation", notes, 1 + ("kernel" in tuned)
    )
    for axes, draw in zip(grid, panels, strict=False):
        draw(axes, canvas.room(len(grid)))
    canvas.legend(figure, 6)
    return figure
