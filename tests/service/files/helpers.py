import io

import xlsxwriter

from kernelwright.service.settings import Settings
from kernelwright.service.tables.files import read_file
from kernelwright.service.tables.frames import to_frame
from kernelwright.service.tables.reading.options import Reading, ReadOptions


def read(body, *, max_rows=100_000, max_columns=100, max_bytes=20_000_000, **options):
    """The file's columns as lists, and its notices by code."""
    body = body.encode() if isinstance(body, str) else body
    settings = Settings(max_rows=max_rows, max_columns=max_columns, max_body=max_bytes // 4)
    result = read_file(body, Reading(ReadOptions(**options), settings))
    return to_frame(result.table).to_dict(as_series=False), {notice.code: notice.detail for notice in result.notices}


def workbook(sheets, edit=None, **settings):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "yyyy-mm-dd", "in_memory": True, **settings}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for position, row in enumerate(rows):
                sheet.write_row(position, 0, row)
        if edit:
            edit(book)
    return file.getvalue()


def parquet(frame):
    file = io.BytesIO()
    frame.write_parquet(file)
    return file.getvalue()
