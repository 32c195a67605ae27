"""What a workbook would expand to, found before its reader allocates anything."""

import io
import zipfile
import zlib

import polars as pl

from kernelwright.core.errors import BudgetError, InputError
from kernelwright.service.tables.reading.options import Reading

_TAG = r"<(?:[\w.-]+:)?"
_CELL_BYTES = 32
"""The reader keeps a dense rectangle of cells, from the first used one to the last."""


def _matches(xml: pl.Series, pattern: str) -> pl.Series:
    return xml.str.extract_all(pattern).explode().drop_nulls()


def _extent(xml: pl.Series) -> tuple[int, int]:
    """The last row and column that hold a value. A row or cell with no address follows the one before it."""
    tag = pl.col("tag")
    address = tag.str.extract(r"""\sr\s*=\s*["']([^"']*)""").str.to_uppercase()
    tags = _matches(xml, rf"{_TAG}(?:row|c)(?:[\s/][^>]*)?>").to_frame("tag")
    tags = tags.select(
        is_row=tag.str.contains(rf"^{_TAG}row"),
        used=~tag.str.ends_with("/>"),
        address=address,
    ).with_columns(
        row=pl.col("address").str.extract("([0-9]+)").cast(pl.Float64),
        letters=pl.col("address").str.extract("([A-Z]+)"),
    )
    cells = tags.filter(~pl.col("is_row") & pl.col("used"))
    letters = max(cells["letters"].drop_nulls().unique(), key=lambda text: (len(text), text), default="")
    width = sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters[:8])))
    if not cells["address"].has_nulls():
        return int(min(cells.select(pl.col("row").max().fill_null(0)).item(), 1e18)), width
    height = tags.select(pl.col("row").max().fill_null(0) + (pl.col("is_row") & pl.col("row").is_null()).sum()).item()
    widest = tags.select(pl.col("is_row").cum_sum().rle().struct.field("len").max()).item()
    return int(min(height, 1e18)), width + widest


def _shared_bytes(xml: pl.Series, lengths: pl.Series) -> int:
    """A text is stored once in the file, and once for each use in memory."""
    uses = _matches(xml, rf"""t\s*=\s*["']s["'][^>]*>\s*{_TAG}v[^>]*>\s*[0-9]+""").str.extract("([0-9]+)$")
    positions = uses.cast(pl.Int64, strict=False).drop_nulls()
    return int(lengths.gather(positions.filter(positions < len(lengths))).sum())


def check_workbook(body: bytes, reading: Reading) -> None:
    try:
        with zipfile.ZipFile(io.BytesIO(body)) as archive:
            members = archive.infolist()
            if not any(member.filename.lower() == "xl/workbook.xml" for member in members):
                raise InputError(
                    "The file is a zip archive, but no xlsx workbook. Unpack it, or save it as xlsx or CSV."
                )
            size = sum(member.file_size for member in members)
            reading.require_bytes(size)

            def text(member: zipfile.ZipInfo) -> pl.Series:
                with archive.open(member) as file:  # Fails its checksum if it holds more than it declares.
                    return pl.Series([file.read(member.file_size + 1).decode(errors="replace")])

            lengths = pl.Series(dtype=pl.Int64)
            for member in sorted(members, key=lambda member: member.filename.lower() != "xl/sharedstrings.xml"):
                xml = text(member)
                if member.filename.lower() == "xl/sharedstrings.xml":
                    lengths = xml.str.replace_all(rf"{_TAG}si\b", "\0").str.split("\0").explode()[1:]
                    lengths = lengths.str.len_bytes().cast(pl.Int64)
                elif xml.str.contains(rf"{_TAG}sheetData").item():
                    height, width = _extent(xml)
                    size += _shared_bytes(xml, lengths)
                    if _CELL_BYTES * height * width > reading.max_bytes:
                        raise BudgetError(
                            f"A sheet spans {height:,} rows and {width:,} columns, which would expand past the limit "
                            f"of {reading.max_bytes:,} bytes. Delete any stray cells, or save the table as CSV."
                        )
                    reading.require_bytes(size := size + 16 * height * width)
                    if xml.str.contains(r'<c r="\w+"( s="\d+")?><f>[^<]*</f>(<v ?/>|<v></v>)?</c>').item():
                        reading.note(
                            "uncalculated_formulas",
                            "Some formulas have no saved result, and count as missing. "
                            "Open the workbook in a spreadsheet and save it to calculate them.",
                        )
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OSError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError("The workbook is cut short or damaged. Send it again, or save it as CSV.") from error
