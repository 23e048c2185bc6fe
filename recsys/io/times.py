"""Times as Unix seconds, from numbers in any usual unit or from dates as text."""

import time
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.arrays import Floats, Ints
from recsys.io.numbers import missing
from recsys.io.parts import flags, is_fractional, matches
from recsys.io.tables import Table, distinct

_DAY = 86_400
_EARLIEST, _LATEST = -2.3e9, 1e11
_YEAR_1, _ZERO_DATE = -62_135_596_800, "^0000-00-00|^0001-01-01"
"""What MySQL, Go and .NET write for a time that was never set."""
_SPREADSHEET_1970 = 25_569
_THREE_NUMBERS = r"^(?P<a>\d{1,2})(?P<mark>[-/.])(?P<b>\d{1,2})[-/.](?P<c>\d{4}|\d{1,2})(?P<clock>$|[ T,].*)"
_ZONED = r"(?i):\d\d([.,]\d+)?\s*([ap]m)?\s*(z|utc|gmt|(utc|gmt)?\s*[-+]\d\d?(:?\d\d)?)\b"
_NOT_A_TIME = (
    "is not a time. Write it as 2026-03-04T12:30:00+01:00 or as Unix seconds, or set --timestamp-column."
)


def times(table: Table, name: str, order: str | None, zone: str) -> Floats:
    """NaN where a time is missing. `zone` applies to dates that name none."""
    column = table.typed(name)
    if column is None or not (pa.types.is_primitive(column.type) or is_fractional(column.type)):
        column = table.untrimmed(name)
        if pc.any(empty := pc.equal(column, "")).as_py():
            column = pc.if_else(empty, None, column)
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        seconds = _seconds(column.cast("timestamp[s]") if pa.types.is_date(column.type) else column, zone)
    elif (values := _cast(column, pa.float64())) is not None:
        seconds = _from_numbers(values.to_numpy(), zone)
    elif (regular := _from_iso(column, zone)) is not None:
        seconds = regular
    else:
        text = _year_first(table, name, order)
        regular = _from_iso(text, zone)
        seconds = _from_any_text(table, name, text, zone) if regular is None else regular
    if (unset := np.abs(seconds - _YEAR_1) < _DAY).any():
        seconds = np.where(unset, np.nan, seconds)
    table.refuse((seconds < _EARLIEST) | (seconds > _LATEST), name, _NOT_A_TIME)
    return seconds


def _from_any_text(table: Table, name: str, column: pa.ChunkedArray, zone: str) -> Floats:
    """Each distinct value is read once, in whichever form it has."""
    codes, text = distinct(column)
    seconds, present = np.full(len(text), np.nan), ~missing(text) & ~matches(text, _ZERO_DATE)
    number = matches(text, r"^-?\d+([.,]\d+)?$")
    values = pc.replace_substring(text.filter(number), ",", ".").cast(pa.float64())
    seconds[number] = _from_numbers(values.to_numpy(), zone)
    zoned = matches(text, _ZONED)
    for chosen, local in ((present & zoned, "UTC"), (present & ~zoned & ~number, zone)):
        seconds[chosen] = _from_dates(text.filter(chosen), local)
    table.refuse((np.isnan(seconds) & present)[codes], name, _NOT_A_TIME)
    by_row: Floats = seconds[codes]
    return by_row


def _cast(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | None:
    try:
        column[:100].cast(kind, safe=False)  # A cast that fails is slow, so a few rows try it first.
        return column.cast(kind, safe=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def _seconds(stamps: pa.ChunkedArray, zone: str) -> Floats:
    if stamps.type.tz is None and zone != "UTC":
        stamps = pc.assume_timezone(stamps, zone, ambiguous="earliest", nonexistent="latest")
    micros = stamps.cast(pa.timestamp("us", stamps.type.tz), safe=False).cast(pa.int64())
    seconds: Floats = micros.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) / 1e6
    return seconds


def _from_iso(text: pa.ChunkedArray, zone: str) -> Floats | None:
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        if (stamps := _cast(text, kind)) is not None:
            return _seconds(stamps, zone)
    return None


def _from_numbers(values: Floats, zone: str) -> Floats:
    """Digits such as 20260304, a spreadsheet's count of days, or seconds or parts of them since 1970."""
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    for scale, pattern in ((1, "%Y%m%d"), (10**6, "%Y%m%d%H%M%S")):
        if 1990_01_01 * scale <= low <= high <= 2099_12_32 * scale:
            digits = pa.array(values, from_pandas=True).cast(pa.int64(), safe=False).cast(pa.string())
            stamps = pc.strptime(digits, pattern, "s", error_is_null=True)
            if stamps.null_count == digits.null_count:
                return _seconds(stamps, zone)
    if _SPREADSHEET_1970 <= low <= high <= _SPREADSHEET_1970 + time.time() / _DAY + 366:
        days = values - _SPREADSHEET_1970
        return _seconds(
            pa.array(np.round(days * _DAY), from_pandas=True).cast(pa.int64()).cast("timestamp[s]"), zone
        )
    if high < _LATEST:
        return values
    # 1e11 is the year 5138 in seconds and 1973 in milliseconds, so each value shows its own unit.
    seconds: Floats = values / np.array([1, 1e3, 1e6, 1e9])[np.searchsorted([1e11, 1e14, 1e17], values)]
    return seconds


def _year_first(table: Table, name: str, order: str | None) -> pa.ChunkedArray:
    """Rewrite dates such as 03/04/2026, in the one order of day, month and year that fits them all."""
    column = table.text(name)
    # A date and the mark after it fit into 11 characters, and those have few distinct values.
    codes, text = distinct(pc.utf8_slice_codeunits(column, 0, 11))
    found = pc.extract_regex(text, _THREE_NUMBERS)
    matched = flags(found.is_valid())
    if not matched.any():
        return column
    fields = found.drop_null()
    written = [fields.field(letter).cast(pa.int64()).to_numpy() for letter in "abc"]
    dotted = flags(pc.equal(fields.field("mark"), ".")).all()
    orders = [order] if order else ["dmy"] if dotted and written[2].min() > 99 else ["dmy", "mdy", "ymd"]
    dates = [_dates(*(written[one.index(letter)] for letter in "ymd")) for one in orders]
    dates.sort(key=lambda days: np.isnat(days).sum())
    bad = np.zeros(len(text), bool)
    bad[matched] = np.isnat(dates[0])
    complaint = "is no date in the order of the column's other dates. Mend it, or check --date-order."
    table.refuse(bad[codes], name, complaint)
    for other in dates[1:]:
        bad[matched] = (other != dates[0]) & ~np.isnat(other).any()
        table.refuse(bad[codes], name, "leaves day and month open. Set --date-order to dmy, mdy or ymd.")
    clock = pc.replace_substring_regex(fields.field("clock"), "^,", "")
    text = pc.replace_with_mask(
        text, matched, pc.binary_join_element_wise(pa.array(dates[0]).cast(pa.string()), clock, "")
    )
    return pc.binary_join_element_wise(text.take(codes), pc.utf8_slice_codeunits(column, 11), "")


def _dates(year: Ints, month: Ints, day: Ints) -> NDArray[np.datetime64]:
    """NaT where the three make no date."""
    year = np.where(year < 100, year + np.where(year < 70, 2000, 1900), year)
    first = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    dates = first.astype("datetime64[D]") + (day - 1)
    valid = (month >= 1) & (month <= 12) & (dates.astype("datetime64[M]") == first)
    return np.where(valid, dates, np.datetime64("NaT"))


def _from_dates(text: pa.Array, zone: str) -> Floats:
    """NaN for what is no date. All of the text names a zone, or none of it."""
    import pandas as pd

    # Without a year, as in "12:30", a parser would take today's. And GMT+1 would be read as POSIX's -1.
    dated = pc.if_else(pc.match_substring_regex(text, r"\d{4}|\d[- ][A-Za-z]{3}[- ]\d\d"), text, None)
    offsets = pc.replace_substring_regex(dated, r"(?i)(utc|gmt)\s*([-+]\d)", r"\2")
    # Go and JavaScript put the zone's name after the offset: +0100 CET.
    series = pc.replace_substring_regex(offsets, r"(:\d\d[.\d]* ?[-+]\d\d:?\d\d) .*", r"\1").to_pandas()
    with warnings.catch_warnings(action="ignore"):
        # The first value's format reads all that share it 30 times as fast as "mixed" does.
        stamps = pd.to_datetime(series, errors="coerce", utc=True)
        stamps = stamps.fillna(
            pd.to_datetime(series[stamps.isna()], errors="coerce", utc=True, format="mixed")
        )
    return _seconds(pa.array(stamps.dt.tz_localize(None)), zone)
