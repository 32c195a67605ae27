"""Holds JSON to the limits from its skeleton of brackets and commas, a block at a time and without parsing it."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from kernelwright.service.settings import Settings

_BLOCK = 2**16
_MARKS = b'"[]{}'
_NOT_SKELETON = bytes(set(range(256)) - set(_MARKS + b","))
_COMMA, _QUOTE, _LIST, _OBJECT = b',"[{'
_STEP = np.zeros(256, dtype=np.int8)
_STEP[list(b"[{")], _STEP[list(b"]}")] = 1, -1


def _commas(text: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(text, dtype=np.uint8) == _COMMA))


def _skeleton(body: bytes) -> Iterator[NDArray[np.uint8] | int]:
    """The brackets and commas outside strings. A stretch with only commas, as in a column, comes as their number."""
    escaped, in_string = False, False
    for start in range(0, len(body), _BLOCK):
        block = body[start + escaped : start + _BLOCK]
        if b"\\" in block:
            block = block.replace(b"\\\\", b"").replace(b'\\"', b"")
        escaped = block.endswith(b"\\")
        present = [mark for mark in _MARKS if mark in block]
        first = min(map(block.index, present), default=len(block))
        yield 0 if in_string else _commas(block[:first])
        if present:
            end = max(map(block.rindex, present)) + 1
            marks = np.frombuffer(block[first:end].translate(None, _NOT_SKELETON), dtype=np.uint8)
            if in_string or _QUOTE in present:
                quotes = marks == _QUOTE
                inside = np.logical_xor.accumulate(quotes) ^ in_string
                marks, in_string = marks[~(quotes | inside)], bool(inside[-1])
            yield marks
            yield 0 if in_string else _commas(block[end:])


class _Tally:
    """The lists and objects that are open, by depth: which each is, and how many entries it has so far."""

    def __init__(self, settings: Settings, flat_tables: bool) -> None:
        self._settings, self._flat_tables = settings, flat_tables
        self._kinds: dict[int, int] = {}
        self._entries: Counter[int] = Counter()
        self._values = self._openings = 0

    def _check(self, kind: int | None, entries: int) -> None:
        if kind == _OBJECT:
            self._settings.check_limit("max_columns", entries, "A table has at least {} columns")
        elif not self._flat_tables:
            self._settings.check_limit("max_rows", entries, "A list has at least {} rows")

    def _count(self, commas: int, openings: int) -> None:
        self._values += commas
        self._openings += openings
        # A fit has up to three tables, and other fields beside them.
        self._settings.check_limit("max_rows", self._openings // 4, "The body has lists or objects for over {} rows")
        self._settings.check_limit("max_cells", self._values, "The body has over {} values")

    def extend(self, depth: int, commas: int) -> None:
        self._entries[depth] += commas
        self._check(self._kinds.get(depth), self._entries[depth])
        self._count(commas, 0)

    def add(self, depth: int, level: NDArray[np.uint8]) -> None:
        """`level` holds a block's openings and commas at one depth."""
        starts = np.flatnonzero(level != _COMMA)
        self.extend(depth, leading := int(starts[0]) if len(starts) else len(level))
        if len(starts):
            kinds, entries = level[starts], np.diff(starts, append=len(level))
            for kind in (_LIST, _OBJECT):
                self._check(kind, int(entries[kinds == kind].max(initial=0)))
            self._kinds[depth], self._entries[depth] = int(kinds[-1]), int(entries[-1])
            self._count(len(level) - leading - len(starts), len(starts))


def check_shape(body: bytes, settings: Settings, flat_tables: bool, depth_only: bool) -> None:
    tally, depth = _Tally(settings, flat_tables), 0
    for marks in _skeleton(body):
        if isinstance(marks, int):
            tally.extend(depth, 0 if depth_only else marks)
        elif len(marks):
            steps = _STEP.take(marks)
            depths = np.cumsum(steps, dtype=np.int32) + depth
            settings.check_limit("max_nesting", deepest := int(depths.max()), "The body's nesting is at least {} deep")
            if (shallowest := int(depths.min())) < 0:
                return  # It is malformed, and the parser will say where.
            for level in () if depth_only else range(shallowest, deepest + 1):
                tally.add(level, marks[(depths == level) & (steps >= 0)])
            depth = int(depths[-1])
