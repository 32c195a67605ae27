"""Reads a table from a file, whose format is known by its first bytes."""

import re

from kernelwright.core.errors import InputError
from kernelwright.service.tables.reading.options import LIST, FileTable, Reading, ReadOptions, Wanted, named

__all__ = ["LIST", "FileTable", "ReadOptions", "Reading", "Wanted", "named", "read_file"]

_OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook. Save it as xlsx, with no password",
    rb"\x1f\x8b|\x28\xb5\x2f\xfd|BZh[1-9]1AY|\xfd7zXZ": "compressed. Unpack it first",
    rb"%PDF-|\x89PNG|\xff\xd8\xff": "a document or a picture. Send the table itself",
    rb"(?i)\s*<(!doctype|html|\?xml|table)": "a web page or XML. Send the table itself",
    rb'\s*(\{|\[\s*[{\[])\s*"': 'JSON. Send that as the request itself, in the form {"data": ...}',
}


def read_file(body: bytes, reading: Reading) -> FileTable:
    """Reads CSV, TSV, xlsx, Parquet or Arrow."""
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
    found = read(body, reading)
    if not reading.every_row:
        totals.note_last_row(found.table, reading)
    return found
