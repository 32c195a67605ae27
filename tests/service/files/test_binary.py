import io
import zipfile
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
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
def test_a_workbook_is_refused_if_it_expands_too_far(body):
    assert len(body) < 50_000
    with pytest.raises(BudgetError, match="expand"):
        read(body, max_bytes=1_000_000)


def test_a_merged_cell_holds_for_all_its_rows():
    def merge(book):
        sheet = book.worksheets()[0]
        for cells, value in {"B2:D2": "Yields", "B4:B6": "north", "B7:B8": "south", "C5:C6": 2.5}.items():
            sheet.merge_range(cells, value)

    rows = [[], [], [None, "plot", "dose", "y"], *([None, None, row, row] for row in range(5))]
    assert read(workbook({"Data": rows}, merge))[0] == {
        "plot": ["north"] * 3 + ["south"] * 2,
        "dose": [0, 2.5, 2.5, 3, 4],
        "y": [0, 1, 2, 3, 4],
    }


def test_durations_are_seconds_and_early_dates_are_dates():
    def write(book):
        for column, (spelling, days) in enumerate({"[h]:mm": [0.25, 1.5], "yyyy-mm-dd": [-18_261, 367]}.items()):
            book.worksheets()[0].write_column(1, column, days, book.add_format({"num_format": spelling}))

    columns, notices = read(workbook({"Data": [["wait", "day"]]}, write))
    assert columns == {"wait": [6 * 3600, 36 * 3600], "day": [datetime(1850, 1, 1), datetime(1901, 1, 1)]}
    assert "seconds" in notices["numbers_read"]


@pytest.mark.parametrize("error", ["#SPILL!", "#CALC!", "#N/A"])
def test_an_error_cell_is_a_gap(error):
    body = workbook({"Data": ROWS}, lambda book: book.worksheets()[0].write_formula("B2", "=A1", None, "#REF!"))
    with zipfile.ZipFile(io.BytesIO(body)) as source, zipfile.ZipFile(file := io.BytesIO(), "w") as edited:
        for name in source.namelist():
            edited.writestr(name, source.read(name).replace(b"#REF!", error.encode()))
    assert read(file.getvalue()) == (EXPECTED | {"x": [None, 1.2345e-12]}, {})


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


def of_pandas(values, name, metadata):
    """As pandas marks a column of one of its own types."""
    return values, {"ARROW:extension:name": f"pandas.{name}", "ARROW:extension:metadata": metadata}


NOON = [datetime(2026, 6, 1, 12, tzinfo=UTC), None]
INTERVALS = pa.array([{"left": 0, "right": 1}, None])
COLUMNS = {
    **{
        zone: (pa.array(NOON).cast(pa.timestamp("ms", zone)), [datetime(2026, 6, 1, 12), None])
        for zone in ("+05:30", "Z")
    },
    "months": (of_pandas(pa.array([673, None]), "period", '{"freq": "M"}'), [datetime(2026, 2, 1), None]),
    "quarters": (
        of_pandas(pa.array([225, -1]), "period", '{"freq": "Q-DEC"}'),
        [datetime(2026, 4, 1), datetime(1969, 10, 1)],
    ),
    "weeks": (of_pandas(pa.array([1, 2]), "period", '{"freq": "W-SUN"}'), "column_left_out"),
    "intervals": (of_pandas(INTERVALS, "interval", '{"closed": "right"}'), "column_left_out"),
    "cut": (of_pandas(pa.DictionaryArray.from_arrays([0, 0], INTERVALS[:1]), "interval", "{}"), "column_left_out"),
    "list views": (pa.array([[1], []], pa.list_view(pa.int8())), "column_left_out"),
    "wide decimals": (pa.array([Decimal("0.1"), Decimal("-1e-9")], pa.decimal256(60, 30)), [0.1, -1e-9]),
    "decimal ids": (pa.array([Decimal(2**53), Decimal(2**53 + 1)], pa.decimal128(38, 9)), [str(2**53), str(2**53 + 1)]),
    "whole decimals": (pa.array([Decimal(10), Decimal(0)], pa.decimal128(38, 9)), [10, 0]),
    "nanoseconds": (pa.array([250, None], pa.duration("ns")), [2.5e-7, None]),
    "times": (pa.array([1500, None], pa.time32("ms")), [1.5, None]),
    "coded integers": (pa.array([10, None]).dictionary_encode(), ["10", None]),
    "half floats": (pa.array(np.array([1.5, 2], np.float16)), [1.5, 2]),
    "nothing": (pa.nulls(2), [None, None]),
    "runs": (pa.RunEndEncodedArray.from_arrays([2], [1.5]), [1.5, 1.5]),
    "__index_level_1__": (pa.array([4, 5]), "row_index"),
}


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        (name, kind)
        for name in COLUMNS
        for kind in ("arrow", "parquet")
        if kind == "arrow" or name not in ("cut", "runs")
    ],
)
def test_any_valid_column_is_read_or_left_out(name, kind):
    stored, expected = COLUMNS[name]
    values, metadata = stored if isinstance(stored, tuple) else (stored, None)
    schema = pa.schema([pa.field(name, values.type, metadata=metadata), ("y", pa.float64())])
    with (pa.ipc.new_file if kind == "arrow" else pq.ParquetWriter)(file := io.BytesIO(), schema) as writer:
        for _ in range(2):
            writer.write_table(pa.table([values, [1.0, 2.0]], schema))
    columns, notices = read(file.getvalue())
    if isinstance(expected, str):
        assert (list(columns), list(notices)) == (["y"], [expected])
    else:
        assert columns == {name: expected * 2, "y": [1, 2] * 2}


@pytest.mark.parametrize("kind", WRITERS)
def test_parameters_apply_to_typed_columns(kind):
    frame = pl.DataFrame({"zip": [1234, -99], "n": ["007", "M"], "y": pl.Series([-99.99, 2], dtype=pl.Float32)})
    columns, _ = read(saved(frame, kind), text="zip", numbers="n", missing="-99,M,-99.99")
    assert columns == {"zip": ["1234", None], "n": [7, None], "y": [None, 2]}


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("frame", [pl.DataFrame({"a": np.zeros(200_000)}), pl.DataFrame({"a": ["x" * 2_000_000]})])
def test_a_columnar_file_is_refused_if_it_expands_too_far(kind, frame):
    body = saved(frame, kind)
    assert len(body) < 50_000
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


@pytest.mark.parametrize("kind", [*WRITERS, "xlsx"])
def test_a_file_with_a_wrong_byte_is_read_or_refused(kind):
    body = workbook({"Data": ROWS}) if kind == "xlsx" else saved(pl.DataFrame(ROWS[1:], ROWS[0], orient="row"), kind)
    outcomes = set()
    for at in range(8, len(body), len(body) // 150):
        try:
            outcomes.add(type(read(body[:at] + b"\x7f" + body[at + 1 :])))
        except InputError:
            outcomes.add(InputError)
    assert outcomes == {tuple, InputError}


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
