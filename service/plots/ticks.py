"""A feature along an axis: its name, its dates or every one of its labels."""

import math

from matplotlib.axis import Axis, XAxis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from kernelwright.core.data.features import Feature
from kernelwright.service.plots.canvas import written

_LETTERS = 18
"""Of a label that is written across its axis."""
_LETTER_INCHES = 0.07
_SIZE, _SMALLEST = 8.5, 5.0
_POINTS_PER_LETTER = 4.8
"""Of `room`: the size of a font whose lines, stacked, take as much of the axis as its letters."""


def _longest(feature: Feature) -> int:
    return max(map(len, feature.levels), default=0)


def _turned(feature: Feature, room: int) -> bool:
    return (_longest(feature) + 1) * len(feature.levels) > room


def label_inches(feature: Feature, room: int | None = None) -> float:
    """What labels take beyond the usual margin: below a horizontal axis with that `room`, or beside a vertical one."""
    if room is not None and not _turned(feature, room):
        return 0
    return max(min(_longest(feature), _LETTERS) * _LETTER_INCHES - (0.1 if room else 0.35), 0)


def label_axis(axis: Axis, feature: Feature, room: int) -> None:
    """`room` is about how many letters fit along the axis. Its name says if there are too many labels to write."""
    name = written(feature.name, room)
    if feature.type == "date":  # Matplotlib's dates are days since 1970 too.
        locator = AutoDateLocator(minticks=2 if room < 60 else 4, maxticks=room // 7)  # type: ignore[no-untyped-call]
        axis.set_major_locator(locator)
        axis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    elif feature.levels:
        count, across = len(feature.levels), isinstance(axis, XAxis)
        codes = range(0, count, math.ceil(count * _SMALLEST / (room * _POINTS_PER_LETTER)))
        turned = across and _turned(feature, room)
        texts = [written(feature.levels[code], _LETTERS if turned or not across else room) for code in codes]
        axis.set_ticks(codes, texts, rotation=90 * turned, size=min(_SIZE, room * _POINTS_PER_LETTER / len(codes)))
        if turned:
            inches = axis.axes.bbox.height / axis.axes.figure.dpi
            axis.set_label_coords(0.5, -(0.3 + label_inches(feature, room)) / inches)
        if len(codes) < count:
            name = f"{written(feature.name, room - 18)} ({len(codes)} of {count:,} named)"
    axis.set_label_text(name)
