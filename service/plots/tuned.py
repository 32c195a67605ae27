"""Which settings a cross-validation varied, and how its candidates scored."""

from dataclasses import dataclass

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.report import Candidate, CvReport, Settings

METRICS = {"mse": "Mean squared error", "log_loss": "Log-loss", "deviance": "Mean deviance"}
_MOST_FOLDS = 30


@dataclass(frozen=True)
class Scores:
    """Candidates with a finite error."""

    candidates: list[Candidate]
    errors: Array
    chosen: int
    metric: str

    @classmethod
    def of(cls, candidates: list[Candidate], report: CvReport) -> "Scores":
        kept = [candidate for candidate in candidates if candidate.error is not None]
        errors, chosen = np.array([each.error for each in kept]), report.candidates[report.chosen]
        # Kinds that were compared on a sample of the rows do not list the winner as it was tuned afterwards.
        position = next((at for at, each in enumerate(kept) if each == chosen), int(errors.argmin()))
        return cls(kept, errors, position, METRICS[report.metric])

    def folds(self, rows: Index) -> Array:
        """A row for each candidate, and no column if there is only one fold."""
        count = min(len(self.candidates[self.chosen].fold_errors or []), _MOST_FOLDS)
        errors = [((self.candidates[row].fold_errors or []) + [None] * count)[:count] for row in rows]
        return np.array(errors, dtype=np.float64)[:, : count * (count > 1)]

    def margins(self, rows: Index) -> Array:
        return np.array([self.candidates[row].standard_error or 0.0 for row in rows])

    def best_of_each(self, keys: Array, among: Index | None = None) -> Index:
        """The best candidate for each distinct key, in the keys' order."""
        among = np.arange(len(keys)) if among is None else among
        ranked = among[np.lexsort([among != self.chosen, self.errors[among]])]
        return ranked[np.unique(keys[ranked], return_index=True)[1]]


@dataclass(frozen=True)
class Tuned:
    label: str
    values: Array
    """One per candidate: the setting, or its position in `levels`."""
    levels: tuple[str, ...] = ()

    @property
    def placed(self) -> Array:
        """Where each value goes on its axis. A log axis has no zero, so a ridge of 0 sits left of the others."""
        values = self.values
        return values if self.levels or values.all() else np.where(values > 0, values, values[values > 0].min() / 100)


def choice(label: str, texts: list[str]) -> Tuned:
    positions = {text: position for position, text in enumerate(dict.fromkeys(texts))}
    return Tuned(label, np.array([positions[text] for text in texts], dtype=np.float64), tuple(positions))


def _bandwidths(settings: list[Settings], features: list[str]) -> dict[str, Tuned]:
    """Bandwidths that only ever moved together are one setting."""
    widths = np.array([each.bandwidth or [] for each in settings])
    moved = np.flatnonzero(np.ptp(widths, axis=0) > 0)
    ratios = widths[:, moved] / widths[:, moved[:1]]
    if not len(moved) or not np.allclose(ratios, ratios[0], rtol=1e-9, atol=0):
        return {f"bandwidth.{features[at]}": Tuned(f"bandwidth of {features[at]}", widths[:, at]) for at in moved}
    label = f"bandwidth of {features[moved[0]]}" + ", others in step" * (len(moved) > 1)
    return {"bandwidth": Tuned("bandwidth" if (widths == widths[:, :1]).all() else label, widths[:, moved[0]])}


def tuned_settings(settings: list[Settings], features: list[str]) -> dict[str, Tuned]:
    """By the name that asks for each. `gamma` repeats `bandwidth` in other terms."""
    numbers: dict[str, list[float | None]] = {
        "ridge": [each.ridge for each in settings],
        "steps": [each.descent.steps if each.descent else None for each in settings],
        "span": [each.span for each in settings],
        "gamma": [each.gamma for each in settings],
    }
    found = {name: Tuned(name, np.array(values, float)) for name, values in numbers.items() if None not in values}
    found["kernel"] = choice("kernel", [each.kernel or "sum" for each in settings])
    if len({each.degree for each in settings} - {None}) > 1:
        found["degree"] = choice("degree", [f"degree {each.degree or 'none'}" for each in settings])
    found |= _bandwidths(settings, features)
    return {name: setting for name, setting in found.items() if np.ptp(setting.values) > 0}
