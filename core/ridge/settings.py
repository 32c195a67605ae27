"""Candidates' settings, as they are reported."""

from collections.abc import Iterable

import numpy as np

from kernelwright.core.report import Settings, Steps
from kernelwright.core.ridge.space import Space
from kernelwright.core.selection.grids import values
from kernelwright.core.spec import KernelLogistic, Penalised


def penalties(spec: Penalised) -> list[float] | None:
    """The values of `ridge`, or of `ridge_per_row` where that is given. None for `auto`."""
    setting = spec.ridge if spec.ridge_per_row is None else spec.ridge_per_row
    return None if setting is None or setting == "auto" else values(setting).tolist()


def ridge_scale(spec: Penalised, table_rows: float) -> float:
    """What turns a penalty into a ridge. `table_rows` is a training set's length times its `copies`."""
    return 1.0 if spec.ridge_per_row is None else table_rows


def path_settings(
    spec: Penalised, space: Space, table_rows: float, path: Iterable[tuple[float, Steps | None]]
) -> list[Settings]:
    """For each penalty, in the sense of `penalties`, and its descent."""
    bandwidth, gamma, scale = space.bandwidth.tolist(), _gamma(spec, space), ridge_scale(spec, table_rows)
    return [
        Settings(
            kind="kernel_logistic" if isinstance(spec, KernelLogistic) else "kernel_ridge",
            kernel=space.name,
            bandwidth=bandwidth,
            degree=space.degree,
            gamma=gamma,
            ridge=penalty * scale,
            ridge_per_row=None if spec.ridge_per_row is None else penalty,
            intercept=spec.intercept,
            max_rank=spec.max_rank,
            descent=steps,
        )
        for penalty, steps in path
    ]


def _gamma(spec: Penalised, space: Space) -> float | None:
    """A given gamma comes back as it was written, not as it was rounded on its way through the bandwidth."""
    if space.name != "gaussian" or (space.bandwidth != space.bandwidth[0]).any():
        return None
    gamma = float(0.5 / space.bandwidth[0] ** 2)
    if spec.gamma is None or spec.gamma == "auto":
        return gamma
    given = values(spec.gamma)
    return float(given[np.abs(given - gamma).argmin()])
