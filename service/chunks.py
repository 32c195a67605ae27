"""Predictions for runs of rows, joined and cut whatever fields a `Prediction` has."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields, is_dataclass, replace
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelwright.core.arrays import Index, Mask
from kernelwright.core.model import Prediction

Flags = dict[str, Index]

_FIRST = itemgetter(0)


def _rebuilt(
    parts: Sequence[Any],
    values: Callable[[Sequence[NDArray[Any]]], NDArray[Any]],
    flags: Callable[[Sequence[Flags]], Flags],
) -> Any:
    """From parts of one shape. An array has an entry for each row, except under `flags`, where it lists rows."""
    first = parts[0]
    if isinstance(first, np.ndarray):
        return values(parts)
    if isinstance(first, dict):
        return {name: _rebuilt([part[name] for part in parts], values, flags) for name in first}
    if is_dataclass(first) and not isinstance(first, type):
        each = {field.name: [getattr(part, field.name) for part in parts] for field in fields(first)}
        changes = {name: flags(each[name]) if name == "flags" else _rebuilt(each[name], values, flags) for name in each}
        return replace(first, **changes)
    return first


def joined(parts: Iterable[tuple[int, Prediction]], rows: int) -> Prediction:
    """From each part and its first row. Each is copied into place and let go, so the answers are held only once."""
    whole, starts, kept = None, list[int](), list[Prediction]()

    def allocated(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
        return np.empty((rows, *arrays[0].shape[1:]), arrays[0].dtype)

    def placed(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
        own, target = arrays
        np.copyto(target[starts[-1] : starts[-1] + len(own)], own, casting="safe")
        return target

    def flags(each: Sequence[Flags]) -> Flags:
        pieces: dict[str, list[Index]] = {}
        for start, own in zip(starts, each, strict=True):
            for flag, flagged in own.items():
                pieces.setdefault(flag, []).append(flagged + start)
        return {flag: np.concatenate(flagged) for flag, flagged in pieces.items()}

    for start, part in parts:
        whole = whole or _rebuilt([part], allocated, _FIRST)
        starts.append(start)
        kept.append(_rebuilt([part, whole], placed, _FIRST))  # Its own flags, with the arrays of the whole.
    found: Prediction = _rebuilt(kept, _FIRST, flags)
    return found


def cut(found: Prediction, start: int, stop: int) -> Prediction:
    def flags(each: Sequence[Flags]) -> Flags:
        within = {flag: rows[slice(*rows.searchsorted([start, stop]))] - start for flag, rows in each[0].items()}
        return {flag: rows for flag, rows in within.items() if len(rows)}

    part: Prediction = _rebuilt([found], lambda arrays: arrays[0][start:stop], flags)
    return part


def emptied(found: Prediction, rows: Mask) -> Prediction:
    """With no answer in these rows."""

    def values(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
        return np.where(rows, np.array(None, arrays[0].dtype), arrays[0])

    blanked: Prediction = _rebuilt([found], values, _FIRST)
    return blanked


def values_in(found: Prediction) -> int:
    """Beside the flags."""
    sizes = []

    def counted(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
        sizes.append(arrays[0].size)
        return arrays[0]

    _rebuilt([found], counted, _FIRST)
    return sum(sizes)
