import io
import zipfile
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from kernelwright.core.data.table import as_column
from kernelwright.core.errors import BudgetError, InputError
from kernelwright.service.tables.writing import write_arrow, write_csv
from tests.service.files.helpers import read, workbook

ROWS = [
    ["day", "x", "city", "open"],
    [date(2026, 1, 3), 1 / 3, "Köln", True],
    [date(2026, 2, 5), 1.2345e-12, "Bern", False],
]
EXPECTED = {
    "day": [datetime(2026, 1, 3), datetime(2026, 2, 5)],
    "x": [1 / 3, 1.2345e-12],
    "city": ["Köln", "Bern"],
    "open": ["true", "false"],
}
WRITERS = {
    "parquet": lambda frame, file: frame.write_parquet(file),
    "arrow file": lambda frame, file: frame.write_ipc(file, compression="zstd"),
    "arrow stream": lambda frame, file: frame.write_ipc_stream(file, compression="lz4"),
}


def saved(frame, kind):
    file = io.BytesIO()
    WRITERS[kind](frame, file)
    return file.getvalue()


@pytest.mark.parametrize(
    "body",
    [
        workbook({"Data": ROWS}),
        workbook({"Data": ROWS}, date_1904=True),
        workbook({"Data": [["Sales"], [], *([None, *row] for row in ROWS), [None, "Total", 0.4]]}),
        workbook({"Notes": [["Read me"], ["Ask the office"]], "Data": ROWS, "Empty": []}),
        workbook({"Data": ROWS, "Lists": ROWS}, lambda book: book.worksheets()[1].hide()),
        workbook({"Data": [ROWS[0], *([str(cell) for cell in row] for row in ROWS[1:])]}),
        workbook(
            {"Data": ROWS},
            lambda book: book.worksheets()[0].write_blank("XFD1048576", "", book.add_format({"bold": True})),
        ),
    ],
    ids=["clean", "1904", "title and total", "notes", "hidden sheet", "all text", "far formatting"],
)
def test_a_saved_workbook_equals_the_clean_one(body):
    assert read(body)[0] == EXPECTED


def test_two_sheets_with_data_need_a_choice():
    body = workbook({"Old": [["a"], [1], [2]], "New": ROWS})
    with pytest.raises(InputError, match=r"'Old', 'New'.*sheet="):
        read(body)
    assert read(body, sheet="new")[0] == EXPECTED
    with pytest.raises(InputError, match="Did you mean 'New'"):
        read(body, sheet="Neww")


def test_stored_numbers_are_never_respelled():
    columns, _ = read(workbook({"Data": [["a", "b", "c"], [1.234, "1.234", 1.234], [2.345, "2,5", "2,5"]]}))
    assert columns == {"a": [1.234, 2.345], "b": [1234, 2.5], "c": ["1.2340", "2,5"]}


def test_formulas_without_results_are_reported():
    body = workbook({"Data": ROWS}, lambda book: book.worksheets()[0].write_formula("B3", "=1+1", None, ""))
    columns, notices = read(body)
    assert columns["x"] == [1 / 3, None]
    assert "uncalculated_formulas" in notices


@pytest.mark.parametrize(
    "body",
    [
        workbook({"Data": ROWS}, lambda book: book.worksheets()[0].write("Z100000", 1)),
        workbook({"Data": [["a"], *[["x" * 30_000]] * 100]}),
        workbook({"Data": [["a"], *([f"{row}" + "x" * 30_000] for row in range(100))]}),
    ],
    ids=["far cell", "shared text", "compressed text"],
)
def test_a_workbook_is_refused_before_it_expands(body, monkeypatch):
    monkeypatch.delattr("fastexcel.read_excel")
    assert len(body) < 50_000
    with pytest.raises(BudgetError, match="expand"):
        read(body, max_bytes=1_000_000)


def test_another_zip_is_no_workbook():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("table.csv", "a\n1\n")
    with pytest.raises(InputError, match="Unpack it"):
        read(file.getvalue())


@pytest.mark.parametrize("kind", WRITERS)
def test_typed_columns(kind):
    frame = pl.DataFrame(ROWS[1:], schema=ROWS[0], orient="row").with_columns(
        pl.col("city").cast(pl.Categorical),
        zoned=pl.lit(datetime(2026, 6, 1, 12, tzinfo=UTC)).dt.convert_time_zone("Asia/Tokyo"),
        text_date=pl.lit("2026-06-01"),
        price=Decimal("1.25"),
        wait=timedelta(minutes=1),
        id=2**53 + 1,
        tags=[1, 2],
        __index_level_0__=5,
    )
    columns, notices = read(saved(frame, kind))
    extra = {"zoned": datetime(2026, 6, 1, 12), "text_date": datetime(2026, 6, 1), "price": 1.25, "wait": 60}
    assert columns == EXPECTED | {name: [value] * 2 for name, value in (extra | {"id": str(2**53 + 1)}).items()}
    assert set(notices) == {"dates_read", "numbers_read", "kept_as_text", "column_left_out", "row_index"}


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("frame", [pl.DataFrame({"a": np.zeros(200_000)}), pl.DataFrame({"a": ["x" * 2_000_000]})])
def test_a_columnar_file_is_refused_before_it_expands(kind, frame, monkeypatch):
    body = saved(frame, kind)
    assert len(body) < 50_000
    for reader in ("read_ipc", "read_ipc_stream"):
        monkeypatch.delattr(pl, reader)
    monkeypatch.delattr("kernelwright.service.tables.reading.columnar._columns")
    with pytest.raises(BudgetError, match="expand"):
        read(body, max_rows=10**6, max_bytes=1_000_000)


@pytest.mark.parametrize("kind", WRITERS)
def test_a_label_counts_once_for_each_row(kind):
    body = saved(pl.DataFrame({"a": pl.Series(["x" * 10_000] * 200, dtype=pl.Categorical)}), kind)
    with pytest.raises(BudgetError, match="expand"):
        read(body, max_bytes=1_000_000)


@pytest.mark.parametrize("kind", [*WRITERS, "xlsx"])
@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_a_truncated_file_is_refused(kind, share):
    body = workbook({"Data": ROWS}) if kind == "xlsx" else saved(pl.DataFrame({"a": np.arange(500.0)}), kind)
    with pytest.raises(InputError, match="cut short"):
        read(body[: int(share * len(body))])


@pytest.mark.parametrize("write", [write_csv, write_arrow])
def test_a_reply_reads_back(write):
    expected = {"at": [datetime(2026, 1, 2, 3, 4, 5, 6), None], "^y$": [-0.1, None], "^z$": ['a,"b"', "-1"]}
    table = {name: as_column(values) for name, values in expected.items() if name != "at"}
    assert read(write(table | {"at": np.array(expected["at"], dtype="datetime64[us]")}))[0] == expected


def test_text_in_a_csv_reply_stays_text():
    table = {"=name": as_column(["=1+1", "@a", " +b", "-2+3", "a;=b", "-1", "plain"])}
    assert write_csv(table).decode().split("\n") == [
        "'=name",
        "'=1+1",
        "'@a",
        "' +b",
        "'-2+3",
        "a;'=b",
        "-1",
        "plain",
        "",
    ]


def test_an_index_of_dates_that_pandas_saved_is_kept():
    file = io.BytesIO()
    columns = {"y": [1.0], "__index_level_0__": [datetime(2026, 1, 2)]}
    pl.DataFrame(columns).write_parquet(file)
    assert read(file.getvalue())[0] == columns
