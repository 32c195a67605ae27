"""The look that all pictures share, and their way out as bytes."""

import io
import math
import re
import textwrap
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from kernelwright.core.arrays import Array
from kernelwright.core.model import Model
from kernelwright.core.report import Settings
from kernelwright.service.plots.options import Format

INK, MUTED, FAINT = "#1f2933", "#66727f", "#e8ebef"
TRAINING, TEST = "#7b8794", "#e07b00"
CURVES = (
    *("#1560bd", "#c2255c", "#0f8a5f", "#7a4fc9", "#8a6d00", "#0b8ea3"),
    *("#1f2933", "#d9480f", "#5c940d", "#d05ce3", "#7c4a2d", "#5b9bf0"),
)
DASHES = ("-", "--", "-.", ":") * 3
"""So that curves differ by more than colour."""
BAND: dict[str, Any] = {"color": CURVES[0], "alpha": 0.17, "linewidth": 0}
KINDS = {
    "average": "Average",
    "nadaraya_watson": "Nadaraya-Watson",
    "local_polynomial": "Local polynomial",
    "kernel_ridge": "Kernel ridge",
    "kernel_logistic": "Kernel logistic",
}
_PREDICTION_SECONDS = 0.1
_WIDER_FONTS = {"Noto Sans CJK JP", "Noto Sans Thai", "Noto Sans Devanagari", "Arial Unicode MS", "Microsoft YaHei"}
"""For letters that matplotlib's own font lacks, where they are installed."""
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "kernelwright",
    "font.family": ["sans-serif", *sorted(_WIDER_FONTS & set(fontManager.get_font_names()))],
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": "#b8c0c9",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.limits": (-4, 6),
    "axes.titley": 1.0,
    "lines.linewidth": 1.8,
    "grid.color": FAINT,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelsize": 8.5,
    "ytick.labelsize": 8.5,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "date.converter": "concise",
    "legend.frameon": False,
    "legend.fontsize": 9,
}
_DRAWING = threading.Lock()
"""Matplotlib's settings belong to the whole process."""


def render(draw: Callable[[], Figure], format: Format) -> bytes:
    file = io.BytesIO()
    with _DRAWING, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # An SVG's viewer has its own fonts.
        if format == "svg":
            draw().savefig(file, format="svg", dpi=144, metadata={"Date": None, "Creator": None})
        else:
            draw().savefig(file, format="png", dpi=130, pil_kwargs={"compress_level": 3})
    return file.getvalue()


def written(text: str, most: int = 48) -> str:
    """Users' text on one line, short enough to fit, and without the characters that XML forbids."""
    line = "".join(letter if letter.isprintable() else " " for letter in text[: most + 1])
    return line if len(line) <= most else f"{line[: most - 1]}…"


def figure(value: float) -> str:
    return f"{value:.0f}" if 1000 <= abs(value) < 1e6 else re.sub(r"e\+?(-?)0?", r"e\1", f"{value:.3g}")


def describe(settings: Settings) -> list[str]:
    """An estimator as phrases."""
    if settings.members:
        return [KINDS[settings.kind], f"{len(settings.members)} member{'s' * (len(settings.members) > 1)}"]
    if settings.terms:
        ranked = f", warp {settings.warp:g}" if settings.warp is not None else ""
        others = f" and {len(settings.terms) - 1} more" * (len(settings.terms) > 1)
        return [
            KINDS[settings.kind],
            settings.terms[0].kernel + others + ranked + ", log" * (settings.log_shift is not None),
        ]
    bandwidth = settings.bandwidth or []
    widths = ", ".join(map(figure, bandwidth[:4])) + ", …" * (len(bandwidth) > 4)
    gamma = f" (gamma {figure(settings.gamma)})" if settings.gamma else ""
    return [
        KINDS[settings.kind],
        settings.kernel or "",
        *([f"degree {settings.degree}"] if settings.degree else []),
        f"span {figure(settings.span)}" if settings.span else f"bandwidth {widths}{gamma}",
        *([] if settings.ridge is None else [f"ridge {figure(settings.ridge)}"]),
        *([f"{settings.descent.steps:,} steps"] if settings.descent else []),
    ]


def affordable(models: Sequence[Model], wanted: int, least: int, times: int = 1) -> int:
    """How many rows to predict, `times` over, so that a large model is drawn as soon as a small one."""
    seconds = times * sum(model.seconds(wanted) - model.seconds(1) for model in models)
    return max(min(least, wanted), int(wanted * _PREDICTION_SECONDS / max(seconds, _PREDICTION_SECONDS)))


def panels(
    count: int,
    title: str,
    notes: Sequence[str],
    legend_rows: int = 1,
    below: float = 0,
    beside: float = 0,
    panel_height: float | None = None,
) -> tuple[Figure, list[Axes]]:
    """A titled figure. Its margins are set in inches, since a layout engine would double the time to draw it.

    `below` each panel and `beside` the first are further inches for labels.
    """
    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    width, usual = (8.0, 3.7) if count == 1 else (10.0, 3.1 if rows == 1 else 2.2)
    panel_height = panel_height or usual
    lines = [line for note in notes for line in textwrap.wrap(note, int(13.5 * width), max_lines=3, placeholder=" …")]
    top, bottom, gap = 0.62 + 0.19 * len(lines), 0.68 + 0.22 * legend_rows + below, 0.7 + below
    height = top + bottom + rows * panel_height + (rows - 1) * gap
    canvas = Figure(figsize=(width, height))
    canvas.text(0.2 / width, 1 - 0.16 / height, written(title, 80), size=12.5, weight="bold", va="top")
    canvas.text(0.2 / width, 1 - 0.43 / height, "\n".join(lines), color=MUTED, size=9, va="top", linespacing=1.45)
    grid = canvas.add_gridspec(
        rows,
        columns,
        left=(0.85 + beside) / width,
        right=1 - 0.3 / width,
        top=1 - top / height,
        bottom=bottom / height,
        hspace=gap / panel_height,
        wspace=0.105 * columns,
    )
    axes = [canvas.add_subplot(grid[divmod(position, columns)]) for position in range(count)]
    for panel in axes:
        panel.locator_params(nbins=7 if count == 1 else 5)
        # Fixed places spare measuring every tick label.
        panel.xaxis.set_label_coords(0.5, -0.3 / panel_height)
    return canvas, axes


def room(count: int) -> int:
    """About how many letters fit along each of so many panels."""
    return {1: 90, 2: 52, 4: 52}.get(count, 34)


def starts_row(axes: Axes) -> bool:
    return bool(axes.get_position().x0 < 0.2)


def colour_bar(axes: Axes, shown: ScalarMappable, label: str, extend: Literal["neither", "max"] = "neither") -> Axis:
    """Beside the panel, which gives up the room for it."""
    box, inch = axes.get_position(), 1 / axes.figure.bbox.width * axes.figure.dpi
    axes.set_position((box.x0, box.y0, box.width - 0.7 * inch, box.height))
    place = axes.figure.add_axes((box.x1 - 0.6 * inch, box.y0, 0.12 * inch, box.height), frame_on=False)
    return axes.figure.colorbar(shown, cax=place, extend=extend, label=label).long_axis


def legend(canvas: Figure, columns: int = 5) -> None:
    """Of everything labelled in any panel, below them all."""
    entries = {
        label: handle for axes in canvas.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    entries = dict(sorted(entries.items(), key=lambda entry: not isinstance(entry[1], Line2D)))
    canvas.legend(entries.values(), entries, loc="lower center", ncols=columns, handlelength=2.4, columnspacing=1.6)


def points(
    axes: Axes, x: Array, y: Array, test: bool, label: str | None = None, colour: str | None = None, among: int = 0
) -> None:
    """Smaller and fainter as they, or those they are `among`, grow many; then one image rather than many shapes."""
    count = max(len(x), among, 1)
    crowding = np.clip(math.log10(count / 100) / 1.3, 0, 1)
    axes.plot(
        x,
        y,
        "^" if test else "o",
        color=colour or (TEST if test else TRAINING),
        markersize=4.5 - 1.8 * crowding,
        markeredgewidth=0,
        alpha=(0.7 - 0.3 * crowding) * (0.65 if colour else 1),
        label=label or ("Test rows" if test else "Training rows"),
        rasterized=count * len(axes.figure.axes) > 3000,
        zorder=1.5,
    )


def plain_log_ticks(axis: Axis, low: float, high: float, letters: int) -> None:
    """A log axis's own labels are set as mathematics, which is switched off."""
    ratio = high / low
    axis.set_major_locator(
        MaxNLocator(4)
        if ratio < 5
        else LogLocator(subs=(1, 2, 5) if ratio < 2 * letters else (1,), numticks=letters // 7)
    )
    axis.set_major_formatter(FuncFormatter(lambda value, _: figure(value)))
    axis.set_minor_locator(NullLocator())
