"""A sheet's first rows, and the table among them: the rows that split alike and agree in type."""

from collections import Counter
from functools import cache

import numpy as np

from kernelwright.service.tables.reading.cells import is_value
from kernelwright.service.tables.reading.labels import SPACES
from kernelwright.service.tables.reading.options import Reading

HEAD_ROWS = 250


class Head:
    """Each mask has a row per row and a column per column. A value is a number or a date."""

    def __init__(self, records: list[list[str]], reading: Reading, spaced: bool = False) -> None:
        self.spaced = spaced
        records = [record[: 2 * reading.settings.max_columns] for record in records]
        self.widths = np.array([len(record) for record in records], dtype=np.intp)
        shape = len(records), int(self.widths.max(initial=1))
        self.rows = [[cell.strip(SPACES) for cell in row] + [""] * (shape[1] - len(row)) for row in records]
        cells, kind = np.array(self.rows, dtype=object).ravel(), cache(is_value)
        kinds = np.array([None if cell in reading.markers else kind(cell) for cell in cells], dtype=np.float16)
        self.filled, self.values, self.labels = (mask.reshape(shape) for mask in (cells != "", kinds == 1, kinds == 0))
        self.comment = np.array([row[0].startswith("#") for row in self.rows], dtype=bool) & self.labels[:, 0]
        self.aside = self.comment | np.array(
            [row[0].endswith((":", "=")) or row[0][:1] == "`" or "=" in row[1:2] for row in self.rows], dtype=bool
        )
        """Comments and settings."""
        remarks = np.array([row[0].startswith(("# ", "##")) for row in self.rows], dtype=bool) & self.comment
        used = np.flatnonzero(self.filled.any(axis=1) & ~remarks)

        # The commonest pattern is the table's. Squares keep a long list of settings from outweighing a short table.
        patterns = [(int(self.widths[row]), self.labels[row].tobytes()) for row in used]
        weights: Counter[tuple[int, bytes]] = Counter()
        for pattern, count in zip(patterns, self.values[used].sum(axis=1), strict=True):
            weights[pattern] += count**2 + 0.01
        usual = max(weights, key=weights.__getitem__, default=(0, b""))
        self.width = usual[0]
        alike = used[self.widths[used] == self.width]
        start = used[patterns.index(usual)] if patterns else 0
        if 0 < patterns.count(usual) < 3:  # Perhaps only stray numbers among labels.
            start = min(start, alike[len(alike) // 2])
        self.run = alike[alike >= start]
        self.measured = self.values[self.run].sum(axis=0) >= np.maximum(1, self.labels[self.run].sum(axis=0))
        """The columns of values."""
        self.holds_numbers = bool((self.values[:, self.measured].sum(axis=0) > 1).any())
