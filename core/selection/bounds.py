"""The notice for a setting whose best value is an end of the values searched."""

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.errors import quoted
from kernelwright.core.report import Notice, Settings
from kernelwright.core.selection.grids import tunables
from kernelwright.core.selection.scores import Candidates
from kernelwright.core.spec import Member


def _value(settings: Settings, name: str) -> float:
    return settings.descent.steps if name == "descent.steps" and settings.descent else getattr(settings, name) or 0.0


def optima_at_bounds(
    estimator: Member, scored: Candidates, searched: Array | None, features: list[str]
) -> list[Notice]:
    """`searched` holds the lowest and highest bandwidths of a search that need not have visited them, and then
    the penalties, if it searched those too."""
    if scored.error >= scored.errors.max(where=np.isfinite(scored.errors), initial=0) * (1 - 1e-9):
        return []
    chosen, wanted = scored.chosen, tunables(estimator)
    alike = [each for each in scored.settings if (each.kernel, each.degree) == (chosen.kernel, chosen.degree)]
    ranges: list[tuple[str, float, Array]] = []
    width = len(chosen.bandwidth or [])
    for name, setting in wanted.items():
        if name == "bandwidth":
            tried = np.array([each.bandwidth for each in alike]) if searched is None else searched[:, :width]
            shared = (tried == tried[:, :1]).all()
            names = [name] if shared else [f"bandwidth of {quoted(feature)}" for feature in features]
            ranges += zip(names, chosen.bandwidth or [], tried.T, strict=False)
        elif name == "span" and searched is not None:
            ranges.append((name, _value(chosen, name), searched[:, 0]))
        elif name == "gamma" and searched is not None:
            ranges.append((name, _value(chosen, name), 0.5 / searched[:, 0] ** 2))
        elif name.startswith("ridge") and searched is not None and searched.shape[1] > width:
            ranges.append((name, _value(chosen, name), searched[:, -1]))
        elif name != "degree" and not (name.startswith("ridge") and setting == "auto" and chosen.descent):
            peers = [each for each in alike if name == "gamma" or each.bandwidth == chosen.bandwidth]
            ranges.append((name, _value(chosen, name), np.array([_value(each, name) for each in peers])))
    return [notice for name, value, tried in ranges for notice in _at_bound(name, value, tried.min(), tried.max())]


def _at_bound(what: str, value: float, low: float, high: float) -> list[Notice]:
    if not low < high or low * (1 + 1e-6) < value < high * (1 - 1e-6) or value == 0:
        return []
    end, beyond = ("lowest", "lower") if value <= low * (1 + 1e-6) else ("highest", "higher")
    detail = f"The best {what}, {value:.4g}, is the {end} that was tried: a {beyond} one may be better."
    return [Notice("optimum_at_bound", detail)]
