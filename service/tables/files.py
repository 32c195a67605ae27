"""Reads a table from a file, whose format is known by its first bytes."""

import re

from kernelwright.core.errors import InputError
from kernelwright.service.capped import call_capped
from kernelwright.service.tables.reading.options import FileTable, Reading

_OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook. Save it as xlsx, with no password",
    rb"\x1f\x8b|\x28\xb5\x2f\xfd|BZh[1-9]1AY|\xfd7zXZ": "compressed. Unpack it first",
    rb"%PDF-": "a PDF document. Send the table itself",
    rb"(?s)\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|BM.{4}\0{4}|RIFF.{4}WEBP|\0{3}.ftyp": "a picture, not a table",
    rb"(?i)\s*<(!doctype|html|\?xml|table|svg)": "a web page or XML. Send the table itself",
    rb'\s*(\{|\[\s*[{\[])\s*"': 'JSON. Send that as the request itself, in the form {"data": ...}',
}
_COMPRESSED = {
    rb"PK\x03\x04": "workbook:read_workbook",
    rb"PAR1[\0-\x08\x15-\x19]": "columnar:read_parquet",
    rb"ARROW1\0|\xff\xff\xff\xff": "columnar:read_arrow",
}
"""These can expand to any size, so they are read under a cap on memory."""


def read_file(body: bytes, reading: Reading) -> FileTable:
    """Reads CSV, TSV, xlsx, Parquet or Arrow."""
    for signature, what in _OTHER_FORMATS.items():
        if re.match(signature, body[:100]):
            raise InputError(f"The file is {what}. CSV, TSV, xlsx, Parquet and Arrow can be read.")
    if reader := next((reader for signature, reader in _COMPRESSED.items() if re.match(signature, body)), None):
        try:
            found: FileTable = call_capped(f"{__package__}.reading.{reader}", reading.max_bytes, body, reading)
        except MemoryError:
            raise reading.too_large() from None
        return found
    from kernelwright.service.tables.reading.delimited import read_delimited  # polars is slow to import.

    return read_delimited(body, reading)
