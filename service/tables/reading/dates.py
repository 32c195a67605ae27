"""Dates as people write them."""

import re

import polars as pl

from kernelwright.core.errors import InputError, quoted
from kernelwright.service.tables.frames import computed
from kernelwright.service.tables.reading.options import DateOrder, Reading

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?:{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_TIME = (
    r"(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2}(?:[.,][0-9]+)?))?\s*(?P<half>[ap]m)?"
    r"\s*(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hour>[0-9]{2}):?(?P<zone_minute>[0-9]{2})?)?"
)
_DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
    rf"(?P<a>[0-9]{{4}}|[0-9]{{1,2}}|{_MONTH})(?:st|nd|rd|th)?(?P<mark>[-/.年]|\.? )"
    rf" ?(?P<b>[0-9]{{1,2}}|{_MONTH})(?:st|nd|rd|th)?(?:[-/.月]|[.,]? ) ?(?P<c>[0-9]{{4}}|[0-9]{{1,2}})[.日]?"
    rf"(?:(?:t|,? +){_TIME})?"
)
_COMPLETIONS = {
    r"([0-9]{4})([-/])([0-9]{2})": "${1}${2}${3}${2}01",
    rf"({_MONTH}|[0-9]{{1,2}})[-/ ]((?:19|20)[0-9]{{2}})": "${2}-${1}-01",
    rf"([0-9]{{2}})({_MONTH})([0-9]{{4}})": "${1}-${2}-${3}",
    rf"({_MONTH})-([0-9]{{2}})": "01-${1}-${2}",
    r"([0-9]{1,2}:[0-9]{2}[0-9:.,]* ?(?:[ap]m)?)": "1899-12-31 ${1}",  # The day that spreadsheets give a bare time.
}
"""A month alone, a time alone or 23jan2026, and how it is made a whole date."""
DATE = re.compile("|".join([_DATE, *_COMPLETIONS]), re.IGNORECASE)
_COMMON = {
    "%Y-%m-%d": r"\d{4}-\d\d-\d\d",
    "%Y-%m-%dT%H:%M:%S%.f": r"\d{4}-[\d-]+T[\d:.]+",
    "%Y-%m-%d %H:%M:%S%.f": r"\d{4}-[\d-]+ [\d:.]+",
    "%d.%m.%Y": r"\d\d\.\d\d\.\d{4}",
}
"""Spellings that polars reads ten times as fast as the pattern does, and how a first cell shows them."""
_FIELDS: dict[DateOrder, str] = {"dmy": "cba", "mdy": "cab", "ymd": "abc"}
"""Which parts hold the year, the month and the day."""


def _parts(cells: pl.Series) -> pl.DataFrame:
    whole = cells.str.to_lowercase()
    for part, completed in _COMPLETIONS.items():
        whole = whole.str.replace(f"^{part}$", completed)
    return whole.str.extract_groups(f"^{_DATE}$").struct.unnest()


def _moments(parts: pl.DataFrame, order: DateOrder) -> pl.Series:
    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64).fill_null(0)

    year, month, day = (pl.col(name) for name in _FIELDS[order])
    century = pl.when(year.str.len_bytes() != 2).then(pl.lit("")).when(year < "69").then(pl.lit("20"))
    year = century.otherwise(pl.lit("19")) + year
    month = month.str.head(3).replace(_MONTHS, [str(position + 1) for position in range(12)])
    date = pl.concat_str(year, month, day, separator="-").str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)
    half = pl.col("half")
    hour = pl.when(half.is_null()).then(number("hour")).otherwise(number("hour") % 12 + 12 * (half == "pm"))
    zone = (60 * number("zone_hour") + number("zone_minute")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    seconds = 60 * (60 * hour + number("minute") - zone) + number("second")
    valid = (year.str.len_bytes() == 4) & (number("hour") <= 24) & (number("minute") < 60) & (number("second") < 61)
    moment = date + pl.duration(microseconds=(1e6 * seconds).round().cast(pl.Int64))
    return parts.select(pl.when(valid).then(moment)).to_series()


def _orders(parts: pl.DataFrame, given: DateOrder | None) -> list[DateOrder]:
    """The orders in which the dates that do not start with their year may be meant."""
    if given:
        return [given]
    if parts["b"].str.contains("[a-z]").any() or (parts["mark"] == ".").all():
        return ["dmy"]
    short_years = (parts["c"].str.len_bytes() < 4).all() and (parts["mark"] == "-").all()
    return ["dmy", "mdy", "ymd"] if short_years else ["dmy", "mdy"]


def _readings(cells: pl.Series, given: DateOrder | None) -> dict[DateOrder, pl.Series]:
    parts = _parts(cells)
    year_first = parts["a"].str.contains("^[0-9]{4}$").fill_null(False)
    if year_first.all():
        return {"ymd": _moments(parts, "ymd")}
    settled = _moments(parts, "ymd").zip_with(year_first, _moments(parts, "mdy"))
    plain = year_first | parts["a"].str.contains("[a-z]").fill_null(False)
    if parts["b"].str.contains("[a-z]").any():
        settled, plain = settled.zip_with(plain, _moments(parts, "dmy")), plain | parts["b"].str.contains("[a-z]")
    return {order: settled.zip_with(plain, _moments(parts, order)) for order in _orders(parts.filter(~plain), given)}


def _note(name: str, cell: str, moment: object, reading: Reading) -> None:
    reading.note("dates_read", f"Column {quoted(name)}: {quoted(cell)} was read as {moment}.")


def common_dates(name: str, cells: pl.Series, reading: Reading) -> pl.Series | None:
    """The column as dates, if all of it has one of the commonest spellings."""
    first = cells.drop_nulls().first()
    spelling = next((spelling for spelling, sign in _COMMON.items() if re.fullmatch(sign, str(first))), None)
    if spelling is None or (spelling.startswith("%d") and reading.options.dates not in (None, "dmy")):
        return None
    moments = computed(cells, pl.first().str.to_datetime(spelling, time_unit="us", strict=False, cache=False))
    if moments.null_count() > cells.null_count() or moments.min().year < 1000:  # type: ignore[union-attr]
        return None  # %Y also takes a year of two digits, as it stands.
    if spelling.startswith("%d"):
        _note(name, str(first), moments.drop_nulls().first(), reading)
    return moments


def compact_dates(name: str, numbers: pl.Series, reading: Reading) -> pl.Series | None:
    """The column as dates, if all its numbers are such as 20260123."""
    if not (numbers.is_between(1900_01_01, 2100_12_31) & (numbers % 1 == 0)).all():
        return None
    cells = numbers.cast(pl.Int64).cast(pl.String)
    moments = cells.str.to_datetime("%Y%m%d", time_unit="us", strict=False)
    if moments.null_count() > numbers.null_count():
        return None
    _note(name, cells.drop_nulls()[0], moments.drop_nulls()[0], reading)
    return moments


def read_dates(name: str, cells: pl.Series, reading: Reading) -> pl.Series | None:
    """The column as dates, or None unless every cell is one."""
    if not (cells.count() and all(map(DATE.fullmatch, cells.drop_nulls().head(100)))):
        return None
    if (common := common_dates(name, cells, reading)) is not None:
        return common
    distinct = cells.drop_nulls().unique(maintain_order=True)
    found = {
        order: moments
        for order, moments in _readings(distinct, reading.options.dates).items()
        if not moments.has_nulls()
    }
    if not found:
        return None
    (order, moments), *others = found.items()
    for other, rival in others:
        if (differs := moments != rival).any():
            at = differs.arg_true()[0]
            raise InputError(
                f"In column {quoted(name)}, {quoted(distinct[at])} could be {moments[at]:%Y-%m-%d} or "
                f"{rival[at]:%Y-%m-%d}. Say which with dates={order} or dates={other}."
            )
    if not distinct.str.contains("^[0-9]{4}").all():
        _note(name, distinct[0], moments[0], reading)
    zoned = distinct.str.contains(r"(?i):[0-9.,]+\s*([ap]m\s*)?(z|utc|gmt|[+-][0-9]{2})")
    if zoned.any() and not zoned.all():
        cell = quoted(distinct[zoned.not_().arg_true()[0]])
        reading.note("dates_read", f"Column {quoted(name)}: {cell} has no zone, unlike others, and was taken as UTC.")
    return cells.replace_strict(distinct, moments, default=None)
