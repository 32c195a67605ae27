"""Noise that carries over from row to row, which lets a held-out row's neighbours give it away."""

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.family import Curve
from kernelwright.core.report import Notice
from kernelwright.core.rows import Rows

_FEWEST_ROWS = 40
_SERIES_ROWS = 20_000
_RESIDUAL_ROWS = 200


def serial_correlation(rows: Rows, dates: list[int], curve: Curve) -> list[Notice]:
    """`dates` are the positions of the date features."""
    if len(rows) < _FEWEST_ROWS or _is_sorted(rows.y):
        return []
    run = rows.take(slice(_SERIES_ROWS))
    in_order = any(_is_sorted(column) for column, levels in zip(run.x.T, rows.levels, strict=True) if not levels)
    if in_order:
        correlated = _wanders(run.y)
    elif dates:
        correlated = _wanders(rows.y[np.argsort(rows.x[:, dates[0]], kind="stable")[:_SERIES_ROWS]])
    else:
        run = run.take(slice(_RESIDUAL_ROWS))
        correlated = _follows_on(run.y) and _follows_on(np.nan_to_num(run.y - curve.predict(run.x)))
    if not correlated:
        return []
    scheme = '"forward" with the date as its column' if dates and not in_order else '"blocked" or "forward"'
    detail = (
        "Neighbouring rows seem to share their noise. Holding out single rows then favours too little smoothing and "
        f"understates the error on new stretches, and intervals are too narrow. Set cv.scheme to {scheme}."
    )
    return [Notice("serial_correlation", detail)]


def _is_sorted(values: Array) -> bool:
    return bool(values[0] != values[-1] and ((values[1:] >= values[:-1]).all() or (values[1:] <= values[:-1]).all()))


def _follows_on(series: Array) -> bool:
    """Whether the lag-one autocorrelation is four standard errors above zero."""
    centred = series - series.mean()
    return bool(centred[1:] @ centred[:-1] > 4 / np.sqrt(len(series)) * (centred @ centred))


def _wanders(series: Array) -> bool:
    """Judge by the series itself, since an undersmoothed fit absorbs the correlation and its residuals hide it.

    Third differences remove a smooth curve. Independent noise then gives them the same size at every lag; correlated
    noise makes them grow from lag 1 to 2 and then level off, and what is left of a curve makes them grow ever faster.
    """
    sizes = []
    for lag in 1, 2, 4:
        differences = series
        for _ in range(3):
            differences = differences[lag:] - differences[:-lag]
        sizes.append(float(np.mean(np.abs(differences))))
    if min(sizes) <= 1e-9 * np.ptp(series):
        return False
    first, second = sizes[1] / sizes[0], sizes[2] / sizes[1]
    return bool(max(1.1, 1 + 3 / np.sqrt(len(series))) < first < 3.5 and second < 1.25 * first)
