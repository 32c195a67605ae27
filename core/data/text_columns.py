"""Text that is not a set of categories: ids, and numbers or dates that one bad cell turned into text."""

import re
from collections.abc import Callable

import numpy as np

from kernelwright.core.data.features import is_number, used_levels
from kernelwright.core.data.table import Categories
from kernelwright.core.errors import CellError, InputError, quoted
from kernelwright.core.report import Notice

MAX_LEVELS = 1_000
"""A column with more is free text or an id."""
FEW_LEVELS = 12
"""Up to this many values, "1", "2", "3+" may well be categories."""
MANY_LEVELS = 50
"""More may be a mistake, and get a notice."""
_EXAMINED = 10_000
"""Enough labels to know what most of them look like."""
_LOOKS: dict[str, Callable[[str], object]] = {
    "numbers": is_number,
    "dates": re.compile(r"\s*\d{4}-\d\d-\d\d|\s*\d{1,4}([-/.])\d{1,2}\1\d{2,4}\b").match,
}


def mistyped(name: str, column: Categories) -> InputError | None:
    """What is wrong, if most of the column's values look like numbers or dates."""
    levels = column.levels
    for kind, looks in _LOOKS.items():
        examined = levels[:: len(levels) // _EXAMINED + 1]
        if 2 * sum(bool(looks(level)) for level in examined) <= len(examined):
            continue
        odd = np.array([not (looks(level) and _readable(kind, level)) for level in levels] + [False])[column.codes]
        form = "numbers" if kind == "numbers" else "ISO dates such as 2026-03-04"
        if not odd.any():
            example = quoted(levels[0])
            return InputError(f"{quoted(name)} holds {kind} written as text, such as {example}: send them as {kind}.")
        row = int(odd.argmax())
        value = quoted(levels[column.codes[row]])
        remedy = f"send {form}, and null where missing."
        return CellError(f"{quoted(name)} looks like {kind}, but ", row, f" holds {value}: {remedy}")
    return None


def _readable(kind: str, text: str) -> bool:
    try:
        return kind == "numbers" or (text[4:5] == "-" and not np.isnat(np.datetime64(text[:10])))
    except ValueError:
        return False


def id_like(name: str, column: Categories) -> str | None:
    """What is wrong, if the column has too many different values to learn from."""
    levels, rows = len(used_levels(column)), int((column.codes >= 0).sum())
    if levels > MAX_LEVELS:
        return f"{quoted(name)} has {levels:,} different texts, and a category may have {MAX_LEVELS:,}"
    if levels > max(rows / 2, FEW_LEVELS) or levels == rows > 5:
        return f"{quoted(name)} looks like an id, with {levels:,} different texts in {rows:,} rows"
    return None


def vet_category(name: str, column: Categories) -> list[Notice]:
    """Refuse a text feature that is surely mistyped, and remark on one that may be."""
    levels, rows = len(used_levels(column)), int((column.codes >= 0).sum())
    if fault := mistyped(name, column):
        if levels > FEW_LEVELS or 2 * levels > rows:
            raise fault
        return [Notice("text_as_categories", f"{fault} Its {levels} values were taken as categories.")]
    if levels > MANY_LEVELS:
        return [Notice("many_categories", f"{quoted(name)} is text, taken as {levels} categories.")]
    return []
