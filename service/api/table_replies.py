"""Predictions as the lines of a table: the input's own columns, the answers, and each row's number in its file."""

import json
import re
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from kernelwright.core.arrays import Index, Mask
from kernelwright.core.data.table import Column
from kernelwright.core.model import Prediction
from kernelwright.core.report import Notice
from kernelwright.service.answer_columns import answer_columns, kept_name
from kernelwright.service.chunks import emptied

if TYPE_CHECKING:
    import polars as pl

JSON, CSV, ARROW = "application/json", "text/csv", "application/vnd.apache.arrow.stream"
PARQUET = "application/vnd.apache.parquet"
_MOST_NOTICES, _LONGEST_HEADER = 10, 3_500


@lru_cache(maxsize=64)
def preferred_type(accept: str, offered: tuple[str, ...] = (JSON, CSV, ARROW)) -> str:
    """The type with the highest quality in an Accept header; the first among equals; by default the first offered."""
    qualities = {}
    for entry in accept.lower().split(","):
        quality = re.search(r";\s*q=([01](\.\d*)?)", entry)
        if (name := entry.partition(";")[0].strip()) in (*offered, "*/*"):
            qualities[name] = (float(quality[1]) if quality else 1.0, name != "*/*")
    best = max(qualities, key=qualities.__getitem__, default="*/*")
    return best if best in offered and qualities[best][0] else offered[0]


def table_headers(ref: str, notices: list[Notice] | None) -> dict[str, str]:
    """Proxies refuse a reply whose headers pass a few kB."""
    shown = [{"code": notice.code, "detail": notice.detail[:250]} for notice in (notices or [])[:_MOST_NOTICES]]
    while len(text := json.dumps(shown)) > _LONGEST_HEADER:
        shown.pop()
    return {"Kernelwright-Model": ref} | ({"Kernelwright-Notices": text} if notices else {})


def _blanked(found: Prediction, blank: Mask) -> Prediction:
    flags = {flag: rows[~blank[rows]] for flag, rows in found.flags.items()} | {"not_data": np.flatnonzero(blank)}
    return replace(
        emptied(replace(found, targets=None), blank),
        flags={flag: rows for flag, rows in flags.items() if len(rows)},
        targets=found.targets and {name: _blanked(own, blank) for name, own in found.targets.items()},
    )


@dataclass(frozen=True)
class Lines:
    """What a reply says of its rows beside their answers. A method's `start` is the row at which `found` begins."""

    kept: "dict[str, pl.Series]" = field(default_factory=dict)
    first_row: int | None = None
    """Its number in the file. The others follow without a gap."""
    not_data: Index | None = None

    def blanked(self, found: Prediction, start: int = 0) -> Prediction:
        """Subtotals and the like get no answer, even from a model that could fill their gaps."""
        if self.not_data is None:
            return found
        return _blanked(found, np.isin(np.arange(start, start + len(found.predictions)), self.not_data))

    def columns(self, found: Prediction, start: int = 0) -> "dict[str, Column | pl.Series]":
        """For `tables.writing`."""
        import polars as pl  # It is slow to import.

        count, kept = len(found.predictions), dict[str, Column | pl.Series]()
        own: dict[str, Column | pl.Series] = {**answer_columns(found)}
        if self.first_row is not None:
            own["row"] = pl.int_range(self.first_row + start, self.first_row + start + count, eager=True)
        for name, cells in self.kept.items():
            kept[kept_name(name, self.kept, own)] = cells.slice(start, count)
        return kept | own
