"""Text files as agencies, laboratories and loggers write them."""

import re
from datetime import datetime

import numpy as np
import pytest

from kernelwright.core.errors import InputError
from tests.service.files.helpers import read

YEARS, LEVELS = list(range(2001, 2013)), [79.35, -0.5, 102.06, 8.26, 79.1, 1.5, 7.25, 3.5, 11.75, 0.25, 9.5, 14.5]
COUNTS = [3, 17, 250, 4, 9, 31, 5, 8, 120, 6, 12, 7]
TABLE = {"year": YEARS, "level": LEVELS, "count": COUNTS}
ROWS = list(zip(*TABLE.values(), strict=True))
STYLES = {"aligned": "{:>6} {:>9} {:>7}", "one space": "{} {} {}", "mixed": "{}  {}\t{}", "tabs": "{}\t{}\t{}"}
STYLES |= {"commas": "{},{},{}", "semicolons": "{};{};{}"}
ABOVE = {
    "nothing": "",
    "comments": "# -----\n# POND GAUGE\n#\n# Monthly means, in cm, since 2001\n# Missing months are -99.99\n#\n",
    "many comments": "# One of many remarks, such as 1 or 2\n" * 600,
    "prose": 'Bench test 7\nName:  rod\n\nThe "rod was heated, in steps; then 3 times cooled\n\n',
    "settings": "".join(f"gain_{number} = {number}.5\n" for number in range(30)) + "[Data]\n",
    "per cent comments": "% Written by the logger at 10 Hz\n%\n",
}
BELOW = [
    "",
    "END\n",
    "END",
    "-END OF DATA-\n",
    "//\n",
    "\nRows written: 12\nChecked by the office, on the day, in full, twice\n",
]


def lines(style, rows=ROWS):
    return "".join(STYLES[style].format(*row) + "\n" for row in rows)


def headed(style):
    return lines(style, [TABLE, *ROWS])


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("above", ABOVE)
def test_what_stands_around_the_table_is_left_out(style, above):
    for below in BELOW:
        columns, notices = read(ABOVE[above] + headed(style) + below)
        assert columns == TABLE
        assert set(notices) == {code for code, text in (("title_rows", ABOVE[above]), ("footer_row", below)) if text}


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("above", ABOVE)
def test_without_a_header_each_row_that_is_offered_works(style, above):
    body = ABOVE[above] + lines(style) + "END\n"
    with pytest.raises(InputError, match="header_row=0") as refusal:
        read(body)
    for row in re.findall(r"header_row=(\d+)", str(refusal.value)):
        assert len(read(body, header_row=int(row))[0]) == 3
    assert list(read(body, header_row=0)[0].values()) == list(TABLE.values())


@pytest.mark.parametrize(
    "header",
    [
        "# year level count\n",
        "#year level count\n#yr m n/s\n",
        "% year level count\n",
        "Procedure:  heating in steps\n\nData:   year    level   count\n",
        "year level count\n---- ----- -----\n",
        "year level count\n=================\n\n",
        "year level count\n (cm)  (n)\n",
        "# year level count\n#\n",
    ],
)
def test_headers_above_aligned_columns(header):
    assert read(header + lines("aligned"))[0] == TABLE


@pytest.mark.parametrize(
    "first", ['"TOA5","Site","CR1000","E12","Std.32","CPU:a.CR1","77","Hourly"', '"TOA5","Site","12"']
)
def test_a_logger_s_rows_of_header(first):
    header = f'{first}\n"TIMESTAMP","RECORD","AirT"\n"TS","RN","Deg C"\n"","","Avg"\n'
    columns, _ = read(
        header + '"2026-01-01 00:00:00",0,1.5\n"2026-01-01 01:00:00",1,"NAN"\n"2026-01-01 02:00:00",2,3\n'
    )
    moments = [datetime(2026, 1, 1, hour) for hour in range(3)]
    assert columns == {"TIMESTAMP": moments, "RECORD": [0, 1, 2], "AirT": [1.5, None, 3]}


def test_rows_of_header_that_could_each_be_the_names():
    body = "year,level,count\nannum,depth,tally\nfirst,mean,sum\n" + lines("commas")
    with pytest.raises(InputError, match="header_row=1 or header_row=3"):
        read(body)
    assert read(body, header_row=1)[0] == TABLE
    assert read(body, header_row=3)[0] == dict(zip(["first", "mean", "sum"], TABLE.values(), strict=True))


@pytest.mark.parametrize(
    ("style", "remark"),
    [
        ("aligned", "  gauge moved 2 m"),
        ("aligned", " # iced"),
        ("commas", ",estimated"),
        ("commas", " # iced"),
        ("tabs", "\ticed"),
    ],
)
def test_a_remark_after_a_few_rows(style, remark):
    columns, notices = read(re.sub(r"(?m)^( *20(01|04|12).*)$", rf"\1{remark}", headed(style)))
    assert (columns, set(notices)) == (TABLE, {"remarks"})


@pytest.mark.parametrize("body", ["a,b\n1,x\n2,Smith, John\n3,y\n", "a b\n1 2\n3 4 5\n6 7\n8 9\n1 3\n"])
def test_cells_that_may_have_shifted_are_no_remark(body):
    with pytest.raises(InputError, match="Row 3 has 3 cells"):
        read(body)


@pytest.mark.parametrize("style", STYLES)
def test_comments_amid_the_rows(style):
    body = (
        lines(style, [TABLE, *ROWS[:5]])
        + "# "
        + lines(style, ROWS[:1])
        + "# New gauge, a, b, c\n"
        + lines(style, ROWS[5:])
    )
    columns, notices = read(body)
    assert (columns, set(notices)) == (TABLE, {"comment_rows"})


def test_spaces_then_a_tab_and_a_quoted_name():
    body = '13.5   6   3412.\t"alpha one"\n19.4   ?   3178.\t"beta two door"\n38.3   6   4131.\t"alpha one"\n'
    columns, notices = read(body)
    assert columns == {
        "x0": [13.5, 19.4, 38.3],
        "x1": [6, None, 6],
        "x2": [3412, 3178, 4131],
        "x3": ["alpha one", "beta two door", "alpha one"],
    }
    assert set(notices) == {"no_header"}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            "site  wind speed\nNew York  1.5\nBern      2\nLa Paz    3\n",
            {"site": ["New York", "Bern", "La Paz"], "wind speed": [1.5, 2, 3]},
        ),
        ("x y\n1 100\n2 200\n", {"x": [1, 2], "y": [100, 200]}),
        (
            "year,a,b\n2001,1,2\n2002,3,4\n2003,M,M\n",
            {"year": [2001, 2002, 2003], "a": ["1", "3", "M"], "b": ["2", "4", "M"]},
        ),
        (
            "a,b\nShell,1.7\nEsso,1.9\nAral,1.6\nTotal,1.8\n",
            {"a": ["Shell", "Esso", "Aral", "Total"], "b": [1.7, 1.9, 1.6, 1.8]},
        ),
        ("site y\na 5\nb 6\n", {"site": ["a", "b"], "y": [5, 6]}),
        ("site\t\ty\nBern\t\t5\nInterlaken\t6\nChur\t\t7\n", {"site": ["Bern", "Interlaken", "Chur"], "y": [5, 6, 7]}),
        ("shop name\ty\nShop 5\t1\nMart 6\t2\n", {"shop name": ["Shop 5", "Mart 6"], "y": [1, 2]}),
        ("a b\n1,5 2,5\n3,25 4\n", {"a": [1.5, 3.25], "b": [2.5, 4]}),
        ("at                y\n2026-01-02 03:00  5\n", {"at": [datetime(2026, 1, 2, 3)], "y": [5]}),
        (
            "a   b   c\n1       3\n4   5   6\n7   8\n2   3   4\n",
            {"a": [1, 4, 7, 2], "b": [None, 5, 8, 3], "c": [3, 6, None, 4]},
        ),
        ("a,b\n#1,5\n#2,6\n", {"a": ["#1", "#2"], "b": [5, 6]}),
        ("#,b\n1,5\n2,6\n", {"#": [1, 2], "b": [5, 6]}),
        ("a,b,c\nx,1,2\nabt,3,4\nend,5,6\n", {"a": ["x", "abt", "end"], "b": [1, 3, 5], "c": [2, 4, 6]}),
    ],
)
def test_rows_that_could_be_misread(body, expected):
    assert read(body)[0] == expected


def test_what_spaces_do_not_divide_is_not_passed_over():
    with pytest.raises(InputError, match="row 1 do not name its 3 columns"):
        read("period y\nweek 1 5.5\nweek 2 6.5\nweek 3 7\n")
    assert "one_column" in read("teen parent\nyes no\nno no\n")[1]


def test_a_gap_that_spaces_do_not_place_is_refused():
    with pytest.raises(InputError, match="Row 3 has too few cells"):
        read("a b c\n10 2 3\n1 3\n4 50 6\n7 8 900\n")


@pytest.mark.parametrize("code", ["01234", "12345678901234567891"])
def test_a_code_far_down_makes_its_column_labels(code):
    columns, _ = read("zip,n,y\n" + "90210,7,1.5\n" * 30_000 + f"{code},8,2.5\n")
    assert [cells[-1] for cells in columns.values()] == [code, 8, 2.5]


@pytest.mark.parametrize("seed", range(40))
def test_a_file_of_any_lines_is_read_or_refused(seed):
    random = np.random.default_rng(seed)
    pieces = [
        *'\n\n\n\n,,,;\t   "#1234',
        "1.5",
        "a",
        "b",
        "NA",
        "Total",
        "mean",
        "---",
        "(m)",
        "2026-01-02",
        "x:",
        "\x1f",
    ]
    for _ in range(10):
        body = "".join(random.choice(pieces, random.integers(1, 40)))
        try:
            columns, _ = read(body, header_row=[None, None, 0, 1][random.integers(4)])
        except InputError:
            continue
        assert len({len(cells) for cells in columns.values()} - {0}) == 1, body
