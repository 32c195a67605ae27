"""Labels as people write them."""

from collections.abc import Set
from unicodedata import normalize

import numpy as np
import polars as pl

from kernelwright.core.errors import quoted
from kernelwright.core.table import Categories
from kernelwright.core.text_columns import MAX_LEVELS
from kernelwright.service.tables.frames import categories
from kernelwright.service.tables.reading.options import Reading


def spellings(*words: str) -> frozenset[str]:
    return frozenset(spelled for word in words for spelled in (word, word.lower(), word.upper(), word.title()))


SPACES = " \t\r\n\0\xa0\u202f\u3000\u200b\ufeff"
_ERRORS = spellings("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#nv", "#wert!")
MISSING_LABELS = _ERRORS | spellings("na", "n/a", "NaN", "null", "<na>", "\\n")
_PLAIN_PUNCTUATION = str.maketrans("‘’“”–—", "''\"\"--")


def trimmed(cells: pl.Series) -> pl.Series:
    """Without the space around each cell, and null where nothing is left."""
    return cells.str.strip_chars(SPACES).replace("", None)


def without(cells: pl.Series, words: Set[str]) -> pl.Series:
    found = cells.is_in(list(words))
    return cells.set(found.fill_null(False), None) if found.any() else cells


def _note_alike(name: str, levels: tuple[str, ...], reading: Reading) -> None:
    """They are not merged, since `Aa` and `aa` may well differ."""
    seen: dict[str, str] = {}
    for level in levels:
        key = " ".join(normalize("NFKC", level).casefold().translate(_PLAIN_PUNCTUATION).rstrip(".").split())
        if (twin := seen.setdefault(key, level)) != level:
            detail = f"Column {quoted(name)}: {quoted(twin)} and {quoted(level)} count as different labels."
            reading.note("alike_labels", f"{detail} If they are one, spell them the same.")
            return


def read_labels(name: str, raw: Categories, reading: Reading) -> Categories:
    """Each distinct label is tidied once, however many rows hold it."""
    written = trimmed(pl.Series(raw.levels, dtype=pl.String))
    labels = without(written, MISSING_LABELS).str.normalize("NFC")
    if labels.count() < written.count():
        lost = (labels.is_null() & written.is_not_null()).arg_true()
        cells = f"{np.isin(raw.codes, lost.to_numpy()).sum():,} cells such as {quoted(written[lost[0]])}"
        reading.note("missing_labels", f"Column {quoted(name)}: {cells} count as missing.")
    if labels.str.contains("(?i)^(true|false)$").all():
        labels = labels.str.to_lowercase()
    tidy = categories(labels)
    if len(tidy.levels) <= MAX_LEVELS:
        _note_alike(name, tidy.levels, reading)
    return raw if tidy.levels == raw.levels else Categories(np.append(tidy.codes, np.int32(-1))[raw.codes], tidy.levels)
