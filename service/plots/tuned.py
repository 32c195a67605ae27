"""Which settings a cross-validation varied."""

from dataclasses import dataclass

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.report import Settings


@dataclass(frozen=True)
class Tuned:
    label: str
    values: Array
    """One per candidate: the setting, or its position in `levels`."""
    levels: tuple[str, ...] = ()


def _choice(label: str, texts: list[str]) -> Tuned:
    positions = {text: position for position, text in enumerate(dict.fromkeys(texts))}
    return Tuned(label, np.array([positions[text] for text in texts], dtype=np.float64), tuple(positions))


def _bandwidths(settings: list[Settings], features: list[str]) -> dict[str, Tuned]:
    """Bandwidths that only ever moved together are one setting."""
    widths = np.array([each.bandwidth for each in settings])
    moved = np.flatnonzero(np.ptp(widths, axis=0) > 0)
    ratios = widths[:, moved] / widths[:, moved[:1]]
    if not len(moved) or not np.allclose(ratios, ratios[0], rtol=1e-9, atol=0):
        return {f"bandwidth.{features[at]}": Tuned(f"bandwidth of {features[at]}", widths[:, at]) for at in moved}
    label = f"bandwidth of {features[moved[0]]}" + ", others in step" * (len(moved) > 1)
    return {"bandwidth": Tuned("bandwidth" if (widths == widths[:, :1]).all() else label, widths[:, moved[0]])}


def tuned_settings(settings: list[Settings], features: list[str]) -> dict[str, Tuned]:
    """By the name that asks for each. `gamma` repeats `bandwidth` in other terms."""
    numbers = {
        "gamma": [each.gamma for each in settings],
        "ridge": [each.ridge for each in settings],
        "steps": [each.descent.steps if each.descent else None for each in settings],
    }
    found = _bandwidths(settings, features)
    found |= {name: Tuned(name, np.array(values, float)) for name, values in numbers.items() if None not in values}
    found["kernel"] = _choice("kernel", [each.kernel for each in settings])
    if len({each.degree for each in settings} - {None}) > 1:
        found["degree"] = _choice("degree", [str(each.degree or "none") for each in settings])
    return {name: setting for name, setting in found.items() if np.ptp(setting.values) > 0}
