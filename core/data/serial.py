"""Noise that carries over from row to row, which lets a held-out row's neighbours give it away."""

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.data.features import Feature
from kernelwright.core.data.rows import Rows
from kernelwright.core.errors import quoted
from kernelwright.core.estimator import Predictor
from kernelwright.core.report import Notice

_FEWEST_ROWS = 40
_SERIES_ROWS = 4_000
_RESIDUAL_ROWS = 200


def serial_correlation(rows: Rows, features: tuple[Feature, ...], curve: Predictor) -> list[Notice]:
    """Time is a feature that the rows are sorted by, or a date, or the only feature, or else the order of the rows."""
    if len(rows) < _FEWEST_ROWS or _is_sorted(rows.y):
        return []
    first = rows.take(slice(_SERIES_ROWS))
    numeric = [position for position, feature in enumerate(features) if not feature.levels]
    ordered = [position for position in numeric if _is_sorted(first.x[:, position])]
    times = ordered or [position for position in numeric if features[position].type == "date" or len(features) == 1]
    correlated = bool(times) and _wanders(*_series(rows.x[:, times[0]], rows.y))
    scheme = '"blocked" or "forward"'
    if correlated and not ordered:
        scheme = f'"forward", with {quoted(features[times[0]].name)} as its column'
    elif not correlated and not ordered:
        first = first.take(slice(_RESIDUAL_ROWS))
        correlated = _follows_on(first.y) and _follows_on(np.nan_to_num(first.y - curve.predict(first.x)))
    if not correlated:
        return []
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


def _series(time: Array, y: Array) -> tuple[Array, Array]:
    """The earliest distinct times, and the mean target at each."""
    if len(time) > _SERIES_ROWS:
        early = time <= np.quantile(time[:: len(time) // _SERIES_ROWS], _SERIES_ROWS / len(time))
        time, y = time[early], y[early]
    moments, positions = np.unique(time, return_inverse=True)
    return moments, np.bincount(positions, y - y[0]) / np.bincount(positions)


def _wanders(time: Array, y: Array) -> bool:
    """Judge by the series itself, since an undersmoothed fit absorbs the correlation and its residuals hide it.

    Third differences remove a smooth curve. Independent noise then gives them the same size at every lag; correlated
    noise makes them grow from lag 1 to 2 and then level off, and what is left of a curve makes them grow ever faster.
    """
    if len(time) < _FEWEST_ROWS:
        return False
    near, middle, far = (_roughness(time, y, lag) for lag in (1, 2, 4))
    if not min(near, middle) > 1e-9 * np.ptp(y):
        return False
    growth, chance = middle / near, 1 / np.sqrt(len(time))
    grows = growth > max(1.04, 1 + 1.5 * chance) and far / near > max(1.15, 1 + 4 * chance)
    return bool(grows and growth < 3.5 and far / middle < 1.25 * growth)


def _roughness(time: Array, y: Array, lag: int) -> float:
    """The mean size of the third divided differences, each scaled so that independent noise keeps its variance."""
    times, values = (np.array([each[k * lag : len(time) - (3 - k) * lag] for k in range(4)]) for each in (time, y))
    gaps = np.diff(times, axis=0) / (times[3] - times[0])
    a, b, c = np.maximum(gaps, 1e-30)
    weights = 1 / np.array([-a * (a + b), a * b * (b + c), -b * c * (a + b), c * (b + c)])
    return float(np.mean(np.abs((weights * values).sum(axis=0)) / np.linalg.norm(weights, axis=0)))
