"""What a reader is told, and what it has to say."""

import csv
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, ConfigDict, Field

from kernelwright.core.data.features import find_name
from kernelwright.core.data.table import ColumnType
from kernelwright.core.errors import BudgetError, InputError, listed
from kernelwright.core.report import Notice
from kernelwright.service.row_numbers import NumberedTable
from kernelwright.service.settings import Settings, variable

if TYPE_CHECKING:
    import polars as pl

Mark = Literal["point", "comma"]
DateOrder = Literal["dmy", "mdy", "ymd"]
MAX_NOTICES = 50
LIST = r"^[^\r\n]*$"


class ReadOptions(BaseModel):
    """Settles what a file leaves open. Each is found from the file unless a refusal asks for it."""

    model_config = ConfigDict(frozen=True)

    delimiter: Literal["comma", "semicolon", "tab", "pipe", "space"] | None = Field(
        default=None, description="What separates the cells of a text file."
    )
    decimal: Mark | None = Field(default=None, description="The decimal mark: `1,234` is 1234 with `point`.")
    dates: DateOrder | None = Field(default=None, description="The order of day, month and year in `03/04/2026`.")
    sheet: str | None = Field(default=None, max_length=100, description="The name of the workbook's sheet to read.")
    header_row: int | None = Field(
        default=None, ge=0, le=10_000, description="The row of column names, from 1; 0 if there is none."
    )
    encoding: str | None = Field(
        default=None,
        pattern=r"^[\w-]{2,30}$",
        description="The encoding of a text file that is not UTF-8, UTF-16 or cp1252, such as `shift_jis`.",
    )
    text: str = Field(default="", pattern=LIST, max_length=10_000, description="Columns of labels, as `zip,size`.")
    numbers: str = Field(default="", pattern=LIST, max_length=10_000, description="Columns of numbers, such as `007`.")
    missing: str = Field(default="", pattern=LIST, max_length=1000, description="More marks for a gap, as `-999,M`.")


def _entries(text: str) -> list[str]:
    return [entry.strip() for entry in next(csv.reader([text], skipinitialspace=True)) if entry.strip()]


def named(text: str, names: Collection[str], parameter: str) -> list[str]:
    """The columns that a parameter lists, as a row of CSV would. `*` is all of them."""
    if text == "*":
        return list(names)
    table = dict.fromkeys(names, ())
    return [find_name(table, name, parameter) for name in ([text] if text and text in table else _entries(text))]


def require_distinct(names: Collection[str], place: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"{place} names more than one column {listed(repeated)}. Give each its own name.")


@dataclass(frozen=True)
class Wanted:
    """What a column is to be read as."""

    type: ColumnType
    levels: tuple[str, ...] = ()


@dataclass(frozen=True)
class FileTable:
    table: NumberedTable
    notices: list[Notice]
    """Whatever was left out, or read as something that it does not plainly say."""
    kept: "dict[str, pl.Series]" = field(default_factory=dict)
    """The columns to copy to a reply, as they were written."""
    not_data: list[int] = field(default_factory=list)
    """Rows such as subtotals, which hold no values and are there so that no later row shifts."""


@dataclass(frozen=True)
class Reading:
    """The reading of one file."""

    options: ReadOptions
    settings: Settings
    model: Mapping[str, Wanted] = field(default_factory=dict)
    """The columns of the model that the file is for."""
    every_row: bool = False
    """Whether rows amid the data that are not data keep their places."""
    keep: str = ""
    notices: list[Notice] = field(default_factory=list)

    @cached_property
    def markers(self) -> list[str]:
        return _entries(self.options.missing)

    def wanted(self, names: Collection[str]) -> dict[str, Wanted]:
        """The file's columns whose types are known beforehand."""
        folded = {name.strip().casefold(): wanted for name, wanted in self.model.items()}
        known = {name: self.model.get(name) or folded.get(name.strip().casefold()) for name in names}
        return (
            dict.fromkeys(named(self.options.numbers, names, "numbers"), Wanted("number"))
            | dict.fromkeys(named(self.options.text, names, "text"), Wanted("category"))
            | {name: wanted for name, wanted in known.items() if wanted}
        )

    def note(self, code: str, detail: str) -> None:
        if len(self.notices) < MAX_NOTICES:
            self.notices.append(Notice(code, detail))
        elif len(self.notices) == MAX_NOTICES:
            self.notices.append(Notice("more_notices", f"Only the first {MAX_NOTICES} notices are listed."))

    @property
    def max_bytes(self) -> int:
        return min(4 * self.settings.max_body, self.settings.memory // 2)

    def too_large(self) -> BudgetError:
        limit = f"{self.max_bytes:,} bytes (four times {variable('max_body')}, or half of {variable('memory')})"
        return BudgetError(f"The file would expand past the limit of {limit}. Send less, or delete any stray cells.")

    def require_bytes(self, size: int) -> None:
        if size > self.max_bytes:
            raise self.too_large()
