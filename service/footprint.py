"""The memory that an object holds, and giving freed memory back."""

import ctypes
import gc
import platform
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FunctionType, ModuleType

import numpy as np

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_ARENA_MAX = -8


def _held_by(item: object) -> Iterable[object]:
    if isinstance(item, np.ndarray):  # The collector knows nothing of arrays. A view keeps all of its base alive.
        return [item.base]
    if isinstance(item, FunctionType):  # Its globals and its code belong to its module.
        return [item.__closure__, item.__defaults__, item.__kwdefaults__]
    return gc.get_referents(item)


def footprint(root: object) -> int:
    """The bytes of all that it keeps alive, whatever the classes. Other threads may be using it."""
    seen: dict[int, object] = {}
    waiting = [root]
    while waiting:
        if id(item := waiting.pop()) not in seen and not isinstance(item, type | ModuleType):
            seen[id(item)] = item
            waiting += _held_by(item)
    return sum(map(sys.getsizeof, seen.values()))


def use_one_arena() -> None:
    """glibc would give each thread an arena, of which each keeps up to 64 MB that is free and cannot be trimmed."""
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)


def return_freed_memory() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)


@contextmanager
def uncollected() -> Iterator[None]:
    """For imports. Their objects all stay, and looking among them for cycles takes a quarter of the time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
