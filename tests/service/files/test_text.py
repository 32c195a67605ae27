import re
import unicodedata
from datetime import datetime

import numpy as np
import pytest

from kernelwright.core.errors import BudgetError, InputError
from tests.service.files.helpers import read

CLEAN = "day,sales,city\n2026-01-23,1234.5,Zürich\n2026-02-05,-0.25,Bern\n2026-03-07,,Bern\n2026-04-09,7,Köln\n"
EXPECTED = {
    "day": [datetime(2026, 1, 23), datetime(2026, 2, 5), datetime(2026, 3, 7), datetime(2026, 4, 9)],
    "sales": [1234.5, -0.25, None, 7],
    "city": ["Zürich", "Bern", "Bern", "Köln"],
}
HEADER, ROWS = CLEAN.split("\n", 1)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

SAVED = {
    "clean": (CLEAN, set()),
    "space before the first quote": (CLEAN.replace("2026-03-07", ' "2026-03-07"'), set()),
    "semicolons": (CLEAN.replace(",", ";"), set()),
    "decimal commas": (GERMAN, set()),
    "thousands points": (GERMAN.replace("1234", "1.234"), set()),
    "thousands spaces": (GERMAN.replace("1234", "1\u202f234"), set()),
    "thousands commas": (CLEAN.replace("1234.5", '"1,234.5"'), set()),
    "tabs": (CLEAN.replace(",", "\t"), set()),
    "pipes": (CLEAN.replace(",", "|"), set()),
    "byte-order mark": (CLEAN.encode("utf-8-sig"), set()),
    "utf-16": (CLEAN.replace(",", "\t").encode("utf-16"), set()),
    "cp1252": (CLEAN.encode("cp1252"), {"encoding"}),
    "separate accents": (unicodedata.normalize("NFD", CLEAN), set()),
    "crlf": (CLEAN.replace("\n", "\r\n"), set()),
    "cr": (CLEAN.replace("\n", "\r"), set()),
    "cr cr lf": (CLEAN.replace("\n", "\r\r\n"), set()),
    "no last newline": (CLEAN.strip(), set()),
    "blank lines around": (f"\n\n{CLEAN}\n \n,,\n", set()),
    "empty row": (CLEAN.replace("Zürich\n", "Zürich\n,,\n"), {"empty_rows"}),
    "empty columns": ("".join(f",{line},\n" for line in CLEAN.splitlines()), set()),
    "delimiter after each row": (f"{HEADER}\n" + ROWS.replace("\n", ",\n"), set()),
    "spaces": (CLEAN.replace(",", " , "), set()),
    "spaces around quotes": (CLEAN.replace("Bern", ' "Bern" '), set()),
    "all quoted": ("".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()), set()),
    "sep line": (f"sep=;\n{GERMAN}", set()),
    "title": (f"Sales, by day, and city, 2026\n\n{CLEAN}", {"title_rows"}),
    "title with a lone quote": (f'Sales of 5" pipe\n{CLEAN}', {"title_rows"}),
    "details": (f"Station:,Bern\nHeight:,540\n{CLEAN}", {"title_rows"}),
    "group names": (f"When,What,\n{CLEAN}", {"title_rows"}),
    "units": (f"{HEADER}\n,[EUR],\n{ROWS}", {"units_row"}),
    "units as signs": (f"{HEADER}\n-,$,\n{ROWS}", {"units_row"}),
    "markdown": (re.sub(r"(.+)", r"| \1 |", f"{HEADER}\n---,---,---\n{ROWS}").replace(",", " | "), {"units_row"}),
    "compact dates": (re.sub(r"-(\d\d)-", r"\1", CLEAN), {"dates_read"}),
    "spaces for an empty row": (CLEAN.replace("Zürich\n", "Zürich\n , , \n"), {"empty_rows"}),
    "total": (f"{CLEAN}Total,1241.25,\n", {"footer_row"}),
    "total by another name": (f"{CLEAN}Total sales,1241.3,\n", {"sum_rows"}),
    "total on top": (f"{HEADER}\n,1241.25,All cities\n{ROWS}", {"sum_rows"}),
    "subtotals": (
        CLEAN.replace("2026-03", "Winter Total,1234.25,\n2026-03") + "Spring Total,7,\nGrand Total,1241.25,\n",
        {"sum_rows", "footer_row"},
    ),
    "statistics": (f"{CLEAN}Total,1241.25,\nMax,1234.5,\n", {"footer_row"}),
    "joined files": (CLEAN.replace("2026-03", f"{HEADER}\n2026-03"), {"repeated_header"}),
    "source": (f"{CLEAN}\nSource: our books", {"footer_row"}),
    "code fence": (f"```csv\n{CLEAN}```\n", {"title_rows", "footer_row"}),
    "row index": ("".join(f"{row or ''},{line}\n" for row, line in enumerate(CLEAN.splitlines())), {"row_index"}),
    "row index saved twice": (
        f",Unnamed: 0,{HEADER}\n" + "".join(f"{row % 2},{9 - row},{line}\n" for row, line in enumerate(ROWS.split())),
        {"row_index"},
    ),
    "row names, with tabs": (
        (f"{HEADER}\n" + "".join(f"{row},{line}\n" for row, line in enumerate(ROWS.split(), 1))).replace(",", "\t"),
        {"row_index"},
    ),
    "R's write.table": (
        '"day" "sales" "city"\n"1" 2026-01-23 1234.5 "Zürich"\n"2" 2026-02-05 -0.25 "Bern"\n'
        '"3" 2026-03-07 NA "Bern"\n"7" 2026-04-09 7 "Köln"\n',
        {"row_index"},
    ),
    "spaces as delimiters": (CLEAN.replace(",,", ",NA,").replace(",", " "), set()),
    "typographic minus": (CLEAN.replace("-0.25", "−0.25"), set()),
    "brackets": (CLEAN.replace("-0.25", "(0.25)"), {"numbers_read"}),
    "trailing minus": (CLEAN.replace("-0.25", "0.25-"), {"numbers_read"}),
    "currency": (CLEAN.replace("-0.25", "-$0.25"), {"numbers_read"}),
    "per cent": (CLEAN.replace("-0.25", "-25%"), {"numbers_read"}),
    **{
        word: (CLEAN.replace(",,", f",{word},"), set())
        for word in ("NA", "n/a", "NaN", "NULL", "#SPILL!", "?", "***", "---")
    },
    "dash": (CLEAN.replace(",,", ",-,"), {"dashes"}),
    "full-width digits": (CLEAN.replace("1234.5", "１２３４．５"), set()),
}


@pytest.mark.parametrize(("body", "codes"), SAVED.values(), ids=SAVED)
def test_a_saved_table_equals_the_clean_one(body, codes):
    columns, notices = read(body)
    assert columns == EXPECTED
    assert set(notices) == codes


@pytest.mark.parametrize(
    "spelling",
    ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d.%m.%y", "%m/%d/%y", "%Y/%m/%d", "%d %b %Y", "%d-%b-%y", "%a, %B %d, %Y"],
)
@pytest.mark.parametrize("time", ["", " %H:%M:%S", " %I:%M:%S %p"])
def test_dates_in_any_spelling(spelling, time):
    moments = [datetime(2026, 1, 23, 0, 4, 5), datetime(1999, 2, 5, 12, 30), datetime(2026, 9, 7, 17, 0)]
    columns, _ = read("at;y\n" + "".join(f"{moment.strftime(spelling + time)};1\n" for moment in moments))
    assert columns["at"] == [moment if time else datetime(*moment.timetuple()[:3]) for moment in moments]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2026-03-04T05:06:07.25+01:30", datetime(2026, 3, 4, 3, 36, 7, 250_000)),
        ("2026-03-04 23:00-0200", datetime(2026, 3, 5, 1)),
        ("2026-03-04T05:06:07Z", datetime(2026, 3, 4, 5, 6, 7)),
        ("2026-03", datetime(2026, 3, 1)),
        ("Mar 2026", datetime(2026, 3, 1)),
        ("Mar-26", datetime(2026, 3, 1)),
        ("04mar2026", datetime(2026, 3, 4)),
        ("03.04.2026", datetime(2026, 4, 3)),
        ("2026-02-30", "2026-02-30"),
        ("1.2.3", "1.2.3"),
    ],
)
def test_single_dates(text, expected):
    assert read(f"at,y\n{text},1\n")[0]["at"] == [expected]


@pytest.mark.parametrize(
    ("body", "message", "option", "expected"),
    [
        ("a,b\n03/04/2026,1\n", "'03/04/2026'.*dates=dmy or dates=mdy", {"dates": "mdy"}, [datetime(2026, 3, 4)]),
        ("a,b\n24-01-15,1\n", "dates=dmy or dates=ymd", {"dates": "ymd"}, [datetime(2024, 1, 15)]),
        ('a,b\n"1,234",1\n', "'1,234'.*decimal=point or decimal=comma", {"decimal": "point"}, [1234]),
        ("a\tb\n1,234\t1\n", "decimal=", {"decimal": "comma"}, [1.234]),
        ("a;b\n1.234;1\n", "decimal=", {"decimal": "comma"}, [1234]),
        ("a;b\n1.234;1\n", "decimal=", {"decimal": "point"}, [1.234]),
        ("1,2\n3,4\n5,9\n", "header_row=0.*header_row=1", {"header_row": 0}, [1, 3, 5]),
        ("2020,2021\n3,4\n5,9\n", "header_row=1", {"header_row": 1}, [3, 5]),
        ("Site,Bern\na,b\n3,4\n5,9\n", "header_row=1 or header_row=2", {"header_row": 2}, [3, 5]),
    ],
)
def test_an_ambiguity_names_the_parameter_that_settles_it(body, message, option, expected):
    with pytest.raises(InputError, match=message):
        read(body)
    assert next(iter(read(body, **option)[0].values())) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("a;b\n1.234;2,5\n", {"a": [1234], "b": [2.5]}),
        ("a;b\n1,234;2,5\n", {"a": [1.234], "b": [2.5]}),
        ("a\tb\n1.234\t1.234,5\n", {"a": [1234], "b": [1234.5]}),
        ("a;b\n1,5;x.y\n", {"a": [1.5], "b": ["x.y"]}),
        ("a,b\n1.234,2\n", {"a": [1.234], "b": [2]}),
        ("a\n1,5\n2,25\n3\n", {"a": [1.5, 2.25, 3]}),
        ("a b\n1  2.5\n 3 4\n", {"a": [1, 3], "b": [2.5, 4]}),
        ("wind speed\n1\n\n3\n", {"wind speed": [1, None, 3]}),
        ("x^2,b\n1,2\n", {"x^2": [1], "b": [2]}),
        ("a,b\n1,2\nNA,NA\n3,5\n", {"a": [1, None, 3], "b": [2, None, 5]}),
        ('a,b\n5" pipe,1\n"two\nlines",2\n', {"a": ['5" pipe', "two\nlines"], "b": [1, 2]}),
        ("a,b\nTRUE,none\nFalse,some\n", {"a": ["true", "false"], "b": ["none", "some"]}),
        ("a,b\nTotal,1\nPart,2\nTotal,4\n", {"a": ["Total", "Part", "Total"], "b": [1, 2, 4]}),
        ("a,b\nAnn,1\nTotal Wine,2\nMax,4\n", {"a": ["Ann", "Total Wine", "Max"], "b": [1, 2, 4]}),
        ("a,b\nAnn,1\nBo,2\nSum,3\nMax,2\n", {"a": ["Ann", "Bo"], "b": [1, 2]}),
        ("x,2020,2021\n1,2,3\n4,5,6\n", {"x": [1, 4], "2020": [2, 5], "2021": [3, 6]}),
        ("# a b\n1.0e+00 2.5e+00\n", {"a": [1], "b": [2.5]}),
        ("unit price\n12 €\n3 €\n", {"unit price": [12, 3]}),
        ("shop name\nShop 5\nShop 6\n", {"shop name": ["Shop 5", "Shop 6"]}),
        ('"g" "y"\n"a" 5\n"b" 6\n', {"g": ["a", "b"], "y": [5, 6]}),
        ("price\n1 234\n2 345\n", {"price": [1234, 2345]}),
        (",0\n0,1.5\n1,2.5\n", {"0": [1.5, 2.5]}),
        (",y\n1990,1\n1991,5\n", {"column_1": [1990, 1991], "y": [1, 5]}),
        ("# a,b\n1,2\n", {"a": [1], "b": [2]}),
        ('"a\nb",c\n1,2\n', {"a b": [1], "c": [2]}),
        ("a,^b$\n1,\n\n2,3\n", {"a": [1, 2], "^b$": [None, 3]}),
    ],
)
def test_small_files(body, expected):
    assert read(body)[0] == expected


@pytest.mark.parametrize(
    ("body", "code", "detail", "first"),
    [
        ("a,b\n1,1\n2,1\nabt 3,1\n4,1\n", "kept_as_text", "'abt 3' in row 4", ["1", "2", "abt 3", "4"]),
        ("a,b\nabt 3,1\n2,1\n4,1\n", "kept_as_text", "'abt 3' in row 2", ["abt 3", "2", "4"]),
        ("a;b\n1,5;1\n2.5;1\n", "kept_as_text", "one valid way", ["1,5", "2.5"]),
        ("a,b\n12345678901234567891,1\n", "kept_as_text", "last digits", ["12345678901234567891"]),
        ("a,b\n007,1\n", "kept_as_text", "'007' would lose its zeros", ["007"]),
        ("a,b\nNA,1\nEU,2\n", "missing_labels", "'NA'", [None, "EU"]),
        ("a,b\n,1\n,2\n", "empty_column", "'a'", [None, None]),
        ("a,,c\n1,2,3\n", "unnamed_column", "column_2", [1]),
        ('a,b,c\n"x,y",2\n4,5,6\n', "short_rows", "row 2", ["x,y", "4"]),
        *(
            (f"a,b\nit's,1\n{twin},2\n", "alike_labels", twin, ["it's", twin])
            for twin in ("IT'S", "it’s", "it's.", "ｉｔ's")
        ),
        ("a,b\n1 kg,1\n2.5 kg,2\n3 kg,4\n", "kept_as_text", "a unit", ["1 kg", "2.5 kg", "3 kg"]),
        (
            "a\n2026-01-02 03:00+01:00\n2026-01-02 03:00\n",
            "dates_read",
            "no zone",
            [datetime(2026, 1, 2, 2), datetime(2026, 1, 2, 3)],
        ),
        ("a,b\n2020Q1,1\n2020Q2,1\n2020Q3,1\n", "kept_as_text", "no known date", ["2020Q1", "2020Q2", "2020Q3"]),
        ("date,b\n46025,1\n", "date_serials", "format them as dates", [46025]),
        ("a,b\n1,1\n2,1\n3,1\n4,1\n10,4\n", "total_row", "was kept", [1, 2, 3, 4, 10]),
        ("a,b\n1,1\n2,1\n3,1\n4,1\n2.5,4.01\n", "total_row", "was kept", [1, 2, 3, 4, 2.5]),
    ],
)
def test_nothing_is_retyped_or_dropped_in_silence(body, code, detail, first):
    columns, notices = read(body)
    assert detail in notices[code]
    assert next(iter(columns.values())) == first


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n3,4,5\n", "Row 3 has 3 cells, but the header has 2"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "Row 2 has 4 cells"),
        ("a,b,c\n1,2,3\n4,5", "cut short"),
        ('a,b\n1,"x\n2,y\n', "Row 2 has a quote"),
        ('a\n4\n\n"', "Row 4 has a quote"),
        ("a,a\n1,2\n", "more than one column 'a'"),
        (b"\xef\xbb\xbf", "is empty"),
        (b"\xff\xfe", "is empty"),
        (" \r\n", "is empty"),
        *((start + bytes(40), "is a picture") for start in (b"\x89PNG", b"\xff\xd8\xff", b"GIF89a", b"II*", b"BM")),
        (b"\x1f\x8b\x08\0", "compressed"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "Save it as xlsx"),
        ("<!DOCTYPE html><p>Sign in", "web page"),
        (np.random.default_rng(0).bytes(5000), "known format"),
        (bytes(5000), "known format"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_refusals_name_the_cause(body, message):
    with pytest.raises(InputError, match=message):
        read(body)


@pytest.mark.parametrize(
    ("last", "is_data"),
    [("average,7,2", True), ("mean,2.33,2", True), ("Average,2.33,20", False), ("Mean:,2.3,60", False)],
)
def test_an_average_is_data_unless_its_numbers_say_otherwise(last, is_data):
    assert len(read(f"state,a,b\ngood,1,10\npoor,2,20\nfair,4,30\n{last}\n")[0]["a"]) == 3 + is_data


def test_parameters_name_the_types_and_the_gaps():
    body = 'size,"a,b",month,level\n1.1,1,01,-99.990\n1.10,2,02,M\n1.2,3,10,5\n'
    assert read(body, text='Size,"a,b"', numbers="month", missing="-99.99, M")[0] == {
        "size": ["1.1", "1.10", "1.2"],
        "a,b": ["1", "2", "3"],
        "month": [1, 2, 10],
        "level": [None, None, 5],
    }
    with pytest.raises(InputError, match="Did you mean 'size'"):
        read(body, text="sise")
    with pytest.raises(InputError, match="'level' must hold numbers, but row 3 holds 'M'"):
        read(body, numbers="level")


def test_another_encoding_can_be_named():
    assert read("都市,b\n東京,1\n".encode("shift_jis"), encoding="shift_jis")[0] == {"都市": ["東京"], "b": [1]}
    with pytest.raises(InputError, match="encoding"):
        read("é,b\n1,2\n", encoding="nonsense")


def test_messy_utf8_is_not_taken_for_cp1252():
    assert read("a,b\n17 ℃ ±§¶¤ µ㎡,1\n")[0]["a"] == ["17 ℃ ±§¶¤ µ㎡"]


@pytest.mark.parametrize(
    ("delimiter", "early", "late", "expected"),
    [(",", "1", "2.5", 2.5), (",", "1.5", "n/a", None), (",", "1", "x", "x"), (";", "1,5", "1.234", 1234)],
)
def test_the_last_row_counts_as_much_as_the_first(delimiter, early, late, expected):
    columns, _ = read(f"a{delimiter}b\n" + f"{early}{delimiter}2\n" * 3000 + f"{late}{delimiter}2\n")
    assert len(columns["a"]) == 3001
    assert columns["a"][-1] == expected


def test_long_columns_of_labels_and_dates():
    rows = np.random.default_rng(0).integers(1, 29, 120_000).tolist()
    columns, _ = read("a,b\n" + "".join(f"n{day} ,2026-02-{day:02}\n" for day in rows), max_rows=len(rows))
    assert columns == {"a": [f"n{day}" for day in rows], "b": [datetime(2026, 2, day) for day in rows]}


def test_floats_keep_every_digit():
    values = (np.random.default_rng(0).normal(size=500) * np.logspace(-200, 200, 500)).tolist()
    text = "a;b\n" + "".join(f"{value!r};1\n" for value in values)
    assert read(text)[0]["a"] == read(text.replace(".", ","))[0]["a"] == values


@pytest.mark.parametrize("limit", [{"max_rows": 3}, {"max_columns": 2}, {"max_bytes": 50}])
def test_limits(limit):
    with pytest.raises(BudgetError, match="limit"):
        read(CLEAN, **limit)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([" $1,234.50 ", " $(12.00)", " $-   "], [1234.5, -12, 0]),
        ([" 1,234.50 ", " (12.00)", " -   "], [1234.5, -12, 0]),
        (["12", "7", " -   "], [12, 7, 0]),
        (["1.234,50 €", "(12,00 €)", " -   € "], [1234.5, -12, 0]),
        (["$1,234", "($12,000)", "$500"], [1234, -12_000, 500]),
        (["(5.0%)", "(2)%", "6%"], [-0.05, -0.02, 0.06]),
        (["CHF 1'200.00", "CHF -3.50", "4 CHF"], [1200, -3.5, 4]),
        (["R$ 5,50", "-R$ 1.200,00"], [5.5, -1200]),
        (["$5", "€6"], ["$5", "€6"]),
        (["EUR1", "EUR2"], ["EUR1", "EUR2"]),
    ],
)
def test_money_and_percentages(cells, expected):
    assert read("a\tb\n" + "".join(f"{cell}\t1\n" for cell in cells))[0]["a"] == expected
