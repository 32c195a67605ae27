"""The periods that a series may repeat with. Marginal likelihood then says how much of each it has."""

import numpy as np
from scipy.optimize import minimize_scalar

from kernelwright.core.arrays import Array
from kernelwright.core.data.rows import Rows

_CALENDAR = (1.0, 7.0, 365.25)
"""In days."""
_FEWEST_CYCLES = 1.5
"""With fewer, a season cannot be told from a trend."""
_LONGEST = 20_000
"""Steps of a series in which a period is looked for."""


def periods(rows: Rows, time: int, dated: bool) -> list[float]:
    moments, positions = np.unique(rows.x[:, time], return_inverse=True)
    if len(moments) < 8:
        return []
    step, span = float(np.median(np.diff(moments))), moments[-1] - moments[0]
    if dated:
        return [period for period in _CALENDAR if 1.9 * step < period < span / _FEWEST_CYCLES]
    means, steps = np.bincount(positions, rows.y - rows.mean) / np.bincount(positions), (moments - moments[0]) / step
    found = _period(steps[steps < _LONGEST], means[steps < _LONGEST])
    if found and abs(found - round(found)) < found**2 / steps[-1] / 8:  # As near to whole as the span can tell.
        found = round(found)
    mean_step = span / max(round(span / step), 1)  # The median's rounding would add up over the span.
    return [found * mean_step] if found else []


def _period(steps: Array, y: Array) -> float | None:
    """The periodogram's clearest peak above red noise, or the multiple of it whose harmonics fit best."""
    if (count := int(steps[-1].round()) + 1) < 16:
        return None
    y = y - np.polynomial.Polynomial.fit(steps, y, 2)(steps)
    even = np.interp(np.arange(count), steps, y)
    carried = np.clip(even[1:] @ even[:-1] / (even @ even or 1), 0, 1)
    whitened = even[1:] - carried * even[:-1]
    power, frequencies = np.abs(np.fft.rfft(whitened, 8 * count)) ** 2, np.fft.rfftfreq(8 * count)
    peak = int(np.argmax(power * (frequencies * count >= 2.5)))
    # Each of about count/2 ordinates of noise is exponential, so a false peak this high has a chance of 1 in 200.
    if not power[peak] * np.log(2) > np.median(power) * np.log(100 * count):
        return None

    def criterion(frequency: float, harmonics: int) -> float:
        """Schwarz's, for a regression on the harmonics."""
        angles = 2 * np.pi * frequency * np.arange(len(whitened))[:, None] * np.arange(1, harmonics + 1)
        design = np.column_stack([np.ones(len(whitened)), np.cos(angles), np.sin(angles)])
        residuals = whitened - design @ np.linalg.lstsq(design, whitened)[0]
        return float(
            count * np.log(residuals @ residuals + 1e-12 * whitened @ whitened) + 2 * harmonics * np.log(count)
        )

    candidates = [
        (frequencies[peak] / multiple, multiple)
        for multiple in range(1, 7)
        if frequencies[peak] * count >= 2.5 * multiple
    ]
    trials = [
        (each, harmonics)
        for each, multiple in candidates
        for harmonics in {multiple, int(np.clip(0.505 / each, multiple, 6))}
    ]
    frequency, harmonics = min(trials, key=lambda trial: criterion(*trial))
    bounds = frequency - 0.25 / count / harmonics, frequency + 0.25 / count / harmonics
    return float(
        1
        / minimize_scalar(
            criterion, bounds=bounds, args=(harmonics,), method="bounded", options={"xatol": 1e-4 / count}
        ).x
    )
