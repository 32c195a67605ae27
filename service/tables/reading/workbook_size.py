"""What a workbook would expand to, found before its reader allocates anything."""

import io
import zipfile
import zlib

import polars as pl

from kernelwright.core.errors import BudgetError, InputError
from kernelwright.service.tables.reading.options import Reading

_TAG = r"<(?:[\w.-]+:)?"
_SHARED_TEXTS = "xl/sharedstrings.xml"
_UNCALCULATED = r'(?:<c r="[A-Z0-9]+"| s="[0-9]+")><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>'
_CELL_BYTES = 32
"""The reader keeps a dense rectangle of cells, from the first used one to the last."""


def _matches(xml: pl.Series, pattern: str) -> pl.Series:
    return xml.str.extract_all(pattern).explode().drop_nulls()


def _is_small(xml: pl.Series, cells: int, most: int) -> bool:
    """Whether all its addresses are too short to span `most` cells: a tenth of the time that `_extent` takes."""
    for letters, width in (1, 26), (2, 702):
        if (digits := len(str(most // width)) - 1) < 1:
            break
        usual = rf'<c r="[A-Z]{{1,{letters}}}[0-9]{{1,{digits}}}"(?: [st]="[0-9A-Za-z]*")*/?>'
        if xml.str.count_matches(usual).item() == cells:
            return True
    return False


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


def _sheet_bytes(xml: pl.Series, lengths: pl.Series, reading: Reading) -> int:
    """`lengths` are those of the shared texts."""
    cells: int = xml.str.count_matches(rf"{_TAG}c[\s/>]").item()
    if not _is_small(xml, cells, reading.max_bytes // _CELL_BYTES):
        height, width = _extent(xml)
        if _CELL_BYTES * (cells := height * width) > reading.max_bytes:
            raise BudgetError(
                f"A sheet spans {height:,} rows and {width:,} columns, which would expand past the limit "
                f"of {reading.max_bytes:,} bytes. Delete any stray cells, or save the table as CSV."
            )
    if xml.str.contains(_UNCALCULATED).item():
        reading.note(
            "uncalculated_formulas",
            "Some formulas have no saved result, and count as missing. "
            "Open the workbook in a spreadsheet and save it to calculate them.",
        )
    return 16 * cells + (_shared_bytes(xml, lengths) if (lengths > _CELL_BYTES).any() else 0)


def _check_archive(archive: zipfile.ZipFile, reading: Reading) -> None:
    members = sorted(archive.infolist(), key=lambda member: member.filename.lower() != _SHARED_TEXTS)
    if not any(member.filename.lower() == "xl/workbook.xml" for member in members):
        raise InputError("The file is a zip archive, but no xlsx workbook. Unpack it, or save it as xlsx or CSV.")
    reading.require_bytes(size := sum(member.file_size for member in members))
    lengths = pl.Series(dtype=pl.Int64)
    for member in members:
        with archive.open(member) as file:  # Fails its checksum if it holds more than it declares.
            xml = pl.Series([file.read(member.file_size + 1).decode(errors="replace")])
        if member.filename.lower() == _SHARED_TEXTS:
            texts = xml.str.replace_all(rf"{_TAG}si\b", "\0").str.split("\0").explode()[1:]
            lengths = texts.str.len_bytes().cast(pl.Int64)
        elif xml.str.contains(rf"{_TAG}sheetData").item():
            reading.require_bytes(size := size + _sheet_bytes(xml, lengths, reading))


def check_workbook(body: bytes, reading: Reading) -> None:
    try:
        with zipfile.ZipFile(io.BytesIO(body)) as archive:
            _check_archive(archive, reading)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OSError, ValueError) as error:
        raise InputError("The workbook is cut short or damaged. Send it again, or save it as CSV.") from error
