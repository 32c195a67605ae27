"""Holds JSON to the limits from its skeleton of brackets and commas, a block at a time and without parsing it."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from kernelwright.service.settings import Settings

_BLOCK = 2**16
_MARKS = b'"[]{}'
_NOT_SKELETON = bytes(set(range(256)) - set(_MARKS + b","))
_COMMA, _QUOTE = b',"'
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


def check_shape(body: bytes, settings: Settings, flat_tables: bool, depth_only: bool) -> None:
    """No list or object may have more entries than a table has rows, unless with `flat_tables` one may hold a table."""
    entries: Counter[int] = Counter()  # Of whatever is open at each depth.
    depth = values = openings = longest = 0
    for marks in _skeleton(body):
        if isinstance(marks, int):
            entries[depth] += marks
            values, longest = values + marks, max(longest, entries[depth])
        elif len(marks):
            steps = _STEP.take(marks)
            depths = np.cumsum(steps, dtype=np.int32) + depth
            settings.check_limit("max_nesting", deepest := int(depths.max()), "The body's nesting is at least {} deep")
            if (shallowest := int(depths.min())) < 0:
                return  # It is malformed, and the parser will say where.
            for level in () if depth_only else range(shallowest, deepest + 1):
                opens = steps[(depths == level) & (steps >= 0)]
                counts = np.diff(np.flatnonzero(opens), prepend=-entries[level], append=len(opens))
                entries[level], longest = int(counts[-1]), max(longest, int(counts.max()))
            depth, values = int(depths[-1]), values + int(np.count_nonzero(steps == 0))
            openings += int(np.count_nonzero(steps > 0))
        if not depth_only:
            settings.check_limit(
                "max_rows", 0 if flat_tables else longest, "A list or an object has at least {} entries"
            )
            settings.check_limit("max_columns", entries[1], "The body has at least {} fields")
            # A fit has up to three tables, and other fields beside them.
            settings.check_limit("max_rows", openings // 4, "The body has lists or objects for over {} rows")
            settings.check_limit("max_cells", values, "The body has over {} values")
