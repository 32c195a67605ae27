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


def _is_scattered(setting: Tuned, others: list[Tuned]) -> bool:
    """Whether the search moved it together with another bandwidth, and so tried each value in one combination."""
    rival = next((other for other in others if other.label.startswith("bandwidth")), None)
    if rival is None or not setting.label.startswith("bandwidth"):
        return False
    return 2 * len(np.unique(setting.values)) > len(np.unique(setting.values + 1j * rival.values))


def _panel(scores: Scores, setting: Tuned, tuned: dict[str, Tuned]) -> Panel:
    if setting.levels:
        return lambda axes, _: errors.ranking(axes, scores, setting)
    others = [other for other in tuned.values() if other is not setting and not other.levels]
    if _is_scattered(setting, others):
        return lambda axes, room: errors.dots(axes, scores, setting, room)
    # Where each bandwidth had ridges of its own, only a coarse step holds one from the best bandwidth.
    steps = 100 if 4 * len(np.unique(setting.values)) < len(setting.values) or setting.label != "ridge" else 25
    return lambda axes, room: errors.curve(axes, scores, setting, tuned.get("kernel"), steps if others else 600, room)


def _kinds(report: CvReport) -> Panel:
    scores = Scores.of(report.comparison or [report.candidates[report.chosen]], report)
    kinds = choice("", [", ".join(canvas.describe(each.settings)[:2]) for each in scores.candidates])
    return lambda axes, _: errors.ranking(axes, scores, kinds)


def _notes(report: CvReport, several: bool) -> list[str]:
    chosen = report.candidates[report.chosen]
    scheme = _SCHEMES.get(report.scheme, f"{report.summary.folds} folds ({report.scheme})")
    margin = f" ± {canvas.figure(chosen.standard_error)}" if chosen.standard_error else ""
    best = f"Best {METRICS[report.metric].lower()}: {chosen.error:.4g}{margin}."
    others = " Each value is shown at its best over the other settings." * several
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

    notes = _notes(report, len(distinct) > 1)
    if len(panels) > MAX_PANELS:
        notes.append(f"These are {MAX_PANELS} panels of {len(panels)}: choose another with the parameter “setting”.")
    figure, grid = canvas.panels(
        min(len(panels), MAX_PANELS), f"{title}: cross-validation", notes, 1 + ("kernel" in tuned)
    )
    for axes, draw in zip(grid, panels, strict=False):
        draw(axes, canvas.room(len(grid)))
    canvas.legend(figure, 6)
    return figure
