"""Reads a table from a file, whose format is known by its first bytes."""

import re
from dataclasses import dataclass

from kernelwright.core.data.table import Table
from kernelwright.core.errors import InputError
from kernelwright.core.report import Notice
from kernelwright.service.tables.reading.options import Reading, ReadOptions

__all__ = ["FileTable", "ReadOptions", "read_file"]

_OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook. Save it as xlsx, with no password",
    rb"\x1f\x8b|\x28\xb5\x2f\xfd|BZh[1-9]1AY|\xfd7zXZ": "compressed. Unpack it first",
    rb"%PDF-|\x89PNG|\xff\xd8\xff": "a document or a picture. Send the table itself",
    rb"(?i)\s*<(!doctype|html|\?xml|table)": "a web page or XML. Send the table itself",
    rb'\s*(\{|\[\s*[{\[])\s*"': 'JSON. Send that as the request itself, in the form {"data": ...}',
}


@dataclass(frozen=True)
class FileTable:
    table: Table
    notices: list[Notice]
    """Whatever was left out, or read as something that it does not plainly say."""


def read_file(body: bytes, options: ReadOptions, *, max_rows: int, max_columns: int, max_bytes: int) -> FileTable:
    """Reads CSV, TSV, xlsx, Parquet or Arrow. `max_bytes` limits what the file may expand to."""
    # Imported here so that polars does not slow the service's start.
    from kernelwright.service.tables.reading import columnar, delimited, totals, workbook

    for signature, what in _OTHER_FORMATS.items():
        if re.match(signature, body[:100]):
            raise InputError(f"The file is {what}. CSV, TSV, xlsx, Parquet and Arrow can be read.")
    readers = {
        rb"PK\x03\x04": workbook.read_workbook,
        rb"PAR1[\0-\x08\x15-\x19]": columnar.read_parquet,
        rb"ARROW1\0|\xff\xff\xff\xff": columnar.read_arrow,
    }
    read = next((read for signature, read in readers.items() if re.match(signature, body)), delimited.read_delimited)
    reading = Reading(options, max_rows, max_columns, max_bytes)
    table = read(body, reading)
    totals.note_last_row(table, reading)
    return FileTable(table, reading.notices)
