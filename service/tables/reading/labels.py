"""Labels as people write them."""

from unicodedata import normalize

import numpy as np

from kernelwright.core.data.table import Categories
from kernelwright.core.data.text_columns import MAX_LEVELS
from kernelwright.core.errors import quoted
from kernelwright.service.tables.reading.options import Reading


def spellings(*words: str) -> frozenset[str]:
    return frozenset(spelled for word in words for spelled in (word, word.lower(), word.upper(), word.title()))


SPACES = " \t\r\n\0\xa0\u202f\u3000\u200b\ufeff"
_ERRORS = spellings("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#nv", "#wert!")
_ERRORS |= spellings("#spill!", "#calc!", "#field!", "#blocked!", "#connect!", "#busy!", "#unknown!", "#getting_data")
MISSING_LABELS = _ERRORS | spellings("na", "n/a", "NaN", "null", "<na>", "\\n")
_TRUTHS = ("true", "false")
_PLAIN_PUNCTUATION = str.maketrans("‘’“”–—", "''\"\"--")


def _note_alike(name: str, levels: tuple[str, ...], reading: Reading) -> None:
    """They are not merged, since `Aa` and `aa` may well differ."""
    seen: dict[str, str] = {}
    for level in levels:
        key = " ".join(normalize("NFKC", level).casefold().translate(_PLAIN_PUNCTUATION).rstrip(".").split())
        if (twin := seen.setdefault(key, level)) != level:
            detail = f"Column {quoted(name)}: {quoted(twin)} and {quoted(level)} count as different labels."
            reading.note("alike_labels", f"{detail} If they are one, spell them the same.")
            return


def read_labels(name: str, raw: Categories, reading: Reading, known: tuple[str, ...] = ()) -> Categories:
    """Each distinct label is tidied once, however many rows hold it. A model's `known` labels keep their spelling."""
    labels = [normalize("NFC", level.strip(SPACES)) for level in raw.levels]
    # pandas writes the codes 1 and 2 as 1.0 and 2.0 once their column has a gap.
    spelled = {f"{level}.0": level for level in known if level.lstrip("-").isdecimal()}
    spelled |= {form: level for level in known if level.lower() in _TRUTHS for form in spellings(level)}
    spelled |= {normalize("NFC", level.strip(SPACES)): level for level in known} | {level: level for level in known}
    matches = [spelled.get(level) or spelled.get(label) for level, label in zip(raw.levels, labels, strict=True)]
    labels = ["" if match else label for match, label in zip(matches, labels, strict=True)]
    if lost := [code for code, label in enumerate(labels) if label in MISSING_LABELS]:
        cells = f"{np.isin(raw.codes, lost).sum():,} cells such as {quoted(labels[lost[0]])}"
        reading.note("missing_labels", f"Column {quoted(name)}: {cells} count as missing.")
        labels = ["" if label in MISSING_LABELS else label for label in labels]
    if all(label.lower() in (*_TRUTHS, "") for label in labels):
        labels = [label.lower() for label in labels]
    labels = [match or label for match, label in zip(matches, labels, strict=True)]
    levels = tuple(dict.fromkeys(filter(None, labels)))
    if len(levels) <= MAX_LEVELS:
        _note_alike(name, levels, reading)
    if levels == raw.levels:
        return raw
    codes = {level: code for code, level in enumerate(levels)}
    return Categories(np.array([*(codes.get(label, -1) for label in labels), -1], dtype=np.int32)[raw.codes], levels)
