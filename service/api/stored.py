"""A table that a request names by a dataset's id, or by a list of them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import msgspec
from msgspec import Raw

from kernelwright.core.data.joining import join_tables
from kernelwright.core.data.table import ColumnType, Table
from kernelwright.core.errors import InputError, quoted
from kernelwright.service.errors import NotFound
from kernelwright.service.parts import Service
from kernelwright.service.store.blobs import Blob
from kernelwright.service.store.datasets import Dataset, Datasets
from kernelwright.service.store.table_files import Joined
from kernelwright.service.summary import SUMMARY
from kernelwright.service.tables.json_tables import opening

MOST_PARTS = 1_000
_IDS = re.compile(rb'(\[\s*)?"')
_PLURALS: dict[ColumnType, str] = {"number": "numbers", "date": "dates", "category": "labels"}


def names_datasets(text: Raw | None) -> bool:
    return text is not None and _IDS.match(text) is not None


@dataclass(frozen=True)
class Stored:
    parts: list[Dataset]
    role: str = "data"
    listed: bool = False

    @cached_property
    def _summaries(self) -> list[tuple[int, dict[str, ColumnType | None]]]:
        """Each part's rows and types. A column with no value has no type."""
        each = [SUMMARY.validate_json(part.summary) for part in self.parts]
        return [(own.rows, {c.name: c.type if c.missing < own.rows else None for c in own.columns}) for own in each]

    @property
    def rows(self) -> int:
        return sum(rows for rows, _ in self._summaries)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for _, types in self._summaries for name in types))

    @property
    def size(self) -> int:
        return sum(part.blob.size for part in self.parts)

    @property
    def source(self) -> Blob | Joined:
        return Joined([part.blob for part in self.parts]) if self.listed else self.parts[0].blob

    def _named(self, position: int) -> str:
        return f"part {position + 1} (dataset {self.parts[position].id})"

    def check(self, used: Iterable[str]) -> None:
        """Refuse parts that disagree on one of these columns. The core forgives case and outer spaces in a name."""
        wanted = {name.strip().casefold() for name in used}
        for name in (name for name in self.names if name.strip().casefold() in wanted):
            first: dict[ColumnType, int] = {}
            for position, (_, types) in enumerate(self._summaries):
                if name not in types:
                    raise InputError(
                        f"{self.role}: {self._named(position)} has no column {quoted(name)}, which another part has. "
                        "Every part needs each column that is used, under the same name."
                    )
                if kind := types[name]:
                    first.setdefault(kind, position)
            if len(first) > 1:
                one, other, *_ = (f"{_PLURALS[kind]} in {self._named(position)}" for kind, position in first.items())
                raise InputError(
                    f"{self.role}: the column {quoted(name)} holds {other}, but {one}. "
                    "Upload one of them again, with `text` or `numbers` to set the column's type."
                )

    def read(self, datasets: Datasets) -> Table:
        return join_tables(map(datasets.table, self.parts)) if self.listed else datasets.table(self.parts[0])


def find_stored(service: Service, text: Raw, role: str, whole: bool = True) -> Stored:
    """A list that is to be read `whole` has the limits of one table."""
    listed = opening(text) == "["
    try:
        ids = msgspec.json.decode(text, type=list[str]) if listed else [msgspec.json.decode(text, type=str)]
    except msgspec.ValidationError:
        raise InputError(f"{role} starts as a list of datasets' ids, so each entry must be one, as text.") from None
    if len(ids) > MOST_PARTS:
        raise InputError(f"{role} lists {len(ids):,} datasets, and the limit is {MOST_PARTS:,}.")
    try:
        stored = Stored([service.store.datasets.get(each) for each in ids], role, listed)
    except NotFound as error:
        form = "lists text" if listed else "is text"
        raise InputError(f"{role} {form}, which stands for a dataset's id. {error}") from None
    if listed and whole:
        service.settings.check_table(stored.rows, len(stored.names))
    return stored
