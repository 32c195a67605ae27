"""Predictions as the columns of a table."""

from collections.abc import Collection

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.data.table import Categories, Column
from kernelwright.core.model import Prediction


def slope_columns(found: Prediction) -> dict[str, Array]:
    parts = {"slope": found.slopes, "lower_slope": found.lower_slopes, "upper_slope": found.upper_slopes}
    return {f"{part}_{name}": values for part, each in parts.items() for name, values in (each or {}).items()}


def answer_columns(found: Prediction) -> dict[str, Column]:
    columns: dict[str, Column] = {"prediction": found.predictions}
    if found.lower is not None and found.upper is not None:
        columns |= {"lower": found.lower, "upper": found.upper}
    columns |= {f"quantile_{name}": values for name, values in (found.quantiles or {}).items()}
    if found.probabilities:
        each = np.array([*found.probabilities.values()])
        columns["label"] = Categories(
            np.where(np.isnan(each[0]), -1, each.argmax(axis=0)).astype(np.int32), (*found.probabilities,)
        )
        columns |= {f"probability_{label}": values for label, values in found.probabilities.items()}
    columns |= slope_columns(found)
    bits = np.zeros(len(found.predictions), dtype=np.int32)
    for bit, rows in enumerate(found.flags.values()):
        bits[rows] |= 1 << bit
    sets = range(1, 1 << len(found.flags))
    levels = [" ".join(flag for bit, flag in enumerate(found.flags) if members >> bit & 1) for members in sets]
    columns["flags"] = Categories(bits - 1, tuple(levels))
    for target, own in (found.targets or {}).items():
        columns |= {f"{target}.{name}": column for name, column in answer_columns(own).items()}
    return columns


def kept_name(name: str, kept: Collection[str], own: Collection[str]) -> str:
    """The answers' own names are fixed, so a column that is kept from the input gives way to them."""
    shown = name
    while shown in own or (shown != name and shown in kept):
        shown = f"input_{shown}"
    return shown
