"""What a reader is told, and what it has to say."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from kernelwright.core.errors import BudgetError
from kernelwright.core.report import Notice

Mark = Literal["point", "comma"]
DateOrder = Literal["dmy", "mdy", "ymd"]
MAX_HEADER_ROW = 100
MAX_NOTICES = 50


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
        default=None, ge=0, le=MAX_HEADER_ROW, description="The row of column names, from 1; 0 if there is none."
    )
    encoding: str | None = Field(
        default=None,
        pattern=r"^[\w-]{2,30}$",
        description="The encoding of a text file that is not UTF-8, UTF-16 or cp1252, such as `shift_jis`.",
    )


@dataclass(frozen=True)
class Reading:
    """The reading of one file."""

    options: ReadOptions
    max_rows: int
    max_columns: int
    max_bytes: int
    notices: list[Notice] = field(default_factory=list)

    def note(self, code: str, detail: str) -> None:
        if len(self.notices) < MAX_NOTICES:
            self.notices.append(Notice(code, detail))
        elif len(self.notices) == MAX_NOTICES:
            self.notices.append(Notice("more_notices", f"Only the first {MAX_NOTICES} notices are listed."))

    def require_bytes(self, size: int) -> None:
        if size > self.max_bytes:
            raise BudgetError(
                f"The file would expand to {size:,} bytes, past the limit of {self.max_bytes:,}. "
                "Send fewer rows or columns."
            )

    def require_shape(self, rows: int, columns: int) -> None:
        for count, limit, what in ((rows, self.max_rows, "rows"), (columns, self.max_columns, "columns")):
            if count > limit:
                raise BudgetError(f"The file has {count:,} {what}, past the limit of {limit:,}. Send fewer {what}.")
        self.require_bytes(8 * rows * columns)
